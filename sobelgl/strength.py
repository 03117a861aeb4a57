"""The strength for jobs without a window, and for whole stacks and batches."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sobelgl.engines import Engine
from sobelgl.files.source import FileError, Frame, Source
from sobelgl.settings import Settings
from sobelgl.statistics import auto_strength, sampled_frames

log = logging.getLogger(__name__)


def measure_sources(engine: Engine, sources: Sequence[Source], settings: Settings) -> float | None:
    """The `auto` strength of all these sources together."""
    picks = list(sampled_frames(sources))

    def frames() -> Iterator[Frame]:
        for source, indices in picks:
            # A bad file is reported when its own turn comes.
            with suppress(FileError), source.open() as read:
                yield from map(read, indices)

    pixels = sum(len(indices) * source.shape[-2] * source.shape[-1] for source, indices in picks)
    return auto_strength(engine, frames(), settings, pixels)


def settle(
    engine: Engine, sources: Sequence[Source], settings: Settings, asked: float | str | None
) -> dict[Source, Settings]:
    """Each source's settings. Unasked, strength is 1, but `auto` for floats narrowed to uint16."""
    narrowed = asked is None and settings.dtype == "uint16"
    automatic = [source for source in sources if asked == "auto" or (narrowed and source.floating)]
    chosen = dict.fromkeys(
        sources, settings._replace(strength=asked if isinstance(asked, float) else 1.0)
    )
    if automatic:
        strength = measure_sources(engine, automatic, settings) or 1.0
        log.warning("auto strength is %s", strength)
        chosen |= dict.fromkeys(automatic, settings._replace(strength=strength))
    return chosen
