"""A stack's leading axes, sorted into the three that the keys move along."""

from math import prod
from typing import NamedTuple

import numpy as np

from sobelgl.core.axes import channel_axis

NAMES = {"T": "t", "Z": "z", "C": "channel", "S": "channel", "R": "position", "#": "file"}


class Position(NamedTuple):
    """A frame's place along the axes that the keys move."""

    depth: int = 0
    time: int = 0
    channel: int = 0


class Label(NamedTuple):
    """A frame's place along one axis, for the user to read."""

    name: str
    place: str  # such as 3/20
    role: str  # the field of `Position` that moves along the axis


class Axes(NamedTuple):
    """Depth is z, or else t, or else the last axis. Time counts through all that remain."""

    letters: str = ""  # as in `Source.axes`, or "#" for a run of files
    lengths: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()  # each axis's first index in the file, after a selection
    roles: tuple[str, ...] = ()  # the field of `Position` that moves along each axis
    extent: Position = Position(1, 1, 1)

    @classmethod
    def of(cls, letters: str, lengths: tuple[int, ...], starts: tuple[int, ...] = ()) -> "Axes":
        """Assign the roles of a stack's leading axes."""
        longer = [axis for axis, length in enumerate(lengths) if length > 1]
        channel = channel_axis(letters, lengths)
        others = [axis for axis in longer if axis != channel]
        depth = max(others, key=lambda axis: ("TZ".find(letters[axis]), axis), default=None)
        special = {channel: "channel", depth: "depth"}
        roles = tuple(special.get(axis, "time") for axis in range(len(lengths)))
        extent = (
            prod(length for length, role in zip(lengths, roles, strict=True) if role == field)
            for field in Position._fields
        )
        return cls(letters, lengths, starts or (0,) * len(lengths), roles, Position(*extent))

    @property
    def played(self) -> str:
        """The field of `Position` along which playback runs."""
        timed = any(r == "time" and a == "T" for a, r in zip(self.letters, self.roles, strict=True))
        return "time" if timed and self.extent.time > 1 else "depth"

    def indices(self, position: Position) -> list[int]:
        """Return the index along each of the stack's own axes."""
        left, indices = position._asdict(), []
        for length, role in zip(self.lengths[::-1], self.roles[::-1], strict=True):
            left[role], index = divmod(left[role], length)
            indices.append(index)
        return indices[::-1]

    def number(self, position: Position) -> int:
        """Return a frame's number, in the order in which the frames are stored."""
        return int(np.ravel_multi_index(self.indices(position), self.lengths))

    def position(self, number: int) -> Position:
        """Return the position of a frame, given its number in stored order."""
        at, scale = dict.fromkeys(Position._fields, 0), dict.fromkeys(Position._fields, 1)
        for length, role in zip(self.lengths[::-1], self.roles[::-1], strict=True):
            number, index = divmod(number, length)
            at[role] += index * scale[role]
            scale[role] *= length
        return Position(**at)

    def labels(self, position: Position) -> list[Label]:
        """Return a label for each axis that is longer than 1, counted as in the file."""
        labels = []
        for axis, index in enumerate(self.indices(position)):
            start, length, role = self.starts[axis], self.lengths[axis], self.roles[axis]
            name = NAMES.get(self.letters[axis], "frame" if role == "depth" else "series")
            labels += [Label(name, f"{start + index + 1}/{start + length}", role)] * (length > 1)
        return labels

    def clamped(self, position: Position) -> Position:
        """Return the nearest position within the stack."""
        return Position(
            *(min(max(at, 0), n - 1) for at, n in zip(position, self.extent, strict=True))
        )

    def moved(self, position: Position, along: str, by: int) -> Position:
        """Move along one axis, wrapping round at its ends."""
        at = (getattr(position, along) + by) % getattr(self.extent, along)
        return position._replace(**{along: at})
