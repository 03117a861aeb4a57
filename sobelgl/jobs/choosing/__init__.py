"""Resolves `auto` for the command, the window and the library.

filter.py     smoothing and threshold, from the noise (noise.py) in sample patches (patches.py)
strength.py   strength and contrast
recipes.py    which frames of which files share a choice
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from sobelgl.core.options import Auto, Contrast
from sobelgl.core.settings import Settings
from sobelgl.engines import LoadedFrame
from sobelgl.jobs.choosing.filter import choose_filter
from sobelgl.jobs.choosing.strength import auto_contrast, auto_strength

__all__ = ["Choice", "choose_filter", "resolve"]


class Choice(NamedTuple):
    """Settings with their automatic values filled in, and the contrast if it was asked for."""

    settings: Settings
    contrast: Contrast | None = None


def resolve(
    settings: Settings, automatic: Auto, frames: Callable[[int], Iterable[LoadedFrame]], pixels: int
) -> Choice:
    """Measure the automatic values on sampled frames.

    `frames` is called once for each pass over them, with the halo of slices that each must have.
    `pixels` is at least their total size.
    """
    if automatic & Auto.FILTER:
        settings = choose_filter(
            lambda halo: (each.samples for each in frames(halo)), settings, automatic
        )
    if Auto.STRENGTH in automatic:
        strength = auto_strength(((frame, settings) for frame in frames(settings.z_halo)), pixels)
        settings = settings._replace(strength=strength)
    return Choice(settings, auto_contrast(frames(0)) if Auto.CONTRAST in automatic else None)
