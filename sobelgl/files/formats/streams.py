"""Random access to a file's bytes, deflated or not, from any thread. No file is held open."""

import io
import threading
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.source import stamp

GZIP, DEFLATE = 31, -15  # zlib's `wbits` for each
MARK_SPACING = 1 << 20  # the least bytes between marks; it grows, as each takes about 64 KiB
_offset = attrgetter("offset")


class Stream:
    """A file's bytes from `start` on."""

    def __init__(self, path: Path, start: int = 0) -> None:
        self.path, self.start = path, start

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from an offset, or fewer at the end."""
        with self.path.open("rb") as file:
            file.seek(min(self.start + offset, end := file.seek(0, io.SEEK_END)))
            return file.read(min(size, end))

    def require(self, end: int) -> None:
        """Raise InputError if the stream has fewer than `end` bytes."""
        if end and not self.read(end - 1, 1):
            raise InputError(f"the file is cut short: it should hold {end:,} bytes or more")

    def array(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        """Read an array from an offset."""
        return np.frombuffer(self.read(offset, prod(shape) * dtype.itemsize), dtype).reshape(shape)

    def open(self, start: int = 0, size: int = 2**62) -> io.BufferedReader:
        """Return part of the stream as a file, for a library to read."""
        # Python 3.14 would read 128 KiB ahead, past the place where the next frame starts.
        return io.BufferedReader(_Part(self, start, size), 8192)


class _Mark(NamedTuple):
    """A saved state from which inflating can resume."""

    offset: int  # among the inflated bytes
    position: int  # in the file
    inflater: "zlib._Decompress"


def inflated(path: Path, start: int, wbits: int) -> "Inflated":
    """Return the stream that this file's readers share. Only the latest few are kept."""
    return _shared(path, start, wbits, stamp(path))


def stream_opener(path: Path) -> Callable[[], Stream]:
    """Return a function that gives a file's bytes, inflated if gzip has compressed them."""
    gzipped = Stream(path).read(0, 2) == b"\x1f\x8b"
    return partial(inflated, path, 0, GZIP) if gzipped else partial(Stream, path)


@lru_cache(16)
def _shared(path: Path, start: int, wbits: int, version: object) -> "Inflated":
    return Inflated(path, start, wbits)


class Inflated(Stream):
    """A deflated stream, which resumes from the nearest saved state.

    States are saved at intervals and after each read, so reading everything takes linear time, even
    from several threads and out of order.
    """

    def __init__(self, path: Path, start: int, wbits: int) -> None:
        super().__init__(path, start)
        self._wbits, self._lock = wbits, threading.Lock()
        self._marks = [_Mark(0, start, zlib.decompressobj(wbits))]
        self._latest: deque[_Mark] = deque(maxlen=64)

    def read(self, offset: int, size: int) -> bytes:
        """Return inflated bytes. Raises InputError if the data is damaged or cut short."""
        with self._lock:
            before = self._marks[bisect_right(self._marks, offset, key=_offset) - 1]
            nearest = max([before, *(m for m in self._latest if m.offset <= offset)], key=_offset)
        at, position, inflater = nearest.offset, nearest.position, nearest.inflater.copy()
        pieces, end = [], offset + size
        with self.path.open("rb") as file:
            while at < end:
                file.seek(position)
                packed = file.read(1 << 15)
                if inflater.eof:
                    if self._wbits != GZIP or not packed.startswith(b"\x1f\x8b"):
                        break
                    inflater = zlib.decompressobj(GZIP)  # the next of several members
                try:
                    piece = inflater.decompress(packed, min(end - at, MARK_SPACING))
                except zlib.error as error:
                    raise InputError(f"the file is damaged: {error}") from error
                if not (packed or piece or inflater.eof):
                    raise InputError("the file is cut short, in its compressed data")
                left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                if at + len(piece) > offset:
                    pieces.append(piece[max(0, offset - at) :])
                at, position = at + len(piece), position + len(packed) - len(left)
                with self._lock:
                    if at >= self._marks[-1].offset + max(MARK_SPACING, at >> 7):
                        self._marks.append(_Mark(at, position, inflater.copy()))
        with self._lock:
            self._latest.append(_Mark(at, position, inflater))
        return b"".join(pieces)

    def verify(self) -> None:
        """Inflate to the end, where the checksum is. Raises InputError if it is wrong."""
        self.read(2**62, 1)


class _Part(io.RawIOBase):
    def __init__(self, stream: Stream, start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._at))
        found = self._stream.read(self._start + self._at, wanted)
        buffer[: len(found)] = found
        self._at += len(found)
        return len(found)
