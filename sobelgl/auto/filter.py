"""`auto` smoothing and threshold."""

from collections.abc import Callable, Iterable
from math import floor, hypot, sqrt
from typing import NamedTuple

import numpy as np

from sobelgl.auto.noise import (
    Noise,
    block_levels,
    fine_level,
    gain,
    is_mosaic,
    measure_noise,
    without_mosaic,
)
from sobelgl.auto.patches import sample_patches, spread_patches
from sobelgl.engines.frame import Frame
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import MAX_SMOOTH, Region
from sobelgl.options import Auto

SIGMAS = (0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
OUTLINE_SIGMA = 2.0  # with less, outlines follow the texture inside objects
CLEAR = 2.8  # strong edges are clear of the noise at this many times its ceiling
BORDER_NOISE = 1.2  # how much stronger smoothed noise is at a mirrored border
VOLUME_SAMPLES = 1 << 16  # edge values kept from each sampled slice
STRONG = 0.005  # the share of pixels that are strong edges, unless outlines are sparse


class Edges(NamedTuple):
    """The absolute edge values of some patches, at one smoothing."""

    ascending: np.ndarray
    ceiling: float  # the largest edge that noise makes

    def top(self, share: float) -> float:
        """Return the value that this share of the edges reach."""
        count = len(self.ascending)
        return float(self.ascending[int((count - 1) * (1 - share))]) if count else 0.0

    def share_over(self, size: float) -> float:
        """Return the share of the edges that exceed a value."""
        return float(np.count_nonzero(self.ascending > size) / max(1, len(self.ascending)))

    @property
    def strong(self) -> float:
        """The share of the edges that are peaks of outlines, or 0 if there are no outlines."""
        return min(STRONG, self.share_over(1.5 * self.ceiling) / 16)


def choose_filter(
    frames: Callable[[int], Iterable[Frame]], filter: Filter, automatic: Auto
) -> Filter:
    """Return the filter with its smoothing, its threshold or both chosen.

    `frames` gives the sampled frames, each with that halo of slices. A volume's smoothing and
    noise come from single slices.
    """
    found = sample_patches(frames(0), spread=25, busiest=8)
    patches, noise = _examined(found.samples)
    if Auto.SMOOTH in automatic:
        least = OUTLINE_SIGMA if filter.is_outline else 0.0
        most = floor(10 * MAX_SMOOTH / max(filter.scales)) / 10
        filter = filter._replace(smooth=min(most, max(least, _least_smoothing(patches, noise))))
    if Auto.THRESHOLD not in automatic:
        return filter

    first = filter.first_pass

    def in_frame_units(size: float) -> float:
        size = size * found.unit or 1.0  # 0 would put flat areas in the mask
        size = max(size, found.rounding_error if first.radius else 0)
        return float(f"{np.clip(size, 1e-44, 3.4e38):.3g}")  # within float32's range

    measure = "x" if MEASURES[first.measure].needs_volume else first.measure
    edges = _edges(patches, noise, measure, filter.smooth)
    if filter.spacing:
        edges = _volume_edges(frames(first.z_halo), filter, found.unit, edges.ceiling)
    high = _threshold(edges)
    if not filter.is_outline:
        return filter._replace(threshold=in_frame_units(high), low=in_frame_units(high) / 2)
    # A mask's threshold alone admits texture, and Otsu's over the ridges alone loses dim objects.
    ridges = _edges(patches, noise, filter.measure, filter.smooth)
    low, high = high, max(high, sqrt(high * _otsu_threshold(ridges, ridges.top(STRONG))))
    high = in_frame_units(high)
    return filter._replace(threshold=high, low=min(in_frame_units(low), high / 2))


def is_noisy(frame: Frame, filter: Filter) -> bool:
    """Return whether the edges of this filter are mostly noise."""
    found = spread_patches(frame, 9)
    patches, noise = _examined(found.samples)
    edges = _edges(patches, noise, filter.measure, filter.smooth)
    hidden = filter.threshold / found.unit > 0.7 * edges.ceiling
    return not hidden and edges.top(STRONG) < 2 * edges.ceiling


def _least_smoothing(patches: np.ndarray, noise: Noise) -> float:
    """Return the smallest sigma that separates edges from noise, or else the best one."""
    if not noise.fine:
        return 0.0
    widest = _edges(patches, noise, "l2", SIGMAS[-1])
    clearances = {}
    for sigma in SIGMAS:
        edges = widest if sigma == SIGMAS[-1] else _edges(patches, noise, "l2", sigma)
        clearances[sigma] = edges.top(widest.strong or STRONG) / edges.ceiling
        if clearances[sigma] >= CLEAR:
            return sigma
    # Small, faint objects never get clear of the noise, and smoothing past their size dims them.
    return max(SIGMAS, key=clearances.__getitem__) if widest.strong else SIGMAS[-1]


def _threshold(edges: Edges) -> float:
    """Return Otsu's threshold, or the noise's ceiling if that is higher."""
    if not edges.strong and edges.share_over(edges.ceiling) < STRONG:
        return BORDER_NOISE * edges.ceiling  # there are no outlines to lose
    return max(edges.ceiling, _otsu_threshold(edges, edges.top(edges.strong)))


def _otsu_threshold(edges: Edges, top: float) -> float:
    """Apply Otsu's method to the square roots of the edges, which keeps fainter outlines."""
    bounds = top * np.linspace(0, 1, 257) ** 2
    # In a noisy frame, edges of exactly 0 are padding.
    firsts = np.searchsorted(edges.ascending, bounds[:-1], "right" if edges.ceiling else "left")
    counts = np.diff(firsts, append=len(edges.ascending))
    below, sums = np.cumsum(counts, dtype=float), np.cumsum(counts * np.arange(256.0))
    pairs = np.maximum(below * (below[-1] - below), 1)
    between = (sums[-1] * below - sums * below[-1]) ** 2 / pairs
    best = np.flatnonzero(between == between.max())
    return float(bounds[best[len(best) // 2] + 1])


def _edges(patches: np.ndarray, noise: Noise, measure: str, sigma: float) -> Edges:
    filter, (height, width) = Filter(measure, sigma), patches.shape[1:]
    # Leave out each patch's rim, where the border distorts the edges.
    down, across = (min(int(2.5 * sigma) + 1, (size - 1) // 3) for size in (height, width))
    inner = Region(across, down, width - 2 * across, height - 2 * down)
    step = 1 + (sigma >= 1)  # smoothed neighbours add little information
    stack = Frame(np.ascontiguousarray(patches))
    sizes = stack.fetch(filter.without_threshold().passes(), inner)
    if filter.is_outline:  # with no thresholds, every ridge
        ridges = stack.fetch(filter.passes("uint8"), inner)
        return Edges(np.sort(sizes[ridges > 0]), 0.0)
    sizes = np.abs(sizes[:, ::step, ::step])
    deviation = noise.coarse * gain(sigma, sigma)
    if noise.grainy:  # correlated noise gains less than white noise, so measure its edges
        levels = block_levels(sizes, 24 // step)
        if (levels := levels[levels > 0]).size:
            deviation = min(deviation, float(np.median(levels)) / MEASURES[measure].noise_rms)
    (ascending := sizes.ravel()).sort()
    ascending = ascending[: ascending.searchsorted(np.float32("inf"))]  # NaN comes last
    return Edges(ascending, MEASURES[measure].noise_ceiling * deviation * noise.spread)


def _volume_edges(frames: Iterable[Frame], filter: Filter, unit: float, ceiling: float) -> Edges:
    """Measure whole slices in three dimensions. `ceiling` is that of their noise in two."""
    few = [np.empty(0, np.float32)]
    for frame in frames:
        values = frame.fetch(filter.without_threshold().passes(), Region.whole(frame.shape)).ravel()
        few.append(values[:: values.size // VOLUME_SAMPLES | 1].copy())
    sizes = np.abs(np.concatenate(few), dtype=np.float64) / unit
    sigmas = [filter.smooth * scale for scale in filter.scales]
    gains = [filter.scales[n] * gain(sigmas[n], *sigmas[:n], *sigmas[n + 1 :]) for n in range(3)]
    axis = MEASURES[filter.measure].axis
    # The measure's constants are for two gradients of equal noise.
    deviation = max(*gains, hypot(*gains) / sqrt(2)) if axis is None else gains[2 - axis]
    ceiling = ceiling * deviation / gain(filter.smooth, filter.smooth)
    return Edges(np.sort(sizes[np.isfinite(sizes)]), ceiling)


def _examined(patches: np.ndarray) -> tuple[np.ndarray, Noise]:
    """Return the patches without hot pixels and padding, and their noise."""
    plain: Callable[[np.ndarray], np.ndarray] = without_mosaic if is_mosaic(patches) else np.asarray
    if not (fine := fine_level(plain(patches))):
        return patches, Noise(0.0, 0.0, 1.0)
    # A few at a time, so that the temporaries stay in the cache.
    groups = np.array_split(patches, -(-len(patches) // 3))
    patches = np.concatenate([_without_spikes(group, 12 * fine) for group in groups])
    inner = _without_fill(patches)
    noise = measure_noise(plain(inner), fine)
    # If there is no other outline, the flat areas are saturated objects, not padding.
    if inner is not patches and _edges(inner, noise, "l2", SIGMAS[-1]).strong:
        return inner, noise
    return patches, noise


def _without_spikes(patches: np.ndarray, height: float) -> np.ndarray:
    """Replace hot and dead pixels by the nearest value among their neighbours."""
    around = np.pad(patches, ((0, 0), (1, 1), (1, 1)), "reflect")
    bounds = []
    for pick in (np.fmin, np.fmax):
        sides = pick(around[..., :-2], around[..., 2:])
        rows = pick(sides, around[..., 1:-1])
        bounds.append(pick(pick(rows[:, :-2], rows[:, 2:]), sides[:, 1:-1]))
    low, high = bounds
    clipped = np.minimum(np.maximum(patches, low), high)
    return np.where(np.abs(patches - clipped) > height + 2 * (high - low), clipped, patches)


def _without_fill(patches: np.ndarray) -> np.ndarray:
    """Mark solid areas of a patch's lowest or highest value as missing."""
    for pick in (np.fmin, np.fmax):
        fill = patches == pick.reduce(patches, axis=(1, 2), keepdims=True)
        area = _counts(fill)
        rim = _counts(np.diff(fill, axis=1)) + _counts(np.diff(fill, axis=2))
        rest = fill[0].size - area
        # Either side may be thin, but neither may be scattered, as the zeros between photons are.
        short = rim <= np.maximum(rest / 4, sum(fill.shape[1:]))
        solid = short & (rim > 0) & (rim <= 1.1 * np.minimum(area, rest))
        if solid.any():
            patches = np.where(_grown(fill & solid[:, None, None]), np.float32("nan"), patches)
    return patches


def _counts(masks: np.ndarray) -> np.ndarray:
    """Count each patch's marked pixels. With an `axis`, NumPy takes several times as long."""
    return np.array([np.count_nonzero(mask) for mask in masks])


def _grown(areas: np.ndarray) -> np.ndarray:
    """Dilate by two pixels, as far as registering a frame blends its padding in."""
    for view in (areas, areas.swapaxes(1, 2)) * 2:
        view[:, 1:] |= view[:, :-1]
        view[:, :-1] |= view[:, 1:]
    return areas
