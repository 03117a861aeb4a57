"""When a `Viewer` ends and when it does not, and automatic values that follow its arrays."""

import textwrap

import needs
import pytest

pytestmark = needs.screen


@pytest.fixture
def output(start, backend):
    """Runs a program that must end well, and returns what it printed."""
    head = f"""
import functools, gc, threading, time, weakref, sobelgl
import {"cupy" if backend == "cuda" else "numpy"} as xp
from sobelgl.gl.window import Window
Viewer = functools.partial(sobelgl.Viewer, backend={backend!r})
titles, Window.set_title = [], lambda _, title: titles.append(title)
def drawing():
    return sum(each.name == "sobelgl-window" for each in threading.enumerate())
y, x = xp.mgrid[0:1:1080j, 0:1:1920j]
frame = xp.sin(20 * x) * xp.cos(14 * y) / 4 + (xp.hypot(x - 0.5, y - 0.5) < 0.2) / 2
"""

    def run(body):
        app = start("-c", head + textwrap.dedent(body))
        assert app.finish(120) == (0, "")
        return app.stdout

    return run


@pytest.mark.parametrize(
    "arrays",
    [
        "frame, frame[::4, ::4]",
        "frame, frame + xp.random.normal(0, 0.02, frame.shape)",
        "(stack := xp.stack([frame, frame * 0, frame])), 1e4 * stack",
    ],
    ids=["shape", "noise", "range beside an empty slice"],
)
def test_the_last_array_is_drawn_at_its_own_strength_before_closing(output, arrays):
    printed = output(f"""
        first, last = {arrays}
        with Viewer() as viewer:
            viewer.show(last)
        wanted = titles[-1]
        with Viewer() as viewer:
            viewer.show(first)
            while titles[-1] == wanted or "strength" not in titles[-1]:
                time.sleep(0.01)
            viewer.show(last)
        print("strength" in wanted, titles[-1] == wanted)
    """)
    assert printed == "True True\n"


def test_an_interrupt_anywhere_in_show_leaves_it_open(output):
    printed = output("""
        from sobelgl.arrays.copies import DeviceCopy, HostCopy
        from sobelgl.viewer.feeds.arrays import ArrayFeed
        from unittest.mock import patch
        viewer = Viewer(strength=3)
        places = (ArrayFeed, "__init__"), (Window, "poll"), (HostCopy, "fill"), (DeviceCopy, "fill")
        for place in places:
            time.sleep(0.1)
            with patch.object(*place, side_effect=KeyboardInterrupt):
                try:
                    viewer.show(frame)
                except KeyboardInterrupt:
                    print(viewer.closed)
        print(viewer.show(frame), viewer.close(), "strength 3" in titles[-1])
    """)
    assert printed == "False\n" * 3 + "True None True\n"


def test_it_ends_when_it_is_dropped_even_by_another_thread(output):
    printed = output("""
        from sobelgl.gl.window import _open as windows
        gc.disable()
        def first_use():
            viewer = Viewer()
            viewer.show(frame)
        first_use()
        assert not windows
        held = [Viewer()]
        held[0].show(frame)
        threading.Thread(target=held.clear).start()
        while held or drawing():
            time.sleep(0.01)
        with Viewer():
            print(len(windows))
    """)
    assert printed == "1\n"
