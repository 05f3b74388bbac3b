"""Every registration method behind one call, and one trust check for them all."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from appliance.guidance.kidney.auto import NO_CLICKS, acquire, follow
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.registration import Fit, Registration
from appliance.guidance.kidney.thesis.approaches import APPROACHES, fit_approach
from appliance.guidance.kidney.thesis.start import start_from_clicks
from appliance.guidance.kidney.trust import MAX_BOUND_MM, Verdict
from calibration.arrays import Matrix, Points
from calibration.errors import InputError
from drivers.imaging.sweep import Sweep

AUTO = "auto"
METHODS = (AUTO, *APPROACHES)


def check_method(method: str) -> str:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose one of {', '.join(METHODS)}")
    return method


def register_sweep(
    sweep: Sweep,
    model: KidneyModel,
    *,
    method: str = AUTO,
    start: Matrix | None = None,
    clicks: Points | None = None,
) -> Registration:
    """Register one sweep on its own. `start` is Ct to Reference; clicks are in Reference."""
    return Registrar(model, method=method, start=start, clicks=clicks).register(sweep)


class Registrar:
    """Registers sweeps in turn, each starting from the last trusted pose."""

    def __init__(
        self, model: KidneyModel, *, method: str, start: Matrix | None, clicks: Points | None
    ) -> None:
        self._model, self._method = model, check_method(method)
        self._start, self._clicks = start, clicks
        self._last: Verdict | None = None

    def register(self, sweep: Sweep) -> Registration:
        picture = Picture.of(sweep)
        if self._method == AUTO and self._last and (verdict := follow(picture, self._last)):
            registration = registration_of(verdict)
        else:
            registration, verdict = find_kidney(
                picture, self._model, method=self._method, start=self._start, clicks=self._clicks
            )
        if registration.trusted:
            # Clicks mark the kidney in one sweep, and it may have moved by the next.
            self._last, self._start, self._clicks = verdict, registration.ct_to_reference, None
        return registration


def find_kidney(
    picture: Picture,
    model: KidneyModel,
    *,
    method: str,
    start: Matrix | None,
    clicks: Points | None,
) -> tuple[Registration, Verdict]:
    """The method's result, and the search's own verdict that it was checked against.

    The search runs even from a given start: only its rivals show that a start was the wrong way
    round.
    """
    if check_method(method) != AUTO and start is None and clicks is not None and len(clicks):
        start = start_from_clicks(picture.sweep, model.plan, clicks)
    search = partial(
        acquire,
        picture,
        model,
        clicks_mm=NO_CLICKS if clicks is None else clicks,
        hints=() if start is None else [start],
    )
    if method == AUTO:
        verdict = search()
        return registration_of(verdict), verdict
    with ThreadPoolExecutor(1) as beside:
        found = beside.submit(search)
        start = found.result().alignment.ct_to_reference if start is None else start
        fit = fit_approach(method, picture.sweep, model.plan, start, clicks)
    return _checked(method, fit, found.result()), found.result()


def registration_of(verdict: Verdict) -> Registration:
    found = verdict.support.coverage > 0
    return Registration(
        AUTO,
        verdict.trusted,
        verdict.reason,
        verdict.alignment.ct_to_reference if found else None,
        verdict.error_bound_mm,
        verdict.alignment.warp,
    )


def _checked(method: str, fit: Fit, verdict: Verdict) -> Registration:
    """Bound another method's error by its distance from the pose that the picture supports."""
    reason, bound_mm = fit.failure or verdict.reason, None
    if verdict.error_bound_mm is not None and not fit.failure:
        gap_mm = verdict.alignment.separation_mm(fit.placed)
        bound_mm = verdict.error_bound_mm + gap_mm
        if verdict.trusted and bound_mm > MAX_BOUND_MM:
            reason = f"{method} ended {gap_mm:.0f} mm from the best fit to the capsule; use {AUTO}"
    trusted = bound_mm is not None and bound_mm <= MAX_BOUND_MM
    return Registration(method, trusted, reason, fit.ct_to_reference, bound_mm, fit.warp)
