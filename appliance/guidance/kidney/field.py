"""Edge evidence on a regular grid, for trying many poses cheaply."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.kidney.picture import Picture
from calibration.arrays import Floats, Matrix, Points
from calibration.compiled import kernel, over_cores
from calibration.geometry import plane_position_mm
from calibration.transforms import apply, compose
from drivers.imaging.sampling import Stack, locate, trilinear

SPACING_MM = 2.0
SKIN_MM = 10.0
"""No kidney lies this near the probe."""
REACH_MM = (124.0, 200.0, 110.0)
"""The grid ends this far from the probe along each axis, which bounds the search's cost."""
SOFTNESS = 1.5
"""Gradients are scaled toward length 1 once they pass this many times the median."""
CHANNELS = 6
RIDGE, BRIGHT, SEEN = 3, 4, 5


@dataclass(frozen=True, eq=False)
class EdgeField:
    """Indexed [y, z, x, channel], in the frame that Transducer had in mid-sweep.

    The channels are the direction of the gradient (three), how much of a thin bright band there
    is, how bright the place is against its wide surroundings, and whether it was seen. All are
    within -1 to 1, so that one bright neighbour cannot outvote a faint kidney.
    """

    channels: Floats
    origin_mm: Points
    transducer_to_reference: Matrix

    @classmethod
    def of(cls, picture: Picture) -> "EdgeField":
        origin_mm, shape = _extent(picture)
        grid_to_reference = picture.sweep.transducer_to_reference @ compose(
            SPACING_MM * np.eye(3), origin_mm
        )
        # Each voxel is (grey x seen, seen): smoothing both and dividing ignores what is unseen.
        grid = np.zeros((*shape, 2), np.float32)
        over_cores(_resample, shape[0], picture.stack, picture.values, grid_to_reference, grid)
        near = smoothed(grid)
        wide = near[::2, ::2, ::2].copy()
        middling = wide = smoothed(wide)
        wide = wide[::2, ::2, ::2].copy()
        for _ in range(3):
            wide = smoothed(wide)
        grey, middling, wide = (
            one[..., 0] / np.maximum(one[..., 1], 1e-3) for one in (near, middling, wide)
        )
        channels = np.zeros((*shape, CHANNELS), np.float32)
        over_cores(_derive, shape[0], grid, grey, middling, wide, channels)
        some = channels[::3, ::3, ::3].reshape(-1, CHANNELS)
        some = np.abs(some[some[:, SEEN] > 0]) if some[:, SEEN].any() else some
        sizes = np.column_stack([np.linalg.norm(some[:, :3], axis=1), some[:, RIDGE:SEEN]])
        over_cores(_soften, shape[0], SOFTNESS * np.median(sizes, axis=0) + 1e-6, channels)
        return cls(channels, origin_mm, picture.sweep.transducer_to_reference)


def _extent(picture: Picture) -> tuple[Points, tuple[int, int, int]]:
    sweep, geometry = picture.sweep, picture.sweep.geometry
    lines, samples = np.meshgrid(np.linspace(0, geometry.lines - 1, 5), [0.0, geometry.samples])
    x_mm, v_mm = plane_position_mm(geometry, lines.ravel(), samples.ravel())
    rim_mm = np.column_stack([x_mm, v_mm, 0 * x_mm])
    to_transducer = np.linalg.inv(sweep.transducer_to_reference) @ sweep.planes_to_reference
    rims_mm = np.concatenate([apply(plane, rim_mm) for plane in to_transducer])
    low_mm = np.maximum(rims_mm.min(axis=0), [-REACH_MM[0], SKIN_MM, -REACH_MM[2]])
    high_mm = np.minimum(rims_mm.max(axis=0), REACH_MM)
    x, y, z = (max(int(count), 8) for count in (high_mm - low_mm) / SPACING_MM + 1)
    return low_mm, (y, z, x)


def smoothed(grid: Floats) -> Floats:
    """Blur the first three axes by about one voxel, with zeros beyond the border."""
    for axis in range(3):
        rows = grid.reshape(int(np.prod(grid.shape[:axis])), -1)
        out = np.empty_like(rows)
        _binomial(rows, int(np.prod(grid.shape[axis + 1 :])), out)
        grid = out.reshape(grid.shape)
    return grid


@kernel
def _binomial(rows: Floats, stride: int, out: Floats) -> None:
    """Five times quicker than scipy.ndimage, whose filters would take half of the search."""
    for row in range(len(rows)):
        source, target = rows[row], out[row]
        for n in range(len(source)):
            target[n] = source[n] * np.float32(6 / 16)
        for shift, weight in ((stride, np.float32(4 / 16)), (2 * stride, np.float32(1 / 16))):
            later_source, later_target = source[shift:], target[shift:]
            for n in range(len(later_source)):
                target[n] += weight * later_source[n]
            for n in range(len(later_source)):
                later_target[n] += weight * source[n]


@kernel
def _resample(
    start: int, stop: int, stack: Stack, values: Floats, to_frame: Matrix, grid: Floats
) -> None:
    index = 0
    for j in range(start, stop):
        for k in range(grid.shape[1]):
            for i in range(grid.shape[2]):
                x = to_frame[0, 0] * i + to_frame[0, 1] * j + to_frame[0, 2] * k + to_frame[0, 3]
                y = to_frame[1, 0] * i + to_frame[1, 1] * j + to_frame[1, 2] * k + to_frame[1, 3]
                z = to_frame[2, 0] * i + to_frame[2, 1] * j + to_frame[2, 2] * k + to_frame[2, 3]
                seen, index, part, line, sample = locate(stack, index, x, y, z)
                if seen:
                    # Two reads along the beam cover the voxel's depth.
                    last = values.shape[2] - 1.0
                    value = trilinear(values, index, part, line, max(sample - 0.55, 0.0))
                    value += trilinear(values, index, part, line, min(sample + 0.55, last))
                    if not np.isnan(value):
                        grid[j, k, i, 0], grid[j, k, i, 1] = value / 2, 1


@kernel
def _derive(
    start: int, stop: int, grid: Floats, grey: Floats, middling: Floats, wide: Floats, out: Floats
) -> None:
    for j in range(max(start, 1), min(stop, len(grey) - 1)):
        for k in range(1, grey.shape[1] - 1):
            for i in range(1, grey.shape[2] - 1):
                if grid[j, k, i, 1] > 0:
                    left, right = grey[j, k, i - 1], grey[j, k, i + 1]
                    above, below = grey[j - 1, k, i], grey[j + 1, k, i]
                    front, back = grey[j, k - 1, i], grey[j, k + 1, i]
                    voxel = out[j, k, i]
                    voxel[0], voxel[1], voxel[2] = right - left, below - above, back - front
                    voxel[RIDGE] = 6 * grey[j, k, i] - left - right - above - below - front - back
                    voxel[BRIGHT] = (
                        grey[j, k, i]
                        + middling[j // 2, k // 2, i // 2]
                        - 2 * wide[j // 4, k // 4, i // 4]
                    )
                    voxel[SEEN] = 1


@kernel
def _soften(start: int, stop: int, scales: Floats, channels: Floats) -> None:
    for voxel in channels[start:stop].reshape(-1, CHANNELS):
        if voxel[SEEN] > 0:
            length = np.sqrt(voxel[0] ** 2 + voxel[1] ** 2 + voxel[2] ** 2 + scales[0] ** 2)
            for axis in range(3):
                voxel[axis] /= length
            voxel[RIDGE] /= np.sqrt(voxel[RIDGE] ** 2 + scales[1] ** 2)
            voxel[BRIGHT] /= np.sqrt(voxel[BRIGHT] ** 2 + scales[2] ** 2)
