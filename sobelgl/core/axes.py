"""The leading axes of a stack: which holds its channels, and which is depth."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from sobelgl.core.errors import InputError


class Channels(NamedTuple):
    """A stack's frames, in stored order, seen as (outer, channels, inner)."""

    outer: int = 1
    length: int = 1
    inner: int = 1

    @classmethod
    def of(cls, letters: str, lengths: Sequence[int]) -> "Channels":
        """Find the channels, or a raster's bands, among a stack's leading axes."""
        axis = channel_axis(letters, lengths)
        if axis is None:
            return cls(prod(lengths))
        return cls(prod(lengths[:axis]), lengths[axis], prod(lengths[axis + 1 :]))

    def of_frame(self, index: int) -> int:
        """Return the channel that a frame is in."""
        return index // self.inner % self.length

    def frame(self, channel: int, number: int = 0) -> int:
        """Return the index of one of a channel's frames."""
        return (number // self.inner * self.length + channel) * self.inner + number % self.inner


def channel_axis(letters: str, lengths: Sequence[int]) -> int | None:
    """Return the leading axis that holds several channels or bands, if there is one."""
    named = [axis for axis, letter in enumerate(letters) if letter in "CS" and lengths[axis] > 1]
    return max(named, default=None)


def depth_axis(letters: str) -> int:
    """Return the leading axis named Z, or else the last if it has no name; or raise InputError."""
    if "Z" in letters or letters.endswith("Q"):
        return letters.rindex("Z" if "Z" in letters else "Q")
    if not letters:
        raise InputError("a volume needs a depth axis, and this is a single frame")
    raise InputError("a volume needs a depth axis, and time or channels cannot be one")


def slices_around(letters: str, lengths: Sequence[int], number: int, halo: int) -> range:
    """Return the numbers of a stack's frames that are at most `halo` slices from this one."""
    if not halo:
        return range(number, number + 1)
    axis = depth_axis(letters)
    stride = prod(lengths[axis + 1 :])
    depth = number // stride % lengths[axis]
    before, after = min(halo, depth), min(halo, lengths[axis] - 1 - depth)
    return range(number - before * stride, number + after * stride + 1, stride)


def evenly_spaced(count: int, most: int) -> list[int]:
    """Return up to `most` of `range(count)`, evenly spaced from the first to the last."""
    if count <= most:
        return list(range(count))
    return [round(index * ((count - 1) / max(1, most - 1))) for index in range(most)]
