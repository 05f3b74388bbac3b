"""Builds a volume from freehand slices, which may cross, pause and double back.

Each slice is smeared along its normal, fading out at the slices taken before and after it, and
every voxel is the weighted mean of what lands in it.
"""

import numpy as np

from calibration.arrays import Floats, Grey, Matrix, Points
from calibration.compiled import kernel
from calibration.transforms import apply, unit
from drivers.imaging.lookup import plane_lookup
from drivers.imaging.sweep import MAX_FREEHAND_GAP_MM, Sweep

_STEP_VOXELS = 0.5
"""Points this close together, at any angle, miss no voxel."""


def compounded(
    sweep: Sweep, echoes: Grey, outline_mm: Points, ijk_to_ras: Matrix, shape: tuple[int, ...]
) -> Grey:
    """`outline_mm` bounds a slice in its own plane; the grid's voxels are cubes."""
    spacing_mm = float(np.linalg.norm(ijk_to_ras[:3, 0]))
    step_mm = _STEP_VOXELS * spacing_mm
    low_mm, high_mm = outline_mm.min(axis=0), outline_mm.max(axis=0)
    x_mm, v_mm = np.meshgrid(*(np.arange(low_mm[n], high_mm[n], step_mm) for n in range(2)))
    lookup = plane_lookup(sweep.geometry, x_mm, v_mm)
    imaged = lookup.imaged
    plane_points_mm = np.stack([x_mm, v_mm, np.zeros_like(x_mm)], axis=-1)[imaged]

    order = np.argsort(sweep.times_s, kind="stable")
    planes = np.linalg.inv(ijk_to_ras) @ sweep.planes_to_reference[order]
    normals = unit(planes[:, :3, 2])
    sums = np.zeros((*shape, 2), np.float32)
    for n, plane in enumerate(planes):
        points = apply(plane, plane_points_mm)
        greys = lookup.read(echoes[order[n]])[imaged]
        for other in (max(n - 1, 0), min(n + 1, len(planes) - 1)):
            facing = normals[other] * np.sign(normals[other] @ normals[n])
            reaches = (planes[other, :3, 3] - points) @ facing
            reaches[np.abs(reaches) > MAX_FREEHAND_GAP_MM / spacing_mm] = 0
            _smear(points, greys, normals[n], reaches, sums)
    means: Grey = (sums[..., 0] / np.maximum(sums[..., 1], 1e-9) + 0.5).astype(np.uint8)
    return means


@kernel
def _smear(points: Points, greys: Grey, normal: Floats, reaches: Floats, sums: Floats) -> None:
    depth, height, width, _ = sums.shape
    for n in range(len(points)):
        steps = int(abs(reaches[n]) / _STEP_VOXELS) + 1
        for step in range(steps):
            along, weight = reaches[n] * step / steps, 1 - step / steps
            i = round(points[n, 0] + along * normal[0])
            j = round(points[n, 1] + along * normal[1])
            k = round(points[n, 2] + along * normal[2])
            if 0 <= i < width and 0 <= j < height and 0 <= k < depth:
                sums[k, j, i, 0] += weight * greys[n]
                sums[k, j, i, 1] += weight
