"""A bounded sample of frames of any size, number and type, and its edges at any smoothing."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from math import gcd, isqrt, prod, sqrt

import numpy as np

from sobelgl.auto.strength import without_fill
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import FLOAT32_MAX, Pass, Region

TILES, SIDE = 16, 256  # the sample is that many squares, or whole frames if they are no larger
SEARCHED_SIDE = 2048  # the same, where a small object is looked for
VALUES = 8192  # kept from each result: its quartile is then right to about 1%
GOLDEN = 0.381966  # as a share of a length, a step that neither repeats nor bunches
BINNED_FROM = 2.0  # the least sigma that is measured on tiles binned two by two
BINNING_VARIANCE = 1.25  # what binning, and the wider Sobel filter after it, add to sigma squared

# Cuts tiles from the sampled frames, given their side.
Cut = Callable[[int], Tiles]


@lru_cache(64)
def grid(shape: tuple[int, ...], side: int, frames: int, turn: int) -> Grid:
    """Return one frame's share of the tiles. Each turn gives other places."""
    (height, width), count = shape, max(1, TILES // frames)
    if height * width <= count * side**2 and max(shape) < 1 << 16:  # a launch has no more rows
        return Grid(Region.whole(shape))
    tall, wide = min(side, height), min(side, width)
    rows = min(height // tall, max(isqrt(count), count // (width // wide)))
    columns = min(width // wide, count // rows)
    down, across = height // rows, width // columns
    x, y = (0.5 + turn * GOLDEN) % 1, (0.5 + turn / frames) % 1
    first = Region(int(x * (across - wide)), int(y * (down - tall)), wide, tall)
    return Grid(first, rows, columns, down, across)


@lru_cache(64)
def stride(size: int, width: int, count: int) -> int:
    """Return a step through rows that gives at most `count` places, spread over all the columns."""
    least = -(-size // count)
    steps = (step for step in range(least, least + least // 4 + 8) if gcd(step, width) == 1)
    return min(steps, key=lambda step: abs(width % step / step - GOLDEN)) if least > 8 else next(steps)


def patches(tiles: Tiles) -> np.ndarray:
    """Return the samples of evenly spread 3x3 squares, as nine rows."""
    size, width = prod(tiles.shape), tiles.shape[-1]
    step = stride(size, width, VALUES // 2)
    count = max(0, (size - 2 * width - 3) // step + 1)
    return tiles.picked((3, 3, count), (width, 1, step)).reshape(9, count)


def cleaning(values: np.ndarray) -> Pass:
    """Return the pass that removes these values' level, their padding, and hot pixels."""
    values = np.sort(values[np.isfinite(values)].astype(np.float64))
    low, high = without_fill(values, gap=1 / 3, blended=0.02)
    data = values[values.searchsorted(low) : values.searchsorted(high, "right")]
    level = float(data[len(data) // 2]) if len(data) else 0.0
    low, high = max(low - level, -FLOAT32_MAX), min(high - level, FLOAT32_MAX)
    return Pass("despike", black=level, low=low, threshold=high)


def busiest(cut: Cut, clean: Pass) -> tuple[Tiles, float]:
    """Return the tile around the strongest edge at a sigma of about 4, and that edge's `l2`."""
    bins, block = 4, SIDE // 16
    searched = cut(SEARCHED_SIDE)
    small = searched.filtered(Pass("image", black=clean.black), bins)
    small = small.filtered(clean._replace(black=0.0))
    peaks = small.filtered(Pass("edges", measure="l2", smooth=0.8), block)
    sizes = np.nan_to_num(peaks.picked((1, prod(peaks.shape)), (0, 1)), posinf=0)
    index, *place = map(int, np.unravel_index(sizes.argmax(), peaks.shape))
    tall, wide = (min(SIDE, length) for length in searched.shape[1:])
    y, x = (
        min(max(0, (2 * n + 1) * bins * block // 2 - SIDE // 2), length - side)
        for n, length, side in zip(place, searched.shape[1:], (tall, wide), strict=True)
    )
    return searched.cropped(index, Region(x, y, wide, tall)), float(sizes.max()) / bins


class Sample:
    """Cleaned tiles, which an engine filters."""

    def __init__(self, tiles: Tiles, clean: Pass) -> None:
        self._tiles = tiles.filtered(clean)
        self._sizes: dict[tuple[float, str], np.ndarray] = {}

    @cached_property
    def _binned(self) -> Tiles:
        return self._tiles.filtered(Pass("image", strength=0.5), 2)  # so that slopes stay the same

    def sizes(self, sigma: float, measure: str = "l2") -> np.ndarray:
        """Return evenly spread absolute edges, in ascending order. Missing ones come last."""
        if (sigma, measure) not in self._sizes:
            tiles, smooth = self._tiles, sigma
            if sigma >= BINNED_FROM:
                tiles, smooth = self._binned, sqrt(sigma**2 - BINNING_VARIANCE) / 2
            size = prod(tiles.shape)
            step = stride(size, tiles.shape[-1], VALUES)
            edges = tiles.filtered(Pass("edges", measure=measure, smooth=smooth))
            values = edges.picked((1, -(-size // step)), (0, step))[0]
            self._sizes[sigma, measure] = np.sort(np.abs(values))
        return self._sizes[sigma, measure]
