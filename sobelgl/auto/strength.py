"""`auto` strength and contrast."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import ceil, inf

import numpy as np

from sobelgl.core.axes import evenly_spaced
from sobelgl.core.samples import for_engine, rounding_error
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import FLOAT32_MAX, WHITE, Region
from sobelgl.picture import Contrast, Recipe
from sobelgl.picture.render import unscaled_passes

BAND_PIXELS = 1 << 18  # few enough to stay in the cache
PERCENTILE = 99.5
OUTLIERS = 0.003  # the share left beyond black, and beyond white: more than there are hot pixels


def auto_strength(frames: Iterable[tuple[Recipe, Frame]], pixels: int) -> float:
    """Return 65535 over the 99.5th percentile of the edges, or at most 1 if there are none.

    Edges count if they are finite, larger than rounding error, and not the rim of a fill value.
    They are taken before the threshold, so that raising it does not change the brightness.
    `pixels` is at least the frames' total. Only the largest values are kept, to bound memory.
    """
    keep = ceil(pixels * (1 - PERCENTILE / 100)) + 2
    largest, count, floor, error = [np.empty(0, np.float32)], 0, np.float32(0), 0.0
    for sizes, error in _sizes(frames):
        count += int(np.count_nonzero(sizes > error))
        # Any size that `keep` others exceed will do as a floor. Guess one from a subsample.
        if not floor and 4 * keep < sizes.size:
            few = np.sort(sizes[::61])
            guess = few[-(2 * keep // 61 + 8) :][0]
            floor = guess if np.count_nonzero(sizes > guess) >= keep else floor
        largest.append(sizes.compress(sizes > max(floor, error)))
        if sum(map(len, largest)) > 2 * keep:
            largest = [np.partition(np.concatenate(largest), -keep)[-keep:]]
            floor = largest[0][0]
    if not count:
        return rounded(1 / max(1, error))
    descending = np.sort(np.concatenate(largest))[::-1]
    rank = (count - 1) * (1 - PERCENTILE / 100)
    above, below = descending[[int(rank), ceil(rank)]].tolist()
    return rounded(WHITE / (above + (below - above) * (rank % 1)))


def _sizes(frames: Iterable[tuple[Recipe, Frame]]) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each band's absolute edges, 0 where not finite, and the rounding error among them."""
    for recipe, frame in frames:
        passes, values = unscaled_passes(recipe, frame), sampled_values(frame)
        (low, high), radius, error = without_fill(values), passes[0].radius, 0.0
        if (low, high) != (-inf, inf) and not recipe.filter.spacing:
            samples = frame.read(Region.whole(frame.shape))
            frame = Frame(for_engine(samples, (samples < low) | (samples > high))[0])
        if radius and "float" in frame.dtype and values.size:
            error = rounding_error(float(np.median(values[::7])), frame.dtype)
        # Each band smooths the rows around it again, so it must be much taller than they are.
        for band in Region.whole(frame.shape).bands(max(BAND_PIXELS, 16 * radius * frame.shape[1])):
            sizes = frame.fetch(passes, band).ravel()
            if passes[-1].signed or passes[-1].operation == "image":
                np.abs(sizes, out=sizes)
            if not np.isfinite(sizes.max()):
                sizes[~np.isfinite(sizes)] = 0
            yield sizes, error


def auto_contrast(frames: Iterable[Frame], in_colour: bool) -> Contrast:
    """Return the file's values at black and at white that suit these frames."""

    def data(frame: Frame) -> np.ndarray:
        values = sampled_values(frame)
        low, high = without_fill(values)
        return frame.value(values[(values >= low) & (values <= high)].astype(np.float64))

    groups = (frame.colour() if frame.colour and in_colour else [frame] for frame in frames)
    return contrast_of(data(plane) for planes in groups for plane in planes)


def contrast_of(samples: Iterable[np.ndarray]) -> Contrast:
    """Return black and white for finite values. A flat image is black, and anything on it white."""
    values = np.sort(np.concatenate([*samples, np.empty(0)]))
    if not values.size:
        return 0.0, 1.0
    for beyond in (round(OUTLIERS * (values.size - 1)), 0):
        low, high = values[[beyond, -1 - beyond]].tolist()
        if low < high:
            return low, high
    return low, low + max(1.0, abs(low) * 1e-9)


def sampled_values(frame: Frame) -> np.ndarray:
    """Return the finite samples of a small frame, or of 64 rows of a large one."""
    values = np.concatenate([frame.read(region) for region in sampled_rows(frame.shape, 64)])
    return values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()


def sampled_rows(shape: tuple[int, ...], rows: int) -> list[Region]:
    """Return the whole of a small frame, or evenly spaced rows of a large one."""
    height, width = shape
    if height * width <= 1 << 17:
        return [Region.whole(shape)]
    return [Region(0, y, width, 1) for y in evenly_spaced(height, rows)]


def without_fill(values: np.ndarray, gap: float = 3, blended: float = 0) -> tuple[float, float]:
    """Return limits that leave out a detector's gaps or a plain margin, or infinite ones.

    A fill is a frequent extreme value, `gap` times the data's range or more away from the data.
    `blended` times as many values may lie between, as at the rim of a frame that was registered.
    """
    low, high = -inf, inf
    ends = [values.min(), values.max()] if values.size else []
    fills = [end for end in ends if np.count_nonzero(values == end) > values.size / 1000]
    if not fills:
        return low, high
    # Some detectors have a second marker next to the first.
    others = [abs(values - np.float64(fill)) > abs(float(fill)) * 1e-8 for fill in fills]
    data = np.sort(values[np.all(others, axis=0)])
    if np.count_nonzero(data[1:] != data[:-1]) < 8:  # a drawing
        return low, high
    beyond = data.size // 1000 + int(blended * min(values.size - data.size, data.size))
    first, last = float(data[beyond]), float(data[-1 - beyond])
    for fill in map(float, fills):
        if max(first - fill, fill - last) > gap * (last - first) > 0:
            low, high = (low, last / 2 + fill / 2) if fill > last else (first / 2 + fill / 2, high)
    return low, high


@lru_cache(16)
def rounded(strength: float) -> float:
    """Return the shortest decimal that is the same float32, so that it can be passed back."""
    return float(str(np.float32(min(strength, FLOAT32_MAX))))
