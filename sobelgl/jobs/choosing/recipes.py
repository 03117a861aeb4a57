"""Gives each frame of a job its recipe: the options, their defaults, and whatever is `auto`."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from math import prod

from sobelgl.core.channels import Channels, sampled_frames
from sobelgl.core.measures import VIEWS
from sobelgl.core.options import Auto, Options
from sobelgl.core.settings import CUBIC, Settings
from sobelgl.core.volumes import Pixels
from sobelgl.engines import Loaded, LoadedFrame, on_host
from sobelgl.files.source import FileError, Frame, Source, wrap_errors
from sobelgl.files.volumes import open_slabs, voxel
from sobelgl.jobs.choosing import Choice, resolve
from sobelgl.jobs.choosing.strength import auto_strength
from sobelgl.jobs.colours import loaded_colour
from sobelgl.jobs.recipe import Recipe

log = logging.getLogger(__name__)

Stack = Sequence[Source]  # the inputs that go into one result


class Recipes:
    """Measures each value when it is first needed. Any thread may ask.

    Smoothing and threshold are chosen for each channel of a stack, and an `auto` strength once for
    all stacks. A `picture` gives each input and channel its own strength and contrast, as the
    window does, unless a strength or a type was given.
    """

    def __init__(
        self,
        stacks: Sequence[Stack],
        options: Options,
        dtype: str,
        picture: bool = False,
        load: Callable[[Pixels], Loaded] = on_host,
    ) -> None:
        self._options, self._dtype, self._load = options, dtype, load
        self._lock = threading.RLock()
        self._stacks = {source: stack for stack in stacks for source in stack}
        self._filters: dict[tuple[Source, int], Settings] = {}  # by first source and channel
        self._recipes: dict[tuple[Source, int], Recipe] = {}  # by source and channel

        view, plain = VIEWS[options.view], options.strength is None
        self.as_seen = picture and plain and options.dtype is None
        stretched = not view.edges and bool(self.as_seen or (options.contrast and plain))
        self._has_contrast = view.has_both or stretched
        has_strength = not (options.kind.is_mask or stretched)
        self._own_strength = has_strength and self.as_seen
        # Wide samples have no natural 16-bit scale, so narrowing them needs a strength.
        narrowed = plain and dtype == "uint16" and not self.as_seen
        automatic = [
            source
            for source in self._stacks
            if has_strength and (options.strength == "auto" or (narrowed and source.is_wide))
        ]
        self._strengths = dict.fromkeys(
            automatic, self._batch_strength(automatic) if automatic else 1.0
        )

    def of(self, source: Source, index: int = 0, frame: Frame | None = None) -> Recipe:
        """Return the recipe for a frame. Passing the `frame` itself may save reading it again.

        Raises FileError if the options do not fit the source.
        """
        channel = source.channels.of_frame(index)
        only = frame if source.frames == 1 and not self._options.volume else None
        if (source, channel) not in self._recipes:
            settings = self._filter(source, channel, only)
            with nullcontext() if only else self._lock:
                if (source, channel) not in self._recipes:
                    self._recipes[source, channel] = self._recipe(source, channel, settings, only)
        return self._recipes[source, channel]

    def _filter(self, source: Source, channel: int, only: Frame | None = None) -> Settings:
        """Return the settings with the smoothing and threshold of a channel of the stack."""
        stack, channels = self._stacks[source], source.channels.length
        with wrap_errors(source.path):
            sides = voxel(source, self._options.spacing) if self._options.volume else CUBIC
            settings = self._options.settings(self._dtype, channel, channels, sides)
        automatic, key = self._options.automatic, (stack[0], channel)
        if settings.is_image or not automatic:
            return settings
        only = only if len(stack) == 1 else None
        with nullcontext() if only else self._lock:
            if key not in self._filters:
                found = self._resolve(settings, automatic, stack, channel, only).settings
                self._filters[key] = found
                name = f"{stack[0].path}: " if len(stack) < len(self._stacks) else ""
                name += f"channel {channel + 1}: " if channels > 1 else ""
                if Auto.SMOOTH in automatic:
                    log.warning("%sauto smoothing is %s", name, found.smooth)
                if Auto.THRESHOLD in automatic:
                    log.warning("%sauto threshold is %s", name, found.threshold_text)
        return self._filters[key]._replace(spacing=settings.spacing)

    def _recipe(
        self, source: Source, channel: int, settings: Settings, only: Frame | None
    ) -> Recipe:
        options, automatic = self._options, Auto.NOTHING
        contrast = (options.contrast or source.window) if self._has_contrast else None
        if self._own_strength:
            automatic |= Auto.STRENGTH
        if self._has_contrast and not contrast:
            automatic |= Auto.CONTRAST
        settings = settings._replace(strength=self._strengths.get(source) or settings.strength)
        settings, measured = self._resolve(settings, automatic, [source], channel, only)
        if self._own_strength and len(self._stacks) == 1:
            log.warning("auto strength is %s", settings.strength)
        colours = (options.colours or "grey") if options.coloured else None
        upright = options.upright or options.coloured or self.as_seen
        return Recipe(settings, colours, contrast or measured, options.divider, upright)

    def _resolve(
        self, settings: Settings, automatic: Auto, stack: Stack, channel: int, only: Frame | None
    ) -> Choice:
        if not automatic:
            return Choice(settings)
        picks = _picks(stack, [source.channels for source in stack], channel)

        def frames(halo: int) -> Iterator[LoadedFrame]:
            read = [only] if only else (frame for *_, frame in _read(picks, lambda *_: halo))
            return map(self._loaded, read)

        return resolve(settings, automatic, frames, _pixels(picks))

    def _loaded(self, frame: Frame) -> LoadedFrame:
        colour = loaded_colour(frame) if self._options.coloured else None
        return LoadedFrame(
            self._load(frame.pixels), frame.offset, frame.scale, frame.intercept, colour
        )

    def _batch_strength(self, sources: list[Source]) -> float:
        picks = _picks(sources, [Channels(source.frames) for source in sources], 0)

        def settings(source: Source, index: int) -> Settings:
            return self._filter(source, source.channels.of_frame(index))

        read = _read(picks, lambda *at: settings(*at).z_halo)
        frames = ((self._loaded(frame), settings(s, index)) for s, index, frame in read)
        strength = auto_strength(frames, _pixels(picks))
        log.warning("auto strength is %s", strength)
        return strength


Picks = list[tuple[Source, list[int]]]


def _picks(sources: Stack, channels: list[Channels], channel: int) -> Picks:
    return [(sources[which], indices) for which, indices in sampled_frames(channels, channel)]


def _pixels(picks: Picks) -> int:
    return sum(len(indices) * prod(source.shape[-2:]) for source, indices in picks)


def _read(picks: Picks, halo: Callable[[Source, int], int]) -> Iterator[tuple[Source, int, Frame]]:
    for source, indices in picks:
        # A bad file is reported when it is filtered.
        with suppress(FileError), open_slabs(source) as read:
            yield from ((source, index, read(index, halo(source, index))) for index in indices)
