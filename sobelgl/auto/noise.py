"""Estimates the noise in patches, as distinct from their content."""

from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from sobelgl.filter.gaussian import weights
from sobelgl.sharpness import roughness

BLOCK = 8  # pixels each way, over which a level is measured
CELL = 3  # blocks each way; their median ignores an outline that crosses the cell
LEVEL = 1.4  # noise grows by less than this when binned, once the bins are larger than its grain
ALIKE = 1.3  # the most by which two blocks of one noise differ in their balance of frequencies


class Noise(NamedTuple):
    """The noise level. `fine` and `coarse` are standard deviations in a typical place."""

    fine: float  # the noise from one pixel to the next
    coarse: float  # more than `fine` if neighbours share their noise, as in CT or a JPEG
    spread: float  # how many times stronger it is in the noisiest places, such as the brightest

    @property
    def grainy(self) -> bool:
        """Whether neighbouring pixels share their noise."""
        return self.coarse > LEVEL * self.fine


class Octave(NamedTuple):
    """Roughness at one scale."""

    level: float
    gaussian: bool  # as noise is; outlines and most textures have heavier tails
    even: bool  # much the same everywhere


class Blocks(NamedTuple):
    """Statistics of the blocks that are not flat."""

    levels: np.ndarray  # each block's root mean square roughness
    slope_ratio: np.ndarray  # slope over roughness: 1 in white noise, more at outlines


def is_mosaic(patches: np.ndarray) -> bool:
    """Return whether most patches have a pattern with a period of two pixels, as Bayer's has.

    The Sobel filter cancels it, so it is not noise.
    """
    if min(patches.shape[1:]) < 16:
        return False
    rough = np.nan_to_num(roughness(patches[:, :32]))
    signs = (-1.0) ** np.add.outer(*map(np.arange, rough.shape[1:]), dtype=np.float32)
    pattern, total = np.abs((rough * signs).sum(axis=(1, 2))), np.abs(rough).sum(axis=(1, 2))
    return bool(2 * np.count_nonzero(pattern > total / 2) > len(patches))


def without_mosaic(patches: np.ndarray) -> np.ndarray:
    """Split each patch of a mosaic into one for each colour."""
    height, width = (size // 2 * 2 for size in patches.shape[1:])
    return np.concatenate([patches[:, y:height:2, x:width:2] for y, x in np.ndindex(2, 2)])


def fine_level(patches: np.ndarray) -> float:
    """Return `Noise.fine`, which a few hot pixels do not change. It is 0 for a drawing."""
    rough = roughness(patches)
    cells = np.sort(_cells(block_levels(rough, BLOCK)))
    varied = cells[cells[:, -1] > 0]
    live = varied[varied[:, 0] > 0]  # not beside padding or flat areas
    sparse = 4 * len(live) <= len(varied)
    if sparse and 2 * len(varied) <= max(len(cells), 16):
        return 0.0
    typical = np.sqrt(np.square(varied).mean(axis=1)) if sparse else live[:, live.shape[1] // 2]
    fine = float(np.median(typical))
    # On a mostly flat frame, isolated specks are photon noise, but lines are text or a pattern.
    if sparse or _often_flat(patches, rough, fine / 6):
        slope_ratio = _blocks(patches).slope_ratio
        if not (slope_ratio.size and 1 / ALIKE < np.median(slope_ratio) < ALIKE):
            return 0.0
    return fine


def _often_flat(patches: np.ndarray, rough: np.ndarray, within: float) -> bool:
    """Return whether a tenth of a typical block is flat, leaving out wholly flat blocks."""
    flat = (np.abs(rough) < within) & (_slopes(patches) < within)
    shares = block_levels(flat.astype(np.float32), 12)[block_levels(rough, 12) > 0] ** 2
    return bool(shares.size and np.median(shares) > 0.1)


def measure_noise(patches: np.ndarray, fine: float) -> Noise:
    """Return the patches' noise, given its fine level."""
    noise = Noise(fine, _coarse_level(patches, fine), 1.0)
    levels, slope_ratio = _blocks(patches)
    if not levels.size:
        return noise
    usual = np.median(slope_ratio) if noise.grainy else 1
    alike = (slope_ratio < usual * ALIKE) & (slope_ratio > usual / ALIKE)
    high = float(np.quantile(np.where(alike, levels, fine), 0.97))
    return noise._replace(spread=max(1.0, high / fine / 1.1))  # blocks differ a little by chance


def _blocks(patches: np.ndarray) -> Blocks:
    levels, slopes = (block_levels(part(patches), 12) for part in (roughness, _slopes))
    rough = levels > 0
    return Blocks(levels[rough], slopes[rough] / levels[rough])


def _coarse_level(patches: np.ndarray, fine: float) -> float:
    """Bin until the roughness levels off, as noise does and content does not."""
    two = _octave(patches := _binned(patches), 12)
    if two.level < LEVEL * fine:
        return max(fine, two.level)
    four = _octave(patches := _binned(patches), 7)
    eight = _octave(_binned(patches), 4)
    # Compression gives noise heavy tails at first, but it levels off early and everywhere.
    compressed = four.gaussian and four.even and four.level < 1.8 * two.level
    if not ((two.gaussian or compressed) and 0 < eight.level < 2.3 * four.level):
        return fine
    # The largest bins hold outlines too, so extrapolate from the smaller ones.
    return max(four.level, min(eight.level, four.level * (four.level / two.level) ** 0.5))


def _octave(patches: np.ndarray, side: int) -> Octave:
    rough = roughness(patches)
    levels = block_levels(rough, side)
    if np.count_nonzero(live := levels > 0) < 9:
        return Octave(0.0, False, False)
    low, level = np.quantile(levels[live], [0.15, 0.5]).tolist()
    with np.errstate(over="ignore"):
        fourth = block_levels(np.square(rough / level), side)[live]
    kurtosis = np.median(np.square(fourth / np.square(levels[live] / level, dtype=float)))
    return Octave(level, bool(kurtosis < 3.15), level < 1.5 * low)


def _binned(patches: np.ndarray) -> np.ndarray:
    """Bin two by two, scaled to keep the level of white noise."""
    return _sums(patches, 2) / 2


def _slopes(patches: np.ndarray) -> np.ndarray:
    """Return the gradient's magnitude, scaled to keep the level of white noise."""
    across = patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
    down = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    squares = np.square(across, out=across)
    squares += np.square(down, out=down)
    return np.sqrt(squares, out=squares) / 2


def block_levels(values: np.ndarray, side: int) -> np.ndarray:
    """Return the root mean square of each block, or NaN where it has no values."""
    side = max(1, min(side, *values.shape[1:]))
    squares = np.square(values)
    if not np.isnan(sums := _sums(squares, side)).any():
        return np.sqrt(sums / side**2)
    squares[missing := np.isnan(values)] = 0
    with np.errstate(invalid="ignore"):
        return np.sqrt(_sums(squares, side) / _sums((~missing).astype(np.float32), side))


def _sums(values: np.ndarray, side: int) -> np.ndarray:
    """Return the sum of each whole block."""
    height, width = (size // side * side for size in values.shape[1:])
    rows = reduce(np.add, (values[:, first:height:side] for first in range(side)))
    return reduce(np.add, (rows[..., first:width:side] for first in range(side)))


def _cells(blocks: np.ndarray) -> np.ndarray:
    """Return a row of blocks for each cell that has values, with its largest for any missing."""
    down, across = (max(1, min(CELL, size)) for size in blocks.shape[1:])
    rows, columns = blocks.shape[1] // down, blocks.shape[2] // across
    cells = blocks[:, : rows * down, : columns * across]
    cells = cells.reshape(len(blocks), rows, down, columns, across).swapaxes(2, 3)
    cells = cells.reshape(-1, down * across)
    cells = np.where(np.isnan(cells), np.fmax.reduce(cells, axis=1, keepdims=True), cells)
    return cells[~np.isnan(cells[:, 0])]


@lru_cache(64)
def gain(along: float, *across: float) -> float:
    """Return a gradient's standard deviation in white noise of deviation 1.

    The sigmas are those of the smoothing along its own axis and along the others.
    """

    def norm(sigma: float, taps: list[int]) -> float:
        half = weights(sigma, "float64")
        return float(np.linalg.norm(np.convolve([*half[:0:-1], *half], taps)))

    return norm(along, [1, 0, -1]) * prod(norm(sigma, [1, 2, 1]) for sigma in across)
