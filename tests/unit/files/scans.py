"""Scans of a sphere, from the geometry's formulas written out here and not imported."""

import numpy as np
from scipy import ndimage

from drivers.files.sequence import Frame, Sequence, write_sequence

LINES, SAMPLES, FRAMES = 96, 400, 48
STEP_DEG, PITCH_DEG, PITCH_MM, ARRAY_MM, MOTOR_MM = 1.0, 0.6, 0.6, 39.8, 27.25
SPHERE_RADIUS_MM = 10.0


def profile(*, convex=True, continuous=False, more=""):
    array = (
        f'kind = "convex"\nradius_mm = {ARRAY_MM}\nline_pitch_deg = {PITCH_DEG}'
        if convex
        else f'kind = "linear"\nline_pitch_mm = {PITCH_MM}'
    )
    return (
        f"[array]\n{array}\n[sampling]\nfrequency_hz = 2.5e6\n[motor]\nradius_mm = {MOTOR_MM}\n"
        f"step_deg = {STEP_DEG}\nframes = {FRAMES}\ncontinuous = {str(continuous).lower()}\n{more}"
    )


def angles_deg(direction=1):
    return direction * (np.arange(FRAMES) - (FRAMES - 1) / 2) * STEP_DEG


def sphere_at(centre_mm, x, v, phi_deg):
    y = (v + MOTOR_MM) * np.cos(np.radians(phi_deg)) - MOTOR_MM
    z = (v + MOTOR_MM) * np.sin(np.radians(phi_deg))
    distance = np.sqrt((x - centre_mm[0]) ** 2 + (y - centre_mm[1]) ** 2 + (z - centre_mm[2]) ** 2)
    return np.rint(np.clip(125 + 50 * (SPHERE_RADIUS_MM - distance), 0, 250)).astype(np.uint8)


def sphere_scan(centre_mm, *, convex=True, continuous=False, direction=1):
    """Shape (frames, lines, samples), in the order fired."""
    line = np.arange(LINES)[:, None] - (LINES - 1) / 2
    r = np.arange(SAMPLES) * 1540e3 / (2 * 2.5e6)
    theta = np.radians(line * PITCH_DEG)
    x = (ARRAY_MM + r) * np.sin(theta) if convex else line * PITCH_MM
    v = (ARRAY_MM + r) * np.cos(theta) - ARRAY_MM if convex else r
    turn_deg = continuous * direction * STEP_DEG * line / (LINES - 1)
    return sphere_at(centre_mm, x, v, angles_deg(direction)[:, None, None] + turn_deg)


def save(path, frames, angles=None, **file_fields):
    angles = angles_deg() if angles is None else angles
    fields = [
        {"MotorAngleDeg": angle, "VolumeIndex": n // FRAMES, "Timestamp": n / 30}
        for n, angle in enumerate(angles)
    ]
    write_sequence(path, Sequence(list(map(Frame, frames, fields)), file_fields))
    return path


def measured(volume):
    """The sphere's centre in RAS, and its diameter along each axis of the volume."""
    centre = np.array(ndimage.center_of_mass(volume.voxels))
    along = np.arange(-15, 15, 0.01)
    diameters = []
    for axis, spacing in zip(np.eye(3), volume.spacing_mm[::-1], strict=True):
        places = centre[:, None] + axis[:, None] * along / spacing
        greys = ndimage.map_coordinates(volume.voxels, places, output=float, order=1)
        diameters.append(0.01 * np.count_nonzero(greys > 125))
    return (volume.ijk_to_ras @ [*centre[::-1], 1])[:3], np.array(diameters)
