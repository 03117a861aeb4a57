"""`canny` through the command and the library."""

import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from scenes import discs, glow, spiral
from scipy import ndimage

from sobelgl import SobelError, choose, sobel

INSIDE = discs()


def cells(background=200, gain=3000):
    return np.random.default_rng(0).poisson(background + gain * glow(INSIDE)).astype("uint16")


@pytest.mark.parametrize("frame", [cells(), cells(20, 10), cells() * 1e-20, cells() + 1e9])
def test_the_defaults_close_each_cell_with_one_line(frame):
    lines = sobel(frame, measure="canny") > 0
    filled = ndimage.binary_fill_holes(lines)
    assert ndimage.label(lines, np.ones((3, 3)))[1] == 9
    assert (filled & INSIDE).sum() > 0.85 * (filled | INSIDE).sum()


def test_noise_and_flat_frames_have_none():
    assert not sobel(np.random.default_rng(0).normal(0, 9, (500, 500)), measure="canny").any()
    for shape in ((1, 1), (2, 9), (0, 5), (40, 40)):
        assert sobel(np.ones(shape), measure="canny").tolist() == np.zeros(shape).tolist()


@pytest.mark.parametrize("suffix", ["tif", "png", "npy", "pgm"])
def test_the_command_writes_the_librarys_mask_and_checks_it(command, monkeypatch, backend, suffix):
    monkeypatch.setattr("sobelgl.files.write.BAND_PIXELS", 5000)
    np.save("a.npy", frame := cells())
    chosen, out = choose(frame, measure="canny"), f"out.{suffix}"
    status, _, stderr = command("a.npy", "--measure", "canny", "-o", out, "--backend", backend)
    assert (status, "{}:{}".format(*chosen["threshold"]) in stderr) == (0, True)
    np.save("ours.npy", lines := sobel(frame, measure="canny", **chosen))
    assert (lines.dtype, np.unique(lines).tolist()) == (np.uint8, [0, 255])
    given = ["--measure", "canny"] * (suffix in ("npy", "pgm"))  # the others record it
    for reference in ([out, *given], ["ours.npy", "--measure", "canny"]):
        assert command("a.npy", "--backend", backend, "--reference", *reference)[0] == 0
    assert command("a.npy", "--reference", out, "--measure", "canny", "--smooth", 1)[0] == 1


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_an_overlay_draws_them_over_the_image(command, backend, dtype):
    np.save("a.npy", frame := cells().astype(dtype))
    options = "a.npy", "--measure", "canny", "--view", "overlay", "--backend", backend
    assert command(*options, "-o", "out.png")[0] == command(*options, "--headless")[0] == 0
    picture = imagecodecs.imread("out.png")
    assert np.array_equal(np.ptp(picture, axis=2) > 0, sobel(frame, measure="canny") > 0)
    assert picture[42, 42, 0] > 110 > picture[0, 0, 0]


@pytest.mark.parametrize("colours", ["grey", "inverted", "ember"])
@pytest.mark.parametrize("level", range(0, 250, 35))
def test_outlines_stand_out_from_an_image_of_any_brightness(command, level, colours):
    np.save("a.npy", np.repeat(np.uint16([[level, level + 4]]), 20, axis=1).repeat(20, axis=0))
    options = f"--measure canny --view overlay --contrast 0:255 --colours {colours} -o out.png"
    assert command("a.npy", *options.split())[0] == 0
    luminance = (imagecodecs.imread("out.png")[10] / 255) ** 2.2 @ [0.21, 0.72, 0.07] + 0.05
    assert luminance[19:21].max() > 2 * luminance[19:21].min()  # the line, and the pixel beside it


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_an_8_bit_files_threshold_says_what_the_library_needs(command, dtype):
    np.save("a.npy", frame := cells(20, 99).astype(dtype))
    line = command("a.npy", "--measure", "canny", "-o", "out.npy")[2].splitlines()[-1]
    high, factor = re.search(r":([\d.]+)(?:, or 1/(\d+) of that for sobel)?", line[9:]).groups("1")
    assert factor == ("257" if dtype == "uint8" else "1")
    wanted = choose(frame, measure="canny")["threshold"][1]
    assert float(high) / int(factor) == pytest.approx(wanted, rel=0.01)


def test_each_channel_gets_its_own_thresholds(command):
    stack = np.stack([cells(), cells(20, 10)])
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "CYX"})
    assert command("a.tif", "--measure", "canny", "-o", "out.tif")[0] == 0
    xarray = pytest.importorskip("xarray")
    named = xarray.DataArray(stack, dims=("channel", "y", "x"))
    for options in ({}, choose(named, measure="canny")):
        assert np.array_equal(sobel(named, measure="canny", **options), tifffile.imread("out.tif"))
    assert command("a.tif", "--reference", "out.tif", "--backend", "cpu")[0] == 0


def test_frames_are_linked_whole_and_apart_in_dask_too():
    da = pytest.importorskip("dask.array")
    stack = np.stack([spiral(300), spiral(300).clip(0, 100)])
    options = {"measure": "canny", "smooth": 1, "threshold": (50, 1000)}
    lines = sobel(stack, **options)
    assert (lines[0, :30].any(), lines[1].any()) == (True, False)
    assert np.array_equal(sobel(da.from_array(stack, 70), **options).compute(), lines)


def test_one_threshold_is_the_high_one():
    lines = [
        sobel(cells(), measure="canny", smooth=0, threshold=t)
        for t in (400, (200, 400), [400, 400])
    ]
    assert np.array_equal(lines[0], lines[1])
    assert lines[1].sum() > lines[2].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "canny", "threshold": (9, 3)}, "low threshold, 9, is above the high one, 3"),
        ({"measure": "canny", "threshold": (1, 2, 3)}, "threshold must be"),
        ({"measure": "canny", "dtype": "float32"}, "uint8"),
        ({"threshold": (3, 9)}, "for the measure canny"),
    ],
)
def test_options_that_cannot_be_used(options, message):
    with pytest.raises(SobelError, match=message):
        sobel(cells(), **options)
