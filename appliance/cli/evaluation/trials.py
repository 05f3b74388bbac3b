"""Runs methods on a case whose answer is known."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from appliance.guidance.kidney.evaluation.metrics import Errors, errors_between, volume_error
from appliance.guidance.kidney.evaluation.starts import seeded_clicks, seeded_start
from appliance.guidance.kidney.methods import register_sweep
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.registration import Registration
from appliance.guidance.kidney.thesis.convergence import UNCONVERGED
from appliance.guidance.kidney.thesis.start import start_from_clicks
from calibration.arrays import Floats, Matrix, Points
from calibration.errors import InputError
from drivers.files.case_folder import KnownCase
from drivers.imaging.plan import Surface

CLICK_COUNTS = (8, 9, 10, 12, 15, 20, 30)


@dataclass(frozen=True, eq=False)
class Trial:
    folder: Path
    number: int
    registration: Registration
    before: Errors | None = None
    """None when the clicks were refused."""
    after: Errors | None = None
    """The same as `before` when the method gave no pose: a failure is never left out of a mean."""
    seconds: float | None = None

    @property
    def ratio(self) -> float | None:
        if not (self.before and self.after and self.before.volume_error > 0):
            return None
        return self.after.volume_error / self.before.volume_error

    @property
    def failed(self) -> bool:
        return self.registration.ct_to_reference is None or UNCONVERGED in self.registration.reason


class ClickTrial(NamedTuple):
    clicks: int
    volume_error: float | None
    """Of the start alone; None when the clicks were refused."""


def seeded_trials(
    case: KnownCase, methods: Sequence[str], volume_errors: Floats, *, seed: int
) -> Iterator[Trial]:
    """Every method gets the same starts, one for each of `volume_errors`."""
    model, rng = KidneyModel.of(case.plan), _rng(case, seed)
    for number, wanted in enumerate(volume_errors, 1):
        start = seeded_start(case.plan.kidney, case.ct_to_reference, rng, wanted=wanted)
        for method in methods:
            yield _run(case, model, method, number, start, None)


def clicked_trials(case: KnownCase, methods: Sequence[str], clicks_mm: Points) -> Iterator[Trial]:
    try:
        start = start_from_clicks(case.sweep, case.plan, clicks_mm)
    except InputError as refusal:
        yield from (
            Trial(case.folder, 1, Registration(one, False, str(refusal))) for one in methods
        )
        return
    model = KidneyModel.of(case.plan)
    for method in methods:
        yield _run(case, model, method, 1, start, clicks_mm)


def click_trials(case: KnownCase, *, count: int, seed: int) -> Iterator[ClickTrial]:
    """The start's error against the number of clicks (Bartlett 2011, figure 5.1)."""
    true, rng = case.plan.kidney.transformed(case.ct_to_reference), _rng(case, seed)
    for clicks in CLICK_COUNTS * count:
        try:
            clicks_mm = seeded_clicks(case.sweep, true, clicks, rng)
            start = start_from_clicks(case.sweep, case.plan, clicks_mm)
        except InputError:
            yield ClickTrial(clicks, None)
        else:
            yield ClickTrial(clicks, volume_error(case.plan.kidney.transformed(start), true))


def _placed(structures_ct: dict[str, Surface], ct_to_reference: Matrix) -> dict[str, Surface]:
    return {name: surface.transformed(ct_to_reference) for name, surface in structures_ct.items()}


def _run(
    case: KnownCase,
    model: KidneyModel,
    method: str,
    number: int,
    start: Matrix,
    clicks_mm: Points | None,
) -> Trial:
    began_s = time.perf_counter()
    result = register_sweep(case.sweep, model, method=method, start=start, clicks=clicks_mm)
    seconds = time.perf_counter() - began_s
    true = _placed(case.plan.structures, case.ct_to_reference)
    before = after = errors_between(_placed(case.plan.structures, start), true)
    if result.ct_to_reference is not None:
        after = errors_between(
            _placed(result.structures_ct(case.plan), result.ct_to_reference), true
        )
    return Trial(case.folder, number, result, before, after, seconds)


def _rng(case: KnownCase, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, *bytes(Path(case.folder.resolve().name))])
