"""The 2-D pictures that the thesis works on (Bartlett 2011, 3.2 and 6.1.3)."""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from calibration.arrays import Floats, Ints, Mask, Points
from calibration.geometry import ScanGeometry, firing_phase, plane_indices, plane_position_mm
from drivers.imaging.lookup import Lookup, plane_lookup
from drivers.imaging.sweep import Sweep

EVERY_NTH_SLICE = 4
PIXELS_PER_MM = 3.0
BORDER_MM = 3.0
"""Edges this near the fan's border are ignored, lest the surface migrate to it (6.5.5)."""
_ROUNDING = 1e-6


class Pictures:
    """Every fourth slice, scan-converted. Rows run with depth v and columns with x."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        chosen = slice(len(sweep.slices) % EVERY_NTH_SLICE // 2, None, EVERY_NTH_SLICE)
        self._slices = sweep.slices[chosen]
        self.planes_to_reference = sweep.planes_to_reference[chosen]
        self.grid_mm, self.usable, self._lookup = _raster(sweep.geometry)
        self.origin_mm = self.grid_mm[0, 0]

    def grey(self, plane: int) -> Floats:
        return self._lookup.read(self._slices[plane].echoes).astype(np.float32)

    def pixels_of(self, points_mm: Floats) -> Floats:
        """(x, v) on the last axis to fractional (row, column) on the first."""
        pixels: Floats = (points_mm - self.origin_mm) * PIXELS_PER_MM
        return np.moveaxis(pixels, -1, 0)[::-1]

    def usable_at(self, points_mm: Floats) -> Mask:
        return ndimage.map_coordinates(self.usable, self.pixels_of(points_mm), order=0)

    def to_reference(self, planes: Ints, points_mm: Floats) -> Points:
        """Place (x, v) points, off their planes by as far as a continuous motor had turned."""
        geometry, (x_mm, v_mm) = self._sweep.geometry, points_mm.T
        line, _ = plane_indices(geometry, x_mm, v_mm)
        turn_rad = np.radians(self._sweep.travel_deg) * firing_phase(geometry, line)
        off_mm = turn_rad * (v_mm + geometry.motor_radius_mm)
        in_plane = np.column_stack([x_mm, v_mm, off_mm, np.ones_like(x_mm)])
        placed: Points = np.einsum("nij,nj->ni", self.planes_to_reference[planes, :3], in_plane)
        return placed


@lru_cache(maxsize=1)
def _raster(geometry: ScanGeometry) -> tuple[Floats, Mask, Lookup]:
    """Each pixel's (x, v), whether it is well inside the fan, and how to fill it."""
    last = np.array([geometry.lines - 1.0, geometry.samples - 1.0])
    x_mm, v_mm = plane_position_mm(geometry, np.arange(last[0] + 1), np.array([[0], [last[1]]]))
    # Even, for the phase filter's stride, and quick to transform.
    columns, rows = (
        2 * fft.next_fast_len(int(np.ptp(span_mm) * PIXELS_PER_MM / 2) + 1, real=True)
        for span_mm in (x_mm, v_mm)
    )
    grid_mm = np.indices((columns, rows)).T / PIXELS_PER_MM + [x_mm.min(), v_mm.min()]
    indices = np.array(plane_indices(geometry, grid_mm[..., 0], grid_mm[..., 1]))
    # Beyond the fan its border is repeated, so that no filter sees an edge there.
    nearest = indices.clip(_ROUNDING, last[:, None, None] - _ROUNDING)
    side_px = 2 * round(BORDER_MM * PIXELS_PER_MM) + 1
    usable = ndimage.minimum_filter(np.all(nearest == indices, axis=0), side_px, mode="constant")
    return grid_mm, usable, plane_lookup(geometry, *plane_position_mm(geometry, *nearest))
