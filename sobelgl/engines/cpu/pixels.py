"""The arithmetic at one pixel, from samples to the result that is stored."""

from functools import reduce
from math import nan
from operator import add, or_

from sobelgl.engines.cpu.arguments import LoopArguments, LoopVariant
from sobelgl.engines.cpu.code import Code
from sobelgl.engines.cpu.vectors import Value, intrinsic, llvm_type, size
from sobelgl.filter.passes import SPIKE, WHITE

ROUGH_INVERSE_ROOT = "x86.avx512.rsqrt14.ps.512"  # for 16 floats, exact to 14 bits


def widened(sample: Value) -> Value:
    """Convert to a type in which sums of small integers, and other differences, are exact."""
    if sample.dtype == "bool":
        return (sample > 0).to("int32")  # Pillow's true is 255
    if size(sample.dtype) <= 2:
        return sample.to("float32" if sample.real else "int32")
    return sample.to("float64") if sample.dtype in ("int32", "uint32") else sample


def measured(code: Code, measure: str, *gradients: Value) -> Value:
    """Return a measure of gx, gy and, in a volume, gz."""
    formulas = {
        "l1": lambda: reduce(add, map(abs, gradients)),
        "l2": lambda: magnitude(code, *gradients),
        "x": lambda: gradients[0],
        "y": lambda: gradients[1],
        "z": lambda: gradients[2],
    }
    return formulas[measure]().to("float32")


def edge(code: Code, variant: LoopVariant, near: list[list[Value]]) -> Value:
    """Return the edge value at the centre of 3x3 widened samples."""
    (a, b, c), (d, e, f), (g, h, i) = near
    if variant.measure == "l1" and e.dtype == "int32":
        # abs(gx) + abs(gy) is the larger of abs(gx + gy) and abs(gx - gy), which take fewer sums.
        across, down = f - d, h - b
        larger = abs((i - a) + (across + down)).at_least(abs((c - g) + (across - down)))
        return (larger * 2).to("float32")
    value = measured(code, variant.measure, *gradient(near))
    if not variant.floats:
        return value
    # A missing sample spreads through the sums by itself, unless its weight is zero.
    unweighted = {"x": [b, e, h], "y": [d, e, f]}.get(variant.measure, [e])
    return reduce(or_, (sample.is_nan() for sample in unweighted)).choose(value.like(nan), value)


def despiked(variant: LoopVariant, args: LoopArguments, near: list[list[Value]]) -> Value:
    """Return the centre of 3x3 widened samples, or a neighbour's value if it is hot or dead.

    It is compared with the lower and the higher of each two opposite neighbours. So two hot pixels
    side by side go, but a thin line stays. So does a single photon among equal samples.
    """
    values = [(each.to(variant.real) - args.black).to("float32") for row in near for each in row]
    least, most = Value.at_most, Value.at_least
    lower, higher = ([pick(values[n], values[8 - n]) for n in range(4)] for pick in (least, most))
    own, top, lowest = values[4], reduce(most, lower), reduce(least, lower)
    bottom, highest = reduce(least, higher), reduce(most, higher)
    hot = (top > lowest) & (own - top > (top - lowest) * SPIKE)
    dead = (highest > bottom) & (bottom - own > (highest - bottom) * SPIKE)
    outside = (least(lowest, own) < args.low) | (most(highest, own) > args.threshold)
    return (outside | own.is_nan()).choose(own.like(nan), hot.choose(top, dead.choose(bottom, own)))


def gradient(near: list[list[Value]]) -> tuple[Value, Value]:
    """Return gx and gy at the centre of 3x3 widened samples."""
    (a, b, c), (d, _, f), (g, h, i) = near
    gx = weighted(difference(c, a), difference(f, d), difference(i, g))
    return gx, weighted(difference(g, a), difference(h, b), difference(i, c))


def weighted(first: Value, middle: Value, last: Value) -> Value:
    """Return the sum with the weights 1 2 1."""
    return (first + last) + middle * 2


def difference(a: Value, b: Value) -> Value:
    """Subtract before narrowing to float32, so that a large offset loses no digits."""
    if a.dtype in ("int64", "uint64"):
        distance = (a.at_least(b) - a.at_most(b)).bits_as("uint64").to("float32")
        return (a < b).choose(-distance, distance)
    return (a - b).to("float32") if a.real else a - b


def finished(variant: LoopVariant, args: LoopArguments, value: Value) -> Value:
    """Apply the threshold and the strength, and clamp to the result's type."""
    image = variant.operation == "image"
    if variant.operation in ("smooth", "despike"):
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


def multiply_add(code: Code, a: Value, b: Value, c: Value) -> Value:
    """Return a * b + c, rounded once in float32 and twice in float64."""
    if a.dtype == "float64":
        return a * b + c
    if code.processor.fuses:
        return a.apply("fma", b, c)
    # The product is exact in float64. An inexact sum is rounded to odd, which is never a
    # tie, so that rounding it again gives what a single rounding would.
    product, c = a.to("float64") * b.to("float64"), c.to("float64")
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)
    bits = total.bits_as("int64")
    toward_zero = ((bits ^ lost.bits_as("int64")) < 0).choose(bits - 1, bits)
    return lost.differs(0).choose((toward_zero | 1).bits_as("float64"), total).to("float32")


def magnitude(code: Code, *gradients: Value) -> Value:
    """Return the root of the sum of squares with the bits that float64 gives, mostly without it."""
    if len(gradients) > 2:
        return _in_float64(code, *gradients)
    gx, gy = (each.to("float32") for each in gradients)
    general = _bracketed if gx.lanes == 16 and code.processor.slow_roots else _in_float64
    if gradients[0].real:
        return general(code, gx, gy)
    total = gx * gx + gy * gy  # exact under 2**24, and then float32's root is the same
    return code.either(
        (total >= 2.0**24).any(), lambda: general(code, gx, gy), lambda: total.apply("sqrt")
    )


def _in_float64(_: Code, *gradients: Value) -> Value:
    wide = (each.to("float64") for each in gradients)
    return reduce(add, (each * each for each in wide)).apply("sqrt").to("float32")


def _bracketed(code: Code, gx: Value, gy: Value) -> Value:
    """Bracket the root by a Newton step taken a little short and a little long.

    The two round differently for a few pixels in a million, which are redone in float64.
    """

    def fma(a: Value, b: Value | float, c: Value | float) -> Value:
        return a.apply("fma", b, c)

    # In this order, a NaN on either side ends up in one of the two.
    large, small = abs(gx).at_least(abs(gy)), abs(gy).at_most(abs(gx))
    square = large * large
    total = fma(small, small, square)
    lost = fma(large, large, -square) + fma(small, small, square - total)
    positive = (total + 2.0**-120).ir
    operands = positive.type, positive, positive, llvm_type("int16")(-1)
    rough = Value(gx.builder, intrinsic(gx.builder, ROUGH_INVERSE_ROOT, *operands), "float32")
    inverse = rough * fma(total * rough, rough * -0.5, 1.5)
    root = total * inverse
    twice_the_step = (fma(-root, root, total) + lost) * inverse
    short, long = (fma(twice_the_step, 0.5 + margin, root) for margin in (-(2.0**-19), 2.0**-19))
    out_of_range = (large > 2.0**60) | ((large < 2.0**-40) & (large > 0))
    undecided = (short.differs(long) | out_of_range).any()
    return code.either(undecided, lambda: _in_float64(code, gx, gy), lambda: short)
