"""`auto` smoothing and threshold."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from math import floor, prod
from typing import NamedTuple

import numpy as np

from sobelgl.auto.noise import Noise, measure_noise, quartile
from sobelgl.auto.sample import SIDE, VALUES, Cut, Sample, busiest, cleaning, patches, stride
from sobelgl.core.samples import rounding_error
from sobelgl.engines.frame import Frame
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import FLOAT32_MAX, MAX_SMOOTH, Region
from sobelgl.options import Auto

SIGMAS = 0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0
OUTLINE_SIGMAS = 2.0, 2.8, 4.0, 5.6, 8.0
GAMMA = 0.68
THIN = 3.5
CLEAR, CLEAR_OUTLINES = 2.2, 1.5
HIGH = 0.75
BORDER_NOISE = 1.2  # how much stronger smoothed noise is at a mirrored border
EX, SH, BG = 0.8, 0.6, 0.4


class Edges(NamedTuple):
    """A summary of the edges at one smoothing."""

    strong: float
    ceiling: float

    @property
    def clearance(self) -> float:
        return self.strong / (self.ceiling or 1e-300)

    @classmethod
    def of(cls, sizes: np.ndarray, measure: str, noise: float) -> "Edges":
        sizes = sizes[: sizes.searchsorted(np.float32("inf"))]
        shading = BG * quartile(sizes[sizes.searchsorted(np.float32(0), "right") :])
        constants = MEASURES[measure]
        ceiling = constants.noise_ceiling * noise
        background = constants.noise_ceiling * max(noise, shading / constants.noise_quartile)
        first = min(int(sizes.searchsorted(np.float32(EX * background))), len(sizes) * 199 // 200)
        if not len(top := sizes[first:]):
            return cls(0.0, 0.0)
        weights = np.minimum(top, top[len(top) * 9 // 10]).cumsum(dtype=np.float64)
        return cls(float(top[weights.searchsorted(SH * weights[-1])]), ceiling)


def choose_filter(
    cut: Cut, slabs: Callable[[int], Iterable[Frame]], filter: Filter, automatic: Auto
) -> Filter:
    with np.errstate(all="ignore"):
        tiles = cut(SIDE)
        squares = patches(tiles)
        clean = cleaning(squares[4])
        first = Sample(tiles, clean)
        noise = measure_noise(first, squares, clean)

    def samples() -> Iterator[Sample]:
        yield first
        if max(tiles.shape[1:]) > SIDE or tiles.shape[0] > 1:
            tile, peak = busiest(cut, clean)
            if peak > 1.3 * MEASURES["l2"].noise_ceiling * noise.at(4):
                yield Sample(tile, clean)
        if (unlimited := clean._replace(low=-FLOAT32_MAX, threshold=FLOAT32_MAX)) != clean:
            yield Sample(tiles, unlimited)

    @cache
    def edges(sample: Sample, sigma: float, measure: str = "l2") -> Edges:
        return Edges.of(sample.sizes(sigma, measure), measure, noise.at(sigma))

    def has_outlines(sample: Sample) -> bool:
        return any(edges(sample, sigma).clearance > 1 for sigma in (2.0, 0.0, 4.0))

    sample = next(filter_(has_outlines, samples()), first)
    if Auto.SMOOTH in automatic:
        at = partial(edges, sample)
        sigma = _outline_sigma(at) if filter.is_outline else _clear_sigma(at, SIGMAS, CLEAR)
        most = floor(10 * MAX_SMOOTH / max(filter.scales)) / 10
        filter = filter._replace(smooth=min(most, sigma))
    if Auto.THRESHOLD not in automatic:
        return filter
    measure = filter.without_threshold().measure
    if filter.spacing:
        sizes = _volume_sizes(slabs(filter.first_pass.z_halo), filter)
        most_noise = 4 * max(filter.scales) * noise.at(filter.smooth * min(filter.scales))
        own = quartile(sizes) / MEASURES[measure].noise_quartile
        found = Edges.of(sizes, measure, min(own, most_noise))
    else:
        found = edges(sample, filter.smooth, measure) if measure != "l2" else edges(sample, filter.smooth)
    high = HIGH * found.strong / (1 if filter.is_outline else 2)
    high = max(high, found.ceiling * (1 if found.clearance > 1 else BORDER_NOISE)) or 1.0
    if filter.smooth and not found.strong:
        high = max(high, rounding_error(clean.black, "float64" if squares.itemsize > 4 else "float32"))
    high = float(f"{min(max(high, 1e-44), 3.4e38):.3g}")
    return filter._replace(threshold=high, low=high / 2)

filter_ = filter


def _clear_sigma(at: Callable[[float], Edges], sigmas: tuple[float, ...], clear: float) -> float:
    if not at(sigmas[0]).ceiling:
        return sigmas[0]
    if max(at(s).clearance for s in (0.0, 2.0)) <= 1 and at(4.0).clearance <= 1:
        return sigmas[-1]
    best = (sigma for sigma in sigmas if at(sigma).clearance >= clear)
    found = next(best, None)
    return max(sigmas, key=lambda sigma: at(sigma).clearance) if found is None else found


def _outline_sigma(at: Callable[[float], Edges]) -> float:
    def height(sigma: float) -> float:
        return float(sigma**GAMMA * at(sigma).strong)

    if at(0.0).clearance >= CLEAR and at(0.0).strong > THIN * at(2.0).strong:
        return 1.0
    least = _clear_sigma(at, OUTLINE_SIGMAS[:3], CLEAR_OUTLINES)
    return next(s for s in OUTLINE_SIGMAS if s >= least and height(s) >= height(8.0))


def is_noisy(frame: Frame) -> bool:
    from sobelgl.auto.sample import grid
    from sobelgl.engines.tiles import Tiles
    tiles = Tiles.of(map(frame.read, grid(frame.shape, SIDE, 1, 0).regions()))
    squares = patches(tiles)
    clean = cleaning(squares[4])
    first = Sample(tiles, clean)
    noise = measure_noise(first, squares, clean)
    e = Edges.of(first.sizes(0.0), "l2", noise.at(0))
    return bool(e.ceiling) and e.clearance < CLEAR_OUTLINES


def _volume_sizes(slabs: Iterable[Frame], filter: Filter) -> np.ndarray:
    few = [np.empty(0, np.float32)]
    for slab in slabs:
        values = slab.fetch(filter.without_threshold().passes(), Region.whole(slab.shape))
        few.append(np.abs(values.ravel()[:: stride(values.size, slab.shape[1], VALUES)]))
    return np.sort(np.concatenate(few))
