"""Analytic shapes and sweeps of them, which owe nothing to the simulator."""

import numpy as np
import pyvista
from scipy import ndimage

from calibration.geometry import transducer_points_mm
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import apply
from drivers.imaging.plan import Surface
from drivers.imaging.sweep import Slice, Sweep

RADII_MM = np.array([50.0, 28.0, 20.0])


def ellipsoid_surface(radii_mm=RADII_MM, *, resolution=70):
    sphere = pyvista.Sphere(radius=1, theta_resolution=resolution, phi_resolution=resolution)
    return Surface(np.array(sphere.points, float) * radii_mm, np.array(sphere.regular_faces))


def ellipsoid_sweep(ellipsoid_to_transducer, radii_mm=RADII_MM, *, to_reference=None, rising=True):
    """A dark ellipsoid in bright, noisy tissue, under a motor that keeps turning."""
    probe = BUILT_IN_PROBES["4dc7"]
    geometry, motor, rng = probe.geometry(128, 400), probe.motor, np.random.default_rng(0)
    line, sample = np.indices((geometry.lines, geometry.samples), dtype=float)
    way, slices = (1 if rising else -1), []
    for number in range(motor.frames):
        angle_deg = way * (number - (motor.frames - 1) / 2) * motor.step_deg
        points_mm = transducer_points_mm(
            geometry, line, sample, angle_deg, travel_deg=way * motor.step_deg
        )
        scaled = apply(np.linalg.inv(ellipsoid_to_transducer), points_mm) / radii_mm
        grey = np.where(np.sum(scaled**2, axis=-1) < 1, 50, 150) + rng.normal(0, 15, line.shape)
        echoes = ndimage.uniform_filter1d(grey, 3).clip(0, 255).astype(np.uint8)
        pose = np.eye(4) if to_reference is None else to_reference
        slices.append(Slice(echoes, geometry, number, number, angle_deg, 0, pose))
    return Sweep.of(slices, motor)


def lumpy(surface):
    """The same mesh without its symmetries."""
    return Surface(
        surface.points_mm + 3 * np.sin(surface.points_mm[:, [1, 2, 0]] / 11 + 1), surface.triangles
    )


def plane_edges_picture(shape=(450, 600)):
    """Rings and a step under speckle that, as in ultrasound, is wider than it is deep."""
    rows, columns = np.indices(shape)
    radius = np.hypot(
        (rows - shape[0] / 2) / 0.28 / shape[0], (columns - shape[1] / 2) / 0.33 / shape[1]
    )
    echo = (
        1 - 0.8 * (radius < 1) + 1.5 * (radius < 0.35) + 3 * np.exp(-(((radius - 1) / 0.03) ** 2))
    )
    scatter = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(2, *shape)), (0, 1, 2.5)
    )
    return (60 * np.log1p(40 * echo * np.hypot(*scatter))).astype(np.float32)
