"""Tells kidneys apart, and from other things, by their size and where they lie."""

import numpy as np

from calibration.arrays import Points
from calibration.errors import InputError
from drivers.imaging.meshes import centre_mm, gap_mm, joined, shells
from drivers.imaging.plan import Side, Surface

PLAUSIBLE_ML = 30.0, 700.0
PLAUSIBLE_LENGTH_MM = 60.0, 200.0
POSSIBLE_WIDTH_MM = 20.0, 2500.0
"""Outside this, the file's unit is not the millimetre."""
MAJOR_SHARE = 0.04
"""A part this large, beside the largest, may be a kidney of its own."""
MIN_KIDNEYS_APART_MM = 50.0
TOUCHING_MM = 15.0


def require_millimetres(title: str, corners_mm: Points) -> None:
    width_mm = float(np.ptp(corners_mm, axis=0).max())
    if not POSSIBLE_WIDTH_MM[0] <= width_mm <= POSSIBLE_WIDTH_MM[1]:
        unit = "metres" if width_mm < 1 else "another unit"
        raise InputError(
            f"{title} is {width_mm:.3g} mm across, so the plan is in {unit} or this is no kidney; "
            "save the plan in millimetres, or choose the kidney"
        )


def length_mm(surface: Surface) -> float:
    _, axes = np.linalg.eigh(np.cov(surface.points_mm.T))
    return float(np.ptp(surface.points_mm @ axes[:, -1]))


def is_plausible(kidney: Surface) -> bool:
    return (
        PLAUSIBLE_ML[0] <= kidney.volume_ml <= PLAUSIBLE_ML[1]
        and PLAUSIBLE_LENGTH_MM[0] <= length_mm(kidney) <= PLAUSIBLE_LENGTH_MM[1]
    )


def touches(part: Surface, kidney: Surface) -> bool:
    """Whether it lies on the kidney or within it."""
    centre = centre_mm(part)
    low_mm, high_mm = np.percentile(kidney.points_mm, [5, 95], axis=0)
    within = bool(np.all((low_mm < centre) & (centre < high_mm)))
    return within or gap_mm(part, kidney) < TOUCHING_MM


def parts_touching(surface: Surface, kidney: Surface) -> list[Surface]:
    return [part for part in shells(surface) if touches(part, kidney)]


def organs_in(surface: Surface) -> list[Surface]:
    """The large parts that do not touch each other, each with its cavities and fragments."""
    parts = sorted(shells(surface), key=lambda part: -part.volume_ml)
    organs: list[list[Surface]] = []
    for part in parts:
        owner = next((organ for organ in organs if touches(part, organ[0])), None)
        if owner:
            owner.append(part)
        elif part.volume_ml >= MAJOR_SHARE * parts[0].volume_ml:
            organs.append([part])
    return [joined(organ) for organ in organs]


def pair_by_side(organs: list[Surface]) -> dict[Side, Surface] | None:
    """Two organs side by side. In RAS the right one has the larger x, wherever the origin is."""
    if len(organs) != 2:
        return None
    left, right = sorted(organs, key=lambda organ: centre_mm(organ)[0])
    if centre_mm(right)[0] - centre_mm(left)[0] < MIN_KIDNEYS_APART_MM:
        return None
    return {"left": left, "right": right}
