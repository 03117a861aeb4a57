"""Copies of a program's arrays, for `Viewer`. The program's thread fills one, and others read it.

Each has `shape`, without any colour axis; `fill`; `read`, for a frame in its slab; and `close`.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from math import prod
from typing import Self

import numpy as np

from sobelgl.arrays.gpu import GpuArray
from sobelgl.arrays.host import HostArray
from sobelgl.core.errors import Cleanup
from sobelgl.core.samples import WIDE_TYPES, engine_type, for_engine, is_int64, level_of, span_of
from sobelgl.core.threads import CORES
from sobelgl.engines.cuda.context import current_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.engine import CudaEngine, DeviceFrame
from sobelgl.engines.cuda.launch import Launch
from sobelgl.engines.cuda.memory import DeviceArray, Layout, Scratch
from sobelgl.engines.frame import Frame, slab_around
from sobelgl.files.normalise import Stored, normalised

SHARE_BYTES = 1 << 22  # a thread is woken only to copy at least this much
MOST_SHARES = min(4, CORES // 2)

_copiers = ThreadPoolExecutor(3, "sobelgl-copy")  # its threads start when first needed


class HostCopy:
    """Memory on the host for a copy of one array at a time."""

    _samples = np.empty(0)
    _missing: np.ndarray | None = None

    def close(self) -> None:
        """Release the memory."""
        self._samples, self._missing = np.empty(0), None

    def fill(self, array: HostArray, nodata: float | None, colour: bool) -> Self:
        """Copy an array, and return the copy. With `colour` its last axis is channels."""
        (samples, missing), self._nodata = array, nodata
        if (samples.shape, samples.dtype) != (self._samples.shape, self._samples.dtype):
            self._samples = np.empty_like(samples)  # in its own order, which copies quickest
        _copy(self._samples, samples)
        self._missing = None if missing is None else missing.copy()
        self.shape = samples.shape[:-1] if colour else samples.shape
        return self

    def read(self, number: int, slab: range) -> Frame:
        """Return a frame in its slab."""
        return slab_around([self._frame(each) for each in slab], slab.index(number))

    def _frame(self, number: int) -> Frame:
        index = np.unravel_index(number, self.shape[:-2])
        samples = self._samples[index]
        missing = None if self._missing is None else self._missing[index]
        if samples.ndim == 3:
            missing = None if missing is None else missing[..., :3].any(axis=2)
            if samples.shape[2] > 1:
                return _in_own_units(normalised(Stored(samples, missing), self._nodata))
            samples = samples[..., 0]
        held, level = for_engine(*HostArray(samples, missing).without(self._nodata))
        return Frame(held, level, span=span_of(held, samples.dtype))


def _in_own_units(frame: Frame) -> Frame:
    """Return a colour frame whose values are its widened samples, as on the GPU."""
    colour = frame.colour
    planes = cache(lambda: list(map(_in_own_units, colour()))) if colour else None
    return replace(frame, scale=1.0, colour=planes)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copy a large array on several threads, as one core cannot use all the memory bandwidth."""
    shares = min(MOST_SHARES, target.nbytes // SHARE_BYTES)
    if shares < 2:
        np.copyto(target, source)
        return
    axis = max(range(target.ndim), key=lambda n: (target.shape[n] >= shares, target.strides[n]))
    targets, sources = (np.array_split(each, shares, axis) for each in (target, source))
    others = _copiers.map(np.copyto, targets[1:], sources[1:])
    np.copyto(targets[0], sources[0])
    list(others)


class DeviceCopy:
    """Memory on a GPU for a copy of one array at a time. Close it before its engine."""

    def __init__(self, engine: CudaEngine) -> None:
        self._engine = engine
        self._memory, self._range = Scratch(self._wait), Scratch(self._wait)
        self._planes = DeviceArray(0, (0,) * 4, (0,) * 4, "uint16")  # planes, frames, rows, columns
        self._stream: int | None = None
        self._awaited = False  # whether the engine's stream has waited for the last `fill`
        self._plan = lru_cache(1)(self._new_plan)
        self._level = self._span = 0  # for 64-bit integers: what was subtracted, and their range
        with engine.context:
            self._filled = cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def close(self) -> None:
        """Release the memory."""
        with self._engine.context, Cleanup() as cleanup:
            cleanup.defer(cu.cuEventDestroy, self._filled)
            cleanup.defer(self._range.free)
            cleanup.defer(self._memory.free)

    def fill(self, array: GpuArray, nodata: float | None, colour: bool) -> Self:
        """Queue the copy on the array's own stream, so that the program may overwrite it at once.

        With `colour` the last axis is channels, and becomes luma, red, green and blue. Samples that
        match `nodata` become missing.
        """
        context = self._engine.context
        self.shape = array.layout.shape[:-1] if colour else array.layout.shape
        # Usually it is current already, and asking is quicker than a push and a pop.
        with nullcontext() if current_context() == context.handle else context:
            if self._stream not in (None, array.stream):
                cu.cuStreamWaitEvent(array.stream, self._filled, 0)
            self._stream, self._awaited, self._level, self._span = array.stream, False, 0, 0
            if is_int64(array.layout.dtype):
                self._measure_range(array, nodata, colour)
            launch = self._plan(array.layout, nodata, self._level, colour)
            launch(array.pointer, self._planes.pointer, array.stream)
            cu.cuEventRecord(self._filled, array.stream)
            if array.empty is None:  # its library may work on streams that we cannot see
                cu.cuEventSynchronize(self._filled)
        return self

    def read(self, number: int, slab: range, plane: int = 0) -> Frame:
        """Return a frame in its slab. The engine's stream waits for the last `fill`."""
        if not self._awaited:
            with self._engine.context:
                cu.cuStreamWaitEvent(self._engine.stream, self._filled, 0)
            self._awaited = True
        first, (_, stride, *strides) = (
            self._planes.part(plane).part(slab.start),
            self._planes.strides,
        )
        shape, centre = (len(slab), *first.shape), slab.index(number)
        slices = first._replace(shape=shape, strides=(stride * slab.step, *strides))
        frame = DeviceFrame(samples=slices.part(centre), slab=slices, engine=self._engine)
        frame.centre, frame.offset, frame.span = centre, self._level, self._span
        if self._planes.shape[0] > 1 and not plane:  # red, green and blue follow the luma
            frame.colour = lambda: [self.read(number, slab, each) for each in (1, 2, 3)]
        return frame

    def _wait(self) -> None:
        cu.cuEventSynchronize(self._filled)
        self._engine.wait()

    def _measure_range(self, array: GpuArray, nodata: float | None, colour: bool) -> None:
        if colour:
            if array.layout.shape[-1] > 1:
                return  # its luma is a float
            array = array.part(0, -1)
        with self._engine.context:
            room = self._range.array((1, 2), "int64").pointer
            low, high = self._engine.kernels.range_of(array.view, nodata, room, array.stream)
        self._level, self._span = level_of(low, high, exact=nodata is not None), high - low

    def _new_plan(self, layout: Layout, nodata: float | None, level: int, colour: bool) -> Launch:
        """Make room for such an array, and return the launch that copies it there."""
        (shape, strides, dtype), channel_stride = layout, 0
        copy_type = engine_type(dtype, nodata is not None)
        if colour:
            channel_stride = strides[-1] if shape[-1] > 1 else 0
            shape, strides = shape[:-1], strides[:-1]
        if channel_stride and (dtype in WIDE_TYPES or "float" in dtype):
            copy_type = "float64"
        planes = 4 if channel_stride else 1
        with self._engine.context:  # for PyCUDA, which keeps a stack of its own
            self._planes = self._memory.array((planes, prod(shape[:-2]), *shape[-2:]), copy_type)
        result = DeviceArray.dense(0, shape, copy_type, Scratch.ALIGNMENT).layout
        source, steps = Layout(shape, strides, dtype), (channel_stride, self._planes.strides[0])
        return self._engine.kernels.copy(source, result, nodata, level, steps)
