"""A probe's profile: what must be known, beyond the pictures, to place their samples."""

import math
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from calibration.errors import InputError
from calibration.geometry import ScanGeometry

MAX_DEPTH_MM = 400.0
MAX_WIDTH_MM = 400.0
MAX_FAN_DEG = 220.0
MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ = 1e5, 1e9


class Table(BaseModel):
    """A table in a file that users type: unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _upper(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _in_plane_letters(code: object) -> object:
    """Plus adds a third letter, Ascending or Descending, that says nothing about one slice."""
    return code.strip().upper().rstrip("AD") if isinstance(code, str) else code


Orientation: TypeAlias = Annotated[
    Literal["FM", "FU", "NM", "NU", "MF", "MN", "UF", "UN"], BeforeValidator(_in_plane_letters)
]
"""Where columns rise, then where rows rise: Marked or Unmarked end, Far or Near."""
ImageType: TypeAlias = Annotated[
    Literal["BRIGHTNESS", "RF_REAL", "RF_IQ_LINE", "RF_I_LINE_Q_LINE"], BeforeValidator(_upper)
]
PixelSize: TypeAlias = Annotated[float, Field(ge=0.001, le=5)]
PixelCount: TypeAlias = Annotated[int, Field(ge=2, le=4096)]
Row: TypeAlias = tuple[float, float, float, float]


def _exactly_one(table: Table, first: str, second: str) -> None:
    if (getattr(table, first) is None) == (getattr(table, second) is None):
        raise ValueError(f"give either {first} or {second}")


def _in_millimetres(radius_mm: float) -> float:
    if 0 < radius_mm < 0.1:
        raise ValueError("this looks like metres, not millimetres")
    return radius_mm


Radius: TypeAlias = Annotated[float, Field(ge=0, le=200), AfterValidator(_in_millimetres)]


class ConvexArray(Table):
    kind: Literal["convex"] = "convex"
    radius_mm: Radius
    line_pitch_deg: float | None = Field(default=None, ge=0.03, le=5)
    span_deg: tuple[float, float] | None = None
    """The first line's angle and the last's, however many lie between: Plus's way."""

    @model_validator(mode="after")
    def _has_a_pitch(self) -> Self:
        _exactly_one(self, "line_pitch_deg", "span_deg")
        if self.span_deg and self.span_deg[0] >= self.span_deg[1]:
            raise ValueError("the first line's angle must be less than the last's")
        return self

    def pitch_and_centre(self, lines: int) -> tuple[float, float]:
        if self.span_deg is None:
            return math.radians(self.line_pitch_deg or 0), (lines - 1) / 2
        first_deg, last_deg = self.span_deg
        pitch_deg = (last_deg - first_deg) / (lines - 1)
        return math.radians(pitch_deg), -first_deg / pitch_deg


class LinearArray(Table):
    kind: Literal["linear"] = "linear"
    line_pitch_mm: float | None = Field(default=None, ge=0.005, le=5)
    width_mm: float | None = Field(default=None, gt=0, le=MAX_WIDTH_MM)
    """Shared among however many lines there are, the first at its edge: Plus's way."""

    @model_validator(mode="after")
    def _has_a_pitch(self) -> Self:
        _exactly_one(self, "line_pitch_mm", "width_mm")
        return self

    def pitch_and_centre(self, lines: int) -> tuple[float, float]:
        if self.width_mm is None:
            return self.line_pitch_mm or 0, (lines - 1) / 2
        return self.width_mm / lines, lines / 2


class Sampling(Table):
    frequency_hz: float | None = Field(default=None, ge=MIN_FREQUENCY_HZ, le=MAX_FREQUENCY_HZ)
    sound_speed_m_s: float = Field(default=1540, ge=1000, le=2000)
    depth_mm: float | None = Field(default=None, gt=0, le=MAX_DEPTH_MM)
    """The length of a line, however many samples it has: Plus's way."""

    @model_validator(mode="after")
    def _has_a_scale(self) -> Self:
        _exactly_one(self, "frequency_hz", "depth_mm")
        return self

    def sample_mm(self, samples: int, frequency_hz: float | None) -> float:
        frequency_hz = frequency_hz or self.frequency_hz
        if frequency_hz is None:
            return (self.depth_mm or 0) / samples
        return 1000 * self.sound_speed_m_s / (2 * frequency_hz)


class Motor(Table):
    radius_mm: Radius
    step_deg: float = Field(gt=0, le=10)
    frames: int = Field(ge=2, le=1024)
    continuous: bool


class Image(Table):
    """What a scanner's frames hold. OpenIGTLink does not say; a sequence file's header does."""

    orientation: Orientation | None = None
    """By default FM for scanlines, and MF once scan-converted."""
    type: ImageType = "BRIGHTNESS"
    white_level: float | None = Field(default=None, gt=0)
    dynamic_range_db: float = Field(default=70, ge=20, le=150)
    blank_samples: int = Field(default=0, ge=0)
    """This many RF samples at each end of a line are black, as in Plus's pictures."""


class Raster(Table):
    """A scan-converted picture in MF orientation."""

    pixel_mm: tuple[PixelSize, PixelSize]
    face_pixel: tuple[float, float] | None = None
    """Column and row of the centre of the array face; by default the middle of the top row."""

    def face(self, columns: int) -> tuple[float, float]:
        return self.face_pixel or ((columns - 1) / 2, 0.0)


class ScanConverted(Raster):
    """The pictures that a scanner sends in place of scanlines."""

    lines: int = Field(default=128, ge=2, le=1024)
    """How many scanlines made the picture, which fixes the width of a fan."""
    crop_pixels: tuple[int, int, PixelCount, PixelCount] | None = None
    """First column, first row, width and height of the part that holds echoes."""


class Output(Raster):
    """The pictures that we make from scanlines."""

    size_pixels: tuple[PixelCount, PixelCount]
    interpolation: Literal["bilinear", "nearest"] = "bilinear"


class Probe(Table):
    version: Literal[1] = 1
    name: str = ""
    array: Annotated[ConvexArray | LinearArray, Field(discriminator="kind")] | None = None
    sampling: Sampling | None = None
    motor: Motor | None = None
    image: Image = Image()
    scan_converted: ScanConverted | None = None
    output: Output | None = None
    image_to_probe: tuple[Row, Row, Row, Row] | None = None
    """Scan-converted MF pixels to the tracker's marker, for sequence files with its poses."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.scan_converted and not (self.array and self.sampling):
            raise ValueError("a probe that sends scanlines needs [array] and [sampling]")
        if self.scan_converted and self.image.type != "BRIGHTNESS":
            raise ValueError("scan-converted pictures cannot be RF")
        if self.image_to_probe and not (self.scan_converted or self.output):
            raise ValueError("image_to_probe needs the pixels of [scan_converted] or [output]")
        return self

    def geometry(
        self, lines: int, samples: int, *, frequency_hz: float | None = None
    ) -> ScanGeometry:
        """The geometry of scanlines of this size; a scanner's own frequency overrides ours."""
        if self.sampling is None:
            raise InputError("the probe's profile has no [sampling], so it cannot place scanlines")
        if min(lines, samples) < 2:
            raise InputError(f"{lines} lines of {samples} samples are too few; check the scanner")
        if frequency_hz is not None and not MIN_FREQUENCY_HZ <= frequency_hz <= MAX_FREQUENCY_HZ:
            raise InputError(f"the sampling frequency is {frequency_hz:g} Hz; check the scanner")
        return self.geometry_at(lines, samples, self.sampling.sample_mm(samples, frequency_hz))

    def geometry_at(self, lines: int, samples: int, sample_mm: float) -> ScanGeometry:
        array = self.array
        if array is None:
            raise InputError("the probe's profile has no [array], so it cannot place scanlines")
        line_pitch, centre_line = array.pitch_and_centre(lines)
        geometry = ScanGeometry(
            lines=int(lines),
            samples=int(samples),
            sample_mm=sample_mm,
            convex=array.kind == "convex",
            array_radius_mm=array.radius_mm if array.kind == "convex" else 0.0,
            line_pitch=line_pitch,
            centre_line=centre_line,
            motor_radius_mm=self.motor.radius_mm if self.motor else 0.0,
        )
        if geometry.depth_mm > MAX_DEPTH_MM:
            raise InputError(
                f"{lines} lines of {samples} samples would be {geometry.depth_mm:.0f} mm deep; "
                "check the probe's sampling frequency and image orientation"
            )
        width = math.degrees(line_pitch) if geometry.convex else line_pitch
        if width * (lines - 1) > (MAX_FAN_DEG if geometry.convex else MAX_WIDTH_MM):
            raise InputError(
                f"{lines} lines would span {width * (lines - 1):.0f} "
                f"{'degrees' if geometry.convex else 'mm'}; check the probe's line pitch and image "
                "orientation, and whether the frames are already scan-converted"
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
