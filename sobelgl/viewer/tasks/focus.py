"""The curve of focus along depth, and going to its peak."""

import threading
from concurrent.futures import Future
from functools import partial
from itertools import takewhile
from math import nan, prod

import numpy as np

from sobelgl.core.threads import CORES, in_order
from sobelgl.files.source import FileError
from sobelgl.files.stream import frames_at_once
from sobelgl.sharpness import focus
from sobelgl.viewer.feeds import Stack
from sobelgl.viewer.state import Drag, State
from sobelgl.viewer.state.axes import Position
from sobelgl.viewer.tasks import Workers


class Focus:
    """Measures each slice's focus in the background."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._stack: Stack | None = None
        self._curves: dict[Position, list[float]] = {}  # keyed by the position of the first slice
        self.curve: list[float] = []  # each slice's focus, as far as it is known
        self._job: Future[None] | None = None
        self.stop = threading.Event()  # ends the measurement in progress

    def update(self, state: State, stack: Stack, shown: bool) -> State:
        """Measure while nothing else is going on, and go to the best slice if that was asked."""
        if state.depths == 1:
            self.stop.set()
            return state
        if stack is not self._stack:
            self._stack, self._curves = stack, {}
        first = state.position._replace(depth=0)
        curve = self._curves.setdefault(first, [])
        moving = state.playing or state.dragging == Drag.TIMELINE
        busy = not shown or moving or (state.streaming and not state.frozen)
        wanted = len(curve) < state.depths and (state.seeking_focus or not busy)
        if curve is not self.curve or not wanted:
            self.stop.set()
        self.curve = curve
        if wanted and (not self._job or self._job.done()) and len(curve) < state.depths:
            self.stop.clear()
            self._job = self._workers.start(partial(self._extend, curve, stack, first), stack)
        if not state.seeking_focus:
            return state
        if len(curve) < state.depths:
            return state._replace(message=f"Measuring focus: {len(curve)} of {state.depths} frames")
        scores = np.nan_to_num(curve, nan=-np.inf)
        if scores.min() == scores.max():
            return state.seek()._replace(message="No frame is in better focus than another.")
        return state.seek(depth=int(scores.argmax()))._replace(message="")

    def _extend(self, curve: list[float], stack: Stack, first: Position) -> None:
        def measure(depth: int) -> float:
            try:
                return focus(stack.read(first._replace(depth=depth)))
            except FileError:
                return nan

        depths = range(len(curve), stack.axes.extent.depth)
        wanted = takewhile(lambda _: not self.stop.is_set(), depths)
        threads = min(4, CORES - 1, frames_at_once(prod(stack.size)))
        for value in in_order(measure, wanted, threads):
            curve.append(value)
