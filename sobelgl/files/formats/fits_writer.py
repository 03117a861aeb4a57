"""Writes FITS results, each with its source's header, and so with its name and coordinates."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from sobelgl.files.formats.fits_header import Headers, fits, move_origin
from sobelgl.files.write import Target

BLOCK = 2880
BITPIX = {"uint8": 8, "uint16": 16, "float32": -32}
# Keys that describe the old samples or their compression. `Header.strip` takes the structural ones.
OLD_KEYS = re.compile(
    r"BLANK|BUNIT|CHECKSUM|DATA(SUM|MIN|MAX)|THEAP|ROWORDER|SOBELGL"
    r"|Z(IMAGE|CMPTYPE|BITPIX|NAXIS|TILE|NAME|VAL|MASKCMP|QUANTIZ|DITHER0|SIMPLE|EXTEND|BLOCKED)\d*"
    r"|Z(TENSION|PCOUNT|GCOUNT|HECKSUM|DATASUM|BLANK|SCALE|ZERO)"
)


def encode(target: Target, band: np.ndarray) -> np.ndarray:
    """Make a band big-endian. FITS stores uint16 as int16, less 32768."""
    band = band ^ 0x8000 if target.dtype == "uint16" else band
    return np.ascontiguousarray(band, band.dtype.newbyteorder(">"))


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write an image as the file's next unit."""
    warnings.filterwarnings("ignore", category=fits.verify.VerifyWarning)  # it mends old cards
    placement = target.placement
    own, primary, tables = placement.header if placement else Headers(fits.Header(), None, b"")
    box = placement.box if placement else tuple(map(range, target.shape[:-2]))
    if primary is not None and not file.tell():
        file.write(_encoded(_header(primary, True, 8, ())))
    header = _header(
        own, not file.tell(), BITPIX[target.dtype], (*map(len, box), *target.shape[-2:])
    )
    for axis, part in enumerate(reversed(box), 3):
        if part.start:
            move_origin(header, axis, part.start)
    if target.dtype == "uint16":
        header.update(BSCALE=1, BZERO=32768)
    if not target.bottom_up:
        header["ROWORDER"] = "TOP-DOWN"
    header["SOBELGL"] = target.record
    file.write(_encoded(header))
    for band in bands:
        file.write(band.data)
    file.write(bytes(-file.tell() % BLOCK) + tables)
    file.write(bytes(-file.tell() % BLOCK))


def _header(old: Any, is_primary: bool, bits: int, shape: tuple[int, ...]) -> Any:
    cards: list[Any] = [("SIMPLE", True) if is_primary else ("XTENSION", "IMAGE")]
    cards += [("BITPIX", bits), ("NAXIS", len(shape))]
    cards += [(f"NAXIS{axis}", length) for axis, length in enumerate(shape[::-1], 1)]
    cards += [("EXTEND", True)] if is_primary else [("PCOUNT", 0), ("GCOUNT", 1)]
    cards += filter(_is_kept, old.copy(strip=True).cards)
    header = fits.Header(cards)
    if header.get("EXTNAME") == "COMPRESSED_IMAGE" and header.count("EXTNAME") > 1:
        header.remove("EXTNAME")  # the compressed table's, which comes before the image's own
    return header


def _is_kept(card: Any) -> bool:
    try:
        return not OLD_KEYS.fullmatch(card.keyword) and bool(card.image)
    except (fits.VerifyError, ValueError):  # past mending
        return False


def _encoded(header: Any) -> bytes:
    return bytes(header.tostring(), "ascii", "replace")
