"""Writes a case to an MCAP file, and plays it back."""
