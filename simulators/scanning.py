"""A motorised probe that sweeps to and fro over a scene for ever."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calibration.arrays import Mask, Points
from calibration.geometry import ScanGeometry, plane_indices, transducer_points_mm, untilt
from calibration.probe import Motor
from calibration.transforms import unit
from drivers.imaging.sweep import Slice, Sweep
from simulators.picture import Picture
from simulators.placement import in_view
from simulators.rays import Echoes, Rays

SLICES_PER_S = 30
_LEAST_TRANSMISSION = 0.4
_STEP_MM = 0.6
"""Anatomy is read this finely along a line; speckle is made at every sample."""


class Scene(Protocol):
    def shift_mm(self, time_s: float) -> Points:
        """How far the moving tissue is from its place of rest."""

    def echoes(self, rays: Rays, time_s: float) -> Echoes: ...


@dataclass(frozen=True, eq=False)
class Scan:
    scene: Scene
    geometry: ScanGeometry
    motor: Motor
    picture: Picture
    sound_speed_ratio: float = 1.0
    """The tissue's speed of sound over the one that the scanner assumes."""

    def slice_at(self, number: int) -> Slice:
        motor, time_s = self.motor, number / SLICES_PER_S
        volume_index, frame = divmod(number, motor.frames)
        direction = -1 if volume_index % 2 else 1
        angle_deg = direction * (frame - (motor.frames - 1) / 2) * motor.step_deg
        rays = self._rays(angle_deg, direction * motor.step_deg if motor.continuous else 0.0)
        echoes, shift_mm = self.scene.echoes(rays, time_s), self.scene.shift_mm(time_s)
        scanlines = self.picture.scanlines(self.geometry, rays, echoes, shift_mm, number)
        return Slice(scanlines, self.geometry, time_s, time_s, angle_deg, volume_index)

    def slices(self, index: int) -> list[Slice]:
        """One sweep, in the order taken."""
        frames = self.motor.frames
        return [self.slice_at(index * frames + frame) for frame in range(frames)]

    def sweep(self, index: int) -> Sweep:
        return Sweep.of(self.slices(index), self.motor)

    def line_origins_mm(self, points_mm: Points) -> Points:
        """Where on the probe's face the scanline through each point starts."""
        v_mm, angles_rad = untilt(self.geometry, points_mm[:, 1], points_mm[:, 2])
        lines, _ = plane_indices(self.geometry, points_mm[:, 0], v_mm)
        return transducer_points_mm(self.geometry, lines, 0 * lines, np.degrees(angles_rad))

    def shows(self, points_mm: Points) -> Mask:
        """Whether points are in view and out of shadow, with the patient at rest."""
        origins_mm = self.line_origins_mm(points_mm)
        steps = (np.linalg.norm(points_mm - origins_mm, axis=1) / _STEP_MM).astype(int)
        rays = Rays(origins_mm, unit(points_mm - origins_mm), _STEP_MM, int(steps.max()) + 1)
        transmission = self.scene.echoes(rays, 0.0).transmission[np.arange(len(steps)), steps]
        lit: Mask = transmission > _LEAST_TRANSMISSION
        return in_view(self.geometry, self.motor, points_mm) & lit

    def _rays(self, angle_deg: float, travel_deg: float) -> Rays:
        geometry = self.geometry
        lines = np.arange(geometry.lines, dtype=float)
        origins_mm, next_mm = transducer_points_mm(
            geometry, lines, np.array([[0.0], [1.0]]), angle_deg, travel_deg=travel_deg
        )
        steps = round(geometry.depth_mm / _STEP_MM)
        step_mm = self.sound_speed_ratio * geometry.depth_mm / steps
        return Rays(origins_mm, (next_mm - origins_mm) / geometry.sample_mm, step_mm, steps + 1)
