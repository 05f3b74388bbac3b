"""Smooth random fields and signed distances on regular grids."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import apply, compose, unit
from drivers.imaging.volume import Volume

Coordinates = tuple[Floats, Floats, Floats]
_PLANAR_VOXELS = 3


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], width_voxels: float) -> Floats:
    """Noise of unit variance, blurred by a Gaussian of this width."""
    bases = []
    for size in shape:
        knots = np.arange(-1.5 * width_voxels, size + 1.5 * width_voxels, 1.5 * width_voxels)
        basis = np.exp(-0.5 * ((np.arange(size)[:, None] - knots) / width_voxels) ** 2)
        bases.append((basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32))
    noise: Floats = rng.standard_normal([basis.shape[1] for basis in bases], dtype=np.float32)
    for basis in bases:
        noise = np.tensordot(noise, basis, axes=(0, 1))
    return noise


def ramp(values: Floats, start: float, stop: float) -> Floats:
    """0 at `start` and before it, 1 at `stop` and beyond."""
    return np.clip((values - start) / (stop - start), 0, 1)


def grid_over(
    low_mm: Points, high_mm: Points, spacing_mm: Floats | float
) -> tuple[tuple[int, ...], Matrix]:
    """The shape and `ijk_to_ras` of a grid that covers a box."""
    counts = np.ceil((high_mm - low_mm) / spacing_mm).astype(int) + 1
    return tuple(counts[::-1].tolist()), compose(np.eye(3) * spacing_mm, low_mm)


def coordinates(shape: Sequence[int], ijk_to_frame: Matrix) -> Coordinates:
    """The x, y and z of every voxel."""
    k, j, i = np.ix_(*(np.arange(size, dtype=np.float32) for size in shape))
    x, y, z = (c * k + d + b * j + a * i for a, b, c, d in ijk_to_frame[:3].astype(np.float32))
    return x, y, z


def ellipsoid_mm(place: Coordinates, radii_mm: Floats) -> Floats:
    """Roughly the signed distance to an ellipsoid at the origin."""
    x, y, z = (axis / float(radius) for axis, radius in zip(place, radii_mm, strict=True))
    level: Floats = (np.sqrt(x * x + y * y + z * z) - 1) * float(np.median(radii_mm))
    return level


def voxel_points_mm(mask: Volume) -> Points:
    return apply(mask.ijk_to_ras, np.argwhere(mask.voxels)[:, ::-1].astype(float))


def values_at(volume: Volume, points_mm: Points) -> Floats:
    """Interpolate linearly; beyond its edge a volume keeps its last value."""
    indices = np.moveaxis(apply(np.linalg.inv(volume.ijk_to_ras), points_mm)[..., ::-1], -1, 0)
    return ndimage.map_coordinates(volume.voxels, indices, np.float32, order=1, mode="nearest")


def resampled(volume: Volume, shape: Sequence[int], ijk_to_ras: Matrix) -> Floats:
    return values_at(volume, np.stack(coordinates(shape, ijk_to_ras), axis=-1))


def signed_distance_mm(level: Floats, spacing_mm: float) -> Floats:
    """The distance to the surface where `level` is 0, to a fraction of a voxel; negative inside."""
    inside = level < 0
    rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    slopes = np.asarray(np.gradient(level))[:, rim].T.copy()
    normals = unit(slopes)
    heights = np.clip(level[rim] / np.maximum(np.linalg.norm(slopes, axis=1), 1e-6), -1, 1)
    feet = (np.argwhere(rim) - heights[:, None] * normals).astype(np.float32)
    found = ndimage.distance_transform_edt(~rim, return_distances=False, return_indices=True)
    nearest = (np.cumsum(rim) - 1).reshape(level.shape)[tuple(found)]
    offsets = np.moveaxis(np.indices(level.shape, dtype=np.float32), 0, -1) - feet.take(nearest, 0)
    distances = np.sqrt(np.einsum("...i,...i", offsets, offsets))
    # Close by, the sideways offset from the nearest foot would overstate the distance.
    close = distances < _PLANAR_VOXELS
    distances[close] = np.abs(np.einsum("ni,ni->n", offsets[close], normals[nearest[close]]))
    distance_mm: Floats = np.copysign(spacing_mm * distances, level)
    return distance_mm
