"""Follows each scanline through the patient, collecting echoes and losing strength."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Points
from calibration.compiled import inlined, kernel
from drivers.imaging.mapping import mapped
from drivers.imaging.sampling import trilinear
from simulators.surroundings import TEXTURE_SIZE, Surroundings
from simulators.tissue import Capsule, Organ
from simulators.wall import LAYER_SAMPLES, Wall

_EDGE_MM = 1.0
_RIB_HALF_THICKNESS_MM = 3.0
_BLOCKER_ECHO_MM = 9.0
"""Turns the loss in bone or gas into the echo of its face."""
_ENHANCEMENT_PER_MM = 0.003
"""The kidney absorbs less than the fat that the scanner's depth gain is set for."""


class Rays(NamedTuple):
    """Scanlines in Transducer."""

    origins_mm: Points
    directions: Points
    step_mm: float
    steps: int


@dataclass(frozen=True, eq=False)
class Echoes:
    """Amplitudes along rays, shape (rays, steps), relative to fat."""

    diffuse: Floats
    specular: Floats
    transmission: Floats
    """What shadows leave of each."""
    still_steps: Floats
    """How far along each ray the tissue stays with the probe."""


@dataclass(frozen=True, eq=False)
class Patient:
    wall: Wall
    surroundings: Surroundings
    organ: Organ

    def echoes(self, rays: Rays, shift_mm: Points) -> Echoes:
        """With everything under the body wall moved by `shift_mm`."""
        out = np.empty((3, len(rays.origins_mm), rays.steps), np.float32)
        wall_steps = np.zeros(len(rays.origins_mm))
        _trace(rays, shift_mm, self.wall, self.surroundings, self.organ, out, wall_steps)
        return Echoes(out[0], out[1], out[2], wall_steps)


@inlined
def _unit_ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def _bump(offset: float) -> float:
    """Like a Gaussian of width 1, but cheap, and 0 beyond 2.4."""
    return max(1 - offset * offset / 6, 0.0) ** 3


@inlined
def _channels(voxels: Floats, i: float, j: float, k: float) -> tuple[float, float, float, float]:
    """Interpolate four channels at once; beyond its edge a grid keeps its last value."""
    i = min(max(i, 0.0), voxels.shape[2] - 1.001)
    j = min(max(j, 0.0), voxels.shape[1] - 1.001)
    k = min(max(k, 0.0), voxels.shape[0] - 1.001)
    i0, j0, k0 = np.uint32(i), np.uint32(j), np.uint32(k)
    first = second = third = fourth = 0.0
    for corner in range(8):
        di, dj, dk = np.uint32(corner & 1), np.uint32(corner >> 1 & 1), np.uint32(corner >> 2)
        weight = float(
            (i - i0 if di else 1 - (i - i0))
            * (j - j0 if dj else 1 - (j - j0))
            * (k - k0 if dk else 1 - (k - k0))
        )
        first += weight * voxels[k0 + dk, j0 + dj, i0 + di, 0]
        second += weight * voxels[k0 + dk, j0 + dj, i0 + di, 1]
        third += weight * voxels[k0 + dk, j0 + dj, i0 + di, 2]
        fourth += weight * voxels[k0 + dk, j0 + dj, i0 + di, 3]
    return first, second, third, fourth


@inlined
def _capsule_echo(capsule: Capsule, distance_mm: float, cosine: float) -> float:
    spread_mm = capsule.spread_grazing_mm + cosine * (
        capsule.spread_facing_mm - capsule.spread_grazing_mm
    )
    # The band is flat from the true edge inward, and half as bright where its spread ends.
    flat_mm = max(spread_mm - 1.1 * capsule.thickness_mm, 0.0)
    profile = _bump(max(distance_mm, -distance_mm - flat_mm, 0.0) / capsule.thickness_mm)
    if profile == 0:
        return 0.0
    facing: float = cosine**capsule.directivity
    return profile * (capsule.diffuse_share + (1 - capsule.diffuse_share) * facing)


@inlined
def _rib_loss(ribs: Floats, x: float, depth_mm: float, z: float) -> float:
    loss = 0.0
    for rib in range(len(ribs)):
        across = (x - ribs[rib, 0] - ribs[rib, 2] * z) / ribs[rib, 3]
        down = (depth_mm - ribs[rib, 1]) / _RIB_HALF_THICKNESS_MM
        loss += ribs[rib, 4] * _unit_ramp(3 * (1 - across * across - down * down))
    return loss


@kernel
def _trace(
    rays: Rays,
    shift_mm: Points,
    wall: Wall,
    around: Surroundings,
    organ: Organ,
    out: Floats,
    wall_steps: Floats,
) -> None:
    """The cosine of incidence on a surface is the slope of its distance along the ray."""
    texture, organ_voxels, around_voxels = around.texture, organ.voxels, around.voxels
    to_texture, to_organ = around.transducer_to_texture, organ.transducer_to_ijk
    to_around, layers, ribs = around.transducer_to_ijk, wall.layers, wall.ribs
    origins_mm, directions, slopes = rays.origins_mm, rays.directions, wall.slopes
    for ray in range(len(origins_mm)):
        transmission, last_neighbour_mm, last_kidney_mm, clear_mm = 1.0, 0.0, 0.0, 0.0
        for step in range(rays.steps):
            range_mm = step * rays.step_mm
            x = origins_mm[ray, 0] + range_mm * directions[ray, 0]
            y = origins_mm[ray, 1] + range_mm * directions[ray, 1]
            z = origins_mm[ray, 2] + range_mm * directions[ray, 2]
            depth_mm = y + wall.conformity * (range_mm - y) + slopes[0] * x + slopes[1] * z
            in_wall = depth_mm < wall.thickness_mm
            if not in_wall:
                x, y, z = x - shift_mm[0], y - shift_mm[1], z - shift_mm[2]
            i, j, k = mapped(to_texture, x, y, z)
            grain = _periodic(texture, i, j, k)
            if in_wall:
                layer = int(max(depth_mm, 0.0) / wall.thickness_mm * LAYER_SAMPLES)
                diffuse = layers[layer, 0] * grain
                specular = layers[layer, 1] * grain * directions[ray, 1] ** 4
                loss = _rib_loss(ribs, x, depth_mm, z)
                wall_steps[ray] = step + 1
            else:
                i, j, k = mapped(to_around, x, y, z)
                fat, neighbour_mm, neighbour, loss = _channels(around_voxels, i, j, k)
                share = _unit_ramp(0.5 - neighbour_mm / _EDGE_MM)
                diffuse = (1 - share) * fat * grain + share * neighbour * (0.7 + 0.3 * grain)
                cosine = min(abs(neighbour_mm - last_neighbour_mm) / rays.step_mm, 1.0)
                specular = around.interface_echo * _bump(neighbour_mm / 0.7) * cosine**3
                last_neighbour_mm = neighbour_mm
                if range_mm >= clear_mm:
                    i, j, k = mapped(to_organ, x, y, z)
                    kidney_mm, inside, capsule, _ = _channels(organ_voxels, i, j, k)
                    clear_mm = range_mm + kidney_mm - 5
                    share = _unit_ramp(0.5 - kidney_mm / _EDGE_MM)
                    diffuse += share * (inside * (0.85 + 0.15 * grain) - diffuse)
                    cosine = min(abs(kidney_mm - last_kidney_mm) / rays.step_mm, 1.0)
                    specular *= 1 - share
                    specular += capsule * _capsule_echo(organ.capsule, kidney_mm, cosine)
                    transmission *= 1 + share * _ENHANCEMENT_PER_MM * rays.step_mm
                    last_kidney_mm = kidney_mm
            out[0, ray, step] = diffuse
            out[1, ray, step] = specular + _BLOCKER_ECHO_MM * loss
            out[2, ray, step] = transmission
            transmission *= max(1 - loss * rays.step_mm, 0.1)


@inlined
def _periodic(block: Floats, i: float, j: float, k: float) -> float:
    """Interpolate in a block that repeats for ever."""
    i, j, k = i + 64 * TEXTURE_SIZE, j + 64 * TEXTURE_SIZE, k + 64 * TEXTURE_SIZE
    i0, j0, k0 = int(i), int(j), int(k)
    last = TEXTURE_SIZE - 1
    return trilinear(block, k0 & last, k - k0, (j0 & last) + j - j0, (i0 & last) + i - i0)
