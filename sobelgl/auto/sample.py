"""A bounded sample of frames of any size, number and type, and its edges at any smoothing."""

from collections.abc import Callable
from functools import lru_cache
from math import gcd, isqrt, prod, sqrt

import numpy as np

from sobelgl.auto.strength import without_fill
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import FLOAT32_MAX, Pass, Region

TILES, SIDE = 16, 256  # the sample is that many squares, or whole frames if they are no larger
SEARCHED_SIDE, BLOCK = 2048, 64  # sparse objects are sought in such squares, block by block
VALUES = 4096  # kept from each result, which gives its quartile to about 2%
GOLDEN = 0.381966  # as a share of a length, a step that neither repeats nor bunches
SOBEL_VARIANCE = 0.44  # the Sobel filter smooths as a Gaussian with this sigma squared does

Cut = Callable[[int], Tiles]  # cuts tiles of that side from the sampled frames


class Sample:
    """Cleaned tiles, which their engine filters."""

    def __init__(self, tiles: Tiles, clean: Pass) -> None:
        self._binned = {1: tiles.filtered(clean)}
        self._sizes: dict[tuple[float, str], np.ndarray] = {}

    def sizes(self, sigma: float, measure: str = "l2") -> np.ndarray:
        """Filter the tiles, and return what `sizes_in` does."""
        if (sigma, measure) not in self._sizes:
            bins = 4 if sigma >= 4 else 2 if sigma >= 2 else 1  # nearly the same, and quicker
            smooth = sqrt(sigma**2 - SOBEL_VARIANCE * (bins**2 - 1)) / bins
            edges = self._in_bins(bins).filtered(Pass("edges", measure=measure, smooth=smooth))
            self._sizes[sigma, measure] = sizes_in(edges)
        return self._sizes[sigma, measure]

    def _in_bins(self, bins: int) -> Tiles:
        """Return the tiles binned, and scaled so that their slopes stay the same."""
        if bins not in self._binned:
            self._binned[bins] = self._in_bins(bins // 2).filtered(Pass("image", strength=0.5), 2)
        return self._binned[bins]


def sizes_in(edges: Tiles) -> np.ndarray:
    """Return the sizes of evenly spread edges that are finite, in ascending order."""
    step = _stride(size := prod(edges.shape), edges.shape[-1], VALUES)
    values = edges.picked((-(-size // step),), (step,))
    np.abs(values, out=values).sort()
    return values[: values.searchsorted(np.float32("inf"))]  # NaN comes last


@lru_cache(64)
def grid(shape: tuple[int, ...], side: int, frames: int, turn: int) -> Grid:
    """Return the tiles of one of that many frames. Each frame's turn gives other places."""
    (height, width), count = shape, max(1, TILES // frames)
    if height * width <= count * side**2 and max(shape) < 1 << 16:  # a launch's most rows
        return Grid(Region.whole(shape))
    tall, wide = min(side, height), min(side, width)
    rows = min(height // tall, max(isqrt(count), count // (width // wide)))
    columns = min(width // wide, count // rows)
    down, across = height // rows, width // columns
    x, y = (0.5 + turn * GOLDEN) % 1, (0.5 + turn / frames) % 1
    first = Region(int(x * (across - wide)), int(y * (down - tall)), wide, tall)
    return Grid(first, rows, columns, down, across)


def patches(tiles: Tiles) -> np.ndarray:
    """Return the samples of evenly spread 3x3 patches, as nine rows."""
    size, width = prod(tiles.shape), tiles.shape[-1]
    step = _stride(size, width, VALUES // 2)
    count = max(0, (size - 2 * width - 3) // step + 1)
    return tiles.picked((3, 3, count), (width, 1, step)).reshape(9, count)


def cleaning(samples: np.ndarray) -> Pass:
    """Return the pass that removes the level and the padding of these samples, and hot pixels."""
    values = np.sort(samples[np.isfinite(samples)].astype(np.float64))
    # Leaving out too much does no harm, as a survey that then finds nothing tries again.
    low, high = without_fill(values, gap=1 / 3, blended=1 / 8)
    middle = (values.searchsorted(low) + values.searchsorted(high)) // 2
    level = float(values[middle]) if len(values) else 0.0
    low, high = (min(max(limit - level, -FLOAT32_MAX), FLOAT32_MAX) for limit in (low, high))
    return Pass("despike", black=level, low=low, threshold=high)


def busiest(cut: Cut, clean: Pass, least: float) -> Tiles | None:
    """Return small tiles around the strongest edges that exceed `least` at a sigma of 4, if any."""
    searched = cut(SEARCHED_SIDE)
    binned = searched.filtered(Pass("image", black=clean.black), 2)
    binned = binned.filtered(clean._replace(black=0.0)).filtered(Pass("image"), 2)
    peaks = binned.filtered(Pass("edges", measure="l2", smooth=0.8, strength=1 / 4), BLOCK // 4)
    sizes = np.nan_to_num(peaks.picked((prod(peaks.shape),), (1,)), posinf=0)
    best = np.argsort(-sizes, kind="stable")[: min(TILES, np.count_nonzero(sizes > least))]
    (index, *blocks), shape = np.unravel_index(best, peaks.shape), np.array(searched.shape[1:])
    size = shape.clip(max=2 * BLOCK)
    corners = (np.transpose(blocks) * BLOCK - BLOCK // 2).clip(0, shape - size).tolist()
    regions = (Region(x, y, *size[::-1].tolist()) for y, x in corners)
    return searched.cropped(list(zip(index.tolist(), regions, strict=True))) if corners else None


@lru_cache(64)
def _stride(size: int, width: int, count: int) -> int:
    """Return a step along rows that gives at most `count` places, spread over every column."""
    least = -(-size // count)
    steps = [step for step in range(least, least * 5 // 4 + 16) if gcd(step, width) == 1]
    return min(steps, key=lambda step: abs(width % step / step - GOLDEN)) if least > 8 else steps[0]
