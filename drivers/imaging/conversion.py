"""Scan conversion: scanlines to pictures and volumes, placed in Reference."""

from functools import lru_cache

import numpy as np

from calibration.arrays import Floats, Points
from calibration.errors import InputError
from calibration.geometry import ScanGeometry, plane_position_mm
from calibration.probe import Output, Probe
from calibration.transforms import apply, compose
from drivers.imaging.lookup import PlaneLookup
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

MAX_VOXELS = 500_000_000
MAX_PICTURE_SIDE = 4096
DEFAULT_PICTURE_SIDE = 1024


def convert_slice(one: Slice, probe: Probe, *, spacing_mm: float | None = None) -> Volume:
    """One picture in MF orientation, shape (1, rows, columns), interpolated without averaging."""
    given = probe.output if spacing_mm is None else None
    output = given or _output_around(one.geometry, spacing_mm)
    picture = _picture_lookup(one.geometry, output)(one.echoes)
    size_mm = np.array([*output.pixel_mm, output.pixel_mm[0]])
    face = np.array([*output.face(output.size_pixels[0]), 0])
    ijk_to_plane = compose(np.diag(size_mm), -face * size_mm)
    return Volume(picture[np.newaxis], one.plane_to_reference @ ijk_to_plane)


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
def _picture_lookup(geometry: ScanGeometry, output: Output) -> PlaneLookup:
    row, column = np.indices(output.size_pixels[::-1], dtype=float)
    face_column, face_row = output.face(output.size_pixels[0])
    across_mm, down_mm = output.pixel_mm
    return PlaneLookup(geometry, (column - face_column) * across_mm, (row - face_row) * down_mm)


def convert_sweep(sweep: Sweep, *, spacing_mm: float) -> Volume:
    """A volume of cubic voxels that holds the whole sweep; black where nothing was imaged."""
    outline_mm = _outline_mm(sweep.geometry)
    points = np.concatenate([apply(plane, outline_mm) for plane in sweep.planes_to_reference])
    first, counts = _lattice(points, spacing_mm)
    ijk_to_ras = compose(np.eye(3) * spacing_mm, first * spacing_mm)
    ijk = np.indices(counts[::-1].astype(int))[::-1].transpose(1, 2, 3, 0)
    voxels = np.nan_to_num(sample_echoes(sweep, apply(ijk_to_ras, ijk)) + 0.5)
    return Volume(voxels.astype(np.uint8), ijk_to_ras)


def _outline_mm(geometry: ScanGeometry) -> Points:
    """Both ends of every scanline, in the slice's plane."""
    line, sample = np.meshgrid(np.arange(float(geometry.lines)), [0.0, geometry.samples - 1.0])
    x_mm, v_mm = plane_position_mm(geometry, line.ravel(), sample.ravel())
    return np.column_stack([x_mm, v_mm, np.zeros_like(x_mm)])


def _lattice(points_mm: Floats, spacing_mm: float) -> tuple[Floats, Floats]:
    """On each axis, the first of the multiples of the spacing that span the points, and how many."""
    if not 0 < spacing_mm < np.inf:
        raise InputError(f"the spacing is {spacing_mm:g} mm; give a positive number")
    first = np.floor(points_mm.min(axis=0) / spacing_mm)
    return first, np.ceil(points_mm.max(axis=0) / spacing_mm) - first + 1
