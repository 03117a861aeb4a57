"""`--reference`: its files, and the options that they record."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

from sobelgl.cli.arguments import Arguments
from sobelgl.cli.parser import with_recorded
from sobelgl.files.finding import Search
from sobelgl.files.formats import BY_SUFFIX
from sobelgl.files.reading import Reading
from sobelgl.files.selecting import of_frames
from sobelgl.files.source import FileError, Source
from sobelgl.jobs.checking.pairing import same_frames
from sobelgl.jobs.writing.record import recorded_words


def find(arguments: Arguments, select: bool = False) -> Search:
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


def selected_alike(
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
            return find(arguments, select=True).sources
        return references
    # The reference is for the whole stacks. It need not name their axes.
    numbers, found, start = list[int](), [], 0
    for source, whole in zip(sources, wholes, strict=True):
        numbers += (start + number for number in source.numbers)
        start += whole.frames
    for reference in reversed(references):
        start -= reference.frames
        first = bisect_left(numbers, start)
        if own := [number - start for number in numbers[first:]]:
            found.append(
                replace(of_frames(reference, own), reading=Reading(select=arguments.select))
            )
        del numbers[first:]
    return found[::-1]


def completed(arguments: Arguments, reference: Source) -> Arguments:
    """Fill in the arguments that were left out from the reference's record."""
    try:
        return with_recorded(arguments, recorded_words(reference.record))
    except ValueError as error:
        cause = f"its record of options cannot be used ({error}); a later sobelgl may read it"
        raise FileError(reference.path, cause) from None
