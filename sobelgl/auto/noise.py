"""The noise at any smoothing, from the lower quartile of the edges at two."""

from typing import NamedTuple

import numpy as np

from sobelgl.auto.sample import Sample
from sobelgl.filter import MEASURES
from sobelgl.filter.passes import Pass

WHITE_GRAIN = 0.44  # the grain of white noise, which is the Sobel filter's own variance
SECOND_SIGMA = 2.0  # what does not halve at this smoothing is texture, and not noise
# A 3x3 square's sum, gx, gy, and roughness, which in white noise is as large as gx.
SQUARES = np.array(
    [
        np.outer(down, across).ravel()
        for down, across in [
            ((1, 1, 1), (1, 1, 1)),
            ((1, 2, 1), (-1, 0, 1)),
            ((-1, 0, 1), (1, 2, 1)),
            ((1, -2, 1), np.divide((1, -2, 1), np.sqrt(3))),
        ]
    ]
)


class Noise(NamedTuple):
    """Noise that falls as `1 / (grain + sigma**2)` with smoothing."""

    unsmoothed: float = 0.0  # the standard deviation of gx
    grain: float = WHITE_GRAIN  # larger if neighbours share their noise, as in CT or a JPEG

    def at(self, sigma: float) -> float:
        """Return the standard deviation of gx after smoothing."""
        return self.unsmoothed * self.grain / (self.grain + sigma**2)


def measure_noise(sample: Sample, patches: np.ndarray, clean: Pass) -> Noise:
    """Return the noise of the quiet parts or, if it is much stronger, that of the brightest."""
    fine, coarse = (quartile(sample.sizes(sigma)) for sigma in (0.0, SECOND_SIGMA))
    noise = Noise()
    if 2 * coarse < fine:
        grain = SECOND_SIGMA**2 * coarse / (fine - coarse)
        noise = Noise(fine / MEASURES["l2"].noise_quartile, max(grain, WHITE_GRAIN))
    bright = _shot_noise(patches, clean)
    return Noise(bright) if bright > 1.5 * max(noise.unsmoothed, noise.at(2) / Noise(1).at(2)) else noise


def quartile(ascending: np.ndarray) -> float:
    """Return the lower quartile of the finite values, or 0 if there are none."""
    count = ascending.searchsorted(np.float32("inf"))
    return float(ascending[count // 4]) if count else 0.0


def _shot_noise(patches: np.ndarray, clean: Pass) -> float:
    """Return the deviation of gx in the brightest tenth of the patches, if that is white noise."""
    sums, gx, gy, roughness = SQUARES @ (patches - np.float64(clean.black))
    if not (data := np.flatnonzero(np.abs(sums) < min(-clean.low, clean.threshold))).size:
        return 0.0
    brightest = data[np.argpartition(sums[data], len(data) * 9 // 10)[len(data) * 9 // 10 :]]
    sizes = np.hypot(gx[brightest], gy[brightest]), np.abs(roughness[brightest])
    slope, rough = np.sort(sizes)[:, len(brightest) // 2] / (1.177, 0.674)
    return float(slope) if rough / 1.3 < slope < rough * 1.3 else 0.0
