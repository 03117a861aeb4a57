"""`Viewer`: the window on a program's own arrays."""

import atexit
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, cast
from weakref import WeakSet

from sobelgl.arrays.gpu import GpuArray, is_being_captured, on_gpu
from sobelgl.arrays.host import host_array
from sobelgl.arrays.xarray import labelled
from sobelgl.core.axes import depth_axis
from sobelgl.core.errors import Cleanup, InputError, LifecycleError
from sobelgl.core.samples import is_colour
from sobelgl.engines import open_engine
from sobelgl.engines.cuda.context import restores_context
from sobelgl.filter.passes import Spacing
from sobelgl.options import BACKENDS, Automatic, Options, checked_choice
from sobelgl.viewer.feeds.arrays import ArrayFeed
from sobelgl.viewer.screens import kernel_shell, open_screen
from sobelgl.viewer.state import starting
from sobelgl.viewer.tasks import Workers

if TYPE_CHECKING:
    from sobelgl.viewer.loop import Loop

POLL_PERIOD = 0.008  # `show` looks for input no more often, since that takes longer than the rest

_viewers: "WeakSet[Viewer]" = WeakSet()
_dropped: list["Viewer"] = []  # by another thread than their own, which may not close a window


class Viewer:
    """A window that shows the edges of whatever a program feeds it, with all the usual keys.

        with Viewer() as viewer:
            while viewer.show(camera.grab()):
                pass

    Use it from the main thread. It draws on a thread of its own, and leaves the program's CUDA and
    OpenGL contexts alone. Close it before the program calls `glfw.terminate()`. It closes by
    itself when the program drops it, or when its cell in a notebook is run again.

    Args:
        title: Shown in the title and the status bar, and the name of saved files.
        strength: A number, or "auto" to follow the frames until the user sets one.
        measure: "l1", "l2", "x", "y", or "canny" for thin outlines.
        view: "edges", "image", "overlay", "split" or "mask".
        smooth: The sigma of a Gaussian that comes first, from 0 to 16 pixels, or "auto".
        threshold: Edge values under this become 0. A number or "auto", as a mask's is by default.
            Outlines take a pair (low, high), and both this and `smooth` are "auto" by default.
        nodata: Samples of this value are missing.
        volume: Filter stacks in three dimensions, as `sobel` does.
        spacing: A voxel's proportions as (z, y, x).
        colours: "grey", "inverted" or "ember".
        channel_axis: The axis that holds RGB or RGBA. By default, a last axis of length 3 or 4.
        serve: True or a port, to show it in a browser at the address in `url`. By default it is a
            window, but in a notebook with the `web` extra it is in the cell. False forces a window.
        backend: The engine for NumPy arrays: "auto", "cuda" or "cpu". GPU arrays use their GPU.

    Raises:
        SobelError: If an option cannot be used, or no window or port can be opened.
    """

    closed = True  # until it has a screen
    _loop: "Loop | None" = None
    _device: int | None = None  # that of the GPU array for which the engine was opened
    _cell: str | None = None  # the notebook's cell that opened it, once that has ended

    def __init__(
        self,
        title: str = "live",
        *,
        strength: Automatic = "auto",
        measure: str = "l1",
        view: str = "edges",
        smooth: Automatic | None = None,
        threshold: Automatic | tuple[float, float] | None = None,
        nodata: float | None = None,
        volume: bool = False,
        spacing: Spacing | None = None,
        colours: str = "grey",
        channel_axis: int | None = None,
        serve: bool | int | None = None,
        backend: str = "auto",
    ) -> None:
        options = Options(
            measure=measure,
            view=view,
            strength=strength,
            smooth=smooth,
            threshold=threshold,
            nodata=nodata,
            volume=volume,
            spacing=spacing,
            colours=colours,
        )
        self._state, self._title = starting(options), str(title)
        self._backend = checked_choice("backend", backend, BACKENDS)
        self._channel_axis = channel_axis
        self._thread, self._lock = threading.current_thread(), threading.RLock()
        self._on_engine = Cleanup()  # the engine, the copies in its memory, and the loop
        while _dropped:
            _dropped.pop().close()
        self._window = open_screen(serve)
        self._window.lacking |= {"drop"}
        self.url, self.closed = self._window.url, False
        _viewers.add(self)
        atexit.unregister(_close_at_exit)
        atexit.register(_close_at_exit)  # again, so that it runs before the program's CUDA ends
        if shell := kernel_shell():
            shell.events.register("pre_run_cell", _before_cell)
            shell.events.register("post_run_cell", _after_cell)

    def __enter__(self) -> Self:
        return self

    @restores_context
    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            if not self.closed:
                self.closed = True
                cleanup = Cleanup()
                cleanup.defer(self._window.close)
                cleanup.defer(self._stop)
                if not exception[0]:
                    cleanup.defer(self._settle)
                cleanup.__exit__(*exception)

    def __del__(self) -> None:
        if not self.closed and threading.current_thread() is self._thread:
            self.close()
        elif not self.closed:
            _dropped.append(self)
            if self._loop:
                self._loop.running = False

    def close(self) -> None:
        """Draw the last array, close the window and release everything. Safe to repeat.

        Raises the error that stopped the drawing, if it has not been raised yet.
        """
        self.__exit__(None, None, None)

    @restores_context
    def show(self, array: object) -> bool:
        """Show a frame or a stack, and pass on input. Return False once the window is closed.

        The array is copied where it is stored, so the program may overwrite it at once. Its shape
        and type may change from call to call. This never waits for a frame to be drawn.

        Raises SobelError for an array that cannot be shown, or if drawing has failed.
        """
        if self.closed:
            return False
        letters, nodata = None, self._state.given.nodata
        if names := labelled(array, nodata):
            array = (names.array if self._channel_axis is None else cast(Any, array)).data
            letters, nodata = names.letters, names.nodata
        source = on_gpu(array) or host_array(array)
        shape = source.layout.shape if isinstance(source, GpuArray) else source.samples.shape
        if len(shape) < 2 or 0 in shape:
            raise InputError(f"an array of shape {shape} has no image to show")
        colour = letters is None and is_colour(shape)
        if (axis := self._channel_axis) is not None:
            exists = len(shape) > 2 and axis in range(-len(shape), len(shape))
            if not (exists and shape[axis] in (1, 3, 4)):
                cause = f"axis {axis!r} of an array of shape {shape} is not grey, RGB or RGBA"
                raise InputError(cause)
            source, letters, colour = source.with_last(axis % len(shape)), None, True
        if self._state.given.volume:
            depth_axis("Q" * (len(shape) - 2) if letters is None else letters)
        if isinstance(source, GpuArray) and is_being_captured(source):
            raise LifecycleError("show cannot be part of a CUDA graph; call it outside the capture")
        try:
            if time.monotonic() - self._window.polled > POLL_PERIOD:
                self._window.poll()
            with self._lock:  # a notebook may be feeding it from a thread
                if self._loop and not self._loop.running:
                    self.close()
                elif not self.closed:
                    device = source.device if isinstance(source, GpuArray) else None
                    if not self._loop or device not in (None, self._device):
                        self._start(device)
                    self._feed.put(source, nodata, colour, letters or "")
        except Exception as error:  # an interrupt leaves it open, to be used again
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return not self.closed

    @restores_context
    def wait(self) -> None:
        """Keep showing the last array until the window is closed.

        In a notebook's cell it returns once that is drawn, since input arrives only after the cell
        has ended. Raises SobelError if drawing fails.
        """
        if not self._window.has_input_while_waiting:
            self._settle()
        elif not self.closed:
            with self:
                loop = self._loop or self._start(None)
                self._feed.streaming = False
                loop.wait()

    def _settle(self) -> None:
        """Wait until the last array is on the screen, with its automatic values."""
        with self._lock:
            if self._loop:
                self._feed.streaming = False
                self._loop.settle()
                self._window.keep()

    def _start(self, device: int | None) -> "Loop":
        """Start the loop. The first array chooses the engine, as does one on another device."""
        from sobelgl.viewer.loop import Loop

        self._stop()
        engine = open_engine(self._backend if device is None else "cuda", device)
        self._on_engine.defer(engine.close)
        self._feed = ArrayFeed(engine, Workers(self._window.awake.set), self._title)
        self._on_engine.defer(self._feed.close)
        loop = Loop(self._window, self._feed, self._state)
        self._on_engine.defer(loop.close)
        self._loop, self._device = loop, device
        return loop

    def _stop(self) -> None:
        self._state, self._loop = self._loop.state if self._loop else self._state, None
        self._on_engine.close()


def _before_cell(info: Any) -> None:
    """Close the viewers that this cell opened when it last ran, and those that have ended."""
    for viewer in list(_viewers):
        viewer._cell = viewer._cell or "no cell"  # if another widget's callback opened it
        has_ended = viewer._loop and not viewer._loop.running
        if has_ended or viewer._cell == (info.cell_id or info.raw_cell):
            viewer.close()


def _after_cell(result: Any) -> None:
    """Note which viewers this cell opened, and wait for their pictures."""
    for viewer in list(_viewers):
        viewer._cell = viewer._cell or (result and (result.info.cell_id or result.info.raw_cell))
        viewer._settle()
        if viewer._loop and not viewer._loop.running:
            viewer.close()  # which raises the error that stopped it


def _close_at_exit() -> None:
    # By now Python starts no more jobs on threads, and a loop may have stopped on that.
    with suppress(RuntimeError), Cleanup() as cleanup:
        for viewer in (*_viewers, *_dropped):
            cleanup.defer(viewer.close)
