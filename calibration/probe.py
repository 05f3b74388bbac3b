"""A probe's profile: what must be known, beyond the pictures, to place their samples."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from calibration.errors import InputError
from calibration.geometry import ScanGeometry

MAX_DEPTH_MM = 400.0


class Table(BaseModel):
    """A table in a file that users type: unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ConvexArray(Table):
    kind: Literal["convex"] = "convex"
    radius_mm: float = Field(ge=0, le=200)
    line_pitch_deg: float = Field(gt=0, le=5)


class LinearArray(Table):
    kind: Literal["linear"] = "linear"
    line_pitch_mm: float = Field(gt=0, le=5)


class Sampling(Table):
    frequency_hz: float = Field(ge=1e5, le=1e9)
    sound_speed_m_s: float = Field(default=1540, ge=1000, le=2000)


class Motor(Table):
    radius_mm: float = Field(ge=0, le=200)
    step_deg: float = Field(gt=0, le=10)
    frames: int = Field(ge=2, le=1024)
    continuous: bool


class Probe(Table):
    name: str = ""
    array: Annotated[ConvexArray | LinearArray, Field(discriminator="kind")]
    sampling: Sampling
    motor: Motor | None = None

    def geometry(
        self, lines: int, samples: int, *, frequency_hz: float | None = None
    ) -> ScanGeometry:
        """The geometry of a slice of this size; a scanner's own frequency overrides ours."""
        frequency_hz = self.sampling.frequency_hz if frequency_hz is None else frequency_hz
        array = self.array
        geometry = ScanGeometry(
            lines=int(lines),
            samples=int(samples),
            sample_mm=1000 * self.sampling.sound_speed_m_s / (2 * frequency_hz),
            convex=array.kind == "convex",
            array_radius_mm=array.radius_mm if array.kind == "convex" else 0.0,
            line_pitch=(
                math.radians(array.line_pitch_deg)
                if array.kind == "convex"
                else array.line_pitch_mm
            ),
            centre_line=(lines - 1) / 2,
            motor_radius_mm=self.motor.radius_mm if self.motor else 0.0,
        )
        if min(lines, samples) < 2 or not 0 < geometry.depth_mm <= MAX_DEPTH_MM:
            raise InputError(
                f"{lines} lines of {samples} samples at {frequency_hz:g} Hz would be "
                f"{geometry.depth_mm:.0f} mm deep; check the probe's sampling frequency"
            )
        return geometry


BUILT_IN_PROBES = {
    "4dc7": Probe(
        name="Ultrasonix 4DC7-3/40",
        array=ConvexArray(radius_mm=39.8, line_pitch_deg=0.60877),
        sampling=Sampling(frequency_hz=2.5e6),
        motor=Motor(radius_mm=27.25, step_deg=0.7317, frames=80, continuous=True),
    )
}
