"""`--headless` and the options that imply it."""

import json
import logging
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sobelgl.cli.arguments import DIFFERS, DONE, STOPPED, Arguments
from sobelgl.cli.reference import completed, selected_alike
from sobelgl.cli.terminal import rate
from sobelgl.core.errors import Cleanup, InputError, printable
from sobelgl.core.settings import WHITE
from sobelgl.engines import open_engine
from sobelgl.files import planning, replacing
from sobelgl.files.source import FileError, Source
from sobelgl.files.write import Target, encode_bands, write
from sobelgl.jobs.checking.causes import Cause, explain
from sobelgl.jobs.checking.checker import Checker, Report
from sobelgl.jobs.checking.pairing import Pair, Pairs, compared_type
from sobelgl.jobs.choosing.recipes import Recipes
from sobelgl.jobs.writing.batch import numbered_frames
from sobelgl.jobs.writing.record import record

log = logging.getLogger(__name__)


def run(
    arguments: Arguments,
    sources: list[Source],
    errors: list[FileError],
    references: list[Source],
    protected: set[Path],
) -> int:
    """Check every frame, print the outcome, and return the exit status."""
    references, errors = selected_alike(references, sources, arguments), list(errors)
    diff = _diff_target(arguments, sources, references, protected) if arguments.diff else None
    report, seconds = Report(arguments.tolerance, arguments.ignore_border), 0.0
    pairs: Iterable[Pair]
    if references:
        pairs = Pairs(sources, references, lambda each: completed(arguments, each).options)
    else:
        pairs = _against_the_definition(arguments, sources, errors)

    with Cleanup() as cleanup:
        engine = open_engine(arguments.backend, arguments.device)
        cleanup.defer(engine.close)
        checker = Checker(cleanup, engine, report)

        def differences() -> Iterator[np.ndarray]:
            nonlocal seconds
            for pair in pairs:
                if arguments.frames and not report.frames:
                    seconds = checker.time_frames(pair, arguments.frames)
                yield from checker.differences(pair)

        if diff:
            whole = diff.dtype == "uint16"
            rows = (
                np.minimum(np.ceil(e, dtype=float), WHITE) if whole else e for e in differences()
            )
            write(diff, encode_bands(diff, rows), arguments.overwrite)
        else:
            for _ in differences():
                pass
        how = {"backend": engine.name, "transfer": checker.transfer}

    cause = explain(pairs, report) if references and report.first else None
    why = f"\ncause: {cause.sentence}" if cause else ""
    # OpenCV's defaults give 16-bit input both another border and an overflow.
    if references and report.mismatched_inside and not (cause or report.ignore_border):
        inner = None if arguments.json else explain(pairs, replace(report, ignore_border=True))
        why = f"\nthe border differs, and inside it {inner.sentence}" if inner else ""
    match = not report.mismatched and not errors
    if arguments.json:
        timed = (
            {"frames_per_second": arguments.frames / seconds}
            if arguments.frames and seconds
            else {}
        )
        print(json.dumps(_finite({"match": match, **how, **_fields(report, cause), **timed})))
    elif report.pixels:
        if arguments.frames:
            print(rate(arguments.frames, seconds))
        print(_summary(report, how) + why)
    return STOPPED if errors else DONE if match else DIFFERS


def _against_the_definition(
    arguments: Arguments, sources: list[Source], errors: list[FileError]
) -> Iterator[Pair]:
    """Yield each frame. A file that cannot be read joins `errors`, and the others go on."""
    recipes = Recipes([[source] for source in sources], arguments, arguments.dtype or "uint16")
    for source in sources:
        try:
            with closing(numbered_frames([source], recipes.of)) as reads:
                yield from (Pair(*read, recipes.of(*read)) for read in reads)
        except FileError as error:
            if arguments.diff:  # the frames that follow would be out of step
                raise
            log.error("%s", error)
            errors.append(error)


def _fields(report: Report, cause: Cause | None) -> dict[str, Any]:
    first = None
    if report.first:
        pair, x, y, got, wanted = report.first
        place = {"file": str(pair.source.path), "frame": pair.number + 1, "x": x, "y": y}
        first = {**place, "got": got, "wanted": wanted}
    return {
        "pixels": report.pixels,
        "frames": report.frames,
        "mismatched": report.mismatched,
        "max_error": report.max_error,
        "first": first,
        "cause": cause and cause.name,
        "strength": report.strength,
        "own_units": report.own_units,
    }


def _summary(report: Report, how: dict[str, str]) -> str:
    notes = [f"{name} {value}" for name, value in how.items()]
    notes += ["in the 8-bit source's own units"] * report.own_units
    counted = f"{report.pixels} pixels, largest error {report.max_error:g} ({', '.join(notes)})"
    if not report.first:
        return f"match: {counted}"
    first = "{file}, frame {frame}, x={x} y={y}: got {got:.8g}, wanted {wanted:.8g}".format(
        **_fields(report, None)["first"]
    )
    return f"differs: {report.mismatched} of {counted}; first in {printable(first)}"


def _finite(value: Any) -> Any:
    """Replace NaN by null and infinity by the largest float, since JSON has neither."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, float):
        return (
            None if math.isnan(value) else min(max(value, -sys.float_info.max), sys.float_info.max)
        )
    return value


def _diff_target(
    arguments: Arguments, sources: list[Source], references: list[Source], protected: set[Path]
) -> Target:
    destination = planning.Destination.parse(arguments.diff or "")
    job, *more = planning.plan(sources, destination)
    if destination.is_folder or more or job.is_series or job.format.writer.lossy:
        raise InputError(
            f"{arguments.diff}: --diff needs one file that holds every error, such as a TIFF"
        )
    replacing.check([job], protected, arguments.overwrite)
    for line in planning.losses([job]):
        log.warning("%s", line)
    floats = arguments.dtype == "float32" or (
        not arguments.dtype and "float32" in map(compared_type, references)
    )
    dtype = "float32" if floats and job.format.writer.floats else "uint16"
    return job.target("", sources[0], dtype)._replace(record=f"{record({})} # absolute errors")
