"""`--headless` and the options that imply it."""

import json
import logging
import math
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sobelgl.batch import numbered_frames
from sobelgl.batch.recipes import Recipes
from sobelgl.batch.record import record, recorded_words
from sobelgl.check.causes import Cause, explain
from sobelgl.check.checker import Checker, Report
from sobelgl.check.pairing import Pair, Pairs, compared_type, same_frames
from sobelgl.cli.arguments import DIFFERS, DONE, STOPPED, Arguments
from sobelgl.cli.parser import with_recorded
from sobelgl.cli.terminal import rate
from sobelgl.core.errors import Cleanup, InputError, printable
from sobelgl.engines import open_engine
from sobelgl.files import planning, replacing
from sobelgl.files.finding import Search
from sobelgl.files.formats import BY_SUFFIX
from sobelgl.files.reading import Reading
from sobelgl.files.selecting import of_frames
from sobelgl.files.source import FileError, Source
from sobelgl.files.write import Target, Transaction, encode_bands
from sobelgl.filter.passes import WHITE

log = logging.getLogger(__name__)


def run(
    arguments: Arguments,
    sources: list[Source],
    errors: list[FileError],
    references: list[Source],
    protected: set[Path],
) -> int:
    """Check every frame, print the outcome, and return the exit status."""
    references, errors = _selected_alike(references, sources, arguments), list(errors)
    diff = _diff_target(arguments, sources, references, protected) if arguments.diff else None
    report, seconds = Report(arguments.tolerance, arguments.ignore_border), 0.0
    pairs: Iterable[Pair]
    if references:
        pairs = Pairs(sources, {each: completed(arguments, each).options for each in references})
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
            rows = differences()
            if diff.dtype == "uint16":
                rows = (np.minimum(np.ceil(each, dtype=float), WHITE) for each in rows)
            with Transaction(arguments.overwrite) as transaction:
                transaction.write(diff, encode_bands(diff, rows))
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
        timed = {"frames_per_second": (arguments.frames or 0) / seconds} if seconds else {}
        print(json.dumps(_finite({"match": match, **how, **_fields(report, cause), **timed})))
    elif report.pixels:
        if arguments.frames:
            print(rate(arguments.frames, seconds))
        print(_summary(report, how) + why)
    return STOPPED if errors else DONE if match else DIFFERS


def find_reference(arguments: Arguments, select: bool = False) -> Search:
    """Find the reference's images, or raise FileError.

    Beside raw inputs, a reference in no known format is taken to be raw too.
    """
    assert arguments.reference
    paths = [arguments.reference]
    reading = Reading(arguments.reference_raw, arguments.select if select else ())
    found = Search(paths, reading, results=True)
    unknown = not reading.raw and paths[0].suffix.lower() not in BY_SUFFIX
    if found.errors and arguments.raw and unknown:
        found = Search(paths, reading._replace(raw=arguments.raw))
    if found.errors:
        raise found.errors[0]
    return found


def _selected_alike(
    references: list[Source], sources: list[Source], arguments: Arguments
) -> list[Source]:
    """Return the reference's frames in the inputs' order, and only those that `--select` picks."""
    references = [
        replace(each, numbers=each.input_order, parent=each) if each.input_order else each
        for each in references
    ]
    if not references or "select" not in arguments.given or same_frames(sources, references):
        return references
    wholes = [source.parent or source for source in sources]
    if not same_frames(wholes, references):  # it may pick among files, or from a selection
        with suppress(FileError):
            return find_reference(arguments, select=True).sources
        return references
    # The reference is for the whole stacks. It need not name their axes.
    numbers, found, start = list[int](), [], 0
    for source, whole in zip(sources, wholes, strict=True):
        numbers += (start + number for number in source.numbers)
        start += whole.frames
    for reference in reversed(references):
        start -= reference.frames
        first = bisect_left(numbers, start)
        if picked := [number - start for number in numbers[first:]]:
            reading = Reading(select=arguments.select)
            found.append(replace(of_frames(reference, picked), reading=reading))
        del numbers[first:]
    return found[::-1]


def completed(arguments: Arguments, reference: Source) -> Arguments:
    """Fill in the arguments that were left out from the reference's record."""
    try:
        return with_recorded(arguments, recorded_words(reference.record))
    except ValueError as error:
        cause = f"its record of options cannot be used ({error}); a later sobelgl may read it"
        raise FileError(reference.path, cause) from None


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
        largest = sys.float_info.max
        return None if math.isnan(value) else min(max(value, -largest), largest)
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
