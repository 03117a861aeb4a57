"""The feed of a program's arrays. Only the newest is shown, and neither thread waits.

A copy is free, then being filled, then the newest, then on the screen, and free again once no
worker reads it. So three copies are enough, plus one for each worker that is behind.
"""

import threading
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from sobelgl.arrays.copies import DeviceCopy, HostCopy
from sobelgl.arrays.gpu import GpuArray
from sobelgl.core.axes import depth_axis, slices_around
from sobelgl.core.errors import Cleanup
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.normalise import Stored
from sobelgl.files.source import Source
from sobelgl.filter.passes import CUBIC, Region, Spacing
from sobelgl.gl.screen import Dropped
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.tasks import Workers

Copy = HostCopy | DeviceCopy


class ArrayStack:
    """A `Stack` over a copy, from when the loop takes it until it is given back."""

    live = True

    def __init__(self, copy: Copy, letters: str, name: str) -> None:
        self.copy, self._name, shape = copy, name, copy.shape
        self.axes = Axes.of(letters.rjust(len(shape) - 2, "Q"), shape[:-2])
        self.size = shape[-1], shape[-2]

    def voxel(self, given: Spacing | None) -> Spacing:
        """Return the sides of its voxels. Raises InputError if it is not a volume."""
        depth_axis(self.axes.letters)
        return given or CUBIC

    def read(self, position: Position, halo: int = 0) -> Frame:
        """Return a frame with that halo of slices, where it is stored."""
        axes, number = self.axes, self.axes.number(position)
        return self.copy.read(number, slices_around(axes.letters, axes.lengths, number, halo))

    def source(self, position: Position) -> Source:
        """Return the whole array as a source, for saving."""

        def read(number: int) -> Stored:
            frame = self.read(self.axes.position(number))
            whole, colour = Region.whole(frame.shape), frame.colour
            planes = colour and cache(lambda: [Frame(p.read(whole), p.offset) for p in colour()])
            return Stored(frame.read(whole), offset=frame.offset, colour=planes)

        name = "".join(c if c.isalnum() or c in "-_ " else "_" for c in self._name)
        dtype, shape = np.dtype("float32"), self.copy.shape
        letters = self.axes.letters
        if letters.endswith("Q") and shape[-3] == 1 and "Z" not in letters:
            letters = f"{letters[:-1]}Z"  # in a file, an unnamed axis of 1 is not depth
        return Source((Path(name),), shape, dtype, lambda: read, letters, name=name)


class ArrayFeed:
    """A `Feed` that the program's thread fills."""

    def __init__(self, engine: Engine, workers: Workers, name: str) -> None:
        self.engine, self.workers = engine, workers
        self._lock = threading.Lock()  # guards the next five attributes
        self._newest: Copy | None = None
        self._letters = ""  # the names of the newest copy's leading axes
        self._free: list[Copy] = []
        self._awaited = True  # the loop came for an array, and found none
        self._announced = False  # the loop has been woken, and has not come since
        self._copies: list[Copy] = []
        self._retired: list[ArrayStack] = []
        self._scene = Scene(name=name)
        self._shown: tuple[Position, int] | None = None  # the position and halo of the picture
        self.stack: ArrayStack | None = None
        self.streaming = True  # until the program has given its last array

    # For the program's thread.

    def close(self) -> None:
        """Free the copies, once the loop has ended."""
        self._scene = Scene()  # its picture may be a view of one
        with Cleanup() as cleanup:
            for copy in self._copies:
                cleanup.defer(copy.close)

    def put(self, array: Any, nodata: float | None, colour: bool, letters: str) -> None:
        """Copy a `GpuArray` or `HostArray` as the newest. `letters` name its leading axes."""
        copy = self._spare(DeviceCopy if isinstance(array, GpuArray) else HostCopy)
        try:
            copy.fill(array, nodata, colour)
        except KeyboardInterrupt:  # it may be half made, so it is not used again
            self._copies.remove(copy)
            copy.close()
            raise
        with self._lock:
            self._free += filter(None, [self._newest])
            self._newest, self._letters, self.streaming = copy, letters, True
            announced, self._announced = self._announced, True
        if not announced:
            self.workers.wake()

    def _spare(self, kind: type[Copy]) -> Copy:
        """Return a copy that nothing reads."""
        with self._lock:
            # Until the loop wants it, the newest is written over, as it is still in the cache.
            if self._newest and not self._awaited:
                self._free.append(self._newest)
                self._newest = None
            for copy in reversed(self._free):
                if isinstance(copy, kind):
                    self._free.remove(copy)
                    return copy
        made = HostCopy() if kind is HostCopy else DeviceCopy(cast(CudaEngine, self.engine))
        self._copies.append(made)
        return made

    # For the loop's thread.

    def update(self, state: State) -> State:
        """Take the newest array, unless the feed is frozen, and fit the state to it."""
        if any(isinstance(request, Dropped) for request in state.requests):
            state = state._replace(message="This window shows a program's arrays, not files.")
        with self._lock:
            if not (self.stack and (state.frozen or state.seeking_focus)):
                self._take()
            for stack in [old for old in self._retired if not self.workers.are_using(old)]:
                self._retired.remove(stack)
                self._free.insert(0, stack.copy)
        state = state._replace(streaming=self.streaming)
        return state.fitted_to(self.stack.size, self.stack.axes) if self.stack else state

    def scene(self, state: State) -> Scene:
        """Return the current frame."""
        wanted = state.position, state.recipe.filter.first_pass.z_halo
        if self.stack and self._shown != wanted:
            picture = self.engine.load(self.stack.read(*wanted))
            self._scene = self._scene._replace(picture=picture, arrived=True)
            self._shown = wanted
        return self._scene

    def _take(self) -> None:
        self._awaited, self._announced = not self._newest, False
        if self._newest:
            self._retired += filter(None, [self.stack])
            self.stack = ArrayStack(self._newest, self._letters, self._scene.name)
            self._newest = self._shown = None
