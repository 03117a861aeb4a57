"""Which axis of a stack is depth, and the slices that the edges of one slice depend on."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.core.settings import Region, Settings


class Slab(NamedTuple):
    """Consecutive slices of one type: a slice, and its halo as far as the volume goes."""

    slices: Sequence[np.ndarray]
    own: int = 0  # the index of that slice

    @classmethod
    def of(cls, pixels: "Pixels") -> "Slab":
        """Return a slab as it is, or a frame as a slab of one slice."""
        return pixels if isinstance(pixels, Slab) else cls([pixels])

    @property
    def samples(self) -> np.ndarray:
        """The slice itself."""
        return self.slices[self.own]

    def rows_for(self, settings: Settings, region: Region) -> tuple["Slab", Region]:
        """Return only the rows that a region's results depend on, and the region within them."""
        shape = self.samples.shape
        rows = region.grown(shape[0] if settings.is_outline else settings.halo, shape).rows
        slab = self if settings.is_volume else Slab([self.samples])
        cropped = slab._replace(slices=[each[rows] for each in slab.slices])
        return cropped, region._replace(y=region.y - rows.start)


Pixels = np.ndarray | Slab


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
