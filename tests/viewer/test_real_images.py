"""The window on noise, signs, holes and stacks of several axes, and saving what it shows."""

import os
import shlex
from pathlib import Path

import imagecodecs
import needs
import numpy as np
import pytest
import tifffile
from frames import Case, auto_strength, defined, edges, noise
from scipy import ndimage
from screen import AREA, MISSING, TIMELINE, WIDTH, discs, eventually, has_message

pytestmark = needs.screen

STACK_AREA = WIDTH, AREA - TIMELINE
RANDOM = np.random.default_rng


def test_noise_is_named_once_and_one_key_finds_the_outlines(window, tmp_path):
    clean = discs((AREA, 400), 60)
    frame = (clean + 500 + RANDOM(1).normal(0, 30, clean.shape)).astype("uint16")
    np.save(tmp_path / "dim.npy", frame)
    app = window("dim.npy")
    app.looks(has_message)
    app.keys("n", "k")
    app.titled("mask l1 - smooth")
    mask = app.looks(lambda pixels: set(np.unique(pixels[:AREA, 440:840])) == {0, 255})
    mask, outline = mask[:AREA, 440:840, 0] > 0, edges(clean) > 0
    assert mask[outline].mean() > 0.9
    assert mask[~ndimage.binary_dilation(outline, iterations=10)].mean() < 0.01

    app.keys("N", *["bracketright"] * 5, "bracketleft")
    smoothed = defined(frame, Case(smooth=2))
    strength = 65535 / np.percentile(smoothed[smoothed > 0], 99.5)
    app.shows(defined(frame, Case(strength, dtype="uint16", smooth=2)))
    app.keys("0", "period", "period", "comma")
    app.titled("smooth 2 - threshold 5000 - strength 1.0 ")
    app.keys("N")
    app.shows(edges(frame, 1, dtype="uint16"))
    assert not has_message(app.pixels())


@pytest.mark.parametrize("side", [700, 1000, 1500, 2600])
def test_zoomed_out_noise_shows_no_grid(window, tmp_path, side):
    np.save(tmp_path / "noise.npy", RANDOM(2).normal(900, 50, (side, side)).astype("uint16"))
    app = window("noise.npy")
    app.keys("e")
    shown = app.looks(lambda pixels: pixels[:AREA].std() > 20 and not has_message(pixels))
    shown = shown[5 : AREA - 5, 309:971, 0]
    # What chance gives the means of rows of 662 pixels, each like its neighbours.
    for axis in (0, 1):
        assert shown.mean(axis).std() < 2.5 * shown.std() / np.sqrt(662)


@pytest.mark.parametrize(
    ("options", "holes"),
    [
        ("--view edges --measure x --colours grey", False),
        ("--view edges --measure y --colours ember --smooth 1", True),
        ("--view image --colours inverted", True),
        ("--view overlay --colours grey --threshold 900", False),
        ("--view overlay --measure x --colours ember", True),
        ("--view mask --colours inverted", True),
        ("--view split --colours ember", False),
    ],
)
def test_the_screen_is_the_picture_that_the_command_writes(
    window, command, tmp_path, options, holes
):
    frame = ndimage.gaussian_filter(discs((AREA, 400)), 2) + noise((AREA, 400)) % 9
    frame[300:340, 100:300] = 7
    np.save(tmp_path / "discs.npy", frame)
    options = ["discs.npy", *options.split(), *(["--nodata", 7] if holes else [])]
    assert command(*options, "-o", "seen.png")[0] == 0
    written = imagecodecs.imread("seen.png")
    window(*options).shows_colours(written, columns=np.r_[:195, 205:400])  # less the divider
    assert (written[320, 150] == MISSING).all() == (holes and "mask" not in options)
    if "x" in options and not holes:  # amber up a disc's left side, and blue down its right
        assert written[40, 16].argmax() == 0
        assert written[40, 64].argmax() == 2


def hyperstack(folder):
    """Two times, five slices, and a dim and a bright channel. The focus moves with time."""
    sharp = discs((STACK_AREA[1], 200))
    slices = [[ndimage.gaussian_filter(sharp, abs(z - best)) for z in range(5)] for best in (3, 1)]
    stack = np.stack([np.array(slices) // 10, np.array(slices)[..., ::-1] * 40], axis=2)
    tifffile.imwrite(folder / "it's.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    return stack


def test_time_depth_and_channels_are_separate_axes(window, tmp_path):
    stack = hyperstack(tmp_path)
    app = window("it's.tif")
    for keys, (t, z, c) in (
        ("Right Right", (0, 2, 0)),
        ("b", (0, 3, 0)),
        ("shift+Right", (1, 3, 0)),
        ("Up", (1, 3, 1)),
        ("b", (1, 1, 1)),
        ("End shift+Left Down", (0, 4, 0)),
    ):
        app.keys(*keys.split())
        app.titled(f"[t {t + 1}/2, z {z + 1}/5, channel {c + 1}/2]")
        strength = auto_strength(stack[:, :, c].reshape(-1, *stack.shape[-2:]))
        app.shows(edges(stack[t, z, c], strength, dtype="uint16"), STACK_AREA)
    app.keys("space")
    app.titled("[t 2/2, z 5/5, ")


@pytest.mark.parametrize("view", ["o", "k"])
def test_saving_writes_what_is_seen_and_prints_the_command(window, command, tmp_path, view):
    hyperstack(tmp_path)
    app = window("it's.tif", "--select", "z=2-4")
    app.keys("shift+Right", "Up", "c", "c", "bracketright", view)
    app.titled("[t 2/2, z 2/4, channel 2/2] - " + ("mask" if view == "k" else "overlay"))
    app.titled("smooth 0.7 - " + ("threshold" if view == "k" else "strength"))
    app.drag((500, 300), (560, 280), button=3)
    app.keys("0", "ctrl+s")
    printed = app.process.stdout.readline()
    names = Path("it's_sobel.tif"), Path("it's_sobel.png")
    saved = [name.read_bytes() for name in names]
    eventually(lambda: (app.keys("f"), np.testing.assert_(not has_message(app.pixels()))))
    app.shows_colours(imagecodecs.png_decode(saved[1]), STACK_AREA)
    for name, wanted, words in zip(names, saved, printed.split(" && "), strict=True):
        name.unlink()
        assert command(*shlex.split(words)[1:])[0] == 0
        assert name.read_bytes() == wanted


def test_dicom_starts_with_its_own_window(window, tmp_path):
    from pydicom.dataset import Dataset, FileMetaDataset

    frame = np.broadcast_to(np.arange(900, 1300, dtype="int16"), (AREA, 400)).copy()
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID = "1.2.840.10008.5.1.4.1.1.2"
    data.set_pixel_data(frame, "MONOCHROME2", 16)
    data.RescaleSlope, data.RescaleIntercept = 1, -1000
    data.WindowCenter, data.WindowWidth = 50, 100
    data.save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    app = window("ct.dcm", "--view", "image")
    app.shows(((frame - 1000.0) * 655.35).clip(0, 65535))
    app.keys("a")
    app.shows(((frame - 901.0) * 65535 / 397).clip(0, 65535))


@pytest.mark.skipif(os.name == "nt", reason="no name there can hold an escape code")
def test_paging_keeps_the_commands_options_and_titles_have_no_escape_codes(window, tmp_path):
    frame = noise((AREA, 333)) % 1177
    np.save(tmp_path / "a.npy", frame[:, :99])
    np.save(tmp_path / "b\x1b[2J.npy", frame)
    app = window(".", "--strength", 7, "--nodata", 5)
    app.keys("Next")
    app.titled(r"b\x1b[2J.npy - edges l1 - strength 7.0 ")

    def has_holes():
        return app.looks(lambda pixels: (pixels[:AREA, 474:807][frame == 5] == MISSING).all())

    has_holes()
    frame = frame[::-1]
    np.save(tmp_path / "b\x1b[2J.npy", frame)
    has_holes()
    frame = frame[:, ::-1]
    np.save(tmp_path / "dropped.npy", frame)
    app.drop(tmp_path / "dropped.npy")
    has_holes()


def test_saving_straight_after_the_mask_key_waits_for_each_channels_threshold(
    window, command, tmp_path
):
    hyperstack(tmp_path)
    app = window("it's.tif")
    app.keys("k", "ctrl+s", "q")
    assert app.finish() == (0, "")
    assert command("it's.tif", "--view", "mask", "-o", "same.tif")[0] == 0
    assert Path("it's_sobel.tif").read_bytes() == Path("same.tif").read_bytes()
    assert 0.01 < (tifffile.imread("same.tif")[:, :, 0] > 0).mean() < 0.5
