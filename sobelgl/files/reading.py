"""How the inputs are to be read: `--raw`, `--select` and `--nodata`. It imports no NumPy."""

import re
from typing import NamedTuple

from sobelgl.core.errors import InputError


class Raw(NamedTuple):
    """The layout of a file of bare samples."""

    width: int
    height: int
    dtype: str = "<u2"

    @classmethod
    def parse(cls, text: str) -> "Raw":
        """Parse `640x480` or `640x480:int16`, or raise InputError.

        A type is little-endian unless it starts with `>`.
        """
        import numpy as np

        found = re.fullmatch(r"0*([1-9]\d{0,11})[xX]0*([1-9]\d{0,11})(?::(.+))?", text.strip())
        if not found:
            raise InputError(f"{text!r} is not WIDTHxHEIGHT[:TYPE], such as 640x480:int16")
        name = found[3] or "uint16"
        try:
            dtype = np.dtype(name.lstrip("<>")).newbyteorder(">" if name[0] == ">" else "<")
        except (TypeError, ValueError, SyntaxError):
            dtype = np.dtype(object)
        if dtype.kind not in "iuf" or dtype.itemsize > 8:
            raise InputError(f"{name!r} is not a type of sample, such as uint8, int16 or >float32")
        return cls(int(found[1]), int(found[2]), dtype.str)


class Pick(NamedTuple):
    """Part of one axis, counted from 1 with both ends included. A lone index drops the axis."""

    axis: str  # a letter in lower case, or "frame"
    first: int
    last: int | None = None

    def __str__(self) -> str:
        return f"{self.axis}={self.first}" + (f"-{self.last}" if self.last else "")


def parse_select(text: str) -> tuple[Pick, ...]:
    """Parse a selection such as `t=2-3,z=4`, or raise InputError."""
    picks = []
    for term in "".join(text.lower().split()).split(","):
        found = re.fullmatch(r"([a-z]+)=(\d{1,12})(?:-(\d{1,12}))?", term)
        if not found:
            raise InputError(f"{term!r} is not AXIS=N or AXIS=FIRST-LAST, such as t=2-3,z=4")
        first, last = int(found[2]), int(found[3] or found[2])
        if not 1 <= first <= last:
            raise InputError(f"{term}: indices count upwards from 1")
        picks.append(Pick(found[1], first, last if found[3] else None))
    axes = {pick.axis for pick in picks}
    if len(axes) < len(picks):
        raise InputError(f"{text}: each axis can be named only once")
    if "frame" in axes and len(axes) > 1:
        raise InputError(f"{text}: frame counts through all the axes, so it stands alone")
    return tuple(picks)


class Reading(NamedTuple):
    """The options that decide which samples are read."""

    raw: Raw | None = None
    select: tuple[Pick, ...] = ()
    nodata: float | None = None  # give an int as an int: a float cannot hold every 64-bit one
    volume: bool = False  # files of single frames are then the slices of one stack


PLAIN = Reading()
