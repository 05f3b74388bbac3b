"""Checks that a picture can show an instrument at all, and puts it on one grey scale."""

from itertools import product

import numpy as np

from calibration.arrays import Grey, Mask
from calibration.errors import InputError
from drivers.imaging.volume import Volume

MAX_EXTENT_MM = 600.0
MAX_VOXELS = 200_000_000
_LEAST_VOXELS = 8
_SATURATED_SHARE = 0.5
_LEAST_FIELD_SHARE = 0.1
"""A fan fills more of its box than this."""


def grey_voxels(volume: Volume) -> Grey:
    """Values from 0 to 255 are kept; any other range is stretched to that one."""
    voxels = volume.voxels
    size = "x".join(map(str, voxels.shape[::-1]))
    if min(voxels.shape) < _LEAST_VOXELS:
        raise InputError(f"at {size} voxels it is a 2-D picture or a sliver; give a 3-D volume")
    if voxels.size > MAX_VOXELS:
        raise InputError(f"at {size} voxels it is too large; crop it or use larger voxels")
    if not (volume.spacing_mm * voxels.shape[::-1]).max() <= MAX_EXTENT_MM:
        raise InputError(f"it is over {MAX_EXTENT_MM:g} mm across; check its voxel size")
    if voxels.dtype != np.uint8:
        if not np.isfinite(voxels).all():
            raise InputError("it holds NaN or infinite values; save it with 0 outside the field")
        low, high = min(float(voxels.min()), 0.0), float(voxels.max())
        if low < 0 or not 1 < high <= 255:
            voxels = (voxels.astype(np.float32) - low) * (255 / (high - low or 1))
        voxels = np.rint(voxels).astype(np.uint8)
    check_exposure(voxels)
    return np.ascontiguousarray(voxels)


def check_exposure(greys: Grey) -> None:
    imaged = max(float(np.count_nonzero(greys)), _LEAST_FIELD_SHARE * greys.size)
    if np.count_nonzero(greys == 255) > _SATURATED_SHARE * imaged:
        raise InputError("it is saturated, with most of the picture white; lower the gain")
    if greys.min() == greys.max():
        raise InputError("it is empty, with one grey level all over; check the recording")


def field_marked(greys: Grey) -> Grey:
    """The same voxels, but 0 only in the padding round a fan, never in black blood."""
    marked = np.maximum(greys, 1)
    corners = list(product((slice(3), slice(-3, None)), repeat=3))
    padded = sum(not greys[corner].any() for corner in corners) >= len(corners) / 2
    if padded and np.count_nonzero(greys) > _LEAST_FIELD_SHARE * greys.size:
        marked *= _between_echoes(greys > 0, 0) | _between_echoes(greys > 0, 2)
    return marked


def _between_echoes(echo: Mask, axis: int) -> Mask:
    later = np.flip(np.logical_or.accumulate(np.flip(echo, axis), axis), axis)
    between: Mask = np.logical_or.accumulate(echo, axis) & later
    return between
