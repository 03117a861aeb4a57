"""Chooses a program's screen: a window, a served page, or a notebook's cell."""

import sys
from importlib.util import find_spec

from sobelgl.core.errors import InputError
from sobelgl.gl.screen import Screen

SIZE = 1280, 720  # a new window's width and height


def open_screen(port: int | None, *, vsync: bool = True) -> tuple[Screen, str | None]:
    """Open a window or, given a port, a server whose address is printed and returned too.

    Raises SobelError if that cannot be done.
    """
    if port is None:
        from sobelgl.gl.window import Window

        return Window(SIZE, vsync=vsync), None
    if not (isinstance(port, int) and 0 <= port < 2**16):
        raise InputError(f"a port is a number from 0 to 65535, not {port!r}")
    from sobelgl.web.server import Server

    server = Server(port)
    print(server.directions, flush=True)
    return server, server.url


def open_cell() -> Screen | None:
    """Return a screen in the running cell, if this is a notebook that can show one."""
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    # Spyder's console has a kernel too, but no widgets.
    if kernel is None or "spyder_kernels" in sys.modules or not find_spec("anywidget"):
        return None
    from sobelgl.web.widget import Cell

    return Cell()
