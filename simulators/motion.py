"""How the kidney departs from its CT: it moves with each breath, and it is bent."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Points
from calibration.transforms import unit
from drivers.imaging.volume import Volume
from simulators.anatomy import Anatomy
from simulators.fields import coordinates, values_at, voxel_points_mm

_BREATHS = 200
"""Before the pattern repeats."""


@dataclass(frozen=True, eq=False)
class Breathing:
    """At rest until `hold_s`, then breaths that each differ in length, depth and direction."""

    starts_s: Floats
    peaks_mm: Points
    sharpness: float
    """Above 2, the pause after breathing out is longer than the one after breathing in."""
    hold_s: float

    @classmethod
    def random(
        cls, rng: np.random.Generator, depth_mm: float, footward: Points, hold_s: float
    ) -> "Breathing":
        periods_s = rng.uniform(3.4, 5.5) * rng.uniform(0.85, 1.15, _BREATHS)
        directions = unit(footward + rng.normal(0, 0.12, 3) + rng.normal(0, 0.025, (_BREATHS, 3)))
        peaks_mm = depth_mm * rng.uniform(0.8, 1.1, (_BREATHS, 1)) * directions
        return cls(np.append(0, np.cumsum(periods_s)), peaks_mm, rng.uniform(2, 4), hold_s)

    def shift_mm(self, time_s: float) -> Points:
        time_s = max(time_s - self.hold_s, 0.0) % self.starts_s[-1]
        breath, phase = divmod(np.interp(time_s, self.starts_s, np.arange(_BREATHS + 1)), 1)
        shift_mm: Points = self.peaks_mm[int(breath)] * np.sin(np.pi * phase) ** self.sharpness
        return shift_mm


@dataclass(frozen=True, eq=False)
class Deformation:
    """A smooth displacement in Ct, with no rigid part over the organ."""

    centres_mm: Points
    pushes_mm: Points
    width_mm: float
    origin_mm: Points
    shift_mm: Points
    turn_rad: Floats

    @classmethod
    def random(cls, rng: np.random.Generator, anatomy: Anatomy, largest_mm: float) -> "Deformation":
        """Three broad pushes, one on the tumour, that move the capsule by `largest_mm` at most."""
        points_mm, origin_mm = anatomy.outer_points_mm[::5], anatomy.centre_mm
        centres_mm = rng.choice(points_mm, 3)
        tumour_mm = voxel_points_mm(Volume(anatomy.tumour < 0, anatomy.ijk_to_ct))
        if len(tumour_mm):
            centres_mm[0] = tumour_mm.mean(axis=0)
            points_mm = np.vstack([points_mm, tumour_mm[::50]])
        pushes_mm, width_mm = unit(rng.normal(size=(3, 3))), rng.uniform(28, 42)
        raw = cls(centres_mm, pushes_mm, width_mm, origin_mm, np.zeros(3), np.zeros(3))
        moves_mm = raw.displacement_mm(points_mm).ravel()
        turns = np.cross(np.eye(3)[:, None], points_mm - origin_mm).reshape(3, -1).T
        basis = np.hstack([np.tile(np.eye(3), (len(points_mm), 1)), turns])
        rigid = np.linalg.lstsq(basis, moves_mm)[0]
        gain = largest_mm / np.linalg.norm((moves_mm - basis @ rigid).reshape(-1, 3), axis=1).max()
        shift_mm, turn_rad = -gain * rigid.reshape(2, 3)
        return cls(centres_mm, gain * pushes_mm, width_mm, origin_mm, shift_mm, turn_rad)

    def displacement_mm(self, points_mm: Points) -> Points:
        """How far the tissue that is now at these points has come."""
        moves_mm: Points = self.shift_mm + np.cross(self.turn_rad, points_mm - self.origin_mm)
        for centre_mm, push_mm in zip(self.centres_mm, self.pushes_mm, strict=True):
            squares = ((points_mm - centre_mm) / self.width_mm) ** 2 @ np.ones(3)
            moves_mm += np.exp(-0.5 * squares)[..., None] * push_mm
        return moves_mm

    def moved(self, points_mm: Points) -> Points:
        """Where points of the CT are now."""
        moved_mm = points_mm
        for _ in range(8):
            moved_mm = points_mm + self.displacement_mm(moved_mm)
        return moved_mm

    def bent(self, anatomy: Anatomy) -> Anatomy:
        points_mm = np.stack(coordinates(anatomy.organ.shape, anatomy.ijk_to_ct), axis=-1)
        sources_mm = points_mm - self.displacement_mm(points_mm)
        organ, tumour = (
            values_at(Volume(level, anatomy.ijk_to_ct), sources_mm)
            for level in (anatomy.organ, anatomy.tumour)
        )
        return Anatomy(organ, tumour, anatomy.ijk_to_ct)
