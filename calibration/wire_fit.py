"""Fits `image_to_probe` to labelled wire dots, by the measures that Plus uses."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from calibration.arrays import Floats, Mask, Matrix, Points
from calibration.fitting import nearest_rotation, through_each, without_outliers
from calibration.phantom import NWires
from calibration.transforms import compose, unit

COUNTED_SHARE = 0.95
"""Plus reports the mean of the best 95% of errors."""
OUTLIER_DEVIATIONS = 3.0
"""Plus's rule, for each axis. It cannot cope with gross errors, so those go first."""

Refinement: TypeAlias = Literal["NONE", "2D", "3D"]
"""Plus's OptimizationMethod: square the axes, minimising the error in the picture or in space."""


@dataclass(frozen=True, eq=False)
class Cuts:
    """The pictures in which every wire was found."""

    wires: NWires
    frames: list[int]
    dots: Floats
    """Shape (pictures, patterns, 3, 2)."""
    phantom_to_probe: Floats

    @property
    def diagonals_probe_mm(self) -> Points:
        return through_each(self.phantom_to_probe, self.wires.diagonal_points_mm(self.dots))

    def misses_mm(self, image_to_probe: Matrix) -> Points:
        """From where the tracker puts each diagonal to where the picture does."""
        seen_mm = self.dots[:, :, 1] @ image_to_probe[:3, :2].T + image_to_probe[:3, 3]
        return seen_mm - self.diagonals_probe_mm

    def errors_mm(self, image_to_probe: Matrix) -> Floats:
        errors_mm: Floats = np.linalg.norm(self.misses_mm(image_to_probe), axis=-1)
        return errors_mm

    def expected_dots(self, image_to_probe: Matrix) -> Floats:
        return self.wires.dots(np.linalg.inv(image_to_probe) @ self.phantom_to_probe)


def reported_error_mm(errors_mm: Floats) -> float:
    return float(np.sort(errors_mm, axis=None)[: round(COUNTED_SHARE * errors_mm.size)].mean())


def linear_fit(cuts: Cuts) -> tuple[Matrix, Mask]:
    """Free pixel sizes and skew. Also which diagonals agreed, shape (pictures, patterns)."""
    pixels = np.insert(cuts.dots[:, :, 1], 2, 1, axis=-1)
    targets_mm = cuts.diagonals_probe_mm

    def fit(used: Mask) -> tuple[Floats, Floats]:
        columns = np.linalg.lstsq(pixels[used], targets_mm[used])[0]
        return columns, np.linalg.norm(pixels @ columns - targets_mm, axis=-1)

    _, _, sound = without_outliers(fit, np.ones(pixels.shape[:2], bool))
    rows, used = zip(*(_axis_fit(pixels, targets_mm[..., n], sound) for n in range(3)), strict=True)
    return _completed(*np.transpose(rows)), np.logical_and.reduce(used)


def _axis_fit(pixels: Floats, targets_mm: Floats, used: Mask) -> tuple[Floats, Mask]:
    while True:
        row = np.linalg.lstsq(pixels[used], targets_mm[used])[0]
        misses_mm = pixels @ row - targets_mm
        outliers = used & (np.abs(misses_mm) > OUTLIER_DEVIATIONS * misses_mm[used].std() + 1e-9)
        if not outliers.any():
            return row, used
        used = used & ~outliers


def refined(cuts: Cuts, start: Matrix, used: Mask, how: Refinement, *, isotropic: bool) -> Matrix:
    if how == "NONE":
        return start
    pixel_mm = np.linalg.norm(start[:3, :2], axis=0)
    turn = nearest_rotation(unit(start[:3, :3].T).T)

    def matrix(values: Floats) -> Matrix:
        axes = turn @ Rotation.from_rotvec(values[:3]).as_matrix()
        across, down = (axes[:, :2] * values[6:]).T
        return _completed(across, down, values[3:6])

    def misses(values: Floats) -> Floats:
        if how == "3D":
            return cuts.misses_mm(matrix(values))[used].ravel()
        return (cuts.expected_dots(matrix(values)) - cuts.dots)[used].ravel()

    sizes_mm = [pixel_mm.mean()] if isotropic else pixel_mm
    first = np.concatenate([np.zeros(3), start[:3, 3], sizes_mm])
    return matrix(least_squares(misses, first, x_scale="jac").x)


def _completed(across_mm: Floats, down_mm: Floats, origin_mm: Floats) -> Matrix:
    """As in Plus, the third axis is square to the picture and as long as a mean pixel."""
    normal_mm = (
        unit(np.cross(across_mm, down_mm)) * np.linalg.norm([across_mm, down_mm], axis=1).mean()
    )
    return compose(np.column_stack([across_mm, down_mm, normal_mm]), origin_mm)
