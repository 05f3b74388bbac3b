"""Frames, poses, probe geometry and calibration solvers. No I/O."""
