"""Says which dot is which wire, from the phantom's shape alone.

Each N shows as three dots in a row, and the side wires as an affine image of the phantom's section.
"""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Ints, Mask
from calibration.phantom import NWires

FACINGS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
"""Which way the section's axes run in the picture: the probe may be held in any of four ways."""
STRETCH_RANGE = (0.75, 1.5)
"""The pixel size is only roughly known, and a slanting picture lengthens the section."""
OFF_SECTION_LINES = 1.7
"""A side dot may miss the section by this many times the slack allowed in a row."""
MIN_GAP_MM = 1.5
MIN_LEVEL_COSINE = 0.35
SHAPE_COST_LINES = 0.4
"""A misfit of this share of that slack costs as much as a dot that is e times fainter."""
STRETCH_COST = 0.15
KEPT_LABELLINGS = 60


class Rows(NamedTuple):
    """Every three dots that lie in a row, each taken both ways."""

    dots: Ints
    spans_mm: Floats
    costs: Floats
    off_line_mm: float


def rows_of(dots_mm: Floats, brightness: Floats, *, off_line_mm: float) -> Rows:
    places = dots_mm @ np.array([1, 1j])
    gaps = places - places[:, np.newaxis]
    lengths_mm = np.abs(gaps)
    # Indexed [first, middle, last]: the real part runs along the row.
    middles = gaps[:, :, np.newaxis] * np.conj(gaps / np.maximum(lengths_mm, 1e-9))[:, np.newaxis]
    first, middle, last = found = np.nonzero(
        (np.abs(middles.imag) < off_line_mm)
        & (middles.real > MIN_GAP_MM)
        & (middles.real < lengths_mm[:, np.newaxis] - MIN_GAP_MM)
        & (np.abs(gaps.real) > MIN_LEVEL_COSINE * lengths_mm)[:, np.newaxis]
    )
    dots = np.column_stack([first, middle, last])
    costs = (middles.imag[found] / (SHAPE_COST_LINES * off_line_mm)) ** 2 - np.log(brightness)[
        dots
    ].sum(axis=1)
    return Rows(dots, dots_mm[last] - dots_mm[first], costs, off_line_mm)


def labellings(dots_mm: Floats, rows: Rows, wires: NWires, facing: tuple[int, int]) -> Ints:
    """The dots of each wire, (ways, patterns, 3), likeliest way first; there may be none."""
    chosen, costs = np.empty((1, 0), int), np.zeros(1)
    for count, (first_mm, last_mm) in enumerate(wires.section_mm, start=1):
        stretch = np.linalg.norm(rows.spans_mm, axis=1) / np.linalg.norm(last_mm - first_mm)
        forward = rows.spans_mm @ ((last_mm - first_mm) * facing) > 0
        fitting = np.flatnonzero(forward & _plausible(stretch))
        fitting = fitting[np.argsort(rows.costs[fitting])[:KEPT_LABELLINGS]]
        old, new = np.indices((len(chosen), len(fitting))).reshape(2, -1)
        added = rows.dots[fitting[new]]
        unused = (chosen[old, :, np.newaxis] != added[:, np.newaxis]).all(axis=(1, 2))
        chosen = np.hstack([chosen[old], added])[unused]
        costs = (costs[old] + rows.costs[fitting[new]])[unused]
        sides_mm = dots_mm[chosen.reshape(-1, count, 3)[:, :, ::2]].reshape(-1, 2 * count, 2)
        totals = costs
        if count > 1:
            section_mm = wires.section_mm[:count].reshape(-1, 2)
            totals = costs + _shape_costs(sides_mm * facing, section_mm, rows.off_line_mm)
        best = np.argsort(totals)[: min(KEPT_LABELLINGS, int(np.isfinite(totals).sum()))]
        chosen, costs = chosen[best], costs[best]
    return chosen.reshape(len(chosen), len(wires.section_mm), 3)


def _plausible(stretch: Floats) -> Mask:
    return (stretch > STRETCH_RANGE[0]) & (stretch < STRETCH_RANGE[1])


def _shape_costs(sides_mm: Floats, section_mm: Floats, off_line_mm: float) -> Floats:
    """How badly each set of side dots fits the section; infinite if it cannot be its image."""
    section_mm = section_mm - section_mm.mean(axis=0)
    sides_mm = sides_mm - sides_mm.mean(axis=1, keepdims=True)
    maps = np.linalg.pinv(section_mm, rtol=0.01) @ sides_mm
    misfits_mm = np.linalg.norm(sides_mm - section_mm @ maps, axis=-1)
    costs: Floats = np.sum((misfits_mm / (SHAPE_COST_LINES * off_line_mm)) ** 2, axis=1)
    possible = misfits_mm.max(axis=1) < OFF_SECTION_LINES * off_line_mm
    if np.linalg.matrix_rank(section_mm, rtol=0.01) == 2:
        (a, b), (c, d) = maps.transpose(1, 2, 0)
        turning, shearing = np.hypot(a + d, b - c) / 2, np.hypot(a - d, b + c) / 2
        possible &= _plausible(turning + shearing) & _plausible(turning - shearing)
        costs += (shearing / STRETCH_COST) ** 2
    return np.where(possible, costs, np.inf)
