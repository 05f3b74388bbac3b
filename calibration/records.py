"""What each calibration saves."""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import AfterValidator, AwareDatetime, Field

from calibration.arrays import Matrix
from calibration.geometry import ScanGeometry
from calibration.motion import MAX_LAG_S
from calibration.probe import PixelCount, Probe, Row, Table
from calibration.transforms import is_rigid

Rows: TypeAlias = tuple[Row, Row, Row, Row]
Triple: TypeAlias = tuple[float, float, float]
Length: TypeAlias = Annotated[float, Field(ge=0)]


def _rigid(rows: Rows) -> Rows:
    if not is_rigid(np.array(rows)):
        raise ValueError("this is not a rotation and a shift, in rows, to four decimals")
    return rows


RigidRows: TypeAlias = Annotated[Rows, AfterValidator(_rigid)]
LagMs: TypeAlias = Annotated[float, Field(ge=-1000 * MAX_LAG_S, le=1000 * MAX_LAG_S)]


def rows_of(matrix: Matrix) -> Rows:
    first, second, third, last = map(tuple, matrix.tolist())
    return first, second, third, last


class Setup(Table):
    """The probe and pictures for which a calibration holds."""

    probe: Probe
    geometry: ScanGeometry


class _Record(Table):
    version: Literal[1] = 1
    date: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class SphereRecord(_Record):
    kind: Literal["sphere"] = "sphere"
    diameter_mm: Length
    measured_mm: Triple
    error_mm: Length
    passed: bool
    centre_mm: Triple
    setup: Setup


class PivotRecord(_Record):
    kind: Literal["pivot"] = "pivot"
    tip_mm: Triple
    error_mm: Length
    poses: int


class LandmarksRecord(_Record):
    kind: Literal["landmarks"] = "landmarks"
    phantom_to_reference: RigidRows
    error_mm: Length


class NWireRecord(_Record):
    kind: Literal["nwire"] = "nwire"
    image_to_probe: Rows
    validation_error_mm: Length
    calibration_error_mm: Length
    residual_lag_ms: float
    pixel_mm: tuple[Length, Length]
    size_pixels: tuple[PixelCount, PixelCount]
    pictures: tuple[int, int]
    """How many showed every wire, in the calibration and the validation recording."""
    setup: Setup | None = None
    transducer_to_probe: Rows | None = None
    """With `setup`, when the probe's profile was given."""


class TemporalRecord(_Record):
    kind: Literal["temporal"] = "temporal"
    lag_ms: LagMs
    uncertainty_ms: Length
    error_mm: Length


class CameraRecord(_Record):
    kind: Literal["camera"] = "camera"
    camera_to_marker: RigidRows
    error_mm: Length
    views: int


Record: TypeAlias = (
    SphereRecord | PivotRecord | LandmarksRecord | NWireRecord | TemporalRecord | CameraRecord
)
