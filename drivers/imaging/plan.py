"""The surfaces that were segmented from the patient's CT."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from calibration.arrays import Floats, Ints, Matrix, Points
from calibration.transforms import apply, unit

Side: TypeAlias = Literal["left", "right"]
KIDNEY = "Kidney"
TUMOUR = "Tumour"


@dataclass(frozen=True, eq=False)
class Surface:
    """A closed mesh whose triangles run anticlockwise seen from outside."""

    points_mm: Points
    triangles: Ints

    @cached_property
    def _area_vectors_mm2(self) -> Points:
        """Each point's third of the triangles round it, along their normals."""
        first, second, third = self.points_mm[self.triangles.T]
        shares = np.repeat(np.cross(second - first, third - first) / 6, 3, axis=0)
        corners = self.triangles.ravel()
        return np.column_stack(
            [np.bincount(corners, share, len(self.points_mm)) for share in shares.T]
        )

    @cached_property
    def normals(self) -> Points:
        return unit(self._area_vectors_mm2)

    @cached_property
    def point_areas_mm2(self) -> Floats:
        areas_mm2: Floats = np.linalg.norm(self._area_vectors_mm2, axis=1)
        return areas_mm2

    @cached_property
    def volume_ml(self) -> float:
        return float(np.sum(self.points_mm * self._area_vectors_mm2) / 3000)

    def transformed(self, a_to_b: Matrix) -> "Surface":
        return Surface(apply(a_to_b, self.points_mm), self.triangles)


@dataclass(frozen=True, eq=False)
class Plan:
    """One kidney and what travels with it, in Ct."""

    kidney: Surface
    side: Side
    tumour: Surface | None = None
    others: Mapping[str, Surface] = field(default_factory=dict)

    @property
    def structures(self) -> dict[str, Surface]:
        """Every surface, by the name that consoles know it by."""
        tumour = {TUMOUR: self.tumour} if self.tumour else {}
        return {KIDNEY: self.kidney, **tumour, **self.others}


def registration_error_mm(shown: Mapping[str, Points], true: Mapping[str, Points]) -> float:
    """The mean displacement of the kidney's points or of the tumour's, whichever is larger."""
    return max(
        float(np.linalg.norm(shown[name] - true[name], axis=1).mean())
        for name in (KIDNEY, TUMOUR)
        if name in true
    )
