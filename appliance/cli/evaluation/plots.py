"""The pictures of an evaluation, after Bartlett 2011's figures 5.1 to 5.5 and C.7."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from appliance.cli.evaluation.tables import Row
from appliance.guidance.kidney.evaluation.starts import START_ERROR_DEVIATION, START_ERROR_MEAN
from appliance.guidance.kidney.thesis.start import MIN_CLICKS
from appliance.guidance.kidney.trust import MAX_BOUND_MM
from calibration.arrays import Floats
from calibration.transforms import unit
from drivers.imaging.plan import Surface

PANELS_ACROSS = 4
_MARKS = {True: ("trusted", "o", "tab:blue"), False: ("not trusted", "x", "tab:orange")}


class SurfaceErrors(NamedTuple):
    case: str
    kidney: Surface
    """Where it truly lies, in Transducer."""
    errors_mm: Floats


def before_and_after(rows: Sequence[Row], name: str, label: str, *, scale: float = 1) -> Figure:
    """A panel a method; a run below the diagonal improved on its start."""
    methods = list(dict.fromkeys(row["method"] for row in rows))
    figure, panels = _panels(len(methods))
    rows = [row for row in rows if row[name] is not None]
    pairs = scale * np.reshape([(row[f"start_{name}"], row[name]) for row in rows], (-1, 2))
    limit = 1.05 * pairs.max(initial=1)
    for axes, method in zip(panels, methods, strict=True):
        axes.plot([0, limit], [0, limit], color="grey", linewidth=0.8)
        for trusted, (key, marker, colour) in _MARKS.items():
            chosen = [row["method"] == method and row["trusted"] == trusted for row in rows]
            before, after = pairs[chosen].T
            axes.scatter(before, after, s=18, marker=marker, color=colour, label=key)
        axes.set(title=method, xlim=(0, limit), ylim=(0, limit), aspect="equal")
    panels[0].legend(loc="upper left")
    figure.supxlabel(f"{label} before")
    figure.supylabel(f"{label} after")
    return figure


def error_map(by_method: Mapping[str, SurfaceErrors]) -> Figure:
    """Each method's kidney from the probe and from the far side, coloured by its error."""
    figure, panels = _panels(len(by_method))
    colours = ScalarMappable(Normalize(0, 2 * MAX_BOUND_MM), "viridis")
    for axes, (method, run) in zip(panels, by_method.items(), strict=True):
        corners_mm = (run.kidney.points_mm - run.kidney.points_mm.mean(axis=0))[
            run.kidney.triangles
        ]
        faces = colours.to_rgba(run.errors_mm[run.kidney.triangles].mean(axis=1))[:, :3]
        normals = unit(run.kidney.normals[run.kidney.triangles].sum(axis=1))
        faces *= 0.6 + 0.4 * np.abs(normals[:, [1]])
        for way in (1, -1):
            order = np.argsort(-way * corners_mm[..., 1].mean(axis=1))
            outlines_mm = corners_mm[order][..., [0, 2]] * [1, way]
            outlines_mm[..., 1] += way * 0.6 * np.ptp(corners_mm[..., 2])
            axes.add_collection(
                PolyCollection(list(outlines_mm), color=faces[order], linewidth=0.2)
            )
        axes.set_title(f"{method}\n{run.case}", parse_math=False)
        axes.set_aspect("equal")
        axes.autoscale_view()
        axes.set_axis_off()
    figure.colorbar(colours, ax=panels, extend="max", label="Displacement from the truth, mm")
    figure.supxlabel("Median runs, from the probe (top) and the far side", size="medium")
    return figure


def click_curve(summaries: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    means, deviations = (
        100 * np.array([row[name] for row in summaries], dtype=float)
        for name in ("mean_volume_error", "sd_volume_error")
    )
    axes.errorbar(
        [row["clicks"] for row in summaries], means, deviations, fmt="o-", label="these cases"
    )
    thesis = (100 * START_ERROR_MEAN, 100 * START_ERROR_DEVIATION)
    axes.errorbar(MIN_CLICKS - 0.25, *thesis, fmt="s", label="Bartlett 2011, nine clicks")
    axes.set(xlabel="Clicks", ylabel="Volume error of the start, % (mean and SD)", ylim=(0, None))
    axes.legend()
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, PANELS_ACROSS), -(-count // PANELS_ACROSS)
    figure = Figure(figsize=(1.5 + 3 * columns, 0.8 + 3.2 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
