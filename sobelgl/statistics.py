"""Numbers that sum up frames: automatic strength, sharpness, and samples for display."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import Any

import numpy as np

from sobelgl.engines import Engine
from sobelgl.files.source import Frame, Source
from sobelgl.settings import FLOAT32_MAX, WHITE, Region, Settings
from sobelgl.threads import CORES, in_order

BAND_PIXELS = 1 << 20
SAMPLED_FRAMES = 16
PERCENTILE = 99.5


def evenly_spaced(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def sampled_frames(sources: Sequence[Source]) -> Iterator[tuple[Source, list[int]]]:
    """The frames that `auto` strength looks at, spread over all the sources."""
    starts = np.cumsum([0, *(source.frames for source in sources)])
    picks = evenly_spaced(starts[-1], SAMPLED_FRAMES)
    for which, group in groupby(picks, lambda pick: np.searchsorted(starts, pick, "right") - 1):
        yield sources[which], [int(pick - starts[which]) for pick in group]


def auto_strength(
    engine: Engine, frames: Iterable[Frame], settings: Settings, pixels: int
) -> float | None:
    """65535 over the 99.5th percentile of the finite, non-zero values, or None if there are none.

    `pixels` is at least the frames' total. Only the largest values are kept, so memory stays small.
    """
    keep = ceil(pixels * (1 - PERCENTILE / 100)) + 2
    largest, count, floor = [np.empty(0, np.float32)], 0, 0.0

    def sift(task: tuple[Frame, Region]) -> tuple[int, np.ndarray]:
        frame, band = task
        plain = settings._replace(
            strength=1.0, dtype="float32", kernel="tuned", black=-frame.offset
        )
        values = engine.fetch(frame.samples, plain, band).ravel()
        np.abs(values, out=values)
        found = np.count_nonzero(values > 0) - np.count_nonzero(values == np.inf)
        return int(found), values[values > floor]

    bands = (
        (frame, band)
        for frame in frames
        for band in Region.whole(frame.samples.shape).bands(BAND_PIXELS)
    )
    for found, candidates in in_order(sift, bands, min(CORES, 4)):
        count += found
        largest.append(candidates[candidates < np.inf])
        if sum(map(len, largest)) > 2 * keep:
            largest = [np.partition(np.concatenate(largest), -keep)[-keep:]]
            floor = largest[0][0]
    if not count:
        return None
    descending = np.sort(np.concatenate(largest))[::-1]
    rank = (count - 1) * (1 - PERCENTILE / 100)
    above, below = descending[[int(rank), ceil(rank)]].tolist()
    return rounded(WHITE / (above + (below - above) * (rank % 1)))


def rounded(strength: float) -> float:
    """The shortest decimal that is the same float32, so that a printed strength can be reused."""
    return float(str(np.float32(min(strength, FLOAT32_MAX))))


def sharpness(engine: Engine, frame: Any) -> float:
    """The mean of gx² + gy² over the pixels where it is finite."""
    total, count = 0.0, 0
    for band in Region.whole(frame.shape).bands(BAND_PIXELS // 4):
        values = engine.fetch(frame, Settings(measure="l2"), band).astype(np.float64)
        squares = np.vecdot(values, values).sum()
        if not np.isfinite(squares):
            values = values[np.isfinite(values)]
            squares = np.square(values).sum()
        total, count = total + squares, count + values.size
    return float(total / count) if count else float("nan")


def sample_rows(engine: Engine, frame: Any, settings: Settings, rows: int) -> np.ndarray:
    """The finite values, unscaled, in evenly spaced rows."""
    height, width = frame.shape
    plain = Settings(1.0, settings.measure, settings.view)
    if height * width <= 1 << 17:
        values = engine.fetch(frame, plain, Region.whole(frame.shape))
    else:
        lines = (Region(0, y, width, 1) for y in evenly_spaced(height, rows))
        values = np.concatenate([engine.fetch(frame, plain, line) for line in lines])
    return values[np.isfinite(values)]


def rate(frames: int, seconds: float) -> str:
    each = f"{1e3 * seconds / frames:.3f} ms each"
    return f"{frames} frames in {seconds:.3f} s: {frames / seconds:.1f} frames/s, {each}"
