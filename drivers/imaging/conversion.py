"""Scan conversion: scanlines to pictures and volumes, placed in Reference."""

from functools import lru_cache
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from calibration.arrays import Floats, Grey, Matrix, Points
from calibration.errors import InputError
from calibration.geometry import ScanGeometry, plane_position_mm
from calibration.probe import Output, Probe
from calibration.transforms import apply, compose, translation
from drivers.imaging.compounding import compounded
from drivers.imaging.lookup import Lookup, grid_lookup, plane_lookup
from drivers.imaging.sampling import Stack
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

MAX_VOXELS = 400_000_000
MAX_FREEHAND_VOXELS = 100_000_000
SPACINGS_MM = 0.001, 20.0
MAX_PICTURE_SIDE = 4096
DEFAULT_PICTURE_SIDE = 1024
MAX_LOOKUP_VOXELS = 8_000_000
"""Larger grids are done in slabs. This holds a kidney sweep at 1 mm, in a lookup of 25 MB."""
_MAX_REACH = 127

Shape: TypeAlias = tuple[int, int, int]


def convert_slice(one: Slice, probe: Probe, *, spacing_mm: float | None = None) -> Volume:
    """One picture in MF orientation, shape (1, rows, columns), interpolated without averaging."""
    lookup, ijk_to_plane = _picture_lookup(one.geometry, _output(one.geometry, probe, spacing_mm))
    return Volume(lookup.read(one.echoes)[np.newaxis], one.plane_to_reference @ ijk_to_plane)


def convert_slices(slices: list[Slice], probe: Probe, *, spacing_mm: float | None = None) -> Volume:
    """Pictures on the deepest slice's raster. Each has the place of a slice at motor angle 0."""
    deepest = max((one.geometry for one in slices), key=lambda geometry: geometry.depth_mm)
    output = _output(deepest, probe, spacing_mm)
    columns, rows = output.size_pixels
    _require_room(len(slices) * rows * columns)
    pictures = np.empty((len(slices), rows, columns), np.uint8)
    for geometry, alike in groupby(enumerate(slices), lambda pair: pair[1].geometry):
        lookup, ijk_to_plane = _picture_lookup(geometry, output)
        for index, one in alike:
            lookup.read(one.echoes, pictures[index])
    return Volume(pictures, ijk_to_plane)


def _output(geometry: ScanGeometry, probe: Probe, spacing_mm: float | None) -> Output:
    return (probe.output if spacing_mm is None else None) or _output_around(geometry, spacing_mm)


def _require_room(voxels: float, limit: int = MAX_VOXELS) -> None:
    if not voxels <= limit:
        raise InputError(
            f"the result would have over {limit / 1e6:g} million voxels; "
            "choose a larger spacing or a single sweep"
        )


@lru_cache(maxsize=4)
def _output_around(geometry: ScanGeometry, spacing_mm: float | None) -> Output:
    outline_mm = _outline_mm(geometry)[:, :2]
    if spacing_mm is None:
        widest_mm = float(np.ptp(outline_mm, axis=0).max())
        spacing_mm = max(geometry.sample_mm, widest_mm / DEFAULT_PICTURE_SIDE)
    first, counts = _lattice(outline_mm, spacing_mm)
    if counts.max() > MAX_PICTURE_SIDE:
        raise InputError(
            f"at {spacing_mm:g} mm a picture would be over {MAX_PICTURE_SIDE} pixels wide; "
            "choose a larger spacing"
        )
    return Output.model_construct(
        pixel_mm=(spacing_mm, spacing_mm),
        face_pixel=(-first[0], -first[1]),
        size_pixels=(int(counts[0]), int(counts[1])),
    )


@lru_cache(maxsize=2)
def _picture_lookup(geometry: ScanGeometry, output: Output) -> tuple[Lookup, Matrix]:
    """The lookup, and the picture's pixels to the slice's plane."""
    size_mm = np.array([*output.pixel_mm, output.pixel_mm[0]])
    corner_mm = -size_mm * [*output.face(output.size_pixels[0]), 0]
    row, column = np.indices(output.size_pixels[::-1], dtype=float)
    x_mm, v_mm = corner_mm[0] + column * size_mm[0], corner_mm[1] + row * size_mm[1]
    lookup = plane_lookup(geometry, x_mm, v_mm, nearest=output.interpolation == "nearest")
    return lookup, compose(np.diag(size_mm), corner_mm)


def convert_sweep(sweep: Sweep, *, spacing_mm: float) -> Volume:
    """A volume of cubic voxels that holds the whole sweep; black where nothing was imaged.

    Its axes are the probe's for a motorised sweep, where that wastes least, else Reference's.
    """
    axes_to_reference = sweep.transducer_to_reference if sweep.motor else np.eye(4)
    outline_mm = _outline_mm(sweep.geometry)
    planes = np.linalg.inv(axes_to_reference) @ sweep.planes_to_reference
    points_mm = np.concatenate([apply(plane, outline_mm) for plane in planes])
    first, counts = _lattice(points_mm, spacing_mm)
    _require_room(counts.prod(), MAX_VOXELS if sweep.motor else MAX_FREEHAND_VOXELS)
    ijk_to_ras = axes_to_reference @ compose(np.eye(3) * spacing_mm, first * spacing_mm)
    shape = int(counts[2]), int(counts[1]), int(counts[0])
    # Compounding averages too, over points half a voxel apart.
    echoes = _averaged(sweep, spacing_mm if sweep.motor else spacing_mm / 2)
    if sweep.motor is None:
        return Volume(compounded(sweep, echoes, outline_mm, ijk_to_ras, shape), ijk_to_ras)
    return Volume(resample(Stack.of(sweep), echoes, ijk_to_ras, shape), ijk_to_ras)


def resample(stack: Stack, echoes: Grey, ijk_to_frame: Matrix, shape: Shape) -> Grey:
    """Trilinear interpolation on a grid, without averaging."""
    voxels = np.empty(shape, np.uint8)
    planes = max(1, MAX_LOOKUP_VOXELS // (shape[1] * shape[2]))
    for first in range(0, shape[0], planes):
        slab = voxels[first : first + planes]
        grid = _Grid(stack, ijk_to_frame @ translation([0, 0, first]), (len(slab), *shape[1:]))
        _grid_lookup(grid).read(echoes, slab)
    return voxels


class _Grid:
    """Equal for equal numbers: a probe that is held still repeats two sweeps' places for ever."""

    def __init__(self, stack: Stack, ijk_to_frame: Matrix, shape: Shape) -> None:
        self.arguments = stack, ijk_to_frame, shape
        self._key = tuple(np.asarray(one).tobytes() for one in (*stack, ijk_to_frame, shape))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Grid) and self._key == other._key


@lru_cache(maxsize=2)
def _grid_lookup(grid: _Grid) -> Lookup:
    return grid_lookup(*grid.arguments)


def _averaged(sweep: Sweep, spacing_mm: float) -> Grey:
    """Samples finer than the voxels give a cleaner picture if all of them count."""
    geometry = sweep.geometry
    middle_radius_mm = geometry.array_radius_mm + geometry.depth_mm / 2
    line_mm = geometry.line_pitch * (middle_radius_mm if geometry.convex else 1)
    echoes = sweep.echoes
    for axis, step_mm in ((1, line_mm), (2, geometry.sample_mm)):
        if reach := min(int(spacing_mm / step_mm / 2), _MAX_REACH):
            echoes = _running_mean(echoes, axis, reach)
    return echoes


def _running_mean(echoes: Grey, axis: int, reach: int) -> Grey:
    """In 16-bit sums, several times faster than scipy's filter, which also rounds down."""
    padding = [(reach, reach) if other == axis else (0, 0) for other in range(3)]
    windows = sliding_window_view(np.pad(echoes, padding, mode="edge"), 2 * reach + 1, axis)
    total = np.full(echoes.shape, reach, np.uint16)
    for shifted in np.moveaxis(windows, -1, 0):
        total += shifted
    total //= 2 * reach + 1
    return total.astype(np.uint8)


def _outline_mm(geometry: ScanGeometry) -> Points:
    """Both ends of every scanline, in the slice's plane."""
    line, sample = np.meshgrid(np.arange(float(geometry.lines)), [0.0, geometry.samples - 1.0])
    x_mm, v_mm = plane_position_mm(geometry, line.ravel(), sample.ravel())
    return np.column_stack([x_mm, v_mm, np.zeros_like(x_mm)])


def _lattice(points_mm: Floats, spacing_mm: float) -> tuple[Floats, Floats]:
    """On each axis, the multiples of the spacing that span the points: the first, and how many."""
    if not SPACINGS_MM[0] <= spacing_mm <= SPACINGS_MM[1]:
        raise InputError(
            f"the spacing is {spacing_mm:g} mm; give from {SPACINGS_MM[0]:g} to {SPACINGS_MM[1]:g}"
        )
    first = np.floor(points_mm.min(axis=0) / spacing_mm)
    return first, np.ceil(points_mm.max(axis=0) / spacing_mm) - first + 1
