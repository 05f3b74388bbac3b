"""The tracker's lag behind the video, from moving the probe up and down over a flat floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats, Grey, Mask, Points
from calibration.errors import InputError
from calibration.fitting import principal_spreads, root_mean_square
from calibration.motion import MAX_LAG_S, MAX_POSE_GAP_S

LAG_STEP_S = 0.001
MIN_OVERLAP_S = 2.0
MIN_PICTURES = 20
MIN_TRAVEL_MM = 8.0
MIN_TRAVEL_PIXELS = 15.0
MIN_CORRELATION = 0.9
MAX_UNCERTAINTY_S = 0.01
AS_GOOD = 1.3
"""A steady rhythm also fits half a period later. Among fits this close, the least lag is taken."""
STRAY_MEDIANS = 6
SEARCHED_COLUMNS = 64
MIN_LINE_COLUMNS = 5
OFF_LINE_SHARE = 0.015
"""Of the picture's height."""


@dataclass(frozen=True, eq=False)
class Lag:
    lag_s: float
    """As in Plus: what the video shows at time t, the tracker reports at t + lag."""
    uncertainty_s: float
    error_mm: float
    times_s: Floats
    video_mm: Floats
    tracker_mm: Floats
    """At the video's times, corrected for the lag."""
    lags_s: Floats
    errors_mm: Floats


def floor_rows(pictures: Sequence[Grey]) -> Floats:
    """The row at which the brightest moving line crosses the middle of each picture, or NaN."""
    step = max(1, pictures[0].shape[1] // SEARCHED_COLUMNS)
    columns = np.stack([picture[:, step // 2 :: step].T for picture in pictures])
    # What never moves is lettering, or the ringing at the probe's face.
    still = np.sort(columns[:: max(1, len(columns) // 40)], axis=0)
    still = still[len(still) // 4].astype(np.float32)
    across = step // 2 + step * np.arange(columns.shape[1]) - pictures[0].shape[1] / 2
    return np.array([_line_row(np.maximum(one - still, 0), across) for one in columns])


def _line_row(echoes: Floats, across: Floats) -> float:
    rows = np.arange(echoes.shape[1])
    reach = max(2.0, OFF_LINE_SHARE * len(rows))
    smooth = ndimage.uniform_filter1d(echoes, round(reach), axis=1)
    peaks = smooth.max(axis=1)
    lit = peaks > 0.2 * peaks.max()
    if np.count_nonzero(lit) < MIN_LINE_COLUMNS:
        return np.nan
    echoes, smooth, across = echoes[lit], smooth[lit], across[lit]
    near = echoes * (np.abs(rows - smooth.argmax(axis=1)[:, np.newaxis]) <= 2 * reach)
    weights = near * (near >= near.max(axis=1, keepdims=True) / 2)
    depths = weights @ rows / weights.sum(axis=1)
    # Of the lines through two columns, the one that most others agree with.
    first, second = np.triu_indices(len(across), len(across) // 3)
    slopes = (depths[second] - depths[first]) / (across[second] - across[first])
    lines = depths[first, np.newaxis] + slopes[:, np.newaxis] * (across - across[first, np.newaxis])
    misses = np.minimum(np.abs(lines - depths), reach)
    agreeing = misses[np.argmin(misses.sum(axis=1))] < reach
    if np.count_nonzero(agreeing) < max(MIN_LINE_COLUMNS, len(across) / 3):
        return np.nan
    return float(np.polyfit(across[agreeing], depths[agreeing], 1)[1])


def find_lag(video_s: Floats, rows: Floats, tracker_s: Floats, positions_mm: Points) -> Lag:
    """Both series rise in time. The floor's rows are matched to the probe's main motion."""
    if min(video_s[-1], tracker_s[-1]) - max(video_s[0], tracker_s[0]) < MIN_OVERLAP_S:
        raise InputError(
            f"their timestamps overlap by under {MIN_OVERLAP_S:g} s; "
            "record both together, on one clock, for about 10 s"
        )
    during = (tracker_s >= video_s[0]) & (tracker_s <= video_s[-1])
    seen = np.isfinite(rows)
    if min(np.count_nonzero(seen), np.count_nonzero(during)) < MIN_PICTURES:
        raise InputError(
            f"a moving line shows in {np.count_nonzero(seen)} pictures, with "
            f"{np.count_nonzero(during)} poses: too little motion, or none in view; "
            "move the probe up and down over the tank's floor, with its marker in view"
        )
    video_s, rows = video_s[seen], rows[seen]
    travel_mm = positions_mm @ principal_spreads(positions_mm[during])[1][0]
    if np.ptp(travel_mm[during]) < MIN_TRAVEL_MM or np.ptp(rows) < MIN_TRAVEL_PIXELS:
        raise InputError(
            f"there is too little motion, {np.ptp(travel_mm[during]):.1f} mm and "
            f"{np.ptp(rows):.0f} pixels; move the probe 20 mm up and down, about once a second"
        )
    lag = _aligned(video_s, rows, tracker_s, travel_mm)
    # Pictures in which an echo was taken for the floor.
    misses_mm = np.abs(lag.video_mm - lag.tracker_mm)
    kept = ~np.isin(video_s, lag.times_s[misses_mm > STRAY_MEDIANS * np.median(misses_mm)])
    return _checked(_aligned(video_s[kept], rows[kept], tracker_s, travel_mm))


def _aligned(video_s: Floats, rows: Floats, tracker_s: Floats, travel_mm: Floats) -> Lag:
    lags_s = np.arange(-MAX_LAG_S, MAX_LAG_S + LAG_STEP_S / 2, LAG_STEP_S)
    misfits = np.array([_match(video_s + lag, rows, tracker_s, travel_mm)[0] for lag in lags_s])
    dips = misfits == ndimage.minimum_filter1d(misfits, round(0.2 / LAG_STEP_S))
    good = np.flatnonzero(dips & (misfits <= AS_GOOD * misfits.min() + 0.01))
    lag_s = float(lags_s[good[np.argmin(np.abs(lags_s[good]))]])
    _, covered, video_mm, tracker_mm = _match(video_s + lag_s, rows, tracker_s, travel_mm)
    if np.count_nonzero(covered) < MIN_PICTURES:
        raise InputError("too few pictures have a pose; keep the probe's marker in view")
    times_s = video_s[covered]
    error_mm = root_mean_square(video_mm - tracker_mm)
    # A steady drift says nothing of the lag: only changes of speed do.
    speeds_mm_s = np.diff(tracker_mm) / np.diff(times_s)
    uncertainty_s = error_mm / max(float(np.std(speeds_mm_s)), 1e-9) / np.sqrt(len(times_s))
    errors_mm = misfits * np.std(tracker_mm)
    return Lag(lag_s, uncertainty_s, error_mm, times_s, video_mm, tracker_mm, lags_s, errors_mm)


def _match(
    times_s: Floats, rows: Floats, tracker_s: Floats, travel_mm: Floats
) -> tuple[float, Mask, Floats, Floats]:
    """The share of the motion left unexplained, the pictures used, and both series in mm."""
    after = np.searchsorted(tracker_s, times_s).clip(1, len(tracker_s) - 1)
    covered = (times_s >= tracker_s[0]) & (times_s <= tracker_s[-1])
    covered &= tracker_s[after] - tracker_s[after - 1] <= MAX_POSE_GAP_S
    if np.count_nonzero(covered) < MIN_PICTURES:
        return 1.0, covered, rows, rows
    tracker_mm, rows = np.interp(times_s[covered], tracker_s, travel_mm), rows[covered]
    tracker_mm, rows = tracker_mm - tracker_mm.mean(), rows - rows.mean()
    video_mm = rows * (rows @ tracker_mm) / (rows @ rows + 1e-12)
    unexplained = np.linalg.norm(video_mm - tracker_mm) / (np.linalg.norm(tracker_mm) + 1e-12)
    return float(unexplained), covered, video_mm, tracker_mm


def _checked(lag: Lag) -> Lag:
    unexplained = lag.error_mm**2 / (np.var(lag.tracker_mm) + 1e-12)
    if unexplained > 1 - MIN_CORRELATION**2 or abs(lag.lag_s) > MAX_LAG_S - LAG_STEP_S:
        raise InputError(
            f"the picture does not follow the tracker at any lag up to {MAX_LAG_S:g} s; "
            "check that they were recorded together, and move the probe straight up and down"
        )
    if lag.uncertainty_s > MAX_UNCERTAINTY_S:
        raise InputError(
            f"there is too little motion, which leaves the lag {1000 * lag.uncertainty_s:.0f} ms "
            "uncertain; move the probe up and down faster, for about 10 s"
        )
    return lag
