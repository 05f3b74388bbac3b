"""Li and Griffiths' least-squares ellipsoid (Bartlett 2011, 4.1)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from calibration.arrays import Floats, Points
from drivers.imaging.plan import Surface

_CONSTRAINT = block_diag(1 - 2 * np.eye(3), -4 * np.eye(3))
"""4J - I^2 over the quadratic terms. Only an ellipsoid makes it positive."""


class Ellipsoid(NamedTuple):
    centre_mm: Points
    radii_mm: Floats
    """Longest first."""
    axes: Floats
    """One a row."""


def fit_ellipsoid(points_mm: Points) -> Ellipsoid | None:
    """Fit nine or more points; None if they lie on no real ellipsoid.

    Exact unless the ellipsoid is a disc whose thickness is under half its width.
    """
    middle_mm = points_mm.mean(axis=0)
    scale_mm = np.std(points_mm - middle_mm)
    x, y, z = ((points_mm - middle_mm) / scale_mm).T
    quadratic = np.column_stack([x * x, y * y, z * z, 2 * y * z, 2 * x * z, 2 * x * y])
    linear = np.column_stack([2 * x, 2 * y, 2 * z, np.ones_like(x)])
    to_linear = -np.linalg.lstsq(linear, quadratic)[0]
    residuals = quadratic + linear @ to_linear
    vectors = np.linalg.eig(np.linalg.solve(_CONSTRAINT, residuals.T @ residuals))[1].real.T
    terms = max(vectors, key=lambda vector: float(vector @ _CONSTRAINT @ vector))
    terms = terms * np.sign(terms[0])
    form = terms[[[0, 5, 4], [5, 1, 3], [4, 3, 2]]]
    curvatures, axes = np.linalg.eigh(form)
    if curvatures[0] <= 0:
        return None
    lower_terms = to_linear @ terms
    centre = -np.linalg.solve(form, lower_terms[:3])
    level = centre @ form @ centre - lower_terms[3]
    if level <= 0:
        return None
    return Ellipsoid(middle_mm + scale_mm * centre, scale_mm * np.sqrt(level / curvatures), axes.T)


def principal_axes(surface: Surface) -> Floats:
    """One a column, longest last."""
    return np.linalg.eigh(np.cov(surface.points_mm.T, aweights=surface.point_areas_mm2))[1]
