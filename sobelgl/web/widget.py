"""The viewer in a notebook's cell, over the notebook's own connection."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import anywidget
import traitlets
from IPython.display import display

from sobelgl.core.errors import InputError
from sobelgl.gl.screen import Resized
from sobelgl.web.pages import Client, Status
from sobelgl.web.screen import WebScreen, event_of

FIRST_SIZE = 960, 540  # a kernel hears nothing from the page until the cell has ended
# For the same reason the page cannot say when it is ready, so pictures are sent at a modest rate.
LEAST_PERIOD, BYTES_PER_SECOND = 1 / 30, 2e6


class _Widget(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("page.js").read_text("utf-8")
    picture = traitlets.Bytes().tag(sync=True)
    status = traitlets.Dict().tag(sync=True)


class Cell(WebScreen):
    """Shows itself in the output of the cell that is running."""

    def __init__(self) -> None:
        super().__init__()
        self._widget, self._page = _Widget(), Client()
        self._widget.on_msg(self._receive)
        display(self._widget)
        self.post(Resized(FIRST_SIZE, 1.0))
        serve = self.broadcast.serve
        sender = threading.Thread(target=serve, args=(self._page, self._send), daemon=True)
        sender.start()
        self.cleanup.defer(sender.join)

    def _receive(self, _: object, message: object, __: object) -> None:
        with suppress(InputError):
            self.post(event_of(message))

    def _send(self, update: bytes | Status) -> None:
        if isinstance(update, Status):
            self._widget.status = update._asdict()
            return
        self._widget.picture = update
        time.sleep(max(LEAST_PERIOD, len(update) / BYTES_PER_SECOND))
        self.broadcast.acknowledge(self._page)
