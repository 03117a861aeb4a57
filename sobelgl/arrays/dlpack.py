"""DLPack: reads other libraries' GPU arrays, and exports the results that we allocate for them."""

import ctypes
import threading
import weakref
from collections import deque
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.context import Context, restores_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import ITEM_SIZE, LEGACY_STREAM, DeviceArray

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # types of device
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
BOOL = 6

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    """DLTensor, with which a capsule's contents begin. Strides count samples."""

    _fields_ = (
        ("data", c_uint64),
        *((name, c_int32) for name in ("device_type", "device", "axes")),
        *(("kind", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *((name, POINTER(c_int64)) for name in ("shape", "strides")),
        ("byte_offset", c_uint64),
    )


def described(capsule: object) -> tuple[DeviceArray, int]:
    """Return a capsule's array and device. The capsule is not consumed, and keeps it alive."""
    tensor = Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    dtype = "bool" if tensor.kind == BOOL else f"{KINDS.get(tensor.kind, 'float')}{tensor.bits}"
    steps = tensor.strides[: tensor.axes] if tensor.strides else []
    strides = tuple(step * tensor.bits // 8 for step in steps)
    shape = tuple(tensor.shape[: tensor.axes])
    return DeviceArray(tensor.data + tensor.byte_offset, shape, strides, dtype), tensor.device


def exported(array: DeviceArray, device: int, owner: object) -> Any:
    """Return a capsule that keeps `owner` alive. NumPy makes it, and never reads the memory."""
    holder = SimpleNamespace(__array_interface__=array.interface(None), owner=owner)
    capsule = np.asarray(holder).__dlpack__()
    tensor = Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    tensor.device_type, tensor.device = CUDA, device
    return capsule


class Result:
    """A finished array. `cupy.asarray`, `torch.as_tensor` and any `from_dlpack` wrap it."""

    def __init__(self, view: DeviceArray, pool: "ResultPool") -> None:
        self._view, self._pool = view, pool
        self.pointer, self.shape, self.dtype = view.pointer, view.shape, np.dtype(view.dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._view.interface(stream=None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._pool.context.device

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
        if wanted == (CPU, 0) and copy is not False:
            host = np.empty(self.shape, self.dtype)
            with self._pool.context:
                cu.cuMemcpyDtoHAsync(host.ctypes.data, self.pointer, size, LEGACY_STREAM)
                cu.cuStreamSynchronize(LEGACY_STREAM)
            return host.__dlpack__(max_version=max_version)
        if wanted != here:
            raise BufferError(f"this array is on device {here}, and cannot be shared with {wanted}")
        result = self
        if copy:
            with self._pool.context:
                result = self._pool.new(self.shape, self.dtype.name)
                cu.cuMemcpyDtoDAsync(result.pointer, self.pointer, size, LEGACY_STREAM)
                cu.cuStreamSynchronize(LEGACY_STREAM)
        return exported(result._view, here[1], result)


class ResultPool:
    """A pool of results' memory, since the driver takes longer to allocate than to filter."""

    def __init__(self, context: Context) -> None:
        self.context, self._lock = context, threading.Lock()
        self._allocations: dict[int, Any] = {}
        self._released: deque[int] = deque()  # finalisers only queue here, and call no CUDA
        with context:
            self._pool = driver.pycuda().DeviceMemoryPool()
            # This keeps a block of small allocations mapped, so that `_reclaim` is quick.
            self._allocations[0] = self._pool.allocate(1)

    def new(self, shape: tuple[int, ...], dtype: str) -> Result:
        """Return a dense array whose memory is reused once nothing refers to it.

        The pool's context must be current.
        """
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
