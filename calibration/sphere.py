"""Checks a probe's scale on a sphere of known size (Bartlett 2011, appendix A)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy  # Loads `signal`, which is slow to import, only if it is used.
from scipy import ndimage
from scipy.optimize import least_squares

from calibration.arrays import Floats, Mask, Points
from calibration.errors import InputError

Sampler: TypeAlias = Callable[[Points], Floats]
"""Grey levels at points; NaN where nothing was imaged."""

SCALE_TOLERANCE = 0.05
CANDIDATES = 6
RAYS = 400
RAY_NEIGHBOURS = 7
"""Speckle hides the edge on one ray, so each is averaged with those around it."""
RADII = np.linspace(0.55, 1.5, 77)
"""Where the edge is looked for, in nominal radii."""
ON_SURFACE_RADII = 0.06
MIN_SHARE_ON_SURFACE = 0.7
NOT_FOUND = (
    "no whole sphere of about {:g} mm shows; centre it in the sweep, and check --diameter-mm "
    "and the probe's profile"
)


@dataclass(frozen=True, eq=False)
class SphereFit:
    centre_mm: Points
    diameters_mm: Floats
    """Along the array, the beam and the sweep: each depends on another part of the profile."""
    on_surface: Mask


def measure_sphere(sample: Sampler, box_mm: Points, diameter_mm: float) -> SphereFit:
    """Find a brighter or darker sphere between two corners, and fit an ellipsoid to its edge."""
    radius_mm = diameter_mm / 2
    fits = []
    for centre_mm, sign in _candidates(sample, box_mm, radius_mm):
        fit = _fit(sample, centre_mm, sign, radius_mm)
        if fit and (fit := _fit(sample, fit.centre_mm, sign, radius_mm)):
            fits.append(fit)
    whole = [fit for fit in fits if fit.on_surface.mean() >= MIN_SHARE_ON_SURFACE]
    if not whole:
        raise InputError(NOT_FOUND.format(diameter_mm))
    # Phantoms hold spheres of several sizes.
    return min(whole, key=lambda fit: abs(fit.diameters_mm.mean() - diameter_mm))


def _candidates(sample: Sampler, box_mm: Points, radius_mm: float) -> list[tuple[Points, float]]:
    """Where a ball differs most from the shell around it, and whether it is the brighter."""
    step_mm = max(radius_mm / 6, float(np.ptp(box_mm, axis=0).max()) / 160)
    axes = [np.arange(low, high, step_mm) for low, high in box_mm.T]
    grid_mm = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    greys = sample(grid_mm)
    seen = np.isfinite(greys).astype(np.float32)
    reach = int(1.4 * radius_mm / step_mm)
    radii = np.linalg.norm(np.indices((2 * reach + 1,) * 3) - reach, axis=0) * step_mm / radius_mm
    means, covered = [], np.ones(greys.shape, bool)
    for part in (radii <= 0.9, (radii > 1.05) & (radii <= 1.4)):
        kernel = (part / max(part.sum(), 1)).astype(np.float32)
        share = scipy.signal.fftconvolve(seen, kernel, "same")
        means.append(
            scipy.signal.fftconvolve(np.nan_to_num(greys), kernel, "same") / np.maximum(share, 0.1)
        )
        covered &= share > 0.9
    contrast = (means[0] - means[1]) * covered
    size = np.abs(contrast)
    peaks = np.flatnonzero((size == ndimage.maximum_filter(size, 2 * reach + 1)) & (size > 0))
    peaks = peaks[np.argsort(-size.flat[peaks])[:CANDIDATES]]
    return [(grid_mm.reshape(-1, 3)[n], float(np.sign(contrast.flat[n]))) for n in peaks]


def _fit(sample: Sampler, centre_mm: Points, sign: float, radius_mm: float) -> SphereFit | None:
    rays = _even_directions(RAYS)
    profiles = sample(centre_mm + radius_mm * RADII[:, np.newaxis] * rays[:, np.newaxis])
    if np.isnan(profiles[:, RADII <= 1.1]).any():
        return None
    neighbours = np.argsort(-rays @ rays.T, axis=1)[:, :RAY_NEIGHBOURS]
    slopes = ndimage.gaussian_filter1d(profiles, 4, order=1, mode="nearest")
    falls = np.nan_to_num(-sign * slopes)[neighbours].mean(axis=1)
    edges_mm = centre_mm + radius_mm * RADII[falls.argmax(axis=1), np.newaxis] * rays

    def misses(values: Floats) -> Floats:
        distances: Floats = np.linalg.norm((edges_mm - values[:3]) / values[3:], axis=1) - 1
        return distances

    start = np.append(centre_mm, np.full(3, radius_mm))
    values = least_squares(misses, start, loss="cauchy", f_scale=ON_SURFACE_RADII / 2).x
    # Neighbours share their echoes, so a fit to speckle is smooth, but not over the whole surface.
    on_surface = np.abs(misses(values)) < ON_SURFACE_RADII
    on_surface &= np.isin(falls.argmax(axis=1), (0, len(RADII) - 1), invert=True)
    return SphereFit(values[:3], 2 * np.abs(values[3:]), on_surface)


def _even_directions(count: int) -> Points:
    heights = np.linspace(-1, 1, 2 * count + 1)[1::2]
    angles_rad = np.arange(count) * np.pi * (3 - np.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    return np.column_stack([rings * np.cos(angles_rad), rings * np.sin(angles_rad), heights])
