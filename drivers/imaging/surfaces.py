"""Turns a voxel mask into a smooth closed surface of the same volume."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import marching_cubes

from calibration.arrays import Floats, Mask, Matrix, Points
from calibration.errors import InputError
from calibration.transforms import apply, compose, translation
from drivers.imaging.meshes import adjacency, joined, shells
from drivers.imaging.plan import Surface
from drivers.imaging.volume import Volume

KIDNEY_ML = 200.0
KIDNEY_CELL_MM = 2.3
"""Gives a kidney about 13,000 triangles. Smaller things get smaller cells."""
MIN_CELL_VOXELS = 0.5
MAX_TRIANGLES = 40_000
MAX_CELLS = 1_500_000
BLUR_CELLS = 0.8
BLUR_VOXELS = 1.2
KEPT_SHARE = 0.9
"""If smoothing leaves less of the volume than this, it is tried again on smaller cells."""
SPECK_SHARE = 0.003
"""A part or cavity that is less than this of the whole is a slip of the segmentation."""
THICK_SLICE_MM = 1.4
OUTLINE_REACH_SLICES = 2.0
"""How far an outline may move from one slice to the next and still be the same wall."""
_RELAXATIONS = 8


def surface_of(mask: Volume) -> Surface:
    """The boundary of the non-zero voxels, in the mask's RAS."""
    inside = cropped(mask)
    parts, _ = ndimage.label(inside.voxels, np.ones((3, 3, 3)))
    counts = np.bincount(parts[parts > 0])
    kept = np.flatnonzero(counts >= min(SPECK_SHARE * counts.sum(), counts.max()))
    boxes = ndimage.find_objects(parts)
    around = {n: within(Volume(parts, inside.ijk_to_ras), boxes[n - 1]) for n in kept}
    masks = [Volume(one.voxels == n, one.ijk_to_ras) for n, one in around.items()]
    least_mm = _least_cell_mm(inside)
    surfaces = [_part_surface(one, least_mm) for one in masks]
    if not any(surfaces):
        raise InputError(
            "a structure is too small or thin to have a surface; check it and its units"
        )
    return joined(filter(None, surfaces))


def cropped(volume: Volume) -> Volume:
    """The smallest box that holds every non-zero voxel, as a mask."""
    box = bounding_box(volume.voxels)
    if box is None:
        raise InputError("the structure is empty; segment it and save the file again")
    part = within(volume, box)
    return Volume(part.voxels != 0, part.ijk_to_ras)


def within(volume: Volume, box: tuple[slice, ...]) -> Volume:
    corner = translation([axis.start for axis in box[::-1]])
    return Volume(volume.voxels[box], volume.ijk_to_ras @ corner)


def bounding_box(voxels: NDArray[Any]) -> tuple[slice, ...] | None:
    box: tuple[slice, ...] = ()
    for axis in range(3):
        others = tuple(other for other in range(3) if other != axis)
        used = np.flatnonzero(voxels[box].any(axis=others))
        if len(used) == 0:
            return None
        box += (slice(int(used[0]), int(used[-1]) + 1),)
    return box


def mask_volume_ml(mask: Volume) -> float:
    return float(np.count_nonzero(mask.voxels) * abs(np.linalg.det(mask.ijk_to_ras)) / 1000)


def _least_cell_mm(mask: Volume) -> float:
    """Smaller cells would show only the voxels, or make more triangles than consoles can take."""
    inside = np.pad(mask.voxels, 1)
    faces = [np.count_nonzero(np.diff(inside, axis=axis)) for axis in (2, 1, 0)]
    area_mm2 = np.dot(faces, mask.spacing_mm.prod() / mask.spacing_mm)
    return float(
        max(MIN_CELL_VOXELS * mask.spacing_mm.min(), np.sqrt(2 * area_mm2 / MAX_TRIANGLES))
    )


def _part_surface(mask: Volume, least_mm: float) -> Surface | None:
    volume_ml = mask_volume_ml(mask)
    box_mm3 = np.prod((np.array(mask.voxels.shape[::-1]) + 4) * mask.spacing_mm)
    least_mm = max(least_mm, float(box_mm3 / MAX_CELLS) ** (1 / 3))
    cell_mm = max(KIDNEY_CELL_MM * (volume_ml / KIDNEY_ML) ** 0.2, least_mm)
    blur_mm = max(BLUR_CELLS * cell_mm, BLUR_VOXELS * float(np.median(mask.spacing_mm)))
    # A thin structure melts away under a blur that suits an organ of its volume.
    while True:
        field = _smoothed(mask, cell_mm / 2, blur_mm)
        cells_inside = max(1, round(1000 * volume_ml / abs(np.linalg.det(field.ijk_to_ras))))
        melts = np.count_nonzero(field.voxels > 0.5) < KEPT_SHARE * cells_inside
        if not melts or blur_mm <= BLUR_CELLS * least_mm:
            break
        cell_mm = max(0.6 * cell_mm, least_mm)
        blur_mm = BLUR_CELLS * cell_mm
    level = np.partition(field.voxels, -cells_inside, axis=None)[-cells_inside] if melts else 0.5
    surface = _meshed(field.voxels - level, field.ijk_to_ras)
    return surface and _inflated(surface, volume_ml, max(cell_mm, mask.spacing_mm.max()) / 4)


def _smoothed(mask: Volume, step_mm: float, blur_mm: float) -> Volume:
    """Near 1 inside and 0 outside, on a grid of half-cells."""
    filled = _occupancy(mask, step_mm, margin_mm=4 * blur_mm)
    blurred = ndimage.gaussian_filter(filled.voxels, blur_mm / step_mm, truncate=3)
    twice = ndimage.gaussian_filter(blurred, blur_mm / step_mm, truncate=3)
    # Blurring lowers a curved wall's value, and blurring twice by root 2 times as much: undo it.
    field = blurred + (blurred - twice) / (2**0.5 - 1)
    return Volume(field, filled.ijk_to_ras)


def _meshed(field: Floats, ijk_to_ras: Matrix) -> Surface | None:
    """The zero level, meshed on every other grid point; None if nothing is inside."""
    if field[::2, ::2, ::2].max() <= 0:
        return None
    points, triangles, _, _ = marching_cubes(field[::2, ::2, ::2], 0.0)
    mesh = Surface(2.0 * points.astype(float), triangles.astype(np.int64))
    points_mm = apply(ijk_to_ras, _relaxed(mesh, field)[:, ::-1])
    surface = Surface(points_mm, mesh.triangles)
    if surface.volume_ml < 0:
        surface = Surface(points_mm, np.ascontiguousarray(mesh.triangles[:, ::-1]))
    parts = shells(surface)
    least_ml = SPECK_SHARE * max(part.volume_ml for part in parts)
    return joined(part for part in parts if abs(part.volume_ml) >= least_ml)


def _occupancy(mask: Volume, step_mm: float, *, margin_mm: float) -> Volume:
    """How much of each cell of a cubic grid is inside, with room round it for the blur."""
    spacing_mm = mask.spacing_mm[::-1]
    margins = np.ceil(margin_mm / spacing_mm).astype(int) + 1
    inside = np.pad(mask.voxels, np.column_stack([margins, margins]))
    thick = spacing_mm.max() > max(THICK_SLICE_MM, 1.2 * spacing_mm.min())
    values = _outline_distances_mm(inside, spacing_mm) if thick else inside.astype(np.float32)
    steps = step_mm / spacing_mm
    counts = ((np.array(inside.shape) - 1) / steps).astype(int) // 2 * 2 + 1
    # Centred, so that the surface does not depend on which way the file's axes run.
    starts = (np.array(inside.shape) - 1 - (counts - 1) * steps) / 2
    for axis in np.argsort(-steps):
        places = starts[axis] + steps[axis] * np.arange(counts[axis])
        values = _resampled(values, int(axis), places, max(1.0, steps[axis]))
    if thick:
        slope = np.sqrt(sum(along * along for along in np.gradient(values)))
        values = np.clip(0.5 + values / (2 * slope + 1e-6), 0, 1)
    grid_to_ijk = compose(np.diag(steps[::-1]), (starts - margins)[::-1])
    return Volume(values, mask.ijk_to_ras @ grid_to_ijk)


def _outline_distances_mm(inside: Mask, spacing_mm: Floats) -> Floats:
    """The distance inside each slice's own outline.

    Interpolating this joins the outlines with slopes, not terraces (Raya and Udupa 1990).
    """
    axis = int(np.argmax(spacing_mm))
    pixel_mm = np.delete(spacing_mm, axis)
    reach_mm, half_mm = OUTLINE_REACH_SLICES * spacing_mm[axis], pixel_mm.mean() / 2
    distances_mm = np.full(inside.shape, -reach_mm, np.float32)
    for section, out in zip(
        np.moveaxis(inside, axis, 0), np.moveaxis(distances_mm, axis, 0), strict=True
    ):
        if section.any():
            within_mm = ndimage.distance_transform_edt(section, pixel_mm) - half_mm
            beyond_mm = ndimage.distance_transform_edt(~section, pixel_mm) - half_mm
            out[:] = np.clip(np.where(section, within_mm, -beyond_mm), -reach_mm, reach_mm)
    return distances_mm


def _resampled(values: Floats, axis: int, places: Floats, width: float) -> Floats:
    """Interpolate linearly along one axis, averaging over `width` where the new grid is coarser."""
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(values.shape[axis])) / width, 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.ascontiguousarray(np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis))


def _relaxed(mesh: Surface, field: Floats) -> Points:
    """Even out marching cubes' slivers: draw points to their neighbours, then back to the level."""
    links = adjacency(mesh)
    neighbours = np.maximum(links.sum(axis=1), 1)[:, None]
    gradients = np.gradient(field)
    points = mesh.points_mm
    for _ in range(_RELAXATIONS):
        points = points + 0.6 * (links @ points / neighbours - points)
        level, *slopes = (
            ndimage.map_coordinates(values, points.T, order=1, mode="nearest")
            for values in (field, *gradients)
        )
        slope = np.column_stack(slopes)
        step = slope * (level / (np.sum(slope * slope, axis=1) + 1e-4))[:, None]
        points = points - step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1)
    return points


def _inflated(surface: Surface, volume_ml: float, max_step_mm: float) -> Surface:
    """Give back what flat triangles cut off: a few hundredths of a millimetre on a kidney."""
    for _ in range(3):
        offset_mm = 1000 * (volume_ml - surface.volume_ml) / surface.point_areas_mm2.sum()
        offset_mm = np.clip(offset_mm, -max_step_mm, max_step_mm)
        surface = Surface(surface.points_mm + offset_mm * surface.normals, surface.triangles)
    return surface
