"""Results on the GPU, for input from a library whose arrays sobelgl cannot make."""

import threading
import weakref
from collections import deque
from math import prod
from typing import Any

import numpy as np

from sobelgl.engines.cuda import dlpack, driver
from sobelgl.engines.cuda.context import Context, restores_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import ITEM_SIZE, LEGACY_STREAM, DeviceArray


class Result:
    """A finished array. `cupy.asarray`, `torch.as_tensor` and any `from_dlpack` wrap it."""

    def __init__(self, view: DeviceArray, pool: "Results") -> None:
        self._view, self._pool = view, pool
        self.pointer, self.shape, self.dtype = view.pointer, view.shape, np.dtype(view.dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._view.interface(stream=None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._pool.context.device

    @restores_context
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export the array, or a copy on its GPU or the host. Raises BufferError for elsewhere."""
        size, here = prod(self.shape) * self.dtype.itemsize, self.__dlpack_device__()
        wanted = tuple(dl_device or here)
        if wanted == (dlpack.CPU, 0) and copy is not False:
            host = np.empty(self.shape, self.dtype)
            with self._pool.context:
                cu.cuMemcpyDtoHAsync(host.ctypes.data, self.pointer, size, LEGACY_STREAM)
                cu.cuStreamSynchronize(LEGACY_STREAM)
            return host.__dlpack__(max_version=max_version)
        if wanted != here:
            raise BufferError(f"this array is on device {here}, and cannot be shared with {wanted}")
        result = self
        if copy:
            result = self._pool.new(self.shape, self.dtype.name)
            with self._pool.context:
                cu.cuMemcpyDtoDAsync(result.pointer, self.pointer, size, LEGACY_STREAM)
                cu.cuStreamSynchronize(LEGACY_STREAM)
        return dlpack.exported(result._view, here[1], result)


class Results:
    """A pool of results' memory, since the driver takes longer to allocate than to filter."""

    def __init__(self, context: Context) -> None:
        self.context, self._lock = context, threading.Lock()
        self._allocations: dict[int, Any] = {}
        self._released: deque[int] = deque()  # by finalisers, which must make no CUDA call
        with context:
            self._pool = driver.pycuda().DeviceMemoryPool()
            # This keeps a block of small allocations mapped, so that `_reclaim` is quick.
            self._allocations[0] = self._pool.allocate(1)

    def new(self, shape: tuple[int, ...], dtype: str) -> Result:
        """Return a dense array whose memory is reused once nothing refers to it."""
        with self.context:
            self._reclaim()
            allocation = self._pool.allocate(max(1, prod(shape) * ITEM_SIZE[dtype]))
        result = Result(DeviceArray.dense(int(allocation), shape, dtype), self)
        self._allocations[result.pointer] = allocation
        weakref.finalize(result, self._released.append, result.pointer).atexit = False
        return result

    def close(self) -> None:
        """Release all the memory, as the program ends."""
        with self.context:
            cu.cuCtxSynchronize()
            while self._allocations:
                self._allocations.popitem()[1].free()
            self._pool.stop_holding()
            del self._pool

    def _reclaim(self) -> None:
        with self._lock:
            if count := len(self._released):
                # Whoever wrapped them may still be reading, on any stream. Freeing waits for every
                # stream and, unlike cuCtxSynchronize, does not break another thread's capture.
                cu.cuMemFree(cu.cuMemAlloc(1))
            for _ in range(count):
                self._allocations.pop(self._released.popleft()).free()
