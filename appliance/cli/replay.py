"""`sweepguide replay`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import JsonOption, new_app, print_json
from appliance.cli.register import result_fields, result_text
from appliance.cli.running import run_until_stopped
from appliance.guidance.kidney.registration import Registration
from appliance.guidance.kidney.warm_up import warm_up
from appliance.guidance.report import State
from appliance.service.recording.export import export, scanline_profile
from appliance.service.recording.reader import Recording
from appliance.service.recording.replay import Outcome, Replay
from appliance.service.web_config import LOOPBACK
from calibration.errors import InputError
from calibration.probe import Image
from drivers.files.access import naming
from drivers.imaging.sweep import Slice, Sweep
from simulators.scanner import SLICES_PER_S, Frame, ScannerSimulator

app = new_app()


@app.command()
def replay(
    path: Annotated[Path, typer.Argument(metavar="RECORDING", help="A case's .mcap file.")],
    folder: Annotated[
        Path | None, typer.Option("--export", help="Write its sweeps and plan to this new folder.")
    ] = None,
    scanner_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Send its pictures as a scanner would.")
    ] = None,
    rate: Annotated[float, typer.Option(min=0.1, help="Slices a second to send.")] = SLICES_PER_S,
    as_json: JsonOption = False,
) -> None:
    """Compute a recorded case's results again, or export or send its pictures."""
    recording = Recording(path)
    if folder:
        sweeps = export(recording, folder)
        typer.echo(
            f"{folder}: {sweeps} sweeps and the {recording.case.side} kidney's plan", err=as_json
        )
    if scanner_port is not None:
        _send(recording, scanner_port, rate)
    if not folder and scanner_port is None:
        _recompute(recording, as_json=as_json)
    if recording.cut_short:
        typer.echo(f"{path}: it was never closed, and was read as far as it goes", err=True)


def _recompute(recording: Recording, *, as_json: bool) -> None:
    with naming(recording.path):
        again = Replay(recording)
    warm_up(recording.case.method)
    for number, outcome in enumerate(again.outcomes(), 1):
        registration, guidance = _registration(outcome), outcome.guidance
        if as_json:
            fields = result_fields(registration, outcome.sweep, outcome.seconds)
            print_json({**guidance.summary(), **fields, "timestamp_s": guidance.timestamp_s})
        else:
            print(f"sweep {number}: {result_text(registration)}".removesuffix(": "))
    if again.differing_steps:
        typer.echo(
            f"{recording.path}: {again.differing_steps} of {again.steps} results differ from "
            "those recorded; was it made by another release?",
            err=True,
        )
    elif not as_json:
        print(f"All {again.steps} results are as recorded.")


def _registration(outcome: Outcome) -> Registration:
    guidance, pose = outcome.guidance, outcome.guidance.ct_to_reference
    return Registration(
        outcome.method,
        guidance.state is State.TRACKING,
        guidance.reason,
        pose.matrix if pose else None,
        guidance.error_bound_mm,
    )


def _send(recording: Recording, port: int, slices_per_s: float) -> None:
    frames = _frames(recording)
    first = next(frames, None)
    with naming(recording.path):
        if first is None:
            raise InputError("it holds no pictures; give a recording made while scanning")
        plain = recording.probe.image == Image() and not recording.probe.scan_converted
        profile = recording.probe if plain else scanline_profile(recording.probe, first[0].geometry)
    scanner = ScannerSimulator(itertools.chain([first], frames), profile, slices_per_s=slices_per_s)
    run_until_stopped(
        scanner.run(
            str(LOOPBACK), port, lambda at: print(f"listening on {LOOPBACK} port {at}", flush=True)
        )
    )


def _frames(recording: Recording) -> Iterator[Frame]:
    """Slices as they came; sweeps only from a scanner that sent them whole."""
    by_slice = False
    for entry in recording.entries():
        if isinstance(entry, Slice):
            by_slice = True
            yield [entry]
        elif isinstance(entry, Sweep) and not by_slice:
            yield entry.slices
