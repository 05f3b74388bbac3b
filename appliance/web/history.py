"""Remembers recent poses, since a sweep shows the kidney where it was, not where it is."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from appliance.guidance.kidney.follower import BLIND
from appliance.guidance.report import OUT_OF_DATE, Guidance, State
from appliance.service.desk import Desk
from calibration.arrays import Matrix, Points
from calibration.transforms import apply
from drivers.imaging.meshes import centre_mm
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sweep import Slice, Sweep

PERIOD_S = 0.05
KEPT_S = 30.0
MAX_WAIT_S = 0.25
"""A pose noted longer than this after a slice says too little about that slice."""
THROUGH_TARGET_MM = 3.0
_MERE_PAUSES = (OUT_OF_DATE, BLIND)
"""Reasons for hiding a pose that cast no doubt on those before it."""

Noted = tuple[float, Matrix]


@dataclass(eq=False)
class Keepsake:
    """What a case's report shows beyond its summary."""

    case_id: str
    plan: Plan
    target_ct_mm: Points
    last_seen: tuple[Slice, Guidance] | None = None
    """The last tracked slice through the tumour, or through the kidney if there is none."""


class History:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._poses: deque[Noted] = deque(maxlen=round(KEPT_S / PERIOD_S))
        self._keepsakes: deque[Keepsake] = deque(maxlen=2)

    def poses(self) -> list[Noted]:
        """Ct to Reference, back to when the pose was last in doubt."""
        return list(self._poses)

    def keepsake_of(self, case_id: str) -> Keepsake | None:
        return next((one for one in self._keepsakes if one.case_id == case_id), None)

    async def run(self) -> NoReturn:
        while True:
            self._note(self._desk.guidance())
            await asyncio.sleep(PERIOD_S)

    def _note(self, guidance: Guidance) -> None:
        case, one, pose = self._desk.case, self._desk.latest_slice, guidance.ct_to_reference
        if case and not self.keepsake_of(case.id):
            target = case.plan.tumour or case.plan.kidney
            self._keepsakes.append(Keepsake(case.id, case.plan, centre_mm(target)))
            self._poses.clear()
        if not (case and pose):
            if not guidance.reason.startswith(_MERE_PAUSES):
                self._poses.clear()
            return
        self._poses.append((time.monotonic(), pose.matrix))
        if one and guidance.state is State.TRACKING:
            keepsake, plane = self._keepsakes[-1], one.plane_to_reference
            off_mm = (apply(pose.matrix, keepsake.target_ct_mm) - plane[:3, 3]) @ plane[:3, 2]
            if keepsake.last_seen is None or abs(off_mm) < THROUGH_TARGET_MM:
                keepsake.last_seen = one, guidance


def as_swept(surface_ct: Surface, sweep: Sweep, poses: Sequence[Noted]) -> Surface:
    """The surface in Reference, each part where it was as the sweep crossed it.

    Parts that were crossed while there was no pose are left out.
    """
    noted_s = np.array([time_s for time_s, _ in poses])
    following = np.searchsorted(noted_s, sweep.times_s).clip(max=len(poses) - 1)
    known = np.abs(noted_s[following] - sweep.times_s) <= MAX_WAIT_S
    ct_to_reference = np.stack([poses[index][1] for index in following])
    ct_to_planes = np.linalg.inv(sweep.planes_to_reference) @ ct_to_reference
    points = np.column_stack([surface_ct.points_mm, np.ones(len(surface_ct.points_mm))])
    crossed_by = np.abs(points @ ct_to_planes[:, 2].T).argmin(axis=1)
    points_mm = np.einsum("nij,nj->ni", ct_to_reference[crossed_by, :3], points)
    triangles = surface_ct.triangles
    return Surface(points_mm, triangles[known[crossed_by][triangles].all(axis=1)])
