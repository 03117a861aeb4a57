"""`--sharpness`."""

import csv
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from frames import edges, noise
from scenes import discs
from scipy import ndimage

from sobelgl.engines.frame import Frame
from sobelgl.sharpness import focus

STACK = np.stack([ndimage.gaussian_filter(900.0 * discs(90), s) for s in (3, 1, 2)]).astype("f4")


def table(command, *arguments):
    status, stdout, _ = command(*arguments, "--sharpness")
    assert status == 0
    return list(csv.DictReader(stdout.splitlines()))


def test_the_scores(command, backend):
    holed = STACK.copy()
    holed[1, 5, 5] = np.nan
    np.save("a, b.npy", holed)
    rows = table(command, "a, b.npy", "--backend", backend)
    wanted = np.nanmean(sum(edges(holed, measure=m).astype(float) ** 2 for m in "xy"), (1, 2))
    assert list(rows[0]) == ["file", "frame", "sharpness", "focus"]
    assert [(row["file"], row["frame"]) for row in rows] == [("a, b.npy", n) for n in "123"]
    np.testing.assert_allclose([float(row["sharpness"]) for row in rows], wanted, rtol=1e-6)
    scores = [float(row["focus"]) for row in rows]
    assert scores == pytest.approx([focus(Frame(frame)) for frame in holed], rel=1e-5)
    assert scores[1] > scores[2] > scores[0]


def test_each_named_axis_has_a_column_counted_as_in_the_file(command):
    def places(*arguments):
        rows = table(command, *arguments)
        return list(rows[0])[4:], [",".join([r["frame"], *list(r.values())[4:]]) for r in rows]

    tifffile.imwrite("tz.tif", noise((2, 3, 9, 9)), imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite("c.tif", noise((2, 9, 9)), imagej=True, metadata={"axes": "CYX"})
    names, rows = places("tz.tif", "c.tif")
    assert (names, rows[3], rows[7]) == (["t", "z", "c"], "4,2,1,", "2,,,2")
    assert places("tz.tif", "--select", "t=2,z=2-3") == (["z"], ["5,2", "6,3"])
    assert places("tz.tif", "--select", "frame=3-4") == ([], ["3", "4"])


@pytest.mark.parametrize("first", "=+-@")
def test_a_name_is_no_formula_and_still_opens_the_file(command, first):
    np.save(f"{first}1+1.npy", STACK[0])
    name = table(command, f"./{first}1+1.npy")[0]["file"]
    assert (name[0], Path(name).exists()) == (".", True)


@pytest.mark.skipif(sys.platform == "win32", reason="its names hold no control characters")
@pytest.mark.parametrize("name", ["\t=1.npy", "\r=1.npy", "a\x1b[2J\n.npy"])
def test_a_name_carries_no_control_characters(command, name):
    np.save(name, STACK[0])
    (row,) = table(command, name)
    assert row["file"].isprintable()
    assert row["file"][0] in ".a"
