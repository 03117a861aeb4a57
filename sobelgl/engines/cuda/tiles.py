"""`Tiles` in a GPU's memory."""

from collections.abc import Sequence
from ctypes import memmove
from dataclasses import dataclass
from math import prod

import numpy as np

from sobelgl.core.samples import engine_type
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.launch import ALIGNMENT
from sobelgl.engines.cuda.memory import ITEM_SIZE, DeviceArray
from sobelgl.engines.cuda.steps import Steps
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import Pass, Region

BLOCK_BYTES = 16 << 20  # enough for a usual sample and its results
PINNED_BYTES = 1 << 18  # the most that can be picked


@dataclass
class Workspace:
    """A stream, and memory for the tiles on it. Its context must be current."""

    steps: Steps
    pinned: list[int]  # the context's idle page-locked buffers, which gains any new one
    _start: int = 0
    _end: int = 0

    def array(self, shape: tuple[int, ...], dtype: str) -> DeviceArray:
        """Return room for an array, in a shared block: allocating takes as long as a launch."""
        size = -(-prod(shape) * ITEM_SIZE[dtype] // ALIGNMENT) * ALIGNMENT
        if self._start + size > self._end:
            self._start = self.steps.temporary((1, max(size, BLOCK_BYTES)), "uint8").pointer
            self._end = self._start + max(size, BLOCK_BYTES)
        self._start += size
        return DeviceArray.dense(self._start - size, shape, dtype)

    def cut(
        self, picks: Sequence[tuple[DeviceArray, Grid]], nodata: float | None = None, level: int = 0
    ) -> "DeviceTiles":
        """Copy a grid from each frame, as `Steps.convert` does. Only their corners may differ."""
        frame, (first, rows, columns, down, across) = picks[0]
        shape, (pitch, size) = (rows, columns, *first.shape), frame.strides
        dtype, count = engine_type(frame.dtype, nodata is not None), len(picks) * rows * columns
        as_it_is = DeviceArray.dense(frame.pointer, (count, *first.shape), dtype)
        if count == 1 and not level and nodata is None and frame == as_it_is.part(0):
            return DeviceTiles(self, as_it_is)
        stack = self.array(as_it_is.shape, dtype)
        strides = down * pitch, across * size, pitch, size
        for number, (frame, grid) in enumerate(picks):
            corner = frame.pointer + grid.first.y * pitch + grid.first.x * size
            source = DeviceArray(corner, shape, strides, frame.dtype)
            room = DeviceArray.dense(stack.part(number * rows * columns).pointer, shape, dtype)
            self.steps.convert(source, room, nodata, level)
        return DeviceTiles(self, stack)


class DeviceTiles(Tiles):
    """A dense stack of tiles in a workspace."""

    def __init__(self, space: Workspace, array: DeviceArray) -> None:
        self._space, self.array, self.shape = space, array, array.shape

    def filtered(self, pass_: Pass, step: int = 1) -> Tiles:
        """Queue a pass on each tile, pooled in blocks of `step`."""
        space, whole = self._space, Region.whole(self.shape, step)
        result = space.array((self.shape[0], *whole.shape), pass_.dtype)
        # The levels differ from frame to frame, so they are left out of the launch that is cached.
        levels = {"black": pass_.black, "low": pass_.low, "threshold": pass_.threshold}
        fixed = pass_._replace(black=0.0, low=0.0, threshold=float(pass_.threshold > 0))
        launch = space.steps.kernels.filter(self.array, result, fixed, whole)
        launch(self.array.pointer, result.pointer, space.steps.stream, **levels)
        return DeviceTiles(space, result)

    def cropped(self, parts: list[tuple[int, Region]]) -> Tiles:
        """Queue the copy of regions of one size, each from the tile with that index."""
        return self._space.cut([(self.array.part(index), Grid(at)) for index, at in parts])

    def picked(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        """Wait for a few samples at these strides, which a kernel writes straight to the host."""
        space, (pointer, _, (*_, size), dtype) = self._space, self.array
        steps, samples = space.steps, np.empty(shape, dtype)
        if samples.nbytes > PINNED_BYTES:
            raise ValueError(f"at most {PINNED_BYTES} bytes can be picked")
        if samples.size:
            try:
                room = space.pinned.pop()
            except IndexError:
                room = int(cu.cuMemHostAlloc(PINNED_BYTES, 0))
            view = DeviceArray(pointer, shape, tuple(stride * size for stride in strides), dtype)
            steps.convert(view, DeviceArray.dense(room, shape, dtype))
            cu.cuStreamSynchronize(steps.stream)
            memmove(samples.ctypes.data, room, samples.nbytes)
            space.pinned.append(room)
        return samples
