"""NumPy's own format. It is never memory-mapped: a file that shrank would kill the process."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from sobelgl.core.samples import is_colour
from sobelgl.files.formats.streams import Stream
from sobelgl.files.normalise import Stored
from sobelgl.files.source import NotAnImage, Source, StoredReader
from sobelgl.files.write import Target


class NpyHeader(NamedTuple):
    """An array's layout."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data: int  # where the samples start

    @classmethod
    def read(cls, file: IO[bytes]) -> "NpyHeader":
        """Read the header at the file's position."""
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        return cls(*read(file), file.tell())

    @property
    def end(self) -> int:
        """The offset after the last sample."""
        return self.data + prod(self.shape) * self.dtype.itemsize


def sources(path: Path) -> list[Source]:
    """Return each array in the file. Saving several times to one open file appends arrays."""
    found, stream, start = [], Stream(path), 0
    with path.open("rb") as file:
        while (opening := stream.read(start, 6)) and np.lib.format.MAGIC_PREFIX.startswith(opening):
            file.seek(start)
            header = NpyHeader.read(file)
            if len(header.shape) >= 2:
                found.append(source(path, header, partial(Stream, path)))
                stream.require(header.end)
            start = max(header.end, header.data)
    if not found:
        raise NotAnImage(f"an image needs two axes, but the array has shape {header.shape}")
    return found


def source(path: Path, header: NpyHeader, open_stream: Callable[[], Stream]) -> Source:
    """Return the source for one array, whose bytes `open_stream` gives."""
    shape, frame_shape = colour_axes(header.shape)
    frame_bytes = prod(frame_shape) * header.dtype.itemsize

    def opener() -> StoredReader:
        read = partial(open_stream().array, dtype=header.dtype)
        if header.fortran_order:  # each frame is spread over the whole file
            whole = read(header.data, header.shape[::-1]).T
            return lambda index: Stored(whole[np.unravel_index(index, shape[:-2])])
        return lambda index: Stored(read(header.data + index * frame_bytes, frame_shape))

    return Source((path,), shape, header.dtype, opener)


def colour_axes(shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return an array's shape without any colour axis, and the stored shape of one frame."""
    return (shape[:-1], shape[-3:]) if is_colour(shape) else (shape, shape[-2:])


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write a frame or a stack."""
    header = {"descr": np.dtype(target.dtype).str, "fortran_order": False, "shape": target.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for band in bands:
        file.write(band.data)
