"""Chooses the `auto` values for the command, the window and the library.

filter.py     smoothing and threshold, from a survey (survey.py) of the strong edges and the noise
              (noise.py) in a sample that an engine filters (sample.py)
strength.py   strength and contrast
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from sobelgl.auto.filter import CLEAR_OUTLINES, choose_filter
from sobelgl.auto.sample import grid
from sobelgl.auto.strength import auto_contrast, auto_strength
from sobelgl.auto.survey import Survey
from sobelgl.core.axes import Channels, evenly_spaced
from sobelgl.engines.frame import Frame
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.options import Auto
from sobelgl.picture import Recipe

SAMPLED_FRAMES = 16


class SampledStack(NamedTuple):
    """A stack from which frames are sampled."""

    channels: Channels
    shape: tuple[int, ...]  # of each frame
    read: Callable[[list[int], int], Iterable[Frame]]  # from the frames' numbers, and their halo
    tiles: Callable[[list[tuple[int, Grid]]], Tiles] | None = None  # quicker than reading them


def choose(
    recipes: Mapping[int, Recipe], automatic: Auto, stacks: Sequence[SampledStack]
) -> list[Recipe]:
    """Return these channels' recipes with their automatic values, measured across the stacks."""
    chosen = []
    for channel, recipe in recipes.items():
        picked = sampled_frames([stack.channels for stack in stacks], channel)
        picks = [(stacks[which], numbers) for which, numbers in picked]
        frames = partial(_read, picks)
        if automatic & Auto.FILTER:
            survey = Survey(partial(_cut, picks))
            recipe = recipe._replace(filter=choose_filter(survey, frames, recipe.filter, automatic))
        if Auto.STRENGTH in automatic:
            pixels = sum(prod(stack.shape) * len(numbers) for stack, numbers in picks)
            pairs = ((recipe, frame) for frame in frames(recipe.filter.first_pass.z_halo))
            recipe = recipe.with_display(strength=auto_strength(pairs, pixels))
        if Auto.CONTRAST in automatic:
            recipe = recipe.with_display(contrast=auto_contrast(frames(0), recipe.display.rgb))
        chosen.append(recipe)
    return chosen


def is_mostly_noise(frame: Frame) -> bool:
    """Return whether a frame's unsmoothed edges are mostly noise."""
    stack = SampledStack(Channels(), frame.shape, lambda *_: [frame])
    survey = Survey(partial(_cut, [(stack, [0])]))
    return bool(survey.noise.unsmoothed) and survey.edges(0.0).clearance < CLEAR_OUTLINES


def sampled_frames(stacks: Sequence[Channels], channel: int = 0) -> Iterator[tuple[int, list[int]]]:
    """Yield a stack's number and frame indices, for frames spaced evenly over one channel."""
    counts = [each.outer * each.inner * (channel < each.length) for each in stacks]
    picks, start = evenly_spaced(sum(counts), SAMPLED_FRAMES), 0
    for which, (stack, count) in enumerate(zip(stacks, counts, strict=True)):
        if numbers := [pick - start for pick in picks if start <= pick < start + count]:
            yield which, [stack.frame(channel, number) for number in numbers]
        start += count


def _read(picks: list[tuple[SampledStack, list[int]]], halo: int) -> Iterator[Frame]:
    return (frame for stack, numbers in picks for frame in stack.read(numbers, halo))


def _cut(picks: list[tuple[SampledStack, list[int]]], side: int) -> Tiles:
    """Return tiles of that side from the sampled frames."""
    frames = sum(len(numbers) for _, numbers in picks)
    if picks and (stack := picks[0][0]).tiles and not picks[1:]:
        turns = enumerate(picks[0][1])
        return stack.tiles([(n, grid(stack.shape, side, frames, turn)) for turn, n in turns])
    return Tiles.of(
        frame.read(region)
        for turn, frame in enumerate(_read(picks, 0))
        for region in grid(frame.shape, side, frames, turn).regions()
    )
