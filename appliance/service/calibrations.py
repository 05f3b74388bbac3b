"""Loads the calibrations that the configuration names, and refuses those that no longer hold."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from appliance.service.tracker_config import TrackerTable
from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.geometry import ScanGeometry
from calibration.probe import Probe
from calibration.records import (
    CameraRecord,
    NWireRecord,
    PivotRecord,
    Record,
    Setup,
    SphereRecord,
    TemporalRecord,
)
from calibration.transforms import translation
from drivers.files.access import naming
from drivers.files.calibration import read_record
from drivers.imaging.frames import transducer_to_probe

PIXEL_TOLERANCE = 0.08
"""A calibration's pixels differ from the scanner's by up to 6%; a step of depth, by 10% or more."""
_PLACES_NO_SAMPLE: dict[str, bool | set[str]] = {
    "name": True,
    "image_to_probe": True,
    "image": {"white_level", "dynamic_range_db", "blank_samples"},
}


class Calibrations:
    def __init__(self, paths: Sequence[Path], probe: Probe, tracker: TrackerTable | None) -> None:
        self.lag_s = (tracker.lag_ms or 0) / 1000 if tracker else 0.0
        self.camera_to_marker: Matrix | None = None
        self.tip_to_stylus: Matrix | None = None
        self.phantom_to_reference: Matrix | None = None
        self._probe, self._tracker = probe, tracker
        given = tracker.transducer_to_probe if tracker else None
        self._mount = None if given is None else np.array(given)
        self._geometries: dict[Path, ScanGeometry] = {}
        self._sizes: dict[Path, tuple[int, int]] = {}
        kinds: set[str] = set()
        for path in paths:
            record = read_record(path)
            with naming(path):
                if record.kind in kinds:
                    raise InputError(f"this is a second {record.kind} calibration; list only one")
                kinds.add(record.kind)
                self._take(record, path)
        if tracker:
            self._require_enough(tracker)

    def mismatch(self, geometry: ScanGeometry, frame_shape: tuple[int, ...]) -> str | None:
        """Why pictures like these may not be used, if they may not."""
        for path, calibrated in self._geometries.items():
            if not np.allclose(geometry, calibrated, rtol=1e-4):
                return _changed(path, _words(geometry), _words(calibrated))
        for path, size in self._sizes.items():
            orientation = self._probe.image.orientation or "MF"
            now = frame_shape if orientation[0] in "FN" else frame_shape[::-1]
            if now != size:
                return _changed(path, *("{} by {} pixels".format(*one) for one in (now, size)))
        return None

    def transducer_to_probe(self, frame_shape: tuple[int, ...]) -> Matrix:
        return transducer_to_probe(self._probe, frame_shape) if self._mount is None else self._mount

    def _take(self, record: Record, path: Path) -> None:
        if isinstance(record, SphereRecord):
            if not record.passed:
                raise InputError("this check of scale failed; correct the profile and repeat it")
            self._hold_to(record.setup, path)
        elif self._tracker is None:
            raise InputError(f"a {record.kind} calibration needs a tracker; add a [tracker] table")
        elif isinstance(record, NWireRecord):
            self._take_wires(record, path)
        elif isinstance(record, TemporalRecord):
            if self._tracker.lag_ms is not None:
                raise InputError("tracker.lag_ms is also set; remove one")
            self.lag_s = record.lag_ms / 1000
        elif isinstance(record, CameraRecord):
            self.camera_to_marker = np.array(record.camera_to_marker)
        elif isinstance(record, PivotRecord):
            self.tip_to_stylus = translation(record.tip_mm)
        else:
            self.phantom_to_reference = np.array(record.phantom_to_reference)

    def _take_wires(self, record: NWireRecord, path: Path) -> None:
        probe = self._probe
        if self._mount is not None:
            raise InputError("tracker.transducer_to_probe is also set; remove one")
        if probe.scan_converted:
            self._sizes[path] = record.size_pixels
        if record.setup and record.transducer_to_probe:
            self._hold_to(record.setup, path)
            self._mount = np.array(record.transducer_to_probe)
            return
        raster = probe.scan_converted or probe.output
        if raster is None:
            raise InputError(
                "it is for scan-converted pictures, which the probe's profile does not describe; "
                "calibrate again with --probe"
            )
        size = (
            record.size_pixels
            if probe.scan_converted or not probe.output
            else probe.output.size_pixels
        )
        if size != record.size_pixels or not np.allclose(
            record.pixel_mm, raster.pixel_mm, rtol=PIXEL_TOLERANCE
        ):
            then, now = (
                "{} by {} pixels of {:.3f} by {:.3f} mm".format(*pixels, *pixel_mm)
                for pixels, pixel_mm in (
                    (record.size_pixels, record.pixel_mm),
                    (size, raster.pixel_mm),
                )
            )
            raise InputError(f"it is for {then}, but the profile has {now}; calibrate again")
        self._probe = probe.model_copy(update={"image_to_probe": record.image_to_probe})

    def _hold_to(self, setup: Setup, path: Path) -> None:
        then, now = (
            one.model_dump(exclude=_PLACES_NO_SAMPLE) for one in (setup.probe, self._probe)
        )
        if changed := [table for table in now if now[table] != then[table]]:
            raise InputError(
                f"it is for another probe: the profile's [{changed[0]}] differs; calibrate again"
            )
        self._geometries[path] = setup.geometry

    def _require_enough(self, tracker: TrackerTable) -> None:
        if self._mount is None and self._probe.image_to_probe is None:
            raise InputError(
                "a tracked probe must be calibrated; list an nwire file in calibrations, "
                "or set tracker.transducer_to_probe"
            )
        for tool, kind, loaded in (
            ("camera", "camera", self.camera_to_marker),
            ("stylus", "pivot", self.tip_to_stylus),
        ):
            if (tool in tracker.tools) != (loaded is not None):
                raise InputError(
                    f"tracker.{tool} and a {kind} file in calibrations go together; give both"
                )


def _words(geometry: ScanGeometry) -> str:
    return f"{geometry.lines} lines of {geometry.samples} samples, {geometry.depth_mm:.1f} mm deep"


def _changed(path: Path, now: str, then: str) -> str:
    return (
        f"the pictures have {now}, but {path.name} is for {then}; "
        "restore the scanner's settings, or calibrate again"
    )
