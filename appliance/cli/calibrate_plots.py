"""One picture for each calibration, from which to judge it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from calibration.arrays import Floats, Grey, Mask
from calibration.nwire import WireCalibration
from calibration.pivot import Pivot
from calibration.sphere import Sampler, SphereFit
from calibration.temporal import Lag
from calibration.wire_fit import Cuts

_PLANES = ((0, 1), (2, 1), (0, 2))


def wires_figure(result: WireCalibration, validation: Cuts, picture: Grey) -> Figure:
    """`picture` is the first of `validation`."""
    figure, (shown, errors) = _panels(2)
    expected = validation.expected_dots(result.image_to_probe)
    shown.imshow(picture, cmap="gray")
    shown.plot(*validation.dots[0].reshape(-1, 2).T, "o", mfc="none", ms=12, label="found")
    shown.plot(*expected[0].reshape(-1, 2).T, "+", label="from the tracker")
    shown.set(title="A validation picture", xlabel="column", ylabel="row")
    shown.legend()
    for name, cuts in (("calibration", result.cuts), ("validation", validation)):
        errors.plot(
            cuts.frames, cuts.errors_mm(result.image_to_probe).mean(axis=1), ".", label=name
        )
    errors.set(title="Diagonal wires", xlabel="picture", ylabel="mean error, mm", ylim=(0, None))
    errors.legend()
    return figure


def lag_figure(lag: Lag) -> Figure:
    figure, (signals, search) = _panels(2)
    times_s = lag.times_s - lag.times_s[0]
    signals.plot(times_s, lag.tracker_mm, label="tracker, corrected")
    signals.plot(times_s, lag.video_mm, ".", label="floor in the picture")
    signals.set(xlabel="s", ylabel="mm")
    signals.legend()
    search.plot(1000 * lag.lags_s, lag.errors_mm)
    search.axvline(1000 * lag.lag_s, color="grey", linewidth=0.8)
    search.set(xlabel="lag, ms", ylabel="error, mm", ylim=(0, None))
    return figure


def pivot_figure(pivot: Pivot) -> Figure:
    figure, panels = _panels(3)
    for axes, (across, up) in zip(panels, _PLANES, strict=True):
        _marks(axes, pivot.misses_mm[:, across], pivot.misses_mm[:, up], pivot.used)
        axes.set(xlabel=f"tip's {'xyz'[across]}, mm", ylabel=f"tip's {'xyz'[up]}, mm")
        axes.axis("equal")
    return figure


def errors_figure(errors_mm: Floats, used: Mask, each: str) -> Figure:
    figure, (axes,) = _panels(1)
    _marks(axes, np.arange(1.0, len(errors_mm) + 1), errors_mm, used)
    axes.set(xlabel=each, ylabel="error, mm", ylim=(0, 1.1 * errors_mm.max() + 0.01))
    return figure


def sphere_figure(fit: SphereFit, sample: Sampler, diameter_mm: float) -> Figure:
    figure, panels = _panels(3)
    steps_mm = np.linspace(-diameter_mm, diameter_mm, 160)
    for axes, (across, down) in zip(panels, _PLANES, strict=True):
        plane_mm = np.stack(np.meshgrid(steps_mm, steps_mm), axis=-1) @ np.eye(3)[[across, down]]
        extent = (-diameter_mm, diameter_mm, diameter_mm, -diameter_mm)
        axes.imshow(sample(fit.centre_mm + plane_mm), cmap="gray", extent=extent)
        for name, colour, (width_mm, height_mm) in (
            ("true size", "tab:orange", (diameter_mm, diameter_mm)),
            ("measured", "tab:cyan", fit.diameters_mm[[across, down]]),
        ):
            axes.add_patch(Ellipse((0, 0), width_mm, height_mm, fill=False, ec=colour, label=name))
        axes.set(xlabel=f"{'xyz'[across]}, mm", ylabel=f"{'xyz'[down]}, mm")
    panels[0].legend()
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(8, 5.5 * count), 4.8))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.11, top=0.85, wspace=0.25)
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _marks(axes: Axes, across: Floats, up: Floats, used: Mask) -> None:
    axes.plot(across[used], up[used], "o", ms=4, label="used")
    if not used.all():
        axes.plot(across[~used], up[~used], "x", label="left out")
        axes.legend()
