"""FITS: every image extension, tile-compressed ones too. Each is read where it lies."""

import logging
import threading
from collections.abc import Callable, Iterator
from io import BytesIO
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError, one_line
from sobelgl.files.formats.fits_header import Headers, fits, letters, optional
from sobelgl.files.formats.streams import Inflated, Stream, stream_opener
from sobelgl.files.geometry import Placement
from sobelgl.files.normalise import Stored
from sobelgl.files.source import NotAnImage, Source, StoredReader, own_record, require_size

log = logging.getLogger(__name__)

TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
# FITS has each width of integer in one signedness. This BZERO stands for the other.
OTHER_SIGN = {(8, -128): "i1", (16, 2**15): "u2", (32, 2**31): "u4", (64, 2**63): "u8"}
# Astropy will not write a card with a tab or another control character in it.
CONTROLS_TO_SPACES = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)
SUMMED_BYTES = 1 << 24  # about how many are read at a time, to check DATASUM


class Unit(NamedTuple):
    """A header and data unit, and where its parts lie."""

    header: Any
    start: int
    data: int
    end: int


def sources(path: Path) -> list[Source]:
    """Return each image in the file. Raises InputError if it is damaged or has none."""
    open_stream = stream_opener(path)
    units = list(_units(stream := open_stream()))
    # Tables of coordinates and distortions, which some headers name, belong to the images.
    named = {str(optional(u.header, key)) for u in units for key in u.header["PS*_0"]}
    tables = [u for u in units if optional(u.header, "EXTNAME") in {"WCSDVARR", "D2IMARR", *named}]
    table_starts = {table.start for table in tables}
    images = [unit for unit in units if _shape(unit.header) and unit.start not in table_starts]
    found = []
    for unit in images:
        following = tables if unit is images[-1] else []
        after = b"".join(stream.read(table.start, table.end - table.start) for table in following)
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
    text = SimpleNamespace(
        read=lambda size: file.read(size).translate(CONTROLS_TO_SPACES), mode="rb"
    )
    while _is_header(file.read(160)):
        file.seek(start)
        try:
            header = fits.Header.fromfile(text)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"a header is cut short or damaged: {one_line(error)}") from error
        data = file.tell()
        if header.data_size < 0:
            raise InputError("a header is damaged: it gives a negative size")
        require_size(_shape(header) or (1, 1))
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
    check = _DataSum(path, open_stream, unit, prod(shape[:-2])).add

    def read_plain(index: int) -> Stored:
        check(index)
        offset = data + index * prod(shape[-2:]) * abs(bits) // 8
        return as_stored(open_stream().array(offset, shape[-2:], np.dtype(TYPES[bits])))

    def open_tiles() -> StoredReader:
        def read(index: int) -> Stored:
            check(index)
            place = (*map(int, np.unravel_index(index, shape[:-2])), slice(None), slice(None))
            with lock:
                samples = units[0].section[place]
            return as_stored(samples)

        lock, stream = threading.Lock(), open_stream()
        file: BinaryIO = stream.open(start, end - start)
        if isinstance(stream, Inflated):  # astropy jumps back before each tile
            file = BytesIO(file.read(end - start))
        units = fits.open(
            file, memmap=False, do_not_scale_image_data=True, ignore_missing_simple=True
        )
        return read

    opener = open_tiles if tiled else lambda: read_plain
    value_unit = str(optional(header, "BUNIT") or "").strip()
    bottom_up = str(optional(header, "ROWORDER")).strip().upper() != "TOP-DOWN"
    return Source(
        (path,),
        shape,
        dtype,
        opener,
        letters(header, len(shape) - 2),
        bottom_up=bottom_up,
        value_unit=value_unit,
        placement=Placement("fits", headers, tuple(map(range, shape[:-2]))),
        record=own_record(optional(header, "SOBELGL")),
    )


def _meaning(header: Any, bits: int) -> tuple[np.dtype[Any], Callable[[np.ndarray], Stored]]:
    """Return the source's type, and a function that says what its samples stand for."""
    slope, zero = float(header.get("BSCALE", 1)), header.get("BZERO", 0)
    blank = optional(header, "BLANK", "ZBLANK") if bits > 0 else None
    other_sign = OTHER_SIGN.get((bits, zero)) if slope == 1 else None
    scaled = not other_sign and (slope != 1 or (zero and abs(bits) > 16))

    def as_stored(samples: np.ndarray) -> Stored:
        missing = samples == blank if isinstance(blank, int) else None
        if other_sign:
            return Stored(samples.astype(other_sign) ^ int(zero), missing)
        return Stored(samples, missing, slope=slope if scaled else None, offset=float(zero))

    return np.dtype(other_sign or (np.float64 if scaled else TYPES[bits])), as_stored


class _DataSum:
    """Checks a unit's DATASUM a part at a time, as its frames are read."""

    def __init__(self, path: Path, open_stream: Callable[[], Stream], unit: Unit, frames: int):
        self._path, self._open_stream, self._frames = path, open_stream, frames
        stated = str(optional(unit.header, "DATASUM")).strip()
        self._stated = int(stated) if stated.isdecimal() else None
        count = min(frames, 1 + (unit.end - unit.data) // SUMMED_BYTES)
        words = (unit.end - unit.data) // 4
        self._starts = [unit.data + words * part // count * 4 for part in range(count + 1)]
        self._sums, self._lock = dict[int, int](), threading.Lock()

    def add(self, index: int) -> None:
        """Sum the part that goes with a frame. After the last, tell the user of a mismatch."""
        count = len(self._starts) - 1
        part = index * count // self._frames
        with self._lock:
            if self._stated is None or part in self._sums:
                return
            start, end = self._starts[part : part + 2]
            words = self._open_stream().read(start, end - start).ljust(end - start, b"\0")
            self._sums[part] = int(np.frombuffer(words, ">u4").sum(dtype=np.uint64))
            # A ones' complement sum is the plain one, modulo this.
            if len(self._sums) == count and (sum(self._sums.values()) - self._stated) % (2**32 - 1):
                log.warning("%s: its DATASUM does not match, so it may be damaged", self._path)
