"""`Tiles`: parts of frames in one stack, which stays with its engine while it is measured."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import Pass, Region


class Grid(NamedTuple):
    """Equal regions of a frame, in rows and columns."""

    first: Region
    rows: int = 1
    columns: int = 1
    down: int = 0  # pixels from one region's corner to the next one's
    across: int = 0

    def regions(self) -> Iterator[Region]:
        """Yield them, row by row."""
        x, y, width, height, _ = self.first
        for row, column in np.ndindex(self.rows, self.columns):
            yield Region(x + column * self.across, y + row * self.down, width, height)


class Tiles:
    """A dense stack of tiles on the CPU engine. `DeviceTiles` gives the same bits on a GPU."""

    def __init__(self, samples: np.ndarray) -> None:
        self._samples, self.shape = samples, samples.shape

    @staticmethod
    def of(parts: Iterable[np.ndarray]) -> "Tiles":
        """Stack parts of frames. Those that are smaller than the others are filled up with NaN."""
        # A copy lets go of the whole frame, which may be one of many from a file.
        kept = [np.ascontiguousarray(part) for part in parts] or [np.zeros((1, 1), np.float32)]
        if len(shapes := {part.shape for part in kept}) == 1:
            return Tiles(np.stack(kept) if kept[1:] else kept[0][None])
        samples = np.full((len(kept), *np.max([*shapes], axis=0)), np.nan)
        for tile, part in zip(samples, kept, strict=True):
            tile[: part.shape[0], : part.shape[1]] = part
        return Tiles(samples)

    def filtered(self, pass_: Pass, step: int = 1) -> "Tiles":
        """Return the results of a pass on each tile, pooled in blocks of `step`."""
        return Tiles(Frame(self._samples).fetch((pass_,), Region.whole(self.shape, step)))

    def cropped(self, parts: list[tuple[int, Region]]) -> "Tiles":
        """Return regions of one size, each from the tile with that index."""
        return Tiles.of(self._samples[index, at.rows, at.columns] for index, at in parts)

    def picked(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        """Return a new NumPy array of the samples at these strides, which count samples."""
        in_bytes = [stride * self._samples.itemsize for stride in strides]
        return as_strided(self._samples, shape, in_bytes).copy()
