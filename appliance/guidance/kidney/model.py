"""What registration needs from a plan, prepared once."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from appliance.guidance.kidney.bend import Bends
from calibration.arrays import Floats, Ints, Matrix, Points
from calibration.compiled import kernel
from calibration.transforms import compose, unit
from drivers.imaging.plan import Plan, Surface

CAPSULE_POINTS = 2400
PATCHES = 64
SINUS_POINTS = 40
TARGET_POINTS = 48
HOLLOW_RADIUS_MM = 5.0
"""Where a ball this size cannot touch the surface, as in the hilum, ultrasound and CT disagree."""
CONTACT_MM = 3.0
TUMOUR_WEIGHT = 0.5
"""The tumour's edge is often invisible (Bartlett 2011, 6.1.2)."""
HEADWARD_CT = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class KidneyModel:
    """The outer surface, in Ct. Any leading part of its points is spread evenly over it."""

    plan: Plan
    points_mm: Points
    normals: Points
    weights: Floats
    on_kidney: Floats
    """1 for a point of the kidney, 0 for one of the tumour."""
    patches: Ints
    """Neighbouring points share speckle and tissue, so statistics are taken over patches."""
    vertex_patches: Ints
    """The patch of each point of the kidney's mesh, or PATCHES for one in none."""
    sinus_mm: Points
    kidney_to_ct: Matrix
    """The kidney's own frame: x along it toward the head, y from the flank inward."""
    targets_mm: list[Points]
    """A few points of the kidney, and of the tumour, at which errors are measured."""
    surface_tree: KDTree
    bends: Bends
    bend_shapes_mm: Floats
    """The bends' shapes at `points_mm`."""

    @classmethod
    def of(cls, plan: Plan) -> "KidneyModel":
        parts = [_exposed(plan.kidney, plan.tumour)]
        if plan.tumour:
            parts.append(_exposed(plan.tumour, plan.kidney))
        points_mm, normals = np.concatenate(parts, axis=1)
        order = spread_order(points_mm, CAPSULE_POINTS)
        on_kidney = (order < parts[0].shape[1]).astype(float)
        points_mm, normals = points_mm[order], normals[order]
        whole_mm = [one.points_mm for one in (plan.kidney, plan.tumour) if one]
        patches = np.asarray(KDTree(points_mm[:PATCHES]).query(points_mm)[1])
        _, nearest = KDTree(points_mm).query(plan.kidney.points_mm, distance_upper_bound=CONTACT_MM)
        bends = Bends.over(points_mm[:PATCHES])
        return cls(
            plan=plan,
            points_mm=points_mm,
            normals=normals,
            weights=np.maximum(on_kidney, TUMOUR_WEIGHT),
            on_kidney=on_kidney,
            patches=patches,
            vertex_patches=np.append(patches, PATCHES)[nearest],
            sinus_mm=_sinus(parts[0][0]),
            kidney_to_ct=own_frame(plan),
            targets_mm=[points[spread_order(points, TARGET_POINTS)] for points in whole_mm],
            surface_tree=KDTree(np.concatenate(whole_mm)),
            bends=bends,
            bend_shapes_mm=bends.shapes_mm(points_mm),
        )

    @property
    def centre_mm(self) -> Points:
        return self.kidney_to_ct[:3, 3]

    def separation_mm(self, first: Matrix, second: Matrix) -> float:
        """The registration error of one rigid pose if the other were true."""
        change = first - second
        return max(
            float(np.linalg.norm(points @ change[:3, :3].T + change[:3, 3], axis=1).mean())
            for points in self.targets_mm
        )


@kernel
def spread_order(points: Points, count: int) -> Ints:
    """Pick points so that each is the furthest from those before it."""
    order = np.zeros(min(count, len(points)), np.int64)
    nearest = np.full(len(points), np.inf)
    for n in range(1, len(order)):
        x, y, z = points[order[n - 1]]
        for m in range(len(points)):
            gap = (points[m, 0] - x) ** 2 + (points[m, 1] - y) ** 2 + (points[m, 2] - z) ** 2
            nearest[m] = min(nearest[m], gap)
        order[n] = nearest.argmax()
    return order


def _exposed(surface: Surface, other: Surface | None) -> Floats:
    """Points and normals, stacked, of the part that faces the fat round the kidney."""
    points_mm, normals = surface.points_mm, surface.normals
    obstacles = KDTree(np.concatenate([points_mm, other.points_mm]) if other else points_mm)
    room_mm = 0.9 * HOLLOW_RADIUS_MM
    balls_mm = points_mm + HOLLOW_RADIUS_MM * normals
    exposed = obstacles.query(balls_mm, distance_upper_bound=room_mm)[0] > room_mm
    if other:
        gaps_mm, nearest = KDTree(other.points_mm).query(points_mm)
        outside = np.sum((points_mm - other.points_mm[nearest]) * other.normals[nearest], 1) > 0
        exposed &= outside & (gaps_mm > CONTACT_MM)
    return np.stack([points_mm[exposed], normals[exposed]])


def _sinus(capsule_mm: Points) -> Points:
    """The kidney's core, where the bright fat of the sinus lies whether labelled or not."""
    outline_mm = capsule_mm[spread_order(capsule_mm, 300)]
    faces = ConvexHull(outline_mm).equations
    axes = map(np.arange, outline_mm.min(axis=0), outline_mm.max(axis=0), [4.0] * 3)
    grid_mm = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    depths_mm = -(grid_mm @ faces[:, :3].T + faces[:, 3]).max(axis=1)
    core_mm: Points = grid_mm[depths_mm > 0.72 * depths_mm.max()]
    return core_mm[np.linspace(0, len(core_mm) - 1, SINUS_POINTS, dtype=np.int64)]


def own_frame(plan: Plan) -> Matrix:
    points_mm, areas_mm2 = plan.kidney.points_mm, plan.kidney.point_areas_mm2
    along = np.linalg.eigh(np.cov(points_mm.T, aweights=areas_mm2))[1][:, -1]
    along *= np.copysign(1, along @ HEADWARD_CT)
    medial = np.array([1.0 if plan.side == "left" else -1.0, 0, 0])
    inward = unit(medial - (medial @ along) * along)
    axes = np.column_stack([along, inward, np.cross(along, inward)])
    return compose(axes, np.average(points_mm, axis=0, weights=areas_mm2))
