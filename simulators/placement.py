"""Chooses a probe and holds it against the patient's flank."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from calibration.arrays import Mask, Matrix, Points
from calibration.geometry import ScanGeometry, plane_indices, untilt
from calibration.probe import ConvexArray, Motor, Probe, Sampling
from calibration.transforms import apply, compose, translation, unit
from drivers.imaging.plan import Side
from simulators.anatomy import Anatomy

View: TypeAlias = Literal["full", "partial", "absent"]

LINES = 128
_NEAREST_KIDNEY_MM = 22.0
"""Leaves room for a thin body wall."""


def random_probe(rng: np.random.Generator) -> Probe:
    frames = int(rng.choice([64, 72, 80, 80, 88, 96]))
    return Probe(
        name="Simulated motorised convex probe",
        array=ConvexArray(
            radius_mm=round(rng.uniform(36, 55), 1),
            line_pitch_deg=round(rng.uniform(68, 84) / LINES, 4),
        ),
        sampling=Sampling(frequency_hz=round(rng.uniform(2.1e6, 2.9e6), -4)),
        motor=Motor(
            radius_mm=round(rng.uniform(18, 32), 2),
            step_deg=round(rng.uniform(56, 70) / frames, 4),
            frames=frames,
            continuous=bool(rng.integers(2)),
        ),
    )


def in_view(geometry: ScanGeometry, motor: Motor, points_mm: Points) -> Mask:
    v_mm, angle_rad = untilt(geometry, points_mm[:, 1], points_mm[:, 2])
    line, sample = plane_indices(geometry, points_mm[:, 0], v_mm)
    swept: Mask = np.abs(np.degrees(angle_rad)) <= motor.step_deg * (motor.frames - 1) / 2
    return swept & (line >= 0) & (line <= geometry.lines - 1) & (sample <= geometry.samples - 1)


def flank_pose(rng: np.random.Generator, anatomy: Anatomy, side: Side, *, flipped: bool) -> Matrix:
    """`ct_to_transducer` with the array roughly along the kidney, from in front of it to behind."""
    azimuth_rad = np.radians(np.clip(rng.normal(0, 27), -65, 65))
    inward = 1.0 if side == "left" else -1.0
    beam = np.array([inward * np.cos(azimuth_rad), np.sin(azimuth_rad), 0])
    marked_end = -anatomy.long_axis if flipped else anatomy.long_axis
    across = unit(np.cross(marked_end, beam))
    rock_and_spin_deg = np.clip(rng.normal(0, [10, 14]), [-25, -35], [25, 35])
    turn = Rotation.from_euler("zy", rock_and_spin_deg, degrees=True).as_matrix()
    turn = turn @ np.array([marked_end, np.cross(across, marked_end), across])
    top_mm = ((anatomy.inner_points_mm - anatomy.centre_mm) @ turn[1]).min()
    x_mm, z_mm = np.clip(rng.normal(0, [10, 5]), [-22, -11], [22, 11])
    depth_mm = max(rng.uniform(62, 96), _NEAREST_KIDNEY_MM - top_mm)
    return compose(turn, [x_mm, depth_mm, z_mm] - turn @ anatomy.centre_mm)


def depth_setting(rng: np.random.Generator, probe: Probe, points_mm: Points) -> ScanGeometry:
    """The operator sets the depth to show a little beyond the kidney."""
    depth_mm = max(rng.uniform(125, 165), points_mm[:, 1].max() + 12)
    return probe.geometry(LINES, 8 * round(depth_mm / probe.geometry(LINES, 2).sample_mm / 8))


def slid_aside(
    rng: np.random.Generator, pose: Matrix, anatomy: Anatomy, geometry: ScanGeometry, motor: Motor
) -> Matrix:
    """Slide the probe over the skin until about a third of the kidney is out of view."""
    heading_rad, wanted = rng.uniform(0, 2 * np.pi), rng.uniform(0.62, 0.72)
    step = translation([np.cos(heading_rad), 0, np.sin(heading_rad)])
    while in_view(geometry, motor, apply(pose, anatomy.inner_points_mm)).mean() > wanted:
        pose = step @ pose
    return pose
