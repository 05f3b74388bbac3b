"""What lies round the kidney and moves with it: fat, neighbouring organs and bowel gas."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import apply, compose
from drivers.imaging.plan import Side
from drivers.imaging.volume import Volume
from simulators.anatomy import Anatomy
from simulators.fields import coordinates, grid_over, ramp, resampled, smooth_noise
from simulators.grades import Difficulty, amplitude

SPACING_MM = 3.5
TEXTURE_SIZE = 32
_FIELD_MM = (np.array([-150.0, -10.0, -115.0]), np.array([150.0, 195.0, 115.0]))
_GAS_LOSS_PER_MM = 0.45
_DEEPEST_WALL_MM, _DEEPEST_RIB_MM = 30.0, 85.0
_FAT_TO_ORGAN_HU = -25.0
_HU_PER_MM = 30.0
"""The slope of a CT's values across the edge between fat and an organ."""


class Surroundings(NamedTuple):
    voxels: Floats
    """Channels: the fat's echo, distance to the nearest neighbour, its echo, loss a millimetre."""
    transducer_to_ijk: Matrix
    texture: Floats
    """A small periodic block of lobules and strands, finer than the voxels."""
    transducer_to_texture: Matrix
    interface_echo: float


class _Blob(NamedTuple):
    centre_mm: Points
    axes: Floats
    radii_mm: Floats
    echo_db: float

    def distance_mm(self, shape: tuple[int, ...], ijk_to_frame: Matrix) -> Floats:
        ball_to_frame = compose(self.axes * self.radii_mm, self.centre_mm)
        x, y, z = coordinates(shape, np.linalg.inv(ball_to_frame) @ ijk_to_frame)
        distance_mm: Floats = (np.sqrt(x * x + y * y + z * z) - 1) * float(self.radii_mm.min())
        return distance_mm


def _neighbours(rng: np.random.Generator, anatomy: Anatomy, side: Side) -> Iterator[_Blob]:
    """In Ct. The spleen, the psoas and loops of bowel can each pass for a kidney."""
    outward = np.array([-1.0 if side == "left" else 1.0, 1.0, 1.0])

    def blob(offset_mm: list[int], radii_mm: list[int], echo_db: float, tilt_rad: float) -> _Blob:
        return _Blob(
            anatomy.centre_mm + outward * (offset_mm + rng.normal(0, 8, 3)),
            Rotation.from_rotvec(rng.normal(0, tilt_rad, 3)).as_matrix(),
            radii_mm * rng.uniform(0.8, 1.2, 3),
            echo_db + rng.uniform(-2.5, 2.5),
        )

    if side == "right":
        yield blob([15, 30, 85], [75, 80, 75], -3.5, 0.3)
    else:
        yield blob([30, -10, 70], [30, 50, 55], -4.5, 0.3)
    yield blob([-48, -8, -25], [20, 22, 130], -6.0, 0.12)
    yield blob([-10, -52, -20], [45, 14, 110], -5.0, 0.12)
    yield blob([-62, 28, 0], [11, 11, 200], -20.0, 0.08)  # The aorta or the vena cava.
    for _ in range(rng.integers(2, 5)):
        offset_mm = rng.integers([-30, 35, -85], [45, 70, 20]).tolist()
        yield blob(offset_mm, [15, 17, 42], rng.uniform(-8, 1), 0.8)


def _drawn_organs(
    rng: np.random.Generator, anatomy: Anatomy, side: Side, shape: tuple[int, ...], to_ct: Matrix
) -> tuple[Floats, Floats]:
    distance_mm, echo_db = np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32)
    for blob in _neighbours(rng, anatomy, side):
        own_mm = blob.distance_mm(shape, to_ct)
        echo_db[own_mm < distance_mm] = blob.echo_db
        np.minimum(distance_mm, own_mm, out=distance_mm)
    return distance_mm + 2 * smooth_noise(rng, shape, 14 / SPACING_MM), echo_db


def _gas_loss(
    rng: np.random.Generator, kidney_mm: Points, shape: tuple[int, ...], to_transducer: Matrix
) -> Floats:
    """A pocket between the probe and one end of the kidney."""
    centre_mm = kidney_mm.mean(axis=0)
    centre_mm += [rng.choice([-1, 1]) * rng.uniform(18, 42), 0, rng.normal(0, 10)]
    centre_mm[1] = max(kidney_mm[:, 1].min() - rng.uniform(0, 8), 28)
    pocket = _Blob(centre_mm, np.eye(3), rng.uniform([7, 5, 8], [14, 8, 20]), 0.0)
    return _GAS_LOSS_PER_MM * ramp(pocket.distance_mm(shape, to_transducer), 1, -2)


def random_texture(rng: np.random.Generator, strength_db: float) -> tuple[Floats, Matrix]:
    """Real fat is layered, and its strands echo most where they lie across the beam."""
    noise = ndimage.gaussian_filter(rng.normal(size=(TEXTURE_SIZE,) * 3), 0.7, mode="wrap")
    noise /= noise.std()
    level_db = strength_db * (0.8 * noise + rng.uniform(0, 2) * np.maximum(noise - 1, 0))
    block = np.pad(amplitude(1) ** level_db, (0, 1), mode="wrap")
    cell_mm = rng.uniform(1.8, 3.2) * rng.uniform(1, 2.2) ** np.r_[1, -0.5, 1]
    tilt = Rotation.from_rotvec(rng.normal(0, [0.15, 1, 0.15])).as_matrix()
    return block.astype(np.float32), compose(tilt / cell_mm[:, None], [0, 0, 0])


def random_surroundings(
    rng: np.random.Generator,
    anatomy: Anatomy,
    side: Side,
    ct_to_transducer: Matrix,
    difficulty: Difficulty,
    *,
    ct: Volume | None,
    with_kidney: bool,
) -> Surroundings:
    shape, ijk_to_transducer = grid_over(*_FIELD_MM, SPACING_MM)
    ijk_to_ct = np.linalg.inv(ct_to_transducer) @ ijk_to_transducer
    loss = np.zeros(shape, np.float32)
    if ct is None:
        distance_mm, echo_db = _drawn_organs(rng, anatomy, side, shape, ijk_to_ct)
    else:
        hounsfield = resampled(ct, shape, ijk_to_ct)
        distance_mm = (_FAT_TO_ORGAN_HU - hounsfield) / _HU_PER_MM
        echo_db = rng.uniform(-7, -3) + np.clip(hounsfield - 50, -60, 60) / 20
        loss += _GAS_LOSS_PER_MM * _bone_and_gas(hounsfield, ijk_to_transducer)
    if rng.random() < difficulty.gas_chance:
        kidney_mm = apply(ct_to_transducer, anatomy.inner_points_mm)
        loss += _gas_loss(rng, kidney_mm, shape, ijk_to_transducer)
    if with_kidney:
        # Neighbours give way to the kidney and its fat, which is thin enough in places to vanish.
        gap_mm = resampled(Volume(anatomy.distance_mm, anatomy.ijk_to_ct), shape, ijk_to_ct)
        fat_mm = rng.uniform(1, 7) + 1.5 * smooth_noise(rng, shape, 15 / SPACING_MM)
        distance_mm = np.maximum(distance_mm, np.minimum(fat_mm, 10) - gap_mm)
        loss *= ramp(gap_mm, 2, 5)

    strength_db = rng.uniform(*difficulty.fat_texture_db)
    fat_db = 0.7 * strength_db * smooth_noise(rng, shape, rng.uniform(3, 8) / SPACING_MM)
    channels = [amplitude(1) ** fat_db, distance_mm, amplitude(1) ** echo_db, loss]
    return Surroundings(
        np.stack(channels, axis=-1, dtype=np.float32),
        np.linalg.inv(ijk_to_transducer),
        *random_texture(rng, strength_db),
        interface_echo=amplitude(rng.uniform(-8, 10)),
    )


def _bone_and_gas(hounsfield: Floats, ijk_to_transducer: Matrix) -> Floats:
    """0 to 1. Air outside the patient does not count, nor do ribs: the body wall has its own."""
    regions, _ = ndimage.label(hounsfield < -300)
    outside = np.isin(regions, regions[:, 0]) & (regions > 0)
    depth_mm = coordinates(hounsfield.shape, ijk_to_transducer)[1]
    bone = ramp(hounsfield, 250, 600) * (depth_mm > _DEEPEST_RIB_MM)
    gas = ramp(hounsfield, -400, -800) * (~outside & (depth_mm > _DEEPEST_WALL_MM))
    return bone + gas
