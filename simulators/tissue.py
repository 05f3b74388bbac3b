"""Gives a kidney its echoes: cortex, pyramids, sinus, tumour and capsule."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from calibration.arrays import Floats, Matrix
from simulators.anatomy import SPACING_MM, Anatomy
from simulators.fields import ramp, smooth_noise
from simulators.grades import Difficulty, amplitude

Band: TypeAlias = Literal["normal", "wide"]

_SINUS_INSET_MM = 3.0
"""A hollow shallower than this is a dent in the capsule, not part of the sinus."""
_MEAN_GRAZING = 0.5
"""The mean of 1 - |cos| over all directions."""


class Capsule(NamedTuple):
    """The bright band at the kidney's edge (Bartlett 2011, 6.1.1)."""

    thickness_mm: float
    directivity: float
    """The power of the cosine of incidence that its echo follows."""
    diffuse_share: float
    """What is left of its echo at grazing incidence."""
    spread_facing_mm: float
    spread_grazing_mm: float
    """How far it reaches inward, where it faces the beam and where it lies along it."""


class Organ(NamedTuple):
    voxels: Floats
    """Channels: signed distance, echo inside, the capsule's echo, and one unused."""
    transducer_to_ijk: Matrix
    capsule: Capsule


def _random_capsule(rng: np.random.Generator, anatomy: Anatomy, band: Band) -> Capsule:
    if band == "normal":
        shape = rng.uniform([0.5, 1, 0.05, 0, 0], [1.3, 4, 0.45, 0.2, 0.7])
        return Capsule(*shape.tolist())
    # The band's inner edge holds 0.73 to 0.87 of the volume (Bartlett 2011, table 6.1).
    depths_mm = -np.minimum(anatomy.distance_mm, _SINUS_INSET_MM - anatomy.depth_mm)
    mean_mm = float(np.quantile(depths_mm[depths_mm > 0], 1 - rng.uniform(0.73, 0.87)))
    widening = rng.uniform(2, 3.5)
    facing_mm = mean_mm / (1 + (widening - 1) * _MEAN_GRAZING)
    thickness_mm, directivity, diffuse_share = rng.uniform([0.4, 1, 0.45], [0.9, 2, 0.8]).tolist()
    return Capsule(thickness_mm, directivity, diffuse_share, facing_mm, widening * facing_mm)


def _parenchyma_db(rng: np.random.Generator, anatomy: Anatomy, cortex_db: float) -> Floats:
    """The cortex, dark pyramids under it, and the bright, ragged sinus in the middle."""
    shape, depth_mm = anatomy.organ.shape, anatomy.depth_mm
    thickness_mm = rng.uniform(0.55, 0.75) * float(depth_mm.max())
    medulla = ramp(depth_mm, 5, 8) * ramp(smooth_noise(rng, shape, 4 / SPACING_MM), 0, 0.6)
    level_db = cortex_db - rng.uniform(1, 8) * medulla
    ragged = smooth_noise(rng, shape, 2.5 / SPACING_MM)
    deep = ramp(depth_mm + 1.5 * ragged, thickness_mm - 1.5, thickness_mm + 1.5)
    hollow = ramp(anatomy.distance_mm, -1, 1) * ramp(depth_mm, 1, _SINUS_INSET_MM)
    sinus_db = rng.uniform(0, 6) * ramp(depth_mm, 2, 10) + rng.uniform(1, 3) * ragged
    return level_db + np.maximum(deep, hollow) * (sinus_db - level_db)


def random_organ(
    rng: np.random.Generator,
    anatomy: Anatomy,
    ct_to_transducer: Matrix,
    difficulty: Difficulty,
    band: Band,
) -> Organ:
    shape = anatomy.organ.shape
    cortex_db = rng.uniform(*difficulty.cortex_db)
    level_db = _parenchyma_db(rng, anatomy, cortex_db)
    # A tumour is often invisible (Bartlett 2011, 6.1.2).
    visibility = 0.0 if rng.random() < (0.7 if band == "wide" else 0.3) else rng.uniform(0.3, 1)
    mottle_db = rng.uniform(0.5, 2.5) * smooth_noise(rng, shape, 3 / SPACING_MM)
    tumour_db = cortex_db + visibility * (rng.choice([-5.0, 4.0, 7.0]).item() + mottle_db)
    in_tumour = ramp(anatomy.tumour, 1, -1)
    level_db += in_tumour * (tumour_db - level_db)

    capsule_db = rng.uniform(*difficulty.capsule_db) + (2.0 if band == "wide" else 0.0)
    patches_db = rng.uniform(0.5, 2.5) * smooth_noise(rng, shape, 8 / SPACING_MM)
    capsule_echo = amplitude(1) ** (capsule_db + patches_db)
    capsule_echo *= ramp(anatomy.depth_mm + anatomy.distance_mm, _SINUS_INSET_MM, 1)
    capsule_echo *= 1 - (1 - visibility * rng.uniform(0.4, 1)) * ramp(anatomy.tumour, 3, 1)

    voxels = np.zeros((*shape, 4), np.float32)
    voxels[..., 0] = np.minimum(anatomy.distance_mm, _SINUS_INSET_MM - anatomy.depth_mm)
    voxels[..., 1] = amplitude(1) ** level_db
    voxels[..., 2] = capsule_echo
    transducer_to_ijk = np.linalg.inv(ct_to_transducer @ anatomy.ijk_to_ct)
    return Organ(voxels, transducer_to_ijk, _random_capsule(rng, anatomy, band))
