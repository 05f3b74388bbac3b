"""Measures registrations against known answers. No I/O."""
