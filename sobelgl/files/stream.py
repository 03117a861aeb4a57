"""Frames in order, read a few ahead on threads, in bounded memory."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from math import prod
from operator import call

from sobelgl.core.axes import slices_around
from sobelgl.core.threads import WORKERS, in_order, locked_cache
from sobelgl.engines.frame import Frame, slab_around
from sobelgl.files.source import Source
from sobelgl.files.volumes import depth_letters

# About how many pixels are being read and filtered at one time.
PIXELS_IN_FLIGHT = max(1 << 25, WORKERS << 23)
PIXELS_PER_THREAD = 1 << 14  # on smaller frames, more threads would only wait for the GIL
KEPT_PIXELS = 1 << 28  # the most pixels kept for a volume's other channels and time points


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
        return source, source.reader()(0)

    if not halo and all(source.frames == 1 for source in sources):
        yield from in_order(single, sources, threads_for(sources) if len(sources) > 1 else 0)
        return
    for source in sources:
        reader = slab_reader(source)
        reads = (partial(reader, n, halo(source, n) if halo else 0) for n in range(source.frames))
        with closing(in_order(call, reads, threads_for([source]))) as frames:
            yield from ((source, frame) for frame in frames)


def slab_reader(source: Source) -> Callable[[int, int], Frame]:
    """Return a function that reads a frame, given its index and halo. Any thread may call it.

    The latest slices are kept, so that going through a volume decodes each of them once.
    """
    whole, lock = source.parent or source, threading.Lock()
    read = whole.reader()
    letters = whole.axes if "Z" in whole.axes else depth_letters(whole)
    kept: dict[int, Callable[[int], Frame]] = {}  # the one that was used longest ago first

    def slab(index: int, halo: int) -> Frame:
        number = source.numbers[index] if source.numbers else index
        if not halo:
            return read(number)
        near = slices_around(letters, whole.shape[:-2], number, halo)
        window = 2 * halo + 2 + WORKERS
        room = max(window, min(window * near.step, KEPT_PIXELS // prod(whole.shape[-2:])))
        with lock:
            for each in near:
                kept[each] = kept.pop(each) if each in kept else locked_cache(1, read)
            readers = [partial(kept[each], each) for each in near]
            while len(kept) > room:
                del kept[next(iter(kept))]
        # The furthest first, which no other thread is likely to be reading.
        return slab_around([each() for each in readers[::-1]][::-1], near.index(number))

    return slab
