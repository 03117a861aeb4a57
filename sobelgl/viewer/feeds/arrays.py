"""The feed of a program's arrays. Only the newest is shown, and neither thread waits.

A copy is free, then being filled, then the newest, then on the screen, and free again once no
worker reads it. So three copies are enough, plus one for each worker that is behind.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from sobelgl.core.errors import Cleanup
from sobelgl.engines import Engine
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.feeds.copies import ArrayStack, Copy
from sobelgl.viewer.state import Open, State, fitted_to
from sobelgl.viewer.state.axes import Position
from sobelgl.viewer.workers import Workers

Kind = TypeVar("Kind", bound=Copy)


class ArrayFeed:
    """A `Feed` that the program's thread fills."""

    def __init__(self, engine: Engine, workers: Workers, name: str) -> None:
        self._engine, self._workers = engine, workers
        self._lock = threading.Lock()  # over the next four
        self._newest: Copy | None = None
        self._free: list[Copy] = []
        self._awaited = True  # the loop came for an array, and found none
        self._announced = False  # the loop has been woken, and has not come since
        self._copies = Cleanup()
        self._retired: list[ArrayStack] = []
        self._scene = Scene(name=name)
        self._shown: tuple[Position, int] | None = None  # and its halo
        self.stack: ArrayStack | None = None
        self.streaming = True  # until the program has given its last array

    def close(self) -> None:
        """Do nothing: the copies outlive the loop, until `release`."""

    # For the program's thread.

    def release(self) -> None:
        """Free the copies."""
        self._copies.close()

    def spare(self, kind: type[Kind], new: Callable[[], Kind]) -> Kind:
        """Return a copy that nothing reads, to be filled and then given to `put`."""
        with self._lock:
            # Until the loop wants it, the newest is written over, as it is still in the cache.
            if self._newest and not self._awaited:
                self._free.append(self._newest)
                self._newest = None
            for copy in reversed(self._free):
                if isinstance(copy, kind):
                    self._free.remove(copy)
                    return copy
        made = new()
        self._copies.defer(made.close)
        return made

    def put(self, copy: Copy) -> None:
        """Make a filled copy the newest."""
        with self._lock:
            self._free += filter(None, [self._newest])
            self._newest, self.streaming = copy, True
            announced, self._announced = self._announced, True
        if not announced:
            self._workers.wake()

    # For the loop's thread.

    def update(self, state: State) -> State:
        """Take the newest array, unless the feed is frozen, and fit the state to it."""
        if any(isinstance(request, Open) for request in state.requests):
            state = state._replace(message="This window shows a program's arrays, not files.")
        with self._lock:
            if not (self.stack and (state.frozen or state.seeking_focus)):
                self._take()
            for stack in [old for old in self._retired if not self._workers.are_using(old)]:
                self._retired.remove(stack)
                self._free.insert(0, stack.copy)
        state = state._replace(streaming=self.streaming)
        return fitted_to(state, self.stack.size, self.stack.axes) if self.stack else state

    def scene(self, state: State) -> Scene:
        """Return the current frame."""
        if self.stack and self._shown != (wanted := (state.position, state.settings.z_halo)):
            picture = self.stack.read(*wanted, self._engine)
            self._scene = self._scene._replace(picture=picture, arrived=True)
            self._shown = wanted
        return self._scene

    def _take(self) -> None:
        self._awaited, self._announced = not self._newest, False
        if self._newest:
            self._retired += filter(None, [self.stack])
            self.stack = ArrayStack(self._newest, self._scene.name)
            self._newest = self._shown = None
