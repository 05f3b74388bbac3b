"""Finds candidate edges round the prior, and tracks the kidney's contour through them."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from appliance.guidance.kidney.thesis.edges import EdgeImages
from appliance.guidance.kidney.thesis.guides import GUIDE_POINTS, RAYS, STEP_RAD, Guides
from appliance.guidance.kidney.thesis.immpdaf import PRESETS, Tuning, track
from appliance.guidance.kidney.thesis.pictures import PIXELS_PER_MM
from calibration.arrays import Floats, Points

CANDIDATES = 5
MEDIAN_LENGTH_PX = 5
RUN_UP_POINTS = GUIDE_POINTS // 4
"""The filter starts this far before the first guide point, so that the contour closes."""


class Seek(Enum):
    """What counts as an edge, going outward."""

    DARK_TO_LIGHT = auto()
    LIGHT_TO_DARK = auto()
    BRIGHTEST = auto()


class Path(NamedTuple):
    """Along which lines edges are sought (Bartlett 2011, figure 4.6)."""

    radial: bool
    range_mm: float
    """The whole length of a line, which is centred on its guide point."""
    damping: float = 1.0


RADIAL = Path(radial=True, range_mm=10.0)
PRIOR_GUIDED = Path(radial=False, range_mm=20.0, damping=0.99)


class EdgePoints(NamedTuple):
    points_mm: Points
    """In Reference."""
    strengths: Floats


def star_filter(profiles: Floats, length_px: int) -> Floats:
    """Equation 4.1 after a median filter; result n is the step just before sample n."""
    smooth = ndimage.median_filter(profiles, MEDIAN_LENGTH_PX, mode="nearest", axes=(-1,))
    return ndimage.correlate1d(smooth, np.repeat([-1, 1], length_px // 2), mode="nearest")


@dataclass(frozen=True)
class Tracker:
    path: Path
    seek: Seek
    tuning: Tuning = PRESETS["thesis"]

    def candidates(self, images: EdgeImages, guides: Guides) -> EdgePoints:
        """The strongest few edges on every search line, untracked."""
        offsets_px, strengths = self._strongest(images, guides)
        return _lift(images, guides, self._along(guides, offsets_px), strengths)

    def contour(self, images: EdgeImages, guides: Guides) -> EdgePoints:
        """One edge on every search line, by the IMMPDAF (4.2.3 to 4.2.5)."""
        offsets_px, strengths = self._strongest(images, guides)
        base_px = guides.radii_mm * PIXELS_PER_MM * self.path.radial
        lap = np.arange(-RUN_UP_POINTS, GUIDE_POINTS)
        tracked_px = track(
            (base_px[..., None] + offsets_px)[:, lap],
            strengths[:, lap],
            base_px[:, lap[0]],
            step_rad=STEP_RAD,
            tuning=self.tuning,
            damping=self.path.damping,
        )
        offsets_px = (tracked_px[:, RUN_UP_POINTS:] - base_px)[..., None]
        found = strengths.max(axis=2, keepdims=True) * (np.abs(offsets_px) <= self._reach_px)
        return _lift(images, guides, self._along(guides, offsets_px), found)

    @property
    def _reach_px(self) -> int:
        return round(self.path.range_mm * PIXELS_PER_MM / 2)

    def _along(self, guides: Guides, offsets_px: Floats) -> Floats:
        directions = RAYS if self.path.radial else guides.normals
        offsets_mm = offsets_px[..., None] / PIXELS_PER_MM
        return guides.points_mm[..., None, :] + offsets_mm * directions[..., None, :]

    def _strongest(self, images: EdgeImages, guides: Guides) -> tuple[Floats, Floats]:
        """Offsets from the guide points, and strengths: (contours, guides, candidates)."""
        read_px = self._reach_px + self.tuning.filter_length_px // 2
        offsets_px = np.arange(-read_px, read_px + 1.0)
        lines_mm = self._along(guides, offsets_px)
        scores = np.stack(
            list(map(images.read, guides.planes, lines_mm, guides.normals[:, :, None]))
        )
        if self.seek is not Seek.BRIGHTEST:
            sign = 1 if self.seek is Seek.DARK_TO_LIGHT else -1
            scores = sign * star_filter(scores, self.tuning.filter_length_px)
            offsets_px -= 0.5
        peaks = (scores >= np.roll(scores, 1, axis=2)) & (scores > np.roll(scores, -1, axis=2))
        peaks &= (np.abs(offsets_px) <= self._reach_px) & images.pictures.usable_at(lines_mm)
        scores = np.maximum(scores, 0) * (peaks & guides.crossed[..., None])
        best = np.argpartition(scores, -CANDIDATES, axis=2)[..., -CANDIDATES:]
        return offsets_px[best], np.take_along_axis(scores, best, axis=2).astype(float)


def _lift(images: EdgeImages, guides: Guides, points_mm: Floats, strengths: Floats) -> EdgePoints:
    kept = (strengths > 0) & images.pictures.usable_at(points_mm)
    planes = guides.planes[np.nonzero(kept)[0]]
    return EdgePoints(images.pictures.to_reference(planes, points_mm[kept]), strengths[kept])
