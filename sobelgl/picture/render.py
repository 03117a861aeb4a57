"""Turns a recipe and a frame into layers for an engine, and those into a result's pixels."""

from collections.abc import Callable

import numpy as np

from sobelgl.core.samples import require_smoothable
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import FLOAT32_MAX, WHITE, Pass, Passes, Region
from sobelgl.picture import Recipe, colours

Fetch = Callable[[Frame, Passes, Region], np.ndarray]


def grey_passes(recipe: Recipe, frame: Frame) -> Passes:
    """Return the passes for a result with one layer."""
    if recipe.display.layers.edges:
        return recipe.edge_passes()
    return _image_passes(recipe, frame, recipe.dtype)


def unscaled_passes(recipe: Recipe, frame: Frame) -> Passes:
    """Return the passes for a result's values before its threshold, strength and contrast."""
    if recipe.display.layers.edges:
        return recipe.filter.without_threshold().passes()
    return (Pass("image", black=-frame.offset),)


def layers(recipe: Recipe, frame: Frame, in_colour: bool = True) -> list[tuple[Frame, Passes]]:
    """Return what an RGB picture is made of: its edges, then its image or that image's colours.

    All have 16 bits, unless a sign or missing samples need float32.
    """
    view = recipe.display.layers
    floats = recipe.is_signed or ("float" in frame.dtype and not view.mask)
    dtype = "float32" if floats else "uint16"
    edges = [(frame, recipe.edge_passes(dtype))] if view.edges else []
    if not view.image:
        return edges
    in_colour &= view.edges or recipe.display.colours != "ember"  # ember recolours a lone image
    planes = frame.colour() if frame.colour and in_colour else [frame]
    return edges + [(plane, _image_passes(recipe, plane, dtype)) for plane in planes]


def render(
    recipe: Recipe, frame: Frame, band: Region, fetch: Fetch = Frame.fetch_band
) -> np.ndarray:
    """Return whole rows of the result. Raises InputError if the frame cannot be smoothed."""
    display = recipe.display
    if display.upright and frame.bottom_up:
        stored = band._replace(y=frame.shape[0] - band.y - band.height)
        return render(recipe.with_display(upright=False), frame, stored, fetch)[::-1]
    if frame.span and recipe.filter.first_pass.radius:
        require_smoothable(frame.span)
    if not display.rgb:
        grey = fetch(frame, grey_passes(recipe, frame), band)
        return WHITE - grey if display.contrast and frame.inverted else grey
    table = colours.table(recipe, frame.inverted)
    image = [fetch(*layer, band) for layer in layers(recipe, frame)]
    edges = image.pop(0) if display.layers.edges else None
    if not display.layers.divided or edges is None:
        return colours.coloured(table, image, edges)
    middle = round(display.divider * band.width)
    left = colours.coloured(table, [plane[:, :middle] for plane in image], None)
    return np.hstack([left, colours.coloured(table, [], edges[:, middle:])])


def _image_passes(recipe: Recipe, frame: Frame, dtype: str) -> Passes:
    """Spread the contrast from 0 to 65535 or, if there is none, multiply by the strength."""
    strength, black, kernel = recipe.display.strength, -frame.offset, recipe.filter.kernel
    if not recipe.display.contrast:
        return (Pass("image", dtype, strength=strength, black=black, kernel=kernel),)
    low, high = recipe.display.contrast
    black = min(max((low - frame.intercept) / frame.scale + black, -FLOAT32_MAX), FLOAT32_MAX)
    strength = min(WHITE * frame.scale / (high - low), FLOAT32_MAX)
    return (Pass("image", dtype, strength=strength, black=black),)
