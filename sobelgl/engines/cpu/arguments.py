"""What a compiled loop is given: its variant at compile time, and its arguments on each call."""

import struct
from typing import Generic, NamedTuple, TypeVar

from sobelgl.core.samples import real_type
from sobelgl.engines.cpu.vectors import Array, Value
from sobelgl.filter.gaussian import plane_weights
from sobelgl.filter.passes import Pass

Number = TypeVar("Number", int, Value)


class LoopVariant(NamedTuple):
    """What a loop is compiled for. Numbers are run-time arguments, and need no new compilation."""

    source: str
    result: str
    operation: str
    measure: str
    smoothed: bool
    thresholded: bool
    mask: bool
    signed: bool
    pooled: bool
    streamed: bool  # whether stores bypass the cache, which could not hold the result

    @property
    def real(self) -> str:
        """The float type in which samples are smoothed."""
        return real_type(self.source)

    @property
    def floats(self) -> bool:
        """Whether the samples are floats, and so may be missing."""
        return self.source.startswith("float")


class Sizes(NamedTuple, Generic[Number]):
    """Sizes in source pixels. `lines` are rows of results, counted through all the frames."""

    width: Number
    height: Number
    left: Number
    top: Number
    right: Number
    bottom: Number
    step: Number
    radius: Number
    lines: Number
    task_lines: Number
    task_width: Number
    pitch: Number  # from one row of a thread's scratch memory to the next


class LoopArguments(NamedTuple):
    """The packed arguments, as the compiled code reads them."""

    sizes: Sizes[Value]
    strength: Value
    threshold: Value
    low: Value
    z_scale: Value
    y_scale: Value
    black: Value
    weights: Array  # from 0 to the radius along x, and then along y


class Tile(NamedTuple):
    """The part of one frame that a thread is working on."""

    frame: Array
    left: Value
    right: Value
    top: Value


def parts(length: Number, part: Number) -> Number:
    """Return how many parts it takes to cover a length."""
    return (length + part - 1) // part


def packed(variant: LoopVariant, sizes: Sizes[int], pass_: Pass) -> bytes:
    """Pack a call's arguments."""
    levels = pass_.strength, pass_.threshold, pass_.low, *pass_.scales[:2], pass_.black
    taps = plane_weights(pass_, variant.real)
    return struct.pack(f"{len(sizes)}q6d", *sizes, *levels) + taps.tobytes()


def unpacked(variant: LoopVariant, fields: Array) -> LoopArguments:
    """Emit the code that loads them."""
    count = len(Sizes._fields)
    levels = fields.of("float64") + count
    *singles, black = ((levels + index).load() for index in range(6))
    sizes = Sizes(*((fields.of("int64") + index).load() for index in range(count)))
    strength, threshold, low, z_scale, y_scale = (each.to("float32") for each in singles)
    black, weights = black.to(variant.real), (levels + 6).of(variant.real)
    return LoopArguments(sizes, strength, threshold, low, z_scale, y_scale, black, weights)
