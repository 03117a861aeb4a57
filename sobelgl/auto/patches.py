"""Samples a bounded number of small squares from frames of any size, number and type."""

from collections.abc import Iterable, Iterator
from math import ceil, frexp, isqrt, ldexp
from typing import NamedTuple

import numpy as np

from sobelgl.core.axes import evenly_spaced
from sobelgl.core.samples import rounding_error
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import Region

SIDE = 128
SEARCHED_PIXELS = 1 << 22  # pixels of each frame that are searched for the most contrast
SEARCHED_BANDS = 64


class Patches(NamedTuple):
    """Float32 squares, NaN where samples are missing, each with its own level subtracted."""

    samples: np.ndarray
    unit: float  # what 1 stands for; it keeps squares and sums within float32's range
    rounding_error: float  # the false edges that smoothing leaves beside missing samples, or 0


def spread_patches(frame: Frame, count: int) -> Patches:
    """Return at most `count` patches, evenly spaced over a frame."""
    return _stacked([frame.read(region) for region in _grid(frame.shape, count)])


def sample_patches(frames: Iterable[Frame], spread: int, busiest: int) -> Patches:
    """Return evenly spaced patches, and those with the most contrast, for sparse content."""
    even: list[np.ndarray] = []
    busy: list[tuple[float, np.ndarray]] = []
    for frame in frames:
        if frame.shape[0] * frame.shape[1] <= SEARCHED_PIXELS:
            frame = Frame(frame.read(Region.whole(frame.shape)))  # one download, or one Dask call
        even += [frame.read(region).copy() for region in _grid(frame.shape, spread)]
        if max(frame.shape) > SIDE:
            busy += [(c, frame.read(region).copy()) for c, region in _busiest(frame, busiest)]
            busy = sorted(busy, key=lambda pair: -pair[0])[:busiest]
    # In a shuffled order, as a regular step could take the same place from every frame.
    picks = np.argsort(np.arange(len(even)) * 0.618034 % 1)[: 2 * spread]
    return _stacked([even[pick] for pick in picks] + [patch for _, patch in busy])


def _grid(shape: tuple[int, ...], count: int) -> Iterator[Region]:
    rows, columns = (ceil(size / SIDE) for size in shape)
    rows = min(rows, max(isqrt(count), count // columns))
    columns = min(columns, count // rows)
    for row in range(rows):
        for column in range(columns):
            yield _around(shape, (row + 0.5) * shape[0] / rows, (column + 0.5) * shape[1] / columns)


def _around(shape: tuple[int, ...], y: float, x: float) -> Region:
    height, width = (min(SIDE, size) for size in shape)
    top = min(max(int(y) - height // 2, 0), shape[0] - height)
    return Region(min(max(int(x) - width // 2, 0), shape[1] - width), top, width, height)


def _busiest(frame: Frame, count: int) -> list[tuple[float, Region]]:
    """Return the places where bands across the frame change most, and by how much."""
    height, width = frame.shape
    tall, run = min(4, height), min(4, width)
    used = min(width, SEARCHED_PIXELS // tall) // run * run
    strips = min(height // tall, SEARCHED_PIXELS // tall // used)
    bands = min(SEARCHED_BANDS, strips)
    rows = strips // bands * tall
    starts = evenly_spaced(height - rows + 1, bands)
    tops = np.add.outer(starts, np.arange(0, rows, tall)).ravel().tolist()
    lines = (frame.read(Region(0, top, used, rows)).reshape(-1, tall, used) for top in starts)
    with np.errstate(all="ignore"):
        # The minimum of a few rows removes hot pixels, and the mean along a run most noise.
        least = np.concatenate([np.fmin.reduce(band, axis=1) for band in lines])
        levels = least.reshape(len(tops), -1, run) @ np.full(run, 1 / run)
        steps = np.abs(levels - np.roll(levels, 2, axis=1))
    steps[:, :2] = 0
    steps[~np.isfinite(steps)] = 0
    found, near = [], SIDE // 2
    for _ in range(count):
        band, place = divmod(int(steps.argmax()), steps.shape[1])
        if not steps[band, place]:
            break
        found.append((float(steps[band, place]), _around(frame.shape, tops[band], place * run)))
        close = np.abs(np.subtract(tops, tops[band])) <= near
        steps[close, max(0, place - near // run) : place + near // run + 1] = 0
    return found


def _stacked(patches: list[np.ndarray]) -> Patches:
    shape = np.max([patch.shape for patch in patches] or [(1, 1)], axis=0)
    levelled = [_levelled(patch) for patch in patches]
    size = max((_typical(np.abs(patch)).item() for patch in levelled), default=0)
    size = size or max((np.abs(p[np.isfinite(p)]).max(initial=0) for p in levelled), default=0)
    unit = ldexp(1, frexp(size)[1] - 1)  # a power of two, so that dividing is exact
    samples = np.full((max(1, len(patches)), *shape), np.nan, np.float32)
    with np.errstate(over="ignore"):
        for room, patch in zip(samples, levelled, strict=False):
            room[: patch.shape[0], : patch.shape[1]] = patch / unit
    samples[np.abs(samples) > 1e12] = np.nan  # infinite, or a mark for missing data
    holed = (patch for patch in patches if patch.dtype.kind == "f" and np.isnan(patch).any())
    levels = ((np.median(p[np.isfinite(p)]), p.dtype.name) for p in holed if np.isfinite(p).any())
    return Patches(samples, unit, max((rounding_error(*each) for each in levels), default=0.0))


def _levelled(patch: np.ndarray) -> np.ndarray:
    """Subtract a typical sample in float64, so that a large offset loses no digits."""
    level = _typical(patch)
    if not level and (finite := patch[np.isfinite(patch)]).size:
        level = finite[np.abs(finite).argmin()]
    if patch.dtype.kind in "iu" and patch.itemsize == 8:
        size = (np.maximum(patch, level) - np.minimum(patch, level)).astype(np.uint64)
        return np.where(patch < level, -1.0, 1.0) * size
    with np.errstate(over="ignore", invalid="ignore"):
        return np.subtract(patch, level, dtype=np.float64)


def _typical(patch: np.ndarray) -> np.generic:
    """Return the median of a few samples outside flat areas, which may be padding; or else 0."""
    few = patch[::3, ::3]
    inner = few[1:, 1:]
    varied = np.sort(inner[np.isfinite(inner) & (inner != few[1:, :-1]) & (inner != few[:-1, 1:])])
    middle: np.generic = varied[len(varied) // 2] if len(varied) else patch.dtype.type(0)
    return middle
