"""The methods of finding an instrument, by name."""

from dataclasses import dataclass, replace

from appliance.guidance.instrument.finder import Finder, check_diameter
from appliance.guidance.instrument.greys import check_exposure
from appliance.guidance.instrument.published.pipeline import Stages, segment
from appliance.guidance.instrument.sighting import Sighting
from appliance.guidance.instrument.warm_up import noise_volume, warm_up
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

    def warm_up(self) -> None:
        """Load the compiled kernels, so that they are not timed."""
        if self._name == AUTO:
            warm_up()
        else:
            self.find(noise_volume())
