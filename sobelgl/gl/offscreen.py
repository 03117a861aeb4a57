"""An OpenGL context with no display: EGL, straight on a device."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sobelgl.errors import Cleanup, OpenGLError, one_line

EGL_CUDA_DEVICE_NV = 0x323A


@contextmanager
def offscreen_context(cuda_device: int | None = None) -> Iterator[None]:
    """Makes a 3.3 core context current, on that CUDA device if EGL offers it."""
    with Cleanup() as cleanup:
        try:
            _enter(cleanup, cuda_device)
        except Exception as error:  # PyOpenGL raises many kinds when a library is missing
            raise OpenGLError(f"EGL has no OpenGL 3.3 context: {one_line(error)}") from error
        yield


def _enter(cleanup: Cleanup, cuda_device: int | None) -> None:
    from OpenGL import EGL

    display = _display(cuda_device)
    cleanup.defer(EGL.eglTerminate, display)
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
    from OpenGL.EGL.EXT import device_enumeration, device_query, platform_base, platform_device

    def elsewhere(device: Any) -> bool:
        if b"EGL_NV_device_cuda" not in device_query.eglQueryDeviceStringEXT(
            device, EGL.EGL_EXTENSIONS
        ):
            return True
        ordinal = EGL.EGLAttrib()  # a pointer-sized integer, which PyOpenGL declares a pointer
        try:
            device_query.eglQueryDeviceAttribEXT(device, EGL_CUDA_DEVICE_NV, ctypes.byref(ordinal))
        except EGL.EGLError:  # CUDA_VISIBLE_DEVICES hides it
            return True
        return ctypes.c_ssize_t.from_buffer(ordinal).value != cuda_device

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
