"""The demo's picture: what the console showed, outlined on the slices of the same moments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from calibration.arrays import Points
from calibration.probe import Probe
from calibration.transforms import apply
from drivers.files.access import replacing
from drivers.igtl.outbox import INSTRUMENT
from drivers.imaging.conversion import convert_slice
from drivers.imaging.cutting import cut_surface
from drivers.imaging.plan import KIDNEY, TUMOUR, Surface
from drivers.imaging.sweep import Slice

COLOURS = {KIDNEY: "#00d0ff", TUMOUR: "#ffb000", INSTRUMENT: "#60ff60"}


@dataclass(frozen=True, eq=False)
class Moment:
    newest: Slice
    shown: Mapping[str, Surface]
    targets_mm: Mapping[str, Points]
    """The middle of each structure, and the instrument's tip."""
    error_mm: float

    def off_plane_mm(self, name: str) -> float:
        if name not in self.targets_mm:
            return math.inf
        reference_to_plane = np.linalg.inv(self.newest.plane_to_reference)
        return abs(float(apply(reference_to_plane, self.targets_mm[name])[2]))


def save_picture(path: Path, moments: Sequence[Moment], probe: Probe) -> None:
    """One panel for the slice nearest each target."""
    names = [name for name in COLOURS if any(name in one.shown for one in moments)]
    figure = Figure(figsize=(6.5 * len(names), 5.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        distances_mm = [one.off_plane_mm(name) for one in moments]
        moment = moments[int(np.argmin(distances_mm))]
        _draw(axes, moment, probe)
        axes.set_title(
            f"Slice at {moment.newest.motor_angle_deg:.0f}°, nearest the {name.lower()}; "
            f"true error {moment.error_mm:.1f} mm"
        )
    keys = [Line2D([], [], color=COLOURS[name], label=name) for name in names]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.suptitle("CT surfaces as the console received them, over simulated ultrasound")
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")


def _draw(axes: Axes, moment: Moment, probe: Probe) -> None:
    plane_to_reference = moment.newest.plane_to_reference
    picture = convert_slice(moment.newest, probe)
    _, rows, columns = picture.voxels.shape
    corners = np.array([[-0.5, -0.5, 0], [columns - 0.5, rows - 0.5, 0]])
    ijk_to_plane = np.linalg.inv(plane_to_reference) @ picture.ijk_to_ras
    (left, top, _), (right, bottom, _) = apply(ijk_to_plane, corners)
    axes.imshow(picture.voxels[0], cmap="gray", vmin=0, vmax=255, extent=(left, right, bottom, top))
    for name, surface in moment.shown.items():
        (outline,) = cut_surface(surface, plane_to_reference[np.newaxis])
        axes.add_collection(LineCollection(list(outline), color=COLOURS.get(name), linewidth=1.2))
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set(xlabel="mm, toward the probe's mark", ylabel="depth, mm")
