"""`Viewer`, in programs of its own, on NumPy and on CuPy arrays."""

import signal
import textwrap
import threading
import time
from functools import partial
from pathlib import Path

import needs
import numpy as np
import pytest
import tifffile
from frames import Case, assert_same_bits, auto_strength, defined, edges, noise
from scipy import ndimage
from screen import AREA, MISSING, TIMELINE, WIDTH, discs, eventually

from sobelgl import Viewer, sobel
from sobelgl.core.errors import InputError

pytestmark = needs.screen

FRAME = noise((AREA, 333)) % 1177


@pytest.fixture
def program(start, backend, tmp_path):
    np.save(tmp_path / "frame.npy", FRAME)
    head = f"""
import functools, numpy as np, sobelgl, {"cupy" if backend == "cuda" else "numpy"} as xp
Viewer = functools.partial(sobelgl.Viewer, backend={backend!r})
frame = xp.asarray(np.load("frame.npy"))
"""
    return lambda body: start("-c", head + textwrap.dedent(body))


def test_show_takes_a_snapshot_and_wait_keeps_the_keys(program, tmp_path):
    app = program("""
        viewer = Viewer("mine")
        viewer.show(xp.zeros((9, 9), "int16"))
        viewer.show(frame.astype("float64").T.copy().T + 1e12)
        viewer.show(frame)
        frame[...] = 0
        viewer.wait()
        print(viewer.closed, viewer.show(frame))
    """).attach()
    app.shows(edges(FRAME, auto_strength(FRAME), dtype="uint16"))
    app.keys("0", "m", "ctrl+s")
    app.shows(edges(FRAME, 1, "l2", "uint16")[60:], at=(474, 60))
    app.keys("Escape")
    assert (app.finish(), app.stdout) == ((0, ""), "True False\n")
    assert_same_bits(tifffile.imread(tmp_path / "mine_sobel.tif"), edges(FRAME, 1, "l2"))


def test_the_edges_stay_on_the_screen_while_outlines_are_measured(program, tmp_path):
    app = program("""
        import os, time, sobelgl.auto
        def slow(*arguments, choose=sobelgl.auto.choose):
            while os.path.exists("hold"):
                open("held", "w").close(), time.sleep(0.05)
            return choose(*arguments)
        sobelgl.auto.choose = slow
        viewer = Viewer()
        viewer.show(frame)
        viewer.wait()
    """).attach()
    app.shows(plain := edges(FRAME, auto_strength(FRAME), dtype="uint16"))
    (tmp_path / "hold").touch()
    app.keys("l")
    eventually(lambda: np.testing.assert_((tmp_path / "held").exists()))
    time.sleep(1)  # past the time after which the window would say that it is loading
    app.shows(plain)
    (tmp_path / "hold").unlink()
    app.shows(sobel(FRAME, measure="canny") * np.uint16(257))


def test_a_loop_ends_when_the_window_closes_and_auto_waits_for_edges(program):
    app = program("""
        viewer = Viewer()
        viewer.show(frame * 0)
        while viewer.show(frame):
            pass
    """).attach()
    app.shows(edges(FRAME, auto_strength(FRAME), dtype="uint16"))
    app.keys("q")
    assert app.finish() == (0, "")


def test_a_stack(program, tmp_path):
    stack = np.stack([ndimage.gaussian_filter(discs((AREA - TIMELINE, 99)), s) for s in (2, 0, 4)])
    np.save(tmp_path / "frame.npy", stack)
    app = program("""
        with Viewer(strength=5) as viewer:
            viewer.show(frame)
            viewer.wait()
    """).attach()
    app.keys("b")
    app.shows(edges(stack[1], 5, dtype="uint16"), (WIDTH, AREA - TIMELINE))


def test_reopening_bad_input_and_forgetting_to_close(program):
    app = program("""
        for _ in range(3):
            with Viewer() as first, Viewer() as second:
                assert first.show(frame) and second.show(frame[:5, :7])
        forgotten = Viewer()
        try:
            forgotten.show(xp.zeros(8))
        except ValueError as error:
            print("no image" in str(error), forgotten.show(frame), int(frame.max()))
    """)
    assert (app.finish(), app.stdout) == ((0, ""), "True True 1176\n")


OWN_CONTEXTS = {
    "GLFW": """
        import glfw
        glfw.init()
        glfw.make_context_current(glfw.create_window(50, 50, "own", None, None))
    """,
    "EGL": """
        from sobelgl.gl.offscreen import offscreen_context
        own = offscreen_context(0)
        own.__enter__()
    """,
}


@needs.egl
@pytest.mark.parametrize("kind", OWN_CONTEXTS)
def test_the_programs_own_opengl_context_stays_current(program, kind):
    app = program(
        OWN_CONTEXTS[kind]
        + """
        from OpenGL import GL
        GL.glClearColor(0.25, 0, 0, 0)
        def mine():
            return GL.glGetFloatv(GL.GL_COLOR_CLEAR_VALUE)[0] == 0.25
        with Viewer() as viewer:
            print(mine(), viewer.show(frame), mine())
        print(mine())
    """
    )
    assert (app.finish(), app.stdout) == ((0, ""), "True True True\nTrue\n")


def test_the_last_array_reaches_the_screen_with_no_further_call(program):
    app = program("""
        import time
        viewer = Viewer(strength=5)
        for _ in range(3000):
            viewer.show(frame[::-1])
        viewer.show(frame)
        frame[...] = 0
        print(flush=True)
        time.sleep(60)
    """).attach("^sobelgl")
    app.process.stdout.readline()
    app.shows(edges(FRAME, 5, dtype="uint16"))


def test_no_frame_is_torn_and_space_freezes_the_feed(program):
    app = program("""
        import itertools
        viewer, steps = Viewer(strength=1), xp.arange(1280, dtype="uint16") // 2 % 2
        for n in itertools.count():
            frame = xp.tile(steps * xp.uint16(257 * (1 + n % 61)), (672, 1))
            if not viewer.show(frame):
                break
            frame[300:] = 0
    """).attach()
    seen = set()
    while len(seen) < 4:
        app.keys("space")
        app.titled("frozen")
        time.sleep(0.3)
        first = app.pixels()[:AREA, 600:-9]
        time.sleep(0.1)
        assert np.ptp(first) == 0
        assert (app.pixels()[:AREA, 600:-9] == first).all()
        seen.add(first.max())
        app.keys("space")
        eventually(lambda: np.testing.assert_equal("frozen" in app.title, False))
    assert 0 not in seen


def test_auto_strength_recovers_from_noise_until_the_user_sets_one(program, tmp_path):
    app = program("""
        import os
        viewer = Viewer()
        while viewer.show(frame * 9 if os.path.exists("bright") else frame % 3):
            pass
    """).attach()
    assert app.strength == pytest.approx(auto_strength(FRAME % 3), rel=1e-6)
    (tmp_path / "bright").touch()
    app.shows(edges(FRAME * 9, auto_strength(FRAME * 9), dtype="uint16"))
    app.keys("0")
    app.titled("strength 1.0 ")
    (tmp_path / "bright").unlink()
    app.shows(edges(FRAME % 3, 1, dtype="uint16"))
    time.sleep(1.2)
    assert app.strength == 1


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_colour_is_shown_by_its_luma(program, channels):
    app = program(f"""
        viewer = Viewer(strength=5)
        viewer.show(xp.dstack([frame, frame[::-1], frame * 0, frame][:{channels}]))
        viewer.wait()
    """).attach()
    luma = (19595 * FRAME.astype(int) + 38470 * FRAME[::-1].astype(int) + 32768) >> 16
    app.shows(edges(FRAME if channels == 1 else luma.astype("uint16"), 5, dtype="uint16"))


def test_smoothing_threshold_mask_and_nodata(program):
    app = program("""
        frame[100:200, 50:90] = 9999
        viewer = Viewer(view="mask", smooth=1.4, threshold=300, nodata=9999)
        viewer.show(frame)
        viewer.wait()
    """).attach()
    holed = FRAME.astype("float32")
    holed[100:200, 50:90] = np.nan
    app.shows(defined(holed, Case(view="mask", dtype="uint16", smooth=1.4, threshold=300)))
    app.titled("mask l1 - smooth 1.4 - threshold 300")
    app.keys("e")
    app.looks(lambda pixels: (pixels[100:200, 524:564] == MISSING).all())


def test_a_numpy_array_and_then_a_gpu_array(program, backend):
    app = program("""
        viewer = Viewer(strength=5, backend="cpu")
        viewer.show(np.load("frame.npy")[::-1])
        viewer.show(frame)
        viewer.wait()
    """).attach()
    app.shows(edges(FRAME, 5, dtype="uint16"))
    app.titled(backend)


def test_one_of_two_viewers_closes_while_the_program_waits_on_the_other(program):
    app = program("""
        first, second = Viewer("first"), Viewer("second")
        first.show(frame), second.show(frame)
        first.wait()
        print(second.show(frame))
    """).attach("second .* strength")
    app.keys("q")
    visible = partial(app.xdotool, "search", "--onlyvisible", "--name", "second")
    eventually(lambda: np.testing.assert_equal(visible(), ""))
    app.attach("first .* strength").keys("q")
    assert (app.finish(), app.stdout) == ((0, ""), "False\n")


def test_an_error_in_drawing_is_raised_from_the_next_call_and_once(program):
    app = program("""
        from sobelgl.gl.window import Window
        Window.swap = lambda window: 1 / 0
        viewer = Viewer()
        try:
            while viewer.show(frame):
                pass
        except ZeroDivisionError:
            print(viewer.closed, viewer.show(frame), viewer.wait(), viewer.close())
    """)
    assert (app.finish(), app.stdout) == ((0, ""), "True False None None\n")


def test_ctrl_c_ends_a_wait_while_the_mouse_moves(program):
    app = program("""
        viewer = Viewer()
        viewer.show(frame)
        try:
            viewer.wait()
        except KeyboardInterrupt:
            print(viewer.closed)
    """).attach()
    moves = [word for x in range(400) for word in ("mousemove", x, 99, "sleep", 0.002)]
    threading.Timer(0.3, app.process.send_signal, [signal.SIGINT]).start()
    app.xdotool(*moves)
    assert (app.finish(), app.stdout) == ((0, ""), "True\n")


def test_named_axes_and_tensors_that_require_grad(start):
    pytest.importorskip("torch"), pytest.importorskip("xarray")
    program = """if True:
        import sobelgl, torch, xarray
        viewer = sobelgl.Viewer(backend="cpu")
        viewer.show(torch.ones((9, 9), requires_grad=True))
        viewer.show(xarray.DataArray(torch.rand(8, 9, 2, 3).numpy(), dims=["y", "x", "time", "z"]))
        viewer.wait()
    """
    start("-c", program).attach().titled("[t 1/2, z 1/3]")


@pytest.mark.parametrize("name", ["strength", "smooth", "threshold", "nodata", "view", "colours"])
def test_bad_options_are_refused_before_a_window_opens(name):
    with pytest.raises(InputError, match=name):
        Viewer(**{name: "loud"})


@needs.gpu
def test_the_example_draws_its_waves(start):
    app = start(Path(__file__).parents[2] / "examples/live_viewer.py").attach()
    app.titled("cuda tuned, interop")
    first = app.looks(lambda pixels: pixels[:600, 200:1000].any())
    app.looks(lambda pixels: (pixels[:600] != first[:600]).any())
    app.keys("Escape")
    assert app.finish() == (0, "")


@needs.gpu
def test_an_array_that_is_still_being_computed_on_another_stream(start, tmp_path):
    np.save(tmp_path / "frame.npy", FRAME)
    program = """if True:
        import cupy, sobelgl
        code = 'extern "C" __global__ void spin() {'
        code += 'auto t = clock64(); while (clock64() - t < 5e8); }'
        frame, viewer = cupy.load("frame.npy"), sobelgl.Viewer(strength=5)
        late = cupy.zeros_like(frame)
        viewer.show(late)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            cupy.RawKernel(code, "spin")((1,), (1,), ())
            late += frame
            viewer.show(late)
            late[...] = 0
        viewer.wait()
    """
    start("-c", program).attach().shows(edges(FRAME, 5, dtype="uint16"))


def test_a_minimised_window_draws_nothing_and_takes_arrays_no_faster_than_the_screen(program):
    app = program("""
        import glfw, time
        from sobelgl.gl.screen import Resized
        from sobelgl.gl.window import Window
        from sobelgl.viewer.feeds.arrays import ArrayFeed
        calls, swap, update = [], Window.swap, ArrayFeed.update
        Window.swap = lambda window: (calls.append("swap"), swap(window))
        ArrayFeed.update = lambda feed, state: calls.append("turn") or update(feed, state)
        viewer = Viewer(strength=5)
        glfw.set_window_refresh_callback(viewer._window._handle, lambda _: None)
        viewer._window.post(Resized((0, 0), 1))
        start = time.monotonic()
        while len(calls) < 40:
            viewer.show(frame[::-1])
        refreshes = (time.monotonic() - start) / viewer._window.period
        print("swap" in calls, refreshes > 20, flush=True)
        viewer.show(frame)
        viewer._window.post(Resized((1280, 720), 1))
        viewer.wait()
    """)
    assert app.process.stdout.readline() == "False True\n"
    app.attach().shows(edges(FRAME, 5, dtype="uint16"))


def test_a_last_array_that_comes_before_the_noise_is_judged_is_still_measured(program):
    app = program("""
        import threading
        from sobelgl.viewer.tasks.auto import Tuner
        begun, given, measure = threading.Event(), threading.Event(), Tuner._measure
        Tuner._measure = lambda *arguments: (begun.set(), given.wait(), measure(*arguments))[-1]
        viewer = Viewer()
        viewer.show(frame * 0)
        begun.wait()
        viewer.show(frame)
        threading.Timer(0.3, given.set).start()
        viewer.wait()
    """).attach()
    app.shows(edges(FRAME, auto_strength(FRAME), dtype="uint16"))


def test_signal_handlers_are_never_touched(program):
    app = program("""
        import signal
        signal.signal = signal.raise_signal = None
        with Viewer() as viewer:
            for _ in range(200):
                viewer.show(frame)
    """)
    assert app.finish() == (0, "")


def test_with_the_programs_error_callback_no_display_is_still_an_error(start):
    program = """if True:
        import glfw, sobelgl
        glfw.set_error_callback(lambda *_: None)
        try:
            sobelgl.Viewer()
        except sobelgl.SobelError as error:
            print("cannot open a window" in str(error))
    """
    app = start("-c", program, DISPLAY="")
    assert (app.finish(), app.stdout) == ((0, ""), "True\n")


def test_an_exception_in_the_programs_callback_stays_on_its_thread(program):
    app = program("""
        import glfw, time
        from sobelgl.gl.window import Window
        viewer, swaps, swap = Viewer(), [], Window.swap
        Window.swap = lambda window: swaps.append(swap(window))
        viewer.show(frame)
        glfw._GLFWerrorfun(lambda *_: 1 / 0)(0, b"")  # as GLFW would call it
        seen = len(swaps)
        while len(swaps) < seen + 2 and viewer._loop.running:
            time.sleep(0.05)
        try:
            glfw.poll_events()
        except ZeroDivisionError:
            print(viewer.show(frame))
    """)
    assert (app.finish(), app.stdout) == ((0, ""), "True\n")


def test_where_events_touch_the_context_they_never_overlap_drawing(program):
    app = program("""
        import glfw, time
        from sobelgl.gl import window
        window.EVENTS_TOUCH_CONTEXT, drawing, overlaps = True, [], []
        swap, poll = window.Window.swap, glfw.poll_events
        window.Window.swap = lambda w: (drawing.append(1), time.sleep(0.01), swap(w), drawing.pop())
        glfw.poll_events = lambda: (overlaps.append(bool(drawing)), poll())
        with Viewer(strength=1) as viewer:
            while len(overlaps) < 100:
                viewer.show(frame)
        print(any(overlaps))
    """)
    assert (app.finish(), app.stdout) == ((0, ""), "False\n")


def test_an_xarrays_fill_value_is_missing(start):
    pytest.importorskip("xarray")
    program = """if True:
        import numpy as np, sobelgl, xarray
        viewer = sobelgl.Viewer(backend="cpu")
        viewer.show(xarray.DataArray(np.tri(50, dtype="u2"), attrs={"_FillValue": 1}))
        viewer.wait()
    """
    start("-c", program).attach().looks(lambda pixels: (pixels[600, 400] == MISSING).all())


@needs.gpu
def test_an_open_viewer_does_not_break_pytorchs_graph_capture(start):
    """On Mesa's OpenGL, so that no registered buffer could meet a failed capture."""
    program = """if True:
        import time, torch, sobelgl
        frame = torch.rand(600, 800, device="cuda")
        sobelgl.sobel(frame)
        with sobelgl.Viewer(smooth="auto") as viewer:
            for size in (100, 300, 600):
                viewer.show(frame[:size])
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    edges = sobelgl.sobel(frame)
                    time.sleep(1.5)  # while the window draws and measures
                graph.replay()
                print(viewer.show(frame), torch.equal(edges, sobelgl.sobel(frame)))
    """
    app = start("-c", program, __GLX_VENDOR_LIBRARY_NAME="mesa")
    assert (app.finish(120)[0], app.stdout) == (0, "True True\n" * 3)


def test_outlines_and_volumes_of_a_programs_arrays(program):
    volume = np.stack([FRAME, FRAME[::-1], FRAME // 2])[:, : AREA - TIMELINE]
    app = program(f"""
        viewer = Viewer(volume=True, strength=2, smooth=1, threshold=40, spacing=(2, 1, 1))
        viewer.show(xp.stack([frame, frame[::-1], frame // 2])[:, :{AREA - TIMELINE}])
        viewer.wait()
    """).attach()
    options, area = {"smooth": 1, "threshold": 40}, (WIDTH, AREA - TIMELINE)
    app.keys("Right")
    app.shows(sobel(volume, 2, "l1", "uint16", volume=True, spacing=(2, 1, 1), **options)[1], area)
    app.keys("l")
    app.shows(sobel(volume[1], measure="canny", **options) * np.uint16(257), area)
    app.keys("q")
    assert app.finish() == (0, "")
