"""What a compiled loop is given: a `Variant` at compile time, and `Arguments` on each call."""

import struct
from typing import Generic, NamedTuple, TypeVar

from sobelgl.core.gaussian import plane_weights
from sobelgl.core.samples import real_type
from sobelgl.core.settings import Settings
from sobelgl.engines.cpu.vectors import Array, Value

Number = TypeVar("Number", int, Value)


class Variant(NamedTuple):
    """It holds no number, so changing the strength, sigma or threshold compiles nothing."""

    source: str
    result: str
    value: str  # as in `Settings`
    smoothed: bool
    thresholded: bool
    mask: bool
    signed: bool
    pooled: bool
    large: bool  # no cache could hold the result

    @property
    def real(self) -> str:
        """The float type in which samples are smoothed."""
        return real_type(self.source)

    @property
    def floats(self) -> bool:
        """Whether the samples are floats, and so may be missing."""
        return self.source.startswith("float")


class Sizes(NamedTuple, Generic[Number]):
    """In source pixels, but for `lines`: rows of results, counted through all the frames."""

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


class Arguments(NamedTuple):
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


def packed(variant: Variant, sizes: Sizes[int], settings: Settings) -> bytes:
    """Pack a call's arguments."""
    levels = (
        settings.strength,
        settings.threshold,
        settings.low,
        *settings.scales[:2],
        settings.black,
    )
    taps = plane_weights(settings, variant.real)
    return struct.pack(f"{len(sizes)}q6d", *sizes, *levels) + taps.tobytes()


def unpacked(variant: Variant, fields: Array) -> Arguments:
    """Emit the code that loads them."""
    count = len(Sizes._fields)
    levels = fields.of("float64") + count
    *singles, black = ((levels + index).load() for index in range(6))
    strength, threshold, low, z_scale, y_scale = (each.to("float32") for each in singles)
    sizes = Sizes(*((fields.of("int64") + index).load() for index in range(count)))
    weights = (levels + 6).of(variant.real)
    return Arguments(
        sizes, strength, threshold, low, z_scale, y_scale, black.to(variant.real), weights
    )
