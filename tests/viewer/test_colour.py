"""The image layer of a colour file or array is drawn in colour. Edges come from its luma."""

import imagecodecs
import needs
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, edges, noise
from samples import luma
from screen import AREA, MISSING

RGB = noise((AREA, 333, 3), "uint8")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_picture_has_the_files_colours(command, dtype):
    tifffile.imwrite("a.tif", RGB.astype(dtype), photometric="rgb")

    def picture(options):
        options = f"a.tif -o out.png --overwrite --contrast 0:255 {options}"
        assert command(*options.split())[0] == 0
        assert command("a.tif", "--reference", "out.png", "--backend", "cpu")[0] == 0
        return imagecodecs.imread("out.png").astype(int)

    assert abs(picture("--view image --colours grey") - RGB).max() == 0
    assert abs(picture("--view image --colours inverted") - ~RGB).max() == 0
    assert abs(picture("--view overlay --strength 0") - 0.7 * RGB).max() <= 0.51
    assert abs(picture("--view split")[:, :166] - RGB[:, :166]).max() == 0
    assert picture("--view image").ndim == 2


def test_auto_contrast_spans_every_channel_and_data_is_the_lumas(command):
    imagecodecs.imwrite("red.png", red := RGB * np.uint8([1, 0, 0]))
    assert command("red.png", "--view", "image", "--colours", "grey", "-o", "out.png")[0] == 0
    assert abs(imagecodecs.imread("out.png") - red.astype(int)).max() <= 2
    assert command("red.png", "-o", "out.npy")[0] == 0
    assert_same_bits(np.load("out.npy"), edges(luma(red)))


@needs.screen
def test_the_window_shows_what_it_saves(window, command):
    imagecodecs.imwrite("a.png", RGB)
    app = window("a.png", "--view", "image", "--contrast", "0:255", "--threshold", 1e5)
    app.shows_colours(RGB)
    assert (
        command(
            "a.png",
            "--view",
            "overlay",
            "--contrast",
            "0:255",
            "--threshold",
            1e5,
            "--strength",
            app.strength,
            "-o",
            "b.png",
        )[0]
        == 0
    )
    app.keys("o")
    app.shows_colours(imagecodecs.imread("b.png"))
    app.keys("ctrl+s", "q")
    assert app.finish() == (0, "")
    assert_same_bits(imagecodecs.imread("a_sobel.png"), imagecodecs.imread("b.png"))


@needs.screen
@pytest.mark.parametrize(
    ("array", "options"),
    [("rgb", ""), ("rgb.transpose(2, 0, 1) / 255", "channel_axis=0"), ("rgb", "nodata=0")],
)
def test_a_programs_array(start, backend, tmp_path, array, options):
    wanted = np.where(
        RGB < 9, 0, np.where(RGB > 246, 255, RGB)
    )  # so that auto contrast is all of it
    np.save(tmp_path / "rgb.npy", wanted)
    if "nodata" in options:
        wanted[~wanted.any(axis=2)] = MISSING
    program = f"""
import numpy as np, sobelgl, {"cupy" if backend == "cuda" else "numpy"} as xp
rgb = xp.asarray(np.load("rgb.npy"))
viewer = sobelgl.Viewer(view="image", backend={backend!r}, {options})
viewer.show({array})
viewer.wait()
"""
    app = start("-c", program).attach()
    app.shows_colours(wanted)
    app.keys("ctrl+s", "q")
    assert app.finish() == (0, "")
    assert_same_bits(imagecodecs.imread(tmp_path / "live_sobel.png"), wanted)
