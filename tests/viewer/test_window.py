"""The command's window, driven as a user drives it."""

import signal
import time

import imagecodecs
import needs
import numpy as np
import psutil
import pytest
import tifffile
from frames import assert_same_bits, auto_strength, edges, noise
from samples import only
from scipy import ndimage
from screen import AREA, BAR, TIMELINE, WIDTH, discs, eventually, has_message

from sobelgl import choose, sobel
from sobelgl.viewer.drawing.panels import BACKGROUND

pytestmark = needs.screen

STACK_AREA = WIDTH, AREA - TIMELINE
# As tall as the picture area, so that fitted is actual size. The width is odd.
FRAME = noise((AREA, 333)) % 1177


def picture(frame, strength, measure="l1"):
    return edges(frame, strength, measure, "uint16")


@pytest.fixture
def png(tmp_path):
    path = tmp_path / "low light.png"
    path.write_bytes(imagecodecs.png_encode(FRAME))
    return path


def test_opens_at_auto_strength_and_keys_change_it(window, png, backend):
    app = window(png)
    auto = app.strength
    assert auto == pytest.approx(auto_strength(FRAME), rel=1e-6)
    engine = "cuda tuned, interop" if backend == "cuda" else "cpu, copy"
    assert app.title == f"sobelgl - low light.png - edges l1 - strength {auto} - {engine}"
    app.shows(picture(FRAME, auto))
    app.keys("equal", "plus", "equal", "KP_Add")
    app.shows(picture(FRAME, 2 * auto))
    app.keys(*["minus"] * 8)
    app.shows(picture(FRAME, auto / 2))
    app.keys("0")
    app.shows(picture(FRAME, 1))
    app.keys("a")
    app.titled(f"strength {auto} ")
    for key, kernel in (("t", "texture"), ("s", "shared"), ("e", "tuned")):
        app.keys("i")
        app.titled("image")
        app.keys(key)
        app.titled(kernel if backend == "cuda" else "edges")
        app.shows(picture(FRAME, auto))
    app.keys("m")
    app.shows(picture(FRAME, auto, "l2"))
    app.keys("Escape")
    assert app.finish() == (0, "")


@pytest.mark.parametrize(("how", "status"), [("q", 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_ways_out(window, how, status):
    app = window()
    app.titled("diatoms.png")
    app.keys(how) if how == "q" else app.process.send_signal(how)
    assert app.finish() == (status, "")


def test_an_idle_window_draws_nothing(window, png):
    app = window(png)
    app.shows(picture(FRAME, app.strength))
    process = psutil.Process(app.process.pid)

    def asleep():
        before = sum(process.cpu_times()[:2])
        time.sleep(1)
        assert sum(process.cpu_times()[:2]) - before <= 0.02

    eventually(asleep, 10)


def test_frames_prints_the_rate_and_exits(start, backend):
    app = start("-m", "sobelgl", "--backend", backend, "--frames", 5)
    assert app.finish() == (0, "")
    assert app.stdout.startswith("5 frames in ")


def test_views_colours_and_contrast(window, tmp_path):
    # A narrow range at an offset, as from a thermal camera, with a hot and a dead pixel.
    frame = (7000 + noise((AREA, 400)) % 301).astype(np.uint16)
    frame[:9], frame[-9:], frame[0, :2] = 7000, 7300, (65535, 0)
    np.save(tmp_path / "thermal.npy", frame)
    app = window("thermal.npy", "--strength", 60)
    image, lines = ((frame - 7000.0) * 65535 / 300).clip(0, 65535), picture(frame, 60)
    left = (WIDTH - 400) // 2
    app.keys("i")
    app.shows(image)
    app.keys("v")
    app.shows(image[:, :190], at=(left, 0))
    app.shows(lines[:, 210:], at=(left + 210, 0))
    app.drag((WIDTH // 2, 100), (left + 300, 100))
    app.shows(image[:, :290], at=(left, 0))

    app.keys("o")
    share = lines[..., None] / 65535
    mixed = 0.7 * image[..., None] / 257 * (1 - share) + np.array([255, 191.25, 25.5]) * share
    app.looks(lambda pixels: abs(pixels[:AREA, left : left + 400] - mixed).max() <= 1.5)

    app.keys("e", "c")
    app.shows(65535 - lines)
    app.keys("c")
    shown = app.looks(lambda pixels: np.ptp(pixels[:AREA], axis=2).max() > 100)
    lightness = shown[:AREA, left : left + 400] @ [0.21, 0.72, 0.07]
    means = ndimage.mean(lightness, lines // 4096, range(16))
    assert (np.diff(means) > 0).all()
    app.keys("c", "x")
    app.looks(
        lambda pixels: np.array_equal(
            (pixels[:AREA, left : left + 400] == (255, 0, 64)).all(2), lines == 65535
        )
    )

    app.keys("x", "i")
    app.drag((500, 300), (700, 300), button=3)
    app.shows(((frame - 7075.0) * 65535 / 150).clip(0, 65535))


def test_zooming_is_crisp_and_keeps_the_point_under_the_cursor(window, png):
    app = window(png, "--strength", 10)
    wanted, left = picture(FRAME, 10), (WIDTH - 333 + 1) // 2
    app.shows(wanted)
    app.xdotool("mousemove", left + 100, 200, "click", "--repeat", 9, "--delay", 5, 4)
    # The half pixel by which an odd width is off centre has been magnified too.
    app.shows(np.kron(wanted[190:210, 90:110], np.ones((8, 8))), at=(left + 16, 120))
    app.drag((600, 300), (650, 270))
    app.shows(np.kron(wanted[190:210, 90:110], np.ones((8, 8))), at=(left + 66, 90))
    app.keys("f")
    app.shows(wanted)


def test_the_background_returns_on_every_side_of_the_picture(window, tmp_path):
    np.save(tmp_path / "small.npy", FRAME[:200])
    app = window("small.npy")
    app.looks(lambda pixels: (pixels[:AREA, 100:1100] != BACKGROUND).any(axis=2).all())
    app.keys("1")
    outside = np.ones((AREA, WIDTH), bool)
    outside[236:436, 474:807] = False
    app.looks(lambda pixels: ((pixels[:AREA] == BACKGROUND).all(axis=2) == outside).all())


def test_one_pixel_edges_survive_zooming_out_and_do_not_shimmer(window, tmp_path):
    frame = np.zeros((8192, 8192), np.uint16)
    frame[:, 100::401] = frame[57::409] = 9
    np.save(tmp_path / "lines.npy", frame)
    app = window("lines.npy")
    side, left = AREA, (WIDTH - AREA) // 2
    before = app.looks(lambda pixels: pixels[:AREA].max() > 200)[:side, left : left + side, 0]
    assert ndimage.label(before.min(0) > 200)[1] == len(range(100, 8192, 401))
    assert ndimage.label(before.min(1) > 200)[1] == len(range(57, 8192, 409))
    for moved in (1, 2, 3):
        app.drag((600, 300), (601, 301))
        app.shows(257 * before[:-moved], at=(left + moved, moved), slack=0)


def test_an_image_past_the_texture_limit(window, tmp_path):
    frame = noise((100, 70000)) % 4096
    np.save(tmp_path / "wide.npy", frame)
    app = window("wide.npy", "--strength", 3)
    app.keys("1")
    app.shows(picture(frame[:, 34000:36000], 3)[:, 360:1640])


def test_a_storm_of_resizes_and_being_hidden(window, png):
    app = window(png, "--strength", 10)
    app.keys("e")  # which takes the message about noise away
    for width, height in [(1, 1), (3, 900), (2000, 47), *noise((40, 2)) % 1400 + 1]:
        app.xdotool("windowsize", app.window, width, height)
    app.xdotool("windowunmap", "--sync", app.window, "windowmap", "--sync", app.window)
    app.xdotool("windowsize", app.window, 900, 2 * AREA + BAR, "windowfocus", app.window)
    app.shows(np.kron(picture(FRAME, 10), np.ones((2, 2))), area=(900, 2 * AREA))
    app.keys("q")
    assert app.finish() == (0, "")


def test_the_status_bar_follows_the_cursor_and_help_toggles(window, png):
    app = window(png)
    app.looks(has_message)
    app.keys("e")
    idle = app.looks(lambda pixels: (pixels[AREA:, :300] > 200).any() and not has_message(pixels))
    app.xdotool("mousemove", WIDTH // 2, 100)
    app.looks(lambda pixels: (pixels[AREA + 24 :, :500] != idle[AREA + 24 :, :500]).any())
    app.keys("question")
    app.looks(lambda pixels: (pixels[:AREA] != idle[:AREA]).mean() > 0.3)
    app.keys("h")
    app.looks(lambda pixels: (pixels[:AREA] == idle[:AREA]).all())


def test_fits_is_shown_bottom_row_first(window, tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    fits.writeto(tmp_path / "sky.fits", FRAME)
    window("sky.fits", "--strength", 10).shows(picture(FRAME, 10)[::-1])


def test_stepping_scrubbing_playing_and_the_sharpest_frame(window, tmp_path):
    sharp = discs((STACK_AREA[1], 200))
    stack = np.stack([ndimage.gaussian_filter(sharp, abs(n - 6)) for n in range(10)])
    tifffile.imwrite(tmp_path / "focus.tif", stack, compression="zlib")
    app = window("focus.tif")
    strength = app.strength
    assert strength == pytest.approx(auto_strength(stack), rel=1e-6)
    for keys, frame in (("Right Right Right Left", 2), ("End", 9), ("b", 6), ("Home", 0)):
        app.keys(*keys.split())
        app.shows(picture(stack[frame], strength), STACK_AREA)
    curve = (app.pixels()[STACK_AREA[1] : AREA] == (112, 184, 255)).all(2)
    assert np.flatnonzero(curve[curve.any(1).argmax()]).mean() == pytest.approx(0.65 * WIDTH, abs=9)
    app.drag((10, AREA - 9), (int(0.45 * WIDTH), AREA - 9))
    app.shows(picture(stack[4], strength), STACK_AREA)
    app.keys("space")
    eventually(lambda: np.testing.assert_array_less(int(app.title.split("[")[1].split("/")[0]), 5))


def test_channels_have_their_own_contrast(window, tmp_path):
    ramp = np.broadcast_to(np.arange(201, dtype=np.uint16).clip(5, 195) - 5, (STACK_AREA[1], 201))
    stack = np.stack([[ramp, 30000 - 100 * ramp], [ramp[:, ::-1], 11000 + 100 * ramp]])
    tifffile.imwrite(tmp_path / "two.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    app, rising = window("two.tif", "--view", "image"), ramp * (65535 / 190)
    app.shows(rising, STACK_AREA)
    app.keys("Up")
    app.shows(65535 - rising, STACK_AREA)
    app.keys("Right")
    app.shows(rising, STACK_AREA)
    app.titled("[t 2/2, channel 2/2]")


def test_paging_through_a_folder_with_a_bad_file(window, png, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    np.save(folder / "9.npy", FRAME[:, :100])
    (folder / "10.png").write_bytes(png.read_bytes()[:9999])
    np.save(folder / "11.npy", FRAME[:, :50] * 50)
    app = window(folder)
    app.titled("9.npy")
    app.keys("Next")
    app.titled("10.png")
    app.looks(has_message)
    app.keys("Next")
    app.shows(picture(FRAME[:, :50], auto_strength(FRAME[:, :50])))
    app.keys("Prior", "Prior")
    app.titled("9.npy")


def test_dropping_a_file_opens_it_and_a_bad_one_is_a_message(window, png, tmp_path):
    app = window()
    app.drop(png.rename(tmp_path / "Zellkern é.png"))
    app.shows(picture(FRAME, auto_strength(FRAME)))
    png.write_text("not one")
    app.keys("e")
    app.looks(lambda pixels: not has_message(pixels))
    app.drop(png)
    app.looks(has_message)
    app.titled("Zellkern")


def test_reloads_and_keeps_the_old_picture_meanwhile(window, png):
    app, changed = window(png, "--strength", 10), FRAME[::-1].copy()
    app.shows(picture(FRAME, 10))
    encoded = imagecodecs.png_encode(changed)
    app.keys("e")
    app.looks(lambda pixels: not has_message(pixels))
    png.write_bytes(encoded[:9999])
    app.looks(has_message)
    app.shows(picture(FRAME, 10)[100:], at=((WIDTH - 333 + 1) // 2, 100))
    png.write_bytes(encoded)
    app.shows(picture(changed, 10))


@pytest.mark.parametrize("save", [np.save, tifffile.imwrite])
def test_another_program_can_replace_the_file_on_show(window, start, tmp_path, save):
    """Windows refuses that while the file is open or mapped."""
    stack = np.stack([FRAME[: STACK_AREA[1]]] * 2)
    for name, frames in ("shown", stack), ("new", stack // 2):
        with (tmp_path / name).open("wb") as file:
            save(file, frames)
    app = window("shown", "--strength", 10)
    app.shows(picture(stack[0], 10), STACK_AREA)
    assert start("-c", "import os; os.replace('new', 'shown')").finish() == (0, "")
    app.shows(picture(stack[0] // 2, 10), STACK_AREA)


def test_saving_gives_the_bits_of_the_command_under_a_new_name(window, png, command, tmp_path):
    app, taken = window(png), tmp_path / "low light_sobel.tif"
    taken.write_text("mine")
    app.keys("minus", "m", "ctrl+s")
    app.titled("l2")
    strength = app.strength
    app.keys("Escape")
    assert app.finish() == (0, "")
    assert command(png, "-o", "same.tif", "--strength", strength, "--measure", "l2")[0] == 0
    assert_same_bits(tifffile.imread("low light_sobel_2.tif"), tifffile.imread("same.tif"))
    assert taken.read_text() == "mine"


def test_an_unreadable_file_alone_stops_the_command(start, png):
    png.write_bytes(png.read_bytes()[:9999])
    status, stderr = start("-m", "sobelgl", png).finish()
    assert (status, stderr.count("\n")) == (2, 1)
    assert "low light.png" in stderr


def test_no_display_points_to_headless(start):
    status, stderr = start("-m", "sobelgl", DISPLAY="").finish()
    assert (status, stderr.count("\n")) == (2, 1)
    assert "--headless" in stderr


@needs.gpu
def test_opengl_on_another_device_is_copied_to_and_says_so_once(start, png):
    app = start("-m", "sobelgl", png, "--strength", 10, __GLX_VENDOR_LIBRARY_NAME="mesa").attach()
    app.titled("cuda tuned, copy")
    app.shows(picture(FRAME, 10))
    app.keys("Escape")
    status, stderr = app.finish()
    assert (status, stderr.count("\n")) == (0, 1)
    assert "copied through the host" in stderr


def test_outlines_are_one_key_away_and_the_keys_tune_them(window, tmp_path, command):
    np.save(
        "cells.npy", frame := np.random.default_rng(0).poisson(discs(FRAME.shape)).astype("uint16")
    )
    app, chosen = window("cells.npy"), choose(frame, measure="canny")
    plain = app.title
    app.keys("l")
    app.shows(sobel(frame, measure="canny", **chosen) * np.uint16(257))
    app.keys("l")
    app.titled(plain)
    app.keys("l", "bracketright", "period", "period", "o")
    app.titled("overlay canny - smooth 2.8")
    threshold = app.title.partition("threshold ")[2].split()[0]
    lines = sobel(frame, measure="canny", smooth=2.8, threshold=threshold)
    app.looks(
        lambda pixels: (np.ptp(pixels[:AREA, 474:807], axis=2) > 0).sum() == (lines > 0).sum()
    )
    app.keys("ctrl+s", "q")
    assert app.finish() == (0, "")
    assert_same_bits(tifffile.imread("cells_sobel.tif"), lines)
    assert command("cells.npy", "--reference", "cells_sobel.png", "--backend", "cpu")[0] == 0


def test_a_thin_outline_stays_visible_when_zoomed_out(window, tmp_path):
    np.save(tmp_path / "step.npy", np.repeat(np.uint16([[0, 900]]), 1700, 1).repeat(3000, 0))
    app = window("step.npy", "--measure", "canny")
    app.looks(lambda pixels: (pixels[9 : AREA - 9, 600:680, 0].max(axis=1) == 255).all())


def test_one_key_filters_a_stack_as_a_volume(window, png, command):
    np.save("scan.npy", volume := noise((9, STACK_AREA[1], 333)) % 500)
    app = window("scan.npy", png, "--strength", 3, "--spacing", "2,1,1")
    options = {"strength": 3, "dtype": "uint16", "volume": True, "spacing": (2, 1, 1)}
    app.keys("Right", "3")
    app.shows(sobel(volume, **options)[1], STACK_AREA)
    app.keys("bracketright", "End", "m")
    app.shows(sobel(volume, measure="l2", smooth=0.7, **options)[-1], STACK_AREA)
    app.keys("ctrl+s", "m", "m", "m")
    app.titled("z in 3-D")
    app.keys("Next")
    app.titled("low light.png - edges l1 - ")
    app.keys("q")
    assert app.finish() == (0, "")
    for saved in ("scan_sobel.tif", "scan_sobel.png"):
        assert "--volume" in only(saved).record
        assert command("scan.npy", "--reference", saved, "--backend", "cpu")[0] == 0


def test_an_old_message_does_not_hide_a_newer_problem(window, png):
    def stripe(pixels):
        return (pixels[:AREA, 13] == (255, 191, 64)).all(axis=1).sum()

    app = window(png)
    about_noise = stripe(app.looks(has_message))
    png.write_bytes(png.read_bytes()[:9999])
    app.looks(lambda pixels: stripe(pixels) > about_noise)


def test_keys_with_alt_are_left_to_the_desktop(window, png):
    app = window(png)
    app.keys("alt+Escape", "alt+q", "m")
    app.titled("l2")
