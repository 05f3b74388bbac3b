"""`sweepguide simulate tracker`."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.running import run_until_stopped
from drivers.files.calibration_recordings import read_track
from simulators.tracker import replayed, serve_on_pty, swaying_table, with_probe_hidden
from simulators.tracker_device import NdiDevice


def tracker(
    link: Annotated[Path | None, typer.Option(help="Also give the port this name.")] = None,
    passive: Annotated[
        bool, typer.Option("--passive", help="Be a Polaris, whose tools need ROM files.")
    ] = False,
    tools: Annotated[int, typer.Option(min=1, max=4, help="How many markers there are.")] = 2,
    sway_mm: Annotated[float, typer.Option(min=0, max=200, help="Move all the markers.")] = 20.0,
    replay: Annotated[Path | None, typer.Option(help="Take the probe's poses from here.")] = None,
    hide_after: Annotated[
        float, typer.Option(min=0, help="Hide the probe after this many seconds.")
    ] = math.inf,
    hide_for: Annotated[float, typer.Option(min=0, help="For this many.")] = math.inf,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
) -> None:
    """Be an NDI Aurora on a pseudo-terminal, with the probe in socket 1 and a reference in 2."""
    poses = replayed([read_track(replay, "Probe")]) if replay else swaying_table(sway_mm, tools)
    hidden_s = time.monotonic() + hide_after
    device = NdiDevice(
        with_probe_hidden(poses, hidden_s, hidden_s + hide_for), wired=0 if passive else tools
    )
    work = serve_on_pty(device, lambda path: print(f"listening on {path}", flush=True), link)
    run_until_stopped(work, seconds=seconds)
