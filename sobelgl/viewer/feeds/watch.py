"""Notices that the file on the screen has changed, and waits until it can be read again."""

import time
from concurrent.futures import Future
from functools import partial

from sobelgl.files.finding import discover
from sobelgl.files.source import FileError, Source, signature
from sobelgl.viewer.workers import Workers


class Watch:
    """Polls the files' sizes and times, which works on network drives too."""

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
    with source.open() as read:
        read(min(number, source.frames - 1))
    return source
