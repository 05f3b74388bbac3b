"""Parses arguments and wires the layers together; the only importer of simulators."""
