"""Reads one DICOM file's header, and then its frames without parsing the header again."""

import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import encaps, filereader, pixels, uid

from sobelgl.core.errors import InputError
from sobelgl.files.formats.dicom import codecs
from sobelgl.files.formats.dicom.tags import number, value
from sobelgl.files.formats.streams import DEFLATE, Stream, inflated
from sobelgl.files.source import NotAnImage

KEYWORDS = {
    0x7FE00010: "PixelData",
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
}
DEFLATED = uid.DeflatedExplicitVRLittleEndian
NO_OFFSETS = b"\xfe\xff\x00\xe0\0\0\0\0"  # the empty table with which compressed data may open
CODE_STREAMS = b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP"  # how compressed frames start


class Element(NamedTuple):
    """The header of the pixel data element."""

    keyword: str
    vr: str | None
    length: int


class Pixels(NamedTuple):
    """A file's frames, and a function that decodes one."""

    frames: int
    dtype: np.dtype[Any]
    decode: Callable[[int], np.ndarray]


def read(path: Path) -> tuple[Any, Pixels]:
    """Return a file's header and its pixels. Raises InputError if it has no pixel data."""
    found: list[Element] = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if tag in KEYWORDS:
            found.append(Element(KEYWORDS[tag], vr, length))
        return bool(found)

    open_stream: Callable[[], Stream] = partial(Stream, path)
    if deflated_from := _deflated_from(path):  # pydicom would inflate the whole file
        open_stream = partial(inflated, path, deflated_from, DEFLATE)
        file = open_stream().open()
        header = filereader.read_dataset(file, False, True, stop_when=at_pixels)
        meta, start = {"TransferSyntaxUID": uid.ExplicitVRLittleEndian}, file.tell()
    else:
        with path.open("rb") as file:
            header = filereader.read_partial(file, at_pixels, force=True)
            meta, start = header.file_meta, file.tell()
    if not found:
        kind = value(meta, "MediaStorageSOPClassUID") or value(header, "SOPClassUID")
        cut = not len(header) or number(header, "BitsAllocated")
        if kind and "Image" not in kind.name and not cut:
            raise NotAnImage(f"this DICOM file holds no image ({kind.name})")
        raise InputError("the file is cut short: it has no pixel data")

    element, (implicit, little) = found[-1], header.original_encoding
    start += 12 if element.vr else 8  # past its tag and length
    explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
    syntax = value(meta, "TransferSyntaxUID") or (
        uid.ImplicitVRLittleEndian if implicit else explicit
    )
    return header, _pixels(header, element, syntax, open_stream, start)


def _deflated_from(path: Path) -> int:
    """Where the deflated part starts, which is after the tags of group 2; or 0."""
    with path.open("rb") as file:
        if DEFLATED.encode() not in file.read(1024):
            return 0
        file.seek(0)
        filereader.read_preamble(file, force=True)
        meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        return file.tell() if value(meta, "TransferSyntaxUID") == DEFLATED else 0


def _pixels(
    header: Any, element: Element, syntax: Any, open_stream: Callable[[], Stream], start: int
) -> Pixels:
    for keyword in ("Rows", "Columns", "BitsAllocated"):
        if number(header, keyword) < 1:
            raise InputError(f"the file is damaged: it does not give its {keyword}")
    frames = max(1, int(number(header, "NumberOfFrames")))
    header.pop("NumberOfFrames", None)  # it may be malformed, and frames are decoded singly
    decoder, stream = pixels.get_decoder(syntax), open_stream()
    options = pixels.as_pixel_options(
        header, pixel_keyword=element.keyword, pixel_vr=element.vr or "OW"
    )
    options.pop("extended_offsets", None)
    options["decoding_plugin"] = codecs.NAME if syntax in codecs.SYNTAXES else ""
    bits, shape = options["bits_allocated"], (options["rows"], options["columns"])

    if syntax.is_encapsulated:
        bounds = _frame_bounds(stream.path, start, frames)
        frames = len(bounds) - 1
    else:
        halved = options["photometric_interpretation"] == "YBR_FULL_422"
        frame_bits = shape[0] * shape[1] * bits * (2 if halved else options["samples_per_pixel"])
        stream.require(start + element.length)
        held = element.length * 8 // max(frame_bits, 1)
        if held < frames:
            raise InputError(f"the file is cut short: it holds {held:,} of {frames:,} frames")
        frames = held if frame_bits >= 16 and not halved else frames  # less may be padding
        options["number_of_frames"] = frames

    def decode(index: int) -> np.ndarray:
        stream = open_stream()
        if syntax.is_encapsulated:
            items = NO_OFFSETS + stream.read(bounds[index], bounds[index + 1] - bounds[index])
            samples = decoder.as_array(items, index=0, **options)[0]
        elif bits == 1:  # a frame may start in the middle of a byte
            first, skipped = divmod(index * frame_bits, 8)
            packed = stream.array(start + first, ((skipped + frame_bits + 7) // 8,), np.dtype("u1"))
            samples = np.unpackbits(packed, bitorder="little")[skipped:][:frame_bits].reshape(shape)
        else:
            file = stream.open(start, element.length)
            samples = decoder.as_array(file, index=index, **options)[0]
        return samples > 0 if bits == 1 else samples

    kind = "f" if element.keyword != "PixelData" else "ui"[options.get("pixel_representation") == 1]
    return Pixels(frames, np.dtype(f"{kind}{-(-bits // 8)}"), decode)


def _frame_bounds(path: Path, start: int, frames: int) -> list[int]:
    """Where each compressed frame starts, and the last ends. pydicom would search for each anew."""
    stream = Stream(path)
    with path.open("rb") as file:
        file.seek(start)
        table, first = encaps.parse_basic_offsets(file), file.tell()
        fragments = encaps.parse_fragments(file)[1]
    if len(fragments) < frames:
        raise InputError(f"the file is cut short: it holds {len(fragments):,} of {frames:,} frames")
    end = fragments[-1] + 8 + struct.unpack("<4xI", stream.read(fragments[-1], 8))[0]
    stream.require(end)
    if len(fragments) == frames:
        return [*fragments, end]
    starts = sorted({first + offset for offset in table} & set(fragments))
    if len(starts) < frames:  # with no table, a frame starts wherever a code stream does
        later = [at for at in fragments[1:] if stream.read(at + 8, 6).startswith(CODE_STREAMS)]
        starts = [first, *later]
    if len(starts) < frames:
        raise InputError(f"the file is cut short: it holds {len(starts):,} of {frames:,} frames")
    return [*starts, end]
