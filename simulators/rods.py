"""A rod in the beam: the echo of its near face, ring-down, the tip artefact and its shadow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Points
from drivers.imaging.rod import Rod
from simulators.fields import ramp
from simulators.grades import Range, amplitude
from simulators.rays import Echoes, Rays
from simulators.scanning import Scene

_RINGS = 3
_TIP_MM = 1.5
"""Rays that strike this near the end set off the tip artefact."""
_ELEVATIONS = np.linspace(-1.8, 1.8, 7)
"""Where a thick beam is sampled, in standard deviations of its thickness."""


class Hits(NamedTuple):
    """One value a ray."""

    range_mm: Floats
    """Infinite for a miss."""
    cosine: Floats
    from_tip_mm: Floats


def rod_hits(rod: Rod, origins_mm: Points, directions: Points) -> Hits:
    """Where rays first meet the shaft or the end face."""
    radius_mm, offsets_mm = rod.diameter_mm / 2, origins_mm - rod.tip_mm
    ahead_mm, advance = offsets_mm @ rod.direction, directions @ rod.direction
    aside_mm = offsets_mm - ahead_mm[..., None] * rod.direction
    across = directions - advance[..., None] * rod.direction
    sine2 = np.maximum(1 - advance**2, 1e-9)
    nearest_mm = -np.sum(aside_mm * across, axis=-1) / sine2
    miss2 = np.sum((aside_mm + nearest_mm[..., None] * across) ** 2, axis=-1)
    half_chord_mm = np.sqrt(np.maximum(radius_mm**2 - miss2, 0) / sine2)
    enter_mm, leave_mm = nearest_mm - half_chord_mm, nearest_mm + half_chord_mm
    from_tip_mm = -(ahead_mm + enter_mm * advance)
    on_end = (from_tip_mm < 0) & (ahead_mm + leave_mm * advance < 0)
    range_mm = np.where(on_end, ahead_mm / np.maximum(-advance, 1e-9), enter_mm)
    struck = (half_chord_mm > 0) & (on_end | (from_tip_mm >= 0)) & (range_mm > 0)
    cosine = np.where(on_end, -advance, half_chord_mm * sine2 / radius_mm)
    return Hits(np.where(struck, range_mm, np.inf), cosine.clip(0), from_tip_mm.clip(0))


@dataclass(frozen=True)
class Artefacts:
    """Strengths are shares of the face's echo."""

    face_mm: float
    """How far the face's echo lasts."""
    ring_spacing_mm: float
    ring_share: float
    comet_mm: float
    comet_share: float
    shadow: float
    """What is left of the echoes behind the rod."""

    @classmethod
    def random(cls, rng: np.random.Generator, diameter_mm: float) -> "Artefacts":
        return cls(
            face_mm=rng.uniform(0.6, 2.0),
            ring_spacing_mm=diameter_mm * rng.uniform(0.7, 1.5),
            ring_share=rng.uniform(0.1, 0.55),
            comet_mm=rng.uniform(3, 10),
            comet_share=rng.uniform(0.1, 0.6),
            shadow=rng.uniform(0.1, 0.55),
        )

    def face(self, behind_mm: Floats, edge_mm: float) -> Floats:
        """0 to 1, by the range past the rod's surface."""
        within_mm = np.minimum(behind_mm, self.face_mm - behind_mm)
        return ramp(within_mm, -edge_mm / 2, edge_mm / 2)

    def trail(self, behind_mm: Floats, from_tip_mm: Floats, edge_mm: float) -> Floats:
        """Ring-down under the shaft, and a comet's tail under the tip."""
        comet: Floats = self.comet_share * np.exp(-np.abs(behind_mm) / self.comet_mm)
        trail = comet * ((behind_mm > self.face_mm) & (from_tip_mm < _TIP_MM))
        for ring in range(1, _RINGS + 1):
            later_mm = behind_mm - ring * self.ring_spacing_mm
            trail += self.ring_share**ring * self.face(later_mm, edge_mm)
        return trail


@dataclass(frozen=True, eq=False)
class WithRod:
    """A scene with an instrument in it."""

    scene: Scene
    rod_at: Callable[[float], Rod]
    artefacts: Artefacts
    echo: float
    directivity: float
    beam_thickness_mm: float

    @classmethod
    def random(
        cls, rng: np.random.Generator, scene: Scene, rod_at: Callable[[float], Rod], echo_db: Range
    ) -> "WithRod":
        artefacts = Artefacts.random(rng, rod_at(0.0).diameter_mm)
        echo = amplitude(rng.uniform(*echo_db))
        return cls(scene, rod_at, artefacts, echo, rng.uniform(0.2, 1.0), rng.uniform(0.5, 1.4))

    def shift_mm(self, time_s: float) -> Points:
        return self.scene.shift_mm(time_s)

    def echoes(self, rays: Rays, time_s: float) -> Echoes:
        echoes = self.scene.echoes(rays, time_s)
        lifts_mm = self.beam_thickness_mm * _ELEVATIONS[:, None, None] * np.array([0, 0, 1])
        hits = rod_hits(self.rod_at(time_s), rays.origins_mm + lifts_mm, rays.directions)
        struck = np.isfinite(hits.range_mm).any(axis=0)
        if not struck.any():
            return echoes
        range_mm, cosine, from_tip_mm = (part[:, struck, None].astype(np.float32) for part in hits)
        behind_mm = np.arange(rays.steps, dtype=np.float32) * rays.step_mm - range_mm
        edge_mm = 1.5 * rays.step_mm
        own = self.artefacts.face(behind_mm, edge_mm)
        own += self.artefacts.trail(behind_mm, from_tip_mm, edge_mm)
        weights = np.exp(-0.5 * _ELEVATIONS**2) / np.exp(-0.5 * _ELEVATIONS**2).sum()
        power = np.tensordot(weights, (self.echo * cosine**self.directivity * own) ** 2, 1)
        left = 1 - (1 - self.artefacts.shadow) * np.tensordot(weights, behind_mm > 0, 1)
        diffuse, transmission = echoes.diffuse.copy(), echoes.transmission.copy()
        diffuse[struck] = np.sqrt(diffuse[struck] ** 2 + power / left**2)
        transmission[struck] *= left
        return replace(echoes, diffuse=diffuse, transmission=transmission)


def entry_direction(rng: np.random.Generator, dip_deg: Range, heading_deg: float) -> Points:
    """Downward by the dip, and within `heading_deg` of lying in the slices, from either end."""
    dip, heading = np.radians([rng.uniform(*dip_deg), rng.uniform(-heading_deg, heading_deg)])
    along = rng.choice([-1, 1]) * np.cos(dip)
    return np.array([along * np.cos(heading), np.sin(dip), along * np.sin(heading)])
