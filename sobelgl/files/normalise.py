"""Turns a file's samples into a frame: widening, luma, orientation and missing values."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from sobelgl.core.samples import for_engine, luma, span_of, with_nodata
from sobelgl.engines.frame import Frame

TRANSPOSED = 5, 6, 7, 8  # the orientations that exchange rows and columns

Number = TypeVar("Number", int, float)


class Stored(NamedTuple):
    """One frame as its file holds it, but upright: what a format's reader returns.

    Without a slope the image is `samples + offset`, with 8-bit samples widened. With one, even of
    1, it is `samples * slope + offset` in float64, and the source's `dtype` says so.
    """

    samples: np.ndarray  # (rows, columns), or (rows, columns, channels) of colour or alpha
    missing: np.ndarray | None = None  # (rows, columns)
    nodata: float | None = None  # samples stored as this are missing too
    convert: Callable[[np.ndarray], np.ndarray] | None = None  # palette or CMYK to grey or RGB
    slope: float | None = None
    offset: float = 0.0
    intercept: float = 0.0  # not in the image, but in the values that the window reads out
    colour: Callable[[], Sequence[Frame]] | None = None  # as in `Frame`, if `samples` are luma


def normalised(stored: Stored, nodata: float | None = None) -> Frame:
    """Return the frame for an engine. Samples that are stored as `nodata` are missing too."""
    samples, missing = stored.samples, stored.missing
    for value in {stored.nodata, nodata}:
        missing = with_nodata(samples, missing, value, colour=samples.ndim == 3)
    if stored.convert:
        samples = stored.convert(samples)
    offset = stored.offset
    if stored.slope is not None:
        samples, offset = np.multiply(samples, stored.slope, dtype=np.float64) + offset, 0.0

    def frame_of(plane: np.ndarray) -> Frame:
        frame = _grey(plane, missing)
        frame.offset, frame.intercept = frame.offset + offset / frame.scale, stored.intercept
        return frame

    frame = frame_of(samples)
    frame.colour = stored.colour
    if samples.ndim == 3 and samples.shape[2] >= 3:
        frame.colour = cache(lambda: [frame_of(samples[..., channel]) for channel in range(3)])
    return frame


def _grey(samples: np.ndarray, missing: np.ndarray | None) -> Frame:
    """Make a frame from (rows, columns) or (rows, columns, channels). Alpha is dropped."""
    if samples.ndim == 3 and samples.shape[2] < 3:
        samples = samples[..., 0]
    offset = 0.0
    if samples.dtype == np.bool_:
        samples = np.where(samples, np.uint8(255), np.uint8(0))
    if samples.dtype == np.int8:
        # 257 times the lowest value does not fit int16.
        samples, offset = samples.view(np.uint8) ^ 128, -128 * 257
    gain = 257 if samples.dtype == np.uint8 else 1
    if samples.ndim == 3:
        samples = luma(samples)
    elif gain > 1:
        samples = np.multiply(samples, gain, dtype=np.uint16)
    held, level = for_engine(samples, missing)
    return Frame(held, offset + level, 1 / gain, span=span_of(held, samples.dtype))


def to_8_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Spread samples of fewer than 8 bits over 0 to 255."""
    return (samples.astype(np.uint16) * 255 // (2**bits - 1)).astype(np.uint8)


def cmyk_to_rgb(inks: np.ndarray) -> np.ndarray:
    """Convert inks to RGB, without a colour profile."""
    full = 1 if inks.dtype.kind == "f" else np.iinfo(inks.dtype).max
    light = (full - inks[..., :3]) * ((full - inks[..., 3:4]) / full)
    return light if inks.dtype.kind == "f" else light.round().astype(inks.dtype)


def exif_orientation(exif: bytes) -> int:
    """Return the orientation in an EXIF block, or 1 if it has none or is malformed."""
    if exif:
        from PIL import ExifTags, Image

        with suppress(SyntaxError, struct.error):  # a picture is still good without it
            (tags := Image.Exif()).load(exif)
            return tags.get(ExifTags.Base.Orientation, 1)
    return 1


def oriented(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Turn a picture upright, given its EXIF or TIFF orientation."""
    if orientation in TRANSPOSED:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


def oriented_size(first: Number, second: Number, orientation: int) -> tuple[Number, Number]:
    """Return a size or a resolution along the two axes, once the picture is upright."""
    return (second, first) if orientation in TRANSPOSED else (first, second)
