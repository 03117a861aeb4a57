"""An OpenGL context that shows nothing: EGL straight on a device, or else a hidden window."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sobelgl.core.errors import Cleanup, OpenGLError, one_line

EGL_CUDA_DEVICE_NV = 0x323A
HAS_EGL = sys.platform not in ("win32", "darwin")


def offscreen_context(cuda_device: int | None = None) -> AbstractContextManager[None]:
    """Make a 3.3 core context current, on that CUDA device if EGL offers it.

    Raises OpenGLError if there is none.
    """
    return _on_device(cuda_device) if HAS_EGL else hidden_window()


@contextmanager
def hidden_window() -> Iterator[None]:
    """Make the context of a window that is never shown current."""
    from sobelgl.gl.window import Window

    with closing(Window((64, 64), vsync=False, visible=False)) as window, window.current():
        yield


@contextmanager
def _on_device(cuda_device: int | None) -> Iterator[None]:
    with Cleanup() as cleanup:
        try:
            _enter(cleanup, cuda_device)
        except Exception as error:  # PyOpenGL raises many kinds when a library is missing
            raise OpenGLError(f"EGL has no OpenGL 3.3 context: {one_line(error)}") from error
        yield


def _enter(cleanup: Cleanup, cuda_device: int | None) -> None:
    from OpenGL import EGL

    display = _display(cuda_device)  # never terminated, as other contexts may share it
    EGL.eglBindAPI(EGL.EGL_OPENGL_API)
    version = (EGL.EGLint * 7)(
        *(EGL.EGL_CONTEXT_MAJOR_VERSION, 3, EGL.EGL_CONTEXT_MINOR_VERSION, 3),
        *(EGL.EGL_CONTEXT_OPENGL_PROFILE_MASK, EGL.EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT),
        EGL.EGL_NONE,
    )
    # With no surface there is no need of a configuration either.
    context = EGL.eglCreateContext(display, EGL.EGLConfig(), EGL.EGL_NO_CONTEXT, version)
    cleanup.defer(EGL.eglDestroyContext, display, context)
    none = EGL.EGL_NO_SURFACE
    EGL.eglMakeCurrent(display, none, none, context)
    cleanup.defer(EGL.eglMakeCurrent, display, none, none, EGL.EGL_NO_CONTEXT)


def _display(cuda_device: int | None) -> Any:
    from OpenGL import EGL
    from OpenGL.EGL.EXT import device_enumeration, platform_base, platform_device

    # PyOpenGL looks for this one among a display's extensions, and there is no display yet.
    query = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        EGL.eglGetProcAddress(b"eglQueryDeviceAttribEXT")
    )

    def elsewhere(device: Any) -> bool:
        ordinal = ctypes.c_ssize_t(-1)
        query(device, EGL_CUDA_DEVICE_NV, ctypes.byref(ordinal))  # fails on any other maker's
        return ordinal.value != cuda_device

    devices, count = (EGL.EGLDeviceEXT * 64)(), EGL.EGLint()
    device_enumeration.eglQueryDevicesEXT(len(devices), devices, ctypes.byref(count))
    for device in sorted(devices[: count.value], key=elsewhere):
        try:
            display = platform_base.eglGetPlatformDisplayEXT(
                platform_device.EGL_PLATFORM_DEVICE_EXT, device, None
            )
            EGL.eglInitialize(display, None, None)
        except EGL.EGLError:  # a container lists devices that it may not open
            continue
        return display
    raise OpenGLError(f"none of its {count.value} devices can be opened")
