"""Distances from a moving set of points to a surface."""

from copy import copy

import numpy as np

from calibration.arrays import Floats, Ints, Matrix, Points
from calibration.compiled import inlined, kernel
from calibration.transforms import apply, rigid_motion
from drivers.imaging.plan import Surface

SEED_POINTS = 400
"""A first match is the nearest of this many surface points: some 8 mm apart on a kidney."""


@kernel
def _neighbours(triangles: Ints, count: int) -> tuple[Ints, Ints]:
    """Point n's neighbours are `listed[starts[n]:starts[n + 1]]`."""
    starts = np.zeros(count + 1, np.uint32)
    for point in triangles.ravel():
        starts[point] += 1
    for point in range(count):
        starts[point + 1] += starts[point]
    listed = np.empty(triangles.size, np.uint32)
    for n in range(len(triangles)):
        for corner in range(3):
            point = triangles[n, corner]
            starts[point] -= 1
            listed[starts[point]] = triangles[n, (corner + 1) % 3]
    return starts, listed


@inlined
def _squared_distance(points: Points, n: int, x: float, y: float, z: float) -> float:
    value: float = (points[n, 0] - x) ** 2 + (points[n, 1] - y) ** 2 + (points[n, 2] - z) ** 2
    return value


@kernel
def _match(
    points: Points, surface: Points, normals: Points, starts: Ints, listed: Ints, matches: Ints
) -> Floats:
    """Walk each match along the mesh while it gets nearer. Rows: moment, normal, distance."""
    rows = np.empty((len(points), 7))
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        best = matches[n]
        least = _squared_distance(surface, best, x, y, z)
        while True:
            here = best
            for slot in range(starts[here], starts[here + 1]):
                squared = _squared_distance(surface, listed[slot], x, y, z)
                if squared < least:
                    best, least = listed[slot], squared
            if best == here:
                break
        matches[n] = best
        a, b, c = normals[best, 0], normals[best, 1], normals[best, 2]
        rows[n, 0], rows[n, 1], rows[n, 2] = y * c - z * b, z * a - x * c, x * b - y * a
        rows[n, 3], rows[n, 4], rows[n, 5] = a, b, c
        rows[n, 6] = (
            a * (x - surface[best, 0]) + b * (y - surface[best, 1]) + c * (z - surface[best, 2])
        )
    return rows


class Matcher:
    """Pairs points with their nearest on a surface, each time starting from the last pairs.

    The points move and the surface stays (Bartlett 2011, 6.2). A motion is six numbers: a rotation
    vector in radians about the surface's centre, then a shift in millimetres.
    """

    def __init__(self, surface: Surface, points_mm: Points) -> None:
        self._centre_mm = surface.points_mm.mean(axis=0)
        self._points_mm = points_mm - self._centre_mm
        vertices_mm = np.ascontiguousarray(surface.points_mm - self._centre_mm)
        triangles = np.ascontiguousarray(surface.triangles, dtype=np.uint32)
        self._mesh = (vertices_mm, surface.normals, *_neighbours(triangles, len(vertices_mm)))
        self._matches = _nearest_seeds(vertices_mm, self._points_mm)

    def subset(self, chosen: slice) -> "Matcher":
        part = copy(self)
        part._points_mm, part._matches = self._points_mm[chosen], self._matches[chosen].copy()
        return part

    def linearise(self, motion: Floats) -> tuple[Floats, Floats]:
        """Each moved point's height above its match's tangent plane, and that height's slopes."""
        moved_mm = apply(motion_matrix(motion, np.zeros(3)), self._points_mm)
        rows = _match(moved_mm, *self._mesh, self._matches)
        return rows[:, 6], rows[:, :6]

    def distances_mm(self, motion: Floats) -> Floats:
        """Signed: positive outside."""
        return self.linearise(motion)[0]

    def surface_to_points(self, motion: Floats) -> Matrix:
        """What moves the surface as `motion` moves the points, the other way round."""
        return np.linalg.inv(motion_matrix(motion, self._centre_mm))


def motion_matrix(motion: Floats, centre_mm: Points) -> Matrix:
    return rigid_motion(motion[:3], motion[3:], centre_mm=centre_mm)


def _nearest_seeds(vertices_mm: Points, points_mm: Points) -> Ints:
    stride = max(len(vertices_mm) // SEED_POINTS, 1)
    seeds = vertices_mm[::stride]
    seeds = np.column_stack([seeds, -0.5 * np.sum(seeds**2, axis=1)]).astype(np.float32)
    points = np.column_stack([points_mm, np.ones(len(points_mm))]).astype(np.float32)
    return (np.argmax(points @ seeds.T, axis=1) * stride).astype(np.uint32)
