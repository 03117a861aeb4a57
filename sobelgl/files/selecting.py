"""`--select`: part of a stack, as a source that reads nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.geometry import bounds
from sobelgl.files.reading import Pick
from sobelgl.files.source import Source


def picks_files(sources: list[Source], picks: tuple[Pick, ...]) -> bool:
    """Return whether the selection is among single-frame files, which count as a time series."""
    return (
        len(sources) > 1
        and [pick.axis for pick in picks] in (["frame"], ["t"])
        and all(source.frames == 1 for source in sources)
    )


def picked(pick: Pick, length: int) -> range:
    """Return the indices that a pick chooses. Raises InputError if it is past the end."""
    last = pick.last or pick.first
    if last > length:
        raise InputError(f"--select {pick} is past the end: there is only {pick.axis}=1-{length}")
    return range(pick.first - 1, last)


def selected(source: Source, picks: tuple[Pick, ...]) -> Source:
    """Return part of a source. Raises InputError if it has no such part."""
    lengths, names = source.shape[:-2], source.axis_names
    if picks[0].axis == "frame":
        return of_frames(source, picked(picks[0], source.frames))

    ranges, kept = [range(length) for length in lengths], list(range(len(lengths)))
    for pick in picks:
        if pick.axis not in names:
            known = [*zip(names, lengths, strict=True), ("frame", prod(lengths))]
            choices = ", ".join(f"{name}=1-{length}" for name, length in known if name)
            raise InputError(f"it has no axis {pick.axis}; --select can choose from {choices}")
        axis = names.index(pick.axis)
        ranges[axis] = picked(pick, lengths[axis])
        if pick.last is None:
            kept.remove(axis)

    return _part(source, np.ravel_multi_index(np.ix_(*ranges), lengths).ravel().tolist(), kept)


def of_frames(source: Source, numbers: Sequence[int]) -> Source:
    """Return some of a source's frames in a row. It keeps its name if they lie along one axis."""
    parts = bounds(numbers, source.shape[:-2])
    crossed = [axis for axis, part in enumerate(parts) if len(part) > 1]
    if len(crossed) < 2 and prod(map(len, parts)) == len(numbers):
        return _part(source, numbers, crossed)
    part = _part(source, numbers, [])
    unnamed = all(source.axes[axis] == "Q" for axis in crossed)
    # A placement that still holds has a box of whole axes, and NIfTI writes those.
    geometry = part.geometry._replace(spacing=None, interval=None)
    return replace(
        part,
        shape=(len(numbers), *source.shape[-2:]),
        axes="Q" if unnamed else "I",
        geometry=geometry if part.placement else geometry._replace(clock=None),
        starts=(numbers[0],),
    )


def _part(source: Source, numbers: Sequence[int], kept: list[int]) -> Source:
    """Return the frames with those numbers, as a stack with only the `kept` axes."""
    parts, geometry = bounds(numbers, source.shape[:-2]), source.geometry
    left = "".join(source.axes[axis] for axis in kept)
    if "Z" in source.axes and "Z" not in left:
        geometry = geometry._replace(spacing=None)
    if "T" in source.axes and "T" not in left:
        geometry = geometry._replace(interval=None)
    if "T" in source.axes and (clock := geometry.clock):
        start = clock.start + clock.step * parts[source.axes.index("T")].start
        geometry = geometry._replace(clock=clock._replace(start=start))
    return replace(
        source,
        shape=(*(len(parts[axis]) for axis in kept), *source.shape[-2:]),
        axes=left,
        geometry=geometry,
        placement=source.placement and source.placement.of_frames(numbers),
        numbers=[source.numbers[n] for n in numbers] if source.numbers else numbers,
        parent=source.parent or source,
        starts=tuple(parts[axis].start for axis in kept),
    )
