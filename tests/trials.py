"""Runs guidance on cases with known answers, for the tests and for the long accuracy runs."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np

from appliance.guidance.guide import Guide
from appliance.guidance.kidney.auto import NO_CLICKS, acquire
from appliance.guidance.kidney.picture import Picture
from calibration.transforms import apply
from drivers.files.plan import read_plan
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_slices
from drivers.files.volume import read_volume
from drivers.imaging.assembly import SweepAssembler
from drivers.imaging.plan import registration_error_mm
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume
from simulators.cases import random_case
from tests.conftest import SHARED_DATA

SWEEPS = SHARED_DATA / "sweeps"
REAL_CT = "neighbours from a real CT"
KINDS = {
    "clear": {"grade": "clear"},
    "typical": {},
    "hard": {"grade": "hard"},
    "wide band": {"band": "wide"},
    "partial view": {"view": "partial"},
    "flipped probe": {"flipped": True},
    "no kidney": {"view": "absent"},
    "deformed 5 mm": {"deformation_mm": 5.0},
    "breathing": {"breathing_mm": 17.0},
}


def truth_of(folder):
    return json.loads((folder / "truth.json").read_text())


def placed_points(plan, ct_to_frame):
    return {name: apply(ct_to_frame, one.points_mm) for name, one in plan.structures.items()}


def plan_of(folder):
    return read_plan(folder / "plan.nii.gz", side=truth_of(folder)["side"])


@cache
def real_kidneys():
    """One folder for each distinct CT kidney, or none without the shared data."""
    folders = sorted(SWEEPS.glob("kidney-*"))
    return list({(one / "plan.nii.gz").read_bytes(): one for one in folders}.values())


def draw(kind, seed):
    """Odd seeds image a real CT kidney, where there are any, and even ones a procedural one."""
    if kind == REAL_CT:
        organs, ct = (read_volume(SHARED_DATA / "ct" / f"{one}.nii.gz") for one in ("labels", "ct"))
        kidney = Volume((organs.voxels == 2 + seed % 2).astype(np.uint8), organs.ijk_to_ras)
        return random_case(seed, labels=kidney, ct=ct, side=("right", "left")[seed % 2])
    options = KINDS[kind]
    if seed % 2 and real_kidneys():
        folder = real_kidneys()[seed // 2 % len(real_kidneys())]
        labels = read_volume(folder / "plan.nii.gz")
        options = options | {"labels": labels, "side": truth_of(folder)["side"]}
    return random_case(seed, **options)


def verdict_on(sweep, model, clicks=NO_CLICKS):
    return acquire(Picture.of(sweep), model, clicks_mm=clicks)


def error_mm(case, alignment, names=None):
    """Against the truth when the sweep crossed the kidney's middle; infinite if there is none."""
    true = case.true_points(alignment.picture.sweep.times_s[alignment.middle_slice])
    true = {name: points for name, points in true.items() if not names or name in names}
    shown = {name: alignment.placed(case.plan.structures[name].points_mm) for name in true}
    return registration_error_mm(shown, true) if true else np.inf


def recorded_breathing():
    """The shared breathing recording: its slices, plan, motor, and true points by slice number."""
    folder, probe = SWEEPS / "kidney-breathing", read_probe(SWEEPS / "probe.toml")
    truth, plan = truth_of(folder), plan_of(folder)
    resting = placed_points(plan, np.array(truth["ct_to_transducer"]))

    def true_points(number):
        return {name: points + truth["shift_mm"][number] for name, points in resting.items()}

    return read_slices(folder / "sweep.igs.mha", probe), plan, probe.motor, true_points


class Bench:
    """Feeds a guide as the service does, with each search taking `search_slices` to return."""

    def __init__(self, plan, motor, *, search_slices=15, **options):
        self.guide, self.now_s = Guide(motor, **options), 0.0
        if plan:
            self.guide.open_case(plan, 0.0)
        self._assembler, self._search_slices = SweepAssembler(motor), search_slices
        self._out, self._wait = None, 0

    def offer(self, one):
        self.now_s = one.time_s
        self.guide.offer_slice(one, self.now_s)
        for sweep in self._assembler.add(one):
            if isinstance(sweep, Sweep) and (search := self.guide.offer_sweep(sweep, self.now_s)):
                self._out, self._wait = search, self._search_slices
        self._wait -= 1
        if self._out and self._wait < 0:
            self.guide.apply_search(self._out(), self.now_s)
            self._out = None
        return self.report()

    def report(self):
        return self.guide.report(self.now_s)


def shown_error_mm(guidance, true):
    """NaN if nothing is shown."""
    if guidance.ct_to_reference is None:
        return np.nan
    shown = {name: one.points_mm for name, one in guidance.surfaces().items()}
    return registration_error_mm(shown, true)


@dataclass
class Followed:
    """The error of what was shown at each slice after the first lock; NaN while hidden."""

    errors_mm: np.ndarray

    @classmethod
    def of(cls, errors_mm):
        errors_mm = np.array(errors_mm)
        shown = ~np.isnan(errors_mm)
        return cls(errors_mm[shown.argmax() :])

    @property
    def visible(self):
        return np.mean(~np.isnan(self.errors_mm))

    def percentile_mm(self, percent):
        return np.nanpercentile(self.errors_mm, percent) if self.visible else np.nan

    def __str__(self):
        median, p95, worst = (self.percentile_mm(percent) for percent in (50, 95, 100))
        return (
            f"visible {self.visible:.0%}, median {median:.2f} mm, p95 {p95:.2f} mm, "
            f"worst {worst:.2f} mm"
        )


def follow(slices, plan, motor, true_points):
    """Scores a console that, like a real one, gets new surfaces at every third slice."""
    bench, showing, errors_mm = Bench(plan, motor), None, []
    for number, one in enumerate(slices):
        report = bench.offer(one)
        if number % 3 == 0 or report.ct_to_reference is None:
            showing = report
        errors_mm.append(shown_error_mm(showing, true_points(number)))
    return Followed.of(errors_mm)
