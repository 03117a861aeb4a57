"""`--select`, `--raw` and `--nodata`, and inputs that change while they are read."""

import os
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tifffile
from frames import noise
from samples import COLOUR, DEEP, STACK, frames_of, only, same

from sobelgl.core.errors import InputError
from sobelgl.files.finding import discover
from sobelgl.files.reading import Raw, Reading, parse_select
from sobelgl.files.source import FileError
from sobelgl.options import checked_nodata

HYPER = noise((3, 4, 2, 6, 7))


@pytest.fixture
def hyper(tmp_path):
    said = {"axes": "TZCYX", "unit": "um", "spacing": 0.5, "finterval": 2}
    tifffile.imwrite(tmp_path / "a.tif", HYPER, imagej=True, resolution=(4, 4), metadata=said)
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    ("text", "wanted", "axes", "starts", "spacing", "interval"),
    [
        ("t=2-3,z=4,c=2", HYPER[1:3, 3, 1], "T", (1,), None, 2),
        ("C=1, Z=2-3", HYPER[:, 1:3, 0], "TZ", (0, 1), 0.5, 2),
        ("t=3,z=2-2", HYPER[2, 1:2], "ZC", (1, 0), 0.5, None),
        ("t=1,z=1,c=2", HYPER[0, 0, 1], "", (), None, None),
        ("frame=8-10", HYPER.reshape(-1, 6, 7)[7:10], "I", (7,), None, None),
        ("frame=9-10", HYPER[1, 0], "C", (0,), None, None),
    ],
)
def test_select(hyper, text, wanted, axes, starts, spacing, interval):
    source = only(hyper, select=parse_select(text))
    same(frames_of(source), wanted)
    assert (source.axes, source.starts) == (axes, starts)
    assert (source.geometry.spacing, source.geometry.interval) == (spacing, interval)
    assert source.geometry.resolution == (4, 4)


def test_select_reads_nothing_else(hyper):
    source, asked = only(hyper, select=parse_select("t=2,c=2")), []
    read = source.opener()
    frames_of(replace(source, opener=lambda: lambda n: asked.append(n) or read(n)))
    assert asked == [9, 11, 13, 15]


@pytest.mark.parametrize(
    ("text", "said"),
    [("e=1", "t=1-3, z=1-4, c=1-2, frame=1-24"), ("z=2-5", "z=1-4"), ("frame=25", "frame=1-24")],
)
def test_a_selection_that_does_not_fit_says_what_would(hyper, text, said):
    sources, [error] = discover([hyper], Reading(select=parse_select(text)))
    assert not sources
    assert said in str(error)


def test_select_counts_through_a_folder_of_single_frames(tmp_path):
    for number, frame in enumerate(STACK):
        imagecodecs.imwrite(tmp_path / f"{number}.png", frame)
    sources, _ = discover([tmp_path], Reading(select=parse_select("frame=2-3")))
    same(np.array([frames_of(source) for source in sources]), STACK[1:3])
    assert discover(sources[0].files, sources[0].reading)[0]
    assert "t=1-4" in str(discover([tmp_path], Reading(select=parse_select("t=5")))[1][0])


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (parse_select, ["", "z", "z=0", "z=3-2", "z=1,z=2", "frame=1,z=1", "z=-1", "z=1.5"]),
        (Raw.parse, ["640", "0x4", "4x4:", "4x4:>", "4x4:word", "4x4:complex64", "4x4:i2,i2"]),
        (checked_nodata, ["", "none"]),
    ],
)
def test_bad_texts_are_refused(parse, texts):
    for text in texts:
        with pytest.raises(InputError):
            parse(text)


@pytest.mark.parametrize(("text", "dtype"), [("", "<u2"), (":>int16", ">i2"), (":f4", "<f4")])
def test_raw(tmp_path, text, dtype):
    samples = STACK.astype(dtype)
    samples.view("u1").flat[:4] = list(b"II*\0")
    samples.tofile(tmp_path / "dump.raw")
    (tmp_path / "notes.txt").write_text("45 by 37")
    same(frames_of(only(tmp_path, raw=Raw.parse(f"45x37{text}"))), samples)
    _, [error] = discover([tmp_path], Reading(raw=Raw.parse(f"45x36{text}")))
    assert "whole number of 45x36" in str(error)


@pytest.mark.parametrize(
    ("dtype", "samples", "text", "missing"),
    [
        ("uint16", [0, 65535], "65535.0", [False, True]),
        ("uint16", [0, 65535], "-1", [False, False]),
        ("int16", [0, 1], "0.5", [False, False]),
        ("int16", [0, 1], "nan", [False, False]),
        ("uint8", [1, 255], "255", [False, True]),
        ("int8", [-128, 0], "-128", [True, False]),
        ("int64", [2**62, 2**62 + 1], str(2**62 + 1), [False, True]),
        ("float32", [0.1, 0.1000001], "0.1", [True, False]),
        ("float32", [np.finfo("f4").min, -3e38], "-3.4e38", [True, False]),
        ("float64", [np.finfo("f4").min, -3e38], "-3.40282e+38", [True, False]),
        ("float64", [np.finfo("f8").min, 0], "-1.797e308", [True, False]),
        ("float32", [np.inf, 1], "1e39", [False, False]),
        ("float32", [np.inf, 1], "inf", [True, False]),
    ],
)
def test_nodata_is_compared_in_the_stored_type(tmp_path, dtype, samples, text, missing):
    np.save(tmp_path / "a.npy", np.array([samples], dtype))
    source = only(tmp_path / "a.npy", nodata=checked_nodata(text))
    assert np.isnan(frames_of(source))[0].tolist() == missing


def test_nodata_in_colour_is_in_every_channel(tmp_path):
    colour = COLOUR | 1
    colour[0, 0], colour[0, 1, :2] = 0, 0
    np.save(tmp_path / "a.npy", colour)
    assert np.argwhere(np.isnan(frames_of(only(tmp_path, nodata=0)))).tolist() == [[0, 0]]


def test_nodata_that_cannot_occur_is_pointed_out(tmp_path, caplog):
    np.save(tmp_path / "a.npy", DEEP)
    only(tmp_path, nodata=-9999)
    assert "uint16 can be --nodata -9999" in caplog.text


@pytest.mark.parametrize("change", ["replaced", "rewritten", "shrunk", "removed"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_a_file_that_changes_gives_no_mixture(tmp_path, change, layout):
    path, other = tmp_path / "a.npy", tmp_path / "b.npy"
    for file, stack in ((path, STACK), (other, ~STACK)):
        np.save(file, layout(stack))
        os.utime(file, (0, 0))
    read = only(path).reader()
    same(read(0).samples, STACK[0])
    {
        "replaced": lambda: other.replace(path),
        "rewritten": lambda: path.write_bytes(other.read_bytes()),
        "shrunk": lambda: os.truncate(path, 200),
        "removed": path.unlink,
    }[change]()
    with pytest.raises(FileError, match="changed while being read"):
        read(3)
