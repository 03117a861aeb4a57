"""Sources as volumes: their depth axis, their voxel, and single frames joined into one."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from sobelgl.core.axes import depth_axis
from sobelgl.core.errors import InputError
from sobelgl.files.geometry import depth_of
from sobelgl.files.keeping import stacked
from sobelgl.files.normalise import Stored
from sobelgl.files.source import FileError, Source
from sobelgl.filter.passes import CUBIC, Spacing


def voxel(source: Source, given: Spacing | None = None) -> Spacing:
    """Return the voxel's sides: as given, or else as the file has them, with cubic for the unknown.

    Raises InputError if the source has no depth axis, or no one voxel.
    """
    whole = source.parent or source
    if whole.not_slices:
        raise InputError(f"it cannot be a volume: {whole.not_slices}")
    depth_axis(depth_letters(whole))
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


def depth_letters(source: Source) -> str:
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
        return slices[index].opener()(0)

    paths = tuple(each.path for each in slices)
    described = stacked(slices, as_slices=True)
    return replace(described, files=paths, frame_files=paths, opener=lambda: read, slices=slices)
