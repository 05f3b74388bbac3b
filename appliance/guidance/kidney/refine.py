"""Moves a nearby pose onto the capsule, reading the scanlines along the surface's normals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from appliance.guidance.kidney.ascent import ascend
from appliance.guidance.kidney.bend import SHAPES
from appliance.guidance.kidney.breath import Motion, breath_spread_mm
from appliance.guidance.kidney.clicks import click_gaps_mm
from appliance.guidance.kidney.edges import Edges, measure_edges
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.registration import Fit, Warp
from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import apply, rigid_motion, rotate

FINE_MM = 1.2
WIDTHS_MM = (2.4, 1.6, FINE_MM)
UNSETTLED_MM = 1.5
"""A fit that has this far to go may not get there in one refinement."""
EVIDENCE = 400.0
"""The log-likelihood of a whole surface whose curves all stand at 1."""
RIGID_SPREAD = np.array([0.15] * 3 + [8.0] * 3)
"""Radians and millimetres. It only damps each round, and holds no pose in place."""
BAND_MM = np.array([-0.3, 0.0])
BAND_SPREAD_MM = np.array([0.4, 0.8])
"""Where the capsule's echo lies against the CT surface: everywhere, and added at grazing
incidence, where the band spreads inward (Bartlett 2011, 6.1.1)."""
RIGID = 6


@dataclass(frozen=True, eq=False)
class Alignment:
    """A pose on a picture, with the unknowns solved beside it, each in deviations of its prior."""

    picture: Picture
    model: KidneyModel
    ct_to_reference: Matrix
    motion: Motion
    band: Floats
    breath: Floats
    bend: Floats
    """Empty for a rigid kidney."""
    grazing: Floats
    width_mm: float = FINE_MM

    @classmethod
    def at(cls, picture: Picture, model: KidneyModel, ct_to_reference: Matrix) -> "Alignment":
        """A kidney that is still and rigid."""
        motion, grazing = Motion.none(len(picture.values)), np.zeros(len(model.points_mm))
        none = np.zeros(0)
        return cls(picture, model, ct_to_reference, motion, 0 * BAND_MM, none, none, grazing)

    def with_motion(self, motion: Motion) -> "Alignment":
        return replace(self, motion=motion, breath=np.zeros(motion.modes_mm.shape[-1]))

    def with_breath(self) -> "Alignment":
        """Free to breathe; the pose then holds for when the sweep crossed the kidney's middle."""
        spread_mm = breath_spread_mm(self.model, self.ct_to_reference)
        times_s = self.picture.sweep.times_s
        return self.with_motion(Motion.breathing(times_s, self.middle_slice, spread_mm))

    def with_bend(self) -> "Alignment":
        return self if self.bent else replace(self, bend=np.zeros(3 * SHAPES))

    def on(self, picture: Picture) -> "Alignment":
        """The same pose and shape, at rest in another picture."""
        return replace(self, picture=picture).with_motion(Motion.none(len(picture.values)))

    @property
    def moving(self) -> bool:
        return len(self.breath) > 0

    @property
    def bent(self) -> bool:
        return len(self.bend) > 0

    @property
    def extras(self) -> Floats:
        return np.concatenate([self.band, self.breath, self.bend])

    @property
    def warp(self) -> Warp | None:
        amounts = self.bend.reshape(-1, 3)
        return partial(self.model.bends.moved, amounts=amounts) if self.bent else None

    def placed(self, points_ct_mm: Points) -> Points:
        return Fit(self.ct_to_reference, self.warp).placed(points_ct_mm)

    def separation_mm(self, place: Callable[[Points], Points]) -> float:
        """The registration error of another way of placing the plan, if this one were true."""
        return max(
            float(np.linalg.norm(place(points) - self.placed(points), axis=1).mean())
            for points in self.model.targets_mm
        )

    def click_gaps_mm(self, clicks_mm: Points) -> Floats:
        """Each click's distance from the plan, as it lay when the click's slice was taken."""
        planes = self.picture.stack.frame_to_planes[:, 2]
        slice_numbers = np.abs(clicks_mm @ planes[:, :3].T + planes[:, 3]).argmin(axis=1)
        at_rest_mm = clicks_mm - self.shifts_mm[slice_numbers]
        bent_by_mm = (
            self.placed(apply(np.linalg.inv(self.ct_to_reference), at_rest_mm)) - at_rest_mm
        )
        return click_gaps_mm(self.model, at_rest_mm - bent_by_mm, self.ct_to_reference)

    @property
    def shifts_mm(self) -> Points:
        """The kidney's shift from this pose at each slice."""
        return self.motion.shifts_mm(self.breath)

    @property
    def excursion_mm(self) -> float:
        """How far the kidney moved while it was in the slices."""
        shifts_mm = self.shifts_mm[self.edges.slice_numbers[self.edges.seen]]
        return float(np.linalg.norm(np.ptp(shifts_mm, axis=0))) if len(shifts_mm) else 0.0

    @property
    def centre_mm(self) -> Points:
        return apply(self.ct_to_reference, self.model.centre_mm)

    @property
    def middle_slice(self) -> int:
        """The slice that halves what was seen of the kidney."""
        numbers = self.edges.slice_numbers[self.edges.seen]
        return int(np.median(numbers)) if len(numbers) else len(self.picture.values) // 2

    @cached_property
    def normals(self) -> Points:
        return rotate(self.ct_to_reference, self.model.normals)

    @cached_property
    def points_mm(self) -> Points:
        """Where the capsule's echo is expected, in Reference."""
        everywhere_mm, grazing_mm = BAND_MM + BAND_SPREAD_MM * self.band
        offsets_mm = everywhere_mm + grazing_mm * self.grazing
        points_mm = self.model.points_mm + self.model.normals * offsets_mm[:, None]
        if self.bent:
            points_mm += self.model.bend_shapes_mm @ self.bend.reshape(-1, 3)
        return apply(self.ct_to_reference, points_mm)

    @cached_property
    def edges(self) -> Edges:
        picture = self.picture.stilled(self.shifts_mm)
        return measure_edges(
            picture.stack, picture.values, self.points_mm, self.normals, width_mm=self.width_mm
        )

    @property
    def weights(self) -> Floats:
        """What each point's curve is worth as a log-likelihood."""
        weights: Floats = EVIDENCE * self.model.weights / self.model.weights.sum()
        return weights

    @cached_property
    def effects(self) -> Floats:
        """How far each unknown moves each point along its normal: turn, shift, then the extras."""
        model, normals, edges = self.model, self.normals, self.edges
        rigid = np.column_stack([np.cross(self.points_mm - self.centre_mm, normals), normals])
        band = np.column_stack([np.ones(len(normals)), edges.grazing])
        breath = np.einsum("na,nam->nm", normals, self.motion.modes_mm[edges.slice_numbers])
        bend = model.bend_shapes_mm[:, : len(self.bend) // 3, None] * model.normals[:, None]
        return np.column_stack(
            [rigid * RIGID_SPREAD, band * BAND_SPREAD_MM, breath, bend.reshape(len(bend), -1)]
        )

    @cached_property
    def score(self) -> float:
        """The log-posterior, comparable between alignments of one picture and width."""
        values, _ = self.edges.at(np.zeros(len(self.normals)))
        return float(self.weights @ values - self.extras @ self.extras / 2)

    def improved(self) -> "Alignment":
        known = np.concatenate([np.zeros(RIGID), self.extras])
        solved = known + ascend(
            self.edges, self.weights, self.effects, known, width_mm=self.width_mm
        )
        rigid, band, breath, bend = np.split(
            solved, np.cumsum([RIGID, len(self.band), len(self.breath)])
        )
        turn_rad, shift_mm = np.split(rigid * RIGID_SPREAD, 2)
        step = rigid_motion(turn_rad, shift_mm, centre_mm=self.centre_mm)
        return replace(
            self,
            ct_to_reference=step @ self.ct_to_reference,
            band=band,
            breath=breath,
            bend=bend,
            grazing=self.edges.grazing,
        )


def refined(alignment: Alignment, widths_mm: Sequence[float] = WIDTHS_MM) -> Alignment:
    for width_mm in widths_mm:
        alignment = replace(alignment, width_mm=width_mm).improved()
    return alignment
