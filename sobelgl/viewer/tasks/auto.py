"""Measures the window's automatic values in the background, and follows a live feed's levels."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from sobelgl import auto
from sobelgl.auto.strength import PERCENTILE, contrast_of
from sobelgl.core.axes import Channels
from sobelgl.engines.frame import Frame
from sobelgl.files.source import FileError
from sobelgl.filter import Filter
from sobelgl.filter.passes import Pass, Region
from sobelgl.options import FILTER, Auto
from sobelgl.picture import Display, Recipe
from sobelgl.viewer.feeds import Stack
from sobelgl.viewer.state import State
from sobelgl.viewer.state.axes import Position
from sobelgl.viewer.state.keys import NOISE_KEY, SAVE_KEY
from sobelgl.viewer.tasks import Workers

NOISY = f"These edges are mostly noise. Press {NOISE_KEY} to smooth it away."
WATCH_PERIOD = 0.5  # seconds between checks of a live feed's levels
DRIFT = 1.5  # the factor by which levels may change before the automatic values are measured again
THUMBNAIL = 128  # pixels along its longer side
# A thumbnail has each block's strongest edge, so those that set the strength may be at any rank.
PERCENTILES = 50, 90, PERCENTILE
KEPT_PIXELS = 1 << 26  # frames up to this total are read once, and not once for each value


class Levels(NamedTuple):
    """A cheap summary of a stack, from thumbnails that every pixel of its sample contributes to."""

    shape: tuple[int, ...]
    edges: np.ndarray  # at each of PERCENTILES
    low: float
    high: float

    @classmethod
    def of(cls, stack: Stack, frames: Iterable[Frame]) -> "Levels":
        """Measure the frames that were sampled from a stack."""
        sizes, images = [np.empty(0)], []
        for frame in frames:
            whole = Region.whole(frame.shape, -(-max(frame.shape) // THUMBNAIL))
            edges = np.abs(frame.fetch(Filter().passes(), whole))
            sizes.append(edges[(edges > 0) & (edges < np.inf)])
            image = frame.value(frame.fetch((Pass("image"),), whole).astype(float))
            images.append(image[np.isfinite(image)])
        edges = np.concatenate(sizes)
        edges = np.percentile(edges if edges.size else 0, PERCENTILES)
        return cls((*stack.axes.lengths, *stack.size), edges, *contrast_of(images))

    def far_from(self, old: "Levels") -> bool:
        """Return whether the levels have moved enough to measure the automatic values again."""
        # A thumbnail averages noise away, so the edges say how far its range may wander.
        span = max(min(self.high - self.low, old.high - old.low), self.edges[-1] / 8)
        moved = max(abs(self.low - old.low), abs(self.high - old.high)) > (DRIFT - 1) * span
        scaled = (self.edges > DRIFT * old.edges) | (old.edges > DRIFT * self.edges)
        return self.shape != old.shape or moved or bool(scaled.any())


def _conditions(state: State, stack: Stack) -> object:
    """Return what a measurement started now depends on. If it changes, the result is discarded."""
    files = None if stack.live else stack  # a live feed's next array can use the same result
    filter = state.filter._replace(kernel=FILTER.kernel)
    return files, state.position.channel, filter, state.tuning.from_frame


class Measurement(NamedTuple):
    """What a measurement found."""

    recipe: Recipe = Recipe()
    measured: Auto = Auto.NOTHING
    levels: Levels | None = None  # measured only for a live feed
    noisy: bool = False


class Tuner:
    """Runs one measurement at a time on the workers."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._job: Future[Measurement] | None = None
        self._conditions: object = None
        self.stop = threading.Event()  # ends the measurement in progress
        self._levels: dict[int, Levels] = {}  # each channel's, at its last measurement
        self._watched: tuple[Stack, int] | None = None  # the stack and channel last examined
        self._watch_due = 0.0
        self._warned_of_noise = self._noise_due = False
        self.idle = True  # the last update found nothing to measure

    def update(self, state: State, stack: Stack) -> State:
        """Apply a finished measurement, and start the next one that is due."""
        shown = state.position
        # A save needs the smoothing and threshold of the other channels too.
        waiting = [n for n, tuning in enumerate(state.tunings) if tuning.due & Auto.FILTER]
        if state.held_keys[:1] == (SAVE_KEY,) and waiting and not state.tuning.due:
            state = state._replace(position=shown._replace(channel=waiting[0]))
        return self._update(state, stack)._replace(position=shown)

    def _update(self, state: State, stack: Stack) -> State:
        self.idle = False
        if self._job:
            if _conditions(state, stack) != self._conditions:
                self.stop.set()
            if not self._job.done():
                return state
            job, self._job = self._job, None
            self._watch_due = time.monotonic() + WATCH_PERIOD
            if self.stop.is_set():
                self._watched = None
            else:
                self._workers.wake()  # for held keys, and any other channel
                return self._apply(state, job.result())
        watched: tuple[Stack, int] | None = stack, state.position.channel
        too_soon = state.streaming and time.monotonic() < self._watch_due
        if state.tuning.due or not state.tuning.ready:
            work = partial(self._measure, state, stack)
            self._noise_due = not self._warned_of_noise
        elif self._noise_due:  # afterwards, so that the picture does not wait for it
            work, self._noise_due = partial(self._judge_noise, state, stack), False
            watched = self._watched  # this says nothing of a newer array's levels
        elif stack.live and watched != self._watched and not too_soon:
            work = partial(self._watch, state, stack)
        else:
            self.idle = True
            return state
        self.stop.clear()
        self._conditions, self._watched = _conditions(state, stack), watched
        self._job = self._workers.start(work, stack)
        return state

    def _apply(self, state: State, found: Measurement) -> State:
        """Take the measured values, but keep those that the user set during the measurement."""
        tuning, (filter, display) = state.tuning, found.recipe
        taken = found.measured & tuning.automatic
        if Auto.STRENGTH in taken:
            tuning = tuning._replace(base=display.strength, notches=0)
        if Auto.CONTRAST in taken and display.contrast:
            tuning = tuning._replace(contrast=display.contrast)
        if Auto.SMOOTH in taken:
            tuning = tuning.with_filter(smooth=filter.smooth)
        if Auto.THRESHOLD in taken:
            tuning = tuning.with_filter(threshold=filter.threshold, low=filter.low)
        if found.levels:
            self._levels[state.position.channel] = found.levels
        if found.noisy and not (state.message or state.dismissed) and state.display.layers.edges:
            self._warned_of_noise, state = True, state._replace(message=NOISY)
        due = tuning.due if tuning.due & ~taken else Auto.NOTHING
        return state.tuned(tuning._replace(due=due, ready=True))

    def _watch(self, state: State, stack: Stack) -> Measurement:
        old = self._levels.get(state.position.channel)
        if old and not self._levels_of(state, stack).far_from(old):
            return Measurement()
        return self._measure(state.tuned(state.tuning.outdated(Auto.ALL)), stack)

    def _judge_noise(self, state: State, stack: Stack) -> Measurement:
        filter = state.filter
        plain = not (filter.smooth or filter.threshold or filter.first_pass.needs_whole_frame)
        frames = self._read(stack, [state.position] if plain else [])
        return Measurement(noisy=any(map(auto.is_mostly_noise, frames)))

    def _measure(self, state: State, stack: Stack) -> Measurement:
        axes, channel, due = state.axes, state.position.channel, state.tuning.due
        kept = cache(lambda positions: list(self._read(stack, positions)))

        def read(numbers: list[int], halo: int) -> Iterable[Frame]:
            positions = (state.position,) if alone else tuple(map(axes.position, numbers))
            small = len(positions) * prod(stack.size) <= KEPT_PIXELS
            return kept(positions) if small and not halo else self._read(stack, positions, halo)

        alone = state.tuning.from_frame
        channels = Channels() if alone else Channels.of(axes.letters, axes.lengths)
        recipes = {0 if alone else channel: Recipe(state.filter, Display(rgb=True))}
        (recipe,) = auto.choose(recipes, due, [auto.SampledStack(channels, stack.size[::-1], read)])
        return Measurement(recipe, due, self._levels_of(state, stack) if stack.live else None)

    def _levels_of(self, state: State, stack: Stack) -> Levels:
        channels = Channels.of(state.axes.letters, state.axes.lengths)
        ((_, numbers),) = auto.sampled_frames([channels], state.position.channel)
        return Levels.of(stack, self._read(stack, map(state.axes.position, numbers)))

    def _read(self, stack: Stack, positions: Iterable[Position], halo: int = 0) -> Iterator[Frame]:
        for position in positions:
            if self.stop.is_set():
                return
            with suppress(FileError):  # it is reported when that frame is shown
                yield stack.read(position, halo)
