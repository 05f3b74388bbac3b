"""An instrument that advances to the tumour and draws back, again and again."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Matrix
from drivers.imaging.rod import Rod
from drivers.imaging.volume import Volume
from simulators.anatomy import Anatomy
from simulators.fields import values_at, voxel_points_mm
from simulators.rods import entry_direction
from simulators.scanning import Scan

TRAVEL_MM = 22.0
PERIOD_S = 24.0
_STAND_OFF_MM = 2.0
_PATH_MM = np.arange(0.0, 90.0)
_ROUTES = 60
_LEAST_SHAFT_MM = 40
_SHALLOWEST_TIP_MM = 35.0


@dataclass(frozen=True, eq=False)
class Approach:
    nearest: Rod

    def at(self, time_s: float) -> Rod:
        rod, back_mm = self.nearest, TRAVEL_MM * np.cos(np.pi * time_s / PERIOD_S) ** 2
        return Rod(rod.tip_mm - back_mm * rod.direction, rod.direction, rod.diameter_mm)


def random_approach(
    rng: np.random.Generator,
    anatomy: Anatomy,
    ct_to_transducer: Matrix,
    scan: Scan,
    diameter_mm: float,
) -> Approach:
    """Take the route, as a surgeon would, that crosses the least kidney and stays in sight.

    Without a tumour, the target is the kidney itself.
    """
    ijk_to_transducer = ct_to_transducer @ anatomy.ijk_to_ct
    level = anatomy.tumour if (anatomy.tumour < 0).any() else anatomy.organ
    target, organ = Volume(level, ijk_to_transducer), Volume(anatomy.organ, ijk_to_transducer)
    centre_mm = voxel_points_mm(Volume(level < 0, ijk_to_transducer)).mean(axis=0)

    def route() -> tuple[float, Rod]:
        direction = entry_direction(rng, (10, 50), 90)
        path_mm = centre_mm - _PATH_MM[:, None] * direction
        last_inside = np.flatnonzero(np.r_[True, values_at(target, path_mm[1:]) < 0])[-1]
        shaft_mm = path_mm + (path_mm[last_inside] - centre_mm) - _STAND_OFF_MM * direction
        travelled_mm = shaft_mm[: int(TRAVEL_MM) + _LEAST_SHAFT_MM]
        unseen = ~scan.shows(travelled_mm)
        too_shallow = shaft_mm[: int(TRAVEL_MM), 1] < _SHALLOWEST_TIP_MM
        cost = (values_at(organ, shaft_mm) < 0).sum() + 3 * (unseen.sum() + too_shallow.sum())
        return float(cost), Rod(shaft_mm[0], direction, diameter_mm)

    return Approach(min((route() for _ in range(_ROUTES)), key=lambda one: one[0])[1])
