"""JPEG. Decoders fill missing data with grey, so the reader checks for that itself."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.formats import geo
from sobelgl.files.formats.sidecars import sidecars
from sobelgl.files.geometry import Geometry, from_density
from sobelgl.files.normalise import Stored, exif_orientation, oriented, oriented_size
from sobelgl.files.source import Source, own_record
from sobelgl.files.write import Target

JFIF, EXIF, COMMENT, SCAN = 0xE0, 0xE1, 0xFE, 0xDA
FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
JPEG_LS = 0xF7
CUT = "its JPEG data is cut short"


class JpegHeader(NamedTuple):
    """A JPEG's segments, and the end of its data."""

    segments: list[tuple[int, bytes]]  # the marker and content of each, up to the first scan
    end: int  # where the picture's data ends. A preview or a film may follow.

    @classmethod
    def parse(cls, data: bytes) -> "JpegHeader":
        """Parse a JPEG's markers. Raises InputError if it is cut short."""
        segments, at = [], 2
        while 0 <= (at := data.find(b"\xff", at)) <= len(data) - 4:
            marker, length = struct.unpack_from(">BH", data, at + 1)
            if marker in (0, 0xFF):  # filling
                at += 1
            elif marker != SCAN:
                segments.append((marker, data[at + 4 : at + 2 + length]))
                at += 2 + length
            elif (end := data.find(b"\xff\xd9", at)) > 0:
                return cls(segments, end)
            else:
                break
        raise InputError(CUT)

    def content(self, marker: int, opening: bytes = b"") -> bytes:
        """Return the first segment with this marker and prefix, or nothing."""
        return next((s for m, s in self.segments if m == marker and s.startswith(opening)), b"")


def sources(path: Path) -> list[Source]:
    """Return the picture in a JPEG file."""
    header = JpegHeader.parse(path.read_bytes())
    frame = next((s for marker, s in header.segments if marker in (*FRAME_HEADERS, JPEG_LS)), b"")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    orientation, geometry = exif_orientation(header.content(EXIF, b"Exif")), Geometry()
    unit, x, y = struct.unpack_from(">7xBHH", header.content(JFIF, b"JFIF").ljust(12, b"\0"))
    if unit in (1, 2):
        geometry = from_density(*oriented_size(x, y, orientation), "inch" if unit == 1 else "cm")
    codec = imagecodecs.jpegls_decode if header.content(JPEG_LS) else decode

    def read(index: int) -> Stored:
        samples = codec(path.read_bytes())
        if channels == 4:
            from PIL import Image  # it knows the ways in which CMYK is stored

            with Image.open(path, formats=["JPEG"]) as inks:
                samples = np.asarray(inks.convert("RGB"))
        return Stored(oriented(samples, orientation))

    shape, dtype = oriented_size(height, width, orientation), np.dtype("u2" if bits > 8 else "u1")
    record = own_record(header.content(COMMENT, b"sobelgl"))
    plain = Source((path,), shape, dtype, lambda: read, geometry=geometry, record=record)
    if record or not sidecars(path):
        return [plain]
    return geo.sources(path, "JPEG", verify=lambda: read(0)) or [plain]


def decode(data: bytes, space: str | None = None) -> np.ndarray:
    """Decode a JPEG. Raises InputError if it is cut short.

    `space` is a colour space to assume and keep. By default the result is grey or RGB.
    """
    end = JpegHeader.parse(data).end
    decoded = partial(imagecodecs.jpeg_decode, colorspace=space, outcolorspace=space)
    samples = decoded(data)
    # If data was cut before the end marker, the picture ends in mid-grey and more bytes change it.
    grey = (samples[-1, -1] == (last := int(samples.flat[-1]))).all() and last.bit_count() == 1
    if grey and (decoded(data[:end] + b"\x55\xa3" * 64 + data[end:]) != samples).any():
        raise InputError(CUT)
    return samples


def encode(target: Target, band: np.ndarray) -> np.ndarray:
    """Round a band to 8 bits."""
    if band.dtype == np.uint8:
        return band
    return (np.add(band, 128, dtype=np.uint32) // 257).astype(np.uint8)


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write one frame, with the record as its comment."""
    from PIL import Image

    picture = Image.fromarray(np.concatenate(list(bands)))
    # Colour at half the resolution would smear an overlay's thin lines.
    picture.save(file, "JPEG", quality=95, subsampling="4:4:4", comment=target.record)
