"""The weights and the border with which the reference and every engine smooth."""

from functools import lru_cache

import numpy as np

from sobelgl.filter.passes import Pass, radius


@lru_cache(64)
def weights(sigma: float, dtype: str) -> tuple[float, ...]:
    """Return the weights for distances 0 to the radius, rounded to float32 or float64.

    Summed from the outside in they give exactly 1. So where no sample is missing, an engine may
    skip the division that renormalises them.
    """
    if not radius(sigma):
        return (1.0,)
    bell = np.exp(-0.5 * (np.arange(1, radius(sigma) + 1) / sigma) ** 2)
    sides = (bell / (1 + 2 * bell.sum())).astype(dtype)
    return float(1 - np.cumsum(2 * sides[::-1])[-1]), *sides.tolist()


def plane_weights(pass_: Pass, dtype: str) -> np.ndarray:
    """Return a row of weights for x and one for y, each padded with zeros to the radius."""
    rows = np.zeros((2, pass_.radius + 1), dtype)
    for row, scale in zip(rows, pass_.scales[::-1], strict=False):
        taps = weights(pass_.smooth * scale, dtype)
        row[: len(taps)] = taps
    return rows


def mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    """Map indices into an axis, mirroring at its ends as SciPy's "reflect" does: -1 becomes 0."""
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)
