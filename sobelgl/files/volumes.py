"""Sources as volumes: their voxel, and their slices read with their neighbours."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.core.settings import CUBIC, Spacing
from sobelgl.core.threads import WORKERS
from sobelgl.core.volumes import depth_axis, slices_around
from sobelgl.files.geometry import depth_of
from sobelgl.files.keeping import stacked
from sobelgl.files.normalise import Stored, among
from sobelgl.files.source import FileError, Frame, Source, stateless

KEPT_PIXELS = 1 << 28  # the most that are kept for other channels and time points

SlabReader = Callable[[int, int], Frame]  # from an index and a halo


def voxel(source: Source, given: Spacing | None = None) -> Spacing:
    """Return the voxel's sides: as given, or else as the file has them, with cubic for the unknown.

    Raises InputError if the source has no depth axis, or no one voxel.
    """
    whole = source.parent or source
    if whole.not_slices:
        raise InputError(f"it cannot be a volume: {whole.not_slices}")
    depth_axis(_letters(whole))
    if given:
        return given
    geometry, sides = whole.geometry, CUBIC
    if geometry.resolution:
        x, y = (float(f"{1 / density:.7g}") for density in geometry.resolution)
        sides = float(f"{whole.irregular_step or geometry.spacing or x:.7g}"), y, x
    if whole.irregular_step:
        advice = "{:g},{:g},{:g}".format(*sides) if geometry.resolution else "Z,Y,X"
        raise InputError(
            f"its slices are uneven or tilted; give --spacing {advice} to take them as even"
        )
    return sides


def _letters(source: Source) -> str:
    """Return a letter for each leading axis, of which only its depth can be taken for depth."""
    depth = depth_of(source.axes, source.shape[:-2])
    return "".join("Z" if axis == depth else "I" for axis in range(len(source.axes)))


def joined(sources: list[Source], errors: list[FileError]) -> list[Source]:
    """Join the single frames of each folder into a volume, and return other sources as they are.

    A folder gives no volume if one of its files is among `errors`. One whose frames are not alike
    adds to them.
    """
    folder_of, folders = cache(Path.resolve), defaultdict(list)
    for source in sources:
        folders[folder_of(source.path.parent)].append(source)
    failed = {folder_of(error.path.parent) for error in errors}
    outcomes: dict[Source, Source | None] = {}
    for folder, group in folders.items():
        slices = [each for each in group if each.frames == 1 and not (each.part or each.not_slices)]
        if len(slices) < 2:
            continue
        outcomes |= dict.fromkeys(each for each in group if each.frames == 1)
        kinds = {each: _kind(each) for each in group}
        usual = Counter(kinds[each] for each in slices).most_common(1)[0][0]
        if odd := next((each for each in group if kinds[each] != usual), None):
            cause = f"it holds {kinds[odd]}, but the slices in its folder are {usual}"
            errors.append(FileError(odd.path, f"{cause}, so they make no volume"))
        elif folder not in failed:
            outcomes[slices[0]] = _volume(slices)
    return list(filter(None, (outcomes.get(source, source) for source in sources)))


def _kind(source: Source) -> str:
    """Describe what must be the same in all the slices of a volume."""
    kind = f"{' x '.join(map(str, source.shape))} {source.dtype.name}"
    if source.placement and source.placement.format == "nii":
        normal = np.cross(*source.placement.header.steps.T[:2])
        kind += f" facing {np.round(normal / np.linalg.norm(normal), 1) + 0}"
    return source.not_slices or "a further image of " * bool(source.part) + kind


def _volume(slices: list[Source]) -> Source:
    def read(index: int) -> Stored:
        with slices[index].opener() as read_file:
            return read_file(0)

    paths = tuple(each.path for each in slices)
    described = stacked(slices, as_slices=True)
    return replace(described, files=paths, frame_files=paths, opener=stateless(read), slices=slices)


@contextmanager
def open_slabs(source: Source) -> Iterator[SlabReader]:
    """Yield a function that reads a frame with the slices of its halo. Any thread may call it.

    The latest slices are kept, so that going through a volume decodes each of them once.
    """
    whole, lock = source.parent or source, threading.Lock()
    letters = whole.axes if "Z" in whole.axes else _letters(whole)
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
            slices_around(letters, whole.shape[:-2], number, halo),
            2 * halo + 2 + WORKERS,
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
