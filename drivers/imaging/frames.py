"""The one place where a scanner's frame, from a file or a socket, becomes B-mode scanlines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibration.arrays import Grey, Matrix
from calibration.errors import InputError
from calibration.geometry import ScanGeometry
from calibration.probe import Orientation, Probe
from calibration.transforms import compose, unit
from drivers.imaging.brightness import echo_power, grey_levels, log_compress, white_level
from drivers.imaging.pictures import scanlines_of
from drivers.imaging.sweep import Slice

MAX_FRAME_SAMPLES = 16_000_000
MAX_DETECTED_SAMPLE_MM = 0.1
"""An envelope is averaged down to about this, still several samples to a pulse."""


def slice_from_frame(
    frame: NDArray[Any],
    probe: Probe,
    *,
    time_s: float,
    timestamp_s: float,
    motor_angle_deg: float = 0.0,
    volume_index: int = 0,
    frequency_hz: float | None = None,
) -> Slice:
    """`frame` is rows by columns as it came. A missing motor angle is NaN."""
    if frame.ndim != 2 or min(frame.shape) < 2 or frame.size > MAX_FRAME_SAMPLES:
        raise InputError(
            f"a frame of shape {frame.shape} is no slice; check what the scanner sends"
        )
    if frame.dtype.kind == "f" and not np.isfinite(frame).all():
        raise InputError("a frame has samples that are not numbers; check what the scanner sends")
    rows = oriented(frame, _orientation(probe))
    white = probe.image.white_level or white_level([frame], probe.image.type)
    if probe.image.type != "BRIGHTNESS":
        echoes, geometry = _detected(rows, probe, white, frequency_hz)
    elif probe.scan_converted:
        echoes, geometry = scanlines_of(grey_levels(rows, white), probe, probe.scan_converted)
    elif probe.output and rows.shape == probe.output.size_pixels:
        raise InputError(
            "its frames are the size of the probe's output, so they are already scan-converted; "
            "give scanlines, or a profile with [scan_converted]"
        )
    else:
        geometry = probe.geometry(*rows.shape, frequency_hz=frequency_hz)
        echoes = grey_levels(rows, white)
    # Kernels are compiled apart for read-only arrays.
    echoes = np.require(echoes, requirements=("C", "W"))
    angle_deg = motor_angle_deg if probe.motor else 0.0
    return Slice(echoes, geometry, time_s, timestamp_s, angle_deg, volume_index)


def oriented(frame: NDArray[Any], orientation: Orientation) -> NDArray[Any]:
    """The frame as FM: rows rise toward the mark and columns with depth."""
    rows = frame if orientation[0] in "FN" else frame.T
    return rows[:: -1 if "U" in orientation else 1, :: -1 if "N" in orientation else 1]


def _orientation(probe: Probe) -> Orientation:
    return probe.image.orientation or ("MF" if probe.scan_converted else "FM")


def _detected(
    rf: NDArray[Any], probe: Probe, white: float, frequency_hz: float | None
) -> tuple[Grey, ScanGeometry]:
    power = echo_power(rf, probe.image.type)
    lines, samples = power.shape
    if blank := probe.image.blank_samples:
        power[:, : blank + 1] = power[:, -blank:] = 0
    fine = probe.geometry(lines, samples, frequency_hz=frequency_hz)
    # Pictures that are to match Plus's are made from every sample.
    run = 1 if probe.output else int(MAX_DETECTED_SAMPLE_MM / fine.sample_mm)
    run = max(1, min(run, samples // 2))
    geometry = fine._replace(
        samples=samples // run,
        sample_mm=fine.sample_mm * run,
        first_sample_mm=fine.sample_mm * (run - 1) / 2,
    )
    runs = power[:, : geometry.samples * run].reshape(lines, -1, run)
    mean_power = np.einsum("lsr->ls", runs) / np.float32(run)
    range_db = probe.image.dynamic_range_db
    return log_compress(mean_power, white=white, dynamic_range_db=range_db), geometry


def transducer_to_probe(probe: Probe, frame_shape: tuple[int, ...]) -> Matrix:
    return transducer_through(np.array(probe.image_to_probe), probe, frame_shape)


def transducer_through(
    image_to_frame: Matrix, probe: Probe, frame_shape: tuple[int, ...]
) -> Matrix:
    """A transform of MF pixels, as one of millimetres. Any skew that Plus fitted is kept."""
    if probe.scan_converted:
        raster = probe.scan_converted
        face = raster.face(len(oriented(np.empty(frame_shape, np.uint8), _orientation(probe))))
        pixel_mm = raster.pixel_mm
    else:
        assert probe.output, "a profile with image_to_probe has one or the other"
        face, pixel_mm = probe.output.face(probe.output.size_pixels[0]), probe.output.pixel_mm
    across, down = (image_to_frame[:3, :2] / pixel_mm).T
    normal = np.cross(across, down)
    if np.linalg.norm(normal) < 0.5:
        raise InputError("the Image transform does not fit the probe's pixel size; calibrate")
    origin_mm = (image_to_frame @ [*face, 0, 1])[:3]
    return compose(np.column_stack([across, down, unit(normal)]), origin_mm)
