"""Work spread over the cores. NumPy, the codecs and the CPU engine all release the GIL."""

import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import lru_cache
from threading import RLock
from typing import Any, TypeVar

from sobelgl.core.errors import SobelError

Item = TypeVar("Item")
Result = TypeVar("Result")


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # its outermost level
    return min(usable or 1, int(limit)) if limit.isdecimal() and int(limit) else usable or 1


CORES = _cores()
WORKERS = min(CORES, 32)  # threads for files: each keeps some open, and a frame in memory

# A fork waits while this is held: its child would inherit locks that no thread is left to release.
NO_FORK = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=NO_FORK.release
    )


_has_siblings = False  # true in a child of `in_processes`


def may_use_threads() -> bool:
    """Return False in one of several processes that already keep the cores busy."""
    return not _has_siblings


def in_order(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int = CORES,
    stop: Callable[[], object] = lambda: None,
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, computed on threads at most `threads` results ahead.

    With no threads, the caller does the work. If the consumer stops or is interrupted, `stop` is
    called, and then the work in progress is waited for.
    """
    if not (threads and may_use_threads()):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield _awaited(pending.popleft())
        while pending:
            yield _awaited(pending.popleft())
    except BaseException:
        stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], processes: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, computed in forked processes, which do not share a GIL.

    Only the results are pickled. If the consumer stops or dies, each process ends after its current
    item. Raises SobelError if one of them dies.
    """
    from multiprocessing import get_context

    def serve(share: Sequence[Item], pipe: Any) -> None:
        global _has_siblings
        _has_siblings = True
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        for reader in readers:
            reader.close()
        with suppress(BrokenPipeError):
            for item in share:
                pipe.send(work(item))

    context, readers = get_context("fork"), list[Any]()
    with ExitStack() as children, ExitStack() as pipes:  # pipes close before the wait
        try:
            for first in range(processes):
                reader, writer = context.Pipe(duplex=False)
                readers.append(pipes.enter_context(reader))
                with writer:
                    child = context.Process(target=serve, args=(items[first::processes], writer))
                    child.start()
                    children.callback(child.join)
            yield from (readers[index % processes].recv() for index in range(len(items)))
        except EOFError:
            raise SobelError("a worker process was killed, perhaps for lack of memory") from None


def locked_cache(size: int, function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep a function's latest results. Threads call it in turn, so none repeats another's work."""
    lock, cached = RLock(), lru_cache(size)(function)

    def locked(*arguments: object) -> Result:
        with lock:
            return cached(*arguments)

    return locked


def _awaited(future: Future[Result]) -> Result:
    """Wait in short steps, since only the main thread handles signals, and only when awake."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(0.1)
    return future.result()
