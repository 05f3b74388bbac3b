"""Groups voxels into 26-connected parts, and measures how much each is shaped like a rod."""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Ints
from calibration.compiled import inlined, kernel

STOP_SHARE = 0.6
"""Two basins stay apart if their joint ratio would fall below this share of either's own."""


class Grid(NamedTuple):
    """Voxels are named by their flat index in a volume that is padded by one on every side."""

    rows: int
    columns: int
    spacing_mm: tuple[float, float, float]
    """Along k, j and i."""
    least_voxels: float
    """A smaller part is no candidate: any speck can be long and thin."""
    widest_mm2: float
    """A part whose second eigenvalue is over this is too thick to be the rod."""


@inlined
def _elongation(moments: Floats, grid: Grid) -> float:
    """The ratio F of the covariance's first two eigenvalues (equation 7), in closed form.

    It is 0 for a part that is too small, and -1 for one that is too thick.
    """
    count, (dk, dj, di) = moments[0], grid.spacing_mm
    if count < grid.least_voxels:
        return 0.0
    k, j, i = moments[1] / count, moments[2] / count, moments[3] / count
    kk = (moments[4] / count - k * k + 1 / 12) * dk * dk
    jj = (moments[5] / count - j * j + 1 / 12) * dj * dj
    ii = (moments[6] / count - i * i + 1 / 12) * di * di
    kj = (moments[7] / count - k * j) * dk * dj
    ji = (moments[8] / count - j * i) * dj * di
    ik = (moments[9] / count - i * k) * di * dk
    mean = (kk + jj + ii) / 3
    kk, jj, ii = kk - mean, jj - mean, ii - mean
    scale = np.sqrt((kk * kk + jj * jj + ii * ii + 2 * (kj * kj + ji * ji + ik * ik)) / 6) + 1e-12
    determinant = kk * jj * ii + 2 * kj * ji * ik - kk * ji * ji - jj * ik * ik - ii * kj * kj
    angle = np.arccos(min(max(determinant / (2 * scale**3), -1.0), 1.0)) / 3
    first, second = 2 * scale * np.cos(angle), 2 * scale * np.cos(angle - 2 * np.pi / 3)
    return float((mean + first) / (mean + second)) if mean + second <= grid.widest_mm2 else -1.0


@inlined
def _root(parents: Ints, part: int) -> int:
    while parents[part] != part:
        parents[part] = parents[parents[part]]
        part = parents[part]
    return part


@kernel
def flood(voxels: Ints, size: int, grid: Grid, dams: bool) -> tuple[Ints, Floats]:
    """Add voxels in order: each one's part, and each part's ratio F.

    Without dams the parts are the connected components. With them it is a watershed by immersion,
    in which basins merge unless that would spoil a rod.
    """
    part_at = np.zeros(size, np.int32)
    parents = np.zeros(len(voxels) + 1, np.int32)
    moments = np.empty((len(voxels) + 1, 10))
    joint, parts = np.empty(10), 0
    plane = grid.rows * grid.columns
    steps = [(n // 9 - 1) * plane + (n // 3 % 3 - 1) * grid.columns + n % 3 - 1 for n in range(27)]
    for voxel in voxels:
        own = last = 0
        # In raster order, only the first half of the neighbours can have been added.
        for near in range(27 if dams else 13):
            other = part_at[np.uint32(voxel + steps[near])]
            if other == 0 or other == last:
                continue
            last, other = other, _root(parents, other)
            own = own or other
            if other == own:
                continue
            for moment in range(10):
                joint[moment] = moments[own, moment] + moments[other, moment]
            if dams:
                before = max(_elongation(moments[own], grid), _elongation(moments[other], grid))
                if _elongation(joint, grid) < max(STOP_SHARE * before, 0.0):
                    continue
            parents[other] = own
            for moment in range(10):
                moments[own, moment] = joint[moment]
        if own == 0:
            own = parts = parts + 1
            parents[own], moments[own] = own, 0.0
        part_at[voxel] = own
        k, j, i = voxel // plane, voxel % plane // grid.columns, voxel % grid.columns
        for moment, term in enumerate((1, k, j, i, k * k, j * j, i * i, k * j, j * i, i * k)):
            moments[own, moment] += term

    ratios, roots = np.zeros(parts + 1), np.empty(len(voxels), np.int32)
    for part in range(1, parts + 1):
        ratios[part] = _elongation(moments[part], grid) if parents[part] == part else 0.0
    for number, voxel in enumerate(voxels):
        roots[number] = _root(parents, part_at[voxel])
    return roots, ratios
