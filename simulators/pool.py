"""Sweeps of a pool of blood with a leaflet in it, and a rod that comes in through its wall."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from calibration.arrays import Floats, Points
from calibration.probe import Probe
from calibration.transforms import translation, unit
from drivers.imaging.rod import Rod, axes_about
from drivers.imaging.volume import Volume
from simulators.case import Abdomen
from simulators.fields import (
    Coordinates,
    coordinates,
    ellipsoid_mm,
    grid_over,
    ramp,
    smooth_noise,
    values_at,
)
from simulators.grades import DIFFICULTIES, amplitude
from simulators.motion import Breathing
from simulators.picture import Picture
from simulators.placement import depth_setting, random_probe
from simulators.rays import Patient
from simulators.rods import WithRod, entry_direction
from simulators.scanning import Scan
from simulators.surroundings import Surroundings, random_texture
from simulators.tissue import Capsule, Organ
from simulators.wall import random_wall

Contact: TypeAlias = Literal["free", "touching", "absent"]

_SPACING_MM = 1.25
_ROD_ECHO_DB = (2.0, 12.0)


@dataclass(frozen=True, eq=False)
class Pool:
    probe: Probe
    scan: Scan
    rod: Rod | None


def random_pool(seed: int, contact: Contact) -> Pool:
    rng = np.random.default_rng(seed)
    probe = random_probe(rng)
    assert probe.motor
    centre_mm, radii_mm = (
        rng.uniform([-8, 62, -5], [8, 82, 5]),
        rng.uniform([34, 22, 25], [50, 32, 38]),
    )
    shape, ijk_to_pool = grid_over(-radii_mm - 12, radii_mm + 12, _SPACING_MM)
    place = coordinates(shape, ijk_to_pool)
    level_mm = ellipsoid_mm(place, radii_mm) + 1.5 * smooth_noise(rng, shape, 12 / _SPACING_MM)
    voxels = np.zeros((*shape, 4), np.float32)
    voxels[..., 0] = level_mm
    voxels[..., 1] = amplitude(rng.uniform(-28, -16))
    voxels[..., 1] += amplitude(rng.uniform(-3, 4)) * _leaflet(rng, place, radii_mm)
    ijk_to_transducer = translation(centre_mm) @ ijk_to_pool
    blood = Organ(voxels, np.linalg.inv(ijk_to_transducer), Capsule(1.0, 1.0, 0.0, 0.0, 0.0))

    wall = random_wall(rng, DIFFICULTIES["clear"], rng.uniform(8, 25))
    still = Breathing.random(rng, 0.0, np.zeros(3), 0.0)
    scene = Abdomen(Patient(wall, _muscle(rng), blood), still)
    geometry = depth_setting(rng, probe, (centre_mm + radii_mm)[None])
    scan = Scan(scene, geometry, probe.motor, Picture.random(rng))
    if contact == "absent":
        return Pool(probe, scan, None)

    direction = entry_direction(rng, (10, 48), 50)
    path_mm = centre_mm + rng.normal(0, 4, 3) + np.arange(0, 70, 0.1)[:, None] * direction
    wall_mm = path_mm[np.argmax(values_at(Volume(level_mm, ijk_to_transducer), path_mm) > 0)]
    past_wall_mm = rng.uniform(-1, 2) if contact == "touching" else rng.uniform(-40, -10)
    rod = Rod(wall_mm + past_wall_mm * direction, direction, float(rng.choice([3, 4, 5, 6])))
    return Pool(
        probe, replace(scan, scene=WithRod.random(rng, scene, lambda _: rod, _ROD_ECHO_DB)), rod
    )


def _leaflet(rng: np.random.Generator, place: Coordinates, radii_mm: Points) -> Floats:
    """A bright, thin flap that stands out from the wall, and can be narrow enough to look a rod."""
    outward = unit(rng.normal(size=3) * [1, 1, 0.4])
    axes = axes_about(outward, rng.normal(size=3))
    offsets_mm = np.stack(place, axis=-1) - rng.uniform(0.6, 0.8) * radii_mm * outward
    across, thickness, along = np.moveaxis(offsets_mm @ axes.T, -1, 0)
    thickness = thickness + rng.normal(0, 0.004) * along**2
    outline = np.hypot(across / rng.uniform(3, 14), along / rng.uniform(14, 22))
    return ramp(np.abs(thickness), 1.8, 0.6) * ramp(outline, 1.05, 0.95)


def _muscle(rng: np.random.Generator) -> Surroundings:
    shape, ijk_to_transducer = grid_over(np.array([-150, 0, -110]), np.array([150, 180, 110]), 5.0)
    strength_db = rng.uniform(1, 3)
    voxels = np.zeros((*shape, 4), np.float32)
    voxels[..., 0] = amplitude(1) ** (strength_db * smooth_noise(rng, shape, 1.5))
    voxels[..., 1] = 100.0
    texture = random_texture(rng, strength_db)
    return Surroundings(voxels, np.linalg.inv(ijk_to_transducer), *texture, interface_echo=0.0)
