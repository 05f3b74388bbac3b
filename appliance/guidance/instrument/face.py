"""Lays a line exactly along the rod's bright face, and finds the surface in front of it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from appliance.guidance.instrument.ridges import CLEAR_MM
from appliance.guidance.instrument.search import Line
from appliance.guidance.instrument.view import View
from calibration.arrays import Floats
from calibration.transforms import unit
from drivers.imaging.rod import axes_about

_SLABS_A_SEGMENT = 3
_SEGMENT_MM = 3.6
_MOST_SEGMENTS = 20
_PIXEL_MM = 0.9
_BLUR_MM = np.array([0.6, 0.9])
_WINDOWS_MM = (2.0, 1.5, 1.5)
_SURFACE_WIDTHS, _SURFACE_MM = 1.0, -0.67
"""A blurred echo rises early: from its half height, the surface is this many rise widths and this
many millimetres on. Fitted to simulated beams of many widths."""


def mean_seen(greys: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what was imaged; NaN, without a warning, where nothing was."""
    seen = np.isfinite(greys)
    counts = seen.sum(axis=axis, dtype=np.float32)
    mean: Floats = np.where(seen, greys, 0).sum(axis=axis) / np.where(counts > 0, counts, np.nan)
    return mean


def line_axes(view: View, line: Line) -> Floats:
    """Rows: sideways, down (across the line, away from the probe) and along."""
    return axes_about(line.direction, view.fan.beam(line.middle_mm))


def cross_sections(
    view: View, line: Line, along_mm: Floats, down_mm: Floats, side_mm: Floats
) -> Floats:
    """Indexed [along, down, sideways]."""
    sideways, down, _ = line_axes(view, line)
    across_mm = down_mm[:, None, None] * down + side_mm[:, None] * sideways
    return view.grey(line.at(along_mm)[:, None, None] + across_mm)


@dataclass(frozen=True, eq=False)
class _Segments:
    """Mean cross-sections of short stretches of a line, indexed [segment, down, sideways]."""

    greys: Floats
    around: Floats
    """The brightest of what lies in front of each pixel and on its two sides."""
    along_mm: Floats
    places_mm: Floats
    """Each pixel's offset, down and sideways."""

    @classmethod
    def of(
        cls, view: View, line: Line, radius_mm: float, ahead_mm: float, aside_mm: float
    ) -> "_Segments":
        count = int(np.clip(line.length_mm / _SEGMENT_MM, 3, _MOST_SEGMENTS))
        along_mm = np.linspace(-0.5, 0.5, count * _SLABS_A_SEGMENT) * line.length_mm
        ahead, aside, gap = (
            round(mm / _PIXEL_MM) for mm in (ahead_mm, aside_mm, radius_mm + CLEAR_MM)
        )
        down_mm = _PIXEL_MM * np.arange(-ahead - gap, aside + 4)
        side_mm = _PIXEL_MM * np.arange(-aside - gap, aside + gap + 1)
        greys = cross_sections(view, line, along_mm, down_mm, side_mm)
        greys = mean_seen(greys.reshape(count, _SLABS_A_SEGMENT, *greys.shape[1:]), axis=1)
        greys = np.where(
            np.isnan(greys), np.nan_to_num(mean_seen(greys, (1, 2)))[:, None, None], greys
        )
        greys = ndimage.gaussian_filter(greys, _BLUR_MM / _PIXEL_MM, axes=(1, 2), truncate=2.5)
        padded = np.pad(greys, ((0, 0), (gap, 0), (gap, gap)), mode="edge")
        around = np.maximum(padded[:, gap:, : -2 * gap], padded[:, gap:, 2 * gap :])
        around = np.maximum(around, padded[:, :-gap, gap:-gap])
        places_mm = np.stack(np.meshgrid(down_mm, side_mm, indexing="ij"), axis=-1)
        flat = (greys.reshape(count, -1), around.reshape(count, -1))
        return cls(*flat, along_mm.reshape(count, -1).mean(axis=1), places_mm.reshape(-1, 2))

    def faces(self, centres_mm: Floats, window_mm: float) -> tuple[Floats, Floats]:
        """The middle of the brightest patch near each segment's centre, and its contrast."""
        apart2 = (self.places_mm[:, 0] - centres_mm[:, :1]) ** 2
        apart2 += (self.places_mm[:, 1] - centres_mm[:, 1:]) ** 2
        base = self.around[np.arange(len(apart2)), apart2.argmin(axis=1)]
        above = np.where(apart2 < window_mm**2, self.greys - base[:, None], 0)
        heights = above.max(axis=1)
        mass = np.maximum(above - 0.6 * heights[:, None], 0)
        return (mass @ self.places_mm + 1e-6 * centres_mm) / (mass.sum(axis=1) + 1e-6)[
            :, None
        ], heights


def aligned(view: View, line: Line, radius_mm: float, ahead_mm: float, aside_mm: float) -> Line:
    """Fit a line to the face, which may lie this far toward the probe or any other way."""
    segments = _Segments.of(view, line, radius_mm, ahead_mm, aside_mm)
    down_mm, side_mm = segments.places_mm.T
    allowed = (np.abs(side_mm) <= aside_mm) & (-ahead_mm <= down_mm) & (down_mm <= aside_mm)
    pooled = np.where(allowed, (segments.greys - segments.around).mean(axis=0), -np.inf)
    fit = np.array([segments.places_mm[pooled.argmax()], [0, 0]])
    design = np.column_stack([np.ones_like(segments.along_mm), segments.along_mm])
    for window_mm in _WINDOWS_MM:
        faces_mm, heights = segments.faces(design @ fit, window_mm + radius_mm / 3)
        weights = np.minimum(heights, np.sort(heights)[int(0.7 * len(heights))]) ** 2 + 1e-6
        for _ in range(3):
            misses2 = ((faces_mm - design @ fit) ** 2).sum(axis=1)
            typical2 = np.sort(misses2)[len(misses2) // 2]
            weighted = design.T * weights / (1 + misses2 / (2 * typical2 + 0.02))
            fit = np.linalg.solve(weighted @ design, weighted @ faces_mm)
    shift_mm, tilt = fit @ line_axes(view, line)[[1, 0]]
    return Line(line.middle_mm + shift_mm, unit(line.direction + tilt), line.length_mm)


def surface_offset_mm(view: View, line: Line, radius_mm: float) -> float:
    """How far down from the line the rod's surface lies, so usually negative.

    Ring-down follows the face and can merge with it, so only the leading edge is used.
    """
    along_mm, down_mm = np.linspace(-0.5, 0.5, 80) * line.length_mm, np.arange(-6, 1.6, 0.2)
    greys = cross_sections(view, line, along_mm, down_mm, np.array([-0.25, 0.25]) * radius_mm)
    greys = greys.mean(axis=2)[np.isfinite(greys).all(axis=(1, 2))]
    if not len(greys):
        return 0.0
    greys -= greys[:, down_mm < -4.5].mean(axis=1, keepdims=True)
    rises = ndimage.uniform_filter1d(greys[:, down_mm > -1.5].mean(axis=1), 7)
    edge = np.maximum.accumulate(np.maximum(rises, 1e-3) ** 2 @ greys)
    low_mm, half_mm, high_mm = np.interp(np.array([0.25, 0.5, 0.8]) * edge[-1], edge, down_mm)
    return float(half_mm + _SURFACE_WIDTHS * (high_mm - low_mm) + _SURFACE_MM)
