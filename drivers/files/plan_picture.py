"""Draws a plan's structures as silhouettes from three sides, without needing a display."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import ndimage

from calibration.arrays import Points
from calibration.errors import InputError
from calibration.transforms import apply
from drivers.files.access import replacing
from drivers.imaging.plan import Surface
from drivers.imaging.structures import Colour, Structure
from drivers.imaging.volume import Volume

_VIEWS = {
    "From the front": (0, 2, "R (mm)", "S (mm)"),
    "From the right": (1, 2, "A (mm)", "S (mm)"),
    "From the feet": (0, 1, "R (mm)", "A (mm)"),
}
_MAX_NAMED = 24
_MAX_TITLE = 30


def draw_structures(path: Path, structures: list[Structure], used: Mapping[str, Surface]) -> None:
    """The surfaces in `used` are stippled in black."""
    if path.suffix.lower() != ".png":
        raise InputError(f"{path}: the picture is a PNG; end its name in .png")
    figure = Figure(figsize=(14, 6), layout="constrained")
    views = list(zip(figure.subplots(1, 3), _VIEWS.items(), strict=True))
    legend = []
    for index, one in enumerate(structures):
        colour = one.colour or colormaps["tab10"](index % 10)[:3]
        mask = one.make_mask()
        points_mm, cell_mm = _skin_mm(mask), float(mask.spacing_mm.max())
        for axes, (_, (across, up, _, _)) in views:
            _silhouette(axes, points_mm[:, [across, up]], cell_mm, colour)
            if one.label and len(structures) > _MAX_NAMED:
                axes.text(*points_mm[:, [across, up]].mean(axis=0), str(one.label), size=7)
        legend.append(Patch(color=colour, label=one.title[:_MAX_TITLE]))
    for axes, (title, (across, up, across_name, up_name)) in views:
        for surface in used.values():
            axes.plot(*surface.points_mm[:, [across, up]].T, ",", color="black")
        axes.set(title=title, xlabel=across_name, ylabel=up_name, aspect="equal", facecolor="0.85")
        # As radiologists view it: the patient's right is on the left.
        axes.xaxis.set_inverted(across == 0)
    if len(structures) <= _MAX_NAMED:
        for text in figure.legend(handles=legend, loc="outside right upper").get_texts():
            text.set_parse_math(False)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def _skin_mm(mask: Volume) -> Points:
    skin = mask.voxels & ~ndimage.binary_erosion(mask.voxels)
    return apply(mask.ijk_to_ras, np.argwhere(skin)[:, ::-1].astype(float))


def _silhouette(axes: Axes, points_mm: Points, cell_mm: float, colour: Colour) -> None:
    cell_mm *= 1.2
    low_mm = points_mm.min(axis=0) - 2 * cell_mm
    cells = np.rint((points_mm - low_mm) / cell_mm).astype(int)
    covered = np.zeros(cells.max(axis=0) + 3)
    covered[tuple(cells.T)] = 1
    places_mm = [low_mm[n] + cell_mm * np.arange(covered.shape[n]) for n in range(2)]
    smooth = ndimage.gaussian_filter(covered.T, 0.5)
    axes.contourf(*places_mm, smooth, [0.5, 2], colors=[colour], alpha=0.35)
    axes.contour(*places_mm, smooth, [0.5], colors=[colour], linewidths=1)
