"""Ultrasonix `.vol` files (Bartlett 2011, appendix A), read as the sequence that they imply."""

import math
import struct
from pathlib import Path

import numpy as np

from calibration.errors import InputError
from calibration.probe import Motor, Probe
from drivers.files.access import naming, require_file
from drivers.files.sequence import MAX_FRAMES, MAX_PIXEL_BYTES, Frame, Sequence

_HEADER = struct.Struct("<7i")
_SCANLINES, _SCAN_CONVERTED, _RF = range(3)


def read_vol(path: Path, probe: Probe) -> Sequence:
    with naming(path):
        require_file(path, max_bytes=MAX_PIXEL_BYTES)
        with path.open("rb") as stream:
            header = stream.read(_HEADER.size).ljust(_HEADER.size, b"\xff")
        kind, volumes, frames, width, height, sample_size, _ = _HEADER.unpack(header)
        counts = volumes, frames, width, height
        if kind not in range(3) or min(counts) < 1 or sample_size not in (1, 2, 8, 16):
            raise InputError("this has no Ultrasonix .vol header; check the file")
        sample_bytes = sample_size // 8 or sample_size
        size = _HEADER.size + math.prod(counts) * sample_bytes
        if size != (actual := path.stat().st_size):
            raise InputError(f"its header implies {size} bytes, not {actual}; copy it again")
        if volumes * frames > MAX_FRAMES:
            raise InputError(f"it has over {MAX_FRAMES} frames; record in shorter parts")
        motor = _matching_motor(probe, frames, scan_converted=kind == _SCAN_CONVERTED)
        data = path.read_bytes()
    dtype = f"<{'i' if kind == _RF else 'u'}{sample_bytes}"
    shape = (height, width) if kind == _SCAN_CONVERTED else (width, height)
    pixels = np.frombuffer(data, dtype, offset=_HEADER.size).reshape(-1, *shape)
    fields = {"UltrasoundImageType": "RF_REAL" if kind == _RF else "BRIGHTNESS"}
    return Sequence([Frame(one, _fields(n, motor)) for n, one in enumerate(pixels)], fields)


def _matching_motor(probe: Probe, frames: int, *, scan_converted: bool) -> Motor:
    """The header's angle has no known unit, so the profile must describe this very sweep."""
    if probe.motor is None or probe.motor.frames != frames:
        raise InputError(
            f"it has {frames} frames a sweep and no angles; "
            f"give a profile whose [motor] has frames = {frames} and the step_deg that was used"
        )
    if scan_converted != (probe.scan_converted is not None):
        raise InputError(
            f"it holds {'pictures' if scan_converted else 'scanlines'}; "
            f"give a profile {'with' if scan_converted else 'without'} [scan_converted]"
        )
    return probe.motor


def _fields(index: int, motor: Motor) -> dict[str, str]:
    """Frames are in the order taken: the motor rises in even sweeps and falls in odd ones."""
    volume, frame = divmod(index, motor.frames)
    angle_deg = (frame - (motor.frames - 1) / 2) * motor.step_deg * (-1) ** volume
    return {"MotorAngleDeg": repr(angle_deg), "VolumeIndex": str(volume)}
