"""The CPU's pixel loops. Numba compiles each variant when it is first used, and caches it.

Indices are cast to unsigned, which spares the test for a negative index and lets the row loops
vectorise. Numba notices changes to this file only, so all compiled code stays in it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload
from numpy import float32, float64, int32, uint64

NAN = float32("nan")
VALUES = ("l1", "l2", "x", "y", "image")
L1, L2, X, Y, IMAGE = range(len(VALUES))

inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _number(value: Any) -> Any:
    """Integers as int32, where 16-bit sums are as exact as in float32 and quicker."""


@overload(_number, jit_options={"forceinline": True})
def _number_for(value):  # type: ignore[no-untyped-def]
    number = int32 if isinstance(value, types.Integer) else float32
    return lambda value: number(value)


@inlined
def _weighted(a: Any, b: Any, c: Any) -> Any:
    # Numba widens every integer operation to 64 bits, unless its result is cast straight back.
    a, b, c = _number(a), _number(b), _number(c)
    return _number(_number(a + c) + _number(b + b))


@inlined
def _edge(measure: int, source: Any, frame: Any, rows: Any, lt: Any, x: Any, rt: Any) -> Any:
    """The edge value at column x, between columns lt and rt, in the middle of three rows."""
    up, y, down = rows
    a, b = _number(source[frame, up, lt]), _number(source[frame, up, x])
    c, d = _number(source[frame, up, rt]), _number(source[frame, y, lt])
    e, f = _number(source[frame, y, x]), _number(source[frame, y, rt])
    g, h = _number(source[frame, down, lt]), _number(source[frame, down, x])
    i = _number(source[frame, down, rt])
    gx, gy = _weighted(c - a, f - d, i - g), _weighted(g - a, h - b, i - c)
    if measure == L1:
        edge = float32(_number(_number(abs(gx)) + _number(abs(gy))))
    elif measure == L2:
        edge = float32(np.sqrt(float64(gx) * float64(gx) + float64(gy) * float64(gy)))
    else:
        edge = float32(gx if measure == X else gy)
    # A missing corner always reaches the result; the other five may have a weight of zero.
    return NAN if (b != b) | (d != d) | (e != e) | (f != f) | (h != h) else edge


@inlined
def _narrowed(value: Any, to_float: bool) -> Any:
    if to_float:
        return value if value == value else NAN
    value = value if value > float32(0) else float32(0)
    return value if value < float32(65535) else float32(65535)


@cache
def loop(name: str, source_type: str, result_type: str, pooled: bool) -> Callable[..., None]:
    """A compiled function that fills rows `first` to `last` of a result, counted through frames.

    The region is in source pixels. Everything that this closure captures is a constant to the
    compiler, so each variant holds only its own branches.
    """
    value, image, to_float = VALUES.index(name), name == "image", result_type == "float32"

    def run(source, result, left, top, right, bottom, step, strength, black, first, last):  # type: ignore[no-untyped-def]
        height, width = source.shape[1:]
        # Pooling gathers each column first: its peak or sum, and for a mean its count.
        if pooled:
            columns = np.empty(right - left, float64 if image else float32)
            counts = np.empty(right - left, int32)

        def scaled(sample):  # type: ignore[no-untyped-def]
            sample = sample - black if image else sample if to_float else abs(sample)
            return _narrowed(sample * strength, to_float)

        def take(frame, row, x, sample):  # type: ignore[no-untyped-def]
            at = uint64(x - left)
            if not pooled:
                result[frame, row, at] = scaled(sample)
            elif image:
                columns[at] += sample if sample == sample else float32(0)
                counts[at] += sample == sample
            else:
                columns[at] = abs(sample) if abs(sample) > columns[at] else columns[at]

        for line in range(first, last):
            frame, row = uint64(line // result.shape[1]), line % result.shape[1]
            if pooled:
                for at in range(right - left):
                    columns[uint64(at)], counts[uint64(at)] = 0 if image else -1, 0
            for y in range(top + row * step, min(top + (row + 1) * step, bottom)):
                if image:
                    for x in range(left, right):
                        take(frame, uint64(row), x, float32(source[frame, uint64(y), uint64(x)]))
                    continue
                rows = uint64(max(y - 1, 0)), uint64(y), uint64(min(y + 1, height - 1))
                for x in range(left + 1, right - 1):
                    edge = _edge(
                        value, source, frame, rows, uint64(x - 1), uint64(x), uint64(x + 1)
                    )
                    take(frame, uint64(row), x, edge)
                for x in (left, right - 1):
                    lt, rt = uint64(max(x - 1, 0)), uint64(min(x + 1, width - 1))
                    take(
                        frame, uint64(row), x, _edge(value, source, frame, rows, lt, uint64(x), rt)
                    )
            if pooled:
                for cell in range(result.shape[2]):
                    total, count, peak = 0.0, 0, float32(-1)
                    for at in range(cell * step, min((cell + 1) * step, right - left)):
                        if image:
                            total += columns[uint64(at)]
                            count += counts[uint64(at)]
                        else:
                            peak = max(peak, columns[uint64(at)])
                    pool = float32(total / count) if image else peak if peak >= 0 else NAN
                    result[frame, uint64(row), uint64(cell)] = scaled(pool)

    # A cache file to each variant: processes that compile at once cannot then mix them up.
    run.__qualname__ = f"{name}_{source_type}_{result_type}_{int(pooled)}"
    signature = types.void(
        types.Array(getattr(types, source_type), 3, "C", readonly=True),
        types.Array(getattr(types, result_type), 3, "C"),
        *[types.int64] * 5,
        *[types.float32] * 2,
        *[types.int64] * 2,
    )
    options = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(signature, **options)(run)
