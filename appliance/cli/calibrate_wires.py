"""Gathers the inputs of `sweepguide calibrate nwire`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calibration.arrays import Grey, Matrix
from calibration.errors import InputError
from calibration.nwire import Shot
from calibration.probe import Probe
from calibration.records import Setup
from calibration.transforms import compose, unit
from drivers.files.access import naming
from drivers.files.calibration_recordings import (
    mf_pictures,
    poses_of,
    reference_frame,
)
from drivers.files.phantom import WirePhantom
from drivers.files.sequence import read_sequence
from drivers.files.sweeps import UNTIMED_SLICE_S, transform_fields
from drivers.imaging.conversion import convert_slice
from drivers.imaging.frames import slice_from_frame, transducer_through

PARKED_DEG = 0.1


@dataclass(frozen=True, eq=False)
class WireRecording:
    shots: list[Shot]
    setup: Setup | None
    pixels_to_transducer: Matrix | None
    """For pictures that we made from scanlines."""

    @property
    def size_pixels(self) -> tuple[int, int]:
        rows, columns = self.shots[0].picture.shape
        return columns, rows

    def transducer_to_probe(self, image_to_probe: Matrix) -> Matrix | None:
        if self.setup is None:
            return None
        if self.pixels_to_transducer is None:
            probe = _in_mf(self.setup.probe)
            return transducer_through(image_to_probe, probe, self.size_pixels[::-1])
        mount = image_to_probe @ np.linalg.inv(self.pixels_to_transducer)
        return compose(np.column_stack([mount[:3, :2], unit(mount[:3, 2])]), mount[:3, 3])


def read_wire_recording(
    path: Path, phantom: WirePhantom, fixed: Mapping[str, str], probe: Probe | None
) -> WireRecording:
    sequence = read_sequence(path)
    with naming(path):
        frames, pictures = list(sequence.pictures.values()), mf_pictures(sequence)
        if any(abs(frame.number("MotorAngleDeg") or 0) > PARKED_DEG for frame in frames):
            raise InputError("the probe's motor turns; record with it parked at 0 degrees")
        if reference_frame(frames) == "Tracker":
            fixed = {**fixed, **transform_fields("TrackerToReference", np.eye(4))}
        poses = poses_of(frames, phantom.phantom_frame, phantom.probe_frame, fixed)
        setup = pixels_to_transducer = None
        if probe:
            pictures, setup, pixels_to_transducer = _through_profile(pictures, probe)
        times_s = [one.number("Timestamp") or n * UNTIMED_SLICE_S for n, one in enumerate(frames)]
        shots = [Shot(pictures[number], pose, times_s[number]) for number, pose in poses.items()]
        return WireRecording(sorted(shots, key=lambda one: one.time_s), setup, pixels_to_transducer)


def _in_mf(probe: Probe) -> Probe:
    image = probe.image.model_copy(update={"orientation": "MF", "type": "BRIGHTNESS"})
    return probe.model_copy(update={"image": image})


def _through_profile(pictures: list[Grey], probe: Probe) -> tuple[list[Grey], Setup, Matrix | None]:
    """Frames are as the scanner sends them, so scanlines must first be made into pictures."""
    frames = pictures[:1] if probe.scan_converted else pictures
    slices = [slice_from_frame(one, _in_mf(probe), time_s=0, timestamp_s=0) for one in frames]
    setup = Setup(probe=probe, geometry=slices[0].geometry)
    if probe.scan_converted:
        return pictures, setup, None
    converted = [convert_slice(one, probe) for one in slices]
    return [one.voxels[0] for one in converted], setup, converted[0].ijk_to_ras
