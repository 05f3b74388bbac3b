"""Reads and writes recorded ultrasound as slices and sweeps."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.probe import Probe, ScanConverted
from drivers.files.access import naming
from drivers.files.sequence import Frame, Sequence, read_sequence, write_sequence
from drivers.files.ultrasonix import read_vol
from drivers.imaging.assembly import Refusal, assemble
from drivers.imaging.frames import slice_from_frame, transducer_through, transducer_to_probe
from drivers.imaging.sweep import Slice, Sweep

UNTIMED_SLICE_S = 1 / 30
"""Frames without timestamps are taken to be this far apart."""

logger = logging.getLogger(__name__)


def read_slices(path: Path, probe: Probe) -> list[Slice]:
    """The slices in file order. One whose picture or tracked pose is marked invalid is left out."""
    path = Path(path)
    sequence = read_vol(path, probe) if path.suffix.lower() == ".vol" else read_sequence(path)
    with naming(path):
        frames = sequence.pictures
        if _is_plain_volume(sequence):
            raise InputError("this is a plain volume, not a recording; give a Plus sequence file")
        probe = probe.model_copy(update={"image": sequence.image(probe.image)})
        slices = [_slice(frame, index, probe) for index, frame in frames.items()]
        return _posed(slices, list(frames.values()), probe)


def read_sweeps(path: Path, probe: Probe) -> list[Sweep]:
    """The usable sweeps. Without any, the reason is raised; otherwise reasons are logged."""
    outcomes = assemble(read_slices(path, probe), probe.motor)
    sweeps = [one for one in outcomes if isinstance(one, Sweep)]
    reasons = dict.fromkeys(one.reason for one in outcomes if isinstance(one, Refusal))
    if not sweeps:
        raise InputError(f"{path}: {next(iter(reasons))}")
    for reason in reasons:
        logger.warning("%s: part is left out, as %s", path, reason)
    return sweeps


def _is_plain_volume(sequence: Sequence) -> bool:
    """Plus saves a reconstructed volume as one frame, whose last axis is in space and no list."""
    if any(frame.fields for frame in sequence.frames[1:]):
        return False
    if (sequence.fields.get("Kinds") or sequence.fields.get("kinds", "")).count("domain") == 3:
        return len(sequence.frames) > 1
    return "UltrasoundImageOrientation" not in sequence.fields and not sequence.frames[0].fields


def _slice(frame: Frame, index: int, probe: Probe) -> Slice:
    time_s, angle_deg = frame.number("Timestamp"), frame.number("MotorAngleDeg")
    time_s = index * UNTIMED_SLICE_S if time_s is None else time_s
    volume_index = frame.number("VolumeIndex") or 0
    if not math.isfinite(time_s + volume_index):
        raise InputError(f"frame {index} has no finite Timestamp or VolumeIndex; record it again")
    if probe.scan_converted:
        _require_same_pixels(frame, probe.scan_converted)
    return slice_from_frame(
        frame.pixels,
        probe,
        time_s=time_s,
        timestamp_s=time_s,
        motor_angle_deg=math.nan if angle_deg is None else angle_deg,
        volume_index=int(volume_index),
        frequency_hz=frame.number("SamplingFrequencyHz"),
    )


def _require_same_pixels(frame: Frame, raster: ScanConverted) -> None:
    """Plus's Porta source records its pixels' size and origin, which change with the depth."""
    recorded = frame.transform("Image", "Transducer")
    if recorded is None or "MotorAngleDeg" not in frame.fields:
        return
    pixel_mm = np.linalg.norm(recorded[:3, :2], axis=0)
    face = -recorded[:2, 3] / pixel_mm
    stated_face = raster.face(frame.pixels.shape[1])
    if not np.allclose(pixel_mm, raster.pixel_mm, rtol=0.002) or np.any(
        abs(face - stated_face) > 1
    ):
        raise InputError(
            f"it was recorded with pixel_mm = {pixel_mm.round(5).tolist()} and face_pixel = "
            f"{face.round(1).tolist()}; put these in the profile's [scan_converted]"
        )


def _is_tracked(frame: str, names: set[str]) -> bool:
    return any(f"{frame}To{other}Transform" in names for other in ("Probe", "Tracker", "Reference"))


def _posed(slices: list[Slice], frames: list[Frame], probe: Probe) -> list[Slice]:
    names = {name for frame in frames for name in frame.fields if name.endswith("Transform")}
    reference = "Reference" if any("Reference" in name for name in names) else "Tracker"
    shape = frames[0].pixels.shape
    if probe.image_to_probe and any("Probe" in name for name in names):
        marker, mount = "Probe", transducer_to_probe(probe, shape)
    elif _is_tracked("Transducer", names):
        marker, mount = "Transducer", np.eye(4)
    elif probe.scan_converted and not probe.motor and _is_tracked("Image", names):
        marker, mount = "Image", None
    else:
        return slices

    def placed(pose: Matrix) -> Matrix:
        return transducer_through(pose, probe, shape) if mount is None else pose @ mount

    posed = [
        replace(one, transducer_to_reference=placed(pose))
        for one, frame in zip(slices, frames, strict=True)
        if (pose := frame.transform(marker, reference)) is not None
    ]
    if not posed:
        raise InputError(
            f"no frame has a valid {marker}To{reference}; record with the markers in view"
        )
    return posed


def write_sweeps(path: Path, slices: Iterable[Slice]) -> None:
    """Write B-mode scanlines as a Plus sequence, `.igs.mha`, with their poses if tracked."""
    slices = list(slices)
    tracked = any(not np.array_equal(one.transducer_to_reference, np.eye(4)) for one in slices)
    frames = [Frame(one.echoes, frame_fields(one, tracked=tracked)) for one in slices]
    fields = {"UltrasoundImageOrientation": "FM", "UltrasoundImageType": "BRIGHTNESS"}
    write_sequence(Path(path), Sequence(frames, fields))


def frame_fields(one: Slice, *, tracked: bool = False) -> dict[str, str]:
    return {
        "MotorAngleDeg": repr(float(one.motor_angle_deg)),
        "VolumeIndex": str(one.volume_index),
        "Timestamp": repr(float(one.timestamp_s)),
        "ImageStatus": "OK",
    } | (transform_fields("TransducerToReference", one.transducer_to_reference) if tracked else {})


def transform_fields(name: str, matrix: Matrix) -> dict[str, str]:
    text = " ".join(f"{value:.10g}" for value in matrix.flat)
    return {f"{name}Transform": text, f"{name}TransformStatus": "OK"}
