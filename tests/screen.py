"""A real window on a virtual screen: keys and mouse by xdotool, pixels by screenshot."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

WIDTH, HEIGHT, BAR, TIMELINE = 1280, 720, 48, 40
AREA = HEIGHT - BAR
MISSING = 0, 92, 71
PYTHON = os.environ.get("SOBELGL_TEST_PYTHON", sys.executable)  # such as one under Wine


@contextmanager
def virtual_screen():
    """Yields the environment for programs on a new screen."""
    reading, writing = os.pipe()
    command = f"Xvfb -displayfd {writing} -screen 0 2600x1500x24 -nolisten tcp -noreset".split()
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        with os.fdopen(reading) as number:
            environment = {**os.environ, "DISPLAY": f":{int(number.readline())}"}
        for name in ("WAYLAND_DISPLAY", "XDG_SESSION_TYPE"):
            environment.pop(name, None)
        try:
            yield environment
        finally:
            server.terminate()


def eventually(check, seconds=30):
    """Retries until `check` stops failing, and returns its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def as_screen(result):
    """A uint16 result in the grey levels of an 8-bit screen."""
    return np.round(result / 257)


def has_message(pixels):
    return (pixels[20, 13] == (255, 191, 64)).all()  # the stripe down its side


def discs(shape, level=1000):
    """Bright discs on a grid, on a background of 100."""
    y, x = np.indices(shape) % 80 - 40
    return np.where(np.hypot(y, x) < 24, 100 + level, 100).astype(np.uint16)


class App:
    def __init__(self, environment, arguments, folder):
        self.environment = environment
        self.process = subprocess.Popen(
            [PYTHON, *map(str, arguments)],
            env=environment,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def attach(self, title="^sobelgl - .* strength "):
        def find():
            if self.process.poll() is not None:
                raise RuntimeError(f"the program ended: {self.process.stderr.read()}")
            found = self.xdotool("search", "--name", title).split()
            assert found
            return found[0]

        self.window = eventually(find)
        # Away from the window, and at the screen's corner so that its pixels are the screen's.
        self.xdotool("mousemove", 2599, 1499, "windowmove", self.window, 0, 0)
        self.xdotool("windowfocus", "--sync", self.window)
        return self

    def xdotool(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True).stdout

    def keys(self, *names):
        self.xdotool("key", *names)

    def move(self, x, y):
        self.xdotool("mousemove", x, y)

    def press(self):
        self.xdotool("mousedown", 1)

    def release(self):
        self.xdotool("mouseup", 1)

    def wheel(self, notches, shift=False):
        turn = "click", "--repeat", abs(notches), 4 if notches > 0 else 5
        self.xdotool(*("keydown", "shift", *turn, "keyup", "shift") if shift else turn)

    def drag(self, start, end, button=1):
        self.xdotool("mousemove", *start, "mousedown", button, "mousemove", *end, "mouseup", button)

    def drop(self, path):
        """Plays a file manager's part in the XDND protocol."""
        display = pytest.importorskip("Xlib.display")
        from Xlib.protocol.event import ClientMessage, SelectionNotify

        with closing(display.Display(self.environment["DISPLAY"])) as server:
            atom, target = (
                server.intern_atom,
                server.create_resource_object("window", int(self.window)),
            )
            source = server.screen().root.create_window(0, 0, 1, 1, 0, 0)
            source.set_selection_owner(atom("XdndSelection"), 0)
            for name, words in (
                ("XdndEnter", [5 << 24, atom("text/uri-list")]),
                ("XdndDrop", [0, 0]),
            ):
                data = 32, [source.id, *words, 0, 0]
                target.send_event(ClientMessage(window=target, client_type=atom(name), data=data))
            server.flush()
            asked = server.next_event()
            asked.requestor.change_property(
                asked.property, asked.target, 8, f"{path.as_uri()}\r\n".encode()
            )
            fields = "time", "requestor", "selection", "target", "property"
            asked.requestor.send_event(SelectionNotify(**{f: getattr(asked, f) for f in fields}))
            server.flush()
            server.next_event()  # XdndFinished

    @property
    def title(self):
        return self.xdotool("getwindowname", self.window).strip()

    @property
    def strength(self):
        return float(self.title.partition("strength ")[2].split()[0])

    def titled(self, text):
        def check():
            assert text in self.title

        eventually(check)

    def pixels(self, size=(WIDTH, HEIGHT)):
        grabbed = ImageGrab.grab((0, 0, *size), xdisplay=self.environment["DISPLAY"])
        return np.asarray(grabbed).astype(int)

    def shows(self, result, area=(WIDTH, AREA), at=None, slack=1):
        """Waits until this uint16 picture is on the screen, in grey; centred unless placed."""
        rows, columns = result.shape
        left, top = at or ((area[0] - columns + 1) // 2, (area[1] - rows + 1) // 2)

        def check():
            shown = self.pixels(area)[top : top + rows, left : left + columns]
            assert abs(shown - as_screen(result)[..., None]).max() <= slack

        eventually(check)

    def shows_colours(self, picture, area=(WIDTH, AREA), columns=slice(None)):
        """Waits until these columns of an 8-bit RGB picture, centred, are exactly on the screen."""
        rows, width = picture.shape[:2]
        left, top = (area[0] - width + 1) // 2, (area[1] - rows + 1) // 2
        inside = np.s_[top : top + rows, left : left + width]
        self.looks(lambda pixels: (pixels[inside] == picture)[:, columns].all())

    def looks(self, test):
        """Waits until `test(pixels)` holds, and returns those pixels."""

        def check():
            pixels = self.pixels()
            assert test(pixels)
            return pixels

        return eventually(check)

    def finish(self, seconds=60):
        """The exit status and what went to stderr."""
        self.stdout, stderr = self.process.communicate(timeout=seconds)
        return self.process.returncode, stderr
