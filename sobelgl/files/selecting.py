"""`--select`: part of a stack, as a source that reads nothing else."""

from dataclasses import replace
from math import prod

import numpy as np

from sobelgl.core.errors import InputError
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
    axes, lengths, names = source.axes, source.shape[:-2], source.axis_names
    if picks[0].axis == "frame":
        axes, lengths, names = axes if len(axes) == 1 else "Q", (source.frames,), ["frame"]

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

    left, geometry = "".join(axes[axis] for axis in kept), source.geometry
    if "Z" in source.axes and "Z" not in left:
        geometry = geometry._replace(spacing=None)
    if "T" in source.axes and "T" not in left:
        geometry = geometry._replace(interval=None)
    numbers = np.ravel_multi_index(np.ix_(*ranges), lengths).ravel().tolist()
    return replace(
        source,
        shape=(*(len(ranges[axis]) for axis in kept), *source.shape[-2:]),
        axes=left,
        geometry=geometry,
        placement=source.placement and source.placement.of_frames(numbers),
        numbers=[source.numbers[n] for n in numbers] if source.numbers else numbers,
        parent=source.parent or source,
        starts=tuple(ranges[axis].start for axis in kept),
    )
