"""The inner loop of scan conversion.

Corners are fetched first and blended apart, in 32-bit integers, so that the compiler blends eight
pixels at once. The casts keep numba from widening them, and from testing for negative indices.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from calibration.arrays import Grey, Ints
from calibration.compiled import inlined, kernel, prefetch

WHOLE = 256
"""The way from one sample to the next, in the units of a lookup's parts."""
_BATCH = 512
_CACHE_LINE = 64


@inlined
def _pair(echoes: Grey, at: Any) -> Any:
    """Two neighbouring samples. Written apart, this compiles to a single load."""
    return echoes[at] | echoes[at + uint64(1)] << 8


@inlined
def _corners(echoes: Grey, at: Any, to_line: Any) -> Any:
    """A cell's four samples in one word."""
    return _pair(echoes, at) | _pair(echoes, at + to_line) << 16


@inlined
def _all_corners(echoes: Grey, line_step: int) -> Ints:
    """A picture has more pixels than its slice has cells, so packing every cell first pays."""
    packed = np.empty(max(len(echoes) - line_step - 1, 0), uint32)
    for at in range(len(packed)):
        packed[at] = _corners(echoes, uint64(at), uint64(line_step))
    return packed


@inlined
def _weighted(first: Any, second: Any, part: Any) -> Any:
    return uint32(uint32(first) * uint32(WHOLE - part) + uint32(second) * uint32(part))


@inlined
def _bilinear(corners: Any, along: Any, across: Any) -> Any:
    """In 65,536ths of a grey level. Both lines are blended at once, in the halves of a word."""
    lines = _weighted(corners & 0x00FF00FF, corners >> 8 & 0x00FF00FF, along)
    return _weighted(lines & 0xFFFF, lines >> 16, across)


@kernel
def interpolate(
    start: int,
    stop: int,
    echoes: Grey,
    line_step: int,
    slice_step: int,
    sources: Ints,
    parts: Grey,
    runs: Ints,
    out: Grey,
) -> None:
    """Fill some runs of a lookup, and blacken the gaps after them. In 2-D, `slice_step` is 0."""
    to_line, to_slice = uint64(line_step), uint64(slice_step)
    first, last = runs[start, 1], runs[stop, 1]
    greys = np.empty(last - first, np.uint8)
    near, far = np.empty(_BATCH, uint32), np.empty(_BATCH, uint32)
    packed = _all_corners(echoes[: 0 if slice_step else len(echoes)], line_step)
    for begin in range(first, last, _BATCH):
        cells, blended = sources[begin : min(begin + _BATCH, last)], greys[begin - first :]
        along, across, between = parts[0, begin:], parts[1, begin:], parts[2, begin:]
        if slice_step:
            for n in range(len(cells)):
                at = uint64(cells[n])
                prefetch(echoes, at + to_slice + uint64(_CACHE_LINE))  # For the rows below.
                near[n] = _corners(echoes, at, to_line)
                far[n] = _corners(echoes, at + to_slice, to_line)
            for n in range(len(cells)):
                below = _bilinear(near[n], along[n], across[n])
                above = _bilinear(far[n], along[n], across[n])
                blended[n] = uint32(_weighted(below, above, between[n]) + 2**23) >> 24
        else:
            for n in range(len(cells)):
                near[n] = packed[cells[n]]
            for n in range(len(cells)):
                blended[n] = uint32(_bilinear(near[n], along[n], across[n]) + 2**15) >> 16
    for run in range(start, stop):
        pixels = out[runs[run, 0] : runs[run + 1, 0]]
        blended = greys[runs[run, 1] - first : runs[run + 1, 1] - first]
        for n in range(len(blended)):
            pixels[n] = blended[n]
        pixels[len(blended) :] = 0
