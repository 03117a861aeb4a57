"""Converts samples to the engines' types, keeping their values, and matches `nodata`."""

from math import inf

import numpy as np

from sobelgl.core.errors import InputError

WIDE_TYPES = ("int32", "uint32", "int64", "uint64", "float64")  # more digits than float32
SOURCE_TYPES = ("int16", "uint16", "float32", *WIDE_TYPES)
ENGINE_TYPE = {
    **dict.fromkeys(("bool", "uint8"), "uint16"),
    "int8": "int16",
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
    **{name: name for name in SOURCE_TYPES},
}
_AS_THEY_ARE = {np.dtype(name) for name in SOURCE_TYPES if "int64" not in name}
LUMA = 19595, 38470, 7471  # out of 65536
HUGE = 1e30  # a nodata this large is a marker that people write with few digits, such as -3.4e38


def engine_type(name: str, missing: bool = False) -> str:
    """Return the type in which engines take these samples: a float if any may be `missing`.

    Raises InputError for a type that cannot be filtered.
    """
    if name not in ENGINE_TYPE:
        raise InputError(f"samples of type {name} cannot be filtered; use integers or floats")
    return real_type(name) if missing else ENGINE_TYPE[name]


def real_type(name: str) -> str:
    """Return the float type in which these samples are smoothed."""
    return "float64" if name in WIDE_TYPES else "float32"


def for_engine(frames: np.ndarray, missing: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """Return contiguous samples in an engine's type, and an offset to add back for the image.

    Samples are NaN where `missing` is true. Raises InputError if that would lose digits.
    """
    if missing is None and frames.dtype in _AS_THEY_ARE and frames.flags.aligned:
        return np.ascontiguousarray(frames), 0.0
    missing = missing if missing is not None and missing.any() else None
    dtype, offset = engine_type(frames.dtype.name, missing is not None), 0
    if is_int64(frames.dtype.name) and frames.size:
        offset = _level(frames, missing)
        frames = frames - offset if offset else frames
    if missing is None:
        return np.require(frames, dtype, ["C", "A", "E"]), float(offset)
    held = np.array(frames, dtype, order="C")
    held[missing] = np.nan
    return held, float(offset)


def _level(frames: np.ndarray, missing: np.ndarray | None) -> int:
    present = frames if missing is None else frames[~missing]
    low, high = (int(present.min()), int(present.max())) if present.size else (0, 0)
    return level_of(low, high, exact=missing is not None)


def level_of(low: int, high: int, *, exact: bool) -> int:
    """Return what to subtract from 64-bit integers in this range so that float64 can hold them.

    Subtracting changes no difference. With `exact`, raises InputError if nothing would do.
    """
    if high - low < 2**52:
        return low >> 11 << 11 if low > 2**40 or high < -(2**40) else 0  # a float holds this
    if exact:
        raise InputError(
            "64-bit integers with missing samples may span at most 2**52; convert them to float64"
        )
    return 0


def rounding_error(level: float, dtype: str) -> float:
    """Return the largest false edge that smoothing leaves beside a hole, in an area at `level`."""
    return 32 * float(np.finfo(real_type(dtype)).eps) * abs(level)


def is_int64(dtype: str) -> bool:
    """Return whether these samples are 64-bit integers, which no float holds exactly."""
    return dtype in ("int64", "uint64")


def span_of(samples: np.ndarray, stored: np.dtype) -> int:
    """Return the range of samples that were `stored` as 64-bit integers, and 0 for any others."""
    if stored.kind == "f" or stored.itemsize < 8 or not samples.size:
        return 0
    low, high = np.fmin.reduce(samples, axis=None), np.fmax.reduce(samples, axis=None)
    return 0 if np.isnan(low) else int(high) - int(low)


def require_smoothable(span: int) -> None:
    """Raise InputError if smoothing in float64 would round away the edges of 64-bit integers."""
    if span >= 2**44:
        raise InputError(
            "64-bit integers that span 2**44 or more cannot be smoothed exactly; give any fill "
            "value as nodata, or convert them to float64"
        )


def nodata_range(nodata: float, dtype: str) -> tuple[float, float] | None:
    """Return the lowest and highest samples that match `nodata`, or None if none of this type can.

    This is the one rule for files, host arrays and GPU arrays.
    """
    if "float" not in dtype:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= nodata <= high and nodata == int(nodata)
        return (int(nodata), int(nodata)) if fits else None
    if HUGE <= abs(nodata) < inf:
        # Rounding to bfloat16's three digits can move it by more than the usual margin.
        margin = abs(nodata) * (4e-3 if dtype == "bfloat16" else 1e-3)
        real = np.finfo(real_type(dtype))
        if abs(nodata) - margin > (largest := float(real.max)):
            return None
        low, high = np.clip([nodata - margin, nodata + margin], -largest, largest)
        return float(real.dtype.type(low)), float(real.dtype.type(high))
    with np.errstate(over="ignore"):
        rounded = np.dtype(dtype.replace("bfloat16", "float32")).type(nodata)
    if dtype == "bfloat16":  # NumPy lacks it; it is the upper half of a float32, rounded to even
        bits = int(rounded.view(np.uint32))
        rounded = np.uint32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return float(rounded), float(rounded)


def with_nodata(
    samples: np.ndarray, missing: np.ndarray | None, nodata: float | None, colour: bool = False
) -> np.ndarray | None:
    """Return `missing` with the samples that match `nodata` added.

    With `colour` the last axis is channels, and a pixel is missing if all its colours match.
    """
    limits = None if nodata is None else nodata_range(nodata, samples.dtype.name)
    if limits is None:
        return missing
    low, high = limits
    if colour:
        samples = samples[..., : 3 if samples.shape[-1] > 2 else 1]
    if low == high:
        found = samples == low
    else:
        found = (samples >= np.float64(low)) & (samples <= np.float64(high))
    found = found.all(axis=-1) if colour else found
    return found if missing is None else found | missing


def luma(colour: np.ndarray) -> np.ndarray:
    """Convert (rows, columns, 3 or more) to grey. Unsigned bytes are first widened to 16 bits."""
    if colour.dtype.kind == "f" or colour.dtype.itemsize > 2:
        red, green, blue = (colour[..., c] * np.float64(w / 65536) for c, w in enumerate(LUMA))
        return red + green + blue
    signed, gain = colour.dtype.kind == "i", 257 if colour.dtype == np.uint8 else 1
    grey = np.empty(colour.shape[:2], np.int16 if signed else np.uint16)
    # A few rows at a time, so that the 32-bit sums stay in the cache.
    rows, wide = max(1, 65536 // colour.shape[1]), np.int32 if signed else np.uint32
    for top in range(0, len(colour), rows):
        part = colour[top : top + rows]
        terms = (np.multiply(part[..., c], w * gain, dtype=wide) for c, w in enumerate(LUMA))
        grey[top : top + rows] = sum(terms, wide(32768)) >> 16
    return grey


def is_colour(shape: tuple[int, ...]) -> bool:
    """Return whether an array with unnamed axes has channels last: grey, RGB or RGBA."""
    return len(shape) > 2 and shape[-1] in (1, 3, 4)
