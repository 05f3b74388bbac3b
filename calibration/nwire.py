"""Probe calibration from tracked pictures of an N-wire phantom."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from calibration.arrays import Floats, Grey, Matrix
from calibration.errors import InputError
from calibration.fitting import principal_spreads, through_each
from calibration.motion import MAX_LAG_S, poses_at
from calibration.phantom import NWires
from calibration.wire_dots import Centring, candidate_dots, centred_dots
from calibration.wire_fit import Cuts, Refinement, linear_fit, refined, reported_error_mm
from calibration.wire_labels import FACINGS, Rows, labellings, rows_of

MIN_PICTURES = 10
MIN_MOTION_MM = 1.5
"""A standard deviation: about 5 mm from end to end."""
MIN_DOT_SPREAD_MM = 1.0
MAX_ERROR_MM = 4.0
CLEARLY_WORSE = 1.25
MISLABELLED_MM = 4.0
"""A dot this far from where the tracker expects it is taken for an echo, if another is nearer."""
LEAST_OFF_LINE_MM = 1.2
"""Rows are found before their dots are centred, so they need this much slack."""
SPARE_DOTS = 22
TRIAL_PICTURES = 40
TRIAL_PIXELS_MM = (0.04, 0.06, 0.09, 0.135, 0.2, 0.3, 0.45)


@dataclass(frozen=True)
class WireSettings:
    pixel_mm: float | None = None
    """Roughly; without it, or if it finds no wires, sizes are tried."""
    clip: tuple[int, int, int, int] | None = None
    """First column, first row, width and height of the part to search."""
    off_line_mm: float = LEAST_OFF_LINE_MM
    centring: Centring = field(default_factory=Centring)
    refinement: Refinement = "NONE"
    isotropic: bool = False


class Shot(NamedTuple):
    picture: Grey
    """In MF orientation."""
    phantom_to_probe: Matrix
    time_s: float


def lagged(shots: Sequence[Shot], lag_s: float) -> list[Shot]:
    """Give each picture the pose that was reported `lag_s` after it."""
    if lag_s == 0:
        return list(shots)
    times_s = np.array([shot.time_s for shot in shots])
    poses = poses_at(times_s + lag_s, times_s, np.array([shot.phantom_to_probe for shot in shots]))
    return [shot._replace(phantom_to_probe=pose) for shot, pose in zip(shots, poses, strict=True)]


@dataclass(frozen=True, eq=False)
class _Search:
    """One picture's dots, before it is known which way the probe faces."""

    shot: Shot
    part: Grey
    corner: Floats
    pixel_mm: float
    centring: Centring
    dots: Floats
    rows: Rows

    @classmethod
    def of(cls, shot: Shot, wires: NWires, settings: WireSettings) -> "_Search":
        assert settings.pixel_mm
        left, top, width, height = settings.clip or (0, 0, *shot.picture.shape[::-1])
        part = shot.picture[top : top + height, left : left + width]
        if min(part.shape) < 16:
            raise InputError("the clip rectangle misses its pictures; correct ClipRectangleOrigin")
        most = 3 * len(wires.ends_mm) + SPARE_DOTS
        dots, brightness = candidate_dots(part, settings.pixel_mm, most=most)
        rows = rows_of(dots * settings.pixel_mm, brightness, off_line_mm=settings.off_line_mm)
        return cls(
            shot, part, np.array([left, top]), settings.pixel_mm, settings.centring, dots, rows
        )

    def ways(self, wires: NWires, facing: tuple[int, int]) -> Floats:
        return self.dots[labellings(self.dots * self.pixel_mm, self.rows, wires, facing)]

    def likeliest(self, ways: Floats, wires: NWires, image_to_probe: Matrix) -> tuple[Floats, bool]:
        """The tracker only chooses among sound patterns, so it cannot hide a real error."""
        phantom_to_image = np.linalg.solve(image_to_probe, self.shot.phantom_to_probe)
        expected = wires.dots(phantom_to_image[np.newaxis]) - self.corner
        off_mm = self.pixel_mm * np.linalg.norm(ways - expected, axis=-1).max(axis=(1, 2))
        way = ways[np.argmax(off_mm < MISLABELLED_MM)]
        return centred_dots(self.part, way, self.pixel_mm, self.centring)


@dataclass(frozen=True, eq=False)
class WireCalibration:
    image_to_probe: Matrix
    cuts: Cuts
    settings: WireSettings
    facing: tuple[int, int]

    def error_mm(self, cuts: Cuts) -> float:
        return reported_error_mm(cuts.errors_mm(self.image_to_probe))

    def residual_lag_s(self, shots: Sequence[Shot]) -> float:
        """The lag at which these shots would fit best, or 0 if none makes a clear difference."""

        def error_mm(lag_s: float) -> float:
            poses = np.array([shot.phantom_to_probe for shot in lagged(shots, lag_s)])
            cuts = replace(self.cuts, phantom_to_probe=poses[self.cuts.frames])
            return reported_error_mm(cuts.errors_mm(linear_fit(cuts)[0]))

        best = minimize_scalar(error_mm, bounds=(-MAX_LAG_S, MAX_LAG_S), options={"xatol": 0.005})
        return float(best.x) if CLEARLY_WORSE * best.fun < error_mm(0) else 0.0

    def validate(self, shots: Sequence[Shot]) -> Cuts:
        searches = [_Search.of(shot, self.cuts.wires, self.settings) for shot in shots]
        cuts = _cuts(searches, self.cuts.wires, self.facing, self.image_to_probe)
        _require_pictures(cuts, len(shots), least=1)
        _require_fit(self.error_mm(cuts), "keep the phantom, markers and depth as when calibrating")
        return cuts


def calibrate_wires(
    shots: Sequence[Shot], wires: NWires, settings: WireSettings
) -> WireCalibration:
    _require_motion(np.array([shot.phantom_to_probe for shot in shots]), wires)
    settings = _with_pixel_size(shots, wires, settings)
    searches = [_Search.of(shot, wires, settings) for shot in shots]
    facing, rough = _facing(searches, wires)
    cuts = _cuts(searches, wires, facing, rough)
    _require_motion(cuts.phantom_to_probe, wires)
    start, used = linear_fit(cuts)
    matrix = refined(cuts, start, used, settings.refinement, isotropic=settings.isotropic)
    return WireCalibration(matrix, cuts, settings, facing)


def _cuts(
    searches: Sequence[_Search], wires: NWires, facing: tuple[int, int], rough: Matrix | None = None
) -> Cuts:
    """Without a `rough` calibration, the dots too are rough."""
    found, clear = {}, []
    for frame, search in enumerate(searches):
        if len(ways := search.ways(wires, facing)):
            way, bright = (ways[0], True) if rough is None else search.likeliest(ways, wires, rough)
            found[frame] = way + search.corner
            clear += [frame] * bright
    # A very faint dot may be an echo standing in for a wire that does not show.
    frames = clear if len(clear) >= max(MIN_PICTURES, len(found) / 3) else list(found)
    poses = np.array([searches[frame].shot.phantom_to_probe for frame in frames])
    return Cuts(wires, frames, np.array([found[frame] for frame in frames]), poses)


def _with_pixel_size(shots: Sequence[Shot], wires: NWires, given: WireSettings) -> WireSettings:
    sample = shots[:: max(1, len(shots) // 8)]

    def support(settings: WireSettings) -> float:
        """Faint echoes can form the pattern at any scale, but the wires are the brightest dots."""
        total = 0.0
        for search in (_Search.of(shot, wires, settings) for shot in sample):
            dots_mm = search.dots * search.pixel_mm
            found = [labellings(dots_mm, search.rows, wires, facing)[:1] for facing in FACINGS]
            total += np.mean(np.concatenate(found) < 3 * len(wires.ends_mm), axis=(1, 2)).max(
                initial=0
            )
        return total / len(sample)

    if given.pixel_mm and support(given) > 0.5:
        return given
    sizes_mm = filter(None, (given.pixel_mm, *TRIAL_PIXELS_MM))
    return max((replace(given, pixel_mm=size_mm) for size_mm in sizes_mm), key=support)


def _facing(searches: Sequence[_Search], wires: NWires) -> tuple[tuple[int, int], Matrix]:
    """A phantom can look the same turned round, but only one way agrees with the tracker."""
    trials: list[tuple[float, tuple[int, int], Matrix]] = []
    for sample in (searches[:: max(1, len(searches) // TRIAL_PICTURES)], searches):
        # Patterns that lie in one plane have no upside down.
        facings = FACINGS if np.ptp(wires.section_mm[..., 1]) > 1 else FACINGS[::2]
        found = {facing: _cuts(sample, wires, facing) for facing in facings}
        fullest = max(found.values(), key=lambda cuts: len(cuts.frames))
        if len(fullest.frames) >= 2 * MIN_PICTURES:
            break
    _require_pictures(fullest, len(searches), least=MIN_PICTURES)
    _require_spread(fullest, searches[0].pixel_mm)
    for facing, cuts in found.items():
        if len(cuts.frames) >= max(MIN_PICTURES, len(fullest.frames) / 2):
            matrix, _ = linear_fit(cuts)
            trials.append((float(np.median(cuts.errors_mm(matrix))), facing, matrix))
    (error_mm, facing, matrix), *others = sorted(trials, key=lambda trial: trial[0])
    _require_fit(error_mm, "check the phantom's wires and its Phantom to Reference transform")
    if others and others[0][0] < CLEARLY_WORSE * error_mm:
        raise InputError(
            "there is too little motion to tell which way the probe faces; "
            "slide it along and across the wires"
        )
    return facing, matrix


def _require_motion(phantom_to_probe: Floats, wires: NWires) -> None:
    centres_mm = through_each(phantom_to_probe, wires.ends_mm.reshape(1, -1, 3).mean(axis=1))
    if (motion_mm := principal_spreads(centres_mm[:, 0])[0][0]) < MIN_MOTION_MM:
        raise InputError(
            f"there is too little motion, {motion_mm:.1f} mm about the mean; "
            "slide the probe 20 mm along the wires, and raise and lower it"
        )


def _require_spread(cuts: Cuts, pixel_mm: float) -> None:
    if principal_spreads(cuts.dots[:, :, 1].reshape(-1, 2))[0][1] * pixel_mm < MIN_DOT_SPREAD_MM:
        raise InputError(
            "there is too little motion, as the diagonal wires stay on one line of the picture; "
            "slide the probe along the wires, and raise and lower it"
        )


def _require_pictures(cuts: Cuts, pictures: int, *, least: int) -> None:
    if len(cuts.frames) < least:
        raise InputError(
            f"all {cuts.wires.ends_mm.size // 6} wires show in only {len(cuts.frames)} of "
            f"{pictures} tracked pictures; check that the phantom's definition is the right one, "
            "and record with every wire in view"
        )


def _require_fit(error_mm: float, remedy: str) -> None:
    if not error_mm <= MAX_ERROR_MM:
        raise InputError(
            f"the wires lie {error_mm:.1f} mm from where the tracker has them; {remedy}"
        )
