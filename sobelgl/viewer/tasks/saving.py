"""Ctrl+S: the data and the picture that `-o` would write, under a name not yet taken."""

import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from sobelgl.batch import Batch
from sobelgl.batch.record import command, shared_options
from sobelgl.core.errors import one_line, printable
from sobelgl.core.resources import ASSETS
from sobelgl.engines.frame import Engine
from sobelgl.files.finding import numbered
from sobelgl.files.planning import Destination, losses, plan
from sobelgl.files.reading import Pick
from sobelgl.files.selecting import selected
from sobelgl.files.source import Source
from sobelgl.picture import Display, Recipe
from sobelgl.viewer.feeds import Stack
from sobelgl.viewer.state import Command, State, camera
from sobelgl.viewer.tasks import Workers

log = logging.getLogger(__name__)


class Saver:
    """Saves on a worker, in turn, and prints the command that would make each pair of files."""

    def __init__(self, engine: Engine, workers: Workers) -> None:
        self._engine, self._workers = engine, workers
        self._jobs: list[Future[str]] = []
        self._abandoned = threading.Event()
        self.unsaved: dict[Path, str] = {}  # the reason, for each source whose last save failed

    def abandon(self) -> None:
        """Stop the saves. Otherwise, closing the window waits for them."""
        self._abandoned.set()

    def update(self, state: State, stack: Stack) -> State:
        """Queue a save if one was requested, and report the results once all have finished."""
        if Command.SAVE in state.requests:
            save = partial(self._save, state, stack)
            self._jobs.append(self._workers.start(save, stack, queued=True))
            return state._replace(message="Saving...")
        if self._jobs and self._jobs[-1].done():
            results, self._jobs = [job.result() for job in self._jobs], []
            failures = [result for result in results if result in self.unsaved.values()]
            return state._replace(message="\n".join(failures or results[-1:]))
        return state

    def _save(self, state: State, stack: Stack) -> str:
        source = stack.source(state.position)
        seen = state.recipe.with_display(divider=camera.image_divider(state))
        if not seen.display.layers.image:
            seen = seen.with_display(contrast=None)
        # Each channel has its own smoothing and threshold, and all have the strength on screen.
        view = "mask" if seen.display.layers.mask else "edges"
        data = Display(view, seen.display.strength, state.display.dtype)
        try:
            tif, png = _free_names(source)
            commands = (
                self._write(source, [Recipe(each.filter, data) for each in state.tunings], tif),
                self._write(_one_frame(source, state.axes.number(state.position)), [seen], png),
            )
        except Exception as error:  # of any kind, as the loop may have ended and cannot raise it
            self.unsaved[source.path] = failure = f"Cannot save: {one_line(error)}"
            log.error("cannot save: %s", one_line(error))
            return failure
        self.unsaved.pop(source.path, None)
        if stack.live:  # no command can read a program's array
            return f"Saved {tif} and {png.name}"
        with suppress(OSError):  # a closed terminal does not close the window
            print(printable(" && ".join(commands)), flush=True)
        return f"Saved {tif} and {png.name}, as would:\n" + " &&\n".join(commands)

    def _write(self, source: Source, recipes: list[Recipe], path: Path) -> str:
        """Write a new file with a recipe for each channel, and return the equivalent command."""

        def recipe_of(_: Source, index: int, __: object) -> Recipe:
            return recipes[source.channels.of_frame(index)]

        volume = bool(recipes[0].filter.spacing)
        source = replace(source, reading=source.reading._replace(volume=volume))
        jobs = plan([source], Destination.parse(str(path)))
        if errors := list(Batch(self._engine, recipe_of, False, self._abandoned).run(jobs)):
            raise errors[0]
        for line in () if recipes[0].display.rgb else losses(jobs):  # once, for the data
            log.warning("%s", line)
        return command(source, shared_options([source], recipe_of), path)


def _one_frame(source: Source, index: int) -> Source:
    """Return a frame of a stack, with the `--select` that picks it from the whole file."""
    if source.frames == 1:
        return source
    number = source.numbers[index] if source.numbers else index
    reading = source.reading._replace(select=(Pick("frame", number + 1),))
    return replace(selected(source, (Pick("frame", index + 1),)), reading=reading)


def _free_names(source: Source) -> tuple[Path, Path]:
    folder = Path() if source.path.resolve().parent == ASSETS else source.path.parent
    stems = (numbered(f"{source.name}_sobel", n) for n in count())
    pairs = ((folder / f"{stem}.tif", folder / f"{stem}.png") for stem in stems)
    return next(pair for pair in pairs if not any(p.exists() or p.is_symlink() for p in pair))
