"""The coarse search: every position of the kidney, at every turn that a flank approach allows.

Each surface point adds a shifted copy of the evidence for its own direction, in bytes. With a few
hundred points that is several times quicker than correlation by FFT.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from appliance.guidance.kidney.field import (
    BRIGHT,
    RIDGE,
    SPACING_MM,
    EdgeField,
    smoothed,
)
from appliance.guidance.kidney.template import Template
from calibration.arrays import Floats, Ints, Mask, Points
from calibration.compiled import inlined, kernel, over_cores
from calibration.transforms import unit

CELL_MM = 2 * SPACING_MM
MAX_SKEW_DEG = 46.0
"""How far the kidney's long axis may lie from the array's."""
SKEW_STEP_DEG = 14.0
ROLLS_DEG = np.linspace(-88, 88, 9)
"""From an anterior approach to a posterior one."""
USUAL_CENTRE_MM = np.array([0.0, 84.0, 0.0])
DIRECTIONS = 48
GROUP = 8
"""Points summed in one byte."""
FULL_VOTE = 127 // GROUP
GAIN = 1.5
"""Pooled evidence seldom passes two thirds."""
BARRED = -20_000


def sphere_points(count: int) -> Points:
    """Evenly spread directions, in order of their angle from +x."""
    along = 1 - (2 * np.arange(count) + 1) / count
    round_rad = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    across = np.sqrt(1 - along**2)
    return np.column_stack([along, across * np.cos(round_rad), across * np.sin(round_rad)])


@cache
def flank_turns() -> Floats:
    """Rotations from the kidney's own frame to Transducer, with the probe either way round."""
    axes = sphere_points(round(4 * np.pi / np.radians(SKEW_STEP_DEG) ** 2))
    axes = axes[axes[:, 0] > np.cos(np.radians(MAX_SKEW_DEG))]
    skews = Rotation.from_rotvec(unit(np.cross([1, 0, 0], axes)) * np.arccos(axes[:, :1]))
    rolls = Rotation.from_euler("x", ROLLS_DEG[:, None], degrees=True)
    turns = (skews.as_matrix()[:, None] @ rolls.as_matrix()).reshape(-1, 3, 3)
    return np.concatenate([turns, np.diag([-1, 1, -1]) @ turns])


def best_placings(
    field: EdgeField, template: Template, clicks_mm: Points, *, range_mm: Points, per_turn: int
) -> tuple[Floats, Floats]:
    """A few kidney-to-Transducer matrices for each turn, and their votes."""
    turns, directions = flank_turns(), sphere_points(DIRECTIONS)
    pooled = smoothed(field.channels)[::2, ::2, ::2]
    size = np.array([pooled.shape[2], pooled.shape[0], pooled.shape[1]])
    low, high = (
        np.clip(np.round((limit - field.origin_mm) / CELL_MM).astype(int), 0, size - 1)
        for limit in (USUAL_CENTRE_MM - range_mm, USUAL_CENTRE_MM + range_mm)
    )
    span = high - low + 1
    cells = np.round(template.points_mm @ turns.mT / CELL_MM).astype(int) + low
    before = np.maximum(-cells.min(axis=(0, 1)), 0)
    after = np.maximum(cells.max(axis=(0, 1)) + span - size, 0)
    # The padding after a row serves as the padding before the next.
    after[0] = max(after[0] - before[0], cells[..., 0].max() + 1 - size[0], 0)
    after[1] += 1

    mixes = np.zeros((DIRECTIONS + 2, pooled.shape[-1]), np.float32)
    mixes[:DIRECTIONS, :3], mixes[:DIRECTIONS, RIDGE] = directions, template.mixes[:, RIDGE].max()
    mixes[DIRECTIONS:, BRIGHT] = -0.7, 0.7
    evidence = np.zeros((len(mixes), *(before + size + after)[[1, 2, 0]]), np.int8)
    over_cores(_cast, len(mixes), np.moveaxis(pooled, -1, 0).copy(), mixes, before, evidence)

    kinds = (template.mixes[:, :3] @ turns.mT @ directions.T).argmax(axis=-1)
    brightness = template.mixes[:, BRIGHT]
    kinds[:, brightness != 0] = DIRECTIONS + (brightness[brightness != 0] > 0)
    x, y, z = np.moveaxis(cells + before, -1, 0)
    starts = np.ravel_multi_index((kinds, y, z, x), evidence.shape)
    peaks = np.zeros((len(turns), per_turn, 4), np.int64)
    j, k, i = np.indices((span[1], span[2], evidence.shape[-1]))
    centres_mm = field.origin_mm + (np.stack([i, j, k], axis=-1) + low) * CELL_MM
    allowed = (i < span[0]) & _within_reach(centres_mm, clicks_mm, template)
    handicaps = np.where(allowed, 0, BARRED).astype(np.int16)
    over_cores(_vote, len(turns), evidence, starts, handicaps, peaks)

    placings = np.tile(np.eye(4), (*peaks.shape[:2], 1, 1))
    placings[..., :3, :3] = turns[:, None]
    placings[..., :3, 3] = field.origin_mm + (peaks[..., :3] + low) * CELL_MM
    return placings.reshape(-1, 4, 4), peaks[..., 3].ravel() / (GAIN * FULL_VOTE * len(cells[0]))


def _within_reach(centres_mm: Points, clicks_mm: Points, template: Template) -> Mask:
    """Whether a kidney centred at each place could touch most of the clicks."""
    reach_mm = np.linalg.norm(template.points_mm, axis=1).max() + 2 * CELL_MM
    reached = np.zeros(centres_mm.shape[:-1])
    for click_mm in clicks_mm:
        reached += np.linalg.norm(centres_mm - click_mm, axis=-1) < reach_mm
    return reached >= 0.75 * len(clicks_mm)


@kernel
def _cast(
    start: int, stop: int, pooled: Floats, mixes: Floats, before: Ints, evidence: NDArray[np.int8]
) -> None:
    row = np.empty(pooled.shape[3], np.float32)
    for kind in range(start, stop):
        for j in range(pooled.shape[1]):
            for k in range(pooled.shape[2]):
                row[:] = 0
                for channel in range(BRIGHT + 1):
                    weight, source = mixes[kind, channel], pooled[channel, j, k]
                    for i in range(len(row)):
                        row[i] += weight * source[i]
                target = evidence[kind, j + before[1], k + before[2], before[0] :]
                for i in range(len(row)):
                    target[i] = np.rint(FULL_VOTE * min(max(GAIN * row[i], -1), 1))


@kernel
def _vote(
    start: int, stop: int, evidence: NDArray[np.int8], starts: Ints, handicaps: Ints, peaks: Ints
) -> None:
    flat, (rows, width) = evidence.ravel(), evidence.shape[2:]
    for turn in range(start, stop):
        totals = handicaps.copy()
        for first in range(0, starts.shape[1] - GROUP + 1, GROUP):
            for j in range(len(totals)):
                total, at, up = totals[j].ravel(), starts[turn, first:], j * rows * width
                a, b, c = flat[at[0] + up :], flat[at[1] + up :], flat[at[2] + up :]
                d, e, f = flat[at[3] + up :], flat[at[4] + up :], flat[at[5] + up :]
                g, h = flat[at[6] + up :], flat[at[7] + up :]
                for n in range(len(total)):
                    total[n] += np.int8(a[n] + b[n] + c[n] + d[n] + e[n] + f[n] + g[n] + h[n])
        for peak in peaks[turn]:
            j, k, i = _highest(totals)
            peak[0], peak[1], peak[2], peak[3] = i, j, k, totals[j, k, i]
            totals[max(j - 3, 0) : j + 4, max(k - 3, 0) : k + 4, max(i - 3, 0) : i + 4] = BARRED


@inlined
def _highest(totals: Ints) -> tuple[int, int, int]:
    """The plane is found first, by a loop that vectorises; `argmax` does not."""
    best_plane, best = 0, -np.inf
    for j in range(len(totals)):
        plane, highest = totals[j].ravel(), totals[j, 0, 0]
        for n in range(len(plane)):
            highest = max(highest, plane[n])
        if highest > best:
            best_plane, best = j, float(highest)
    k, i = divmod(int(totals[best_plane].argmax()), totals.shape[2])
    return best_plane, k, i
