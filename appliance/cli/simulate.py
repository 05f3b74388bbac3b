"""`sweepguide simulate`."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import JsonOption, new_app, print_json
from appliance.cli.running import run_until_stopped
from appliance.cli.simulate_tracker import tracker
from appliance.service.config import CONSOLE_PORT, SCANNER_PORT
from appliance.service.web_config import LOOPBACK
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_slices
from drivers.files.volume import read_volume, write_volume
from drivers.igtl.framing import BrokenStream
from drivers.igtl.link import cause_of
from drivers.imaging.plan import Side
from drivers.imaging.sweep import Slice
from simulators.cases import random_case
from simulators.console import ConsoleSimulator
from simulators.faults import Fault, Kind
from simulators.grades import Grade
from simulators.scanner import SLICES_PER_S, ScannerSimulator, looped, single_slices, whole_sweeps

app = new_app()
app.command()(tracker)

PortOption = Annotated[int, typer.Option(min=0, max=65535)]
SecondsOption = Annotated[float | None, typer.Option(min=0, help="Stop after this long.")]


@app.command()
def scanner(
    probe: Annotated[
        str | None, typer.Option(help="A built-in probe or a profile; 4dc7 unless replaying.")
    ] = None,
    replay: Annotated[Path | None, typer.Option(help="Send this sweep file, in a loop.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Replay once, then hang up.")] = False,
    whole: Annotated[bool, typer.Option("--whole", help="Send whole sweeps.")] = False,
    labels: Annotated[Path | None, typer.Option(help="Image this label map.")] = None,
    side: Annotated[Side | None, typer.Option(help="Which kidney to image.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the patient and the pose.")] = 0,
    grade: Annotated[Grade, typer.Option(help="How hard the picture is.")] = "typical",
    breathing_mm: Annotated[float, typer.Option(min=0, max=40)] = 0.0,
    instrument_mm: Annotated[
        float | None, typer.Option(min=1, max=12, help="An instrument this thick approaches.")
    ] = None,
    save_plan: Annotated[
        Path | None, typer.Option(help="Write the patient's label map here, for --plan.")
    ] = None,
    rate: Annotated[float, typer.Option(min=0.1, help="Slices a second.")] = SLICES_PER_S,
    fault: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND:START:SECONDS", help=f"May be repeated: {', '.join(Kind)}."),
    ] = None,
    port: PortOption = SCANNER_PORT,
    seconds: SecondsOption = None,
) -> None:
    """Be a scanner on the loopback address, imaging a simulated patient or replaying a file."""
    faults = [Fault.parse(text) for text in fault or []]
    slices: Iterable[Slice]
    if replay:
        if probe is None or labels or save_plan:
            raise InputError(f"{replay}: --replay needs --probe, and no --labels or --save-plan")
        profile = _plain_probe(probe)
        recorded = read_slices(replay, profile)
        slices = recorded if once else looped(recorded, profile)
    else:
        profile = _plain_probe(probe or "4dc7")
        _need_motor(profile, probe, "a simulated patient")
        case = random_case(
            seed,
            grade=grade,
            breathing_mm=breathing_mm,
            labels=read_volume(labels) if labels else None,
            side=side,
            probe=profile,
            instrument_mm=instrument_mm,
        )
        if save_plan:
            write_volume(save_plan, case.labels)
        print(f"imaging the {case.plan.side} kidney")
        slices = map(case.slice_at, itertools.count())
    if whole:
        _need_motor(profile, probe, "--whole")
    frames = whole_sweeps(slices) if whole else single_slices(slices)
    simulator = ScannerSimulator(frames, profile, slices_per_s=rate, faults=faults)
    run_until_stopped(simulator.run(str(LOOPBACK), port, _announce), seconds=seconds)


@app.command()
def console(
    host: Annotated[str, typer.Option(help="The appliance's address.")] = str(LOOPBACK),
    port: PortOption = CONSOLE_PORT,
    seconds: SecondsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Be a console: print each change of state and check what comes. Exits 1 on a breach."""
    problems: list[str] = []
    run_until_stopped(_watch(host, port, problems, as_json=as_json), seconds=seconds)
    if problems:
        typer.echo(f"sweepguide simulate: {'; '.join(problems)}", err=True)
        raise typer.Exit(1)


def _plain_probe(source: str) -> Probe:
    """An appliance with any other kind of profile would misread what we send."""
    profile = read_probe(source)
    image = profile.image
    if (
        profile.scan_converted
        or image.type != "BRIGHTNESS"
        or image.orientation not in (None, "FM")
    ):
        raise InputError(f"{source}: the simulator sends B-mode FM scanlines; give their profile")
    return profile


def _need_motor(profile: Probe, source: str | None, purpose: str) -> None:
    if profile.motor is None:
        raise InputError(f"{source}: {purpose} needs a motor; add a [motor] table to the profile")


def _announce(port: int) -> None:
    print(f"listening on {LOOPBACK} port {port}", flush=True)


async def _watch(host: str, port: int, problems: list[str], *, as_json: bool) -> None:
    try:
        simulator = await ConsoleSimulator.connect(host, port)
    except OSError as error:
        raise InputError(
            f"cannot reach {host} port {port}: {cause_of(error)}; start `sweepguide serve` first"
        ) from error
    last_line = None
    try:
        async for message in simulator.messages():
            guidance, names = simulator.guidance, sorted(simulator.surfaces)
            line = f"{guidance.get('state')} [{', '.join(names)}] {guidance.get('reason')}"
            if message.message_type == "STATUS" and line != last_line:
                last_line = line
                if as_json:
                    print_json({**guidance, "surfaces": names})
                else:
                    print(line, flush=True)
    except (ConnectionResetError, BrokenStream) as error:
        problems.append(f"the connection failed: {cause_of(error)}")
    finally:
        problems.extend(simulator.problems)
        simulator.close()
