"""A frame's sharpness and focus."""

from collections.abc import Iterable
from math import ceil, nan, sqrt

import numpy as np

from sobelgl.core.samples import WIDE_TYPES
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.filter.passes import Pass, Region

BAND_PIXELS = 1 << 18  # few enough to stay in the cache
L2 = Filter("l2").passes()


def sharpness(frame: Frame) -> float:
    """Return the mean of gx² + gy² over the pixels where it is finite."""
    bands = Region.whole(frame.shape).bands(BAND_PIXELS)
    return _mean_square(frame.fetch(L2, band).astype(np.float64) for band in bands)


def focus(frame: Frame) -> float:
    """Return fine detail, less the noise's share of it, over the variance of coarse shapes.

    Gain and offset do not change it. It is 0 for an empty frame, and NaN for one that is tiny or
    wholly missing. Only a binned copy leaves the frame's engine.
    """
    if min(frame.shape) < 8:
        return nan
    with np.errstate(all="ignore"):
        fine = _levelled_bins(frame)
        middle = _binned(Frame(fine), 2)
        coarse = _binned(Frame(middle), 2).astype(np.float64)
        coarse = coarse[np.isfinite(coarse)]
        if not (contrast := float(coarse.std()) if coarse.size else nan) > 0:
            return contrast
        fine /= contrast
        middle *= 2 / contrast  # so that white noise is as strong in both
        bands = _inner(fine).bands(BAND_PIXELS // 4)
        # [1 -2 1] both ways multiplies the variance of white noise by 36.
        rows = (fine[band.y - 1 : band.y + band.height + 1] for band in bands)
        noise = _mean_square(np.diff(np.diff(each, 2, axis=0), 2) for each in rows) / 36
        sharp, soft = _gradient_energy(fine), _gradient_energy(middle)
    # Correlated noise, as in a JPEG, would pass for detail. In a frame of noise alone, `soft` is
    # near 16 and the samples are Gaussian, which beads and stars are not.
    if 13 < soft < 4 * noise and np.mean(((coarse - coarse.mean()) / contrast) ** 4) < 3.6:
        return 0.0
    chance = 6 * noise / sqrt(fine.size)  # the most that noise can add by chance
    return float(np.maximum((sharp + soft) / 2 - noise - chance, 0))


def _levelled_bins(frame: Frame) -> np.ndarray:
    """Bin two by two, or more for frames over 2048², whose detail is seldom a pixel wide."""
    height, width = frame.shape
    step = max(2, ceil((height * width) ** 0.25 / 23))
    step = max(1, min(step, height // 32, width // 32))  # small frames have no pixels to spare
    bins = _binned(frame, step)
    if frame.dtype in WIDE_TYPES and (finite := bins[np.isfinite(bins)]).size:
        return _binned(frame, step, float(finite[finite.size // 2]))  # an offset costs no digits
    return bins


def _binned(frame: Frame, step: int, black: float = 0.0) -> np.ndarray:
    height, width = (size // step * step for size in frame.shape)
    return frame.fetch((Pass("image", black=black),), Region(0, 0, width, height, step))


def _gradient_energy(plane: np.ndarray) -> float:
    """Return the mean squared gradient, scaled to give the variance of white noise."""
    frame = Frame(plane)
    return _mean_square(frame.fetch(L2, band) for band in _inner(plane).bands(BAND_PIXELS)) / 24


def _inner(plane: np.ndarray) -> Region:
    return Region(1, 1, plane.shape[1] - 2, plane.shape[0] - 2)


def _mean_square(parts: Iterable[np.ndarray]) -> float:
    """Return the mean square of the finite values."""
    total, count = 0.0, 0
    for values in parts:
        squares = np.vecdot(values, values).sum(dtype=np.float64)
        if not np.isfinite(squares):
            values = values[np.isfinite(values)]
            squares = np.square(values, dtype=np.float64).sum()
        total, count = total + float(squares), count + values.size
    return total / count if count else nan
