"""The command and the library choose and filter alike, and the choices suit the data."""

import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, edges, noise
from scenes import discs, glow
from scipy import ndimage

from sobelgl import SobelError, choose, sobel

INSIDE = discs()
RIM = INSIDE ^ ndimage.binary_erosion(INSIDE)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def assert_outlined(mask):
    assert ndimage.binary_dilation(mask > 0)[RIM].mean() > 0.95
    assert (mask > 0).mean() < 0.4


def test_each_channel_has_its_own_choice_in_files_and_in_an_xarray(command, rng):
    xarray, da = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    stack = np.uint16([[rng.poisson(200 + gain * glow(INSIDE)) for gain in (20000, 40)]] * 2)
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    status, _, stderr = command("in.tif", "--smooth", "auto", "--view", "mask", "-o", "out.tif")
    masks = tifffile.imread("out.tif")
    for mask in masks[1]:
        assert_outlined(mask)

    array = xarray.DataArray(stack, dims=("t", "channel", "y", "x"))
    chosen = choose(array)
    printed = [float(number) for number in re.findall(r"channel \d: auto \w+ is (.*)", stderr)]
    assert (status, printed) == (0, [chosen[name][c] for c in (0, 1) for name in chosen])
    for each in (array, array.copy(data=da.from_array(stack, 100)), array.T):
        for options in (chosen, {"smooth": "auto"}):
            got = sobel(each, view="mask", **options).transpose(*array.dims)
            assert_same_bits(got.values.copy(), masks)
    assert command("in.tif", "--reference", "out.tif", "--backend", "cpu")[0] == 0


def test_values_for_another_number_of_channels_are_refused(command):
    np.save("in.npy", noise((9, 9)))
    status, _, stderr = command("in.npy", "--smooth", "1,5", "-o", "out.npy")
    assert (status, "2 values" in stderr) == (2, True)
    with pytest.raises(SobelError, match="2 values"):
        sobel(noise((2, 9, 9)), threshold={0: 1, 1: 2})


def test_choose_keeps_what_is_fixed(rng):
    frame = rng.poisson(20 + 10 * INSIDE)
    assert choose(frame, smooth=1)["smooth"] == 1 != choose(frame)["smooth"]
    assert choose(frame, smooth=1, measure="x")["threshold"] < choose(frame, smooth=1)["threshold"]
    with pytest.raises(SobelError, match="sigma"):
        choose(frame, sigma=1)


@pytest.mark.parametrize(
    ("dtype", "stored", "nodata", "missing"),
    [
        ("f4", np.finfo("f4").min, -3.4e38, True),
        ("f8", 9.969209968386869e36, 9.97e36, True),
        ("f4", 0.1, 0.1, True),
        ("f4", 9e36, 9.97e36, False),
        ("f4", -np.inf, -3.4e38, False),
        ("u8", 2**40 + 1, 2**40, False),
        ("i2", -1, 65535, False),
    ],
)
def test_nodata_has_one_rule(command, dtype, stored, nodata, missing):
    frame = (noise((9, 9)) % 100 + 1).astype(dtype)
    frame[4, 4] = stored
    np.save("in.npy", frame)
    assert command("in.npy", "--nodata", nodata, "-o", "out.npy")[0] == 0
    assert_same_bits(sobel(frame, nodata=nodata), np.load("out.npy"))
    assert np.isnan(np.load("out.npy")[4, 4]) == missing


def test_smoothing_invents_no_outlines_at_the_border(rng):
    frame = rng.normal(500, 30, (768, 768))
    frame[256:512, 256:512] += 25 * INSIDE
    mask = sobel(frame, smooth="auto", view="mask")
    mask[8:-8, 8:-8] = 0
    assert ndimage.label(mask, np.ones((3, 3)))[1] <= 5


@pytest.mark.parametrize("pattern", [[[0.6, 1], [1, 0.4]], [[1, 0.3], [0.8, 1]]])
def test_a_bayer_mosaic_is_not_noise(rng, pattern):
    frame = rng.poisson((2000 + 1000 * glow(INSIDE)) * np.tile(pattern, (128, 128)))
    assert choose(frame)["smooth"] == 0
    assert_outlined(sobel(frame, view="mask"))


@pytest.mark.parametrize(
    ("dtype", "fill", "where"),
    [("u4", 2**32 - 1, np.s_[:, 82:88]), ("u2", 65535, np.s_[-9:]), ("f4", -9999, np.s_[:9])],
)
def test_gaps_and_margins_do_not_darken_the_picture(command, rng, dtype, fill, where):
    frame = rng.poisson(1000 + 400 * glow(INSIDE)).astype(dtype)
    frame[where] = fill
    np.save("in.npy", frame)
    for view in ("edges", "image"):
        assert command("in.npy", "--view", view, "-o", f"{view}.png")[0] == 0
    assert np.median(imagecodecs.imread("edges.png")[RIM]) > 30000
    image = imagecodecs.imread("image.png").astype(float)
    assert np.median(image[INSIDE]) - np.median(image[~INSIDE]) > 30000


@pytest.mark.parametrize("level", [1000, 3e9])
@pytest.mark.parametrize("view", ["edges", "mask"])
def test_rounding_error_round_a_hole_is_no_edge(command, level, view):
    np.save("in.npy", np.where(INSIDE, np.nan, level).astype("f4"))
    assert edges(np.load("in.npy"), smooth=2)[~ndimage.binary_dilation(INSIDE, iterations=2)].any()
    assert command("in.npy", "--smooth", 2, "--view", view, "-o", "out.png")[0] == 0
    assert not imagecodecs.imread("out.png").any()


def test_64_bit_integers_of_a_wide_range_are_not_smoothed(command):
    frame = noise((30, 30)).astype("i8") + 2**60
    frame[0, 0] = 0
    np.save("in.npy", frame)
    with pytest.raises(SobelError, match="nodata"):
        sobel(frame, smooth=2)
    assert command("in.npy", "--smooth", 2, "-o", "out.npy")[0] == 2
    assert command("in.npy", "--smooth", 2, "--nodata", 0, "-o", "out.npy")[0] == 0
    wanted = edges(np.where(frame, frame - 2**60, np.nan), smooth=2)
    np.testing.assert_allclose(np.load("out.npy"), wanted, atol=1e-3)
