"""Finds the bright dots that wires make in a picture. Positions are (column, row)."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats, Grey

SEARCH_PIXEL_MM = 0.3
BLUR_MM = 0.35
LONGEST_DOT_MM = 12.0
"""Anything wider is a wall or the tank's floor."""
SEPARATION_MM = (1.8, 2.4)
"""Down and across. Within this box only the brightest peak counts."""
FAINTEST_SHARE = 0.04
CENTRING_DOWN_MM = 2.2
CENTRING_ACROSS_MM = (5.0, 10.0)
_IN_ONE_WINDOW = np.pad(np.ones((1, 3, 3), bool), [(1, 1), (0, 0), (0, 0)])


class Centring(NamedTuple):
    """What counts as part of a dot; Plus's defaults."""

    bar_mm: float = 2.0
    """Half the length of the level streaks that are taken away."""
    disc_mm: float = 0.27
    """The radius of the least speck that is kept."""
    level: float = 0.1
    """As a share of the brightest dot."""


def candidate_dots(picture: Grey, pixel_mm: float, *, most: int) -> tuple[Floats, Floats]:
    """Rough places of the brightest dots, and their brightness as a share of the first's."""
    step = max(1, round(SEARCH_PIXEL_MM / pixel_mm))
    coarse_mm = step * pixel_mm
    smooth = ndimage.gaussian_filter(_binned(picture, step), BLUR_MM / coarse_mm, truncate=2.5)
    response = smooth - ndimage.grey_opening(smooth, (1, round(LONGEST_DOT_MM / coarse_mm)))
    rows, columns = np.nonzero(response > FAINTEST_SHARE * response.max(initial=0))
    box = [2 * round(size_mm / coarse_mm / 2) + 1 for size_mm in SEPARATION_MM]
    values = response[rows, columns]
    peaks = np.flatnonzero(values == ndimage.maximum_filter(response, box)[rows, columns])
    peaks = peaks[np.argsort(-values[peaks])[: 4 * most]]
    places = np.column_stack([columns[peaks], rows[peaks]])
    # A saturated dot has a flat top, and so many equal peaks.
    near = (np.abs(places[:, np.newaxis] - places) <= np.array(box[::-1]) // 2).all(axis=-1)
    kept = np.flatnonzero(~np.tril(near, -1).any(axis=1))[:most]
    return places[kept] * step + (step - 1) / 2, values[peaks[kept]] / values.max(initial=1e-9)


def centred_dots(
    picture: Grey, dots: Floats, pixel_mm: float, centring: Centring
) -> tuple[Floats, bool]:
    """Move each rough place to the centre of brightness of its patch, as Plus measures it.

    A tenth of a pixel here can turn the result by half a degree, so Plus's settings are kept to.
    Also says whether every dot is bright enough by those settings.
    """
    bar = 2 * round(centring.bar_mm / pixel_mm) + 1
    reach_mm = np.array([CENTRING_DOWN_MM, np.clip(centring.bar_mm, *CENTRING_ACROSS_MM)])
    reach = np.rint(reach_mm / pixel_mm).astype(int) + 2
    places = np.rint(dots).reshape(-1, 2).astype(int)
    rows, columns = (
        (places[:, [1 - axis]] + np.arange(-reach[axis], reach[axis] + 1)).clip(0, size - 1)
        for axis, size in enumerate(picture.shape)
    )
    windows = picture[rows[:, :, np.newaxis], columns[:, np.newaxis]]
    windows -= ndimage.grey_opening(windows, (1, 1, bar))
    opened = _opened(windows, round(centring.disc_mm / pixel_mm))
    middle = np.s_[:, reach[0] - 2 : reach[0] + 3, reach[1] - 2 : reach[1] + 3]
    # A faint or thin dot, which Plus would lose, is measured on its own terms.
    level = max(centring.level * opened.max(), 1)
    lost = opened[middle].max(axis=(1, 2)) < level
    opened[lost] = windows[lost]
    levels = np.where(lost, windows[middle].max(axis=(1, 2)) / 2, level)
    patches, _ = ndimage.label(opened >= levels[:, np.newaxis, np.newaxis], _IN_ONE_WINDOW)
    peaks = opened[middle].reshape(len(places), -1).argmax(axis=1)
    own = patches[middle].reshape(len(places), -1)[np.arange(len(places)), peaks]
    weights = opened * (patches == own[:, np.newaxis, np.newaxis])
    across, down = weights.sum(axis=1) + 1e-9, weights.sum(axis=2) + 1e-9
    centres = np.average(columns, 1, across), np.average(rows, 1, down)
    return np.column_stack(centres).reshape(dots.shape), not lost.any()


def _opened(windows: Grey, radius: int) -> Grey:
    """Opening by a disc; shifting whole stacks is many times faster than scipy's filter."""
    if radius == 0:
        return windows.copy()
    padded = np.pad(windows, [(0, 0), (radius, radius), (radius, radius)])
    down, across = np.indices((2 * radius + 1,) * 2) - radius
    offsets = (down * padded.shape[2] + across)[np.hypot(down, across) <= radius]
    flat, margin = padded.reshape(-1), offsets.max()
    for extreme in (np.minimum, np.maximum):
        shifted = (flat[margin + offset : len(flat) - margin + offset] for offset in offsets)
        flat[margin:-margin] = reduce(extreme, shifted)
    return padded[:, radius:-radius, radius:-radius]


def _binned(picture: Grey, step: int) -> Floats:
    rows, columns = (size - size % step for size in picture.shape)
    lines = picture[:rows, :columns].reshape(-1, step, columns).sum(axis=1, dtype=np.uint16)
    return np.asarray(lines.reshape(len(lines), -1, step) @ np.ones(step, np.float32))
