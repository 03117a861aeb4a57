"""Frames in order, read a few ahead on threads, in bounded memory."""

from collections.abc import Callable, Generator
from contextlib import closing

from sobelgl.core.threads import WORKERS, in_order
from sobelgl.files.source import Frame, Source
from sobelgl.files.volumes import open_slabs

# About how many are being read and filtered at one time.
PIXELS_IN_FLIGHT = max(1 << 25, WORKERS << 23)
PIXELS_PER_THREAD = 1 << 14  # of a frame: on a small one, more threads only queue for the GIL


def threads_for(sources: list[Source]) -> int:
    """Return how many threads should read these frames, or 0 for the caller's own."""
    pixels = max((s.shape[-2] * s.shape[-1] for s in sources), default=1)
    return min(frames_at_once(pixels), pixels // PIXELS_PER_THREAD)


def frames_at_once(pixels: int) -> int:
    """Return how many frames of this size may be in progress together."""
    return max(1, min(WORKERS, PIXELS_IN_FLIGHT // pixels))


def read_frames(
    sources: list[Source], halo: Callable[[Source, int], int] | None = None
) -> Generator[tuple[Source, Frame], None, None]:
    """Yield every frame in order, while the next few are decoded.

    For volumes, `halo` says how many slices on each side go with a source's frame.
    """

    def single(source: Source) -> tuple[Source, Frame]:
        with source.open() as read:
            return source, read(0)

    if not halo and all(source.frames == 1 for source in sources):
        yield from in_order(single, sources, threads_for(sources) if len(sources) > 1 else 0)
        return
    for source in sources:
        wanted = ((index, halo(source, index) if halo else 0) for index in range(source.frames))
        with (
            open_slabs(source) as read,
            closing(in_order(lambda each: read(*each), wanted, threads_for([source]))) as frames,
        ):
            yield from ((source, frame) for frame in frames)
