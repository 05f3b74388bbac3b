"""The methods of finding an instrument, by name."""

from dataclasses import dataclass, replace

import numpy as np

from appliance.guidance.instrument.finder import Finder, check_diameter
from appliance.guidance.instrument.greys import check_exposure
from appliance.guidance.instrument.published.pipeline import Stages, segment
from appliance.guidance.instrument.sighting import Sighting
from calibration.errors import InputError
from drivers.imaging.conversion import convert_sweep
from drivers.imaging.materials import Material
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume

AUTO, PUBLISHED, THRESHOLD = METHODS = ("auto", "em-pca-watershed", "threshold")
_PAPERS_VOXEL_MM = 0.5


@dataclass(frozen=True, eq=False)
class Finding:
    sighting: Sighting | None
    labels: Volume | None = None
    """From the methods that segment."""


class Method:
    """One of `METHODS`, for one picture after another."""

    def __init__(self, name: str, diameter_mm: float, material: Material, stages: Stages) -> None:
        if name not in METHODS:
            raise InputError(f"there is no method {name!r}; choose one of {', '.join(METHODS)}")
        check_diameter(diameter_mm)
        self._name, self._diameter_mm, self._material = name, diameter_mm, material
        self._stages = replace(stages, em=name != THRESHOLD)
        self._finder = Finder(diameter_mm)

    def find(self, picture: Sweep | Volume) -> Finding:
        if isinstance(picture, Sweep):
            check_exposure(picture.echoes)
        if self._name == AUTO:
            return Finding(self._finder.find(picture))
        if isinstance(picture, Sweep):
            picture = convert_sweep(picture, spacing_mm=_PAPERS_VOXEL_MM)
        found = segment(picture, self._material, self._diameter_mm, self._stages)
        return Finding(found.tip.sighting if found.tip else None, found.labels)

    def warm_up(self, like: Sweep | Volume) -> None:
        """Load the compiled kernels on a small picture, so that they are not timed."""
        noise = Volume(np.random.default_rng(0).integers(1, 200, (24, 24, 24), np.uint8), np.eye(4))
        if self._name != AUTO:
            self.find(noise)
        elif isinstance(like, Sweep):
            Finder(self._diameter_mm).find(
                Sweep(like.slices[: len(like.slices) // 4 + 2], like.motor)
            )
        else:
            Finder(self._diameter_mm).find(noise)
