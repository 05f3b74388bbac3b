"""`sweepguide register`: the plan's pose in each recorded sweep."""

import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.options import (
    JsonOption,
    KidneyOption,
    ProbeOption,
    TumourOption,
    new_app,
    print_json,
)
from appliance.guidance.kidney.methods import AUTO, METHODS, Registrar, check_method
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.registration import Registration
from appliance.guidance.kidney.warm_up import warm_up
from calibration.probe import Probe
from drivers.files.access import naming
from drivers.files.initial_pose import read_initial_pose
from drivers.files.plan import read_plan
from drivers.files.points import read_points
from drivers.files.probe import read_probe
from drivers.files.surfaces import write_surfaces
from drivers.files.sweeps import read_sweeps
from drivers.imaging.plan import Plan, Side
from drivers.imaging.sweep import Sweep

app = new_app()


@app.command()
def register(
    sweep_files: Annotated[list[Path], typer.Argument(metavar="SWEEP...", help="Sweep files.")],
    plan_file: Annotated[Path, typer.Option("--plan", help="The CT label map or meshes.")],
    side: Annotated[Side, typer.Option(case_sensitive=False, help="The kidney's side.")],
    probe_name: ProbeOption,
    kidney: KidneyOption = None,
    tumour: TumourOption = None,
    points: Annotated[Path | None, typer.Option(help="Clicks on the kidney's edge.")] = None,
    initial: Annotated[Path | None, typer.Option(help="JSON with ct_to_transducer.")] = None,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = AUTO,
    surfaces: Annotated[
        Path | None, typer.Option(help="A folder for the last trusted surfaces, as NAME.vtp.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Register a CT plan to each sweep, starting from the last trusted pose."""
    check_method(method)
    probe = read_probe(probe_name)
    clicks = read_points(points) if points else None
    start = read_initial_pose(initial) if initial else None
    plan = read_plan(plan_file, side=side, kidney=kidney, tumour=tumour)
    sweeps = _sweeps(sweep_files, probe)
    first = next(sweeps)
    if start is not None:
        start = first[1].transducer_to_reference @ start
    with naming(plan_file):
        registrar = Registrar(KidneyModel.of(plan), method=method, start=start, clicks=clicks)
    warm_up(method)
    last_trusted = None
    for path, sweep in chain([first], sweeps):
        began_s = time.perf_counter()
        with naming(points or path):
            registration = registrar.register(sweep)
        seconds = time.perf_counter() - began_s
        if as_json:
            print_json(result_fields(registration, sweep, seconds))
        else:
            print(f"{path}, sweep {sweep.newest.volume_index}: {result_text(registration)}")
        last_trusted = registration if registration.trusted else last_trusted
    if surfaces:
        _write(surfaces, plan, last_trusted)


def _sweeps(paths: list[Path], probe: Probe) -> Iterator[tuple[Path, Sweep]]:
    for path in paths:
        with naming(path):
            path.stat()
    return ((path, sweep) for path in paths for sweep in read_sweeps(path, probe))


def result_fields(registration: Registration, sweep: Sweep, seconds: float) -> dict[str, object]:
    pose = registration.ct_to_reference
    reference_to_transducer = np.linalg.inv(sweep.transducer_to_reference)
    return {
        "ct_to_transducer": None if pose is None else (reference_to_transducer @ pose).tolist(),
        "ct_to_reference": None if pose is None else pose.tolist(),
        "trusted": registration.trusted,
        "reason": registration.reason,
        "error_bound_mm": registration.error_bound_mm,
        "method": registration.method,
        "seconds": seconds,
    }


def result_text(registration: Registration) -> str:
    if registration.trusted:
        return f"trusted to {registration.error_bound_mm:.1f} mm: {registration.reason}"
    return f"NOT trusted: {registration.reason}"


def _write(folder: Path, plan: Plan, registration: Registration | None) -> None:
    if registration is None or registration.ct_to_reference is None:
        typer.echo(f"{folder}: no surfaces were written, as no sweep was trusted", err=True)
        return
    pose, structures = registration.ct_to_reference, registration.structures_ct(plan)
    write_surfaces(folder, {name: one.transformed(pose) for name, one in structures.items()})
