"""Slices, sweeps, plans and scan conversion. No I/O."""
