"""How hot loops are compiled and spread over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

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


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, word = builder.gep(data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # Data, to read and keep.

    return numba.void(array, index), emit


prefetch = intrinsic(_prefetch)
"""In a kernel, `prefetch(array, index)` starts loading an element. Any index is safe."""


def over_cores(loop: Callable[..., Result], count: int, *arguments: object) -> list[Result]:
    """Run `loop(start, stop, *arguments)` over `range(count)`, a share on each core."""
    shares = list(pairwise(count * core // _CORES for core in range(_CORES + 1)))
    others = [_POOL.submit(loop, *share, *arguments) for share in shares[1:]]
    return [loop(*shares[0], *arguments), *(other.result() for other in others)]
