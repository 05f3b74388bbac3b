"""Moves rough placings of the kidney uphill in an edge field."""

import numpy as np

from appliance.guidance.kidney.field import BRIGHT, RIDGE, SEEN, SPACING_MM, EdgeField
from appliance.guidance.kidney.template import Template
from calibration.arrays import Floats, Matrix, Points
from calibration.compiled import inlined, kernel, over_cores


def climbed(
    field: EdgeField, template: Template, placings: Floats, *, steps_mm: Floats
) -> tuple[Floats, Floats]:
    """Each kidney-to-Transducer matrix at the best that its steps reach, and its score there."""
    placings, scores = placings.copy(), np.zeros(len(placings))
    ground = field.channels, field.origin_mm, template, _mobility(template)
    over_cores(_climb, len(placings), *ground, steps_mm, placings, scores)
    return placings, scores


def _mobility(template: Template) -> Floats:
    """Scales a turn and a shift, in the kidney's frame, by how far they move its surface."""
    normals = template.mixes[:, :3]
    effects = np.column_stack([np.cross(template.points_mm, normals), normals])
    # The floor keeps a round kidney from spinning freely.
    stiffness = effects.T @ effects / np.sum(normals**2) + np.diag([20.0] * 3 + [0.01] * 3)
    return np.linalg.inv(stiffness)


@kernel
def _climb(
    start: int,
    stop: int,
    channels: Floats,
    origin_mm: Points,
    template: Template,
    mobility: Floats,
    steps_mm: Floats,
    placings: Floats,
    scores: Floats,
) -> None:
    """Move each placing uphill in ever shorter steps, and leave it at its best."""
    slope, move, trial = np.empty(6), np.empty(6), np.empty((4, 4))
    for index in range(start, stop):
        scores[index] = -np.inf
        for row in range(4):
            for column in range(4):
                trial[row, column] = placings[index, row, column]
        for step_mm in steps_mm:
            score = _score(channels, origin_mm, template, trial, slope)
            if score > scores[index]:
                scores[index] = score
                for row in range(3):
                    for column in range(4):
                        placings[index, row, column] = trial[row, column]
            length = 1e-12
            for row in range(6):
                move[row] = 0
                for column in range(6):
                    move[row] += mobility[row, column] * slope[column]
                length += move[row] * slope[row]
            for row in range(6):
                move[row] *= step_mm / np.sqrt(length)
            _advance(trial, move)


@inlined
def _advance(placing: Matrix, move: Floats) -> None:
    """Apply a small turn and shift, given in the kidney's frame."""
    for row in range(3):
        for axis in range(3):
            placing[row, 3] += placing[row, axis] * move[3 + axis]
        for axis in range(3):
            first, second = (axis + 1) % 3, (axis + 2) % 3
            cos, sin = np.cos(move[axis]), np.sin(move[axis])
            a, b = placing[row, first], placing[row, second]
            placing[row, first], placing[row, second] = cos * a + sin * b, cos * b - sin * a


@inlined
def _score(
    channels: Floats, origin_mm: Points, template: Template, m: Matrix, slope: Floats
) -> float:
    """The agreement at a placing, in units of its noise; fills in its slope."""
    total, seen = 0.0, 0.0
    slope[:] = 0
    points, mixes = template
    for n in range(len(points)):
        px, py, pz = points[n, 0], points[n, 1], points[n, 2]
        x = (m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz + m[0, 3] - origin_mm[0]) / SPACING_MM
        y = (m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz + m[1, 3] - origin_mm[1]) / SPACING_MM
        z = (m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz + m[2, 3] - origin_mm[2]) / SPACING_MM
        size_y, size_z, size_x, _ = channels.shape
        if not (0 <= x < size_x - 1 and 0 <= y < size_y - 1 and 0 <= z < size_z - 1):
            continue
        i, j, k = int(x), int(y), int(z)
        if channels[j, k, i, SEEN] == 0:
            continue
        nx = m[0, 0] * mixes[n, 0] + m[0, 1] * mixes[n, 1] + m[0, 2] * mixes[n, 2]
        ny = m[1, 0] * mixes[n, 0] + m[1, 1] * mixes[n, 1] + m[1, 2] * mixes[n, 2]
        nz = m[2, 0] * mixes[n, 0] + m[2, 1] * mixes[n, 1] + m[2, 2] * mixes[n, 2]
        gx, gy, gz = 0.0, 0.0, 0.0
        for corner in range(8):
            di, dj, dk = corner & 1, corner >> 2, corner >> 1 & 1
            a, b, c = np.uint64(j + dj), np.uint64(k + dk), np.uint64(i + di)
            value = (
                nx * channels[a, b, c, 0]
                + ny * channels[a, b, c, 1]
                + nz * channels[a, b, c, 2]
                + mixes[n, RIDGE] * channels[a, b, c, RIDGE]
                + mixes[n, BRIGHT] * channels[a, b, c, BRIGHT]
            )
            wx = x - i if di else 1 - x + i
            wy = y - j if dj else 1 - y + j
            wz = z - k if dk else 1 - z + k
            total += value * wx * wy * wz
            gx += (2 * di - 1) * value * wy * wz
            gy += (2 * dj - 1) * value * wx * wz
            gz += (2 * dk - 1) * value * wx * wy
        seen += 1
        fx = m[0, 0] * gx + m[1, 0] * gy + m[2, 0] * gz
        fy = m[0, 1] * gx + m[1, 1] * gy + m[2, 1] * gz
        fz = m[0, 2] * gx + m[1, 2] * gy + m[2, 2] * gz
        slope[0] += py * fz - pz * fy
        slope[1] += pz * fx - px * fz
        slope[2] += px * fy - py * fx
        slope[3] += fx
        slope[4] += fy
        slope[5] += fz
    return float(total / np.sqrt((seen + 0.1 * len(points)) * len(points)))
