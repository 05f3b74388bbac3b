"""The images in which edges are sought (Bartlett 2011, 4.2.1 and 4.2.2)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from appliance.guidance.kidney.thesis.phase import orientation_of, phase_congruency
from appliance.guidance.kidney.thesis.pictures import PIXELS_PER_MM, Pictures
from calibration.arrays import Floats, Ints, Mask
from calibration.compiled import over_cores

SIGMA_PX = 5.0
"""The scale of the features wanted: 1.67 mm."""
NOT_EDGES, LOW_OVER_HIGH = 0.7, 0.4
"""Matlab's automatic Canny thresholds: a quantile of the gradient, and a part of that."""
PHASE_STRIDE = 2
"""The shortest wavelength is 15 pixels, so every second pixel tells all."""


class EdgeFilter(NamedTuple):
    images: Callable[[Floats, Mask], Floats]
    """From a picture and its usable part to one image, or to one for each orientation."""
    stride: int = 1


def weighted_canny(picture: Floats, usable: Mask) -> Floats:
    """Canny's edges, each as strong as its gradient, in grey levels a pixel."""
    from skimage.feature import canny  # Slow to load, and most runs never need it.

    smooth = ndimage.gaussian_filter(picture, SIGMA_PX, mode="nearest")
    gradient: Floats = np.hypot(*np.gradient(smooth))
    high = 8 * np.quantile(gradient[usable], NOT_EDGES)  # Canny's Sobel filter has a gain of 8.
    edges = canny(smooth, 0, LOW_OVER_HIGH * high, high, mode="nearest")
    return np.where(edges & usable, gradient, 0)[None]


def oriented_phase(picture: Floats, usable: Mask) -> Floats:
    return phase_congruency(
        picture, pixels_per_mm=PIXELS_PER_MM, stride=PHASE_STRIDE, inside=usable
    )


B_MODE = EdgeFilter(lambda picture, _usable: picture[None])
CANNY = EdgeFilter(weighted_canny)
PHASE = EdgeFilter(oriented_phase, PHASE_STRIDE)


class EdgeImages:
    """A sweep's pictures through one filter. Only planes that the prior reaches are filtered."""

    def __init__(self, pictures: Pictures, edge_filter: EdgeFilter) -> None:
        self.pictures = pictures
        self._filter = edge_filter
        self._images: dict[int, Floats] = {}

    def prepare(self, planes: Ints) -> None:
        new = [plane for plane in planes.tolist() if plane not in self._images]
        over_cores(self._filter_share, len(new), new)

    def read(self, plane: int, points_mm: Floats, normals: Floats) -> Floats:
        """Values at (x, v) points of a prepared plane, for edges that lie across `normals`."""
        images = self._images[plane]
        rows, columns = self.pictures.pixels_of(points_mm) / self._filter.stride
        chosen = np.broadcast_to(orientation_of(normals) % len(images), rows.shape)
        return ndimage.map_coordinates(images, [chosen, rows, columns], order=1, mode="nearest")

    def _filter_share(self, start: int, stop: int, planes: list[int]) -> None:
        pictures = self.pictures
        for plane in planes[start:stop]:
            self._images[plane] = self._filter.images(pictures.grey(plane), pictures.usable)
