"""Reads PNG, animated too, with libpng, since Pillow has no 16-bit colour.

Results are compressed a band at a time so that every core can help. libpng takes a whole image on
one thread, and is three times slower for the same size.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from isal import igzip_lib, isal_zlib

from sobelgl.core.errors import InputError
from sobelgl.files.formats import geo
from sobelgl.files.formats.sidecars import sidecars
from sobelgl.files.formats.streams import Stream
from sobelgl.files.geometry import Geometry, from_density
from sobelgl.files.normalise import Stored, exif_orientation, oriented, oriented_size
from sobelgl.files.source import Source, StoredReader, own_record
from sobelgl.files.write import Target

GREY, RGB, PALETTE = 0, 2, 3
CHANNELS = {GREY: 1, RGB: 3, 4: 2, 6: 4}  # by colour type
SUB = 1  # the filter that stores each byte less the same byte of the pixel before
TEXT_CHUNKS = b"tEXt", b"zTXt", b"iTXt", b"iCCP", b"tIME"  # damage in these changes no sample
FRAME_BYTES = 38  # the least size of a frame's chunks
SHORTCUT_BYTES = range(1 << 14, 1 << 28)  # the sizes of image at which ISA-L is quicker

Deflated = tuple[np.ndarray, bytes]  # the filtered rows, and their compressed form


class PngHeader(NamedTuple):
    """The fields of the IHDR chunk."""

    width: int
    height: int
    bits: int
    colour: int
    interlaced: int

    @classmethod
    def parse(cls, content: bytes) -> "PngHeader":
        """Parse the content of an IHDR chunk."""
        return cls(*struct.unpack_from(">IIBB2xB", content))


class Chunk(NamedTuple):
    """A chunk's name, and where it lies in the file."""

    name: bytes
    start: int  # the content is from `start` to `end`, and a checksum of 4 bytes follows
    end: int


def sources(path: Path) -> list[Source]:
    """Return the picture or animation in a PNG file."""
    metadata: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        for name, start, end in _chunks(file):
            if name == b"IDAT":
                break
            if name == b"tEXt":
                name = file.read(len(b"Software\0"))
            if name in (b"IHDR", b"acTL", b"fcTL", b"pHYs", b"eXIf", b"Software\0"):
                metadata[name] = file.read(min(max(0, end - file.tell()), end - start, 1 << 20))
    if len(metadata.get(b"IHDR", b"")) != 13:
        raise InputError("the file is damaged: it has no PNG header")
    header, geometry = PngHeader.parse(metadata[b"IHDR"]), Geometry()
    frames = int.from_bytes(metadata[b"acTL"][:4]) if b"acTL" in metadata else 1
    Stream(path).require(frames * FRAME_BYTES)
    hidden = b"acTL" in metadata and b"fcTL" not in metadata  # a still, outside the animation
    orientation = exif_orientation(metadata.get(b"eXIf", b""))
    x, y, metric = struct.unpack_from(">IIB", metadata.get(b"pHYs", b"").ljust(9, b"\0"))
    if metric:
        geometry = from_density(*oriented_size(x * 0.0254, y * 0.0254, orientation), "inch")

    def opener() -> StoredReader:
        if frames + hidden > 1:  # they are drawn over one another, and so decoded together
            animation = imagecodecs.apng_decode(_verified(path))
            return lambda index: Stored(oriented(animation[index], orientation))
        if header.colour == PALETTE:
            from sobelgl.files.formats.pictures import indexed

            return lambda index: indexed(_verified(path), orientation)
        return lambda index: Stored(oriented(decode(path.read_bytes()), orientation))

    shape = frames + hidden, *oriented_size(header.height, header.width, orientation)
    dtype = np.dtype("u2" if header.bits > 8 else "u1")
    record = own_record(metadata.get(b"Software\0"))
    plain = Source((path,), shape, dtype, opener, "T", geometry=geometry, record=record)
    if record or frames > 1 or not sidecars(path):
        return [plain]
    return geo.sources(path, "PNG", verify=lambda: _verified(path)) or [plain]


def _verified(path: Path) -> bytes:
    """Read a PNG for a decoder that skips checksums. Raises InputError if one is wrong."""
    data = path.read_bytes()
    for name, start, end in _chunks(BytesIO(data)):
        checksum = imagecodecs.deflate_crc32(memoryview(data)[start - 4 : end])
        if checksum != int.from_bytes(data[end : end + 4]) and name not in TEXT_CHUNKS:
            raise InputError("the file is damaged: a chunk fails its checksum")
    return data


def decode(data: bytes) -> np.ndarray:
    """Decode a PNG. Inflating takes most of the time, and ISA-L does it faster than libpng."""
    header = PngHeader.parse(data[16:29])
    channels = CHANNELS.get(header.colour, 0)
    size = header.height * (1 + header.width * channels * header.bits // 8)
    if header.bits >= 8 and not header.interlaced and size in SHORTCUT_BYTES:
        # An odd file is left to libpng. isal's stub declares its error as an instance.
        with suppress(InputError, igzip_lib.IsalError):  # type: ignore[arg-type]
            return _inflated_first(data, header, size)
    return imagecodecs.png_decode(data)


def _inflated_first(data: bytes, header: PngHeader, size: int) -> np.ndarray:
    view, chunks = memoryview(data), [c for c in _chunks(BytesIO(data)) if c.name == b"IDAT"]
    stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    rows = stream.decompress(b"".join(view[c.start : c.end] for c in chunks), size + 1)
    sound = imagecodecs.deflate_crc32(view[12:29]) == int.from_bytes(view[29:33])
    if len(rows) != size or not (sound and stream.eof):
        raise InputError("the file is damaged")
    filtered = np.frombuffer(rows, np.uint8).reshape(header.height, -1)
    if (filtered[:, 0] == SUB).all():  # as OpenCV and we write them
        differences = filtered[:, 1:].reshape(header.height, header.width, -1)
        return imagecodecs.delta_decode(differences, axis=1).view(f">u{header.bits // 8}")
    stored = imagecodecs.deflate_encode(rows, level=0)
    del rows, filtered  # memory that is used again need not be cleared by the kernel
    check = imagecodecs.deflate_crc32(stored, imagecodecs.deflate_crc32(b"IDAT"))
    before, after = view[: chunks[0].start - 8], view[chunks[-1].end + 4 :]
    stored = b"".join([before, len(stored).to_bytes(4), b"IDAT", stored, check.to_bytes(4), after])
    return imagecodecs.png_decode(stored)


def _chunks(file: BinaryIO) -> Iterator[Chunk]:
    """Yield each chunk, with the file positioned at its content."""
    file.seek(8)
    while len(opening := file.read(8)) == 8:
        chunk = Chunk(opening[4:], file.tell(), file.tell() + int.from_bytes(opening[:4]))
        if chunk.name == b"IEND":
            return
        yield chunk
        file.seek(chunk.end + 4)
    raise InputError("the file is cut short")


def encode(target: Target, band: np.ndarray) -> Deflated:
    """Filter and compress a band."""
    samples = band.astype(band.dtype.newbyteorder(">"), copy=False).view(np.uint8)
    samples = samples.reshape(len(band), -1)
    pixel = samples.shape[1] // target.shape[1]  # bytes
    rows = np.empty((len(band), 1 + samples.shape[1]), np.uint8)
    rows[:, 0], rows[:, 1 : 1 + pixel] = SUB, samples[:, :pixel]
    np.subtract(samples[:, pixel:], samples[:, :-pixel], out=rows[:, 1 + pixel :])
    # A flush ends on a byte without ending the stream, so the bands can simply be joined.
    deflate = isal_zlib.compressobj(1, wbits=-15)
    return rows, deflate.compress(rows.data) + deflate.flush(isal_zlib.Z_SYNC_FLUSH)


def write(file: BinaryIO, target: Target, bands: Iterator[Deflated]) -> None:
    """Write one frame, with the record in a text chunk."""

    def chunk(name: bytes, data: bytes) -> None:
        check = isal_zlib.crc32(data, isal_zlib.crc32(name))
        file.writelines([struct.pack(">I", len(data)), name, data, struct.pack(">I", check)])

    file.write(b"\x89PNG\r\n\x1a\n")
    bits, kind = 8 * np.dtype(target.dtype).itemsize, RGB if target.coloured else GREY
    chunk(b"IHDR", struct.pack(">IIBBBBB", target.shape[1], target.shape[0], bits, kind, 0, 0, 0))
    if target.record:
        chunk(b"tEXt", b"Software\0" + target.record.encode())
    opening, checksum = b"\x78\x01", isal_zlib.adler32(b"")
    for rows, deflated in bands:
        chunk(b"IDAT", opening + deflated)
        opening, checksum = b"", isal_zlib.adler32(rows.data, checksum)
    chunk(b"IDAT", b"\x03\x00" + struct.pack(">I", checksum))  # an empty last block
    chunk(b"IEND", b"")
