"""Simulated calibration recordings with known answers."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from calibration.geometry import transducer_points_mm
from calibration.nwire import Shot
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import compose, rigid_motion, translation
from drivers.files.sequence import Frame, Sequence, write_sequence
from drivers.files.sweeps import transform_fields
from drivers.imaging.sweep import Slice

# Each N: its height, its sides' x, and its diagonal's x at the front and back.
PHANTOMS = {
    "fCal-2": [(20, 30, 60, 55, 35), (10, 30, 60, 35, 55), (0, 35, 60, 55, 40)],
    "two, symmetric": [(5, 20, 50, 25, 45), (0, 20, 50, 45, 25)],
    "five, shuffled": [
        (40, 10, 70, 15, 65),
        (0, 70, 10, 15, 65),
        (80, 10, 70, 65, 15),
        (20, 20, 70, 60, 25),
        (60, 10, 60, 55, 15),
    ],
    "one": [(0, 20, 50, 25, 45)],
}


def wire_ends_mm(name):
    return np.array(
        [
            [[[a, 0, z], [b, 40, z]] for a, b in ((left, left), (front, back), (right, right))]
            for z, left, right, front, back in PHANTOMS[name]
        ],
        float,
    )


def random_pose(rng, reach_mm=100):
    return compose(Rotation.random(rng=rng).as_matrix(), rng.uniform(-reach_mm, reach_mm, 3))


def jolt(rng, turn_deg, shift_mm, centre_mm=(0, 0, 0)):
    turn_rad = np.radians(rng.normal(0, turn_deg, 3))
    return rigid_motion(turn_rad, rng.normal(0, shift_mm, 3), centre_mm=np.array(centre_mm))


def wire_shots(rng, ends_mm, mount, *, count=30, pixel_mm=0.15, facing=(1, 1), motion=1.0):
    """Wide, uneven dots among noise, lettering, a floor and ghost echoes; and `image_to_probe`."""
    centre_mm = ends_mm.reshape(-1, 3).mean(axis=0)
    size_mm = np.ptp(ends_mm.reshape(-1, 3), axis=0)[::2] + 40
    columns, rows = (size_mm / pixel_mm).astype(int)
    across, down = np.array([facing[0], 0, 0]), np.array([0, 0, facing[1]])
    plane = compose(np.column_stack([across, down, np.cross(across, down)]), centre_mm)
    scale = compose(np.eye(3) * pixel_mm, [*(-size_mm / 2), 0])
    x, y = np.arange(columns), np.arange(rows)[:, np.newaxis]
    shots = []
    for number in range(count):
        shift_mm = motion * rng.uniform(-1, 1, 3) * [5, 9, 6]
        to_phantom = translation(shift_mm) @ plane @ jolt(rng, 3 * motion, 0)
        ends = (
            np.insert(ends_mm, 3, 1, axis=-1).reshape(-1, 2, 4)
            @ np.linalg.inv(to_phantom @ scale).T
        )
        front, back = ends[:, 0], ends[:, 1]
        dots = (front + (back - front) * (front / (front - back + 1e-12))[:, 2:3])[:, :2]
        ghosts = [
            *(dots[::2] + np.array([0, 3 / pixel_mm])),
            *rng.uniform(0, [columns, rows], (4, 2)),
        ]
        picture = rng.integers(0, 25, (rows, columns)).astype(np.float32)
        for index, (column, row) in enumerate([*dots, *ghosts]):
            grey = rng.uniform(110, 300) if index < len(dots) else rng.uniform(30, 130)
            wide, tall = rng.uniform(0.6, 1.4) / pixel_mm, 0.35 / pixel_mm
            picture += np.float32(grey * np.exp(-(((y - row) / tall) ** 2) / 2)) * np.float32(
                np.exp(-(((x - column) / wide) ** 2) / 2)
            )
        picture[-12:-8] = picture[3:9, 5:60:9] = 255
        pose = mount @ np.linalg.inv(to_phantom) @ jolt(rng, 0.03, 0.15, centre_mm)
        shots.append(Shot(picture.clip(0, 255).astype(np.uint8), pose, number / 10))
    return shots, mount @ scale


def phantom_xml(ends_mm, pixel_mm=0.15):
    def words(point):
        return " ".join(map(str, point))

    patterns = "".join(
        '<Pattern Type="NWire">'
        + "".join(f'<Wire EndPointFront="{words(a)}" EndPointBack="{words(b)}"/>' for a, b in one)
        + "</Pattern>"
        for one in ends_mm
    )
    return (
        f'<PlusConfiguration><Segmentation ApproximateSpacingMmPerPixel="{pixel_mm}"/>'
        '<CoordinateDefinitions><Transform From="Phantom" To="Reference" '
        f'Matrix="{words(np.eye(4).ravel())}"/></CoordinateDefinitions>'
        f"<PhantomDefinition><Geometry>{patterns}</Geometry></PhantomDefinition></PlusConfiguration>"
    )


def save(path, *, pictures=None, times_s=None, orientation="MF", **poses):
    count = len(pictures if pictures is not None else next(iter(poses.values())))
    frames = []
    for n in range(count):
        fields = {"Timestamp": repr(float(n / 10 if times_s is None else times_s[n]))}
        for name, series in poses.items():
            fields |= transform_fields(name, series[n])
        frames.append(
            Frame(np.zeros((2, 2), np.uint8) if pictures is None else pictures[n], fields)
        )
    write_sequence(path, Sequence(frames, {"UltrasoundImageOrientation": orientation}))
    return path


def swivel(rng, tip_mm, *, turn_deg=(15, 15, 15), count=100):
    start = random_pose(rng)
    return np.array(
        [
            start @ jolt(rng, np.array(turn_deg), 0, tip_mm) @ jolt(rng, 0.05, 0.15)
            for _ in range(count)
        ]
    )


def camera_views(rng, camera_to_marker, *, turn_deg=(15, 15, 15), count=25):
    """The marker's poses and the pattern's, as measured."""
    pattern = random_pose(rng)
    cameras = [jolt(rng, np.array(turn_deg), 8) @ translation([0, 0, -90]) for _ in range(count)]
    markers = [pattern @ one @ np.linalg.inv(camera_to_marker) for one in cameras]
    return (
        np.array([one @ jolt(rng, 0.05, 0.15) for one in markers]),
        np.array([np.linalg.inv(one) @ jolt(rng, 0.2, 0.2) for one in cameras]),
    )


def bobbing(rng, lag_s, *, amplitude_mm=12.0):
    """Pictures with their times, and the marker's positions with theirs."""
    rates, phases = rng.uniform(0.4, 1.0) * np.array([1, 0.37]), rng.uniform(0, 6, 2)

    def height_mm(times_s):
        return amplitude_mm * np.sin(2 * np.pi * rates * times_s[:, np.newaxis] + phases) @ [1, 0.2]

    video_s, tracker_s = np.arange(0, 8, 1 / 15), np.arange(-1, 9, 1 / 40)
    x, y = np.arange(200) - 100, np.arange(240)[:, np.newaxis]
    pictures = []
    for row in 90 + height_mm(video_s) / 0.3:
        floor = row + rng.uniform(-0.15, 0.15) * x
        picture = 200 * np.exp(-((y - floor) ** 2) / 8) + 90 * np.exp(-((y - 2 * floor) ** 2) / 8)
        picture = picture * rng.uniform(0.4, 1.2, 200) + rng.uniform(0, 30, picture.shape)
        picture[:12] = 255
        pictures.append(picture.clip(0, 255).astype(np.uint8))
    positions_mm = np.outer(height_mm(tracker_s - lag_s), random_pose(rng)[:3, 0])
    return video_s, pictures, tracker_s, positions_mm + rng.normal(0, 0.15, positions_mm.shape)


def sphere_slices(rng, *, contrast_db, diameter_mm=20, depth_scale=1.0):
    """A 4DC7's sweep of speckle; `depth_scale` stands for a wrong speed of sound."""
    probe = BUILT_IN_PROBES["4dc7"]
    geometry = probe.geometry(128, 300)
    centre_mm = rng.uniform([-15, 35, -8], [15, 60, 8])
    line, sample = np.indices((128, 300), dtype=float)
    scatter = ndimage.gaussian_filter(rng.normal(size=(2, 80, 128, 300)), (0, 0.8, 0.7, 0.8))
    speckle_db = 20 * np.log10(np.hypot(*scatter) / scatter.std())
    for number in range(80):
        angle_deg = (number - 39.5) * probe.motor.step_deg
        points_mm = transducer_points_mm(
            geometry, line, sample * depth_scale, angle_deg, travel_deg=probe.motor.step_deg
        )
        inside = np.linalg.norm(points_mm - centre_mm, axis=-1) < diameter_mm / 2
        greys = 120 + 4 * (speckle_db[number] + contrast_db * ndimage.uniform_filter(1.0 * inside))
        yield Slice(
            greys.clip(0, 255).astype(np.uint8), geometry, number / 30, number / 30, angle_deg
        )
