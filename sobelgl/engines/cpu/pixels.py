"""The arithmetic at one pixel, from samples to the result that is stored."""

from functools import partial, reduce
from math import nan
from operator import add, or_

from sobelgl.core.measures import MEASURES
from sobelgl.core.settings import WHITE
from sobelgl.engines.cpu.arguments import Arguments, Variant
from sobelgl.engines.cpu.code import Code
from sobelgl.engines.cpu.rounding import magnitude
from sobelgl.engines.cpu.vectors import Array, Value, intrinsic, llvm_type, size


def widened(sample: Value) -> Value:
    """Convert to a type in which sums of small integers, and other differences, are exact."""
    if sample.dtype == "bool":
        return (sample > 0).to("int32")  # Pillow's true is 255
    if size(sample.dtype) <= 2:
        return sample.to("float32" if sample.real else "int32")
    return sample.to("float64") if sample.dtype in ("int32", "uint32") else sample


def edge(code: Code, variant: Variant, near: list[list[Value]]) -> Value:
    """Return the edge value at the centre of 3x3 widened samples."""
    (a, b, c), (d, e, f), (g, h, i) = near
    measure = MEASURES[variant.value].ridges_of or variant.value
    if measure == "l1" and e.dtype == "int32":
        # abs(gx) + abs(gy) is the larger of abs(gx + gy) and abs(gx - gy), which take fewer sums.
        across, down = f - d, h - b
        larger = abs((i - a) + (across + down)).at_least(abs((c - g) + (across - down)))
        return (larger * 2).to("float32")

    gx, gy = gradient(code, variant, near)
    formulas = {
        "l1": lambda: abs(gx) + abs(gy),
        "l2": lambda: magnitude(code, gx, gy),
        "x": lambda: gx,
        "y": lambda: gy,
    }
    value = formulas[measure]().to("float32")
    if not variant.floats:
        return value
    # A missing sample spreads through the sums by itself, unless its weight is zero.
    unweighted = {"x": [b, e, h], "y": [d, e, f]}.get(measure, [e])
    return reduce(or_, (sample.is_nan() for sample in unweighted)).choose(value.like(nan), value)


def l1_of_pairs(rows: list[Array]) -> Value:
    """Return l1 for 32 pixels of 16 bits, with AVX-512's sums of neighbouring samples.

    l1 is twice the larger diagonal difference between the four 2x2 sums around a pixel.
    """

    def pairs(row: Array) -> Value:
        samples = row.load(32) ^ (0x8000 if row.dtype == "uint16" else 0)  # the offset cancels
        arguments = llvm_type("int32", 16), samples.ir, samples.like(1).ir
        return Value(
            samples.builder,
            intrinsic(samples.builder, "x86.avx512.pmaddw.d.512", *arguments),
            "int32",
        )

    # Each holds every second sum, starting one column before the first pixel, at it, or after it.
    up, mid, down = ([pairs(row + column) for column in (-1, 0, 1)] for row in rows)
    above, below = list(map(add, up, mid)), list(map(add, mid, down))
    even, odd = (
        abs(below[n + 1] - above[n]).at_least(abs(above[n + 1] - below[n])) for n in (0, 1)
    )
    return (even.shuffled(odd, [n // 2 + n % 2 * 16 for n in range(32)]) * 2).to("float32")


def gradient(code: Code, variant: Variant, near: list[list[Value]]) -> tuple[Value, Value]:
    """Return gx and gy at the centre of 3x3 widened samples."""
    (a, b, c), (d, _, f), (g, h, i) = near

    weigh = partial(weighted, code, variant)
    gx = weigh(difference(c, a), difference(f, d), difference(i, g))
    return gx, weigh(difference(g, a), difference(h, b), difference(i, c))


def weighted(code: Code, variant: Variant, first: Value, middle: Value, last: Value) -> Value:
    """Return the sum with the weights 1 2 1."""
    # Doubling is exact unless it overflows, as only floats' own differences can.
    if middle.real and not variant.floats and code.processor.fuses:
        return middle.apply("fma", 2, first + last)
    return (first + last) + middle * 2


def difference(a: Value, b: Value) -> Value:
    """Subtract before narrowing to float32, so that a large offset loses no digits."""
    if a.dtype in ("int64", "uint64"):
        distance = (a.at_least(b) - a.at_most(b)).bits_as("uint64").to("float32")
        return (a < b).choose(-distance, distance)
    return (a - b).to("float32") if a.real else a - b


def finished(variant: Variant, args: Arguments, value: Value) -> Value:
    """Apply the threshold and the strength, and clamp to the result's type."""
    image = variant.value == "image"
    if variant.value == "smoothed":
        return value
    if variant.mask:
        return -(abs(value) >= args.threshold).to(variant.result)  # every bit set, or none
    if variant.thresholded:
        value = (abs(value) < args.threshold).choose(value.like(0), value)
    if image:
        value = (value - args.black).to("float32")
    elif variant.result == "uint16" and variant.signed:
        value = abs(value)
    value = value * args.strength
    if variant.result == "uint16":
        # Edges of integers are never negative here, nor NaN.
        return (value.at_least(0) if variant.floats or image else value).at_most(WHITE).to("int32")
    # One bit pattern for every NaN, and the one that NumPy uses.
    return value.is_nan().choose(value.like(nan), value)
