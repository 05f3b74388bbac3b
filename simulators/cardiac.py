"""Volumes like those of Linguraru 2007: a rod in a water tank or in a beating heart.

They are drawn in grey levels, with the means and deviations of the paper's table 1.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import ndimage, special

from calibration.arrays import Floats, Points
from calibration.transforms import compose, unit
from drivers.imaging.materials import MATERIALS, Greys, Label, Material
from drivers.imaging.rod import Rod
from drivers.imaging.volume import Volume
from simulators.fields import Coordinates, coordinates, ellipsoid_mm, ramp, smooth_noise, values_at
from simulators.rods import Artefacts, entry_direction, rod_hits

SHAPE = (208, 48, 128)
VOXEL_MM = 0.5
BEAM = np.array([0.0, 1.0, 0.0])
IJK_TO_RAS = compose(VOXEL_MM * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), [-31.75, 0, 11.75])
"""The beam runs along k, which is +y."""
BEAT_S = 0.7
_SLAB_MM = 20.0
_FULL_FACE = 0.7
"""A voxel with this much of the face has its full echo; half the echo marks the true surface."""
_SPECKLE_VOXELS = (0.6, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class CardiacScene:
    seed: int
    material: Material
    tissue_mm: Floats
    """The signed distance to tissue at rest, negative inside it."""
    beat_mm: float
    """How far the wall moves in with each beat."""
    resting_rod: Rod
    touching: bool
    artefacts: Artefacts

    def rod_at(self, time_s: float) -> Rod:
        """A touching rod rides on the wall; a free one is moved about by hand."""
        rod = self.resting_rod
        move_mm = np.sin(time_s * np.array([2.3, 3.1, 1.7])) * [2.5, 2.5, 1.0]
        if self.touching:
            move_mm = -self._squeeze_mm(time_s) * rod.direction
        return Rod(rod.tip_mm + move_mm, rod.direction, rod.diameter_mm)

    def volume_at(self, time_s: float = 0.0) -> Volume:
        rng = np.random.default_rng([self.seed, round(1000 * time_s)])
        speckle = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), _SPECKLE_VOXELS)
        speckle /= speckle.std()
        blood, tissue, instrument = (_greys(speckle, one) for one in self.material.classes)
        face, trail, shaded = self._rod_shares(time_s)
        in_tissue = ramp(self.tissue_mm - self._squeeze_mm(time_s), 0.5, -0.5)
        # Grey levels are compressed, so a weaker echo keeps more than its share of them.
        in_tissue *= 1 - shaded * (1 - self.artefacts.shadow**0.5)
        grey = blood + in_tissue * (tissue - blood)
        grey = np.maximum(grey, blood + trail**0.7 * (instrument - blood))
        grey += ramp(face, 1 - _FULL_FACE, _FULL_FACE) * (instrument - grey)
        return Volume(np.clip(grey + 0.5, 0, 255).astype(np.uint8), IJK_TO_RAS)

    def labels_at(self, time_s: float = 0.0) -> Volume:
        """As a careful outline would have them: the rod's visible face, and no artefacts."""
        face = self._rod_shares(time_s)[0]
        tissue = Label.TISSUE * (self.tissue_mm < self._squeeze_mm(time_s))
        return Volume(
            np.where(face > _FULL_FACE, Label.INSTRUMENT, tissue).astype(np.uint8), IJK_TO_RAS
        )

    def _squeeze_mm(self, time_s: float) -> float:
        return self.beat_mm * float(np.sin(np.pi * time_s / BEAT_S)) ** 2

    def _rod_shares(self, time_s: float) -> list[Floats]:
        """How much of each voxel is the face, its trail and its shadow, blurred by the beam."""
        origins_mm = np.stack(coordinates((1, *SHAPE[1:]), IJK_TO_RAS), axis=-1)
        hits = rod_hits(self.rod_at(time_s), origins_mm, BEAM)
        depths_mm = VOXEL_MM * np.arange(SHAPE[0])[:, None, None]
        behind_mm = (depths_mm - hits.range_mm).astype(np.float32)
        shares = (
            self.artefacts.face(behind_mm, VOXEL_MM),
            self.artefacts.trail(behind_mm, hits.from_tip_mm, VOXEL_MM),
            (behind_mm > 0).astype(np.float32),
        )
        return [ndimage.gaussian_filter(one, _SPECKLE_VOXELS[1:], axes=(1, 2)) for one in shares]


def _greys(speckle: Floats, greys: Greys) -> Floats:
    """Gamma-distributed, so skewed like real echoes and never negative."""
    shape, normal = (greys.mean / greys.deviation) ** 2, np.linspace(-5, 5, 1001)
    table = special.gammaincinv(shape, special.ndtr(normal)) * greys.mean / shape
    return np.asarray(table, np.float32).take((100 * speckle + 500.5).astype(int), mode="clip")


def random_cardiac_scene(
    seed: int,
    *,
    setting: Literal["tank", "heart"] = "heart",
    material: str = "fiberglass",
    touching: bool = False,
) -> CardiacScene:
    rng = np.random.default_rng(seed)
    x, y, z = coordinates(SHAPE, IJK_TO_RAS)
    direction = entry_direction(rng, (15, 50), 10)
    contact_mm = np.array([np.sign(direction[0]) * rng.uniform(8, 22), rng.uniform(55, 72), 0])
    contact_mm[2] = rng.uniform(-2, 2) + 20 * direction[2]
    if setting == "tank":
        tilted_mm = y - contact_mm[1] + rng.normal(0, 0.08) * (x - contact_mm[0])
        tissue_mm = np.abs(tilted_mm - _SLAB_MM / 2) - _SLAB_MM / 2
    else:
        tissue_mm = _chamber_wall_mm(rng, (x, y, z), contact_mm, direction)
    tissue_mm = tissue_mm + rng.uniform(0.3, 1.5) * smooth_noise(rng, SHAPE, 7 / VOXEL_MM)

    path_mm = contact_mm + np.arange(-15, 15, 0.1)[:, None] * direction
    wall_mm = path_mm[np.argmax(values_at(Volume(tissue_mm, IJK_TO_RAS), path_mm) < 0)]
    past_wall_mm = rng.uniform(-1, 1) if touching else rng.uniform(-18, -11)
    rod = Rod(wall_mm + past_wall_mm * direction, direction, float(rng.choice([3, 4, 5])))
    artefacts = replace(Artefacts.random(rng, rod.diameter_mm), face_mm=rng.uniform(1.5, 2.5))
    beat_mm = rng.uniform(2, 4) if setting == "heart" else 0.0
    tissue_mm = tissue_mm.astype(np.float32)
    return CardiacScene(seed, MATERIALS[material], tissue_mm, beat_mm, rod, touching, artefacts)


def _chamber_wall_mm(
    rng: np.random.Generator, place: Coordinates, contact_mm: Points, direction: Points
) -> Floats:
    """A chamber whose wall passes through the point of contact, with the rod's shaft inside."""
    radii_mm = rng.uniform([48, 32, 30], [65, 42, 45])
    outward = unit(direction + np.array([0, rng.uniform(0, 0.8), 0]))
    centre_mm = contact_mm - outward / np.linalg.norm(outward / radii_mm)
    x, y, z = (axis - float(centre) for axis, centre in zip(place, centre_mm, strict=True))
    half_mm = rng.uniform(4, 9)
    wall_mm: Floats = np.abs(ellipsoid_mm((x, y, z), radii_mm) - half_mm) - half_mm
    return wall_mm
