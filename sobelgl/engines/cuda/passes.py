"""Filters that take several kernels, with temporary arrays between them."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.core.samples import real_type
from sobelgl.core.settings import Region, Settings
from sobelgl.engines.cuda.launch import MAX_ROWS, Kernels
from sobelgl.engines.cuda.memory import DeviceArray, stacks

PASS_PIXELS = 1 << 26  # frames are taken this many pixels at a time, which bounds the temporaries


class Passes(NamedTuple):
    """Queues kernels on one stream. `temporary` gives an array of a shape and a type."""

    kernels: Kernels
    stream: int
    temporary: Callable[[tuple[int, ...], str], DeviceArray]

    def filter(
        self,
        source: DeviceArray,
        out: DeviceArray,
        settings: Settings,
        nodata: float | None = None,
        front: int = 0,
    ) -> None:
        """Queue the outlines of whole frames, or the edges of volumes from slice `front` on.

        Raises InputError if the frames are too large.
        """
        height, width = source.shape[-2:]
        if width * (height + 32) >= 2**32 or height > 8 * MAX_ROWS:
            raise InputError(
                "on the GPU, outlines and volumes need frames under 2**32 pixels and 524,000 rows"
            )
        count = max(1, min(MAX_ROWS - 2, PASS_PIXELS // (width * height)))
        if settings.is_outline:
            self._outlines(source, out, settings, nodata, count)
        else:
            self._volumes(source, out, settings, nodata, count, front)

    def _outlines(
        self,
        source: DeviceArray,
        out: DeviceArray,
        settings: Settings,
        nodata: float | None,
        count: int,
    ) -> None:
        runs, real = list(stacks(source, out)), real_type(source.dtype)
        shape = min(count, runs[0][0].shape[0]), *source.shape[-2:]
        links = self.temporary(shape, "int32").pointer
        room = self.temporary(shape, real) if settings.radius else None
        for run, results in runs:
            for first in range(0, run.shape[0], count):
                frames, marker = run.slices(first, count), nodata
                if room:
                    frames = self._run(
                        frames, room.slices(0, frames.shape[0]), settings.smoothing(real)[1], nodata
                    )
                    marker = None
                self._run(
                    frames,
                    results.slices(first, count),
                    settings._replace(smooth=0.0),
                    marker,
                    links=links,
                )

    def _volumes(
        self,
        source: DeviceArray,
        out: DeviceArray,
        settings: Settings,
        nodata: float | None,
        count: int,
        front: int,
    ) -> None:
        real, depth, wanted = real_type(source.dtype), source.shape[-3], out.shape[-3]
        stages = [stage for stage in settings.smoothing(real) if stage.radius]
        rooms = [self.temporary((min(count, wanted) + 2, *source.shape[-2:]), real) for _ in stages]
        for place in np.ndindex(source.shape[:-3]):
            volume, results = (reduce(DeviceArray.part, place, each) for each in (source, out))
            for first in range(0, wanted, count):
                target, slices, marker, start = results.slices(first, count), volume, nodata, 0
                low, high = (
                    max(0, front + first - 1),
                    min(depth, front + first + target.shape[0] + 1),
                )
                for stage, room in zip(stages, rooms, strict=True):
                    if stage.stage == "smoothed":  # which reads only the slices that it writes
                        slices = slices.slices(low - start, high - low)
                    slices = self._run(slices, room.slices(0, high - low), stage, marker, front=low)
                    marker, start = None, low
                self._run(
                    slices,
                    target,
                    settings._replace(smooth=0.0),
                    marker,
                    front=front + first - start,
                )

    def _run(
        self,
        source: DeviceArray,
        out: DeviceArray,
        settings: Settings,
        nodata: float | None,
        **fields: int,
    ) -> DeviceArray:
        launch = self.kernels.filter(source, out, settings, Region.whole(source.shape), nodata)
        launch(source.pointer, out.pointer, self.stream, **fields)
        return out
