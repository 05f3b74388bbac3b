"""Turns slices into poses and decides what may be shown. No I/O."""
