"""A `Screen` with no display: a framebuffer, read back after each frame for the pages."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from sobelgl.core.errors import Cleanup, OpenGLError, one_line
from sobelgl.gl.events import Event, Resized
from sobelgl.gl.offscreen import HAS_EGL, offscreen_context
from sobelgl.web.pages import Broadcast, Shot

try:
    from OpenGL import GL
except Exception as error:  # it raises many kinds when a system library is missing
    raise OpenGLError(f"OpenGL cannot be loaded ({one_line(error)}); see --doctor") from error

MOST_EVENTS = 1024  # waiting for the loop; older ones are dropped


class WebScreen:
    """The part of a browser's screen that does not depend on how its pages are reached."""

    period = 1 / 60

    def __init__(self) -> None:
        self.awake, self.broadcast, self.cleanup = threading.Event(), Broadcast(), Cleanup()
        self._events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._size = self._stored = 0, 0  # that the loop has been told, and of the framebuffer
        self._hidden = None
        if not HAS_EGL:
            from sobelgl.gl.window import Window

            self._hidden = Window((64, 64), vsync=False, visible=False)
            self.cleanup.defer(self._hidden.close)

    @property
    def polled(self) -> float:
        """Now, since events arrive on other threads."""
        return time.monotonic()

    def poll(self, timeout: float = 0) -> None:
        """Sleep, since events arrive on other threads."""
        time.sleep(timeout)

    def close(self) -> None:
        """Tell the pages that the viewer has ended, and release everything."""
        self.hide()
        self.cleanup.close()

    def post(self, event: Event) -> None:
        """Queue an event for the thread that draws."""
        self._events.append(event)
        self.awake.set()

    # For the thread that draws.

    @contextmanager
    def current(self, cuda_device: int | None = None) -> Iterator[None]:
        """Make a context current, with the framebuffer bound, or raise OpenGLError."""
        with self._hidden.current() if self._hidden else offscreen_context(cuda_device):
            colour, self._stored = GL.glGenRenderbuffers(1), (0, 0)
            GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, colour)
            GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, GL.glGenFramebuffers(1))
            GL.glFramebufferRenderbuffer(
                GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_RENDERBUFFER, colour
            )
            GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
            yield

    def drawing(self) -> AbstractContextManager[object]:
        """Give the framebuffer the size that the loop is about to draw."""
        if self._stored != self._size:
            self._stored = self._size
            GL.glRenderbufferStorage(GL.GL_RENDERBUFFER, GL.GL_RGBA8, *self._size)
        return nullcontext()

    def function_address(self, name: str) -> int:
        """Return the address of an OpenGL function."""
        if self._hidden:
            return self._hidden.function_address(name)
        from OpenGL import EGL

        return EGL.eglGetProcAddress(name.encode())

    def events(self) -> Iterator[Event]:
        """Yield and remove the queued events."""
        while self._events:
            if isinstance(event := self._events.popleft(), Resized):
                self._size = event.size
                if 0 in event.size:  # the last page has gone, and its picture will be outdated
                    self.broadcast.publish(None)
            yield event

    def swap(self) -> None:
        """Publish what has been drawn, unless it is the same as before."""
        pixels, last = np.empty((*self._size[::-1], 3), np.uint8), self.broadcast.shot
        GL.glReadPixels(0, 0, *self._size, GL.GL_RGB, GL.GL_UNSIGNED_BYTE, pixels)
        if not (last and np.array_equal(pixels, last.pixels)):
            self.broadcast.publish(Shot(pixels))

    def set_title(self, title: str) -> None:
        """Set the pages' title."""
        self.broadcast.publish(self.broadcast.shot, self.broadcast.status._replace(title=title))

    def hide(self) -> None:
        """Tell the pages that the viewer has ended."""
        self.broadcast.publish(self.broadcast.shot, self.broadcast.status._replace(ended=True))
