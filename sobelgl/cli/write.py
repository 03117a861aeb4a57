"""`-o`."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path

from sobelgl.batch import Batch
from sobelgl.batch.recipes import Recipes
from sobelgl.cli.arguments import DONE, STOPPED, Arguments
from sobelgl.core.errors import InputError
from sobelgl.engines import file_engine
from sobelgl.engines.frame import CPU, REFERENCE, Engine
from sobelgl.files import replacing
from sobelgl.files.planning import Destination, losses, plan
from sobelgl.files.source import FileError, Source

log = logging.getLogger(__name__)

SMALL_PIXELS = 1 << 22  # NumPy filters this many in about the time that LLVM takes to start
FILE_PIXELS = 4000  # what NumPy's calls for one file cost, in pixels


def run(
    arguments: Arguments, sources: list[Source], errors: list[FileError], protected: set[Path]
) -> int:
    """Write the results, and return the exit status. Raises InputError for a bad plan."""
    destination = Destination.parse(arguments.output or "", arguments.format)
    dtype, picture = destination.dtype(arguments.dtype), destination.format.writer.colour
    if not picture and (arguments.display.rgb or arguments.contrast or arguments.upright):
        raise InputError(
            f"{destination.path}: {destination.format.name.upper()} is data; overlay, split, "
            "--colours, --contrast and --upright need a PNG, a JPEG or the window"
        )
    if errors and not destination.is_folder:
        raise InputError(f"{destination.path}: not written, since it would lack an input")
    jobs = plan(sources, destination)
    replacing.check(jobs, protected, arguments.overwrite)
    replacing.require_room(jobs, "uint8" if arguments.is_mask else dtype)

    engine, status = _engine_for(arguments, sources), DONE
    with closing(engine), progress(sum(source.frames for source in sources)) as advance:
        measuring = engine if engine.device is None else CPU  # an upload would take longer
        recipes = Recipes([job.sources for job in jobs], arguments, dtype, picture, measuring)
        batch = Batch(engine, recipes.of, arguments.overwrite)
        with closing(batch.run(jobs, advance)) as failures:
            for error in failures:
                log.error("%s", error)
                status = STOPPED

    for line in losses(jobs) if status == DONE or len(jobs) > 1 else ():
        log.warning("%s", line)
    if batch.saturated and not recipes.as_seen:
        share = f"{100 * batch.saturated / batch.pixels:.3g}%"
        log.warning("%s of the pixels saturated; a lower --strength or float32 keeps them", share)
    return status


def _engine_for(arguments: Arguments, sources: list[Source]) -> Engine:
    small = sum(prod(source.shape) + FILE_PIXELS for source in sources) <= SMALL_PIXELS
    plain = not (arguments.smooth or arguments.is_outline or arguments.volume)
    if small and plain and arguments.backend == "auto" and arguments.device is None:
        return REFERENCE
    return file_engine(arguments.backend, arguments.device)


@contextmanager
def progress(frames: int) -> Iterator[Callable[[], object]]:
    """Yield a function to call for each frame. It moves a bar if there is a terminal."""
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
