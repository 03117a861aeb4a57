"""A `Screen` for pages in a browser: a framebuffer that is read back, and the pages' events."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np

from sobelgl.core.errors import Cleanup, InputError, OpenGLError, one_line
from sobelgl.gl.offscreen import HAS_EGL, offscreen_context
from sobelgl.gl.screen import Button, Event, Key, Pointer, Resized, Screen, Wheel, latin
from sobelgl.web.pages import Broadcast, Screenshot

try:
    from OpenGL import GL
except Exception as error:  # it raises many kinds when a system library is missing
    raise OpenGLError(f"OpenGL cannot be loaded ({one_line(error)}); see --doctor") from error

MOST_EVENTS = 1024  # the most events that wait for the loop; older ones are dropped
MAX_BYTES = 256  # the size of the longest message
MAX_SIDE = 8192  # pixels
MAX_NOTCHES = 50
KEY_NAME = re.compile(r"(Ctrl\+|Shift\+)?([A-Za-z]{2,8}|.)")


def event_of(message: Any) -> Event:
    """Return the event for a decoded message, or raise InputError if it is not one."""
    with suppress(TypeError):  # raised by comparing anything but a number
        match message:
            case ["key", str(name), int(code)] if found := KEY_NAME.fullmatch(name):
                key = latin(found[2], code)
                return Key((found[1] or "") + (key.upper() if found[1] == "Ctrl+" else key))
            case ["pointer", x, y] if abs(x) <= 4 * MAX_SIDE and abs(y) <= 4 * MAX_SIDE:
                return Pointer((x, y))
            case ["leave"]:
                return Pointer(None)
            case ["button", bool(down), bool(right)]:
                return Button(down, right)
            case ["wheel" | "Shift+wheel" as name, notches] if abs(notches) <= MAX_NOTCHES:
                return Wheel(notches, shift=name != "wheel")
            case ["size", int(width), int(height), scale] if (
                0 < min(width, height) <= max(width, height) <= MAX_SIDE and 0.25 <= scale <= 8
            ):
                return Resized((int(width), int(height)), scale)
    raise InputError("a page may send only keys, the mouse and its size")


class WebScreen(Screen):
    """The part of a browser's screen that does not depend on how its pages are reached."""

    lacking = frozenset({"drop"})

    def __init__(self) -> None:
        super().__init__(MOST_EVENTS)
        self.broadcast, self.cleanup = Broadcast(), Cleanup()
        self._size = self._stored = 0, 0  # the size last given to the loop, and the framebuffer's
        self._hidden = None
        if not HAS_EGL:
            from sobelgl.gl.window import Window

            self._hidden = Window((64, 64), vsync=False, visible=False)
            self.cleanup.defer(self._hidden.close)

    def close(self) -> None:
        """Tell the pages that the viewer has ended, and release everything."""
        self.hide()
        self.cleanup.close()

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

    def events(self) -> Iterator[Event]:
        """Yield and remove the queued events."""
        for event in super().events():
            if isinstance(event, Resized):
                self._size = event.size
                if 0 in event.size:  # the last page has gone, and its picture will be outdated
                    self.broadcast.publish(None)
            yield event

    def swap(self) -> None:
        """Publish what has been drawn, unless it is the same as before."""
        pixels, last = np.empty((*self._size[::-1], 3), np.uint8), self.broadcast.shot
        GL.glReadPixels(0, 0, *self._size, GL.GL_RGB, GL.GL_UNSIGNED_BYTE, pixels)
        if not (last and np.array_equal(pixels, last.pixels)):
            self.broadcast.publish(Screenshot(pixels))

    def set_title(self, title: str) -> None:
        """Set the pages' title."""
        self.broadcast.publish(self.broadcast.shot, self.broadcast.status._replace(title=title))

    def hide(self) -> None:
        """Tell the pages that the viewer has ended."""
        self.broadcast.publish(self.broadcast.shot, self.broadcast.status._replace(ended=True))
