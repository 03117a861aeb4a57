"""A GLFW window with an OpenGL 3.3 core context, for two threads.

The main thread opens it, calls `poll` and closes it, as GLFW requires. One other thread makes the
context current, takes the `events`, draws and swaps.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sobelgl.core.errors import Cleanup, OpenGLError, one_line
from sobelgl.gl import screen
from sobelgl.gl.screen import Button, Dropped, Key, Pointer, Resized, Wheel, latin

NO_WINDOW = (
    "cannot open a window ({}); --serve shows it in a browser, as does Viewer(serve=True), and "
    "--headless and -o need no display"
)

try:
    import glfw
    from glfw.library import glfw as library
    from OpenGL import GL  # noqa: F401  (loads the library)
except Exception as error:  # each raises its own kinds when a system library is missing
    raise OpenGLError(NO_WINDOW.format(one_line(error))) from error

NAMED_KEYS = {
    glfw.KEY_ESCAPE: "Esc",
    glfw.KEY_LEFT: "Left",
    glfw.KEY_RIGHT: "Right",
    glfw.KEY_UP: "Up",
    glfw.KEY_DOWN: "Down",
    glfw.KEY_HOME: "Home",
    glfw.KEY_END: "End",
    glfw.KEY_PAGE_UP: "PageUp",
    glfw.KEY_PAGE_DOWN: "PageDown",
}
HINTS = {
    glfw.CONTEXT_VERSION_MAJOR: 3,
    glfw.CONTEXT_VERSION_MINOR: 3,
    glfw.OPENGL_PROFILE: glfw.OPENGL_CORE_PROFILE,
    glfw.OPENGL_FORWARD_COMPAT: True,
    glfw.SCALE_TO_MONITOR: True,
    glfw.DEPTH_BITS: 0,
    glfw.STENCIL_BITS: 0,
}

# On macOS, GLFW updates the context from the main thread when the window is resized.
EVENTS_TOUCH_CONTEXT = sys.platform == "darwin"
NAP = 0.008  # seconds between polls there, since sleeping inside GLFW would hold up drawing

_events_or_drawing = threading.Lock()
_open: list["Window"] = []  # GLFW has one queue of events, so a poll serves them all


def _unwrapped(name: str, *arguments: Any) -> Any:
    """Bind a GLFW function again, without the check that raises a callback's pending exception.

    pyGLFW keeps that exception for whichever thread calls next, which must not be the one that
    draws.
    """
    return ctypes.CFUNCTYPE(None, *arguments)((name, library))


_make_current = _unwrapped("glfwMakeContextCurrent", ctypes.c_void_p)
_swap_interval = _unwrapped("glfwSwapInterval", ctypes.c_int)
_swap_buffers = _unwrapped("glfwSwapBuffers", ctypes.c_void_p)
_post_empty_event = _unwrapped("glfwPostEmptyEvent")


class Window(screen.Screen):
    """A `Screen` on the desktop. Raises OpenGLError if it cannot be opened.

    GLFW is never terminated, since the program may have windows of its own.
    """

    def __init__(self, size: tuple[int, int], *, vsync: bool, visible: bool = True) -> None:
        super().__init__()
        self.polled = time.monotonic()
        self._title = self._wanted_title = "sobelgl"
        self._visible = self._wanted_visible = visible
        self._sleeping = False
        self._last_key = 0
        # The program may have its own error callback, so results are checked instead.
        reporting, glfw.ERROR_REPORTING = glfw.ERROR_REPORTING, "ignore"
        try:
            _checked(glfw.init())
            glfw.default_window_hints()
            for hint, value in {**HINTS, glfw.VISIBLE: visible}.items():
                glfw.window_hint(hint, value)
            self._handle = _create(size, self._title)
            glfw.default_window_hints()
        finally:
            glfw.ERROR_REPORTING = reporting
        # Wayland and macOS never tear. With vsync, a swap blocks while the window is hidden on
        # Wayland, and would hold up events on macOS.
        wayland = glfw.get_platform() == glfw.PLATFORM_WAYLAND
        self._vsync = vsync and not (wayland or EVENTS_TOUCH_CONTEXT)
        monitor = glfw.get_primary_monitor()
        self.period = 1 / ((monitor and glfw.get_video_mode(monitor).refresh_rate) or 60)
        self._measure()
        self._listen()
        _open.append(self)

    def close(self) -> None:
        """Destroy the window."""
        _open.remove(self)
        glfw.destroy_window(self._handle)

    def poll(self, timeout: float = 0) -> None:
        """Take in events, after sleeping up to `timeout` seconds for one."""
        if EVENTS_TOUCH_CONTEXT and timeout:
            time.sleep(min(timeout, NAP))
            timeout = 0
        with self.drawing(), _interrupts_kept():
            self._sleeping = timeout > 0
            try:
                for window in _open:
                    window._catch_up()
                glfw.wait_events_timeout(timeout) if timeout else glfw.poll_events()
            except UnicodeDecodeError:  # from the bindings' own callback for dropped files
                self.post(Dropped(()))
            finally:
                self._sleeping = False

    # For the thread that draws.

    @contextmanager
    def current(self, cuda_device: int | None = None) -> Iterator[None]:
        """Make the context current on this thread. The desktop has chosen its GPU already."""
        _make_current(self._handle)
        try:
            _swap_interval(int(self._vsync))
            yield
        finally:
            _make_current(None)

    def drawing(self) -> AbstractContextManager[object]:
        """Return a `with` block that keeps drawing and events apart, where they must be."""
        return _events_or_drawing if EVENTS_TOUCH_CONTEXT else nullcontext()

    def swap(self) -> None:
        """Show what has been drawn."""
        _swap_buffers(self._handle)
        self._wake_main_thread()  # on X11, a swap can read the events that `poll` is waiting for

    def set_title(self, title: str) -> None:
        """Have the main thread set the title."""
        if title != self._wanted_title:
            self._wanted_title = title
            self._wake_main_thread()

    def hide(self) -> None:
        """Have the main thread hide the window."""
        self._wanted_visible = False
        self._wake_main_thread()

    def _wake_main_thread(self) -> None:
        if any(window._sleeping for window in tuple(_open)):
            _post_empty_event()

    # For the main thread again.

    def _catch_up(self) -> None:
        self.polled = time.monotonic()
        if self._title != self._wanted_title:
            self._title = self._wanted_title
            glfw.set_window_title(self._handle, self._title)
        if self._visible and not self._wanted_visible:
            self._visible = False
            glfw.hide_window(self._handle)

    def _measure(self, *_: object) -> None:
        """Post the size. It takes round trips to the X server, so is done only after a change."""
        handle = self._handle
        size = glfw.get_framebuffer_size(handle)
        self._density = size[0] / max(1, glfw.get_window_size(handle)[0])
        minimised = glfw.get_window_attrib(handle, glfw.ICONIFIED)
        self.post(Resized((0, 0) if minimised else size, glfw.get_window_content_scale(handle)[0]))

    def _listen(self) -> None:
        handle, post = self._handle, self.post

        def key(_: object, code: int, scancode: int, action: int, modifiers: int) -> None:
            self._last_key = code
            if modifiers & glfw.MOD_ALT:  # the desktop's own shortcuts
                return
            if action != glfw.RELEASE and code in NAMED_KEYS:
                post(Key("Shift+" * bool(modifiers & glfw.MOD_SHIFT) + NAMED_KEYS[code]))
            elif action == glfw.PRESS and modifiers & (glfw.MOD_CONTROL | glfw.MOD_SUPER):
                letter = code != glfw.KEY_UNKNOWN and glfw.get_key_name(code, scancode)
                post(Key(f"Ctrl+{latin(letter or '', code).upper()}"))

        def character(_: object, code: int) -> None:
            post(Key(latin(chr(code), self._last_key).replace(" ", "Space")))

        def move(_: object, x: float, y: float) -> None:
            post(Pointer((x * self._density, y * self._density)))

        def button(_: object, which: int, action: int, __: int) -> None:
            post(Button(action == glfw.PRESS, which == glfw.MOUSE_BUTTON_RIGHT))

        def wheel(_: object, across: float, up: float) -> None:
            shifts = glfw.KEY_LEFT_SHIFT, glfw.KEY_RIGHT_SHIFT
            shift = any(glfw.get_key(handle, each) for each in shifts)
            post(Wheel(up or across * shift, shift))  # with Shift, macOS turns the wheel sideways

        glfw.set_framebuffer_size_callback(handle, self._measure)
        glfw.set_window_iconify_callback(handle, self._measure)
        glfw.set_window_content_scale_callback(handle, self._measure)
        glfw.set_key_callback(handle, key)
        # Characters, not key codes: `+` and `-` are elsewhere on other keyboard layouts.
        glfw.set_char_callback(handle, character)
        glfw.set_cursor_pos_callback(handle, move)
        glfw.set_cursor_enter_callback(handle, lambda _, inside: inside or post(Pointer(None)))
        glfw.set_mouse_button_callback(handle, button)
        glfw.set_scroll_callback(handle, wheel)
        glfw.set_drop_callback(handle, lambda _, names: post(Dropped(tuple(map(Path, names)))))
        glfw.set_window_refresh_callback(handle, self._measure)
        glfw.set_window_close_callback(handle, lambda _: post(Key("Esc")))


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Raise afterwards a KeyboardInterrupt or SystemExit that ctypes would lose in a callback."""
    lost: list[BaseException] = []
    hook, thread = sys.unraisablehook, threading.current_thread()

    def keep(unraisable: Any) -> None:
        ends_program = not isinstance(unraisable.exc_value, Exception)
        if ends_program and threading.current_thread() is thread:
            lost.append(unraisable.exc_value)
        else:
            hook(unraisable)

    try:
        sys.unraisablehook = keep
        yield
    finally:
        sys.unraisablehook = hook
    if lost:
        raise lost[0]


def _checked(result: Any) -> Any:
    """Return a GLFW call's result, or raise OpenGLError with this thread's last error."""
    if not result:
        cause = glfw.get_error()[1] or b"GLFW gives no reason"
        raise OpenGLError(NO_WINDOW.format(cause.decode(errors="replace")))
    return result


def _create(size: tuple[int, int], title: str) -> object:
    """Create a window, and keep the program's own context current, which GLFW would release."""

    def create() -> object:
        return _checked(glfw.create_window(*size, title, None, None))

    if sys.platform == "linux":  # where any thread may create a window
        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(create).result()
    with Cleanup() as cleanup:
        if sys.platform == "win32":
            wgl = ctypes.WinDLL("opengl32")
            wgl.wglGetCurrentDC.restype = wgl.wglGetCurrentContext.restype = ctypes.c_void_p
            found = wgl.wglGetCurrentDC(), wgl.wglGetCurrentContext()
            cleanup.defer(wgl.wglMakeCurrent, *map(ctypes.c_void_p, found))
        return create()
