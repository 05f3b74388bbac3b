"""One way to read a sweep or a Cartesian volume, in a frame whose +y runs into the patient."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Grey, Matrix, Points
from calibration.compiled import kernel
from calibration.geometry import plane_position_mm
from calibration.transforms import apply, compose, unit
from drivers.imaging.mapping import mapped
from drivers.imaging.rod import axes_about
from drivers.imaging.sampling import Stack, sample_stack, trilinear
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume

Reader = Callable[[Points], Floats]
"""Grey levels at points; NaN where nothing was imaged."""
_PARALLEL_MM = -1e6
_CONVEX_BULGE_MM = 10.0


class Fan(NamedTuple):
    """Seen along z, the scanlines meet at (x, `y_of_x`); seen along x, at (z, `y_of_z`)."""

    x_mm: float = 0.0
    y_of_x_mm: float = _PARALLEL_MM
    z_mm: float = 0.0
    y_of_z_mm: float = _PARALLEL_MM

    @property
    def spreads(self) -> bool:
        return max(self.y_of_x_mm, self.y_of_z_mm) > _PARALLEL_MM

    def beam(self, points_mm: Points) -> Points:
        x, y, z = np.moveaxis(points_mm, -1, 0)
        along_x = (x - self.x_mm) / np.maximum(y - self.y_of_x_mm, 1)
        along_z = (z - self.z_mm) / np.maximum(y - self.y_of_z_mm, 1)
        return unit(np.stack([along_x, np.ones_like(y), along_z], axis=-1))


@dataclass(frozen=True, eq=False)
class View:
    grey: Reader
    blurred: Callable[[float], Reader]
    """Reads means over about this many millimetres."""
    low_mm: Points
    high_mm: Points
    """The corners of a box round the field."""
    face_y_mm: float
    """Where the probe touches the patient."""
    fan: Fan
    to_reference: Matrix


def sweep_view(sweep: Sweep) -> View:
    """In Transducer, as the probe was held in mid-sweep."""
    geometry, to_reference = sweep.geometry, sweep.transducer_to_reference
    stack = Stack.of(sweep)
    stack = stack._replace(frame_to_planes=stack.frame_to_planes @ to_reference)

    def blurred(size_mm: float) -> Reader:
        count = int(np.clip(size_mm / geometry.sample_mm, 1, geometry.samples // 2))
        means = block_means(sweep.echoes, (1, 1, count))
        coarse = geometry._replace(
            samples=means.shape[2],
            sample_mm=count * geometry.sample_mm,
            first_sample_mm=geometry.first_sample_mm + (count - 1) / 2 * geometry.sample_mm,
        )
        return lambda points_mm: sample_stack(stack._replace(geometry=coarse), means, points_mm)

    line, sample = np.meshgrid(np.linspace(0, geometry.lines - 1, 5), [0.0, geometry.samples])
    x_mm, v_mm = plane_position_mm(geometry, line.ravel(), sample.ravel())
    rim_mm = (np.linalg.inv(stack.frame_to_planes) @ [x_mm, v_mm, 0 * x_mm, 1 + 0 * x_mm])[:, :3]
    fan = Fan(
        y_of_x_mm=-geometry.array_radius_mm if geometry.convex else _PARALLEL_MM,
        y_of_z_mm=-geometry.motor_radius_mm if sweep.motor else _PARALLEL_MM,
    )
    return View(
        lambda points_mm: sample_stack(stack, sweep.echoes, points_mm),
        blurred,
        rim_mm.min(axis=(0, 2)),
        rim_mm.max(axis=(0, 2)),
        0.0,
        fan,
        to_reference,
    )


def volume_view(marked: Volume, beam: Points) -> View:
    """Of voxels from `field_marked`, for a probe that looks along `beam`."""
    sideways, other, _ = axes_about(beam, np.array([1.0, 0.0, 0.0]))
    to_reference = compose(np.column_stack([other, beam, sideways]), np.zeros(3))
    ijk_to_view = to_reference.T @ marked.ijk_to_ras

    def reader(voxels: Grey, voxels_to_view: Matrix) -> Reader:
        to_ijk = np.ascontiguousarray(np.linalg.inv(voxels_to_view))
        return lambda points_mm: _sample_volume(
            voxels, to_ijk, np.ascontiguousarray(points_mm, np.float64).reshape(-1, 3)
        ).reshape(points_mm.shape[:-1])

    def blurred(size_mm: float) -> Reader:
        counts = np.clip(np.rint(size_mm / marked.spacing_mm), 1, min(marked.voxels.shape) // 2)
        means = block_means(marked.voxels, tuple(counts[::-1].astype(int).tolist()))
        return reader(means, ijk_to_view @ compose(np.diag(counts), (counts - 1) / 2))

    corners = product(*((0.0, size - 1.0) for size in marked.voxels.shape[::-1]))
    corners_mm = apply(ijk_to_view, np.array(list(corners)))
    grey = reader(marked.voxels, ijk_to_view)
    low_mm, high_mm = corners_mm.min(axis=0), corners_mm.max(axis=0)
    fan = _fan_of(grey, low_mm, high_mm)
    # A convex probe's fan begins behind the middle of its face.
    face_y_mm = low_mm[1] + _CONVEX_BULGE_MM * fan.spreads
    return View(grey, blurred, low_mm, high_mm, face_y_mm, fan, to_reference)


def _fan_of(grey: Reader, low_mm: Points, high_mm: Points) -> Fan:
    """Extend the field's sides to where they meet."""
    x_mm, y_mm, z_mm = np.linspace(low_mm, high_mm, 64).T
    y_mm = y_mm[[13, 32]]
    seen = np.isfinite(grey(np.stack(np.meshgrid(x_mm, y_mm, z_mm), axis=-1)))
    if not seen.any(axis=(1, 2)).all():
        return Fan()
    meetings: list[float] = []
    for across_mm, planes in ((x_mm, seen.any(axis=2)), (z_mm, seen.any(axis=1))):
        near_mm, far_mm = (across_mm[plane] for plane in np.asarray(planes))
        widening = np.ptp(far_mm) / max(np.ptp(near_mm), 1.0) - 1
        apex_mm = y_mm[0] - np.ptp(y_mm) / widening if widening > 0.1 else _PARALLEL_MM
        meetings += [float(near_mm.mean()), float(apex_mm)]
    return Fan(*meetings)


@kernel
def block_means(greys: Grey, block: tuple[int, ...]) -> Grey:
    planes, rows, columns = greys.shape
    means = np.empty((planes // block[0], rows // block[1], columns // block[2]), np.uint8)
    sums = np.empty(columns, np.uint32)
    share = 1 / (block[0] * block[1] * block[2])
    for k in range(means.shape[0]):
        for j in range(means.shape[1]):
            sums[:] = 0
            for plane in range(k * block[0], (k + 1) * block[0]):
                for row in range(j * block[1], (j + 1) * block[1]):
                    for i in range(columns):
                        sums[i] += greys[plane, row, i]
            for i in range(means.shape[2]):
                total = 0
                for part in range(block[2]):
                    total += sums[np.uint32(i * block[2] + part)]
                means[k, j, i] = total * share + 0.5
    return means


@kernel
def _sample_volume(voxels: Grey, to_ijk: Matrix, points_mm: Points) -> Floats:
    out = np.full(len(points_mm), np.nan, np.float32)
    planes, rows, columns = voxels.shape
    for n in range(len(points_mm)):
        i, j, k = mapped(to_ijk, points_mm[n, 0], points_mm[n, 1], points_mm[n, 2])
        inside = 0 <= i <= columns - 1 and 0 <= j <= rows - 1 and 0 <= k < planes - 1
        if inside and voxels[int(k + 0.5), int(j + 0.5), int(i + 0.5)]:
            out[n] = trilinear(voxels, int(k), k - int(k), j, i)
    return out
