"""Pairs each frame of the inputs with its reference, in the same units and type."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sobelgl.batch import numbered_frames
from sobelgl.batch.recipes import Recipes
from sobelgl.core.errors import InputError
from sobelgl.core.samples import luma
from sobelgl.engines.frame import Frame
from sobelgl.files.source import Source
from sobelgl.files.stream import read_frames
from sobelgl.filter.passes import Region
from sobelgl.options import Options
from sobelgl.picture import Recipe
from sobelgl.picture.render import render

WIDENING = 257  # 8-bit samples are multiplied by this as they are read
COMPARED_PIXELS = 1 << 17  # pixels compared at a time, so that the temporaries stay in the cache


class Expected(NamedTuple):
    """A frame of the reference."""

    frame: Frame
    dtype: np.dtype  # as stored
    whole_numbers: bool  # whether our values are truncated to be compared with it

    @property
    def gain(self) -> int:
        """257 if the reference is 8-bit and so was widened as it was read, else 1."""
        return round(1 / self.frame.scale)

    def values(self, region: Region) -> np.ndarray:
        """Return a region's values as read, so widened if they are 8-bit."""
        values = self.frame.samples[region.rows, region.columns] + np.float64(self.frame.offset)
        return values if self.dtype.kind == "f" else np.nan_to_num(values)  # ours are 0 there too


class Pair(NamedTuple):
    """A frame and its reference. Without `theirs`, that is the NumPy definition."""

    source: Source
    number: int
    frame: Frame
    recipe: Recipe
    theirs: Expected | None = None
    own_units: bool = False

    @property
    def has_own_units(self) -> bool:
        """Whether the source is 8-bit, so that another filter may not have widened it."""
        display = self.recipe.display
        plain = not (display.rgb or display.contrast or self.recipe.is_mask)
        return plain and self.frame.scale != 1

    def in_own_units(self) -> "Pair":
        """Return the pair with the source's widening undone."""
        frame, (filter, display) = self.frame, self.recipe
        slab = [np.divide(s, WIDENING, dtype=np.float32) for s in frame.slab or [frame.samples]]
        frame = replace(frame, samples=slab[frame.centre], slab=slab, colour=None)
        frame.offset, frame.scale = frame.offset / WIDENING, 1.0
        recipe = Recipe(filter._replace(threshold=filter.threshold / WIDENING), display)
        return self._replace(frame=frame, recipe=recipe, own_units=True)

    def comparable(self, ours: np.ndarray) -> np.ndarray:
        """Convert our result to what would be read if it were stored as the reference is."""
        theirs = self.theirs
        if theirs is None:
            return ours
        if self.recipe.display.rgb:
            return luma(ours)
        if theirs.whole_numbers and ours.dtype.kind == "f":
            ours = np.trunc(np.nan_to_num(ours))
            ours = ours if theirs.dtype.kind == "i" else np.abs(ours)
        if theirs.gain > 1 and (self.own_units or self.recipe.is_mask):
            ours = np.minimum(ours, 255) if ours.dtype.kind == "u" else ours
            return np.multiply(ours, theirs.gain, dtype=np.float64)
        return ours


class Pairs:
    """The pairs of a check. Each iteration reads the frames again."""

    def __init__(self, sources: list[Source], options_for: dict[Source, Options]) -> None:
        """`options_for` has each reference, in order, and the options that hold for it."""
        self._sources, self._options = sources, options_for
        references = list(options_for)
        self._own_units: dict[Source, bool] = {}

        def key(reference: Source) -> tuple[Options, str]:
            options = self._options[reference]
            return options, options.dtype or compared_type(reference)

        overlaps = _overlaps(sources, references)
        # A reference that was made from a whole stack has that stack's values for each channel.
        self._made_from = {
            source: source.parent if source.parent and reference.reading.select else source
            for source, reference in overlaps
        }
        members: dict[tuple[Options, str], dict[Source, None]] = {}
        for source, reference in overlaps:
            members.setdefault(key(reference), {})[self._made_from[source]] = None
        shared = {}
        for (options, dtype), group in members.items():
            groups = [list(group)] if len(references) == 1 else [[each] for each in group]
            shared[options, dtype] = Recipes(groups, options, dtype)
        self._recipes = {reference: shared[key(reference)] for reference in references}
        self._of_source = {source: self._recipes[reference] for source, reference in overlaps}

    def _recipe(self, recipes: Recipes, source: Source, index: int, frame: Frame | None) -> Recipe:
        whole = self._made_from[source]
        return recipes.of(whole, index if whole is source else source.numbers[index], frame)

    def __iter__(self) -> Generator[Pair, None, None]:
        def recipe_of(source: Source, index: int, frame: Frame | None) -> Recipe:
            return self._recipe(self._of_source[source], source, index, frame)

        with (
            closing(numbered_frames(self._sources, recipe_of)) as reads,
            closing(read_frames(list(self._options))) as frames,
        ):
            for read, (reference, frame) in zip(reads, frames, strict=True):
                dtype = np.dtype("uint8" if reference.dtype.kind == "b" else reference.dtype)
                whole = dtype.kind != "f" and not self._options[reference].dtype
                recipe = self._recipe(self._recipes[reference], *read)
                if reference.record:  # a NIfTI result's intercept is not in our pixels
                    frame.offset = 0.0
                if reference.record.startswith("sobelgl 0.3.0 "):
                    recipe = recipe.with_display(dim_highlights=False)
                pair = Pair(*read, recipe, Expected(frame, dtype, whole))
                if pair.has_own_units and not reference.record:
                    if reference not in self._own_units and (own := _looks_own(pair)) is not None:
                        self._own_units[reference] = own
                    pair = pair.in_own_units() if self._own_units.get(reference) else pair
                yield pair


def compared_type(reference: Source) -> str:
    """Return the type to compare in: float32 for a signed or wide reference, else uint16."""
    return "uint16" if reference.dtype.kind in "bu" and not reference.is_wide else "float32"


def _looks_own(pair: Pair) -> bool | None:
    """Return whether the reference is nearer to the source's own units, or None if flat."""
    assert pair.theirs
    if pair.theirs.gain > 1:
        return True
    candidates = pair, pair.in_own_units()
    for band in Region.whole(pair.source.shape).bands(COMPARED_PIXELS):
        sizes, distances = np.log1p(np.abs(pair.theirs.values(band))), []
        for each in candidates:
            ours = each.comparable(render(each.recipe, each.frame, band))
            apart = np.abs(np.log1p(np.abs(ours), dtype=np.float64) - sizes)
            distances.append(apart[np.isfinite(apart)].sum())
        if distances[0] != distances[1]:
            return bool(distances[1] < distances[0])
    return None


def _overlaps(sources: list[Source], references: list[Source]) -> list[tuple[Source, Source]]:
    """Return each source with each reference that has some of its frames."""
    if not same_frames(sources, references):
        ours, theirs = (" and ".join(str(s.shape) for s in g[:3]) for g in (sources, references))
        cause = f"the reference has shape {theirs}, but the input has {ours}"
        raise InputError(f"{references[0].path}: {cause}")
    our_frames = (source for source in sources for _ in range(source.frames))
    their_frames = (reference for reference in references for _ in range(reference.frames))
    return list(dict.fromkeys(zip(our_frames, their_frames, strict=True)))


def same_frames(sources: list[Source], references: list[Source]) -> bool:
    """Return whether both have the same number of frames of each size, in the same order."""

    def runs(group: list[Source]) -> list[tuple[tuple[int, ...], int]]:
        alike = groupby(group, lambda source: source.shape[-2:])
        return [(size, sum(source.frames for source in run)) for size, run in alike]

    return runs(sources) == runs(references)
