"""Deflated bytes at any offset, in linear time, with no file left open."""

import gzip
import zlib

import numpy as np
import psutil
import pytest
from frames import noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from samples import STACK, frames_of, same

from sobelgl.files.finding import discover
from sobelgl.files.formats import streams

CONTENT = (noise((300, 300)) >> 9).tobytes() + bytes(99_999)


@given(st.lists(st.tuples(st.integers(0, 300_000), st.integers(0, 70_000)), max_size=8))
def test_any_reads_give_the_right_bytes(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(streams, "MARK_SPACING", 5000)
    members = (gzip.compress(part, 1) for part in (CONTENT[:70_001], b"", CONTENT[70_001:]))
    (tmp_path / "a").write_bytes(b"".join(members))
    stream = streams.Inflated(tmp_path / "a", 0, streams.GZIP)
    for offset, size in reads:
        assert stream.read(offset, size) == CONTENT[offset : offset + size]


def fits_file(path, *arrays, tiled=False):
    fits = pytest.importorskip("astropy.io.fits")
    kind = fits.CompImageHDU if tiled else fits.ImageHDU
    fits.HDUList([fits.PrimaryHDU(), *map(kind, arrays)]).writeto(path)


def deflated_dicom(path, stack):
    made = Dataset()
    made.SOPClassUID = uid.MRImageStorage
    made.set_pixel_data(stack, "MONOCHROME2", 16)
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    made.save_as(path, enforce_file_format=True)


def animation(path, stack):
    first, *rest = map(Image.fromarray, stack.astype("u1"))
    first.save(path, save_all=True, append_images=rest)


MAKERS = {
    "cube.fits.gz": fits_file,
    "extensions.fits.gz": lambda path, stack: fits_file(path, *stack),
    "deflated.dcm": deflated_dicom,
    "stack.npz": np.savez_compressed,
    "arrays.npz": lambda path, stack: np.savez_compressed(path, *stack),
}
OTHERS = {
    "tiled.fits": lambda path, stack: fits_file(path, stack, tiled=True),
    "a.npy": np.save,
    "a.gif": animation,
    "a.png": animation,
}


@pytest.mark.parametrize("name", MAKERS)
def test_each_byte_is_inflated_only_a_few_times(tmp_path, monkeypatch, name):
    class Counting:
        def __init__(self, inflater):
            self.inflater = inflater

        def __getattr__(self, name):
            return getattr(self.inflater, name)

        def copy(self):
            return Counting(self.inflater.copy())

        def decompress(self, *arguments):
            sizes.append(len(found := self.inflater.decompress(*arguments)))
            return found

    stack, sizes, real = noise((100, 100, 100)), [], zlib.decompressobj
    MAKERS[name](tmp_path / name, stack)
    monkeypatch.setattr(zlib, "decompressobj", lambda *arguments: Counting(real(*arguments)))
    sources, _ = discover([tmp_path])
    if len(sources) == 1:
        read = sources[0].reader()
        frames = {n ^ 3: read(n ^ 3).samples for n in range(100)}
    else:
        frames = {n ^ 3: frames_of(sources[n ^ 3]) for n in range(100)}
    same(np.array([frames[n] for n in range(100)]), stack)
    assert stack.nbytes < sum(sizes) < 6 * stack.nbytes


@pytest.mark.parametrize("name", MAKERS | OTHERS)
def test_no_file_is_held_between_reads(tmp_path, name):
    """On Windows, the program that wrote it could not replace it."""
    (MAKERS | OTHERS)[name](tmp_path / name, STACK)
    read = discover([tmp_path])[0][0].reader()
    read(0)
    assert not [file for file in psutil.Process().open_files() if file.path.endswith(name)]
