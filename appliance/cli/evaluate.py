"""`sweepguide evaluate`: compares registration methods on cases with known answers."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from appliance.cli.evaluation import tables
from appliance.cli.evaluation.report import write_click_curve, write_comparison
from appliance.cli.evaluation.trials import (
    ClickTrial,
    Trial,
    click_trials,
    clicked_trials,
    seeded_trials,
)
from appliance.cli.options import JsonOption, new_app, print_json
from appliance.guidance.kidney.evaluation.starts import start_errors
from appliance.guidance.kidney.methods import METHODS, check_method
from calibration.errors import InputError
from drivers.files.access import naming
from drivers.files.case_folder import POINTS, NoKidneyError, find_cases, read_case

app = new_app()


class Start(StrEnum):
    SEEDED = "seeded"
    CLICKS = "clicks"


@app.command()
def evaluate(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Case folders, or folders of them.")
    ],
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", help=f"Repeatable; all by default: {', '.join(METHODS)}."),
    ] = None,
    start: Annotated[
        Start, typer.Option(help=f"Random poses at 27 +/- 8% volume error, or each {POINTS}.")
    ] = Start.SEEDED,
    trials: Annotated[int, typer.Option(min=1, max=1000, help="Seeded starts for each case.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the seeded starts and clicks.")] = 0,
    click_curve: Annotated[
        bool,
        typer.Option(
            "--click-curve", help="Instead, measure the start against the number of clicks."
        ),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the report; by default a new one here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare registration methods on cases with known answers."""
    if click_curve and (methods or start is Start.CLICKS):
        raise InputError("--click-curve makes its own clicks and runs no method; give it alone")
    if start is Start.CLICKS and trials > 1:
        raise InputError("a case's clicks give one start; leave out --trials or --start clicks")
    methods = list(dict.fromkeys(map(check_method, methods or METHODS)))
    cases, left_out = _usable_cases(folders, start)
    out = _report_folder(out)
    for reason in left_out:
        _tell(f"left out {reason}")
    if click_curve:
        table = _measure_clicks(cases, out, trials=trials, seed=seed, as_json=as_json)
    else:
        runs = _runs(cases, methods, start, trials=trials, seed=seed)
        table = _compare(
            runs, methods, out, total=len(cases) * len(methods) * trials, as_json=as_json
        )
    if not as_json:
        print(table, end="")
    _tell(f"the report is in {out}")


def _usable_cases(folders: Sequence[Path], start: Start) -> tuple[list[Path], list[str]]:
    """The cases to run, and why others are not. All are read now, lest a bad one end a long run."""
    cases, left_out = [], []
    found = {case.resolve(): case for folder in folders for case in find_cases(folder)}
    # Sorted, so that the starts do not depend on the order of the arguments.
    for _, folder in sorted(found.items()):
        try:
            if read_case(folder).clicks_mm is None and start is Start.CLICKS:
                left_out.append(f"{folder}: it has no {POINTS} to start from")
            else:
                cases.append(folder)
        except NoKidneyError as error:
            left_out.append(str(error))
    if not cases:
        raise InputError(f"{left_out[0]}; give other cases")
    return cases, left_out


def _report_folder(out: Path | None) -> Path:
    with naming(out or Path.cwd()):
        if out is None:
            return Path(tempfile.mkdtemp(prefix=time.strftime("evaluation-%Y%m%d-%H%M-"), dir="."))
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()  # Fails now rather than after the runs.
        return out


def _runs(
    cases: Sequence[Path], methods: Sequence[str], start: Start, *, trials: int, seed: int
) -> Iterator[Trial]:
    errors = start_errors(len(cases) * trials, np.random.default_rng(seed)).reshape(-1, trials)
    for case, own_errors in zip(map(read_case, cases), errors, strict=True):
        if start is Start.CLICKS and case.clicks_mm is not None:
            yield from clicked_trials(case, methods, case.clicks_mm)
        else:
            yield from seeded_trials(case, methods, own_errors, seed=seed)


def _compare(
    runs: Iterator[Trial], methods: Sequence[str], out: Path, *, total: int, as_json: bool
) -> str:
    trials, rows = [], []
    for trial in runs:
        trials.append(trial)
        rows.append(row := tables.trial_row(trial))
        outcome = row["reason"]
        if not trial.failed:
            outcome = f"volume error {row['start_volume_error']:.0%} to {row['volume_error']:.0%}"
        _tell(f"[{len(rows)}/{total}] {row['case']}, {row['method']}: {outcome}")
        if as_json:
            print_json({"kind": "run"} | row)
    summaries = [tables.method_summary(method, rows) for method in methods]
    for summary in summaries if as_json else ():
        print_json({"kind": "summary"} | summary)
    table = tables.method_table(summaries)
    write_comparison(out, trials, table)
    return table


def _measure_clicks(
    cases: Sequence[Path], out: Path, *, trials: int, seed: int, as_json: bool
) -> str:
    measured: list[ClickTrial] = []
    for number, folder in enumerate(cases, 1):
        _tell(f"[{number}/{len(cases)}] {folder}")
        measured += click_trials(read_case(folder), count=trials, seed=seed)
    summaries = tables.click_summaries(measured)
    for summary in summaries if as_json else ():
        print_json({"kind": "clicks"} | summary)
    table = tables.click_table(summaries)
    write_click_curve(out, summaries, table)
    return table


def _tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
