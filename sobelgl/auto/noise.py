"""The noise at any smoothing, from the lower quartile of the edges at two."""

from math import pi, sqrt
from typing import NamedTuple

import numpy as np

from sobelgl.auto.sample import SOBEL_VARIANCE, Sample
from sobelgl.filter import MEASURES
from sobelgl.filter.passes import Pass

COARSE = 2.0  # what this sigma does not halve is texture, and not noise
# A 3x3 patch's gx, gy and roughness, which are equally large in white noise.
KERNELS = np.reshape(
    [
        np.outer((1, 2, 1), (-1, 0, 1)),
        np.outer((-1, 0, 1), (1, 2, 1)),
        np.outer((1, -2, 1), (1, -2, 1)) / sqrt(3),
    ],
    (3, 9),
)


class Noise(NamedTuple):
    """Noise that falls as `1 / (grain + sigma**2)` with smoothing."""

    unsmoothed: float = 0.0  # the standard deviation of gx
    grain: float = SOBEL_VARIANCE  # more if neighbours share their noise, as in CT or a JPEG

    def at(self, sigma: float) -> float:
        """Return the standard deviation of gx after smoothing."""
        return self.unsmoothed * self.grain / (self.grain + sigma**2)


def deviation(sizes: np.ndarray, measure: str = "l2") -> float:
    """Return the deviation of gx in noise that has the lower quartile of these ascending edges."""
    return float(sizes[len(sizes) // 4]) / MEASURES[measure].noise_quartile if len(sizes) else 0.0


def measure_noise(sample: Sample, patches: np.ndarray, clean: Pass) -> Noise:
    """Return the noise of the quiet parts or, if it is clearly stronger, of the bright ones."""
    fine, coarse = deviation(sample.sizes(0.0)), deviation(sample.sizes(COARSE))
    quiet, bright = Noise(), Noise(_shot_noise(patches, clean))
    if 2 * coarse < fine:
        quiet = Noise(fine, max(SOBEL_VARIANCE, COARSE**2 * coarse / (fine - coarse)))
    elif 2 * coarse < bright.unsmoothed:  # noise of under one grey level leaves most edges at 0
        quiet = Noise(coarse / Noise(1.0).at(COARSE))
    return bright if bright.at(COARSE) > 1.3 * quiet.at(COARSE) else quiet


def _shot_noise(patches: np.ndarray, clean: Pass) -> float:
    """Return the deviation of gx in bright patches, or 0 unless they hold white noise alone."""
    with np.errstate(all="ignore"):
        means = patches.sum(axis=0, dtype=np.float64) / 9 - clean.black
        order = means.argsort()
        start, stop = means[order].searchsorted((clean.low, clean.threshold)).tolist()
        # The brightest tenth, but not its top, where any hot pixels are.
        first, last = (start + (stop - start) * percent // 100 for percent in (90, 98))
        bright = patches.take(order[first:last], axis=1)
        gx, gy, rough = np.abs(KERNELS @ (bright - np.float64(clean.black))).sum(axis=1).tolist()
    # Outlines and texture have more slope than that, and a Bayer mosaic has less.
    white = rough / 1.5 < (gx + gy) / 2 < rough * 1.5
    return float((gx + gy) / 2 / (last - first) * sqrt(pi / 2)) if white else 0.0
