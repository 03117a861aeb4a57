"""Which frames of a stack belong to which channel, and which of them `auto` measures."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

SAMPLED_FRAMES = 16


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


def sampled_frames(stacks: Sequence[Channels], channel: int = 0) -> Iterator[tuple[int, list[int]]]:
    """Yield a stack's number and frame indices, for frames spaced evenly over one channel."""
    counts = [each.outer * each.inner * (channel < each.length) for each in stacks]
    picks, start = evenly_spaced(sum(counts), SAMPLED_FRAMES), 0
    for which, (stack, count) in enumerate(zip(stacks, counts, strict=True)):
        if own := [pick - start for pick in picks if start <= pick < start + count]:
            yield which, [stack.frame(channel, number) for number in own]
        start += count


def evenly_spaced(count: int, most: int) -> list[int]:
    """Return up to `most` of `range(count)`, evenly spaced from the first to the last."""
    if count <= most:
        return list(range(count))
    return [round(index * ((count - 1) / max(1, most - 1))) for index in range(most)]
