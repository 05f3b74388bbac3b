"""A phantom of N-shaped wires: where a picture cuts an N tells where the picture lies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.arrays import Floats, Points
from calibration.errors import InputError
from calibration.transforms import unit

MAX_PATTERNS = 12
PARALLEL_SINE = 0.02
FLAT_MM = 0.5
MIN_WIRE_MM = 1.0


@dataclass(frozen=True, eq=False)
class NWires:
    ends_mm: Points
    """Shape (patterns, 3 wires, 2 ends, 3). The diagonal is the middle wire."""

    @classmethod
    def of(cls, ends_mm: Points) -> "NWires":
        """Each pattern's wires may come in any order."""
        if not 1 <= len(ends_mm) <= MAX_PATTERNS:
            raise InputError(
                f"it has {len(ends_mm)} NWire patterns; "
                f"give a PhantomDefinition with 1 to {MAX_PATTERNS}"
            )
        return cls(np.stack([_as_n(one, number) for number, one in enumerate(ends_mm, start=1)]))

    @cached_property
    def directions(self) -> Points:
        return unit(self.ends_mm[:, :, 1] - self.ends_mm[:, :, 0])

    @cached_property
    def corners_mm(self) -> Points:
        """Where each diagonal, if it went on, would meet its two sides: (patterns, 2, 3)."""
        start_mm, along = self.ends_mm[:, 1:2, 0], self.directions[:, 1:2]
        sides = self.directions[:, ::2]
        across = along - sides * np.sum(along * sides, axis=-1, keepdims=True)
        gaps_mm = self.ends_mm[:, ::2, 0] - start_mm
        reach_mm = np.sum(gaps_mm * across, axis=-1) / np.sum(along * across, axis=-1)
        corners_mm: Points = start_mm + reach_mm[..., np.newaxis] * along
        return corners_mm

    @cached_property
    def section_mm(self) -> Floats:
        """The side wires seen end on, (patterns, 2, 2), with x across the first pattern."""
        along = self.directions[0, 0]
        gap_mm = self.corners_mm[0, 1] - self.corners_mm[0, 0]
        across = unit(gap_mm - along * (gap_mm @ along))
        axes = np.array([across, np.cross(along, across)])
        return np.asarray(self.ends_mm[:, ::2].mean(axis=2) @ axes.T)

    def diagonal_points_mm(self, dots: Floats) -> Points:
        """Where the diagonals were cut, by similar triangles, from dots (..., patterns, 3, 2)."""
        spans = np.linalg.norm(dots[..., 1:, :] - dots[..., :1, :], axis=-1)
        first_mm, last_mm = self.corners_mm[:, 0], self.corners_mm[:, 1]
        points_mm: Points = first_mm + spans[..., :1] / spans[..., 1:] * (last_mm - first_mm)
        return points_mm

    def dots(self, phantom_to_images: Floats) -> Floats:
        """Where the wires cross each picture, in its pixels: (pictures, patterns, 3, 2)."""
        ends = np.einsum("nij,pwej->enpwi", phantom_to_images[:, :3, :3], self.ends_mm)
        front, back = ends + phantom_to_images[:, np.newaxis, np.newaxis, :3, 3]
        dots: Floats = (front + (back - front) * (front / (front - back + 1e-12))[..., 2:])[..., :2]
        return dots


def _as_n(ends_mm: Points, number: int) -> Points:
    spans_mm = ends_mm[:, 1] - ends_mm[:, 0]
    directions = unit(spans_mm)
    sines = np.linalg.norm(np.cross(directions[[1, 0, 0]], directions[[2, 2, 1]]), axis=1)
    diagonal = int(np.argmin(sines))
    first, last = (wire for wire in range(3) if wire != diagonal)
    gap_mm = np.cross(directions[first], ends_mm[last, 0] - ends_mm[first, 0])
    if (
        np.count_nonzero(sines < PARALLEL_SINE) != 1
        or np.linalg.norm([*spans_mm, gap_mm], axis=1).min() < MIN_WIRE_MM
        or np.abs((ends_mm - ends_mm[first, 0]) @ unit(gap_mm)).max() > FLAT_MM
    ):
        raise InputError(
            f"pattern {number} is not an N; give two parallel wires and a diagonal in their "
            "plane, in millimetres"
        )
    return ends_mm[[first, diagonal, last]]
