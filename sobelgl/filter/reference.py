"""The filter's definition, in plain NumPy. It shares no arithmetic with the engines."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from sobelgl.core.samples import real_type
from sobelgl.filter.gaussian import mirrored, plane_weights, weights
from sobelgl.filter.passes import WHITE, Pass, Region, radius

# Each measure as a function of gx, gy and, in a volume, gz.
FORMULAS: dict[str, Callable[..., np.ndarray]] = {
    "l1": lambda *g: reduce(np.add, map(np.abs, g)),
    "l2": lambda *g: np.sqrt(reduce(np.add, (each.astype(np.float64) ** 2 for each in g))),
    "x": lambda *g: g[0],
    "y": lambda *g: g[1],
    "z": lambda *g: g[2],
}


def run(pass_: Pass, slices: Sequence[np.ndarray], centre: int, region: Region) -> np.ndarray:
    """Return the result that every engine must give for `slices[centre]`, bit for bit."""
    with np.errstate(all="ignore"):
        if pass_.operation == "outlines":
            return _outlines(slices[centre], pass_)
        if pass_.operation == "image":
            values = _image(slices[centre], pass_.black, region)
        else:
            values = _edges(slices, centre, pass_, region)
            if region.step > 1:
                values = _peaks(_blocks(values, region))
            threshold = np.float32(pass_.threshold)
            if pass_.mask:
                full = np.iinfo(pass_.dtype).max
                return np.where(np.abs(values) >= threshold, full, 0).astype(pass_.dtype)
            values = np.where(np.abs(values) < threshold, 0, values)
            if pass_.dtype == "uint16":
                values = np.abs(values)
        scaled = values * np.float32(pass_.strength)
    if pass_.dtype == "uint16":
        return np.nan_to_num(scaled).clip(0, WHITE).astype(np.uint16)
    return np.where(np.isnan(scaled), np.float32("nan"), scaled)


def _with_neighbours(frame: np.ndarray, pass_: Pass, region: Region) -> np.ndarray:
    """Return the region and one pixel around it, smoothed, with the border replicated."""
    rows = np.arange(region.y - 1, region.y + region.height + 1).clip(0, frame.shape[0] - 1)
    columns = np.arange(region.x - 1, region.x + region.width + 1).clip(0, frame.shape[1] - 1)
    if not pass_.radius:
        return frame[rows].take(columns, axis=1)
    indices = (
        mirrored(np.arange(places[0] - pass_.radius, places[-1] + pass_.radius + 1), size)
        for places, size in zip((rows, columns), frame.shape, strict=True)
    )
    samples = frame[np.ix_(*indices)].astype(real_type(frame.dtype.name))
    smoothed = _smoothed(samples, *plane_weights(pass_, samples.dtype.name))
    return smoothed[np.ix_(rows - rows[0], columns - columns[0])]


def _smoothed(samples: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Smooth the columns, then the rows."""
    inner = np.s_[len(down) - 1 : 1 - len(down)]
    return _around_holes(
        lambda plane: _weighted_down(_weighted_down(plane, down).T, across).T,
        samples,
        (inner, inner),
    )


def _smoothed_along_z(slices: Sequence[np.ndarray], z: int, sigma: float) -> np.ndarray:
    """Return one slice, smoothed along z alone."""
    real = real_type(slices[z].dtype.name)
    taps, halo = np.array(weights(sigma, real), real), radius(sigma)
    near = mirrored(np.arange(z - halo, z + halo + 1), len(slices))
    samples = np.array([slices[index] for index in near], real)
    if not halo:
        return samples[0]
    return _around_holes(lambda stack: _weighted_down(stack, taps)[0], samples, halo)


def _around_holes(
    blur: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, kept: Any
) -> np.ndarray:
    """Blur with missing samples left out. They stay missing in the result, `samples[kept]`."""
    missing = np.isnan(samples)
    if not missing.any():
        return blur(samples)
    present = blur(np.where(missing, 0, samples)) / blur((~missing).astype(samples.dtype))
    return np.where(missing[kept], np.nan, present)


def _weighted_down(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Convolve columns from the outside in, adding each pair of samples before weighting it."""
    radius = len(taps) - 1
    rows = [plane[top : top + len(plane) - 2 * radius] for top in range(2 * radius + 1)]
    total = taps[radius] * (rows[0] + rows[-1])
    for far in reversed(range(radius)):
        pair = rows[radius - far] + rows[radius + far] if far else rows[radius]
        fused = plane.dtype == np.float32
        total = _fused(taps[far], pair, total) if fused else taps[far] * pair + total
    return total


def _fused(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return a * b + c, rounded once to float32.

    The product is exact in float64. An inexact sum is rounded to odd, which is never a tie, so that
    rounding it again gives what a single rounding would.
    """
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)
    nudged = (np.abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    total[nudged] = np.nextafter(total[nudged], lost[nudged] * np.inf)
    return total.astype(np.float32)


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a - b in float32, subtracting first so that a large offset loses no digits."""
    if a.dtype.kind in "iu" and a.itemsize == 8:
        # Neither float64 nor the samples' own type holds every difference; its size fits uint64.
        size = (np.maximum(a, b) - np.minimum(a, b)).astype(np.uint64).astype(np.float32)
        return np.where(a < b, -size, size)
    return np.subtract(a, b, dtype=real_type(a.dtype.name)).astype(np.float32, copy=False)


def _one_two_one(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return (a + c) + 2 * b


def _gradients(padded: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return gx and gy inside a border of one pixel. They are NaN beside a missing sample."""
    across = _difference(padded[:, 2:], padded[:, :-2])
    down = _difference(padded[2:], padded[:-2])
    gx = _one_two_one(across[:-2], across[1:-1], across[2:])
    gy = _one_two_one(down[:, :-2], down[:, 1:-1], down[:, 2:])
    if not (missing := np.isnan(padded)).any():
        return gx, gy
    missing = missing[:-2] | missing[1:-1] | missing[2:]
    missing = missing[:, :-2] | missing[:, 1:-1] | missing[:, 2:]
    return tuple(np.where(missing, np.float32("nan"), each) for each in (gx, gy))


def _volume_gradients(slices: Sequence[np.ndarray], centre: int, pass_: Pass) -> list[np.ndarray]:
    """Return gx, gy and gz. If one is NaN, all are."""
    (z_scale, y_scale, _), planes = pass_.scales, []
    for z in np.clip([centre - 1, centre, centre + 1], 0, len(slices) - 1):
        plane = _smoothed_along_z(slices, z, pass_.smooth * z_scale) if pass_.radius else slices[z]
        planes.append(_with_neighbours(plane, pass_, Region.whole(plane.shape)))
    gx, gy = (_one_two_one(*each) for each in zip(*map(_gradients, planes), strict=True))
    deep = _difference(planes[2], planes[0])
    deep = _one_two_one(deep[:, :-2], deep[:, 1:-1], deep[:, 2:])
    gz = _one_two_one(deep[:-2], deep[1:-1], deep[2:])
    missing = np.isnan(gx) | np.isnan(gy) | np.isnan(gz)
    scaled = gx, gy * np.float32(y_scale), gz * np.float32(z_scale)
    return [np.where(missing, np.float32("nan"), each) for each in scaled]


def _measured(measure: str, *gradients: np.ndarray) -> np.ndarray:
    return FORMULAS[measure](*gradients).astype(np.float32, copy=False)


def _edges(slices: Sequence[np.ndarray], centre: int, pass_: Pass, region: Region) -> np.ndarray:
    if pass_.operation == "copy":
        return slices[centre][region.rows, region.columns].astype(np.float32)
    if pass_.operation == "volume":
        return _measured(pass_.measure, *_volume_gradients(slices, centre, pass_))
    return _measured(pass_.measure, *_gradients(_with_neighbours(slices[centre], pass_, region)))


def _outlines(frame: np.ndarray, pass_: Pass) -> np.ndarray:
    """Return 255 on the ridges that are connected, through other ridges, to a strong one."""
    height, width = frame.shape
    ridges = np.full(frame.shape, np.nan, np.float32)
    for band in Region(1, 1, width - 2, height - 2).bands(1 << 18) if min(frame.shape) > 2 else ():
        padded = _with_neighbours(frame, pass_, band.grown(1, frame.shape))
        ridges[band.rows, band.columns] = _ridges(*_gradients(padded))
    outlines = ridges >= np.float32(pass_.threshold)
    weak = set(np.flatnonzero((ridges >= np.float32(pass_.low)) & ~outlines).tolist())
    neighbours = [y * width + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
    pending = np.flatnonzero(outlines).tolist()
    while pending and weak:
        pixel = pending.pop()
        for found in weak.intersection([pixel + offset for offset in neighbours]):
            weak.remove(found)
            pending.append(found)
            outlines.flat[found] = True
    return outlines * np.uint8(255)


def _ridges(gx: np.ndarray, gy: np.ndarray) -> np.ndarray:
    """Return l2 where it peaks along the gradient, and NaN elsewhere, without the outer pixels.

    One step along the gradient lies between the nearest pixel on its main axis and a diagonal one.
    """
    sizes, (y, x) = _measured("l2", gx, gy), np.ogrid[1 : len(gx) - 1, 1 : gx.shape[1] - 1]
    gx, gy, size = gx[y, x], gy[y, x], sizes[y, x]
    across, slant = np.abs(gx) >= np.abs(gy), np.where((gx < 0) == (gy < 0), 1, -1)
    share = np.minimum(np.abs(gx), np.abs(gy)) / np.maximum(np.abs(gx), np.abs(gy))
    is_ridge = np.full(size.shape, True)
    # One side is strict, so that of two tied pixels only the first is kept.
    for side, exceeds in ((-1, np.greater), (1, np.greater_equal)):
        near = sizes[y + side * ~across, x + side * across]
        down, right = np.where(across, slant, 1), np.where(across, 1, slant)
        diagonal = sizes[y + side * down, x + side * right]
        diagonal = np.where(np.isnan(diagonal), near, diagonal)
        is_ridge &= exceeds(size - near, share * (diagonal - near))
    return np.where(is_ridge, size, np.nan)


def _peaks(blocks: np.ndarray) -> np.ndarray:
    """Return each block's strongest value, with its sign. In a tie the positive one wins."""
    high, low = (pick.reduce(blocks, axis=(1, 3)) for pick in (np.fmax, np.fmin))
    return np.where(high >= -low, high, low) + np.float32(0)  # never -0


def _image(frame: np.ndarray, black: float, region: Region) -> np.ndarray:
    real = np.dtype(real_type(frame.dtype.name)).type
    values = frame[region.rows, region.columns].astype(real)
    if region.step > 1:
        blocks = _blocks(values.astype(np.float64), region)
        # The order fixes the bits: down each column from zero, then the columns left to right.
        columns = 0.0 + np.nancumsum(blocks, axis=1)[:, -1]
        sums = np.cumsum(columns, axis=2)[..., -1]
        values = (sums / np.count_nonzero(~np.isnan(blocks), axis=(1, 3))).astype(real)
    return (values - real(black)).astype(np.float32)


def _blocks(values: np.ndarray, region: Region) -> np.ndarray:
    """Reshape to (block row, row, block column, column), padding with NaN."""
    (rows, columns), step = region.shape, region.step
    fill = (0, rows * step - region.height), (0, columns * step - region.width)
    return np.pad(values, fill, constant_values=np.nan).reshape(rows, step, columns, step)
