"""`-o`: reading, filtering and writing at once on all cores, in bounded memory."""

import logging
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from sobelgl.engines import Engine
from sobelgl.files.outputs import Job
from sobelgl.files.source import FileError, Frame, Source, naming
from sobelgl.files.write import Target, encode, write
from sobelgl.settings import WHITE, Region, Settings
from sobelgl.threads import CORES, in_order

log = logging.getLogger(__name__)

PIXELS_IN_FLIGHT = 1 << 25  # about how many are being read and filtered at one time


class Stopped(BaseException):
    """Ends a worker's job once the batch has been interrupted."""


class Batch:
    def __init__(self, engine: Engine, settings: dict[Source, Settings], overwrite: bool) -> None:
        self._engine, self._settings, self._overwrite = engine, settings, overwrite
        self._stopped, self._counting = threading.Event(), threading.Lock()
        self._advance: Callable[[], object] = lambda: None
        self.pixels = self.saturated = 0

    def run(
        self, jobs: list[Job], advance: Callable[[], object] = lambda: None
    ) -> Generator[FileError, None, None]:
        """Does every job that can be done, and yields the errors of the rest as they come."""
        self._advance = advance
        stacks = [job for job in jobs if job.frames > 1]
        singles = [job for job in jobs if job.frames == 1]
        # Single frames run side by side; a stack has all the cores to itself.
        side_by_side = min(len(singles), threads_for([job.sources[0] for job in singles]))
        for group, threads in ((singles, side_by_side), (stacks, 1)):
            attempt = partial(self._attempt, alone=threads == 1)
            with closing(in_order(attempt, group, threads, self._stopped.set)) as results:
                yield from filter(None, results)

    def _attempt(self, job: Job, alone: bool) -> FileError | None:
        try:
            with (
                naming(job.sources[0].path, "cannot be filtered"),
                closing(read_frames(job.sources)) as frames,
            ):
                if len(job.targets) == 1:
                    self._write(job.targets[0], frames, CORES if alone else 0)
                else:
                    pairs = zip(job.targets, frames, strict=True)
                    threads = threads_for(job.sources)
                    list(
                        in_order(
                            lambda pair: self._write(pair[0], iter(pair[1:]), 0), pairs, threads
                        )
                    )
        except FileError as error:
            return error
        return None

    def _write(self, target: Target, frames: Iterator[tuple[Source, Frame]], threads: int) -> None:
        def band(task: tuple[Source, Frame, Region]) -> Any:
            if self._stopped.is_set():
                raise Stopped
            source, frame, region = task
            settings = self._settings[source]._replace(black=-frame.offset)
            result = self._engine.fetch(frame.samples, settings, region)
            saturated = np.count_nonzero(result == WHITE) if target.dtype == "uint16" else 0
            with self._counting:
                self.pixels += result.size
                self.saturated += int(saturated)
                if region.y + region.height == target.shape[-2]:
                    self._advance()
            return encode(target, result)

        regions = list(Region.whole(target.shape).tiles(target.shape[-1], target.band_rows))
        tasks = ((source, frame, region) for source, frame in frames for region in regions)
        with closing(in_order(band, tasks, threads)) as bands:
            write(target, bands, self._overwrite)


def threads_for(sources: list[Source]) -> int:
    largest = max((source.shape[-2] * source.shape[-1] for source in sources), default=1)
    return max(1, min(CORES, PIXELS_IN_FLIGHT // largest))


def read_frames(sources: list[Source]) -> Generator[tuple[Source, Frame], None, None]:
    """Every frame in order, with the next few being decoded meanwhile."""

    def single(source: Source) -> tuple[Source, Frame]:
        with source.open() as read:
            return source, read(0)

    if all(source.frames == 1 for source in sources):
        yield from in_order(single, sources, threads_for(sources) if len(sources) > 1 else 0)
        return
    for source in sources:
        with (
            source.open() as read,
            closing(in_order(read, range(source.frames), threads_for([source]))) as frames,
        ):
            yield from ((source, frame) for frame in frames)


@contextmanager
def progress(frames: int) -> Iterator[Callable[[], object]]:
    """A function to call for each frame done. It moves a bar, if there is a terminal for one."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with (
        tqdm(total=frames, unit="frame", leave=False) as bar,
        logging_redirect_tqdm([logging.getLogger("sobelgl")]),
    ):
        yield bar.update
