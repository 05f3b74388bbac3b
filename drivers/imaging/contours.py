"""Fills outlines drawn on parallel slices, as radiotherapy structure sets hold them."""

import numpy as np
from skimage.draw import polygon

from calibration.arrays import Floats, Ints, Mask, Matrix, Points
from calibration.errors import InputError
from calibration.transforms import apply, compose, unit
from drivers.imaging.volume import Volume

PIXEL_MM = 0.5
MAX_PIXELS_ACROSS = 400
SAME_PLANE_MM = 0.2
MAX_SLICE_MM = 5.5
"""A wider gap between outlines, if unusual for the structure, is a break in it."""
LONE_SLICE_MM = 2.0


def filled_contours(contours_mm: list[Points]) -> Volume:
    """An outline within another is a hole."""
    axes = _slice_axes(contours_mm)
    contours = [apply(axes.T, contour) for contour in contours_mm]
    if max(np.ptp(contour[:, 2]) for contour in contours) > SAME_PLANE_MM:
        raise InputError("a structure's outlines are not parallel; export it as a label map")
    points = np.concatenate(contours)
    low, size = points.min(axis=0), np.ptp(points, axis=0)
    pixel_mm = max(PIXEL_MM, size.max() / MAX_PIXELS_ACROSS)
    # Off the outlines' own lattice, where a pixel would be neither in nor out.
    low[:2] -= 0.4871 * pixel_mm
    heights = np.sort([contour[0, 2] for contour in contours])
    heights = heights[np.diff(heights, prepend=-np.inf) > SAME_PLANE_MM]
    sections = np.zeros((len(heights), *(size[1::-1] / pixel_mm + 2).astype(int)), bool)
    for contour in contours:
        columns, rows = ((contour - low)[:, :2] / pixel_mm).T
        sections[np.abs(heights - contour[0, 2]).argmin()][polygon(rows, columns)] ^= True
    step_mm, nearest, drawn = _even_slices(heights)
    grid = compose(np.diag([pixel_mm, pixel_mm, step_mm]), [*low[:2], heights[0]])
    return Volume(sections[nearest] & drawn[:, None, None], axes @ grid)


def _slice_axes(contours_mm: list[Points]) -> Matrix:
    areas = [np.cross(one - one[0], np.roll(one - one[0], -1, 0)).sum(0) for one in contours_mm]
    normal = unit(max(areas, key=lambda area: float(area @ area)))
    if not normal.any():
        raise InputError("a structure's outlines enclose nothing; draw it again")
    across = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    return compose(np.column_stack([across, np.cross(normal, across), normal]), [0, 0, 0])


def _even_slices(heights_mm: Floats) -> tuple[float, Ints, Mask]:
    """An even step; then for each slice at that step, its nearest outline and whether it counts."""
    gaps_mm = np.diff(heights_mm) if len(heights_mm) > 1 else np.array([LONE_SLICE_MM])
    span_mm = float(np.ptp(heights_mm))
    steps = round(span_mm / np.mean(gaps_mm[gaps_mm < 1.2 * gaps_mm.min()]))
    step_mm = span_mm / steps if steps else LONE_SLICE_MM
    places_mm = heights_mm[0] + step_mm * np.arange(steps + 1)
    distances_mm = np.abs(places_mm[:, None] - heights_mm)
    gap_here_mm = gaps_mm[np.clip(np.searchsorted(heights_mm, places_mm) - 1, 0, len(gaps_mm) - 1)]
    bridged = gap_here_mm <= max(MAX_SLICE_MM, 1.5 * np.median(gaps_mm))
    return step_mm, distances_mm.argmin(axis=1), bridged | (distances_mm.min(axis=1) < step_mm / 2)
