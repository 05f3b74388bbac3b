"""Cuts a surface by planes, and fills its inside from such cuts."""

import numpy as np

from calibration.arrays import Floats, Ints, Matrix, Points
from calibration.compiled import kernel
from calibration.transforms import translation
from drivers.imaging.plan import Surface


@kernel
def _cut(coordinates: Floats, triangles: Ints, frame_to_plane: Matrix) -> Floats:
    x, y, z = coordinates[0], coordinates[1], coordinates[2]
    a, b, c, d = frame_to_plane[2]
    heights = a * x + b * y + c * z + d
    # A point on the plane counts as above it, so every triangle is cut in two edges or none.
    above = heights >= 0
    segments = np.empty((len(triangles), 2, 2))
    count = 0
    for n in range(len(triangles)):
        if above[triangles[n, 0]] == above[triangles[n, 1]] == above[triangles[n, 2]]:
            continue
        for corner in range(3):
            first, second = triangles[n, corner], triangles[n, (corner + 1) % 3]
            if above[first] == above[second]:
                continue
            # From the upper point always, so that both triangles of an edge agree exactly.
            upper, lower, end = (first, second, 0) if above[first] else (second, first, 1)
            part = heights[upper] / (heights[upper] - heights[lower])
            for axis in range(2):
                row = frame_to_plane[axis]
                start = row[0] * x[upper] + row[1] * y[upper] + row[2] * z[upper]
                stop = row[0] * x[lower] + row[1] * y[lower] + row[2] * z[lower]
                segments[count, end, axis] = start + part * (stop - start) + row[3]
        count += 1
    return segments[:count].copy()


def cut_surface(surface: Surface, planes_to_frame: Floats) -> list[Floats]:
    """The surface's outline in the z = 0 plane of each pose in `planes_to_frame`, (planes, 4, 4).

    An outline is unordered segments, shape (n, 2 ends, 2), in the plane's own x and y. They run
    anticlockwise round the inside.
    """
    coordinates = np.ascontiguousarray(surface.points_mm.T, dtype=np.float64)
    # Unsigned indices spare the kernel numba's check for negative ones.
    triangles = np.ascontiguousarray(surface.triangles, dtype=np.uint32)
    return [_cut(coordinates, triangles, plane) for plane in np.linalg.inv(planes_to_frame)]


def filled(
    surface: Surface, origin_mm: Points, shape: tuple[int, ...], spacing_mm: float
) -> Floats:
    """How much of each voxel, [k, j, i], is inside: exact along x and sampled along y and z.

    `origin_mm` is the centre of the first voxel.
    """
    layers, rows, columns = shape
    planes = [translation(origin_mm + np.array([0, 0, k * spacing_mm])) for k in range(layers)]
    steps = np.zeros((layers, rows, columns + 2), np.float32)
    for layer, outline_mm in zip(steps, cut_surface(surface, np.stack(planes)), strict=True):
        row, x, entering = _row_crossings(outline_mm / spacing_mm, rows)
        column, part = np.divmod(np.clip(x + 0.5, 0, columns), 1)
        np.add.at(layer, (row, column.astype(int)), entering * (1 - part))
        np.add.at(layer, (row, column.astype(int) + 1), entering * part)
    return np.cumsum(steps, axis=2)[..., :columns].clip(0, 1)


def _row_crossings(outline: Floats, rows: int) -> tuple[Ints, Floats, Floats]:
    """Where segments cross whole rows: the row, x, and 1 going in or -1 coming out."""
    first, beyond = np.ceil(np.sort(outline[..., 1])).clip(0, rows).astype(int).T
    counts = beyond - first
    start, stop = np.repeat(outline, counts, axis=0).transpose(1, 2, 0)
    row = np.repeat(beyond - np.cumsum(counts), counts) + np.arange(counts.sum())
    x = start[0] + (row - start[1]) * (stop[0] - start[0]) / (stop[1] - start[1])
    return row, x, np.sign(start[1] - stop[1])


def grid_around(
    points_mm: Points, *, margin_mm: float, spacing_mm: float
) -> tuple[Points, tuple[int, ...]]:
    """The origin and [k, j, i] shape of a grid that holds the points."""
    origin_mm = points_mm.min(axis=0) - margin_mm
    counts = np.ceil((points_mm.max(axis=0) + margin_mm - origin_mm) / spacing_mm) + 1
    return origin_mm, tuple(int(count) for count in counts[::-1])
