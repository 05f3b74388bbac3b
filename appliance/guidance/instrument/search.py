"""Proposes straight lines along which the ridge scores stay high."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.ridges import HEADINGS, ridges_of
from appliance.guidance.instrument.view import Fan, View
from calibration.arrays import Floats, Mask, Matrix, Points
from calibration.compiled import inlined, kernel, over_cores
from calibration.transforms import apply, rotate, unit

_SEEDS = 2500
_FINALISTS = 200
_DIRECTIONS = 110
_NUDGE_RAD = np.radians(3.5)
_SAME_LINE_MM = 3.0
_FIRST_REACH_MM = 12.0
_TOLL = 0.3
"""What each step of a run costs, as a share of the weakest seed's score."""
_WALL_MM, _WALL_SLOPE = 35.0, 0.3
_RIB_SHARE = 0.7
"""A first guess is rough, so it must be this much shallower and flatter to be dropped."""


@dataclass(frozen=True, eq=False)
class Line:
    """A stretch of the rod's bright face."""

    middle_mm: Points
    direction: Points
    length_mm: float

    def at(self, along_mm: Floats | float) -> Points:
        return self.middle_mm + np.multiply.outer(along_mm, self.direction)

    def transformed(self, a_to_b: Matrix) -> "Line":
        return Line(apply(a_to_b, self.middle_mm), rotate(a_to_b, self.direction), self.length_mm)


def lies_like_a_rib(view: View, places_mm: Points, directions: Points, share: float = 1.0) -> Mask:
    """A rib is a rod with a shadow too, but it lies flat in the body wall."""
    shallow = places_mm[..., 1] - view.face_y_mm < share * _WALL_MM
    return shallow & (np.abs(directions[..., 1]) < share * _WALL_SLOPE)


def propose_lines(view: View, radius_mm: float, count: int) -> list[Line]:
    """The best few, none along another."""
    ridges = ridges_of(view, radius_mm)
    seeds, least = _seeds(ridges.scores.max(axis=0))
    if not len(seeds):
        return []

    def best_runs(seeds: Points, directions: Points, reach: int) -> Floats:
        runs = np.zeros((len(seeds), 6))
        arguments = (ridges.scores, least, ridges.fan, seeds, directions, reach, runs)
        over_cores(_best_runs, len(seeds), *arguments)
        return runs

    every_way = np.tile(_hemisphere(), (len(seeds), 1, 1))
    runs = best_runs(seeds, every_way, round(_FIRST_REACH_MM / ridges.cell_mm))
    # Ribs outscore a faint rod, and there are enough of them to take every place.
    ribs = lies_like_a_rib(view, view.low_mm + ridges.cell_mm * seeds, runs[:, 3:], _RIB_SHARE)
    finalists = np.argsort(np.where(ribs, 0, -runs[:, 0]))[:_FINALISTS]
    seeds, runs = seeds[finalists], runs[finalists]
    for nudge_rad in (_NUDGE_RAD, _NUDGE_RAD / 2):
        runs = best_runs(seeds, _nudged(runs[:, 3:], nudge_rad), sum(ridges.scores.shape))

    votes, back, forth, directions = runs[:, 0], runs[:, 1], runs[:, 2], runs[:, 3:]
    middles_mm = view.low_mm + ridges.cell_mm * (seeds + (forth - back)[:, None] / 2 * directions)
    lines: list[Line] = []
    while len(lines) < count and votes[best := votes.argmax()] > 0:
        length_mm = ridges.cell_mm * (back[best] + forth[best] + 1)
        lines.append(Line(middles_mm[best], directions[best], length_mm))
        apart_mm = np.linalg.norm(np.cross(middles_mm - middles_mm[best], directions[best]), axis=1)
        votes[apart_mm < _SAME_LINE_MM] = 0
    return lines


def _seeds(scores: Floats) -> tuple[Points, float]:
    """The highest cells that no neighbour overtops, and the least of their scores."""
    inner = (slice(1, -1),) * 3
    highest = scores[inner] > 0
    for axis in range(3):
        for side in (slice(None, -2), slice(2, None)):
            highest &= scores[inner] >= scores[(*inner[:axis], side, *inner[axis + 1 :])]
    heights = scores[inner][highest]
    # In the order of the grid, so that one seed's cells are still in the cache for the next.
    order = np.sort(np.argsort(-heights)[: min(_SEEDS, len(heights) // 5 + 1)])
    return np.argwhere(highest)[order] + 1.0, float(heights[order].min(initial=255.0))


def _hemisphere() -> Points:
    """Evenly spread, leaving out those too near the beam for a rod to echo."""
    dip = (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS * 0.95
    turn = np.arange(_DIRECTIONS) * np.pi * (3 - np.sqrt(5))
    level = np.sqrt(1 - dip * dip)
    return np.column_stack([level * np.cos(turn), dip, level * np.sin(turn)])


def _nudged(directions: Points, step_rad: float) -> Points:
    """A square of 25 directions round each."""
    sideways = unit(np.cross(directions, [0.0, 1.0, 0.0]))[:, None]
    across, down = step_rad * (np.indices((5, 5)).reshape(2, -1, 1) - 2)
    return unit(
        directions[:, None] + across * sideways + down * np.cross(directions[:, None], sideways)
    )


@inlined
def _best_reach(
    scores: Floats, least: float, seed: Points, dx: float, dy: float, dz: float, reach: int
) -> tuple[float, int]:
    """Walk one way from a seed: the most votes that can be gathered, and in how many steps."""
    nx, ny, nz = scores.shape
    total, best, best_step = 0.0, 0.0, 0
    for step in range(1, reach + 1):
        x, y, z = seed[0] + step * dx + 0.5, seed[1] + step * dy + 0.5, seed[2] + step * dz + 0.5
        if total < best - reach / 4 - 1 or not (0 <= x < nx and 0 <= y < ny and 0 <= z < nz):
            break
        score = scores[np.uint32(x), np.uint32(y), np.uint32(z)]
        total += min(max(score / least, -1.0), 2.0) - _TOLL
        if total > best:
            best, best_step = total, step
    return best, best_step


@kernel
def _best_runs(
    start: int,
    stop: int,
    scores: Floats,
    least: float,
    fan: Fan,
    seeds: Points,
    directions: Points,
    reach: int,
    runs: Floats,
) -> None:
    """For each seed, its best direction: the votes, the steps back and forth, and the direction."""
    for n in range(start, stop):
        seed, runs[n, 0] = seeds[n], -1.0
        slope_x = (seed[0] - fan.x_mm) / max(seed[1] - fan.y_of_x_mm, 1.0)
        slope_z = (seed[2] - fan.z_mm) / max(seed[1] - fan.y_of_z_mm, 1.0)
        for way in range(directions.shape[1]):
            dx, dy, dz = directions[n, way, 0], directions[n, way, 1], directions[n, way, 2]
            turn = np.arctan2(dz - slope_z * dy, dx - slope_x * dy)
            facing = scores[int(turn / np.pi * HEADINGS + HEADINGS + 0.5) % HEADINGS]
            behind, back = _best_reach(facing, least, seed, -dx, -dy, -dz, reach)
            ahead, forth = _best_reach(facing, least, seed, dx, dy, dz, reach)
            if behind + ahead > runs[n, 0]:
                runs[n, 0], runs[n, 1], runs[n, 2] = behind + ahead, back, forth
                runs[n, 3], runs[n, 4], runs[n, 5] = dx, dy, dz
