"""Passes that take several kernels, with temporary arrays between them."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.core.samples import real_type
from sobelgl.engines.cuda.launch import MAX_ROWS, Kernels
from sobelgl.engines.cuda.memory import DeviceArray, stacks
from sobelgl.filter.passes import Pass, Region

PASS_PIXELS = 1 << 26  # frames are taken this many pixels at a time, which bounds the temporaries


class Steps(NamedTuple):
    """Queues kernels on one stream. `temporary` gives an array of a shape and a type."""

    kernels: Kernels
    stream: int
    temporary: Callable[[tuple[int, ...], str], DeviceArray]

    def convert(
        self, source: DeviceArray, out: DeviceArray, nodata: float | None = None, level: int = 0
    ) -> None:
        """Queue a copy between arrays of one shape, subtracting `level` from 64-bit integers."""
        launch = self.kernels.copy(source.layout, out.layout, nodata, level)
        launch(source.pointer, out.pointer, self.stream)

    def filter(self, source: DeviceArray, out: DeviceArray, pass_: Pass, front: int = 0) -> None:
        """Queue the outlines of whole frames, or the edges of volumes from slice `front` on.

        Raises InputError if the frames are too large.
        """
        height, width = source.shape[-2:]
        if width * (height + 32) >= 2**32 or height > 8 * MAX_ROWS:
            raise InputError(
                "on the GPU, outlines and volumes need frames under 2**32 pixels and 524,000 rows"
            )
        count = max(1, min(MAX_ROWS - 2, PASS_PIXELS // (width * height)))
        if pass_.operation == "outlines":
            self._outlines(source, out, pass_, count)
        else:
            self._volumes(source, out, pass_, count, front)

    def _outlines(self, source: DeviceArray, out: DeviceArray, pass_: Pass, count: int) -> None:
        """Smooth `count` frames at a time into a temporary, and find the outlines of that."""
        pairs, real = list(stacks(source, out)), real_type(source.dtype)
        shape = min(count, pairs[0][0].shape[0]), *source.shape[-2:]
        links = self.temporary(shape, "int32").pointer
        smoothed = self.temporary(shape, real) if pass_.radius else None
        _, smoothing, unsmoothed = pass_.split_smoothing(real)
        for stack, results in pairs:
            for first in range(0, stack.shape[0], count):
                frames = stack.slices(first, count)
                if smoothed:
                    target = smoothed.slices(0, frames.shape[0])
                    self._run(frames, target, smoothing)
                    frames = target
                self._run(frames, results.slices(first, count), unsmoothed, links=links)

    def _volumes(
        self, source: DeviceArray, out: DeviceArray, pass_: Pass, count: int, front: int
    ) -> None:
        """Filter `count` slices at a time: smooth along z, then within slices, then find edges."""
        real, depth, wanted = real_type(source.dtype), source.shape[-3], out.shape[-3]
        *smoothings, unsmoothed = pass_.split_smoothing(real)
        smoothings = [each for each in smoothings if each.radius]
        shape = min(count, wanted) + 2, *source.shape[-2:]
        temporaries = [self.temporary(shape, real) for _ in smoothings]
        for place in np.ndindex(source.shape[:-3]):
            volume, results = (reduce(DeviceArray.part, place, each) for each in (source, out))
            for first in range(0, wanted, count):
                edges, z = results.slices(first, count), front + first
                # The gradient reads the smoothed slices from `start` to `stop`.
                start, stop = max(0, z - 1), min(depth, z + edges.shape[0] + 1)
                slices, origin = volume, 0  # slices[0] is at z = origin
                for each, temporary in zip(smoothings, temporaries, strict=True):
                    if each.operation == "smooth":  # it reads only the slices that it writes
                        slices = slices.slices(start - origin, stop - start)
                    target = temporary.slices(0, stop - start)
                    self._run(slices, target, each, front=start)
                    slices, origin = target, start
                self._run(slices, edges, unsmoothed, front=z - origin)

    def _run(self, source: DeviceArray, out: DeviceArray, pass_: Pass, **fields: int) -> None:
        launch = self.kernels.filter(source, out, pass_, Region.whole(source.shape))
        launch(source.pointer, out.pointer, self.stream, **fields)
