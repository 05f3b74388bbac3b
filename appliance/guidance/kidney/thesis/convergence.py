"""When an iteration has finished, and what it says when it has not."""

import math

from calibration.arrays import Floats

KIDNEY_RADIUS_MM = 35.0
"""Turns an angle into the distance that a typical point of the surface moves."""
TOLERANCE_MM = 0.05
"""A seventh of a pixel."""
UNCONVERGED = "did not converge"


def settled(change: Floats, *, tolerance_mm: float = TOLERANCE_MM) -> bool:
    """Whether a change of motion, radians then millimetres, moves a kidney by too little to see."""
    moved_mm = KIDNEY_RADIUS_MM * math.hypot(*change[:3]) + math.hypot(*change[3:])
    return moved_mm < tolerance_mm


def unconverged(name: str, iterations: int) -> str:
    return f"{name} {UNCONVERGED} in {iterations} iterations"
