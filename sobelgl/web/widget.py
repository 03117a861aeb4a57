"""The viewer in a notebook's cell, over the notebook's own connection.

The cell gets two outputs: the widget, and a still that is hidden while the widget is live. In one
output, JupyterLab would show an error in place of the still once the kernel has gone.
"""

import threading
from base64 import b64encode
from contextlib import suppress
from contextvars import copy_context
from itertools import count
from pathlib import Path
from string import Template
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from sobelgl.core.errors import InputError
from sobelgl.gl.screen import Resized, Unlinked
from sobelgl.web.pages import Client, Screenshot, Status
from sobelgl.web.screen import WebScreen, event_of

FIRST_SIZE = 960, 540  # a kernel hears nothing from the page until the cell has ended
# For the same reason the page cannot say when it is ready, so pictures are sent at a modest rate.
LEAST_PERIOD, BYTES_PER_SECOND = 1 / 30, 2e6
REST_SECONDS, MOST_RESTS = 0.3, 30  # the still follows after a rest, or else after this many
STILL = Template(Path(__file__).with_name("still.html").read_text("utf-8"))


class _Widget(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("page.js").read_text("utf-8")
    picture = traitlets.Bytes().tag(sync=True)
    busy = traitlets.Bool(True).tag(sync=True)  # from a cell's start until the page is heard again

    def __repr__(self) -> str:  # what a front end without widgets shows
        return "The live viewer needs Jupyter's widgets. Viewer(serve=False) opens a window."


class Cell(WebScreen):
    """Shows itself in the output of the cell that is running."""

    lacking = WebScreen.lacking | {"Esc"}  # which gives the keyboard back to the notebook
    has_input_while_waiting = False

    def __init__(self, shell: Any) -> None:
        super().__init__()
        self._widget, self._page = _Widget(), Client()
        self._widget.add_class(f"sobelgl-{self._widget.model_id}")
        self._widget.on_msg(self._receive)
        self._kept: Screenshot | None = None
        self._keeping = threading.Lock()
        self._live = display(self._widget, display_id=True)
        self._still = display({}, raw=True, display_id=True)
        self.cleanup.defer(self._widget.layout.close)
        self.cleanup.defer(self._widget.close)
        self.cleanup.defer(self._widget.on_msg, self._receive, True)  # removes it
        shell.events.register("pre_run_cell", self._before_cell)
        self.cleanup.defer(shell.events.unregister, "pre_run_cell", self._before_cell)
        self.post(Resized(FIRST_SIZE, 1.0))
        for work in (self._send_pictures, self._keep_stills):
            # With this cell's context variables, in which ipykernel 7.0 looks for the request.
            thread = threading.Thread(target=copy_context().run, args=(work,), daemon=True)
            thread.start()
            self.cleanup.defer(thread.join)

    def keep(self) -> None:
        """Make the newest picture the still."""
        with self._keeping:
            shot, ended = self.broadcast.shot, self.broadcast.status.ended
            if shot and shot is not self._kept and not ended:
                png = b64encode(shot.exact).decode()
                html = STILL.substitute(model=self._widget.model_id, png=png)
                self._still.update({"image/png": png, "text/html": html}, raw=True)
                self._kept = shot

    def _keep_stills(self) -> None:
        for rests in count(1):
            before = self.broadcast.shot
            if self.broadcast.wait_for_end(REST_SECONDS):
                break
            if self.broadcast.shot is before or rests % MOST_RESTS == 0:
                self.keep()
        with self._keeping:
            self._live.update({"text/plain": "The viewer has ended."}, raw=True)
            if shot := self.broadcast.shot:
                self._still.update({"image/png": b64encode(shot.exact).decode()}, raw=True)

    def _send_pictures(self) -> None:
        def send(update: bytes | Status) -> None:
            if isinstance(update, bytes) and not self.broadcast.status.ended:
                self._widget.picture = update
                self.broadcast.wait_for_end(max(LEAST_PERIOD, len(update) / BYTES_PER_SECOND))
                self.broadcast.acknowledge(self._page)

        self.broadcast.serve(self._page, send)

    def _before_cell(self, _: object) -> None:
        self._widget.busy = True
        self.post(Unlinked())

    def _receive(self, _: object, message: object, __: object) -> None:
        """Pass on an event, unless it waited for a cell. The page answers `busy` with its size."""
        with suppress(InputError):
            event = event_of(message)
            if isinstance(event, Resized) or not self._widget.busy:
                self._widget.busy = False
                self.post(event)
