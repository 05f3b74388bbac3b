"""Images of edge strength near the prior, smoothed to give descent (Bartlett 2011, 4.2.6)."""

import numpy as np
from scipy import ndimage

from appliance.guidance.kidney.thesis.edges import SIGMA_PX, EdgeImages
from appliance.guidance.kidney.thesis.guides import Guides
from appliance.guidance.kidney.thesis.pictures import PIXELS_PER_MM, Pictures
from calibration.arrays import Floats, Ints, Mask, Points
from calibration.transforms import apply

WEAK_EDGE = 0.1
"""The strength of an edge that fills a gap, as a part of a typical one's."""


def edge_strengths(
    images: EdgeImages,
    guides: Guides,
    *,
    range_mm: float,
    fill_gaps: bool,
    clicks_mm: Points | None = None,
) -> Floats:
    """Shape (planes, rows, columns): the edges within half of `range_mm` of the prior's contour."""
    pictures = images.pictures
    strengths = np.zeros((len(pictures.planes_to_reference), *pictures.usable.shape), np.float32)
    for plane, crossed, points_mm, normals in zip(
        guides.planes, guides.crossed, guides.points_mm, guides.normals, strict=True
    ):
        points_mm, normals = points_mm[crossed], normals[crossed]
        band, nearest = _band(pictures, points_mm, range_mm / 2)
        values = images.read(plane, pictures.grid_mm[band], normals[nearest])
        if fill_gaps and values.any():
            offsets_mm = np.sum((pictures.grid_mm[band] - points_mm[nearest]) * normals[nearest], 1)
            values = _with_gaps_filled(values, offsets_mm, nearest)
        strengths[plane][band] = values
    if clicks_mm is not None:
        _add_clicks(strengths, pictures, clicks_mm)
    for image in strengths:
        if image.any():
            ndimage.gaussian_filter(image, SIGMA_PX, output=image)
    return strengths


def _band(pictures: Pictures, points_mm: Floats, reach_mm: float) -> tuple[Mask, Ints]:
    """The usable pixels near guide points, and for each of them the nearest guide point."""
    numbers = np.full(pictures.usable.shape, -1)
    seen = np.flatnonzero(pictures.usable_at(points_mm))
    numbers[tuple(np.rint(pictures.pixels_of(points_mm[seen])).astype(int))] = seen
    gaps_px, (rows, columns) = ndimage.distance_transform_edt(numbers < 0, return_indices=True)
    band = (gaps_px <= reach_mm * PIXELS_PER_MM) & pictures.usable & (len(seen) > 0)
    return band, numbers[rows[band], columns[band]]


def _with_gaps_filled(values: Floats, offsets_mm: Floats, nearest: Ints) -> Floats:
    """Where a guide point has no edge, draw a weak one between its neighbours' strongest."""
    edged = np.unique(nearest[values > 0])
    strongest = np.array(ndimage.maximum_position(values, nearest, edged))[:, 0]
    path_mm = np.interp(nearest, edged, offsets_mm[strongest], period=nearest.max() + 1)
    gaps = ~np.isin(nearest, edged) & (np.abs(offsets_mm - path_mm) * PIXELS_PER_MM <= 0.5)
    return np.where(gaps, WEAK_EDGE * np.median(values[strongest]), values)


def _add_clicks(strengths: Floats, pictures: Pictures, clicks_mm: Points) -> None:
    """Each click, in its nearest plane, counts as a short length of the strongest edge."""
    in_planes = np.stack(
        [apply(np.linalg.inv(one), clicks_mm) for one in pictures.planes_to_reference]
    )
    planes = np.abs(in_planes[..., 2]).argmin(axis=0)
    points_mm = in_planes[planes, np.arange(len(planes)), :2]
    seen = pictures.usable_at(points_mm)
    rows, columns = np.rint(pictures.pixels_of(points_mm[seen])).astype(int)
    strengths[planes[seen], rows, columns] = 2 * SIGMA_PX * strengths.max()
