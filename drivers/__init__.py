"""Devices, protocols and files."""
