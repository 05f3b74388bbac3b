"""A tracker on a pseudo-terminal, and the scenes that it can watch."""

import asyncio
import os
import time
import tty
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from calibration.arrays import Floats, Matrix
from calibration.motion import MAX_POSE_GAP_S, poses_at
from calibration.transforms import rigid_motion
from drivers.files.access import naming
from simulators.tracker_device import NdiDevice, Poses

RANGE_MM = 300.0
SWAY_PERIOD_S = 5.0


async def serve_on_pty(
    device: NdiDevice, on_ready: Callable[[Path], object], link: Path | None = None
) -> None:
    """Answer until cancelled, which unplugs it. `link` is a name that stays the same."""
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        ours, path = _open_pty(stack, link)

        def answer() -> None:
            with suppress(BlockingIOError):
                os.write(ours, device.feed(os.read(ours, 1024), time.monotonic()))

        loop.add_reader(ours, answer)
        stack.callback(loop.remove_reader, ours)
        on_ready(path)
        await loop.create_future()


def _open_pty(stack: ExitStack, link: Path | None) -> tuple[int, Path]:
    # Holding the client's end open too keeps ours alive between clients.
    ours, theirs = os.openpty()
    stack.callback(os.close, ours)
    stack.callback(os.close, theirs)
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    path = Path(os.ttyname(theirs))
    if link:
        with naming(link):
            link.symlink_to(path)
        stack.callback(link.unlink, missing_ok=True)
    return ours, link or path


def swaying_table(sway_mm: float, tools: int) -> Poses:
    """Markers that coincide and move as one, so that a probe stays still in Reference."""

    def poses(time_s: float) -> list[Matrix]:
        swing = sway_mm * np.sin(2 * np.pi * time_s / SWAY_PERIOD_S)
        turn_rad = np.array([0, swing / 300, 0])
        return [
            rigid_motion(turn_rad, np.array([swing, 0, -RANGE_MM]), centre_mm=np.zeros(3))
        ] * tools

    return poses


def replayed(tracks: Sequence[tuple[Floats, Floats]]) -> Poses:
    """Each tool's recorded times and poses, in a loop; out of sight where the record has gaps."""
    first_s = min(times_s[0] for times_s, _ in tracks)
    length_s = max(times_s[-1] for times_s, _ in tracks) - first_s + MAX_POSE_GAP_S

    def poses(time_s: float) -> list[Matrix | None]:
        then_s = np.array([first_s + time_s % length_s])
        return [
            poses_at(then_s, times_s, samples)[0]
            if np.abs(times_s - then_s).min() <= MAX_POSE_GAP_S / 2
            else None
            for times_s, samples in tracks
        ]

    return poses


def with_probe_hidden(poses: Poses, start_s: float, stop_s: float) -> Poses:
    def hiding(time_s: float) -> Sequence[Matrix | None]:
        seen = poses(time_s)
        return [None, *seen[1:]] if start_s <= time_s < stop_s else seen

    return hiding
