"""`-o`: reads, filters and writes at the same time on all cores, in bounded memory."""

import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sobelgl.batch.record import RecipeOf, options_of, record, shared_options
from sobelgl.core.errors import InputError
from sobelgl.core.threads import WORKERS, in_order, in_processes
from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.planning import Job
from sobelgl.files.replacing import marked
from sobelgl.files.source import FileError, Source, wrap_errors
from sobelgl.files.stream import PIXELS_PER_THREAD, frames_at_once, read_frames, threads_for
from sobelgl.files.write import Target, Transaction, encode
from sobelgl.filter.passes import WHITE, Region
from sobelgl.picture import Recipe
from sobelgl.picture.render import render, unscaled_passes

# Files under this many pixels for each core go to processes, since threads would wait for the GIL.
PROCESS_PIXELS = 300_000
SHARED_HOST = 16  # past this many cores, looking for a container's quota is worth its 0.1 s


class Stopped(BaseException):
    """Ends a worker's job once the batch has been interrupted."""


class Read(NamedTuple):
    """A frame, and where it came from."""

    source: Source
    number: int  # its index among the source's frames
    frame: Frame


def numbered_frames(sources: list[Source], recipe_of: RecipeOf) -> Generator[Read, None, None]:
    """Yield every frame of these sources in order, with the slices that its recipe needs."""

    def halo(source: Source, index: int) -> int:
        return recipe_of(source, index, None).filter.first_pass.z_halo

    with closing(read_frames(sources, halo if sources[0].reading.volume else None)) as frames:
        for source, run in groupby(frames, lambda pair: pair[0]):
            yield from (Read(source, number, frame) for number, (_, frame) in enumerate(run))


class Batch:
    """Runs jobs, and counts saturated pixels. Setting `stop` abandons the unfinished results."""

    def __init__(
        self,
        engine: Engine,
        recipe_of: RecipeOf,
        overwrite: bool,
        stop: threading.Event | None = None,
    ) -> None:
        self._engine, self._recipe_of, self._overwrite = engine, recipe_of, overwrite
        self._stopped, self._counting = stop or threading.Event(), threading.Lock()
        self._advance: Callable[[], object] = lambda: None
        self.pixels = self.saturated = 0

    def run(
        self, jobs: list[Job], advance: Callable[[], object] = lambda: None
    ) -> Generator[InputError, None, None]:
        """Do every job that can be done, and yield the others' errors as they come.

        `advance` is called for each frame. Files that share a base name appear together.
        """
        self._advance = advance
        families = defaultdict(list)
        for job in jobs:
            families[job.base].append(job)
        singles = [each for each in families.values() if sum(job.frames for job in each) == 1]
        stacks = [each for each in families.values() if sum(job.frames for job in each) > 1]
        if processes := self._processes_for(singles):
            yield from self._in_processes(singles, processes)
            singles = []
        # Single frames run side by side. A stack has all the cores to itself, and runs on a
        # worker thread, where Ctrl-C cannot interrupt the renaming of its files.
        side_by_side = min(len(singles), threads_for([job.sources[0] for (job,) in singles]))
        for group, threads in ((singles, side_by_side), (stacks, 1)):
            attempt = partial(self._attempt, cores=WORKERS // max(1, threads))
            # A spare thread keeps the cores busy while one waits for LLVM, the GIL or the disk.
            threads += threads == WORKERS > 1
            with closing(in_order(attempt, group, threads, self._stopped.set)) as results:
                yield from filter(None, results)

    def _processes_for(self, singles: list[list[Job]]) -> int:
        """Return how many processes should share these files, or 0 if threads will do."""
        pixels = max((prod(job.sources[0].shape) for (job,) in singles), default=1)
        can_fork = sys.platform == "linux" and self._engine.device is None
        if not (can_fork and 1 < WORKERS < len(singles) / 4 and pixels < WORKERS * PROCESS_PIXELS):
            return 0
        if WORKERS <= SHARED_HOST:
            return frames_at_once(pixels)
        import joblib

        return min(frames_at_once(pixels), joblib.cpu_count())

    def _in_processes(self, singles: list[list[Job]], processes: int) -> Iterator[InputError]:
        def attempt(family: list[Job]) -> tuple[str, int, int]:
            self.pixels = self.saturated = 0
            self._advance = lambda: None
            return str(self._attempt(family, 0) or ""), self.pixels, self.saturated

        # The first file loads the libraries and compiles the loops, for all the processes.
        yield from filter(None, [self._attempt(singles[0], processes)])
        with closing(in_processes(attempt, singles[1:], processes)) as results:
            for error, pixels, saturated in results:
                self.pixels, self.saturated = self.pixels + pixels, self.saturated + saturated
                self._advance()
                if error:
                    yield InputError(error)

    def _attempt(self, family: list[Job], cores: int) -> FileError | None:
        try:
            with Transaction(self._overwrite) as transaction:
                for job in family:
                    with wrap_errors(job.sources[0].path, "cannot be filtered"):
                        self._job(transaction, job, cores if cores > 1 else 0)
        except FileError as error:
            return error
        return None

    def _job(self, transaction: Transaction, job: Job, threads: int) -> None:
        def numbered_file(pair: tuple[str, Read]) -> None:
            self._file(transaction, job, pair[0], iter(pair[1:]), 0)

        with closing(numbered_frames(job.sources, self._recipe_of)) as reads:
            if job.is_series:
                pairs = zip(job.numberings(), reads, strict=True)
                deque(in_order(numbered_file, pairs, threads_for(job.sources)), maxlen=0)
            else:
                self._file(transaction, job, next(job.numberings()), reads, threads)

    def _file(
        self,
        transaction: Transaction,
        job: Job,
        numbering: str,
        reads: Iterator[Read],
        threads: int,
    ) -> None:
        first = next(reads)
        recipe = self._recipe_of(*first)
        if job.is_series:
            options = options_of(recipe, first.source)
        else:
            options = shared_options(job.sources, self._recipe_of)
        target = job.target(numbering, first.source, recipe.dtype)._replace(
            record=marked(record(options), numbering),
            coloured=recipe.display.rgb,
            intercept=_intercept(recipe, first.frame),
            least_rows=1 + 8 * recipe.filter.first_pass.radius,  # as bands overlap by the radius
        )
        regions = list(Region.whole(target.shape).tiles(target.shape[-1], target.band_rows))
        frames = (Read(*read[:2], read.frame.on(self._engine)) for read in chain([first], reads))
        tasks = ((read, region) for read in frames for region in regions)
        threads = min(threads, prod(target.shape[-2:]) // PIXELS_PER_THREAD)
        threads = threads if len(regions) > 1 or target.axes else 0
        with closing(in_order(partial(self._band, target), tasks, threads)) as bands:
            transaction.write(target, bands)

    def _band(self, target: Target, task: tuple[Read, Region]) -> Any:
        if self._stopped.is_set():
            raise Stopped
        read, region = task
        recipe, frame = self._recipe_of(*read), read.frame
        with wrap_errors(read.source.path, "cannot be filtered"):
            if target.format.writer.grid and _intercept(recipe, frame) != target.intercept:
                cause = f"its intercept is not the first frame's, and {target.path.name} holds one"
                raise InputError(f"{cause}; write each input or band by itself")
            result = render(recipe, frame, region)
        clips = target.dtype == "uint16" and not recipe.display.contrast and result.max() == WHITE
        saturated = np.count_nonzero(result == WHITE) if clips else 0
        with self._counting:
            self.pixels += region.width * region.height
            self.saturated += int(saturated)
            if region.y + region.height == target.shape[-2]:
                self._advance()
        if target.takes_mask and "float" in frame.dtype:
            plain = unscaled_passes(recipe._replace(filter=recipe.filter._replace(smooth=0)), frame)
            result = np.ma.array(result, mask=np.isnan(frame.fetch_band(plain, region)))
        return encode(target, result)


def _intercept(recipe: Recipe, frame: Frame) -> float:
    """Return what must be added to an image to give the file's own values, scaled alike."""
    display = recipe.display
    return 0.0 if display.layers.edges else frame.intercept / frame.scale * display.strength
