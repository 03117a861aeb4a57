"""The strong edges and the noise of some frames, at any smoothing."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from sobelgl.auto.noise import deviation, measure_noise
from sobelgl.auto.sample import SIDE, Cut, Sample, busiest, cleaning, grid, patches, sizes_in
from sobelgl.core.samples import rounding_error
from sobelgl.engines.frame import Frame
from sobelgl.engines.tiles import Tiles
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import FLOAT32_MAX

BORDER_NOISE = 1.3  # how much stronger smoothed noise is at a mirrored border
SHADING = 0.4  # shading spreads less than noise does, so its ceiling is this share of the noise's
COUNTED = 0.6  # edges count from this share of the ceiling, which 2% of the noise passes
SPARSE = 0.02  # outlines with a smaller share of the pixels give an even sample too few values
STRONG = 0.6  # the edges up to the strong ones make this share of the sum of those that count


class Edges(NamedTuple):
    """A summary of the absolute edges at one smoothing."""

    strong: float = 0.0
    ceiling: float = 0.0  # the largest edge that noise makes, or 0 if there is no noise
    share: float = 0.0  # of the pixels, that pass both the ceiling and half of the strong edges
    background: float = 0.0  # what a mask should leave out, even if it is texture and not noise

    @property
    def clearance(self) -> float:
        """The strong edges as a multiple of the ceiling. Noise alone gives about 0.7."""
        return self.strong / self.ceiling if self.ceiling else inf if self.strong else 0.0

    @classmethod
    def of(cls, sizes: np.ndarray, measure: str, noise: float) -> "Edges":
        """Summarise ascending values, given the standard deviation of the noise in gx."""
        if not len(varied := sizes[bisect(sizes, 0.0, key=float) :]):
            return cls(ceiling=MEASURES[measure].noise_ceiling * noise)
        texture = MEASURES[measure].noise_ceiling * deviation(varied, measure)
        ceiling = max(MEASURES[measure].noise_ceiling * noise, SHADING * texture)
        median, tenth, top = sizes[[len(sizes) * n // 200 for n in (100, 180, 199)]].tolist()
        if not noise and tenth < texture < top:  # a few objects on a textured ground
            ceiling = texture
        # The top 0.5% always count, and no weight exceeds the 90th percentile. So neither a few
        # stray values nor a speck of dirt decides.
        counted = sizes[min(bisect(sizes, COUNTED * ceiling, key=float), len(sizes) * 199 // 200) :]
        sums = np.minimum(counted, counted[len(counted) * 9 // 10]).cumsum(dtype=np.float64)
        strong = float(counted[sums.searchsorted(STRONG * sums[-1])]) or float(varied[-1])
        ceiling *= bool(noise)
        share = 1 - bisect(sizes, max(ceiling, strong / 2), key=float) / len(sizes)
        # Texture from which nothing stands out is the subject.
        return cls(strong, ceiling, share, 0.0 if noise else texture if texture < top else median)


class Survey:
    """Finds a sample that has outlines, if there is one, and summarises its edges."""

    def __init__(self, cut: Cut) -> None:
        self._cut, self._tiles = cut, cut(SIDE)
        self.side = min(self._tiles.shape[1:])
        squares = patches(self._tiles)
        self._clean = cleaning(squares[4])
        self._sample = first = Sample(self._tiles, self._clean)
        self.noise = measure_noise(first, squares, self._clean)
        self.rounding_error = rounding_error(self._clean.black, squares.dtype.name)
        self._edges: dict[tuple[Sample, float, str], Edges] = {}
        for sample in self._samples(first):
            self._sample = sample
            self.has_outlines = any(self.edges(sigma).clearance > 1 for sigma in (2.0, 0.0, 4.0))
            if self.has_outlines:
                return
        self._sample = first

    def edges(self, sigma: float, measure: str = "l2") -> Edges:
        """Return the sample's edges after this smoothing."""
        if (key := (self._sample, sigma, measure)) not in self._edges:
            sizes = self._sample.sizes(sigma, measure)
            self._edges[key] = Edges.of(sizes, measure, self.noise.at(sigma))
        return self._edges[key]

    def volume_edges(self, slabs: Iterable[Frame], filter: Filter) -> Edges:
        """Return the edges of parts of slices, in three dimensions."""
        parts = ((slab, at) for slab in slabs for at in grid(slab.shape, SIDE, 4, 0).regions())
        sizes = sizes_in(Tiles.of(slab.fetch(filter.passes(), at) for slab, at in parts))
        # The third axis multiplies a slice's noise by 4 at the most.
        most = 4 * max(filter.scales) * self.noise.at(filter.smooth * min(filter.scales))
        return Edges.of(sizes, filter.measure, min(deviation(sizes, filter.measure), most))

    def _samples(self, first: Sample) -> Iterator[Sample]:
        """Yield the samples to try for outlines, the most telling first."""
        ceiling = MEASURES["l2"].noise_ceiling * self.noise.at(4.0)
        sparse = all(self.edges(sigma).share < SPARSE for sigma in (2.0, 4.0))
        if sparse and (tiles := busiest(self._cut, self._clean, BORDER_NOISE * ceiling)):
            yield Sample(tiles, self._clean)
        yield first
        # If there is no other outline, the flat areas are saturated objects.
        if (whole := self._clean._replace(low=-FLOAT32_MAX, threshold=FLOAT32_MAX)) != self._clean:
            yield Sample(self._tiles, whole)
