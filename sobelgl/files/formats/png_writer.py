"""PNG results, compressed a band at a time so that every core can help.

libpng takes a whole image on one thread, and is three times slower for the same size.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from sobelgl.files.write import Target

SUB = 1  # the filter that stores each byte less the same byte of the pixel before
GREY, RGB = 0, 2

Deflated = tuple[np.ndarray, bytes]  # the filtered rows, and their compressed form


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
