"""Segmentation by 3-D geodesic active contours (Bartlett 2011, 4.2.7), solved by ITK."""

import numpy as np
import SimpleITK as sitk
from skimage.measure import marching_cubes

from appliance.guidance.kidney.thesis.pictures import PIXELS_PER_MM, Pictures
from calibration.arrays import Floats, Points
from calibration.geometry import ScanGeometry
from calibration.transforms import translation
from drivers.imaging.cutting import filled, grid_around
from drivers.imaging.plan import Surface
from drivers.imaging.sampling import Stack, sample_stack

SPACING_MM = 1.5
MARGIN_MM = 12.0
INTERVALS = 30
"""Of expansion, and then of contraction."""
PRESSURE = 0.01
"""Equation 4.8's v."""
STRONG_EDGE, STRONG_QUANTILE = 10.0, 0.9
"""Equation 4.7 has no unit. Scaled so, it falls near zero on strong edges whatever the gain."""


def segment(prior: Surface, pictures: Pictures, strengths: Floats) -> Points:
    """Let the prior settle on the edges; return points of its new surface, if it still has one."""
    origin_mm, shape = grid_around(prior.points_mm, margin_mm=MARGIN_MM, spacing_mm=SPACING_MM)
    grid_mm = origin_mm + SPACING_MM * np.moveaxis(np.indices(shape)[::-1], 0, -1)
    scaled = strengths * (STRONG_EDGE / np.quantile(strengths[strengths > 0], STRONG_QUANTILE))
    stopping = 1 / (1 + _between_slices(pictures, scaled, grid_mm))
    level = evolve(0.5 - filled(prior, origin_mm, shape, SPACING_MM), stopping)
    if level.min() >= 0:
        return np.empty((0, 3))
    points_mm: Points = origin_mm + SPACING_MM * marching_cubes(level, 0)[0][:, ::-1]
    return points_mm


def evolve(level: Floats, stopping: Floats) -> Floats:
    """Equation 4.8 on a function that is negative inside, expanding and then contracting.

    ITK's sparse-field solver restores a unit gradient round the front at every step. That is the
    steady state of the standard re-initialisation, sign(phi) (1 - |grad phi|).
    """
    front, speed = (sitk.GetImageFromArray(one.astype(np.float32)) for one in (level, stopping))
    for pressure in (PRESSURE, -PRESSURE):
        front = sitk.GeodesicActiveContourLevelSet(
            front,
            speed,
            maximumRMSError=0,
            propagationScaling=pressure,
            numberOfIterations=INTERVALS,
        )
    evolved: Floats = sitk.GetArrayFromImage(front)
    return evolved


def _between_slices(pictures: Pictures, images: Floats, points_mm: Points) -> Floats:
    """Interpolate the planes' images, taking their columns as the lines of a linear array."""
    count, rows, columns = images.shape
    pixel_mm = 1 / PIXELS_PER_MM
    stack = Stack(
        ScanGeometry(columns, rows, pixel_mm, False, 0.0, pixel_mm, 0.0),
        np.linalg.inv(pictures.planes_to_reference @ translation([*pictures.origin_mm, 0])),
        np.ones(count - 1, bool),
        0.0,
    )
    return np.nan_to_num(
        sample_stack(stack, images.swapaxes(1, 2).astype(np.float32, order="C"), points_mm)
    )
