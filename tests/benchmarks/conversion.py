"""Scan conversion beside scipy and OpenCV, and RF detection. One thread, random echoes."""

import time
from dataclasses import replace
from functools import partial
from unittest import mock

import cv2
import numpy as np
from scipy import sparse

from calibration.geometry import plane_indices, untilt
from calibration.probe import BUILT_IN_PROBES, Image, Output, Sampling
from calibration.transforms import apply, compose
from drivers.imaging.conversion import convert_slice, convert_slices, convert_sweep, resample
from drivers.imaging.frames import slice_from_frame
from drivers.imaging.sampling import Stack
from drivers.imaging.sweep import Slice, Sweep
from tests.benchmarks.timing import median_seconds, report

PROBE = BUILT_IN_PROBES["4dc7"]
MOTOR = PROBE.motor.model_copy(update={"continuous": False})


def speckle_sweep(samples):
    geometry = PROBE.geometry(128, samples, frequency_hz=2.5e6 * samples / 480)
    echoes = np.random.default_rng(0).integers(0, 256, (80, 128, samples), np.uint8)
    slices = [
        Slice(one, geometry, n, n, (n - 39.5) * MOTOR.step_deg) for n, one in enumerate(echoes)
    ]
    return Sweep.of(slices, MOTOR)


def trilinear_matrix(sweep, ijk_to_ras, shape):
    x_mm, y_mm, z_mm = apply(ijk_to_ras, np.indices(shape)[::-1].reshape(3, -1).T).T
    v_mm, angle_rad = untilt(sweep.geometry, y_mm, z_mm)
    frame = (np.degrees(angle_rad) - sweep.angles_deg[0]) / MOTOR.step_deg
    places = np.stack([frame, *plane_indices(sweep.geometry, x_mm, v_mm)], axis=1)
    inside = np.all((places >= 0) & (places < np.array(sweep.echoes.shape) - 1), axis=1)
    parts, cells = np.modf(places[inside])
    columns, weights = np.empty((len(cells), 8), np.int32), np.empty((len(cells), 8), np.float32)
    for n, corner in enumerate(np.ndindex(2, 2, 2)):
        columns[:, n] = np.ravel_multi_index((cells + corner).astype(int).T, sweep.echoes.shape)
        weights[:, n] = np.where(corner, parts, 1 - parts).prod(axis=1)
    starts = np.concatenate([[0], 8 * np.cumsum(inside)]).astype(np.int32)
    size = len(places), sweep.echoes.size
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), size), inside


def agreement(ours, theirs):
    differences = np.abs(ours.astype(np.float32) - theirs)
    assert differences.max() <= 2, differences.max()
    return f"grey levels differ by {differences.mean():.2f}, at most {differences.max():.1f}"


def volumes():
    sweep, shape = speckle_sweep(1536), (160, 150, 200)
    ijk_to_ras = compose(np.diag([1.16, 1.05, 1.05]), [-115.4, -9.0, -83.5])
    matrix, inside = trilinear_matrix(sweep, ijk_to_ras, shape)
    peer_s, theirs = median_seconds(lambda: (matrix @ sweep.echoes.ravel() + 0.5).astype(np.uint8))
    ours_s, ours = median_seconds(
        lambda: resample(Stack.of(sweep), sweep.echoes, ijk_to_ras, shape)
    )
    # A few voxels within microns of the field's edge fall on either side of it.
    disputed = inside & (ours.ravel() == 0) & (theirs > 2)
    assert disputed.sum() < 1e-4 * inside.sum()
    same = agreement(ours.ravel()[inside & ~disputed], theirs[inside & ~disputed])
    report("Exact 3-D conversion", ours_s, "scipy sparse", peer_s, target=5, agreement=same)


def live_volumes():
    sweep = speckle_sweep(480)
    still_s, _ = median_seconds(lambda: convert_sweep(sweep, spacing_mm=1.0))
    turns = iter(np.linspace(0.01, 0.1, 8))

    def unseen():
        turn = next(turns)
        slices = [replace(one, motor_angle_deg=one.motor_angle_deg + turn) for one in sweep.slices]
        return convert_sweep(Sweep.of(slices, MOTOR), spacing_mm=1.0)

    new_s, _ = median_seconds(unseen)
    print(f"A live volume at 1 mm: {still_s * 1000:.0f} ms; at new places {new_s * 1000:.0f} ms")


def pictures():
    sweep = speckle_sweep(480)
    output = Output(pixel_mm=(0.39, 0.35), size_pixels=(600, 450), face_pixel=(299.5, 26))
    probe = PROBE.model_copy(update={"output": output})
    row, column = np.indices((450, 600))
    line, sample = plane_indices(sweep.geometry, (column - 299.5) * 0.39, (row - 26) * 0.35)
    inside = (line >= 0) & (line <= 127) & (sample >= 0) & (sample <= 479)
    maps = sample.astype(np.float32), line.astype(np.float32)
    fours = np.ascontiguousarray(sweep.echoes.reshape(20, 4, 128, 480).transpose(0, 2, 3, 1))

    def compare(work, convert, frames, target):
        ours_s, _ = median_seconds(convert)
        peer_s = min(
            median_seconds(partial(remapped, frames, kind))[0]
            for kind in (maps, cv2.convertMaps(*maps, cv2.CV_16SC2))
        )
        report(work, ours_s, "OpenCV remap", peer_s, target=target, agreement=same)

    stack = convert_slices(sweep.slices, probe).voxels
    assert np.array_equal(stack[7], convert_slice(sweep.slices[7], probe).voxels[0])
    same = agreement(stack[:, inside], np.array(remapped(sweep.echoes, maps))[:, inside])
    compare(
        "80 slices, OpenCV's four at once", partial(convert_slices, sweep.slices, probe), fours, 1
    )
    compare("One slice", partial(convert_slice, sweep.slices[0], probe), sweep.echoes[:1], 2)


def remapped(frames, maps):
    return [cv2.remap(frame, *maps, cv2.INTER_LINEAR) for frame in frames]


def detection():
    shapes = {"RF_REAL": (128, 7680), "RF_IQ_LINE": (128, 15360), "RF_I_LINE_Q_LINE": (256, 7680)}
    for layout, shape in shapes.items():
        update = {"image": Image(type=layout), "sampling": Sampling(frequency_hz=40e6)}
        probe = PROBE.model_copy(update=update)
        frame = np.random.default_rng(0).integers(-3000, 3000, shape, np.int16)
        start = time.process_time()
        for _ in range(30):
            slice_from_frame(frame, probe, time_s=0, timestamp_s=0)
        cores = time.process_time() - start
        verdict = "met" if cores <= 0.5 else "MISSED"
        print(f"{layout}, 30 slices a second: {cores:.2f} of a core (target 0.5, {verdict})")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with mock.patch("calibration.compiled._CORES", 1):
        volumes()
        live_volumes()
        pictures()
        detection()
