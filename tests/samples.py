"""Pixels for the tests of each format."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile
from frames import noise

from sobelgl.files.finding import discover
from sobelgl.files.reading import Reading
from sobelgl.files.source import FileError

DEEP, BYTES = noise((37, 45)), noise((37, 45), "uint8")
COLOUR = noise((37, 45, 3))
STACK = noise((4, 37, 45))


def luma(rgb):
    wide = rgb.astype(np.int64) * (257 if rgb.dtype == np.uint8 else 1)
    return ((wide[..., :3] @ [19595, 38470, 7471] + 32768) >> 16).astype(np.uint16)


def tiff(tmp_path, data, **options):
    tifffile.imwrite(tmp_path / "made.tif", data, **options)
    return (tmp_path / "made.tif").read_bytes()


def same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=False)
    assert got.shape == wanted.shape


def only(path, **reading):
    """The one source in a file or folder."""
    [source], errors = discover([Path(path)], Reading(**reading))
    assert not errors
    return source


def frames_of(source):
    read = source.reader()
    frames = [read(index) for index in range(source.frames)]
    return np.array([f.samples + np.float64(f.offset) for f in frames]).reshape(source.shape)


def assert_refused_or(whole, path):
    """A damaged file gives an error, or else the very frames of the sound one."""
    sources, errors = discover([path])
    with suppress(FileError):
        if not errors:
            same(np.concatenate([frames_of(source) for source in sources]), whole)
