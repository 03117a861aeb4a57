"""`--sharpness`."""

import csv
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from sobelgl.cli.arguments import DONE, STOPPED, Arguments
from sobelgl.core.errors import printable
from sobelgl.core.threads import in_order
from sobelgl.engines import file_engine
from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.source import FileError, Source
from sobelgl.files.stream import read_frames, threads_for
from sobelgl.sharpness import focus, sharpness

log = logging.getLogger(__name__)


def run(arguments: Arguments, sources: list[Source]) -> int:
    """Print a row of CSV for each frame, and return the exit status."""
    axes = dict.fromkeys(name for source in sources for name in _place(source, 0))
    columns = ["file", "frame", "sharpness", "focus", *axes]
    table = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
    table.writeheader()
    status = DONE
    with closing(file_engine(arguments.backend, arguments.device)) as engine:
        for source in sources:
            try:
                table.writerows(_rows(engine, source))
            except FileError as error:
                log.error("%s", error)
                status = STOPPED
    return status


def _rows(engine: Engine, source: Source) -> Iterator[dict[str, object]]:
    def scores(pair: tuple[Source, Frame]) -> dict[str, str]:
        frame = engine.load(pair[1])
        return {"sharpness": f"{sharpness(frame):.8g}", "focus": f"{focus(frame):.6g}"}

    # A GPU holds one loaded frame at a time.
    threads = threads_for([source]) if engine.device is None and source.frames > 1 else 0
    name = _name(source)
    for index, found in enumerate(in_order(scores, read_frames([source]), threads)):
        number = source.numbers[index] if source.numbers else index
        yield {"file": name, "frame": number + 1, **found, **_place(source, index)}


def _place(source: Source, index: int) -> dict[str, int]:
    """Return a frame's index along each named axis, counted as `--select` does."""
    steps = np.unravel_index(index, source.shape[:-2]) if source.axes else ()
    places = zip(source.axis_names, source.starts, steps, strict=True)
    return {name: start + int(step) + 1 for name, start, step in places if name}


def _name(source: Source) -> str:
    """Return the path, with `./` in front if a spreadsheet would take it for a formula."""
    name = f"{source.path}#{source.part + 1}" if source.part else str(source.path)
    formula = name[0].isspace() or name[0] in "=+-@"
    return printable(f".{os.sep}{name}" if formula else name)
