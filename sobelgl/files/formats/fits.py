"""FITS: every image extension, tile-compressed ones too. Each is read where it lies."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError, one_line
from sobelgl.files.formats.streams import Inflated, Stream, stream_opener
from sobelgl.files.geometry import Placement
from sobelgl.files.normalise import Stored
from sobelgl.files.source import NotAnImage, Source, StoredReader, own_record, stateless

try:
    from astropy.io import fits as fits
except ImportError:
    raise InputError('FITS needs astropy: pip install ".[fits]" in sobelgl\'s folder') from None

TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
# FITS has each width of integer in one signedness. This BZERO stands for the other.
OTHER_SIGN = {(8, -128): "i1", (16, 2**15): "u2", (32, 2**31): "u4", (64, 2**63): "u8"}


class Unit(NamedTuple):
    """A header and data unit, and where its parts lie."""

    header: Any
    start: int
    data: int
    end: int


class Headers(NamedTuple):
    """What a FITS result takes from its source."""

    own: Any
    primary: Any  # if the image is an extension
    tables: bytes  # whole units, which follow the file's last image


def sources(path: Path) -> list[Source]:
    """Return each image in the file. Raises InputError if it is damaged or has none."""
    open_stream = stream_opener(path)
    units = list(_units(stream := open_stream()))
    # Tables of coordinates and distortions, which some headers name, belong to the images.
    named = {str(_optional(u.header, key)) for u in units for key in u.header["PS*_0"]}
    tables = [u for u in units if _optional(u.header, "EXTNAME") in {"WCSDVARR", "D2IMARR", *named}]
    images = [
        unit
        for unit in units
        if _shape(unit.header) and unit.start not in {t.start for t in tables}
    ]
    found = []
    for unit in images:
        after = b"".join(
            stream.read(t.start, t.end - t.start) for t in tables if unit is images[-1]
        )
        primary = units[0].header if unit.start else None
        found.append(_source(path, open_stream, unit, Headers(unit.header, primary, after)))
    if isinstance(stream, Inflated):
        stream.verify()
    if not found:
        raise NotAnImage("this FITS file holds no image")
    return found


def _units(stream: Stream) -> Iterator[Unit]:
    """Yield each unit. Astropy's own list passes over damage, and cannot start at any unit."""
    start, file = 0, stream.open()
    while _is_header(file.read(160)):
        file.seek(start)
        try:
            header = fits.Header.fromfile(file)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"a header is cut short or damaged: {one_line(error)}") from error
        data = file.tell()
        if header.data_size < 0:
            raise InputError("a header is damaged: it gives a negative size")
        stream.require(data + header.data_size)
        yield Unit(header, start, data, end := data + header.data_size_padded)
        start = file.seek(end)


def _is_header(opening: bytes) -> bool:
    """Return whether a header starts so, even a damaged one. Anything may follow the last unit."""
    return bool(opening) and (b"XTENSION".startswith(opening[:8]) or b"BITPIX " in opening)


def _shape(header: Any) -> tuple[int, ...]:
    """Return the shape of a unit's image, or nothing. A tile-compressed one has keywords in Z."""
    z = "Z" if header.get("ZIMAGE") is True else ""
    if not z and header.get("XTENSION", "IMAGE") not in ("IMAGE", "IUEIMAGE"):
        return ()
    shape = tuple(header[f"{z}NAXIS{axis}"] for axis in range(header[f"{z}NAXIS"], 0, -1))
    if len(shape) < 2 or not min(shape):
        return ()
    tiles = (-(-n // header.get(f"ZTILE{axis}", 1)) for axis, n in enumerate(shape[-2::-1], 2))
    if z and prod(tiles) > header["NAXIS2"]:
        raise InputError("the file is damaged: it has fewer tiles than it declares")
    return shape


def _source(path: Path, open_stream: Callable[[], Stream], unit: Unit, headers: Headers) -> Source:
    header, start, data, end = unit
    shape, tiled = _shape(header), header.get("ZIMAGE") is True
    bits = header["ZBITPIX" if tiled else "BITPIX"]
    dtype, as_stored = _meaning(header, bits)

    def read_plain(index: int) -> Stored:
        offset = data + index * prod(shape[-2:]) * abs(bits) // 8
        return as_stored(open_stream().array(offset, shape[-2:], np.dtype(TYPES[bits])))

    @contextmanager
    def open_tiles() -> Iterator[StoredReader]:
        def read(index: int) -> Stored:
            place = (*map(int, np.unravel_index(index, shape[:-2])), slice(None), slice(None))
            with lock:
                samples = units[0].section[place]
            return as_stored(samples)

        lock, stream = threading.Lock(), open_stream()
        file: BinaryIO = stream.open(start, end - start)
        if isinstance(stream, Inflated):  # astropy jumps back before each tile
            file = BytesIO(file.read(end - start))
        with fits.open(
            file, memmap=False, do_not_scale_image_data=True, ignore_missing_simple=True
        ) as units:
            yield read

    opener = open_tiles if tiled else stateless(read_plain)
    value_unit = str(_optional(header, "BUNIT") or "").strip()
    bottom_up = str(_optional(header, "ROWORDER")).strip().upper() != "TOP-DOWN"
    name = "sky coordinates" if "CTYPE1" in header else ""
    return Source(
        (path,),
        shape,
        dtype,
        opener,
        bottom_up=bottom_up,
        value_unit=value_unit,
        placement=Placement("fits", name, headers, tuple(map(range, shape[:-2]))),
        record=own_record(_optional(header, "SOBELGL")),
    )


def _meaning(header: Any, bits: int) -> tuple[np.dtype[Any], Callable[[np.ndarray], Stored]]:
    """Return the source's type, and a function that says what its samples stand for."""
    slope, zero = float(header.get("BSCALE", 1)), header.get("BZERO", 0)
    blank = _optional(header, "BLANK", "ZBLANK") if bits > 0 else None
    other_sign = OTHER_SIGN.get((bits, zero)) if slope == 1 else None
    scaled = not other_sign and (slope != 1 or (zero and abs(bits) > 16))

    def as_stored(samples: np.ndarray) -> Stored:
        missing = samples == blank if isinstance(blank, int) else None
        if other_sign:
            return Stored(samples.astype(other_sign) ^ int(zero), missing)
        return Stored(samples, missing, slope=slope if scaled else None, offset=float(zero))

    return np.dtype(other_sign or (np.float64 if scaled else TYPES[bits])), as_stored


def _optional(header: Any, *keywords: str) -> object:
    try:
        return next((header[keyword] for keyword in keywords if keyword in header), None)
    except fits.VerifyError:
        return None
