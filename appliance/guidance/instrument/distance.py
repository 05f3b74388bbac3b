"""How far a point is from a closed surface."""

import numpy as np

from calibration.arrays import Floats, Points
from calibration.transforms import unit
from drivers.imaging.plan import Surface


def signed_distance_mm(point_mm: Points, surface: Surface) -> float:
    """To the nearest point of any triangle; negative inside."""
    corners_mm = (surface.points_mm - point_mm)[surface.triangles.T]
    ranges_mm = np.sqrt(_dot(corners_mm, corners_mm))
    edges_mm = np.roll(corners_mm, -1, axis=0) - corners_mm
    near = ranges_mm.min(axis=0) <= ranges_mm.min() + np.sqrt(_dot(edges_mm, edges_mm).max())
    distance_mm = _nearest_mm(corners_mm[:, near], edges_mm[:, near])
    return -distance_mm if _winding(corners_mm, ranges_mm) > 0.5 else distance_mm


def _dot(first: Points, second: Points) -> Floats:
    products: Floats = np.einsum("...i,...i", first, second)
    return products


def _nearest_mm(corners_mm: Points, edges_mm: Points) -> float:
    """From the origin to triangles, indexed [corner, triangle, axis]."""
    shares = -_dot(corners_mm, edges_mm) / np.maximum(_dot(edges_mm, edges_mm), 1e-12)
    to_edges_mm = np.linalg.norm(corners_mm + shares.clip(0, 1)[..., None] * edges_mm, axis=-1)
    normals = unit(np.cross(edges_mm[0], edges_mm[1]))
    over_face = (_dot(np.cross(corners_mm, edges_mm), normals) > 0).all(axis=0)
    return float(np.abs(_dot(corners_mm[0], normals))[over_face].min(initial=to_edges_mm.min()))


def _winding(corners_mm: Points, ranges_mm: Floats) -> float:
    """The share of the sky that the triangles cover (Van Oosterom and Strackee, 1983)."""
    first, second, third = corners_mm
    opposite = _dot(np.roll(corners_mm, 1, axis=0), np.roll(corners_mm, -1, axis=0))
    below = ranges_mm.prod(axis=0) + (opposite * ranges_mm).sum(axis=0)
    return float(np.arctan2(_dot(first, np.cross(second, third)), below).sum() / (2 * np.pi))
