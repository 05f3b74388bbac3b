"""Where a picture's pixels lie among the echoes: worked out once, and used again and again."""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Grey, Ints, Mask, Matrix
from calibration.compiled import inlined, kernel, over_cores
from calibration.geometry import ScanGeometry, Value, plane_indices
from calibration.transforms import apply
from drivers.imaging.interpolation import WHOLE, interpolate
from drivers.imaging.sampling import Stack, in_fan, place_in_plane, place_in_sweep


class Lookup(NamedTuple):
    """Holds only the pixels that were imaged."""

    imaged: Mask
    sources: Ints
    """For each, the flat index of the first sample of the cell round it."""
    parts: Grey
    """Shape (3, pixels): how far it lies toward the next sample, line and slice."""
    runs: Ints
    """For each unbroken run of them, its flat index in the picture and its index here.

    The first and last runs are empty, and mark the picture's ends.
    """

    @classmethod
    def of(cls, imaged: Mask, sources: Ints, parts: Grey) -> "Lookup":
        flat, size = imaged.ravel(), imaged.size
        changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        ends = [0] * (2 + flat[0]), changes, [size] * (2 + flat[-1])
        starts, stops = np.concatenate(ends).reshape(-1, 2).T
        lengths = stops - starts
        runs = np.column_stack([starts, np.cumsum(lengths) - lengths])
        return cls(imaged, sources, parts, runs)

    def read(self, echoes: Grey, out: Grey | None = None) -> Grey:
        """From one slice or a stack of them. Pixels that were not imaged are black."""
        out = np.empty(self.imaged.shape, np.uint8) if out is None else out
        flat = np.require(echoes, requirements=("C", "W")).reshape(-1)
        count, table = len(self.runs) - 1, (self.sources, self.parts, self.runs, out.reshape(-1))
        if echoes.ndim == 2:
            interpolate(0, count, flat, echoes.shape[1], 0, *table)
        else:
            over_cores(interpolate, count, flat, echoes.shape[2], echoes[0].size, *table)
        return out


def plane_lookup(
    geometry: ScanGeometry, x_mm: Floats, v_mm: Floats, *, nearest: bool = False
) -> Lookup:
    """For reading one slice at these places in its plane."""
    line, sample = plane_indices(geometry, x_mm, v_mm)
    if nearest:
        line, sample = np.floor(line + 0.5), np.floor(sample + 0.5)
    imaged = (line >= 0) & (line <= geometry.lines - 1)
    imaged &= (sample >= 0) & (sample <= geometry.samples - 1)
    line, sample = line[imaged], sample[imaged]
    first_line = np.minimum(np.floor(line), geometry.lines - 2)
    first_sample = np.minimum(np.floor(sample), geometry.samples - 2)
    sources = first_line * geometry.samples + first_sample
    parts = _byte(np.stack([sample - first_sample, line - first_line, np.zeros_like(line)]))
    return Lookup.of(imaged, sources.astype(np.uint32), parts.astype(np.uint8))


def grid_lookup(stack: Stack, ijk_to_frame: Matrix, shape: tuple[int, int, int]) -> Lookup:
    """For reading a stack on a grid of shape (k, j, i)."""
    planes = stack.frame_to_planes
    sines = np.sum(planes[:-1, 1, :3] * planes[1:, 2, :3], axis=1)
    in_grid = stack._replace(frame_to_planes=planes @ ijk_to_frame)
    rows, imaged = _rows_in_sweep(in_grid, shape), np.zeros(shape, bool)
    shares = over_cores(_tabulate, len(rows), in_grid, sines, rows, imaged)
    return Lookup.of(imaged, *map(np.hstack, zip(*shares, strict=True)))


def _rows_in_sweep(stack: Stack, shape: tuple[int, int, int]) -> Ints:
    """The (k, j) of the grid's rows, but for those wholly outside the first or last slice."""
    rows = np.indices(shape[:2]).reshape(2, -1).T
    ends = np.array([np.insert(rows[:, ::-1], 0, i, axis=1) for i in (0, shape[2] - 1)], float)
    first_mm, last_mm = (apply(stack.frame_to_planes[n], ends) for n in (0, -1))
    slack_mm = abs(stack.travel_rad) * (stack.geometry.depth_mm + stack.geometry.motor_radius_mm)
    outside = (first_mm[..., 2] < -slack_mm).all(0) | (last_mm[..., 2] > slack_mm).all(0)
    return np.ascontiguousarray(rows[~outside])


@inlined
def _byte(part: Value) -> Value:
    byte: Value = np.minimum(part * WHOLE + 0.5, WHOLE - 1)
    return byte


@inlined
def _sag(geometry: ScanGeometry, sine: float, part: float, line: float, sample: float) -> float:
    """In samples, how far the motor's arc lies beyond the chord that `locate` follows.

    A few microns, which only fine samples show. `sine` is that of the angle between the slices.
    """
    angle_rad = (line - geometry.centre_line) * geometry.line_pitch * geometry.convex
    cosine = 1 - angle_rad * angle_rad / 2
    radius_mm = geometry.array_radius_mm + geometry.first_sample_mm + sample * geometry.sample_mm
    arm_mm = radius_mm * cosine - geometry.array_radius_mm + geometry.motor_radius_mm
    return max(part * (1 - part) * sine * sine / 2 * arm_mm * cosine / geometry.sample_mm, 0.0)


@kernel
def _tabulate(
    start: int, stop: int, stack: Stack, sines: Floats, rows: Ints, imaged: Mask
) -> tuple[Ints, Grey]:
    """The steps of `locate`, each over a whole row, which lets the costliest be vectorised."""
    geometry, width = stack.geometry, imaged.shape[2]
    lines, samples = geometry.lines, geometry.samples
    sources = np.empty((stop - start) * width, np.uint32)
    parts = np.empty((3, len(sources)), np.uint8)
    xs_mm, vs_mm, row_lines, row_samples = [np.empty(width) for _ in range(4)]
    index, count = 0, np.uint64(0)
    for row in range(start, stop):
        k, j = rows[row, 0], rows[row, 1]
        for i in range(width):
            index, xs_mm[i], vs_mm[i] = place_in_plane(stack.frame_to_planes, index, i, j, k)
        for i in range(width):
            row_lines[i], row_samples[i] = plane_indices(geometry, xs_mm[i], vs_mm[i])
        for i in range(width):
            line, sample = row_lines[i], row_samples[i]
            if not in_fan(geometry, line, sample):
                continue
            seen, index, part = place_in_sweep(stack, index, i, j, k, line, vs_mm[i])
            if seen:
                sample = min(sample + _sag(geometry, sines[index], part, line, sample), samples - 1)
                first_line, first_sample = min(int(line), lines - 2), min(int(sample), samples - 2)
                sources[count] = (index * lines + first_line) * samples + first_sample
                parts[0, count] = _byte(sample - first_sample)
                parts[1, count] = _byte(line - first_line)
                parts[2, count] = _byte(part)
                imaged[k, j, i] = True
                count += np.uint64(1)
    return sources[:count], parts[:, :count]
