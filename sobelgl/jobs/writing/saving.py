"""Saves one result from settings that are already chosen, and gives the equivalent command."""

import logging
from dataclasses import replace
from pathlib import Path
from threading import Event

from sobelgl.core.settings import Settings
from sobelgl.engines import Engine
from sobelgl.files.planning import Destination, losses, plan
from sobelgl.files.reading import Pick
from sobelgl.files.selecting import selected
from sobelgl.files.source import Source
from sobelgl.jobs.recipe import Recipe
from sobelgl.jobs.writing.batch import Batch
from sobelgl.jobs.writing.record import command, shared_options

log = logging.getLogger(__name__)


def save_data(
    engine: Engine, source: Source, channels: list[Settings], path: Path, stop: Event | None = None
) -> str:
    """Write every frame to a new TIFF, with its channel's settings, and return the command.

    Raises FileError if that fails.
    """
    recipes = [Recipe(each._replace(dtype="uint8") if each.is_mask else each) for each in channels]
    return _save(engine, source, recipes, path, stop)


def save_picture(
    engine: Engine,
    source: Source,
    index: int,
    recipe: Recipe,
    path: Path,
    stop: Event | None = None,
) -> str:
    """Write one frame as the window shows it to a new picture, and return the command.

    Raises FileError if that fails.
    """
    recipe = recipe._replace(colours=recipe.colours or "grey", upright=True)
    if not recipe.settings.layers.image:
        recipe = recipe._replace(contrast=None)
    if source.frames > 1:
        number = source.numbers[index] if source.numbers else index
        source = replace(
            selected(source, (Pick("frame", index + 1),)),
            reading=source.reading._replace(select=(Pick("frame", number + 1),)),
        )
    return _save(engine, source, [recipe], path, stop)


def _save(
    engine: Engine, source: Source, recipes: list[Recipe], path: Path, stop: Event | None
) -> str:
    def recipe_of(_: Source, index: int, __: object) -> Recipe:
        return recipes[source.channels.of_frame(index)]

    source = replace(source, reading=source.reading._replace(volume=recipes[0].settings.is_volume))
    jobs = plan([source], Destination.parse(str(path)))
    if errors := list(Batch(engine, recipe_of, False, stop).run(jobs)):
        raise errors[0]
    for line in () if recipes[0].colours else losses(jobs):  # once, for the data
        log.warning("%s", line)
    return command(source, shared_options([source], recipe_of), path)
