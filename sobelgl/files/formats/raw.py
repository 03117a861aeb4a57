"""Bare samples, whose layout the user gives."""

from pathlib import Path

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.formats.streams import Stream
from sobelgl.files.normalise import Stored
from sobelgl.files.reading import Raw
from sobelgl.files.source import Source

# Suffixes of the files in a folder that are not samples.
NOTES = ".txt .md .log .csv .json .xml .yaml .yml .ini .hdr .mhd .nhdr".split()  # noqa: SIM905


def sources(path: Path, raw: Raw) -> list[Source]:
    """Return the file's frames. Raises InputError unless it holds a whole number of them."""
    shape, dtype, size = (raw.height, raw.width), np.dtype(raw.dtype), path.stat().st_size
    frame = raw.height * raw.width * dtype.itemsize
    if size % frame:
        raise InputError(
            f"its {size:,} bytes are not a whole number of {raw.width}x{raw.height} {dtype.name} "
            f"frames, of {frame:,} bytes each; check --raw"
        )

    def read(index: int) -> Stored:
        return Stored(Stream(path).array(index * frame, shape, dtype))

    return [Source((path,), (size // frame, *shape), dtype, lambda: read)]
