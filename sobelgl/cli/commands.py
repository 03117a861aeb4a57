"""Finds the inputs, and runs each form of the command. Imports are late, for a quick start."""

import logging
from dataclasses import replace

from sobelgl.cli.arguments import DONE, STOPPED, Arguments
from sobelgl.core.resources import SAMPLE
from sobelgl.files.finding import Search
from sobelgl.files.source import FileError, Source, wrap_errors
from sobelgl.files.volumes import voxel
from sobelgl.filter.passes import Spacing

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> int:
    """Do what the arguments ask, and return the exit status."""
    references, protected = [], set()
    if arguments.reference:
        from sobelgl.cli import check

        found = check.find_reference(arguments)
        references, protected = found.sources, found.files
        recorded = check.completed(arguments, references[0])
        arguments = replace(arguments, spacing=recorded.spacing, **recorded.reading._asdict())
    inputs = Search(arguments.images or [SAMPLE], arguments.reading)
    sources, errors, protected = inputs.sources, inputs.errors, protected | inputs.files
    if arguments.volume:
        sources = _volumes(sources, arguments.spacing, errors)
    for error in errors:
        log.error("%s", error)
    if not sources:
        return STOPPED
    if not (arguments.headless or arguments.output or arguments.sharpness):
        from sobelgl.cli import window

        return window.run(arguments, sources, errors)

    status = STOPPED if errors else DONE
    if arguments.headless:
        from sobelgl.cli import check

        status = max(status, check.run(arguments, sources, errors, references, protected))
    if arguments.output:
        from sobelgl.cli import write

        status = max(status, write.run(arguments, sources, errors, protected))
    if arguments.sharpness:
        from sobelgl.cli import sharpness

        status = max(status, sharpness.run(arguments, sources))
    return status


def _volumes(sources: list[Source], given: Spacing | None, errors: list[FileError]) -> list[Source]:
    """Return the sources that are volumes, and print their voxels. The others join `errors`."""
    voxels = {}
    for source in sources:
        try:
            with wrap_errors(source.path):
                voxels[source] = voxel(source, given)
        except FileError as error:
            errors.append(error)
    for sides, source in () if given else {sides: s for s, sides in voxels.items()}.items():
        geometry = (source.parent or source).geometry
        known = geometry.resolution and geometry.spacing
        origin = geometry.unit or "units" if known else "(assumed; --spacing gives another)"
        message = "%s: the spacing along z, y and x is %g, %g, %g %s"
        log.warning(message, source.path, *sides, origin)
    return list(voxels)
