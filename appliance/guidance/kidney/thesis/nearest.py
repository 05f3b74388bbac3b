"""Distances from a moving set of points to a surface."""

from copy import copy

import numpy as np

from calibration.arrays import Floats, Ints, Matrix, Points
from calibration.compiled import inlined, kernel
from calibration.transforms import rigid_motion
from drivers.imaging.plan import Surface

SEED_POINTS = 256
"""A first match is the nearest of this many surface points: some 9 mm apart on a kidney."""


@kernel
def _neighbours(triangles: Ints, count: int) -> tuple[Ints, Ints]:
    """Point n's neighbours are `listed[starts[n]:starts[n + 1]]`."""
    starts = np.zeros(count + 1, np.uint32)
    for point in triangles.ravel():
        starts[point] += 1
    for n in range(count):
        starts[n + 1] += starts[n]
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
    points: Points,
    move: Matrix,
    centre: Points,
    mesh: tuple[Points, Points, Ints, Ints],
    matches: Ints,
) -> Floats:
    """Walk each match along the mesh while it gets nearer. Rows: moments, normals, height."""
    surface, normals, starts, listed = mesh
    rows = np.empty((7, len(points)))
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        x = move[0, 0] * a + move[0, 1] * b + move[0, 2] * c + move[0, 3]
        y = move[1, 0] * a + move[1, 1] * b + move[1, 2] * c + move[1, 3]
        z = move[2, 0] * a + move[2, 1] * b + move[2, 2] * c + move[2, 3]
        best = matches[n]
        least = _squared_distance(surface, best, x, y, z)
        while True:
            here = best
            for slot in range(np.uint64(starts[here]), np.uint64(starts[here + 1])):
                squared = _squared_distance(surface, listed[slot], x, y, z)
                if squared < least:
                    best, least = listed[slot], squared
            if best == here:
                break
        matches[n] = best
        a, b, c = normals[best, 0], normals[best, 1], normals[best, 2]
        rows[3, n], rows[4, n], rows[5, n] = a, b, c
        rows[6, n] = (
            a * (x - surface[best, 0]) + b * (y - surface[best, 1]) + c * (z - surface[best, 2])
        )
        x, y, z = x - centre[0], y - centre[1], z - centre[2]
        rows[0, n], rows[1, n], rows[2, n] = y * c - z * b, z * a - x * c, x * b - y * a
    return rows


class Matcher:
    """Pairs points with their nearest on a surface, each time starting from the last pairs.

    The points move and the surface stays (Bartlett 2011, 6.2). A motion is six numbers: a rotation
    vector in radians about the surface's centre, then a shift in millimetres.
    """

    def __init__(self, surface: Surface, points_mm: Points) -> None:
        vertices_mm = np.ascontiguousarray(surface.points_mm)
        triangles = np.ascontiguousarray(surface.triangles, dtype=np.uint32)
        self._mesh = (vertices_mm, surface.normals, *_neighbours(triangles, len(vertices_mm)))
        self._points_mm = np.ascontiguousarray(points_mm)
        stride = max(len(vertices_mm) // SEED_POINTS, 1)
        self._centre_mm = vertices_mm[::stride].mean(axis=0)
        self._matches = stride * _nearest(vertices_mm[::stride].copy(), self._points_mm)

    def subset(self, chosen: slice) -> "Matcher":
        part = copy(self)
        part._points_mm = self._points_mm[chosen].copy()
        part._matches = self._matches[chosen].copy()
        return part

    def linearise(self, motion: Floats) -> tuple[Floats, Floats]:
        """Each moved point's height above its match's tangent plane, and that height's slopes."""
        move = motion_matrix(motion, self._centre_mm)
        rows = _match(self._points_mm, move, self._centre_mm, self._mesh, self._matches)
        return rows[6], rows[:6].T

    def distances_mm(self, motion: Floats) -> Floats:
        """Signed: positive outside."""
        return self.linearise(motion)[0]

    def surface_to_points(self, motion: Floats) -> Matrix:
        """What moves the surface as `motion` moves the points, the other way round."""
        return np.linalg.inv(motion_matrix(motion, self._centre_mm))


def motion_matrix(motion: Floats, centre_mm: Points) -> Matrix:
    return rigid_motion(motion[:3], motion[3:], centre_mm=centre_mm)


@kernel
def _nearest(seeds_mm: Points, points_mm: Points) -> Ints:
    """By brute force, points innermost so that eight are compared at once."""
    x, y, z = [points_mm[:, axis].astype(np.float32) for axis in range(3)]
    least, nearest = np.full(len(x), np.inf, np.float32), np.zeros(len(x), np.uint32)
    for seed in range(len(seeds_mm)):
        a, b, c = seeds_mm[seed].astype(np.float32)
        for n in range(len(x)):
            squared = (x[n] - a) * (x[n] - a) + (y[n] - b) * (y[n] - b) + (z[n] - c) * (z[n] - c)
            nearest[n] = np.uint32(seed) if squared < least[n] else nearest[n]
            least[n] = squared if squared < least[n] else least[n]
    return nearest
