"""PNG and JPEG as the window would show them, masks, and the record that results carry."""

from pathlib import Path

import imagecodecs
import netpbmfile
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, auto_strength, edges, noise
from PIL import Image
from scipy import ndimage

from sobelgl import __version__
from sobelgl.files.finding import discover
from sobelgl.filter import Filter
from sobelgl.picture import Display, Recipe, colours

FRAME = ndimage.gaussian_filter(noise((60, 70)) >> 4, 1)
STEP = np.repeat([[1000, 3000, 2000]], 8, axis=1).repeat(6, axis=0).astype(np.uint16)
read = imagecodecs.imread


@pytest.fixture(autouse=True)
def inputs(command, monkeypatch):
    monkeypatch.setattr("sobelgl.files.write.BAND_PIXELS", 1000)
    np.save("in.npy", FRAME)
    np.save("step.npy", STEP)


def record_of(name):
    return discover([Path(name)])[0][0].record


def assert_auto(picture, frame, of=None):
    wanted = edges(frame, auto_strength(frame if of is None else of), dtype="uint16")
    np.testing.assert_allclose(picture, wanted, atol=1)


def test_each_input_and_channel_has_its_own_strength(command):
    np.save("tiny.npy", FRAME / np.float32(2**20))
    stack = np.stack([[FRAME, FRAME >> 5], [FRAME >> 1, FRAME >> 6]])
    tifffile.imwrite("zc.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    assert command("in.npy", "tiny.npy", "zc.tif", "-o", "out", "--format", "png") == (0, "", "")
    assert_auto(read("out/in.png"), FRAME)
    assert_auto(read("out/tiny.png"), FRAME)
    for number, (z, c) in enumerate(np.ndindex(2, 2), 1):
        assert_auto(read(f"out/zc_000{number}.png"), stack[z, c], of=stack[:, c])


@pytest.mark.parametrize("option", ["--strength 1", "--dtype uint16"])
def test_a_strength_or_a_type_gives_the_plain_values(command, option):
    assert command("in.npy", "-o", "e.png", "--measure", "x", *option.split())[0] == 0
    assert_same_bits(read("e.png"), edges(FRAME, measure="x", dtype="uint16"))
    assert command("in.npy", "-o", "i.png", "--view", "image", *option.split())[0] == 0
    assert_same_bits(read("i.png"), FRAME)


def test_the_image_has_the_windows_contrast(command):
    hot = FRAME.copy()
    hot[3, 3] = 65535
    np.save("hot.npy", hot)
    tifffile.imwrite("white.tif", hot, photometric="miniswhite")
    assert command("hot.npy", "white.tif", "--view", "image", "-o", "o", "--format", "png")[0] == 0
    low, high = np.quantile(hot, [0.003, 0.997], method="nearest").astype(float)
    wanted = ((hot - low) / (high - low)).clip(0, 1) * 65535
    np.testing.assert_allclose(read("o/hot.png"), wanted, atol=1.01)
    np.testing.assert_allclose(read("o/white.png"), 65535 - wanted, atol=1.01)
    assert command("step.npy", "--view", "image", "--contrast", "-1e3:3e3", "-o", "s.png")[0] == 0
    np.testing.assert_allclose(read("s.png")[0, ::8], [32767, 65535, 49151], atol=1)


def test_dicom_brings_its_own_window(command):
    from pydicom import Dataset, uid
    from pydicom.dataset import FileMetaDataset

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = uid.CTImageStorage, "1.2.3"
    data.set_pixel_data(STEP, "MONOCHROME2", 16)
    data.update(
        {"RescaleSlope": 1, "RescaleIntercept": -2000, "WindowCenter": 100, "WindowWidth": 400}
    )
    data.save_as("ct.dcm", enforce_file_format=True)
    assert command("ct.dcm", "--view", "image", "-o", "ct.png")[0] == 0
    np.testing.assert_allclose(read("ct.png")[0, ::8] / 65535, [0, 1, 0.25], atol=0.002)


def test_fits_is_upright_in_pictures_alone(command):
    pytest.importorskip("astropy.io.fits").writeto("sky.fits", FRAME)
    plain = edges(FRAME, dtype="uint16")
    assert command("sky.fits", "-o", "seen.png")[0] == 0
    assert_auto(read("seen.png")[::-1], FRAME)
    assert command("sky.fits", "-o", "plain.png", "--strength", 1)[0] == 0
    assert_same_bits(read("plain.png"), plain)
    assert command("sky.fits", "-o", "turned.png", "--strength", 1, "--upright")[0] == 0
    assert_same_bits(read("turned.png")[::-1], plain)
    for name in ("seen.png", "plain.png", "turned.png"):
        assert command("sky.fits", "--reference", name)[0] == 0
    assert "divided by 2" in command("sky.fits", "--reference", "turned.png", "--strength", 2)[1]


def test_overlay_split_signs_and_missing_pixels(command):
    def row(*options):
        assert command("step.npy", "-o", "row.png", "--overwrite", *options)[0] == 0
        picture = read("row.png")
        assert (picture.shape, picture.dtype) == ((*STEP.shape, 3), np.uint8)
        return picture[2].tolist()

    amber, blue, green = [255, 191, 26], [26, 178, 255], [0, 92, 71]
    overlay = row("--view", "overlay")
    assert [overlay[x] for x in (2, 7, 12)] == [[0] * 3, amber, [178] * 3]
    split = row("--view", "split", "--divider", 0.5, "--colours", "inverted")
    assert [split[x][0] for x in (2, 7, 11, 12, 15)] == [255, 255, 0, 255, 128]
    signed = row("--measure", "x", "--colours", "grey", "--strength", 100)
    assert [signed[x] for x in (2, 7, 15)] == [[0] * 3, amber, blue]
    holed = row("--colours", "grey", "--nodata", 2000)
    assert [holed[x] for x in (2, 7, 15, 20)] == [[0] * 3, [255] * 3, green, green]


@pytest.mark.parametrize("name", ["grey", "ember"])
@pytest.mark.parametrize("signed", [False, True])
def test_stronger_edges_are_lighter(name, signed):
    recipe = Recipe(Filter("x" if signed else "l1"), Display(colours=name))
    ramp = colours.table(recipe, False)[colours.NO_ROW] @ [0.21, 0.72, 0.07]
    for side in (
        ramp[colours.ZERO_COLUMN : colours.MISSING_COLUMN],
        ramp[colours.ZERO_COLUMN :: -1],
    ):
        assert (np.diff(side[::8]) > 0).all()


@pytest.mark.parametrize("view", ["edges", "overlay", "mask"])
def test_a_jpeg_is_the_png_in_8_bits(command, view):
    for name in ("a.png", "a.JPEG"):
        assert command("in.npy", "--view", view, "-o", name)[0] == 0
    exact = read("a.png")
    np.testing.assert_allclose(
        Image.open("a.JPEG"), exact / (257 if view == "edges" else 1), atol=30
    )
    assert record_of("a.JPEG") == record_of("a.png")


@pytest.mark.parametrize("format", ["tif", "npy", "png", "pgm"])
def test_a_mask_is_8_bit_in_every_format(command, backend, format):
    options = "--view", "mask", "--smooth", 1.5, "--threshold", 400, "--backend", backend
    assert command("in.npy", "-o", f"m.{format}", *options) == (0, "", "")
    got = {"npy": np.load, "pgm": netpbmfile.imread}.get(format, read)(f"m.{format}")
    assert_same_bits(got, (edges(FRAME, smooth=1.5) >= 400) * np.uint8(255))
    assert 0.1 < got.mean() / 255 < 0.9
    assert command("in.npy", "--reference", f"m.{format}", *options)[0] == 0
    assert command("in.npy", "--headless", *options)[0] == 0


def test_auto_is_printed_and_is_one_value_for_a_stack(command):
    rng, disc = np.random.default_rng(0), np.hypot(*np.ogrid[-64:64, -64:64]) < 40
    stack = np.stack([100 + rng.poisson(20 + light * disc) for light in (8, 10, 14)]).astype("u2")
    np.save("dim.npy", stack)
    options = "--smooth", "auto", "--threshold", "auto"
    status, _, stderr = command("dim.npy", "-o", "out.tif", *options)
    smooth, threshold = (float(line.split()[-1]) for line in stderr.splitlines())
    assert (status, smooth > 1, threshold > 0) == (0, True, True)
    assert_same_bits(tifffile.imread("out.tif"), edges(stack, smooth=smooth, threshold=threshold))
    assert f"--smooth {smooth} --threshold {threshold}" in record_of("out.tif")
    assert command("dim.npy", "--headless", *options)[::2] == (0, stderr)


@pytest.mark.parametrize(
    ("result", "options"),
    [
        ("a.png", ""),
        ("a.png", "--view image"),
        ("a.png", "--view split --colours ember --divider 0.3 --measure y --nodata 2000"),
        ("a.png", "--view mask --smooth auto"),
        ("a.tif", "--measure x --strength auto --smooth 2 --threshold 50"),
        ("a.tif", "--view mask"),
    ],
)
def test_a_result_is_its_own_reference(command, backend, result, options):
    assert command("in.npy", "-o", result, *options.split())[0] == 0
    assert record_of(result).startswith(f"sobelgl {__version__} --view ")
    other = "--view", "edges", "--measure", "l2", "--threshold", 0
    assert command("in.npy", "--reference", result, "--backend", backend)[::2] == (0, "")
    assert command("in.npy", "--reference", result, *other)[0] == 1
    assert command("in.npy", "--headless", "--backend", backend, *options.split())[0] == 0


def test_the_record_says_how_the_inputs_were_read(command):
    np.stack([FRAME, FRAME >> 3, FRAME >> 6]).astype(">i2").tofile("dump")
    reading = "--raw", "70x60:>int16", "--select", "frame=2-3", "--nodata", "-1"
    assert command("dump", *reading, "-o", "out/e.png")[0] == 0
    status, stdout, _ = command("dump", "--reference", "out")
    assert (status, stdout[:11]) == (0, "match: 8400")


def test_pictures_of_unlike_inputs_are_checked_by_a_record_each(command):
    assert command("in.npy", "step.npy", "-o", "out/", "--format", "png")[0] == 0
    assert command("in.npy", "step.npy", "--reference", "out")[0] == 0


def test_a_png_with_no_record_is_read_as_plain_values(command):
    imagecodecs.imwrite("old.png", edges(FRAME, dtype="uint16"))
    assert command("in.npy", "--reference", "old.png")[0] == 0
    np.save("floats.npy", FRAME / np.float32(1024))
    assert command("floats.npy", "-o", "narrow.pgm")[0] == 0
    imagecodecs.imwrite("old.png", netpbmfile.imread("narrow.pgm").astype("u2"))
    assert command("floats.npy", "--reference", "old.png")[0] == 0


@pytest.mark.parametrize("text", ["-o x.tif", "--diff x.tif", "--help", "--smooth 99", "'"])
def test_a_record_can_set_nothing_but_pixels(command, text):
    tifffile.imwrite("odd.tif", edges(FRAME), software=f"sobelgl 9.0 {text}")
    status, stdout, stderr = command("in.npy", "--reference", "odd.tif")
    assert (status, stdout, "odd.tif: its record" in stderr) == (2, "", True)
    assert not Path("x.tif").exists()
