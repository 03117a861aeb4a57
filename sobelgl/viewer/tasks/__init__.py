"""Work that lasts for several frames, and its threads. Each task has `update(state, ...)`."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from sobelgl.core.threads import CORES
from sobelgl.files.source import FileError

Result = TypeVar("Result")


class Workers:
    """A thread pool that wakes the loop as each job ends.

    `failure` is the first error, other than a bad file's.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.failure: BaseException | None = None
        self._pool = ThreadPoolExecutor(min(max(4, CORES), 8), "sobelgl-worker")
        self._queue = ThreadPoolExecutor(1, "sobelgl-queue")
        self._in_use: list[object] = []

    def close(self) -> None:
        """Wait for the jobs that have started, and for all that are queued."""
        self._pool.shutdown(cancel_futures=True)
        self._queue.shutdown()

    def start(
        self, work: Callable[[], Result], using: object = None, *, queued: bool = False
    ) -> Future[Result]:
        """Start a job, and note the object that it is `using`. `queued` jobs run one at a time."""
        self._in_use.append(using)
        future = (self._queue if queued else self._pool).submit(work)
        future.add_done_callback(partial(self._end, using))
        return future

    def are_using(self, thing: object) -> bool:
        """Return whether an unfinished job uses this object."""
        return thing in self._in_use

    def _end(self, using: object, future: Future[Result]) -> None:
        self._in_use.remove(using)
        error = None if future.cancelled() else future.exception()
        if not isinstance(error, FileError):
            self.failure = self.failure or error
        self.wake()
