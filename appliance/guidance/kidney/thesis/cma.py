"""Registration by CMA-ES, with the thesis's two cost functions (Bartlett 2011, 4.3.3)."""

from collections.abc import Callable

import numpy as np
from cmaes import CMA  # type: ignore[import-untyped]
from scipy import ndimage

from appliance.guidance.kidney.registration import Fit
from appliance.guidance.kidney.thesis.convergence import settled, unconverged
from appliance.guidance.kidney.thesis.guides import guides_of
from appliance.guidance.kidney.thesis.nearest import Matcher, motion_matrix
from appliance.guidance.kidney.thesis.pictures import Pictures
from calibration.arrays import Floats, Points
from drivers.imaging.plan import Surface

START_DEVIATIONS = np.array([0.1, 0.1, 0.1, 2.0, 2.0, 2.0])
"""Radians and millimetres."""
MAX_GENERATIONS = 150
TOLERANCE_MM = 0.3
"""The search ends when a generation is this close together."""


def minimise(
    cost: Callable[[Floats], float], *, max_generations: int = MAX_GENERATIONS
) -> tuple[Floats, str | None]:
    """The best motion, and why it is doubtful if it is. Seeded, so that a replay repeats it."""
    search = CMA(mean=np.zeros(6), sigma=1.0, seed=0)
    for _ in range(max_generations):
        generation = np.array([search.ask() for _ in range(search.population_size)])
        search.tell([(member, cost(member * START_DEVIATIONS)) for member in generation])
        if settled(generation.std(axis=0) * START_DEVIATIONS, tolerance_mm=TOLERANCE_MM):
            return search.mean * START_DEVIATIONS, None
    return search.mean * START_DEVIATIONS, unconverged("CMA-ES", max_generations)


def fit_to_points(surface: Surface, points_mm: Points, strengths: Floats) -> Fit:
    """Equation 4.10: strong edges far from the surface cost most."""
    matcher = Matcher(surface, points_mm)
    motion, failure = minimise(lambda trial: float(strengths @ np.abs(matcher.distances_mm(trial))))
    return Fit(matcher.surface_to_points(motion), failure=failure)


def fit_to_slices(surface: Surface, pictures: Pictures, strengths: Floats) -> Fit:
    """Equation 4.11: the surface's contours should run over strong edges."""
    centre_mm = surface.points_mm.mean(axis=0)
    planes = np.flatnonzero(strengths.any(axis=(1, 2)))

    def cost(motion: Floats) -> float:
        # Moving the few planes back is cheaper than moving the surface.
        back = np.linalg.inv(motion_matrix(motion, centre_mm))
        guides = guides_of(surface, back @ pictures.planes_to_reference[planes])
        cut = planes[guides.planes[np.nonzero(guides.crossed)[0]]]
        where = [cut, *pictures.pixels_of(guides.points_mm[guides.crossed])]
        return -float(ndimage.map_coordinates(strengths, where, order=1).sum())

    motion, failure = minimise(cost)
    return Fit(motion_matrix(motion, centre_mm), failure=failure)
