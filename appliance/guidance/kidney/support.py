"""Measures how well a picture supports an alignment, patch by patch."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.kidney.edges import OFFSETS_MM, STEP_MM
from appliance.guidance.kidney.model import PATCHES, KidneyModel
from appliance.guidance.kidney.refine import RIGID, RIGID_SPREAD, Alignment
from calibration.arrays import Floats, Points

MIDDLE = len(OFFSETS_MM) // 2
PEAK_STEPS = 3
BEND_STEPS = 2
SHARED_PULL = 2.0
"""Neighbouring patches err together, so their pulls cancel less than independent ones would."""


@dataclass(frozen=True, eq=False)
class Support:
    coverage: float
    """The share of the surface that was seen."""
    agreement: float
    """The mean of the seen curves on the surface: near 1 for a clear capsule, 0 for none."""
    tightness: float
    scatter_mm: float
    """The expected error from the patches' disagreement alone."""
    by_patch: Floats
    """Each patch's agreement, counting unseen points as 0."""

    @property
    def strength(self) -> float:
        """Agreement against its noise, which grows as less is seen."""
        return self.agreement * float(np.sqrt(self.coverage))

    def at_vertices(self, model: KidneyModel) -> Floats:
        """From 0 to 1 for each point of the kidney's mesh; 0 where the model does not look."""
        shares: Floats = np.clip(np.append(self.by_patch, 0), 0, 1)
        return shares[model.vertex_patches]

    @classmethod
    def of(cls, alignment: Alignment) -> "Support":
        edges, weights = alignment.edges, alignment.weights
        members = _members(alignment)
        curves = members @ edges.curves
        seen, total = float(weights @ edges.seen), max(float(curves[:, MIDDLE].sum()), 0.0)
        return cls(
            coverage=float(seen / weights.sum()),
            agreement=float(total / max(seen, 1e-9)),
            tightness=tightness(alignment),
            scatter_mm=_scatter_mm(alignment),
            by_patch=curves[:, MIDDLE] / np.maximum(members.sum(axis=1), 1e-9),
        )


def tightness(alignment: Alignment) -> float:
    """The agreement as a share of what the patches would reach if each could move on its own."""
    curves = _members(alignment) @ alignment.edges.curves
    return max(float(curves[:, MIDDLE].sum()), 0.0) / max(float(curves.max(axis=1).sum()), 1e-9)


def sharpness(alignment: Alignment) -> float:
    """How peaked the pooled curve is. A capsule is thin; fat and neighbours give broad edges."""
    pooled = alignment.weights @ alignment.edges.curves
    return float(2 * pooled[MIDDLE] - pooled[MIDDLE - PEAK_STEPS] - pooled[MIDDLE + PEAK_STEPS])


def evidence(alignment: Alignment) -> float:
    """For weighing rivals. By score alone, a broad bright neighbour comes close to a capsule."""
    return (alignment.score + sharpness(alignment)) / 2


def motion_covariance(alignment: Alignment) -> Floats:
    """How well the picture fixes the amounts of the motion's modes."""
    first = RIGID + len(alignment.band)
    breath = slice(first, first + len(alignment.breath))
    return _covariance(alignment)[breath, breath]


def _members(alignment: Alignment) -> Floats:
    """Sums points into patches, by weight."""
    weights = alignment.weights
    members = np.zeros((PATCHES, len(weights)), np.float32)
    members[alignment.model.patches, np.arange(len(weights))] = weights
    return members


def _covariance(alignment: Alignment) -> Floats:
    """A sandwich estimate: each patch pulls by its slope, and holds as its curve is peaked."""
    edges, effects = alignment.edges, alignment.effects
    members = _members(alignment)
    curves = members @ edges.curves
    _, slopes = edges.at(np.zeros(len(effects)))
    pulls = members @ (effects * slopes[:, None])
    bends = 2 * curves[:, MIDDLE] - curves[:, MIDDLE - BEND_STEPS] - curves[:, MIDDLE + BEND_STEPS]
    bends /= (BEND_STEPS * STEP_MM) ** 2 * np.maximum(members @ edges.seen, 1e-9)
    holds = alignment.weights * edges.seen * np.maximum(bends, 0)[alignment.model.patches]
    prior = np.eye(effects.shape[1])
    mobility = np.linalg.inv(effects.T @ (effects * holds[:, None]) + prior)
    covariance: Floats = mobility @ (SHARED_PULL * pulls.T @ pulls + prior) @ mobility
    return covariance


def _scatter_mm(alignment: Alignment) -> float:
    covariance = _covariance(alignment)
    return max(_spread_mm(alignment, covariance, points) for points in alignment.model.targets_mm)


def _spread_mm(alignment: Alignment, covariance: Floats, points_ct_mm: Points) -> float:
    """The root-mean-square displacement of points under the uncertain unknowns."""
    count, bends = len(points_ct_mm), len(alignment.bend)
    moves = np.zeros((count, len(covariance), 3))
    arms_mm = alignment.placed(points_ct_mm) - alignment.centre_mm
    moves[:, :3], moves[:, 3:RIGID] = np.cross(np.eye(3), arms_mm[:, None]), np.eye(3)
    moves[:, :RIGID] *= RIGID_SPREAD[:, None]
    if bends:
        shapes_mm = alignment.model.bends.shapes_mm(points_ct_mm)[..., None, None]
        moves[:, -bends:] = (shapes_mm * alignment.ct_to_reference[:3, :3].T).reshape(count, -1, 3)
    return float(np.sqrt(np.sum(moves * (covariance @ moves)) / count))
