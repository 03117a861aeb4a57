"""What a `Viewer` owns, from its screen to its loop, and when that is released.

It ends when it is closed, when the program drops its `Viewer` or exits, or when the notebook's cell
that opened it is run again.
"""

import atexit
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sobelgl.arrays.gpu import GpuArray
from sobelgl.arrays.host import HostArray
from sobelgl.core.errors import Cleanup
from sobelgl.engines import open_engine
from sobelgl.engines.cuda.context import restores_context
from sobelgl.viewer.feeds.arrays import ArrayFeed
from sobelgl.viewer.screens import kernel_shell, open_screen
from sobelgl.viewer.state import State
from sobelgl.viewer.tasks import Workers
from sobelgl.viewer.tasks.saving import Saver

if TYPE_CHECKING:
    from sobelgl.viewer.loop import Loop

_dropped: list["Session"] = []  # by another thread than their own, which may not close a window


class Session:
    """Opens a screen, and starts a loop on it for the first array. `serve` is as for `Viewer`."""

    def __init__(self, title: str, state: State, backend: str, serve: bool | int | None) -> None:
        while _dropped:
            _dropped.pop().close()
        self._title, self._state, self._backend = title, state, backend
        self._thread, self._lock = threading.current_thread(), threading.RLock()
        self._loop: Loop | None = None
        self._device: int | None = None  # that of the GPU array for which the engine was opened
        self._cell: str | None = None  # known once the cell that opened it has ended
        self._cleanup, self._on_engine = Cleanup(), Cleanup()
        self.screen, self.closed = open_screen(serve), False
        self.screen.lacking |= {"drop"}
        self._cleanup.defer(self.screen.close)
        self._cleanup.defer(self._stop)
        atexit.register(self._close_at_exit)
        self._cleanup.defer(atexit.unregister, self._close_at_exit)
        if shell := kernel_shell():
            for hook in (("pre_run_cell", self._before_cell), ("post_run_cell", self._after_cell)):
                shell.events.register(*hook)
                self._cleanup.defer(shell.events.unregister, *hook)

    @restores_context
    def close(self, error: BaseException | None = None) -> None:
        """Draw the last array and release everything. An `error` being raised skips the drawing."""
        with self._lock:
            if not self.closed:
                self.closed = True
                if not error:
                    self._cleanup.defer(self.settle)
                self._cleanup.__exit__(error and type(error), error, None)  # type: ignore[arg-type]

    def drop(self) -> None:
        """End it, on whichever thread let go of its `Viewer`."""
        if threading.current_thread() is self._thread:
            self.close()
        elif not self.closed:
            _dropped.append(self)
            if self._loop:
                self._loop.running = False

    def put(
        self, array: GpuArray | HostArray, nodata: float | None, colour: bool, letters: str
    ) -> None:
        """Copy an array for the loop, or close if the loop has ended."""
        with self._lock:
            if self._close_if_ended():
                return
            device = array.device if isinstance(array, GpuArray) else None
            if not self._loop or device not in (None, self._device):
                self._start(device)
            self._feed.put(array, nodata, colour, letters)

    def settle(self) -> None:
        """Wait until the last array is on the screen, with its automatic values."""
        with self._lock:
            if self._loop:
                self._feed.streaming = False
                self._loop.settle()
                self.screen.keep()

    def wait(self) -> None:
        """Pass on the screen's events until the loop has ended."""
        loop = self._loop or self._start(None)
        self._feed.streaming = False
        loop.wait()

    def _start(self, device: int | None) -> "Loop":
        """Start the loop. The first array chooses the engine, as does one on another device."""
        from sobelgl.viewer.loop import Loop

        self._stop()
        engine = open_engine(self._backend if device is None else "cuda", device)
        self._on_engine.defer(engine.close)
        workers = Workers(self.screen.awake.set)
        self._feed = ArrayFeed(engine, workers, self._title)
        self._on_engine.defer(self._feed.release)
        saver = Saver(engine, workers, lambda _: None)
        loop = Loop(self.screen, engine, workers, self._feed, saver, self._state)
        self._on_engine.defer(loop.close)
        self._loop, self._device = loop, device
        return loop

    def _stop(self) -> None:
        """End the loop, and release the engine and the copies in its memory."""
        self._state = self._loop.state if self._loop else self._state
        self._loop = None
        self._on_engine.close()

    def _close_if_ended(self) -> bool:
        """Close if the user has quit or the loop has failed, and return whether it is closed."""
        if self._loop and not self._loop.running:
            self.close()
        return self.closed

    def _before_cell(self, info: Any) -> None:
        if self._cell is None:  # it was opened between cells, as by another widget's callback
            self._cell = ""
        elif self._cell == (info.cell_id or info.raw_cell):
            self.close()
        self._close_if_ended()

    def _after_cell(self, result: Any) -> None:
        if self._cell is None and result:
            self._cell = result.info.cell_id or result.info.raw_cell
        self.settle()
        self._close_if_ended()

    def _close_at_exit(self) -> None:
        # By now Python starts no more jobs on threads, and the loop may have stopped on that.
        with suppress(RuntimeError):
            self.close()
