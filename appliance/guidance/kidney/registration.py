"""What a registration method proposes, and the same after the trust check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from calibration.arrays import Matrix, Points
from calibration.transforms import apply
from drivers.imaging.plan import Plan, Surface

Warp: TypeAlias = Callable[[Points], Points]
"""Moves points within Ct, before the rigid part of a pose."""


@dataclass(frozen=True, eq=False)
class Fit:
    ct_to_reference: Matrix
    warp: Warp | None = None
    failure: str | None = None
    """Why the method itself doubts the fit, as when an iteration did not converge."""

    def placed(self, points_ct_mm: Points) -> Points:
        return apply(self.ct_to_reference, self.warp(points_ct_mm) if self.warp else points_ct_mm)


@dataclass(frozen=True, eq=False)
class Registration:
    method: str
    trusted: bool
    reason: str
    ct_to_reference: Matrix | None = None
    """The best estimate, trusted or not."""
    error_bound_mm: float | None = None
    warp: Warp | None = None

    def structures_ct(self, plan: Plan) -> dict[str, Surface]:
        """The plan's structures with the deformation applied."""
        warp = self.warp
        return {
            name: Surface(warp(surface.points_mm), surface.triangles) if warp else surface
            for name, surface in plan.structures.items()
        }
