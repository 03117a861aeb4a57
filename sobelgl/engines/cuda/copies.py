"""Copies of a program's GPU arrays, in a type and layout that the filter takes."""

from contextlib import nullcontext
from functools import lru_cache
from math import prod

from sobelgl.core.errors import Cleanup
from sobelgl.core.samples import engine_type, is_long, level_of
from sobelgl.core.settings import WIDE_TYPES
from sobelgl.engines.cuda.arrays import GpuArray
from sobelgl.engines.cuda.context import current_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.engine import CudaEngine, DeviceFrame
from sobelgl.engines.cuda.launch import Launch
from sobelgl.engines.cuda.memory import DeviceArray, Layout, Scratch


class DeviceCopy:
    """Memory for a copy of one array at a time.

    One thread may `fill` it and another use its frames, but not both at once. Close it before
    its engine.
    """

    def __init__(self, engine: CudaEngine) -> None:
        self._engine = engine
        self._memory, self._range = Scratch(self._wait), Scratch(self._wait)
        self._held = DeviceArray(0, (0,) * 4, (0,) * 4, "uint16")  # planes, frames, rows, columns
        self._stream: int | None = None
        self._awaited = False  # by the engine's stream
        self._plan = lru_cache(1)(self._new_plan)
        self.level = self.span = 0  # of 64-bit integers: what was subtracted, and their range
        with engine.context:
            self._filled = cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def close(self) -> None:
        """Release the memory."""
        with self._engine.context, Cleanup() as cleanup:
            cleanup.defer(lambda: cu.cuEventDestroy(self._filled))
            cleanup.defer(self._range.free)
            cleanup.defer(self._memory.free)

    def fill(self, array: GpuArray, nodata: float | None, colour: bool) -> None:
        """Queue the copy on the array's own stream, so that the program may overwrite it at once.

        With `colour` the last axis is channels, and becomes luma, red, green and blue. Samples that
        match `nodata` become missing.
        """
        context = self._engine.context
        # Usually it is current already, and asking is quicker than a push and a pop.
        with nullcontext() if current_context() == context.handle else context:
            if self._stream not in (None, array.stream):
                cu.cuStreamWaitEvent(array.stream, self._filled, 0)
            self._stream, self._awaited, self.level, self.span = array.stream, False, 0, 0
            if is_long(array.layout.dtype):
                self._measure_range(array, nodata, colour)
            launch = self._plan(array.layout, nodata, self.level, colour)
            launch(array.pointer, self._held.pointer, array.stream)
            cu.cuEventRecord(self._filled, array.stream)
            if array.empty is None:  # its library may work on streams that we cannot see
                cu.cuEventSynchronize(self._filled)

    @property
    def planes(self) -> int:
        """1, or 4 if red, green and blue follow the luma."""
        return self._held.shape[0]

    def frame(self, number: int, slab: range, plane: int = 0) -> DeviceFrame:
        """Return a frame within its slab. The engine's stream waits for the last `fill`."""
        if not self._awaited:
            with self._engine.context:
                cu.cuStreamWaitEvent(self._engine.stream, self._filled, 0)
            self._awaited = True
        first, (_, stride, *strides) = self._held.part(plane).part(slab.start), self._held.strides
        slices = first._replace(
            shape=(len(slab), *first.shape), strides=(stride * slab.step, *strides)
        )
        return DeviceFrame(self._engine, slices, slab.index(number))

    def _wait(self) -> None:
        cu.cuEventSynchronize(self._filled)
        self._engine.wait()

    def _measure_range(self, array: GpuArray, nodata: float | None, colour: bool) -> None:
        if colour:
            if array.layout.shape[-1] > 1:
                return  # its luma is a float
            array = array.first_channel()
        with self._engine.context:
            room = self._range.array((1, 2), "int64").pointer
            low, high = self._engine.kernels.range_of(array.view, nodata, room, array.stream)
        self.level, self.span = level_of(low, high, exact=nodata is not None), high - low

    def _new_plan(self, layout: Layout, nodata: float | None, level: int, colour: bool) -> Launch:
        """Make room for such an array, and return the launch that copies it there."""
        (shape, strides, dtype), channel_stride = layout, 0
        held_type = engine_type(dtype, nodata is not None)
        if colour:
            channel_stride = strides[-1] if shape[-1] > 1 else 0
            shape, strides = shape[:-1], strides[:-1]
        if channel_stride and (dtype in WIDE_TYPES or "float" in dtype):
            held_type = "float64"
        with self._engine.context:  # for PyCUDA, which keeps a stack of its own
            self._held = self._memory.array(
                (4 if channel_stride else 1, prod(shape[:-2]), *shape[-2:]), held_type
            )
        source = Layout(shape, strides, dtype)
        result = DeviceArray.dense(0, shape, held_type, Scratch.ALIGNMENT).layout
        return self._engine.kernels.copy(
            source, result, nodata, level, (channel_stride, self._held.strides[0])
        )
