"""Reads one TIFF page from the offsets in its tags. No file stays open or is parsed again."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PREDICTOR

from sobelgl.core.errors import InputError
from sobelgl.core.threads import WORKERS, in_order
from sobelgl.files.formats.streams import Stream

RUN_BYTES = 1 << 20  # a thread decodes about this many bytes of samples at a time
JPEG = COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY
DEFLATE = COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE
BYTE_CODECS = (*DEFLATE, *(COMPRESSION[n] for n in ("NONE", "LZW", "PACKBITS", "ZSTD", "LZMA")))
FAX = COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4
FAX_FILLER = b"\x55\xa3" * 64
SHORT = "the file is damaged: a strip or tile is shorter than its pixels"

Segment = tuple[bytes, int]  # a strip or tile as stored, and its number
Decoder = Callable[[list[Segment], np.ndarray], None]  # decodes them into the page's array


class Page(NamedTuple):
    """A page's file, a function that reads its samples, and its palette if it has one."""

    path: Path
    # Gives (planes, depth, rows, columns, samples), masked where a sparse file has no tile.
    read: Callable[[], np.ndarray]
    palette: np.ndarray | None = None


def block(first: Any, count: int) -> list[Page]:
    """Return `count` uncompressed pages that lie end to end. Only the first need have tags."""
    (path, _, palette), start, key = page_of(first), first.dataoffsets[0], first.keyframe
    _require(first, start + count * key.nbytes)
    read = partial(Stream(path, start).array, shape=key.shaped, dtype=_dtype(key))
    return [Page(path, partial(read, index * key.nbytes), palette) for index in range(count)]


def page_of(page: Any, sparse: bool = False) -> Page:
    """Return a reader for one of tifffile's pages.

    Raises InputError if data is missing, where tifffile would fill in zeros. With `sparse`, tiles
    that were left out are masked instead.
    """
    key, path = page.keyframe, Path(page.parent.filehandle.path)
    if key.dtype is None:
        raise InputError(f"samples of {key.bitspersample} bits in this form cannot be read")
    if key.shaped[0] > 1 and key.planarconfig != tifffile.PLANARCONFIG.SEPARATE:
        raise InputError("the file is damaged: it does not say how its colours are laid out")
    offsets, counts = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    wanted, parts = prod(key.chunked), "tiles" if key.is_tiled else "strips"
    listed = min(len(offsets), len(counts), wanted)
    offsets, counts = offsets[:listed], counts[:listed]
    if not (offsets.all() and counts.all()) and not (sparse and all((offsets > 0) == (counts > 0))):
        raise InputError(f"the file is damaged or unfinished: some of a page's {parts} are empty")

    palette = key.colormap if key.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    if key.is_final and counts.all() and np.array_equal(offsets[:-1] + counts[:-1], offsets[1:]):
        if counts.sum() < key.nbytes:
            raise InputError(f"the file is damaged: a page's {parts} are shorter than its pixels")
        _require(page, int(offsets[0]) + key.nbytes)
        read = partial(Stream(path).array, int(offsets[0]), key.shaped, _dtype(key))
        return Page(path, read, palette)
    if listed < wanted:
        raise InputError(f"the file is damaged: a page has {listed:,} of its {wanted:,} {parts}")
    _require(page, int((offsets + counts).max()))
    if _suits_libtiff(page) and counts.all():
        shape = key.shaped
        return Page(
            path, lambda: imagecodecs.tiff_decode(path.read_bytes()).reshape(shape), palette
        )
    step = max(1, RUN_BYTES // (prod(key.chunks) * key.dtype.itemsize))
    decode = _direct_decoder(page) if is_simple(key) and counts.all() else _tifffile_decoder(page)
    read = partial(_decoded, path, offsets, counts, step, decode, key.shaped, key.dtype)
    return Page(path, read, palette)


def _suits_libtiff(page: Any) -> bool:
    """Return whether this is a small file's first page, in grey LZW. Libtiff is quick at those."""
    key, tif = page.keyframe, page.parent
    grey = key.photometric == tifffile.PHOTOMETRIC.MINISBLACK and key.ndim == 2
    plain = key.compression == COMPRESSION.LZW and is_simple(key) and not key.is_tiled
    alone = tif.filehandle.size < 16 * RUN_BYTES and page.offset == tif.pages.first.offset
    return bool(grey and plain and alone)


def _dtype(key: Any) -> np.dtype[Any]:
    return key.dtype.newbyteorder(key.parent.byteorder)


def _require(page: Any, end: int) -> None:
    file = page.parent.filehandle
    if file.size < end:
        raise InputError(
            f"{file.name} is cut short: it has {file.size:,} of at least {end:,} bytes"
        )


def _decoded(
    path: Path,
    offsets: np.ndarray,
    counts: np.ndarray,
    step: int,
    decode: Decoder,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> np.ndarray:
    """Decode runs of `step` strips or tiles on several threads."""
    written = np.flatnonzero(counts)
    pixels = (
        np.empty(shape, dtype) if counts.all() else np.ma.array(np.zeros(shape, dtype), mask=True)
    )

    def runs(file: Any) -> Iterator[list[Segment]]:
        for run in (written[start : start + step] for start in range(0, len(written), step)):
            places = offsets[run].tolist(), counts[run].tolist(), run.tolist()
            yield list(file.read_segments(*places, sort=False))

    threads = min(WORKERS, len(written) // step) if len(written) >= 2 * step else 0
    with tifffile.FileHandle(path) as file:
        list(in_order(lambda segments: decode(segments, pixels), runs(file), threads))
    return pixels


def is_simple(page: Any) -> bool:
    """Return whether a page's samples are whole bytes, compressed by a general-purpose codec."""
    return bool(
        page.compression in BYTE_CODECS
        and page.bitspersample in (8, 16, 32, 64)
        and page.predictor <= PREDICTOR.FLOATINGPOINT
        and page.fillorder == 1
        and not page.is_subsampled
    )


def _direct_decoder(page: Any) -> Decoder:
    """Decode a simple page. Tifffile would pad a short strip, and is slow on small ones."""
    key = page.keyframe
    locate, chunk = partial(key.decode, None), _chunk_shape(key)
    decompress = tifffile.TIFF.DECOMPRESSORS[key.compression]
    unpredict, is_tiled = tifffile.TIFF.UNPREDICTORS[key.predictor], key.is_tiled
    has_predictor, is_raw = key.predictor != PREDICTOR.NONE, key.compression == COMPRESSION.NONE
    # The floating-point predictor gives native byte order.
    stored = key.dtype if key.predictor == PREDICTOR.FLOATINGPOINT else _dtype(key)

    def decode(segments: list[Segment], pixels: np.ndarray) -> None:
        chunks = np.empty((len(segments), *chunk), stored)
        parts = []
        for (data, number), buffer in zip(segments, chunks, strict=True):
            _, (plane, z, y, x, _), _ = locate(number)
            part = pixels[plane, z : z + chunk[0], y : y + chunk[1], x : x + chunk[2]]
            out = buffer.reshape(-1).view(np.uint8)
            if is_raw:
                size = min(len(data), out.size)
                out[:size] = np.frombuffer(data, np.uint8, size)
            else:
                size = len(decompress(data, out=out))
            if size < buffer[: len(part), : part.shape[1]].nbytes:
                if not (is_tiled and size == part.nbytes):
                    raise InputError(SHORT)
                # Some programs crop the tiles at the right edge.
                cropped = out[:size].view(stored).reshape(part.shape).copy()
                buffer[_corner(part)] = cropped
            parts.append(part)
        chunks = chunks.astype(pixels.dtype, copy=False)
        if has_predictor:
            chunks = unpredict(chunks, axis=-2, out=chunks)
        for part, samples in zip(parts, chunks, strict=True):
            part[...] = samples[_corner(part)]

    return decode


def _tifffile_decoder(page: Any) -> Decoder:
    """Decode any other page, and refuse the short segments that the decoders would fill in."""
    key = page.keyframe
    decode_one = partial(key.decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
    has_end = key.compression in JPEG and not key.jpegheader  # NDPI's tiles share one stream
    bits, is_fax = key.bitspersample, key.compression in FAX
    pixel_bits = sum(bits) if isinstance(bits, tuple) else bits * key.shaped[-1]

    def decode(segments: list[Segment], pixels: np.ndarray) -> None:
        if has_end:
            require_jpeg_ends(segments)
        for data, number in segments:
            samples, (plane, z, y, x, _), (depth, rows, columns, _) = decode_one(data, number)
            part = pixels[plane, z : z + depth, y : y + rows, x : x + columns]
            if key.compression in BYTE_CODECS:
                packed = imagecodecs.bitorder_decode(data) if key.fillorder == 2 else data
                size = len(tifffile.TIFF.DECOMPRESSORS[key.compression](packed))
                if size < prod(part.shape[:2]) * -(-part.shape[2] * pixel_bits // 8):
                    raise InputError(SHORT)
            # Fax decoders leave missing rows blank, and nearly always fill them from more bytes.
            elif is_fax and (decode_one(data + FAX_FILLER, number)[0] != samples).any():
                raise InputError(SHORT)
            part[...] = samples[_corner(part)]

    return decode


def _chunk_shape(key: Any) -> tuple[int, int, int, int]:
    """Return the depth, rows, columns and samples of a whole strip or tile."""
    if key.is_tiled:
        return key.tiledepth, key.tilelength, key.tilewidth, key.shaped[-1]
    return 1, key.rowsperstrip, key.imagewidth, key.shaped[-1]


def _corner(part: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, part.shape))


def require_jpeg_ends(segments: Iterable[Segment]) -> None:
    """Raise InputError if a JPEG segment has no end marker. Libjpeg would fill in grey."""
    if any(data and data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda") for data, _ in segments):
        raise InputError("the file is damaged: a JPEG strip or tile is cut short")


def verify(path: Path, offsets: tuple[int, ...] = ()) -> None:
    """Raise an error for damage that GDAL would miss, since it can stop before a checksum.

    Checks the pages whose tags are at `offsets`, or else every page of full size.
    """
    with tifffile.TiffFile(path) as tif:
        for offset in offsets or [page.offset for page in tif.pages]:
            tif.filehandle.seek(offset)
            page = tifffile.TiffPage(tif, index=0)
            if page.is_reduced or page.compression not in (*JPEG, *DEFLATE):
                continue
            segments = tif.filehandle.read_segments(
                page.dataoffsets, page.databytecounts, buffersize=RUN_BYTES
            )
            if page.compression in JPEG:
                require_jpeg_ends(segments)
                continue
            size = prod(_chunk_shape(page)) * page.dtype.itemsize
            for data in filter(None, (data for data, _ in segments)):
                imagecodecs.deflate_decode(data, out=size)
