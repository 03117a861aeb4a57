"""Ctrl+S: the data and the picture that `-o` would write, under a name not yet taken."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from pathlib import Path

from sobelgl.core.errors import InputError
from sobelgl.core.resources import ASSETS
from sobelgl.engines import Engine
from sobelgl.files.finding import numbered
from sobelgl.files.source import Source
from sobelgl.jobs.recipe import Recipe
from sobelgl.jobs.writing.saving import save_data, save_picture
from sobelgl.viewer.feeds import Stack
from sobelgl.viewer.state import Command, State, camera
from sobelgl.viewer.workers import Workers


class Saver:
    """Saves on a worker. `report` is given the command that would make each pair of files."""

    def __init__(
        self, engine: Engine, workers: Workers, dtype: str, report: Callable[[str], object]
    ) -> None:
        self._engine, self._workers, self._dtype, self._report = engine, workers, dtype, report
        self._job: Future[str] | None = None
        self._abandoned = threading.Event()

    def abandon(self) -> None:
        """Stop a save in progress. Otherwise, closing the window waits for it."""
        self._abandoned.set()

    def update(self, state: State, stack: Stack) -> State:
        """Start a save if one was requested, and report one that has finished."""
        if self._job and self._job.done():
            state, self._job = state._replace(message=self._job.result()), None
        if Command.SAVE not in state.requests:
            return state
        self._job = self._job or self._workers.start(partial(self._save, state, stack), stack)
        return state._replace(message="Saving...")

    def _save(self, state: State, stack: Stack) -> str:
        source = stack.source(state.position)
        number = state.axes.number(state.position) if source.frames > 1 else 0
        seen, view = state.settings, "mask" if state.layers.mask else "edges"
        # Each channel has its own smoothing and threshold, and all have the strength on screen.
        data = [
            state.settings_of(tuning)._replace(view=view, dtype=self._dtype, strength=seen.strength)
            for tuning in state.tunings
        ]
        recipe = Recipe(seen, state.colours, state.tuning.contrast, camera.image_divider(state))
        try:
            tif, png = _free_names(source)
            commands = (
                save_data(self._engine, source, data, tif, self._abandoned),
                save_picture(self._engine, source, number, recipe, png, self._abandoned),
            )
        except (InputError, OSError) as error:
            return f"Cannot save: {error}"
        if stack.live:  # no command can read a program's array
            return f"Saved {tif} and {png.name}"
        self._report(" && ".join(commands))
        return f"Saved {tif} and {png.name}, as would:\n" + " &&\n".join(commands)


def _free_names(source: Source) -> tuple[Path, Path]:
    folder = Path() if source.path.resolve().parent == ASSETS else source.path.parent
    stems = (numbered(f"{source.name}_sobel", n) for n in count())
    pairs = ((folder / f"{stem}.tif", folder / f"{stem}.png") for stem in stems)
    return next(pair for pair in pairs if not any(p.exists() or p.is_symlink() for p in pair))
