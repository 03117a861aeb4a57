"""`Viewer` over many frames, resizes and lives, on a GPU or on Mesa. Memory must not grow."""

import textwrap

import needs
import pytest

pytestmark = [needs.screen, pytest.mark.endurance]

# The driver's pools take a while to fill, so a first round is not counted. A leak shows in both.
HEAD = """
import contextlib, ctypes, functools, gc, io, threading, time
import glfw, psutil, numpy as np, sobelgl, {library} as xp
from OpenGL import GL
from sobelgl.gl.window import Window

GPU = xp is not np
Viewer = functools.partial(sobelgl.Viewer, backend="cuda" if GPU else "cpu")
frame = xp.asarray(np.random.default_rng(0).integers(0, 4096, (1000, 1000), "uint16"))
sobelgl.choose(frame.get() if GPU else frame)  # the hint about noise compiles these loops, once
drawn, swap = threading.Event(), Window.swap
Window.swap = lambda window: (swap(window), drawn.set())

class Heap(ctypes.Structure):
    _fields_ = [("sizes", ctypes.c_size_t * 10)]
mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Heap

def used():
    gc.collect()
    free, total = xp.cuda.runtime.memGetInfo() if GPU else (0, 0)
    heap, resident = mallinfo().sizes, psutil.Process().memory_info().rss
    return np.array([heap[4] + heap[7], resident, total - free]) / 2**20

def show_and_see(viewer, array):
    drawn.clear()
    assert viewer.show(array) and drawn.wait(60)

def growth(step, times):
    readings = []
    for count in (times // 2, times):
        for n in range(count):
            step(n)
        time.sleep(0.3)  # for the workers to finish
        readings.append(used())
    print(*(readings[1] - readings[0]))
"""
TRIALS = {
    "frames": """
        Window.swap = lambda _: (GL.glFlush(), drawn.set())  # a swap is slow on a virtual screen
        viewer = Viewer()
        viewer._window.period = 0
        glfw.set_window_size(viewer._window._handle, 300, 300)
        def step(n):
            for _ in range(9):
                viewer.show(frame[:256, :256])
            show_and_see(viewer, frame[:256, :256])
        growth(step, 8000 if GPU else 2000)
    """,
    "resizes": """
        viewer = Viewer()
        viewer._window.period = 0
        def step(n):
            glfw.set_window_size(viewer._window._handle, 300 + n % 100 * 7, 400 + n % 50)
            viewer._window.poll()
            show_and_see(viewer, frame[: 1 + n % 100 * 9])
        growth(step, 400)
    """,
    "opens": """
        def step(n):
            with Viewer() as viewer:
                show_and_see(viewer, frame)
        growth(step, 30)
    """,
}
for name, serve in ("dropped windows", False), ("dropped servers", True):
    TRIALS[name] = f"""
        gc.collect = gc.disable  # the memory must return without it
        def step(n):
            viewer = Viewer(serve={serve})
            viewer.show(frame)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            growth(step, 30)
        print(printed.getvalue().splitlines()[-1])
    """


@pytest.mark.parametrize("trial", TRIALS)
def test_memory_does_not_grow(start, backend, trial):
    head = HEAD.format(library="cupy" if backend == "cuda" else "numpy")
    # glibc gives each thread an arena, and keeps what was freed in it.
    app = start(
        "-c", head + textwrap.dedent(TRIALS[trial]), PYTHONMALLOC="malloc", MALLOC_ARENA_MAX="1"
    )
    assert app.finish(300) == (0, "")
    heap, resident, gpu = map(float, app.stdout.split())
    print(f"{trial}: heap {heap:+.2f} MiB, resident {resident:+.1f} MiB, GPU {gpu:+.1f} MiB")
    assert heap < 2
    assert resident < 24  # drivers and glibc map and drop several MiB at a time
    assert gpu < 4
