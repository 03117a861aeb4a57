"""`Viewer`: the window on a program's own arrays."""

import time
import weakref
from typing import Any, Self, cast

from sobelgl.arrays.gpu import GpuArray, is_being_captured, on_gpu
from sobelgl.arrays.host import host_array
from sobelgl.arrays.xarray import labelled
from sobelgl.core.axes import depth_axis
from sobelgl.core.errors import InputError, LifecycleError
from sobelgl.core.samples import is_colour
from sobelgl.engines.cuda.context import restores_context
from sobelgl.filter.passes import Spacing
from sobelgl.options import BACKENDS, Automatic, Options, checked_choice
from sobelgl.viewer.session import Session
from sobelgl.viewer.state import starting

POLL_PERIOD = 0.008  # `show` looks for input no more often, since that takes longer than the rest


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
        checked_choice("backend", backend, BACKENDS)
        self._options, self._channel_axis = options, channel_axis
        self._session = Session(str(title), starting(options), backend, serve)
        self.url = self._session.screen.url
        weakref.finalize(self, self._session.drop).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._session.close(error)

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._session.closed

    def close(self) -> None:
        """Draw the last array, close the window and release everything. Safe to repeat.

        Raises the error that stopped the drawing, if it has not been raised yet.
        """
        self._session.close()

    @restores_context
    def show(self, array: object) -> bool:
        """Show a frame or a stack, and pass on input. Return False once the window is closed.

        The array is copied where it is stored, so the program may overwrite it at once. Its shape
        and type may change from call to call. This never waits for a frame to be drawn.

        Raises SobelError for an array that cannot be shown, or if drawing has failed.
        """
        if self.closed:
            return False
        letters, nodata = None, self._options.nodata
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
        if self._options.volume:
            depth_axis("Q" * (len(shape) - 2) if letters is None else letters)
        if isinstance(source, GpuArray) and is_being_captured(source):
            raise LifecycleError("show cannot be part of a CUDA graph; call it outside the capture")
        try:
            if time.monotonic() - self._session.screen.polled > POLL_PERIOD:
                self._session.screen.poll()
            self._session.put(source, nodata, colour, letters or "")
        except Exception as error:  # an interrupt leaves it open, to be used again
            self._session.close(error)
            raise
        return not self.closed

    @restores_context
    def wait(self) -> None:
        """Keep showing the last array until the window is closed.

        In a notebook's cell it returns once that is drawn, since input arrives only after the cell
        has ended. Raises SobelError if drawing fails.
        """
        if not self._session.screen.has_input_while_waiting:
            self._session.settle()
        elif not self.closed:
            with self:
                self._session.wait()
