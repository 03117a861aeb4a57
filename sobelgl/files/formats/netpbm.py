"""PBM, PGM, PPM, PAM and PFM."""

import re
from collections.abc import Iterator
from io import BytesIO
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import netpbmfile
import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.formats.streams import Stream
from sobelgl.files.normalise import Stored
from sobelgl.files.source import Source
from sobelgl.files.write import Target

PLAIN = "P1", "P2", "P3"  # samples written out as text


class Span(NamedTuple):
    """Where an image lies in its file."""

    start: int
    data: int
    end: int


def sources(path: Path) -> list[Source]:
    """Return the file's images. A binary file may hold several, and like ones form a stack."""
    kinds: dict[object, tuple[netpbmfile.NetpbmFile, list[Span]]] = {}
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size and (text := file.read(4096)).strip():
            if kinds and not text.startswith(b"P"):
                raise InputError("there is more data than the header declares")
            header = netpbmfile.NetpbmFile(BytesIO(text.replace(b"\r", b"\n")))
            # One byte ends a header, but Windows ends each of its lines with two.
            crlf = text[2:4] == text[header.dataoffset - 1 :][:2] == b"\r\n"
            data = start + header.dataoffset + crlf
            end = size if header.magicnumber in PLAIN else data + _size(header)
            kind = header.magicnumber, header.tupltype, _shape(header), header.dtype
            kinds.setdefault(kind, (header, []))[1].append(Span(start, data, end))
            start = end
            file.seek(min(start, size))
    found = [_source(path, header, spans) for header, spans in kinds.values()]
    Stream(path).require(start)
    return found


def _shape(header: netpbmfile.NetpbmFile) -> tuple[int, int, int]:
    return header.height, header.width, header.depth


def _size(header: netpbmfile.NetpbmFile) -> int:
    width = -(-header.width // 8) if header.magicnumber == "P4" else header.width
    return header.height * width * header.depth * header.dtype.itemsize


def _source(path: Path, header: netpbmfile.NetpbmFile, spans: list[Span]) -> Source:
    def read(index: int) -> Stored:
        start, data, end = spans[index]
        if header.magicnumber in PLAIN:
            return Stored(_parsed(Stream(path).read(data, end - data), header))
        if header.magicnumber in ("P4", "P7 332"):
            return Stored(netpbmfile.imread(BytesIO(Stream(path).read(start, end - start))))
        samples = Stream(path).array(data, _shape(header), header.dtype)
        if header.tupltype.startswith("BLACKANDWHITE"):
            samples = samples > 0
        # PFM stores its bottom row first.
        return Stored(samples[::-1] if header.dtype.kind == "f" else samples)

    shape, dtype = (len(spans), header.height, header.width), header.dtype
    return Source((path,), shape, dtype, lambda: read, inverted=dtype == np.bool_)


def _parsed(text: bytes, header: netpbmfile.NetpbmFile) -> np.ndarray:
    """Parse plain samples. Netpbmfile would skip bad words, and take extra ones for more images."""
    text = re.sub(rb"#[^\r\n]*", b"", text)
    words = re.findall(rb"\S", text) if header.magicnumber == "P1" else text.split()
    if stray := next((word for word in words if not word.isdigit()), None):
        raise InputError(f"a sample must be a whole number, not {repr(stray[:20])[1:]}")
    if len(words) != (size := prod(_shape(header))):
        raise InputError(f"it has {len(words):,} samples, and its header declares {size:,}")
    samples = np.array(words, f"u{header.dtype.itemsize}").reshape(_shape(header))
    return samples.astype(header.dtype)


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write one frame as a binary PGM."""
    white = np.iinfo(target.dtype).max
    netpbmfile.imwrite(file, np.concatenate(list(bands)), magicnumber="P5", maxval=white)
