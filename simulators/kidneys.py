"""Procedural kidneys with a tumour.

A kidney's own frame has x toward the hilum, y across its thickness and z toward the upper pole.
"""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import compose, unit
from drivers.imaging.plan import Side
from drivers.imaging.volume import Volume
from simulators.anatomy import MARGIN_MM, SPACING_MM, Anatomy
from simulators.fields import (
    Coordinates,
    coordinates,
    ellipsoid_mm,
    grid_over,
    smooth_noise,
    voxel_points_mm,
)

KIDNEY_ML = (110.0, 320.0)
TUMOUR_ML = (2.0, 60.0)
_DRAFT_SPACING_MM = 3.0
_DRAFT_REACH_MM = np.array([65.0, 55.0, 85.0])


def _smooth_max(first: Floats, second: Floats, rounding_mm: float) -> Floats:
    overlap = np.maximum(rounding_mm - np.abs(first - second), 0)
    joined: Floats = np.maximum(first, second) + overlap * overlap / (4 * rounding_mm)
    return joined


@dataclass(frozen=True, eq=False)
class _Bean:
    radii_mm: Floats
    bends_mm: list[float]
    """How far the poles curl, along x and along y."""
    taper: float
    twist_rad: float
    bluntness: float
    sinus_radii_mm: Floats
    hilum_radii_mm: Floats
    hilum_height_mm: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Bean":
        radii_mm = rng.uniform([26, 22, 46], [34, 29, 60])
        # Outlines differ: some leave the whole sinus out of the kidney, others only a notch.
        opening = rng.uniform(0.4, 1.0)
        return cls(
            radii_mm,
            bends_mm=[rng.uniform(4, 15), rng.normal(0, 3)],
            taper=rng.normal(0.03, 0.08),
            twist_rad=rng.normal(0, 0.2),
            bluntness=rng.uniform(0.0, 0.35),
            sinus_radii_mm=opening * radii_mm * rng.uniform([0.4, 0.2, 0.35], [0.6, 0.42, 0.6]),
            hilum_radii_mm=opening**0.5 * rng.uniform([17, 5, 10], [24, 11, 20]),
            hilum_height_mm=rng.normal(0, 4),
        )

    def level_mm(self, place: Coordinates, *, hollow: bool = True) -> Floats:
        x, y, z = place
        width_mm, height = float(self.radii_mm[0]), z / float(self.radii_mm[2])
        curl = np.minimum(height * height, 1.5)
        x, y = x - self.bends_mm[0] * (curl - 0.3), y - self.bends_mm[1] * (curl - 0.3)
        turn, girth = self.twist_rad * height, 1 + self.taper * height + self.bluntness * curl
        x, y = (x + turn * y) / girth, (y - turn * x) / girth
        body = ellipsoid_mm((x, y, z), self.radii_mm)
        if not hollow:
            return body
        z = z - self.hilum_height_mm
        sinus = ellipsoid_mm((x - 0.2 * width_mm, y, z), self.sinus_radii_mm)
        hilum = ellipsoid_mm((x - 0.9 * width_mm, y, z), self.hilum_radii_mm)
        return _smooth_max(body, -np.minimum(sinus, hilum), 7.0)


def _kidney_to_ct(rng: np.random.Generator, side: Side) -> Matrix:
    """The upper pole leans toward the spine and the back; the hilum faces inward and forward."""
    inward = 1.0 if side == "left" else -1.0
    long_axis = unit(np.array([inward * rng.normal(0.27, 0.14), rng.normal(-0.42, 0.25), 0.88]))
    facing_rad = np.radians(rng.normal(40, 16))
    hilum = np.array([inward * np.cos(facing_rad), np.sin(facing_rad), 0])
    across = unit(np.cross(long_axis, hilum))
    axes = np.column_stack([np.cross(across, long_axis), across, long_axis])
    return compose(axes, rng.uniform(-1, 1, 3) * [150, 150, 400])


def random_anatomy(rng: np.random.Generator, side: Side) -> Anatomy:
    bean = _Bean.random(rng)
    tumour_ml = float(np.exp(rng.triangular(*np.log([TUMOUR_ML[0], 18, TUMOUR_ML[1]]))))
    radius_mm = float(np.cbrt(tumour_ml * 750 / np.pi))
    kidney_ml = rng.triangular(KIDNEY_ML[0], 185, KIDNEY_ML[1])

    shape, ijk_to_draft = grid_over(-_DRAFT_REACH_MM, _DRAFT_REACH_MM, _DRAFT_SPACING_MM)
    place = coordinates(shape, ijk_to_draft)
    draft, solid = bean.level_mm(place), bean.level_mm(place, hollow=False)
    # The tumour takes the place of about a third of its own volume of kidney.
    wanted_mm3 = 1000 * (kidney_ml + tumour_ml / 3)
    scale = float(np.cbrt(wanted_mm3 / (draft < 0).sum())) / _DRAFT_SPACING_MM
    skin_mm = scale * voxel_points_mm(Volume((draft < 0) & (solid > -2), ijk_to_draft))
    site_mm = rng.choice(skin_mm)
    centre_mm = site_mm + unit(site_mm * [1, 1, 0.3]) * radius_mm * rng.uniform(-0.9, 0.7)

    reach_mm = np.vstack([skin_mm, centre_mm - 1.2 * radius_mm, centre_mm + 1.2 * radius_mm])
    margin_mm = MARGIN_MM + _DRAFT_SPACING_MM
    shape, ijk_to_kidney = grid_over(
        reach_mm.min(axis=0) - margin_mm, reach_mm.max(axis=0) + margin_mm, SPACING_MM
    )
    x, y, z = coordinates(shape, ijk_to_kidney)
    kidney = scale * bean.level_mm((x / scale, y / scale, z / scale))
    kidney += rng.uniform(0.8, 1.9) * smooth_noise(rng, shape, 16 / SPACING_MM)
    kidney += rng.uniform(0.1, 0.7) * smooth_noise(rng, shape, 6 / SPACING_MM)
    tumour = _tumour_mm(rng, (x, y, z), centre_mm, radius_mm)
    return Anatomy(np.minimum(kidney, tumour), tumour, _kidney_to_ct(rng, side) @ ijk_to_kidney)


def _tumour_mm(
    rng: np.random.Generator, place: Coordinates, centre_mm: Points, radius_mm: float
) -> Floats:
    stretch = rng.uniform(0.88, 1.12, 3)
    x, y, z = (axis - float(centre) for axis, centre in zip(place, centre_mm, strict=True))
    lumps = smooth_noise(rng, x.shape, 0.5 * radius_mm / SPACING_MM)
    ball = ellipsoid_mm((x, y, z), radius_mm * stretch / np.cbrt(stretch.prod()))
    return ball + rng.uniform(0.01, 0.05) * radius_mm * lumps
