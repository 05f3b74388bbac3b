"""Writes an evaluation's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from appliance.cli.evaluation import plots
from appliance.cli.evaluation.tables import Row, csv_text, trial_row
from appliance.cli.evaluation.trials import Trial
from appliance.guidance.kidney.evaluation.metrics import displacements_mm
from calibration.arrays import Matrix
from drivers.files.access import replacing
from drivers.files.case_folder import read_case
from drivers.imaging.plan import KIDNEY


def write_comparison(folder: Path, trials: Sequence[Trial], table: str) -> None:
    rows = list(map(trial_row, trials))
    _write(folder, {"runs.csv": csv_text(rows), "table.md": table})
    figures = {
        "volume-error.png": plots.before_and_after(
            rows, "volume_error", "Volume error, %,", scale=100
        ),
        "centroid-error.png": plots.before_and_after(rows, "centroid_mm", "Centroid error, mm,"),
    }
    if typical := _median_runs(trials):
        figures["surface-error.png"] = plots.error_map(typical)
    _write(folder, figures)


def write_click_curve(folder: Path, summaries: Sequence[Row], table: str) -> None:
    curve = plots.click_curve(summaries)
    _write(folder, {"clicks.csv": csv_text(summaries), "clicks.md": table, "clicks.png": curve})


def _median_runs(trials: Sequence[Trial]) -> dict[str, plots.SurfaceErrors]:
    runs: dict[str, list[tuple[float, Trial, Matrix]]] = {}
    for trial in trials:
        result = trial.registration
        if trial.after and result.ct_to_reference is not None:
            run = (trial.after.surface_mm, trial, result.ct_to_reference)
            runs.setdefault(result.method, []).append(run)
    return {
        method: _surface_errors(*sorted(own, key=lambda run: run[0])[len(own) // 2][1:])
        for method, own in runs.items()
    }


def _surface_errors(trial: Trial, ct_to_reference: Matrix) -> plots.SurfaceErrors:
    # Read again rather than kept, so that memory does not grow with the number of cases.
    case = read_case(trial.folder)
    true = case.plan.kidney.transformed(case.ct_to_reference)
    shown = trial.registration.structures_ct(case.plan)[KIDNEY].transformed(ct_to_reference)
    seen = true.transformed(np.linalg.inv(case.sweep.transducer_to_reference))
    return plots.SurfaceErrors(trial.folder.resolve().name, seen, displacements_mm(shown, true))


def _write(folder: Path, files: Mapping[str, str | Figure]) -> None:
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            if isinstance(content, str):
                scratch.write_text(content, encoding="utf-8")
            else:
                content.savefig(scratch)
