"""Bilinear reading of slices at places that are worked out once."""

import numpy as np

from calibration.arrays import Floats, Grey, Ints
from calibration.compiled import kernel
from calibration.geometry import ScanGeometry, plane_indices


class PlaneLookup:
    """Reads slices of one geometry at fixed (x, v); black where they have no samples."""

    def __init__(self, geometry: ScanGeometry, x_mm: Floats, v_mm: Floats) -> None:
        line, sample = plane_indices(geometry, x_mm, v_mm)
        inside = (line >= 0) & (line <= geometry.lines - 1)
        inside &= (sample >= 0) & (sample <= geometry.samples - 1)
        line, sample = line[inside], sample[inside]
        first_line = np.minimum(line.astype(int), geometry.lines - 2)
        first_sample = np.minimum(sample.astype(int), geometry.samples - 2)
        self._shape = inside.shape
        self._targets = np.flatnonzero(inside).astype(np.uint32)
        self._sources = (first_line * geometry.samples + first_sample).astype(np.uint32)
        self._parts = np.stack([line - first_line, sample - first_sample]).astype(np.float32)

    def __call__(self, echoes: Grey) -> Grey:
        out = np.zeros(self._shape, np.uint8)
        flat = np.require(echoes, requirements="CW").ravel()
        _read(flat, echoes.shape[1], self._sources, self._parts, self._targets, out.ravel())
        return out


@kernel
def _read(
    echoes: Grey, samples: int, sources: Ints, parts: Floats, targets: Ints, out: Grey
) -> None:
    for n in range(len(sources)):
        at, across, along = sources[n], parts[0, n], parts[1, n]
        near = echoes[at] * (1 - along) + echoes[at + 1] * along
        far = echoes[at + samples] * (1 - along) + echoes[at + samples + 1] * along
        out[targets[n]] = near + (far - near) * across + 0.5
