"""How hot loops are compiled and spread over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# All of fast-math but its assumption that NaN and infinity never occur.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_CORES = min(os.cpu_count() or 1, 4)
# numba's own parallel loops abort when two threads enter them at once, as the service's would.
_POOL = ThreadPoolExecutor(4 * _CORES, thread_name_prefix="kernel")


def kernel(function: Function) -> Function:
    """Compile a loop, cached on disk, that releases the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Make a formula usable both from Python, on arrays, and inside a kernel, on scalars."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def over_cores(loop: Callable[..., Result], count: int, *arguments: object) -> list[Result]:
    """Run `loop(start, stop, *arguments)` over `range(count)`, a share on each core."""
    shares = list(pairwise(count * core // _CORES for core in range(_CORES + 1)))
    others = [_POOL.submit(loop, *share, *arguments) for share in shares[1:]]
    return [loop(*shares[0], *arguments), *(other.result() for other in others)]
