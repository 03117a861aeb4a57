"""JPEG XL, SPE and BSDF, whose libraries tell a file's size only by decoding all of it."""

from functools import lru_cache
from pathlib import Path

import imagecodecs
import numpy as np

from sobelgl.files.formats.npy import colour_axes
from sobelgl.files.formats.streams import Stream
from sobelgl.files.normalise import Stored
from sobelgl.files.source import Source, StoredReader, stamp


def sources(path: Path) -> list[Source]:
    """Decode the file, and return each image in it."""
    return [_source(path, part, array) for part, array in enumerate(_arrays(path, stamp(path)))]


@lru_cache(1)  # each array is opened by itself
def _arrays(path: Path, version: object) -> list[np.ndarray]:
    opening = Stream(path).read(0, 16)
    if imagecodecs.jpegxl_check(opening) and path.suffix.lower() != ".spe":
        decoded = imagecodecs.jpegxl_decode(path.read_bytes())
        return [decoded[..., 0] if decoded.ndim > 2 and decoded.shape[-1] == 2 else decoded]
    import imageio.v3 as iio

    plugin = "BSDF" if opening.startswith(b"BSDF") else "SPE"
    options = {"check_filesize": False} if plugin == "SPE" else {}  # or a cut file loses frames
    with iio.imopen(path, "r", plugin=plugin, **options) as file:
        arrays = [array for array in file.iter() if array.ndim >= 2]
    return [np.stack(arrays)] if plugin == "SPE" else arrays


def _source(path: Path, part: int, array: np.ndarray) -> Source:
    shape, frame_shape = colour_axes(array.shape)

    def opener() -> StoredReader:
        frames = _arrays(path, stamp(path))[part].reshape(-1, *frame_shape)
        return lambda index: Stored(frames[index])

    return Source((path,), shape, array.dtype, opener)
