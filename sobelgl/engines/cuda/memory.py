"""Frames in device memory, and copies between them and the host."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.samples import ENGINE_TYPE
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.driver import cu

ITEM_SIZE = {name: 2 if name == "bfloat16" else np.dtype(name).itemsize for name in ENGINE_TYPE}
LEGACY_STREAM = 1  # the default stream's number in the CUDA Array Interface and DLPack


class Layout(NamedTuple):
    """A `DeviceArray` without its pointer."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str


class DeviceArray(NamedTuple):
    """A view of an array on the GPU. It owns nothing. Strides count bytes."""

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @classmethod
    @lru_cache(256)
    def dense(
        cls, pointer: int, shape: tuple[int, ...], dtype: str, align: int = 1
    ) -> "DeviceArray":
        """Describe consecutive rows, each starting on a multiple of `align` bytes."""
        size = ITEM_SIZE[dtype]
        pitch = -(-shape[-1] * size // align) * align
        leading = (pitch * prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1))
        return cls(pointer, shape, (*leading, size), dtype)

    @property
    def layout(self) -> Layout:
        """Its shape, strides and type."""
        return Layout(self.shape, self.strides, self.dtype)

    @property
    def in_rows(self) -> bool:
        """Whether its rows are contiguous and run forward, as the filter needs."""
        pitch, size = self.strides[-2:]
        return size == ITEM_SIZE[self.dtype] and 0 <= pitch < 2**32

    @property
    def transposed(self) -> "DeviceArray":
        """The view with rows and columns exchanged."""
        shape, strides = ((*axes[:-2], axes[-1], axes[-2]) for axes in (self.shape, self.strides))
        return DeviceArray(self.pointer, shape, strides, self.dtype)

    def overlaps(self, other: "DeviceArray") -> bool:
        """Return whether two arrays share any memory."""
        if abs(self.pointer - other.pointer) >= _extent(self.layout) + _extent(other.layout):
            return False
        # NumPy compares only the addresses, and never reads the memory.
        untyped = (each._replace(dtype=f"V{ITEM_SIZE[each.dtype]}") for each in (self, other))
        a, b = (SimpleNamespace(__array_interface__=each.interface(None)) for each in untyped)
        return bool(np.shares_memory(np.asarray(a), np.asarray(b)))

    def part(self, index: int, axis: int = 0) -> "DeviceArray":
        """Return `array[index]`, or the like along another axis."""
        shape, strides = (each[:axis] + each[axis + 1 :] for each in (self.shape, self.strides))
        return DeviceArray(self.pointer + index * self.strides[axis], shape, strides, self.dtype)

    def with_axes(self, at: int, count: int) -> "DeviceArray":
        """Return the view with further axes of length 1, put in before axis `at`."""
        shape = self.shape[:at] + (1,) * count + self.shape[at:]
        strides = self.strides[:at] + (0,) * count + self.strides[at:]
        return DeviceArray(self.pointer, shape, strides, self.dtype)

    def slices(self, first: int, count: int) -> "DeviceArray":
        """Return `array[first : first + count]`."""
        shape = min(count, self.shape[0] - first), *self.shape[1:]
        return DeviceArray(self.pointer + first * self.strides[0], shape, self.strides, self.dtype)

    def crop(self, rows: slice, columns: slice) -> "DeviceArray":
        """Return `array[..., rows, columns]`."""
        down, across = range(self.shape[-2])[rows], range(self.shape[-1])[columns]
        *leading, pitch, size = self.strides
        return DeviceArray(
            self.pointer + down.start * pitch + across.start * size,
            (*self.shape[:-2], len(down), len(across)),
            (*leading, pitch * down.step, size * across.step),
            self.dtype,
        )

    def interface(self, stream: int | None) -> dict[str, Any]:
        """Return its CUDA Array Interface, with its contents ordered on `stream`."""
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": np.dtype(self.dtype).str,
            "data": (self.pointer, False),
            "stream": stream,
        }


@lru_cache(256)
def _extent(layout: Layout) -> int:
    shape, strides, dtype = layout
    return ITEM_SIZE[dtype] + sum((n - 1) * abs(s) for n, s in zip(shape, strides, strict=True))


@lru_cache(256)
def frame_stride(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    """Return the bytes from each frame to the next, or None if the leading axes differ in it."""
    axes = [(n, stride) for n, stride in zip(shape[:-2], strides, strict=False) if n > 1]
    even = all(outer == n * inner for (_, outer), (n, inner) in pairwise(axes))
    return None if not even else axes[-1][1] if axes else 0


def stacks(*arrays: DeviceArray) -> Iterator[tuple[DeviceArray, ...]]:
    """Split arrays with the same leading axes into matching (frames, rows, columns) runs.

    Each run is evenly strided, and short enough for one launch.
    """
    leading = arrays[0].shape[:-2]
    strides = [frame_stride(array.shape, array.strides) for array in arrays]
    even = [stride for stride in strides if stride is not None]
    if len(even) < len(arrays):
        axis = leading.index(min(leading))  # the shortest axis gives the fewest runs
        for index in range(leading[axis]):
            yield from stacks(*(array.part(index, axis) for array in arrays))
        return
    for first in range(0, prod(leading), 65535):
        frames = min(65535, prod(leading) - first)
        runs = []
        for array, stride in zip(arrays, even, strict=True):
            shape, steps = (frames, *array.shape[-2:]), (stride, *array.strides[-2:])
            runs.append(DeviceArray(array.pointer + first * stride, shape, steps, array.dtype))
        yield tuple(runs)


class Scratch:
    """Device memory that grows on demand. Each request invalidates the one before.

    `wait` must wait for the work that uses it. Waiting for the whole context would break a CUDA
    graph that the program is capturing.
    """

    # A texture's rows and origin need this, and it is enough for vector loads too.
    ALIGNMENT = 512

    def __init__(self, wait: Callable[[], object]) -> None:
        self._wait = wait
        self._allocation: Any = None
        self._size = 0

    def array(self, shape: tuple[int, ...], dtype: str, align: int = ALIGNMENT) -> DeviceArray:
        """Return room for an array."""
        layout = DeviceArray.dense(0, shape, dtype, align)
        size = layout.strides[0] * shape[0]
        if size > self._size:
            self.free()
            self._allocation, self._size = driver.pycuda().mem_alloc(size), size
        return layout._replace(pointer=int(self._allocation))

    def free(self) -> None:
        """Wait for the work that may use the memory, then release it."""
        if self._allocation is not None:
            self._wait()
            self._allocation.free()
            self._allocation, self._size = None, 0


def copy_frame(
    target: DeviceArray | np.ndarray, source: DeviceArray | np.ndarray, stream: Any
) -> None:
    """Queue the copy of one frame with contiguous rows, to or from the host."""
    copy = driver.pycuda().Memcpy2D()
    if isinstance(source, DeviceArray):
        copy.set_src_device(source.pointer)
    else:
        copy.set_src_host(source)
    if isinstance(target, DeviceArray):
        copy.set_dst_device(target.pointer)
    else:
        copy.set_dst_host(target)
    copy.height = source.shape[0]
    copy.width_in_bytes = width = source.shape[1] * ITEM_SIZE[str(source.dtype)]
    # NumPy gives a single row any stride at all.
    copy.src_pitch, copy.dst_pitch = max(source.strides[0], width), max(target.strides[0], width)
    copy(stream)


def order(first: int, then: int) -> None:
    """Make the stream `then` wait for what is queued on the stream `first`."""
    flags = cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
    event = cu.cuEventCreate(flags)
    try:
        cu.cuEventRecord(event, first)
        cu.cuStreamWaitEvent(then, event, 0)
    finally:
        driver.bindings().cuEventDestroy(event)
