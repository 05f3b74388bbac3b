"""Sums over cubes of voxels, at a cost that does not depend on their size."""

import numpy as np

from calibration.arrays import Ints, Mask
from calibration.compiled import kernel


class BoxSums:
    """A summed-volume table. Beyond the volume's edge, its last voxel repeats."""

    def __init__(self, values: Ints | Mask, widest: int) -> None:
        self._reach, self._shape = widest // 2, values.shape
        self._table = _summed(np.asarray(values, np.uint32), self._reach)

    def over(self, width: int) -> Ints:
        """The sum over the cube of this odd width round each voxel."""
        return _cubes(self._table, self._reach - width // 2, width, self._shape)


@kernel
def _summed(values: Ints, reach: int) -> Ints:
    """Sums may wrap round; their differences are still right."""
    planes, rows, columns = values.shape
    table = np.zeros(
        (planes + 2 * reach + 1, rows + 2 * reach + 1, columns + 2 * reach + 1), np.uint32
    )
    plane = np.empty(table.shape[2], np.uint32)
    for k in range(1, table.shape[0]):
        plane[:] = 0
        for j in range(1, table.shape[1]):
            row = values[
                min(max(k - reach - 1, 0), planes - 1), min(max(j - reach - 1, 0), rows - 1)
            ]
            total = 0
            for i in range(1, table.shape[2]):
                total += row[np.uint32(min(max(i - reach - 1, 0), columns - 1))]
                plane[np.uint32(i)] += total
            below, out = table[k - 1, j], table[k, j]
            for i in range(len(out)):
                out[i] = below[i] + plane[i]
    return table


@kernel
def _cubes(table: Ints, first: int, width: int, shape: tuple[int, ...]) -> Ints:
    sums = np.empty(shape, np.uint32)
    strip = np.empty(table.shape[2], np.uint32)
    for k in range(shape[0]):
        for j in range(shape[1]):
            near, far, row = table[first + k], table[first + k + width], first + j
            for i in range(len(strip)):
                strip[i] = far[row + width, i] - far[row, i] - near[row + width, i] + near[row, i]
            before, after, out = strip[first:], strip[first + width :], sums[k, j]
            for i in range(len(out)):
                out[i] = after[i] - before[i]
    return sums
