"""Interpolates echoes at places that are worked out once and used for many slices or sweeps."""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Grey, Ints, Mask, Matrix
from calibration.compiled import inlined, kernel, over_cores
from calibration.geometry import ScanGeometry, plane_indices
from drivers.imaging.sampling import Stack, locate

_WHOLE = 255
"""The way from one sample to the next is kept in a byte, so that the table is quick to read."""
_INSIDE, _SAMPLE, _LINE, _SLICE = range(4)


class Lookup(NamedTuple):
    """For rows of output pixels, where each lies among the echoes."""

    sources: Ints
    """Shape (rows, columns): the flat index of the first sample of the cell round the pixel."""
    parts: Grey
    """Shape (rows, 4, columns): whether it was imaged, then how far along sample, line, slice."""
    spans: Ints
    """Shape (rows, 2): no column outside these was imaged."""

    @classmethod
    def of(cls, sources: Ints, parts: Grey) -> "Lookup":
        inside = parts[:, _INSIDE].view(bool)
        stops = (inside.shape[1] - inside[:, ::-1].argmax(axis=1)) * inside.any(axis=1)
        return cls(sources, parts, np.column_stack([inside.argmax(axis=1), stops]))

    @property
    def imaged(self) -> Mask:
        return self.parts[:, _INSIDE].view(bool)

    def read(self, echoes: Grey) -> Grey:
        """From one slice or a stack of them; black where nothing was imaged."""
        out = np.zeros(self.sources.shape, np.uint8)
        flat = np.require(echoes, requirements=("C", "W")).reshape(-1)
        if echoes.ndim == 2:
            _read(0, len(out), flat, echoes.shape[1], 0, *self, out)
        else:
            over_cores(_read, len(out), flat, echoes.shape[2], echoes[0].size, *self, out)
        return out


def plane_lookup(
    geometry: ScanGeometry, x_mm: Floats, v_mm: Floats, *, nearest: bool = False
) -> Lookup:
    """For reading one slice at these places in its plane."""
    line, sample = plane_indices(geometry, x_mm, v_mm)
    if nearest:
        line, sample = np.floor(line + 0.5), np.floor(sample + 0.5)
    inside = (line >= 0) & (line <= geometry.lines - 1)
    inside &= (sample >= 0) & (sample <= geometry.samples - 1)
    line, sample = line * inside, sample * inside
    first_line = np.minimum(np.floor(line), geometry.lines - 2)
    first_sample = np.minimum(np.floor(sample), geometry.samples - 2)
    parts = np.zeros((len(line), 4, line.shape[1]), np.uint8)
    parts[:, _INSIDE] = inside
    parts[:, _SAMPLE] = np.rint((sample - first_sample) * _WHOLE)
    parts[:, _LINE] = np.rint((line - first_line) * _WHOLE)
    return Lookup.of((first_line * geometry.samples + first_sample).astype(np.uint32), parts)


def grid_lookup(stack: Stack, ijk_to_frame: Matrix, shape: tuple[int, int, int]) -> Lookup:
    """For reading a stack on a grid of shape (k, j, i), whose rows follow one another."""
    sources = np.zeros((shape[0] * shape[1], shape[2]), np.uint32)
    parts = np.zeros((len(sources), 4, shape[2]), np.uint8)
    over_cores(_tabulate, len(sources), stack, ijk_to_frame, shape[1], sources, parts)
    return Lookup.of(sources, parts)


@inlined
def _sag(stack: Stack, index: int, part: float, line: float, sample: float) -> float:
    """In samples, how far the motor's arc lies beyond the chord that `locate` follows.

    A few microns, which only fine samples show.
    """
    geometry, planes = stack.geometry, stack.frame_to_planes
    sine = 0.0
    for axis in range(3):
        sine += planes[index, 1, axis] * planes[index + 1, 2, axis]
    angle_rad = (line - geometry.centre_line) * geometry.line_pitch * geometry.convex
    cosine = 1 - angle_rad * angle_rad / 2
    radius_mm = geometry.array_radius_mm + geometry.first_sample_mm + sample * geometry.sample_mm
    arm_mm = radius_mm * cosine - geometry.array_radius_mm + geometry.motor_radius_mm
    return max(part * (1 - part) * sine * sine / 2 * arm_mm * cosine / geometry.sample_mm, 0.0)


@kernel
def _tabulate(
    start: int, stop: int, stack: Stack, grid: Matrix, height: int, sources: Ints, parts: Grey
) -> None:
    lines, samples = stack.geometry.lines, stack.geometry.samples
    index = 0
    for row in range(start, stop):
        k, j = divmod(row, height)
        for i in range(sources.shape[1]):
            x = grid[0, 0] * i + grid[0, 1] * j + grid[0, 2] * k + grid[0, 3]
            y = grid[1, 0] * i + grid[1, 1] * j + grid[1, 2] * k + grid[1, 3]
            z = grid[2, 0] * i + grid[2, 1] * j + grid[2, 2] * k + grid[2, 3]
            seen, index, part, line, sample = locate(stack, index, x, y, z)
            if seen:
                sample = min(sample + _sag(stack, index, part, line, sample), samples - 1)
                first_line, first_sample = min(int(line), lines - 2), min(int(sample), samples - 2)
                sources[row, i] = (index * lines + first_line) * samples + first_sample
                parts[row, _INSIDE, i] = 1
                parts[row, _SAMPLE, i] = (sample - first_sample) * _WHOLE + 0.5
                parts[row, _LINE, i] = (line - first_line) * _WHOLE + 0.5
                parts[row, _SLICE, i] = part * _WHOLE + 0.5


@kernel
def _read(
    start: int,
    stop: int,
    echoes: Grey,
    line_step: int,
    slice_step: int,
    sources: Ints,
    parts: Grey,
    spans: Ints,
    out: Grey,
) -> None:
    """Fetches a row's corners, then blends them: apart, the blending runs eight pixels at once.

    Indices are unsigned so that numba does not test each for being negative.
    """
    near, far = np.empty((2, sources.shape[1]), np.uint32)
    one, to_line, to_slice = np.uint64(1), np.uint64(line_step), np.uint64(slice_step)
    whole, half = np.float32(1 / _WHOLE), np.float32(0.5)

    def corners(at: np.uint64) -> np.uint8:
        beside = at + to_line
        pair = echoes[at] | echoes[at + one] << 8
        return pair | (echoes[beside] | echoes[beside + one] << 8) << 16  # type: ignore[no-any-return]

    def mix(first: np.float32, second: np.float32, part: np.uint8) -> np.float32:
        return first + (second - first) * (np.float32(part) * whole)

    def byte(word: np.uint32, shift: int) -> np.float32:
        return np.float32(np.int32(word >> shift & 255))

    def bilinear(word: np.uint32, along: np.uint8, across: np.uint8) -> np.float32:
        first = mix(byte(word, 0), byte(word, 8), along)
        return mix(first, mix(byte(word, 16), byte(word, 24), along), across)

    for row in range(start, stop):
        columns = range(np.uint64(spans[row, 0]), np.uint64(spans[row, 1]))
        if slice_step:
            for n in columns:
                near[n], far[n] = corners(sources[row, n]), corners(sources[row, n] + to_slice)
            for n in columns:
                along, across = parts[row, _SAMPLE, n], parts[row, _LINE, n]
                below, above = bilinear(near[n], along, across), bilinear(far[n], along, across)
                grey = mix(below, above, parts[row, _SLICE, n])
                out[row, n] = np.int32(grey + half) * parts[row, _INSIDE, n]
        else:
            for n in columns:
                near[n] = corners(sources[row, n])
            for n in columns:
                grey = bilinear(near[n], parts[row, _SAMPLE, n], parts[row, _LINE, n])
                out[row, n] = np.int32(grey + half) * parts[row, _INSIDE, n]
