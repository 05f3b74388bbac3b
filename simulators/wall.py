"""The body wall and its ribs, which stay still under the probe."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats
from simulators.grades import Difficulty, amplitude

LAYER_SAMPLES = 128


class Wall(NamedTuple):
    thickness_mm: float
    conformity: float
    """1 if the layers follow the probe's face, 0 if they lie flat."""
    slopes: Floats
    """Of the layers, along x and z."""
    layers: Floats
    """From the skin to the peritoneum: the diffuse echo and that of the fasciae."""
    ribs: Floats
    """A row each: x, depth, the slope of x along z, half its width, and its loss a millimetre."""


def random_wall(rng: np.random.Generator, difficulty: Difficulty, room_mm: float) -> Wall:
    """`room_mm` is the depth at which the kidney begins."""
    thickness_mm = min(rng.uniform(15, 30), room_mm - 5)
    fasciae = np.sort(rng.choice(np.arange(10, LAYER_SAMPLES - 10), rng.integers(3, 7)))
    levels_db = rng.uniform(-11, 1, len(fasciae) + 1)
    layers = np.zeros((LAYER_SAMPLES, 2))
    layers[:, 0] = amplitude(1) ** levels_db[np.searchsorted(fasciae, np.arange(LAYER_SAMPLES))]
    layers[[2, *fasciae], 1] = rng.uniform(2, 12, len(fasciae) + 1)
    layers[-6, 1] = rng.uniform(6, 20)

    count = rng.choice(difficulty.ribs)
    spacing_mm, first_mm, slope = rng.uniform(20, 32), rng.uniform(-22, 22), rng.normal(0, 0.3)
    ribs = [
        [
            first_mm - np.copysign(spacing_mm, first_mm) * index,
            thickness_mm * rng.uniform(0.55, 0.75),
            slope + rng.normal(0, 0.05),
            rng.uniform(2.5, 6.0),
            rng.uniform(0.25, 0.7),
        ]
        for index in range(count)
    ]
    return Wall(
        float(thickness_mm),
        rng.uniform(0, 0.7),
        rng.normal(0, 0.04, 2),
        ndimage.gaussian_filter1d(layers, 1.8, axis=0),
        np.array(ribs, dtype=float).reshape(-1, 5),
    )
