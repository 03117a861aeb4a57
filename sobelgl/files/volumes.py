"""Sources as volumes: their voxel, and their slices read with their neighbours."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from math import prod

from sobelgl.core.errors import InputError
from sobelgl.core.settings import CUBIC, Spacing
from sobelgl.core.threads import CORES
from sobelgl.core.volumes import depth_axis, slices_around
from sobelgl.files.normalise import Stored, among
from sobelgl.files.source import Frame, Source, stateless

KEPT_PIXELS = 1 << 28  # the most that are kept for other channels and time points

SlabReader = Callable[[int, int], Frame]  # from an index and a halo


def voxel(source: Source, given: Spacing | None = None) -> Spacing:
    """Return the voxel's sides: as given, or else as the file has them, with cubic for the unknown.

    Raises InputError if the source has no depth axis, or no one voxel.
    """
    whole = source.parent or source
    depth_axis(whole.axes)
    if whole.irregular and not given:
        raise InputError(
            "its slices are uneven or tilted; give --spacing Z,Y,X to take them as even"
        )
    if given or not whole.geometry.resolution:
        return given or CUBIC
    x, y = (float(f"{1 / density:.7g}") for density in whole.geometry.resolution)
    return float(f"{whole.geometry.spacing or x:.7g}"), y, x


def joined(sources: list[Source]) -> list[Source]:
    """Return files of single, like frames as the slices of one source, and others as they are."""
    first = sources[0]
    alike = all(
        (each.shape, each.dtype, each.part) == (first.shape, first.dtype, 0) for each in sources
    )
    if not (alike and first.frames == 1 < len(sources)):
        return sources

    def read(index: int) -> Stored:
        with sources[index].opener() as read_file:
            return read_file(0)

    paths = tuple(each.path for each in sources)
    shape, opener = (len(sources), *first.shape), stateless(read)
    return [
        replace(
            first,
            files=paths,
            frame_files=paths,
            shape=shape,
            opener=opener,
            axes="Z",
            placement=None,
        )
    ]


@contextmanager
def open_slabs(source: Source) -> Iterator[SlabReader]:
    """Yield a function that reads a frame with the slices of its halo. Any thread may call it.

    The latest slices are kept, so that going through a volume decodes each of them once.
    """
    whole, lock = source.parent or source, threading.Lock()
    kept: dict[int, Callable[[], Frame]] = {}  # the one that was used longest ago first

    def once(number: int) -> Callable[[], Frame]:
        reading, frame = threading.Lock(), cache(lambda: read(number))

        def result() -> Frame:
            with reading:
                return frame()

        return result

    def slab(index: int, halo: int) -> Frame:
        number = source.numbers[index] if source.numbers else index
        if not halo:
            return read(number)
        near, window = (
            slices_around(whole.axes, whole.shape[:-2], number, halo),
            2 * halo + 2 + CORES,
        )
        room = max(window, min(window * near.step, KEPT_PIXELS // prod(whole.shape[-2:])))
        with lock:
            for each in near:
                kept[each] = kept.pop(each) if each in kept else once(each)
            readers = [kept[each] for each in near]
            while len(kept) > room:
                del kept[next(iter(kept))]
        # The furthest first, which no other thread is likely to be reading.
        return among([each() for each in readers[::-1]][::-1], near.index(number))

    with whole.open() as read:
        yield slab
