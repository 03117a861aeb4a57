"""`Viewer`: the window on a program's own arrays."""

import atexit
import time
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, cast

from sobelgl.arrays.copies import DeviceCopy, HostCopy
from sobelgl.arrays.gpu import GpuArray, is_being_captured, on_gpu
from sobelgl.arrays.host import HostArray, host_array
from sobelgl.arrays.xarray import labelled
from sobelgl.core.axes import depth_axis
from sobelgl.core.errors import Cleanup, InputError, LifecycleError
from sobelgl.core.samples import is_colour
from sobelgl.engines import open_engine
from sobelgl.engines.cuda.context import restores_context
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.filter.passes import Spacing
from sobelgl.options import BACKENDS, Automatic, Options, checked_choice
from sobelgl.viewer.feeds.arrays import ArrayFeed, Copy
from sobelgl.viewer.screens import open_cell, open_screen
from sobelgl.viewer.state import starting
from sobelgl.viewer.tasks import Workers
from sobelgl.viewer.tasks.saving import Saver

if TYPE_CHECKING:
    from sobelgl.viewer.loop import Loop

POLL_PERIOD = 0.008  # `show` looks for input no more often, since that takes longer than the rest


class Viewer:
    """A window that shows the edges of whatever a program feeds it, with all the usual keys.

        with Viewer() as viewer:
            while viewer.show(camera.grab()):
                pass

    Use it from the main thread. It draws on a thread of its own, and leaves the program's CUDA and
    OpenGL contexts alone. Close it before the program calls `glfw.terminate()`.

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
            volume=bool(volume),
            spacing=spacing,
            colours=colours,
        )
        self._state, self._title = starting(options), str(title)
        self._backend = checked_choice("backend", backend, BACKENDS)
        self._channel_axis = channel_axis
        cell = open_cell() if serve is None else None
        port = None if serve is None or serve is False else 0 if serve is True else serve
        self._window, self.url = (cell, None) if cell else open_screen(port)
        self._in_cell = cell is not None
        self._on_engine = Cleanup()  # the engine, the copies in its memory, and the loop
        self._loop: Loop | None = None
        self._gpu: CudaEngine | None = None  # the engine, if it was opened for a GPU array
        self._feed: ArrayFeed
        self.closed = False
        atexit.register(self._close_at_exit)

    def __enter__(self) -> Self:
        return self

    @restores_context
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self.closed:
            self.closed = True
            atexit.unregister(self._close_at_exit)
            cleanup = Cleanup()
            cleanup.defer(self._window.close)
            cleanup.defer(self._on_engine.close)
            cleanup.__exit__(kind, error, traceback)

    def close(self) -> None:
        """Close the window and release everything. Safe to repeat.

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
            if self._loop and not self._loop.running:
                self.close()
            else:
                copy = self._copy(source, nodata, colour)
                self._feed.put(copy, letters or "")
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return not self.closed

    @restores_context
    def wait(self) -> None:
        """Keep showing the last array until the window is closed.

        In a notebook's cell it returns at once, since input arrives only after the cell has ended.
        Raises SobelError if drawing fails.
        """
        if self._in_cell:
            if self._loop:
                self._feed.streaming = False
        elif not self.closed:
            with self:
                loop = self._loop or self._start(None)
                self._feed.streaming = False
                loop.wait()

    def _copy(self, array: GpuArray | HostArray, nodata: float | None, colour: bool) -> Copy:
        if isinstance(array, HostArray):
            if not self._loop:
                self._start(None)
            return self._feed.spare(HostCopy, HostCopy).fill(array, nodata, colour)
        if not self._gpu or self._gpu.device != array.device:
            self._start(array.device)
        assert self._gpu
        spare = self._feed.spare(DeviceCopy, partial(DeviceCopy, self._gpu))
        return spare.fill(array, nodata, colour)

    def _start(self, device: int | None) -> "Loop":
        """Start the loop. The first array chooses the engine, as does one on another device."""
        from sobelgl.viewer.loop import Loop

        self._on_engine.close()
        state = self._loop.state if self._loop else self._state
        self._gpu = None if device is None else CudaEngine(device)
        engine = self._gpu or open_engine(self._backend)
        self._on_engine.defer(engine.close)
        workers = Workers(self._window.awake.set)
        self._feed = ArrayFeed(engine, workers, self._title)
        self._on_engine.defer(self._feed.release)
        saver = Saver(engine, workers, lambda _: None)
        self._loop = Loop(self._window, engine, workers, self._feed, saver, state)
        self._on_engine.defer(self._loop.close)
        return self._loop

    def _close_at_exit(self) -> None:
        # By now Python starts no more jobs on threads, and the loop may have stopped on that.
        with suppress(RuntimeError):
            self.close()
