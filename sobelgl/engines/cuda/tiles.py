"""`Tiles` in a GPU's memory."""

from collections.abc import Sequence
from math import prod

import numpy as np

from sobelgl.core.samples import engine_type
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import ITEM_SIZE, DeviceArray
from sobelgl.engines.cuda.steps import Steps
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import Pass, Region


class DeviceTiles(Tiles):
    """A dense stack of tiles in the temporaries of `steps`, whose context must be current."""

    def __init__(self, steps: Steps, array: DeviceArray) -> None:
        self._steps, self._array, self.shape = steps, array, array.shape

    @staticmethod
    def cut(
        steps: Steps,
        picks: Sequence[tuple[DeviceArray, Grid]],
        nodata: float | None = None,
        level: int = 0,
    ) -> "DeviceTiles":
        """Copy a grid from each frame, as `Kernels.convert` does. Only their corners may differ."""
        frame, (first, rows, columns, down, across) = picks[0]
        shape, (pitch, size) = (rows, columns, *first.shape), frame.strides
        strides = down * pitch, across * size, pitch, size
        dtype = engine_type(frame.dtype, nodata is not None)
        stack = steps.temporary((len(picks) * rows * columns, *first.shape), dtype)
        for number, (frame, grid) in enumerate(picks):
            corner = frame.pointer + grid.first.y * pitch + grid.first.x * size
            source = DeviceArray(corner, shape, strides, frame.dtype)
            room = stack.pointer + number * rows * columns * stack.strides[0]
            steps.kernels.convert(
                source, DeviceArray.dense(room, shape, dtype), steps.stream, nodata, level
            )
        return DeviceTiles(steps, stack)

    def filtered(self, pass_: Pass, step: int = 1) -> Tiles:
        """Queue a pass on each tile, pooled in blocks of `step`."""
        steps, whole = self._steps, Region.whole(self.shape, step)
        result = steps.temporary((self.shape[0], *whole.shape), pass_.dtype)
        # The levels differ from frame to frame, so they are left out of the launch that is cached.
        levels = {"black": pass_.black, "low": pass_.low, "threshold": pass_.threshold}
        fixed = pass_._replace(black=0.0, low=0.0, threshold=float(pass_.threshold > 0))
        launch = steps.kernels.filter(self._array, result, fixed, whole)
        launch(self._array.pointer, result.pointer, steps.stream, **levels)
        return DeviceTiles(steps, result)

    def cropped(self, index: int, region: Region) -> Tiles:
        """Queue the copy of a region of one tile."""
        return DeviceTiles.cut(self._steps, [(self._array.part(index), Grid(region))])

    def picked(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        """Wait for the stream, and download the samples at these strides, which count samples."""
        steps, (pointer, _, _, dtype) = self._steps, self._array
        samples = np.empty(shape, dtype)
        if prod(shape):
            in_bytes = tuple(stride * ITEM_SIZE[dtype] for stride in strides)
            room = steps.temporary(shape, dtype)
            steps.kernels.convert(DeviceArray(pointer, shape, in_bytes, dtype), room, steps.stream)
            cu.cuMemcpyDtoHAsync(samples.ctypes.data, room.pointer, samples.nbytes, steps.stream)
            cu.cuStreamSynchronize(steps.stream)
        return samples
