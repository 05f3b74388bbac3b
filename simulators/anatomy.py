"""The true shape of a kidney and its tumour, and the label map that a CT would give of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats, Matrix, Points
from calibration.errors import InputError
from calibration.transforms import translation, unit
from drivers.imaging.plan import Side
from drivers.imaging.volume import Volume
from simulators.fields import grid_over, resampled, signed_distance_mm, voxel_points_mm

KIDNEY_LABEL, TUMOUR_LABEL = 1, 2
SPACING_MM = 1.5
CLOSING_MM = 10.0
"""A ball of this radius does not fit through the hilum."""
MARGIN_MM = CLOSING_MM + 3 * SPACING_MM
_SLICE_THICKNESSES_MM = (1.0, 1.5, 2.0, 2.5, 3.0, 3.0, 4.0, 5.0, 5.0)
_OUTLINE_JITTER_MM = 0.15
_LEVEL_RANGE_MM = 4.0


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Level sets on one grid of `SPACING_MM`: negative inside, and about millimetres near 0."""

    organ: Floats
    """The kidney and its tumour together."""
    tumour: Floats
    ijk_to_ct: Matrix

    @cached_property
    def distance_mm(self) -> Floats:
        return signed_distance_mm(self.organ, SPACING_MM)

    @cached_property
    def depth_mm(self) -> Floats:
        """How deep each voxel lies in the organ with its sinus filled in."""
        grown_mm = ndimage.distance_transform_edt(self.distance_mm < CLOSING_MM, SPACING_MM)
        return (grown_mm - CLOSING_MM - SPACING_MM / 2).astype(np.float32)

    @cached_property
    def inner_points_mm(self) -> Points:
        """An even sample of the organ's bulk."""
        return voxel_points_mm(Volume(self.organ < 0, self.ijk_to_ct))[::23]

    @cached_property
    def outer_points_mm(self) -> Points:
        """Within half a voxel of the kidney's capsule, away from the sinus and the tumour."""
        capsule = (np.abs(self.distance_mm) < SPACING_MM / 2) & (self.depth_mm < SPACING_MM)
        return voxel_points_mm(Volume(capsule & (self.tumour > 2), self.ijk_to_ct))

    @cached_property
    def _kidney_points_mm(self) -> Points:
        return voxel_points_mm(Volume((self.organ < 0) & (self.tumour > 0), self.ijk_to_ct))

    @cached_property
    def centre_mm(self) -> Points:
        centre_mm: Points = self._kidney_points_mm.mean(axis=0)
        return centre_mm

    @cached_property
    def long_axis(self) -> Points:
        """Toward the upper pole."""
        axis: Points = np.linalg.eigh(np.cov(self._kidney_points_mm.T))[1][:, 2]
        return axis if axis[2] > 0 else -axis

    @property
    def likely_side(self) -> Side:
        """The hilum faces the spine, and the upper pole leans toward it."""
        hollow = Volume((self.depth_mm > 0) & (self.organ > 0), self.ijk_to_ct)
        facing = unit((voxel_points_mm(hollow) - self.centre_mm).sum(axis=0))
        return "left" if facing[0] + 2 * self.long_axis[0] > 0 else "right"


def anatomy_of(labels: Volume) -> Anatomy:
    """Smooth the steps out of a label map."""
    if not (labels.voxels == KIDNEY_LABEL).any():
        raise InputError(f"the label map has no kidney; give it the label {KIDNEY_LABEL}")
    organ = (labels.voxels == KIDNEY_LABEL) | (labels.voxels == TUMOUR_LABEL)
    points_mm = voxel_points_mm(Volume(organ, labels.ijk_to_ras))
    low_mm, high_mm = points_mm.min(axis=0) - MARGIN_MM, points_mm.max(axis=0) + MARGIN_MM
    shape, ijk_to_ct = grid_over(low_mm, high_mm, SPACING_MM)
    box = ndimage.find_objects(organ.astype(np.uint8))[0]
    widths = np.maximum(1.0 / labels.spacing_mm[::-1], 0.5)
    pad = int(3 * widths.max()) + 1
    box_to_ct = labels.ijk_to_ras @ translation([span.start - pad for span in box[::-1]])

    def level(mask: np.ndarray) -> Floats:
        share = ndimage.gaussian_filter(np.pad(mask, pad).astype(np.float32), widths)
        return _LEVEL_RANGE_MM * (1 - 2 * resampled(Volume(share, box_to_ct), shape, ijk_to_ct))

    return Anatomy(level(organ[box]), level(labels.voxels[box] == TUMOUR_LABEL), ijk_to_ct)


def labels_of(anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Outline the anatomy slice by slice, at a clinical resolution."""
    pixel_mm = rng.uniform(0.65, 0.98)
    spacing_mm = np.array([pixel_mm, pixel_mm, rng.choice(_SLICE_THICKNESSES_MM)])
    points_mm = anatomy.inner_points_mm
    margin_mm = 6 + spacing_mm * rng.uniform(1, 2, 3)
    shape, ijk_to_ct = grid_over(
        points_mm.min(axis=0) - margin_mm, points_mm.max(axis=0) + margin_mm, spacing_mm
    )
    organ, tumour = (
        resampled(Volume(level, anatomy.ijk_to_ct), shape, ijk_to_ct)
        < rng.normal(0, _OUTLINE_JITTER_MM, (shape[0], 1, 1))
        for level in (anatomy.organ, anatomy.tumour)
    )
    voxels = np.where(tumour, TUMOUR_LABEL, KIDNEY_LABEL * organ).astype(np.uint8)
    return Volume(voxels, ijk_to_ct)
