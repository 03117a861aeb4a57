"""Gives each frame of a job its recipe: the options, their defaults, and whatever is `auto`."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from math import prod

from sobelgl.auto import SampledStack, choose, sampled_frames
from sobelgl.auto.strength import auto_strength
from sobelgl.core.axes import Channels
from sobelgl.engines.frame import CPU, Engine, Frame
from sobelgl.files.source import FileError, Source, wrap_errors
from sobelgl.files.stream import slab_reader
from sobelgl.files.volumes import voxel
from sobelgl.filter.passes import CUBIC, WHITE
from sobelgl.options import Auto, Options
from sobelgl.picture import Recipe

log = logging.getLogger(__name__)


class Recipes:
    """Measures a source's automatic values when they are first needed. Any thread may ask.

    Each of `groups` is the inputs of one result. Smoothing and threshold are chosen for each
    channel of a group, and an `auto` strength once for all groups. A `picture` gives each input and
    channel its own strength and contrast, as the window does, unless a strength or type was given.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[Source]],
        options: Options,
        dtype: str,
        picture: bool = False,
        engine: Engine = CPU,
    ) -> None:
        self._options, self._engine, self._lock = options, engine, threading.RLock()
        self._groups = {source: group for group in groups for source in group}
        self._chosen: dict[object, list[Recipe]] = {}

        display, plain = options.display, options.strength is None
        self.as_seen = picture and plain and options.dtype is None
        stretched = not display.layers.edges and bool(self.as_seen or (options.contrast and plain))
        self._has_contrast = display.layers.has_both or stretched
        has_strength = not (options.is_mask or stretched)
        self._own_strength = has_strength and self.as_seen
        upright = display.upright or display.rgb or self.as_seen
        self._display = display._replace(dtype=dtype, contrast=None, upright=upright)
        # Wide samples have no natural 16-bit scale, so narrowing them needs a strength.
        narrowed = plain and dtype == "uint16" and not self.as_seen
        wanted = [s for s in self._groups if options.strength == "auto" or (narrowed and s.is_wide)]
        self._strengths = self._shared_strength(wanted) if wanted and has_strength else {}

    def of(self, source: Source, index: int = 0, frame: Frame | None = None) -> Recipe:
        """Return the recipe for a frame. Passing the `frame` itself may save reading it again.

        Raises FileError if the options do not fit the source.
        """
        only = frame if source.frames == 1 and not self._options.volume else None
        recipes = self._once(source, partial(self._with_display, source, only), only)
        return recipes[source.channels.of_frame(index)]

    def _once(self, key: object, make: Callable[[], list[Recipe]], only: object) -> list[Recipe]:
        """Cache recipes. Those of a single frame need no lock, as only its own thread asks."""
        if key not in self._chosen:
            with nullcontext() if only else self._lock:
                if key not in self._chosen:
                    self._chosen[key] = make()
        return self._chosen[key]

    def _with_filter(self, source: Source, only: Frame | None = None) -> list[Recipe]:
        """Return each channel's recipe, with the smoothing and threshold of the source's group."""
        options, group = self._options, self._groups[source]
        with wrap_errors(source.path):
            sides = voxel(source, options.spacing) if options.volume else CUBIC
            recipes = options.recipes(self._display, source.channels.length, sides)
        if not (options.automatic and self._display.layers.edges):
            return recipes
        only = only if len(group) == 1 else None

        def measure() -> list[Recipe]:
            chosen = self._choose(recipes, options.automatic, group, only)
            gain = WHITE if source.dtype.kind == "b" else WHITE // 255
            widened = f", or 1/{gain} of that for sobel(), which does not widen samples to 16 bits"
            for channel, (filter, _) in enumerate(chosen, 1):
                name = f"{group[0].path}: " if len(group) < len(self._groups) else ""
                name += f"channel {channel}: " if len(chosen) > 1 else ""
                if Auto.SMOOTH in options.automatic:
                    log.warning("%sauto smoothing is %s", name, filter.smooth)
                if Auto.THRESHOLD in options.automatic:
                    text = filter.threshold_text + widened * (source.dtype.itemsize == 1)
                    log.warning("%sauto threshold is %s", name, text)
            return chosen

        chosen, spacing = self._once((group[0], len(recipes)), measure, only), recipes[0][0].spacing
        return [Recipe(filter._replace(spacing=spacing), display) for filter, display in chosen]

    def _with_display(self, source: Source, only: Frame | None) -> list[Recipe]:
        """Return each channel's recipe, with the source's strength and contrast too."""
        contrast = (self._options.contrast or source.window) if self._has_contrast else None
        strength = self._strengths.get(source) or self._display.strength
        recipes = [
            each.with_display(strength=strength, contrast=contrast)
            for each in self._with_filter(source, only)
        ]
        automatic = Auto.STRENGTH if self._own_strength else Auto.NOTHING
        if self._has_contrast and not contrast:
            automatic |= Auto.CONTRAST
        recipes = self._choose(recipes, automatic, [source], only) if automatic else recipes
        for _, display in recipes if self._own_strength and len(self._groups) == 1 else ():
            log.warning("auto strength is %s", display.strength)
        return recipes

    def _choose(
        self, recipes: list[Recipe], automatic: Auto, sources: Sequence[Source], only: Frame | None
    ) -> list[Recipe]:
        def read(source: Source, numbers: list[int], halo: int) -> Iterator[Frame]:
            frames = [only] if only else _readable(source, dict.fromkeys(numbers, halo))
            return (frame.on(self._engine) for frame in frames)

        stacks = [SampledStack(s.channels, s.shape[-2:], partial(read, s)) for s in sources]
        return choose(dict(enumerate(recipes)), automatic, stacks)

    def _shared_strength(self, sources: list[Source]) -> dict[Source, float]:
        """Measure one strength across all the channels of these sources."""
        picked = sampled_frames([Channels(source.frames) for source in sources])
        picks = [(sources[which], numbers) for which, numbers in picked]

        def frames() -> Iterator[tuple[Recipe, Frame]]:
            for source, numbers in picks:
                with suppress(FileError):  # it is reported when the file is filtered
                    channels = self._with_filter(source)
                    recipes = {n: channels[source.channels.of_frame(n)] for n in numbers}
                    halos = {n: each.filter.first_pass.z_halo for n, each in recipes.items()}
                    read = (frame.on(self._engine) for frame in _readable(source, halos))
                    yield from zip(recipes.values(), read, strict=False)

        pixels = sum(len(numbers) * prod(source.shape[-2:]) for source, numbers in picks)
        strength = auto_strength(frames(), pixels)
        log.warning("auto strength is %s", strength)
        return dict.fromkeys(sources, strength)


def _readable(source: Source, halos: dict[int, int]) -> Iterator[Frame]:
    """Yield the frames with these numbers and halos. A bad file is reported when it is filtered."""
    with suppress(FileError):
        yield from map(slab_reader(source), halos, halos.values())
