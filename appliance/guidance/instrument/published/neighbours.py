"""Corrects labels by the medians of three nested kernels (the paper's figure 4)."""

import numpy as np

from appliance.guidance.instrument.published.boxes import BoxSums
from calibration.arrays import Grey, Ints
from drivers.imaging.materials import Label

WIDTHS = CENTRE, NEAR, BACKGROUND = 3, 7, 21
_COUNTERS = np.array([1, 0, 1 << 16], np.uint32)
"""By label. One sum counts blood in its low half and instrument in its high half."""
BLOOD, TISSUE, INSTRUMENT = map(np.uint8, Label)


def corrected_by_neighbours(labels: Grey) -> Grey:
    sums = BoxSums(_COUNTERS[labels], BACKGROUND)
    inner, middle, outer = map(sums.over, WIDTHS)
    centre = _median(inner, CENTRE**3)
    near = _median(middle - inner, NEAR**3 - CENTRE**3)
    background = _median(outer - middle, BACKGROUND**3 - NEAR**3)
    return apply_rules(labels, centre, near, background)


def apply_rules(labels: Grey, centre: Grey, near: Grey, background: Grey) -> Grey:
    in_shaft = (centre == BLOOD) | (centre == TISSUE) & (background == BLOOD)
    corrected = labels.copy()
    corrected[in_shaft & (near == INSTRUMENT)] = INSTRUMENT
    corrected[(centre != TISSUE) & (near == TISSUE) & (background == TISSUE)] = TISSUE
    return corrected


def _median(counts: Ints, voxels: int) -> Grey:
    mostly_blood = counts.astype(np.uint16) > voxels // 2
    mostly_instrument = counts >= (voxels // 2 + 1) << 16
    median: Grey = TISSUE - mostly_blood + mostly_instrument
    return median
