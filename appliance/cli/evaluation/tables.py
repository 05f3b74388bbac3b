"""Trials as rows of figures, as summaries, and as the text of a table."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from typing import Any, TypeAlias

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from appliance.cli.evaluation.trials import CLICK_COUNTS, ClickTrial, Trial
from appliance.guidance.kidney.evaluation.metrics import Errors
from appliance.guidance.kidney.trust import MAX_BOUND_MM

Row: TypeAlias = dict[str, Any]

CSV_VERSION = 1
THESIS_RATIOS = {
    "radial-icp": "0.90 ± 0.19",
    "radial-ukf": "0.94 ± 0.18",
    "radial-canny-icp": "0.85 ± 0.13",
    "radial-phase-icp": "0.81 ± 0.15",
    "prior-icp": "0.80 ± 0.15",
    "prior-canny-icp": "0.84 ± 0.14",
    "prior-phase-icp": "0.80 ± 0.13",
    "cma-points": "0.89 ± 0.10",
    "cma-canny": "1.31 ± 0.45",
    "cma-phase": "1.20 ± 0.46",
    "levelset-cpd": "0.98 ± 0.07",
}
"""Mean and deviation on patients: Bartlett 2011, tables 5.1 and 5.2 and section 5.4."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def trial_row(trial: Trial) -> Row:
    result = trial.registration
    return {
        "case": trial.folder.resolve().name,
        "trial": trial.number,
        "method": result.method,
        **{f"start_{name}": getattr(trial.before, name, None) for name in Errors._fields},
        **{name: getattr(trial.after, name, None) for name in Errors._fields},
        "ratio": trial.ratio,
        "seconds": trial.seconds,
        "failed": trial.failed,
        "trusted": result.trusted,
        "error_bound_mm": result.error_bound_mm,
        "reason": result.reason,
    }


def method_summary(method: str, trial_rows: Iterable[Row]) -> Row:
    rows = [row for row in trial_rows if row["method"] == method]
    summary: Row = {"method": method, "runs": len(rows)}
    for name in ("start_volume_error", *Errors._fields, "ratio", "seconds"):
        summary |= _spread(name, [row[name] for row in rows])
    return summary | {
        "failed": sum(row["failed"] for row in rows),
        "worse": sum((row["ratio"] or 0) > 1 for row in rows),
        "trusted": sum(row["trusted"] for row in rows),
        "wrongly_trusted": sum(row["trusted"] and row["error_mm"] > MAX_BOUND_MM for row in rows),
    }


def click_summaries(trials: Sequence[ClickTrial]) -> list[Row]:
    summaries = []
    for clicks in CLICK_COUNTS:
        errors = [trial.volume_error for trial in trials if trial.clicks == clicks]
        counts = {"clicks": clicks, "runs": len(errors), "refused": errors.count(None)}
        summaries.append(counts | _spread("volume_error", errors))
    return summaries


def method_table(summaries: Sequence[Row]) -> str:
    return _markdown(
        [
            {
                "Method": row["method"],
                "Start %": _number(row["mean_start_volume_error"], ".0%"),
                "End %": _number(row["mean_volume_error"], ".1%"),
                "Ratio": _plus_minus(row["mean_ratio"], row["sd_ratio"], ".2f"),
                "Thesis": THESIS_RATIOS.get(row["method"], "-"),
                "Centroid mm": _number(row["mean_centroid_mm"], ".1f"),
                "Axis deg": _number(row["mean_axis_deg"], ".1f"),
                "Surface mm": _number(row["mean_surface_mm"], ".1f"),
                "Tumour mm": _number(row["mean_tumour_mm"], ".1f"),
                "Time s": _number(row["median_seconds"], ".2f"),
                **{name.title(): row[name] for name in ("runs", "failed", "worse", "trusted")},
                "Wrongly": row["wrongly_trusted"],
            }
            for row in summaries
        ]
    )


def click_table(summaries: Sequence[Row]) -> str:
    return _markdown(
        [
            {
                "Clicks": row["clicks"],
                "Volume error %": _plus_minus(
                    row["mean_volume_error"], row["sd_volume_error"], ".0%"
                ),
                "Runs": row["runs"],
                "Refused": row["refused"],
            }
            for row in summaries
        ]
    )


def csv_text(rows: Sequence[Row]) -> str:
    text = StringIO()
    writer = csv.DictWriter(text, [*rows[0], "version"], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {name: _inert(value) for name, value in row.items()} | {"version": CSV_VERSION}
        )
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run a folder's name that looks like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _spread(name: str, values: Iterable[float | None]) -> Row:
    known = [value for value in values if value is not None]
    return {
        f"mean_{name}": float(np.mean(known)) if known else None,
        f"median_{name}": float(np.median(known)) if known else None,
        f"sd_{name}": float(np.std(known, ddof=1)) if len(known) > 1 else None,
    }


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style).removesuffix("%")


def _plus_minus(mean: float | None, deviation: float | None, style: str) -> str:
    return _number(mean, style) + ("" if deviation is None else f" ± {_number(deviation, style)}")


def _markdown(rows: Sequence[Mapping[str, object]]) -> str:
    table, text = Table(*rows[0], box=box.MARKDOWN), StringIO()
    for row in rows:
        table.add_row(*map(str, row.values()))
    Console(file=text, width=250, color_system=None).print(table)
    return text.getvalue().strip() + "\n"
