"""The prior's contour in each scan plane, as equiangular guide points (Bartlett 2011, 4.2)."""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Ints, Mask
from calibration.compiled import kernel
from drivers.imaging.cutting import cut_surface
from drivers.imaging.plan import Surface

GUIDE_POINTS = 120
STEP_RAD = 2 * np.pi / GUIDE_POINTS
RAYS: Floats = np.column_stack(
    [way(STEP_RAD * np.arange(GUIDE_POINTS)) for way in (np.cos, np.sin)]
)


class Guides(NamedTuple):
    """One contour for each plane that cuts the prior, in that plane's (x, v)."""

    planes: Ints
    points_mm: Floats
    """Shape (contours, guide points, 2)."""
    normals: Floats
    radii_mm: Floats
    """From the contour's centroid; 0 where a ray meets nothing, as between the poles."""

    @property
    def crossed(self) -> Mask:
        return self.radii_mm > 0


def guides_of(surface: Surface, planes_to_frame: Floats) -> Guides:
    """Where a ray crosses the contour more than once, as at the hilum, the outermost counts."""
    outlines_mm = cut_surface(surface, planes_to_frame)
    planes = np.flatnonzero([len(outline_mm) for outline_mm in outlines_mm])
    table = np.array([_outermost(outlines_mm[plane], RAYS) for plane in planes])
    table = table.reshape(len(planes), GUIDE_POINTS, 5)
    return Guides(planes, table[..., :2], table[..., 2:4], table[..., 4])


@kernel
def _outermost(outline: Floats, rays: Floats) -> Floats:
    """A row for each ray from the centroid: its last crossing, the normal there, the radius."""
    centre_x, centre_y = outline[:, 0, 0].mean(), outline[:, 0, 1].mean()
    table = np.zeros((len(rays), 5))
    for n in range(len(outline)):
        x0, y0 = outline[n, 0, 0] - centre_x, outline[n, 0, 1] - centre_y
        x1, y1 = outline[n, 1, 0] - centre_x, outline[n, 1, 1] - centre_y
        swept = x0 * y1 - x1 * y0
        if swept <= 0:
            continue  # A ray goes in here, so it comes out further on.
        first = int(np.ceil(np.arctan2(y0, x0) / STEP_RAD))
        last = int(np.floor(np.arctan2(y1, x1) / STEP_RAD))
        length = np.hypot(x1 - x0, y1 - y0)
        for turn in range(first, first + (last - first + 1) % len(rays)):
            ray = turn % len(rays)
            radius = swept / (rays[ray, 0] * (y1 - y0) - rays[ray, 1] * (x1 - x0))
            if radius > table[ray, 4]:
                table[ray, 2], table[ray, 3] = (y1 - y0) / length, (x0 - x1) / length
                table[ray, 4] = radius
    for ray in range(len(rays)):
        table[ray, 0] = centre_x + table[ray, 4] * rays[ray, 0]
        table[ray, 1] = centre_y + table[ray, 4] * rays[ray, 1]
    return table
