"""Colour maps and the overlay, for the window's shader and for files alike.

A pixel's colour is `table(...)[row, column]`. Its image value gives the row, and its edge value the
column. Each value, out of 65535, is rounded to a level out of 255. A colour image looks up each of
its channels, and takes the same channel of what it finds.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sobelgl.filter.passes import WHITE
from sobelgl.picture import VIEWS, Recipe

# Rows 0 to 255 are the image's levels, and columns 0 to 510 the edges', from -255 to 255.
ZERO_COLUMN = 255
MISSING_ROW, MISSING_COLUMN = 256, 511
NO_ROW, NO_COLUMN = 257, 512  # where a view, or a side of the split, does not show that layer

CACHED_PIXELS = 1 << 16  # looked up at a time, so that the temporaries stay in the cache

MISSING = 0.0, 0.36, 0.28
WARM, COLD = (1.0, 0.75, 0.1), (0.1, 0.7, 1.0)  # positive and negative; on white, their complements
UNDER_OVERLAY = 0.7  # the image's brightness
WHITE_UNDER_OUTLINES = 0.5  # dimmer, since one-pixel lines need twice its luminance to show


def table(recipe: Recipe, inverted: bool) -> np.ndarray:
    """Return 258 by 513 RGB colours. `inverted` says that the file's lowest value is white."""
    display = recipe.display
    outlines = recipe.filter.is_outline and display.dim_highlights
    return _table(display.view, display.colours, recipe.is_signed, inverted, outlines)


@lru_cache(16)
def _table(view: str, colours: str, signed: bool, inverted: bool, outlines: bool) -> np.ndarray:
    edges, image = np.linspace(-1, 1, 511)[:, None], np.linspace(0, 1, 256)[:, None]
    image = 1 - image if inverted else image
    # Beside or under the edges, the image stays grey.
    layers = VIEWS[view]
    plain = "grey" if colours == "ember" and layers.has_both else colours
    image_shades = _shades(image, plain)
    edge_shades = _diverging(edges, colours) if signed else _shades(abs(edges), colours)

    shades = np.full((NO_ROW + 1, NO_COLUMN + 1, 3), MISSING, np.float32)
    shades[:MISSING_ROW, NO_COLUMN] = image_shades
    shades[NO_ROW, :MISSING_COLUMN] = edge_shades
    if layers.has_both and not layers.divided:
        dimmed = outlines * (UNDER_OVERLAY - WHITE_UNDER_OUTLINES) * image_shades**2
        under = (UNDER_OVERLAY * image_shades - dimmed)[:, None]
        ink = edge_shades if colours == "ember" else np.where(signed & (edges < 0), COLD, WARM)
        shades[:MISSING_ROW, :MISSING_COLUMN] = under + (ink - under) * abs(edges)
        shades[:MISSING_ROW, MISSING_COLUMN] = under[:, 0]  # the rim of a hole has an image
    return np.rint(255 * shades).astype(np.uint8)


def coloured(
    table: np.ndarray, image: Sequence[np.ndarray], edges: np.ndarray | None
) -> np.ndarray:
    """Look up the RGB colours of one layer or both, as the shader does.

    `image` has no planes, a grey one, or red, green and blue.
    """
    shape = (image[0] if edges is None else edges).shape
    result, step = np.empty((*shape, 3), np.uint8), 1 + CACHED_PIXELS // (1 + shape[1])
    for part in (slice(top, top + step) for top in range(0, shape[0], step)):
        rows: Sequence[Any] = [_levels(plane[part], 0, 0, MISSING_ROW) for plane in image]
        column: Any = NO_COLUMN
        if edges is not None:
            column = _levels(edges[part], -WHITE, ZERO_COLUMN, MISSING_COLUMN)
        entries = [row * table.shape[1] + column for row in rows or [NO_ROW]]
        if len(entries) == 1:
            result[part] = table.reshape(-1, 3).take(entries[0], axis=0)
        else:
            for channel, entry in enumerate(entries):
                result[part, :, channel] = table.take(3 * entry + channel)
    return result


def _levels(values: np.ndarray, lowest: int, zero: int, missing: int) -> np.ndarray:
    if values.dtype.kind == "u":
        return (np.add(values, 128, dtype=np.int32) // 257) + zero
    # Truncated first, so that float32 gives the level that uint16 does.
    levels = np.rint(np.trunc(values.clip(lowest, WHITE)) / 257) + zero
    return np.where(np.isnan(levels), missing, levels).astype(np.int32)


def _shades(sizes: np.ndarray, colours: str) -> np.ndarray:
    if colours == "ember":
        return _oklab_ramp(sizes, 275, 465)  # from violet through red to yellow
    return np.repeat(1 - sizes if colours == "inverted" else sizes, 3, axis=1)


def _diverging(values: np.ndarray, colours: str) -> np.ndarray:
    sizes, negative = abs(values), values < 0
    if colours == "ember":
        return np.where(negative, _oklab_ramp(sizes, 275, 195), _shades(sizes, colours))
    if colours == "inverted":
        return 1 - sizes * np.where(negative, WARM, COLD)
    return sizes * np.where(negative, COLD, WARM)


def _oklab_ramp(t: np.ndarray, first_hue: float, last_hue: float) -> np.ndarray:
    """Return colours whose lightness rises evenly in the Oklab space, while the hue turns."""
    hue, chroma = np.radians(first_hue + (last_hue - first_hue) * t), 0.03 + t * (0.53 - 0.47 * t)
    lab = np.hstack([0.08 + 0.89 * t, chroma * np.cos(hue), chroma * np.sin(hue)])
    cones = lab @ [[1, 1, 1], [0.3963, -0.1056, -0.0895], [0.2158, -0.0639, -1.2915]]
    to_rgb = [[4.0767, -1.2684, -0.0042], [-3.3077, 2.6098, -0.7034], [0.2310, -0.3413, 1.7076]]
    return (cones**3 @ to_rgb).clip(0, 1) ** (1 / 2.2)
