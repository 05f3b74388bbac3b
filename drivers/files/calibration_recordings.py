"""Takes what calibrations need, pictures and poses, from Plus sequence files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from calibration.arrays import Floats, Grey, Ints, Matrix
from calibration.errors import InputError
from calibration.probe import Image
from calibration.transforms import is_rigid
from drivers.files.access import naming
from drivers.files.sequence import Frame, Sequence, read_sequence
from drivers.imaging.brightness import grey_levels
from drivers.imaging.frames import oriented

TRACKER_ROUNDING = 0.02
"""Some trackers report rotations to only three or four digits."""


def mf_pictures(sequence: Sequence) -> list[Grey]:
    """One for each of the sequence's `pictures`."""
    image = sequence.image(Image())
    if image.type != "BRIGHTNESS":
        raise InputError("it holds RF; record B-mode pictures")
    assert image.white_level
    frames = (frame.pixels for frame in sequence.pictures.values())
    return [
        oriented(grey_levels(one, image.white_level), image.orientation or "MF").T for one in frames
    ]


def reference_frame(frames: Iterable[Frame]) -> str:
    """If no reference marker is ever seen, the tracker itself is the reference."""
    seen = any(
        frame.fields.get(f"{name}Status", "OK").upper() == "OK"
        for frame in frames
        for name in frame.fields
        if "Reference" in name and name.endswith("Transform")
    )
    return "Reference" if seen else "Tracker"


def poses_of(
    frames: list[Frame], from_frame: str, to_frame: str, fixed: Mapping[str, str] | None = None
) -> dict[int, Matrix]:
    """The valid poses by frame number. `fixed` transforms replace recorded ones of their name."""
    fixed = fixed or {}
    poses = {
        number: pose
        for number, frame in enumerate(frames)
        if (pose := Frame(frame.pixels, {**frame.fields, **fixed}).transform(from_frame, to_frame))
        is not None
    }
    if not poses:
        names = {name for frame in frames for name in (*frame.fields, *fixed)}
        known = sorted(
            name.removesuffix("Transform") for name in names if name.endswith("Transform")
        )
        raise InputError(
            f"no frame has valid transforms that lead from {from_frame} to {to_frame} (there are "
            f"{', '.join(known) or 'none'}); check the names, and record with the markers in view"
        )
    if not is_rigid(next(iter(poses.values())), tolerance=TRACKER_ROUNDING):
        raise InputError(f"{from_frame}To{to_frame} is not a rotation and a shift; check its parts")
    return poses


def rising_times_s(frames: list[Frame]) -> tuple[Floats, Ints]:
    """The distinct timestamps in order, and the number of a frame for each."""
    times_s = np.array([frame.number("Timestamp") for frame in frames], dtype=float)
    if not np.isfinite(times_s).all():
        raise InputError("a frame has no Timestamp; record it again with Plus")
    return np.unique(times_s, return_index=True)


def read_track(
    path: Path, tool: str, fixed: Mapping[str, str] | None = None
) -> tuple[Floats, Floats]:
    """A tool's valid poses in Reference, after their times, in time order."""
    frames = read_sequence(path).frames
    with naming(path):
        poses = poses_of(frames, tool, reference_frame(frames), fixed)
        times_s, order = rising_times_s([frames[number] for number in poses])
    return times_s, np.array(list(poses.values()))[order]
