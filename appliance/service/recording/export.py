"""Writes a recording's sweeps and plan as files that `register` and Plus read."""

from pathlib import Path

import tomli_w

from appliance.service.recording.reader import Recording
from calibration.errors import InputError
from calibration.geometry import ScanGeometry
from calibration.probe import Probe, Sampling
from drivers.files.access import naming
from drivers.files.sequence import Frame, Sequence, write_sequence
from drivers.files.surfaces import write_surfaces
from drivers.files.sweeps import write_sweeps
from drivers.igtl.codec import decode
from drivers.igtl.framing import Fault, Packet
from drivers.imaging.sweep import Sweep

RAW_FRAMES_A_FILE = 80
SOUND_SPEED_M_S = 1540.0


def export(recording: Recording, folder: Path) -> int:
    """Fill a new or empty folder, and count the sweeps. Each depth setting gets a profile."""
    with naming(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError("it already holds files; give a new or empty folder")
    write_surfaces(folder / "plan", recording.case.plan.structures)
    profiles: list[Probe] = []
    raw, sweeps = _RawFiles(folder, recording.probe), 0
    for entry in recording.entries():
        if isinstance(entry, Packet):
            raw.add(entry)
        elif isinstance(entry, Sweep):
            sweeps += 1
            profile = scanline_profile(recording.probe, entry.geometry)
            if profile not in profiles:
                profiles.append(profile)
                _write_profile(folder / f"probe{_setting(len(profiles) - 1)}.toml", profile)
            name = f"sweep-{sweeps:05d}{_setting(profiles.index(profile))}.igs.mha"
            write_sweeps(folder / name, sorted(entry.slices, key=lambda one: one.time_s))
    raw.flush()
    return sweeps


def scanline_profile(probe: Probe, geometry: ScanGeometry) -> Probe:
    """Describes the recorded scanlines, which are B-mode FM whatever the scanner sent."""
    if abs(geometry.first_sample_mm) > geometry.sample_mm or probe.array is None:
        raise InputError(
            "its pictures are not scanlines from the probe's face; "
            "give the scanner's profile an [array] before recording"
        )
    frequency_hz = 1000 * SOUND_SPEED_M_S / (2 * geometry.sample_mm)
    sampling = Sampling(frequency_hz=frequency_hz, sound_speed_m_s=SOUND_SPEED_M_S)
    return Probe(name=probe.name, array=probe.array, sampling=sampling, motor=probe.motor)


def _setting(index: int) -> str:
    return f"-setting{index + 1}" if index else ""


def _write_profile(path: Path, probe: Probe) -> None:
    with naming(path):
        path.write_text(tomli_w.dumps(probe.model_dump(exclude_none=True)), encoding="utf-8")


class _RawFiles:
    """The IMAGEs as they came, to be read with the scanner's own profile."""

    def __init__(self, folder: Path, probe: Probe) -> None:
        self._folder, self._probe = folder, probe
        self._frames: list[Frame] = []
        self._files = 0

    def add(self, image: Packet) -> None:
        frames = self._frames_of(image)
        if frames and self._frames and _kind(frames[0]) != _kind(self._frames[0]):
            self.flush()
        self._frames += frames
        if len(self._frames) >= (
            self._probe.motor.frames if self._probe.motor else RAW_FRAMES_A_FILE
        ):
            self.flush()

    def flush(self) -> None:
        if not self._frames:
            return
        self._files += 1
        _write_profile(self._folder / "probe-raw.toml", self._probe)
        fields = {"UltrasoundImageType": self._probe.image.type}
        write_sequence(
            self._folder / f"raw-{self._files:05d}.igs.mha", Sequence(self._frames, fields)
        )
        self._frames = []

    def _frames_of(self, image: Packet) -> list[Frame]:
        message, motor = decode(image), self._probe.motor
        if isinstance(message, Fault):
            return []
        kept = ("MotorAngleDeg", "VolumeIndex", "SamplingFrequencyHz")
        fields = {key: message.metadata[key].strip() for key in kept if key in message.metadata}
        if len(message.image) == 1 or motor is None:
            return [Frame(message.image[0], fields | {"Timestamp": repr(image.timestamp_s)})]
        middle = (len(message.image) - 1) / 2
        return [
            Frame(pixels, fields | {"MotorAngleDeg": repr((n - middle) * motor.step_deg)})
            for n, pixels in enumerate(message.image)
        ]


def _kind(frame: Frame) -> object:
    return frame.pixels.shape, frame.pixels.dtype, frame.fields.get("VolumeIndex")
