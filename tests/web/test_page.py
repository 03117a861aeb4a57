"""The page, in Chromium."""

import signal
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import imagecodecs
import needs
import numpy as np
import pointing
import pytest
from canvas import looks, shows
from frames import edges, noise
from screen import AREA, BAR, HEIGHT, TIMELINE, WIDTH, as_screen, eventually

pytestmark = [needs.egl, needs.chromium]

FRAME = noise((AREA, WIDTH)) % 1177
OPTIONS = "--serve", "0", "--strength", "9", "--backend", "cpu"


@pytest.fixture
def tab(browser):
    """Opens an address. The test fails if a page has an error, or asks for anything else."""
    pages, problems = [], []

    def open_tab(url, ratio=1):
        size = {"width": WIDTH // ratio, "height": HEIGHT // ratio}
        pages.append(page := browser.new_page(viewport=size, device_scale_factor=ratio))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url == url or problems.append(request.url))
        page.goto(url)
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert not problems


def titled(page, text):
    def check():
        assert text in page.title()

    eventually(check)


def test_keys_need_no_click_and_the_view_outlives_its_tabs(serving, tab, tmp_path):
    name = "<img src=x onerror=alert(1)>.npy"
    np.save(tmp_path / name, FRAME)
    app = serving("-m", "sobelgl", name, *OPTIONS)
    page = tab(app.url)
    titled(page, name)
    for key in ("+", "+", "+", "+", "m"):
        page.keyboard.press(key)
    shows(page, wanted := edges(FRAME, 18, "l2", "uint16"))
    shown = imagecodecs.png_decode(page.screenshot())[:AREA, :, 0]
    assert np.array_equal(shown, as_screen(wanted))
    page.reload()
    shows(page, wanted)
    shows(second := tab(app.url), wanted)
    page.close()
    second.keyboard.press("Control+s")
    second.keyboard.press("Escape")
    second.get_by_text("sobelgl has ended.").wait_for()
    assert (app.finish(), second.locator("img").count()) == ((0, ""), 0)
    assert len(list(tmp_path.glob("*_sobel.*"))) == 2


def test_the_picture_follows_the_size_and_the_pixel_ratio(serving, tab):
    page = tab(serving("-m", "sobelgl", *OPTIONS).url, ratio=2)
    looks(page, lambda pixels: pixels.shape == (HEIGHT, WIDTH, 3))
    page.set_viewport_size({"width": 501, "height": 333})
    looks(page, lambda pixels: pixels.shape == (666, 1002, 3))


def test_the_mouse_zooms_pans_scrubs_and_sets_the_contrast(serving, tab, tmp_path):
    np.save(tmp_path / "a.npy", np.stack([FRAME[: AREA - TIMELINE]] * 4))
    page = tab(serving("-m", "sobelgl", "a.npy", "--view", "image", *OPTIONS).url)
    looks(page, lambda pixels: pixels.shape == (HEIGHT, WIDTH, 3))

    def drag(start, end, button="left"):
        page.mouse.move(*start)
        page.mouse.down(button=button)
        page.mouse.move(*end)
        page.mouse.up(button=button)

    drag((9, HEIGHT - BAR - 9), (WIDTH - 9, HEIGHT - BAR - 9))
    titled(page, "[4/4]")
    page.keyboard.press("Shift+ArrowLeft")
    titled(page, "[3/4]")
    page.mouse.move(0, 0)
    page.mouse.wheel(0, -300)
    before = looks(page, lambda p: p[:99].std() > 50 and np.array_equal(p[:99:2], p[1:100:2]))
    drag((400, 300), (300, 260))
    looks(page, lambda pixels: np.array_equal(pixels[:99, :99], before[40:139, 100:199]))
    drag((900, 300), (100, 300), "right")
    looks(page, lambda pixels: pixels[:99].std() < 10)


def test_a_page_says_when_its_link_is_down_and_no_other_origin_can_connect(serving, tab, browser):
    app = serving("-m", "sobelgl", *OPTIONS)
    titled(page := tab(app.url), "diatoms")
    other = browser.new_page()
    assert other.goto(app.url.replace("127.0.0.1", "localhost").partition("?")[0]).status == 403
    attempt = """url => new Promise(done => {
        const socket = new WebSocket(url);
        socket.onopen = () => done("open"), socket.onerror = () => done("refused");
    })"""
    address = app.url.replace("http", "ws")
    assert (other.evaluate(attempt, address), page.evaluate(attempt, address)) == (
        "refused",
        "open",
    )
    app.process.kill()
    page.get_by_text("Trying again").wait_for()


def test_the_page_needs_no_keyboard(serving, tab, tmp_path):
    pointing.write_files(tmp_path)
    app = serving("-m", "sobelgl", *pointing.OPTIONS, "--serve", "--backend", "cpu")
    page = tab(app.url)

    def wheel(notches, shift=False):
        shift and page.keyboard.down("Shift")
        page.mouse.wheel(0, -100 * notches)
        shift and page.keyboard.up("Shift")

    screen = SimpleNamespace(move=page.mouse.move, press=page.mouse.down, release=page.mouse.up)
    screen.wheel, screen.titled, screen.finish = wheel, partial(titled, page), app.finish
    screen.pixels = partial(looks, page, lambda pixels: pixels.shape == (HEIGHT, WIDTH, 3))
    pointing.tour(screen, tmp_path)


def test_tab_alt_and_a_russian_layout(serving, tab):
    page = tab(serving("-m", "sobelgl", *OPTIONS).url)
    titled(page, "edges l1")
    for key in ("Tab", "Alt+q", "Alt+i", "Shift+Tab", "m"):
        page.keyboard.press(key)
    titled(page, "edges l2")
    russian = {"BracketRight": "\u044a", "BracketLeft": "\u0445"}
    russian |= {"Period": "\u044e", "Comma": "\u0431", "KeyO": "\u0449"}
    for code in ("BracketRight", "Period", *russian):
        page.dispatch_event("canvas", "keydown", {"key": russian[code], "code": code})
    titled(page, "overlay l2 - smooth 0.7 - threshold 500 ")


@pytest.mark.skipif(not needs.LINUX, reason="stops the process with a signal")
def test_a_hung_link_gets_a_notice_and_stores_no_keys(serving, tab):
    app = serving("-m", "sobelgl", *OPTIONS)
    titled(page := tab(app.url), "edges l1")
    app.process.send_signal(signal.SIGSTOP)
    page.get_by_text("not answering").wait_for()
    page.keyboard.press("q")
    app.process.send_signal(signal.SIGCONT)
    page.get_by_text("not answering").wait_for(state="hidden")
    page.keyboard.press("m")
    titled(page, "edges l2")


def test_after_a_restart_an_old_tab_asks_for_the_new_address(serving, tab):
    app = serving("-m", "sobelgl", *OPTIONS)
    titled(page := tab(app.url), "diatoms")
    app.process.kill(), app.process.wait()
    serving("-m", "sobelgl", "--serve", urlsplit(app.url).port)
    page.get_by_text("This address no longer works").wait_for()
