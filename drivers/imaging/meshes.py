"""Taking triangle meshes apart, joining them and measuring between them."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from calibration.arrays import Ints, Points
from drivers.imaging.plan import Surface


def edges(triangles: Ints) -> Ints:
    """Shape (3 * triangles, 2), each in its triangle's direction."""
    return triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def adjacency(surface: Surface) -> sparse.csr_array:
    start, end = edges(surface.triangles).T
    count = len(surface.points_mm)
    return sparse.csr_array((np.ones(len(start)), (start, end)), shape=(count, count))


def is_closed(surface: Surface) -> bool:
    """Whether every edge is run as often one way as the other."""
    links = adjacency(surface)
    return len(surface.triangles) > 0 and (links - links.T).count_nonzero() == 0


def shells(surface: Surface) -> list[Surface]:
    """The connected parts. The wall of a cavity has a negative volume."""
    _, parts = connected_components(adjacency(surface), directed=False)
    of_triangles = parts[surface.triangles[:, 0]]
    found = []
    for part in np.unique(of_triangles):
        used, triangles = np.unique(surface.triangles[of_triangles == part], return_inverse=True)
        found.append(Surface(surface.points_mm[used], triangles.reshape(-1, 3)))
    return found


def joined(surfaces: Iterable[Surface]) -> Surface:
    points, triangles, count = [], [], 0
    for one in surfaces:
        points.append(one.points_mm)
        triangles.append(one.triangles + count)
        count += len(one.points_mm)
    return Surface(np.concatenate(points), np.concatenate(triangles))


def centre_mm(surface: Surface) -> Points:
    centre: Points = np.average(surface.points_mm, axis=0, weights=surface.point_areas_mm2)
    return centre


def gap_mm(one: Surface, other: Surface) -> float:
    """The least distance between their points, from a few hundred of `one`'s."""
    points_mm = one.points_mm[:: max(1, len(one.points_mm) // 500)]
    return float(np.min(KDTree(other.points_mm).query(points_mm)[0]))
