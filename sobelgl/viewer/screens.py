"""Chooses a program's screen: a window, a served page, or a notebook's cell."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sobelgl.core.errors import InputError
from sobelgl.gl.screen import Screen

SIZE = 1280, 720  # a new window's width and height


def open_screen(serve: bool | int | None, *, vsync: bool = True) -> Screen:
    """Open a server for True or a port, a window for False, and for None a cell if there is one.

    A server's address is printed. Raises SobelError if the screen cannot be opened.
    """
    # PyOpenGL keeps exceptions from its imports, and with them every caller's variables, so that a
    # Viewer would not be dropped. If it cannot be loaded, the screen's own import says why.
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(import_module, "sobelgl.viewer.loop")
    # Spyder's console has a kernel too, but no widgets.
    in_notebook = serve is None and kernel_shell() and "spyder_kernels" not in sys.modules
    if in_notebook and find_spec("anywidget"):
        from sobelgl.web.widget import Cell

        return Cell(kernel_shell())
    if serve is None or serve is False:
        from sobelgl.gl.window import Window

        return Window(SIZE, vsync=vsync)
    if not (isinstance(serve, int) and 0 <= serve < 2**16):
        raise InputError(f"a port is a number from 0 to 65535, not {serve!r}")
    from sobelgl.web.server import Server

    return Server(0 if serve is True else serve)


def kernel_shell() -> Any:
    """Return IPython's shell if this program is a Jupyter kernel, and otherwise None."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return shell if hasattr(shell, "kernel") else None
