"""The feed of files: paging, dropping and reloading."""

import time
from concurrent.futures import Future
from functools import partial

from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.finding import discover
from sobelgl.files.reading import Reading
from sobelgl.files.source import FileError, Source, signature
from sobelgl.gl.screen import Dropped
from sobelgl.options import Auto, Options
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.feeds.file_stack import FileStack, Prefetcher, runs
from sobelgl.viewer.state import State, TurnFile
from sobelgl.viewer.state.axes import Position
from sobelgl.viewer.state.tuning import Tuning
from sobelgl.viewer.tasks import Workers


class FileFeed:
    """A `Feed` of files. With `strict`, a first frame that cannot be read ends the loop."""

    def __init__(
        self, engine: Engine, workers: Workers, options: Options, reading: Reading, *, strict: bool
    ) -> None:
        self.engine, self.workers, self._reading = engine, workers, reading
        self._given, self._strict = Tuning.given(options), strict
        self._sources: list[Source] = []
        self._watch = Watch(workers)
        self._dropped: Future[tuple[list[Source], list[FileError]]] | None = None
        self._shown: Position | None = None  # the frame that the picture or the error is about
        self._picture: Frame | None = None
        self._error = ""
        self.stack: FileStack
        self._prefetcher: Prefetcher | None = None

    def open(self, state: State, sources: list[Source], errors: list[FileError]) -> State:
        """Show new sources, and the first of their errors."""
        if sources:
            self._sources = sources
            state = self._start(state, sources[0])
        if errors:
            more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
            state = state._replace(message=f"{errors[0]}{more}")
        return state

    def update(self, state: State) -> State:
        """Serve requests for other files, and reload a file that has changed."""
        for request in state.requests:
            match request:
                case Dropped(paths):
                    self._dropped = self.workers.start(partial(discover, paths, self._reading))
                case TurnFile(by):
                    state = self._turn(state, by)
        if self._dropped and self._dropped.done():
            state, self._dropped = self.open(state, *self._dropped.result()), None
        source, number = self.stack.source(state.position), state.axes.number(state.position)
        changed = self._watch.poll(source, number)
        return self._reload(state, source, changed) if changed else state

    def scene(self, state: State) -> Scene:
        """Return the latest frame that has been read."""
        self._load(state)
        source = self.stack.source(state.position)
        name = source.path.name + (f" #{source.part + 1}" if source.part else "")
        many = len(self._sources) > 1
        place = f"{self._sources.index(source) + 1}/{len(self._sources)}" if many else ""
        # Another channel's frame would flash up at this one's strength.
        suits = self._shown is None or self._shown.channel == state.position.channel
        notice, arrived = self._error or self._watch.problem, self._shown == state.position
        return Scene(self._picture if suits else None, name, place, notice, arrived)

    def _load(self, state: State) -> None:
        halo = state.recipe.filter.first_pass.z_halo
        if not self._prefetcher or self._prefetcher.reads != (self.stack, halo):
            if self._prefetcher:
                self._prefetcher.close()
            self._prefetcher, self._shown = Prefetcher(self.stack, self.workers, halo), None
        position, load = self._prefetcher.latest(state) or (self._shown, None)
        if position is None or load is None or position == self._shown:
            return
        self._shown, self._picture, self._error = position, None, ""
        try:
            self._picture = self.engine.load(load.result())
        except FileError as error:
            if self._strict:
                raise
            self._error = str(error)
        self._strict = False

    def _turn(self, state: State, by: int) -> State:
        index = self._sources.index(self.stack.source(state.position)) + by
        if not 0 <= index < len(self._sources):
            return state
        source = self._sources[index]
        if source in self.stack.sources:
            return state.seek(depth=self.stack.sources.index(source))
        return self._start(state, source)

    def _reload(self, state: State, old: Source, source: Source) -> State:
        """Keep the view, unless the file has become a different kind of image."""
        self._sources[self._sources.index(old)] = source
        if (source.shape[-2:], source.dtype) != (old.shape[-2:], old.dtype) or not self._picture:
            return self._start(state, source)
        state = self._show_source(state, source)
        return state.seek(depth=self.stack.sources.index(source)) if source.frames == 1 else state

    def _start(self, state: State, source: Source) -> State:
        tuning = state.tuning.for_next_file(self._given)
        if source.window and Auto.CONTRAST in tuning.automatic:
            tuning = tuning.with_contrast(source.window)
        note = f"{source.path.name}: {source.note}" if source.note else ""
        state = state._replace(tunings=(tuning,), position=Position())
        state = state._replace(message=note, dismissed=False)
        state, self._picture = self._show_source(state, source), None
        return state.seek(depth=self.stack.sources.index(source))

    def _show_source(self, state: State, source: Source) -> State:
        run = next(run for run in runs(self._sources) if source in run)
        self.stack = FileStack(run)
        self._shown, self._error = None, ""
        return state.fitted_to(self.stack.size, self.stack.axes)


class Watch:
    """Notices that a file has changed. It polls, which works on network drives too."""

    PERIOD = 0.3

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._due = 0.0
        self._source: Source | None = None
        self._tried: object = None
        self._reopening: Future[Source] | None = None
        self.problem = ""

    def poll(self, source: Source, number: int) -> Source | None:
        """Return the source as it now is, once it has changed and frame `number` is readable."""
        if source is not self._source:
            self._source, self._tried = source, source.signature
            self._reopening, self.problem = None, ""
        if self._reopening and self._reopening.done():
            done, self._reopening = self._reopening, None
            try:
                return done.result()
            except FileError as error:
                self.problem = f"Showing the last good picture. {error}"
        elif not self._reopening and time.monotonic() >= self._due:
            # A series of many files is looked at less often, so that the window stays idle.
            self._due = time.monotonic() + self.PERIOD * max(1, len(source.files) / 100)
            if (now := signature(source.files)) != self._tried:
                self._tried = now
                self._reopening = self._workers.start(partial(_reopen, source, number))
        return None


def _reopen(old: Source, number: int) -> Source:
    sources, errors = discover(old.files, old.reading)
    if errors:
        raise errors[0]
    source = sources[min(old.part, len(sources) - 1)]
    source.reader()(min(number, source.frames - 1))
    return source
