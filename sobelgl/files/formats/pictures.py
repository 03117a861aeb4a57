"""Reads GIF, WebP, JPEG 2000 and rarer formats, with Pillow or imagecodecs."""

import os
import threading
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageMode, UnidentifiedImageError

from sobelgl.core.errors import InputError
from sobelgl.files.formats import geo
from sobelgl.files.formats.sidecars import sidecars
from sobelgl.files.formats.streams import Stream
from sobelgl.files.geometry import from_density
from sobelgl.files.normalise import Stored, oriented, oriented_size
from sobelgl.files.source import Source, StoredReader
from sobelgl.files.stream import frames_at_once

# Source has the size limit; Pillow's own is below what people bring.
Image.MAX_IMAGE_PIXELS = None

RAW = "bare samples need --raw WxH:TYPE"
# Modes that NumPy gets as they are; the others go through RGB.
PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
# Pillow runs Ghostscript for EPS and Windows' renderer for WMF, and IPTC can hold either.
UNSAFE_FORMATS = "EPS", "WMF", "IPTC"
# The type and prefix of the boxes of GeoJP2, of its forerunner, and of GMLJP2.
GEO_BOXES = b"uuid\xb1\x4b\xf8\xbd", b"uuid\x96\xa9\xf1\xf1", b"asoc"
FIRST_TILE, CODE_STREAM_END = b"\xff\x90\0\x0a", b"\xff\xd9"  # JPEG 2000's markers
GDAL_DRIVERS = {
    b"\0\0\0\x0cjP": "JP2OpenJPEG",
    b"\xff\x4f": "JP2OpenJPEG",
    b"GIF": "GIF",
    b"BM": "BMP",
    b"RIFF": "WEBP",
}


def sources(path: Path) -> list[Source]:
    """Return the picture or animation in a file. Raises InputError if its format is unknown."""
    opening = Stream(path).read(0, 8)
    for signature, driver in GDAL_DRIVERS.items():
        if not opening.startswith(signature):
            continue
        may_be_placed = sidecars(path) or (driver == "JP2OpenJPEG" and _has_geo_box(path))
        if may_be_placed and (found := geo.sources(path, driver)):
            return found
    try:
        header = _open(path)
    except UnidentifiedImageError:
        raise InputError(f"not an image in a format that sobelgl reads; {RAW}") from None
    with header:
        gif = header.format == "GIF"
        frames = getattr(_open(_Whole(path.read_bytes())) if gif else header, "n_frames", 1)
        orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
        shape = frames, *oriented_size(header.height, header.width, orientation)
        x, y = map(float, header.info.get("dpi", (0, 0)))
        geometry = from_density(*oriented_size(x, y, orientation), "inch")
        dtype = np.dtype(ImageMode.getmode(header.mode).typestr)
        codec = _codec(header, frames)
        if header.format == "SGI" and opening[3] == 2:
            raise InputError("16-bit SGI would be read at 8 bits; convert it to TIFF or PNG")

    def opener() -> StoredReader:
        if header.mode == "P" and frames == 1 and not codec:
            return lambda index: indexed(path.read_bytes(), orientation)
        data = path.read_bytes()
        # An unfinished download can be its full length, and OpenJPEG would decode the zeros.
        if header.format == "JPEG2000" and data.rfind(CODE_STREAM_END) < data.find(FIRST_TILE):
            raise InputError("the file is cut short")
        frame: Callable[[int], np.ndarray]
        if codec:
            decoded = codec(data)
            frame = (decoded if frames > 1 else decoded[None]).__getitem__
        else:
            frame = _Animation(_open(BytesIO(data))).frame
        return lambda index: Stored(oriented(frame(index), orientation))

    return [Source((path,), shape, dtype, opener, "T", geometry=geometry)]


def _open(file: Path | IO[bytes]) -> Image.Image:
    Image.init()
    return Image.open(file, formats=[name for name in Image.ID if name not in UNSAFE_FORMATS])


def _codec(header: Image.Image, frames: int) -> Callable[[bytes], np.ndarray] | None:
    """Return the decoder for a picture that Pillow would get wrong."""
    if header.format == "JPEG2000":  # Pillow narrows this and AVIF to 8 bits
        return imagecodecs.jpeg2k_decode
    if header.format == "AVIF":
        return imagecodecs.avif_decode
    # Pillow fails on the later palettes of a GIF that starts out grey.
    grey_animation = (header.format, header.mode) == ("GIF", "L") and frames > 1
    return imagecodecs.gif_decode if grey_animation else None


def _has_geo_box(path: Path) -> bool:
    with path.open("rb") as file:
        while len(box := file.read(16)) == 16:
            if box[4:].startswith(GEO_BOXES):
                return True
            length = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
            if not 8 <= length <= path.stat().st_size:
                break
            file.seek(length - 16, os.SEEK_CUR)
    return False


def indexed(data: bytes, orientation: int) -> Stored:
    """Decode a still picture with a palette. Its stored samples are the indices."""
    picture = _open(BytesIO(data))
    palette = np.frombuffer(bytes(picture.getpalette() or ()).ljust(768, b"\0"), np.uint8)
    indices = oriented(np.asarray(picture), orientation)
    return Stored(indices, convert=palette.reshape(-1, 3).__getitem__)


class _Animation:
    """Decodes frames in order, since each is drawn over those before it.

    Threads ask a little out of order, so recently skipped frames are kept.
    """

    def __init__(self, picture: Image.Image) -> None:
        self._picture, self._lock = picture, threading.Lock()
        self._most = frames_at_once(picture.width * picture.height)
        self._passed: dict[int, np.ndarray] = {}
        self._next = 0

    def frame(self, index: int) -> np.ndarray:
        with self._lock:
            if index not in self._passed:
                first = max(self._next if self._next <= index else 0, index - self._most)
                near = {n: kept for n, kept in self._passed.items() if 0 < index - n <= self._most}
                self._passed = near | {n: self._decode(n) for n in range(first, index + 1)}
                self._next = index + 1
            return self._passed.pop(index)

    def _decode(self, index: int) -> np.ndarray:
        picture = self._picture
        picture.seek(index)
        return np.asarray(picture if picture.mode in PLAIN_MODES else picture.convert("RGB"))


class _Whole(BytesIO):
    """Raises at the end of the data, which Pillow would take for the end of a GIF's animation."""

    def read(self, size: int | None = -1) -> bytes:
        if (found := super().read(size)) or not size:
            return found
        raise InputError("the file is cut short")
