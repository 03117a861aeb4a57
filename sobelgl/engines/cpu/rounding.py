"""Two operations whose bits are fixed, and whose quickest form depends on the processor."""

from sobelgl.engines.cpu.code import Code
from sobelgl.engines.cpu.vectors import Value, intrinsic, llvm_type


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


def magnitude(code: Code, gx: Value, gy: Value) -> Value:
    """Return sqrt(gx**2 + gy**2) with the bits that float64 gives, but mostly without it."""
    integers, gx, gy = not gx.real, gx.to("float32"), gy.to("float32")
    general = _bracketed if gx.lanes == 16 and code.processor.slow_roots else _in_float64
    if not integers:
        return general(code, gx, gy)
    total = gx * gx + gy * gy  # exact under 2**24, and then float32's root is the same
    return code.either(
        (total >= 2.0**24).any(), lambda: general(code, gx, gy), lambda: total.apply("sqrt")
    )


def _in_float64(_: Code, gx: Value, gy: Value) -> Value:
    gx, gy = gx.to("float64"), gy.to("float64")
    return (gx * gx + gy * gy).apply("sqrt").to("float32")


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
    rough = _rough_inverse_root(total + 2.0**-120)
    inverse = rough * fma(total * rough, rough * -0.5, 1.5)
    root = total * inverse
    twice_the_step = (fma(-root, root, total) + lost) * inverse
    short, long = (fma(twice_the_step, 0.5 + margin, root) for margin in (-(2.0**-19), 2.0**-19))
    out_of_range = (large > 2.0**60) | ((large < 2.0**-40) & (large > 0))
    undecided = (short.differs(long) | out_of_range).any()
    return code.either(undecided, lambda: _in_float64(code, gx, gy), lambda: short)


def _rough_inverse_root(squares: Value) -> Value:
    """Return AVX-512's inverse square root of 16 floats, to 14 bits."""
    arguments = squares.ir, squares.ir, llvm_type("int16")(-1)
    rough = intrinsic(squares.builder, "x86.avx512.rsqrt14.ps.512", squares.ir.type, *arguments)
    return Value(squares.builder, rough, "float32")
