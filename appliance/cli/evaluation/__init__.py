"""The runs, tables and plots of `sweepguide evaluate`."""
