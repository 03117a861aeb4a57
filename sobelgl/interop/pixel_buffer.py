"""The CUDA-OpenGL interop lifecycle, from top to bottom.

    once:       allocate the buffer, register it
    each frame: map, fetch the pointer and check its size, launch, unmap, upload, draw
    to grow:    unregister, reallocate, register
    to finish:  unregister, delete the OpenGL objects, release the CUDA context

The OpenGL calls are in `gl/unpack_buffer.py`.
"""

import atexit
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from sobelgl.core.errors import Cleanup, CudaError, LifecycleError
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.context import Context, entered, leave, restores_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import LEGACY_STREAM, DeviceArray, Scratch
from sobelgl.gl.unpack_buffer import UnpackBuffer

WRITE_DISCARD = 2  # CUDA need not preserve the old pixels, so a kernel must write every one

_open_mappings: dict[Cleanup, threading.Thread] = {}


class PixelBuffer:
    """A pixel unpack buffer in the current OpenGL context that any CUDA kernel can write.

        with PixelBuffer((480, 640), np.uint16) as buffer:
            with buffer.map() as pixels:
                cupy.asarray(pixels)[...] = 30000
            texture = buffer.upload()

    Args:
        shape: (rows, columns), or (rows, columns, channels) with 1 to 4 channels.
        dtype: uint8, uint16, int16, float16 or float32.
        device: The CUDA device. By default the current one, else the first.

    Attributes:
        texture: The name of the OpenGL texture that `upload` fills.
        transfer: "interop" if kernels write the buffer itself. "copy" if OpenGL is not on the
            CUDA device, so that the pixels pass through the host at each unmap.

    Raises:
        SobelError: For a bad shape or type, with no current OpenGL context, or if CUDA fails.
    """

    @restores_context
    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike = np.uint16, *, device: int | None = None
    ) -> None:
        self._resource: object = None  # CUDA's handle for the buffer, while it is registered
        self._staging = Scratch(wait=lambda: None)  # each mapping ends with a wait
        self._failed = False
        # Everything is released in the reverse of this order, also if a step fails.
        with Cleanup() as cleanup:
            self._context = Context(device)
            cleanup.defer(self._context.close)
            self._gl = UnpackBuffer(dtype)
            cleanup.defer(self._gl.close)
            cleanup.defer(self._unregister)
            with self._context:
                self.transfer = "interop" if _draws_on(self._context.device) else "copy"
            self.resize(shape)
            self._cleanup = cleanup.pop_all()
        self.dtype, self.texture = self._gl.dtype, self._gl.texture

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns, and channels if they were given."""
        return self._gl.shape

    @restores_context
    def resize(self, shape: tuple[int, ...]) -> None:
        """Set the shape, and discard the pixels. The storage is kept unless it must grow.

        Raises SobelError for a bad shape, or if the buffer is mapped or closed.
        """
        if not self._gl.has_room(shape):
            # A registration outlives a change of storage, and then maps the old store or fails.
            self._unregister()
        self._gl.resize(shape)
        if self.transfer == "interop" and self._resource is None:
            with self._context:
                name = self._gl.name
                self._resource = cu.cuGraphicsGLRegisterBuffer(name, WRITE_DISCARD)

    @contextmanager
    def map(self, stream: object = None) -> Iterator["Mapping"]:
        """Give the pixels to CUDA for a `with` block, and yield their `Mapping`.

        The buffer's CUDA context is current inside. Write every pixel, on `stream`: a PyCUDA, CuPy
        or PyTorch stream, or a handle. Left out, it is the default stream. Entering and leaving
        both wait for that stream. Raises SobelError if the buffer is mapped or closed, or CUDA
        fails.
        """
        handle = _handle(stream)
        with Cleanup() as cleanup:
            cleanup.defer(leave, entered())  # in case Ctrl-C interrupts the context's own exit
            cleanup.enter_context(self._gl.in_use())
            cleanup.enter_context(self._context)
            _open_mappings[cleanup] = threading.current_thread()
            cleanup.defer(_open_mappings.pop, cleanup)
            self._failed = False
            # Wait here and before the unmap, so that a kernel's fault is reported before OpenGL
            # depends on the stream.
            self._call(cu.cuStreamSynchronize, handle)
            if self.transfer == "interop":
                pointer = self._map(cleanup, handle)
            else:
                pointer = self._staging.array((1, self._gl.nbytes), "uint8").pointer
                cleanup.defer(self._copy_through_host, pointer, handle)
            cleanup.defer(self._call, cu.cuStreamSynchronize, handle)
            mapping = Mapping(pointer, self.shape, self.dtype, handle)
            cleanup.defer(mapping.expire)
            yield mapping

    def _map(self, cleanup: Cleanup, stream: int) -> int:
        if self._resource is None:
            raise LifecycleError("cannot map a pixel buffer whose resize failed; resize it again")
        self._call(cu.cuGraphicsMapResources, 1, self._resource, stream)
        cleanup.defer(self._call, cu.cuGraphicsUnmapResources, 1, self._resource, stream)
        pointer, size = self._call(cu.cuGraphicsResourceGetMappedPointer, self._resource)
        if size < self._gl.nbytes:
            sizes = f"the mapped buffer has {size} bytes, not {self._gl.nbytes}"
            raise CudaError(f"{sizes}: {driver.REMEDIES[205]}")
        return int(pointer)

    def upload(self) -> int:
        """Copy the pixels into `texture`, bind it to the active unit, and return its name.

        Raises SobelError if the buffer is mapped or closed, or CUDA has failed.
        """
        if self._failed:
            raise LifecycleError("cannot upload a pixel buffer after CUDA has failed; close it")
        return self._gl.upload()

    def close(self) -> None:
        """Release everything. Safe to repeat. Raises SobelError while the buffer is mapped."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    @restores_context
    def __exit__(self, *exception: Any) -> None:
        if not self._gl.closed:
            self._gl.check("close")
            self._cleanup.__exit__(*exception)

    def _unregister(self) -> None:
        resource, self._resource = self._resource, None
        with self._context, Cleanup() as cleanup:
            cleanup.defer(self._staging.free)
            if resource is not None:
                cleanup.defer(cu.cuGraphicsUnregisterResource, resource)

    def _call(self, function: Any, *args: object) -> Any:
        """Make a driver call of a frame. Once one fails, OpenGL must not use the buffer."""
        try:
            return function(*args)
        except CudaError:
            self._failed = True
            raise

    def _copy_through_host(self, pointer: int, stream: int) -> None:
        if not self._failed:
            with self._gl.on_host() as pixels:
                self._call(cu.cuMemcpyDtoHAsync, pixels.pointer, pointer, pixels.nbytes, stream)
                self._call(cu.cuStreamSynchronize, stream)


class Mapping:
    """A pixel buffer's pixels on the GPU, in dense rows, until its `with` block ends."""

    def __init__(self, pointer: int, shape: tuple[int, ...], dtype: np.dtype, stream: int) -> None:
        self.shape, self.dtype, self.stream = shape, dtype, stream
        self._pointer: int | None = pointer

    @property
    def pointer(self) -> int:
        """The device address, which each mapping may change. Raises SobelError once unmapped."""
        if self._pointer is None:
            raise LifecycleError("the pixel buffer is no longer mapped; map it again for a pointer")
        return self._pointer

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return DeviceArray.dense(self.pointer, self.shape, self.dtype.name).interface(self.stream)

    def expire(self) -> None:
        """Invalidate the pointer."""
        self._pointer = None


@atexit.register
def _unmap_at_exit() -> None:
    """End the mappings that suspended generators still hold."""
    for cleanup, thread in reversed(list(_open_mappings.items())):
        if thread is threading.current_thread():
            cleanup.close()


def _handle(stream: Any) -> int:
    """Return the driver's handle for a PyCUDA, CuPy or PyTorch stream, a handle, or None."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    for name in ("handle", "ptr", "cuda_stream"):
        stream = getattr(stream, name, stream)
    return int(stream or LEGACY_STREAM)


def _draws_on(device: int) -> bool:
    """Return whether the current OpenGL context is on this CUDA device."""
    # Where OpenGL is not NVIDIA's at all, the question itself fails, with 999 or 304.
    failed, count, devices = driver.bindings().cuGLGetDevices(
        16, cu.CUGLDeviceList.CU_GL_DEVICE_LIST_ALL
    )
    if not failed and device in map(int, devices[:count]):
        return True
    _warn_once()
    return False


@cache
def _warn_once() -> None:
    logging.getLogger(__name__).warning(
        "OpenGL is not on the CUDA device, so frames are copied through the host; "
        "`sobelgl --doctor` says how to avoid that"
    )
