"""However the window ends, it unwinds in order. CUDA is the strict fake, and OpenGL is real."""

import signal
import textwrap

import needs
import pytest

pytestmark = [needs.screen, needs.bindings]

HEAD = """
import atexit, os, sys, time, glfw, pytest, sobelgl, sobelgl.engines.cuda.driver
from fake_cuda import FakeCuda, Status
from sobelgl.cli.main import main
from sobelgl.gl.screen import Key
from sobelgl.gl.window import Window

sobelgl.engines.cuda.driver.driver_installed = lambda: False  # no head start on a thread
fake, swap, destroy = FakeCuda(pytest.MonkeyPatch()), Window.swap, glfw.destroy_window
glfw.destroy_window = lambda window: (fake.calls.append("destroy"), destroy(window))

def end(window):
    swap(window)
    fake.calls.append("swap" if "cuGraphicsMapResources" in fake.calls else "empty swap")
    if fake.calls.count("swap") == 3:
        fake.calls.append("END")
        {end}
Window.swap = end

@atexit.register
def verdict():
    ending = "cuGraphicsUnregisterResource", "glDeleteBuffers", "detach", "destroy"
    last = tuple(call for call in fake.calls if call in ending)[-4:]
    after = fake.calls[fake.calls.index("END"):] if fake.failing else []
    drawn = [call for call in after if call in ("swap", "glFinish") or call.startswith("glTex")]
    print(last == ending, fake.faults, fake.left_over(), drawn)

class Array:
    def __init__(self, *shape):
        fake.memory[1 << 50] = 1 << 30
        self.__cuda_array_interface__ = dict(data=(1 << 50, False), shape=shape, typestr="<u2")
"""
CLEAN = "True [] [] []\n"
ENDS = {
    "Escape": ('window.post(Key("Esc"))', 0),
    "close button": ("glfw.set_window_close_callback(window._handle, None)(window._handle)", 0),
    "Ctrl-C": (f"os.kill(os.getpid(), {signal.SIGINT:d})", 130),
    "SIGTERM": (f"os.kill(os.getpid(), {signal.SIGTERM:d})", 143),
    "a fault": ('fake.failing["cuStreamSynchronize"] = Status(700)', 2),
}


@pytest.fixture
def run(start, request):
    def run(end, body):
        head = f"import sys; sys.path.insert(0, {str(request.path.parents[1])!r})" + HEAD
        app = start("-c", head.format(end=end) + textwrap.dedent(body))
        return *app.finish(), app.stdout

    return run


@pytest.mark.parametrize("how", ENDS)
def test_the_command(run, how):
    end, wanted = ENDS[how]
    status, stderr, stdout = run(
        end, 'sys.exit(main(["--backend", "cuda", "--strength", "1", "--frames", "99999"]))'
    )
    assert (status, stdout, stderr.count("\n")) == (wanted, CLEAN, wanted == 2), stderr


@pytest.mark.parametrize("how", ["Escape", "Ctrl-C", "a fault"])
def test_a_viewer_in_a_loop(run, how):
    # The fake's calls are Python, which a signal can cut in two, unlike the driver's. So Ctrl-C
    # meets a loop that makes few. test_hosting.py interrupts each call in turn.
    steady = how == "Ctrl-C"
    status, stderr, stdout = run(
        ENDS[how][0],
        f"""
        fake.stack += [7] * {steady}
        viewer, sizes = sobelgl.Viewer(), iter(range(10**9))
        try:
            while viewer.show(Array(2, 40 + next(sizes) % {1 if steady else 50}, 60, 3)):
                pass
        except (KeyboardInterrupt, sobelgl.SobelError) as error:
            print(type(error).__name__, end=" ")
            viewer.close()  # which does not raise it again
        del fake.stack[: {steady}]
        assert not viewer.show(Array(9, 9)) and list(fake.memory) == [1 << 50] or fake.failing
        """,
    )
    raised = {"Escape": "", "Ctrl-C": "KeyboardInterrupt ", "a fault": "CudaError "}[how]
    assert (status, stderr, stdout) == (0, "", raised + CLEAN)


@pytest.mark.parametrize(("last", "wanted"), [("pass", 0), ("raise KeyError", 1)])
def test_a_forgotten_close(run, last, wanted):
    status, stderr, stdout = run(
        "pass",
        f"""
        viewer = sobelgl.Viewer()
        while "END" not in fake.calls:
            viewer.show(Array(40, 60))
        {last}
        """,
    )
    assert (status, stdout, stderr.count("Traceback")) == (wanted, CLEAN, wanted), stderr


def test_a_copy_is_never_filled_while_the_window_reads_it(run):
    status, stderr, stdout = run(
        "pass",
        """
        import threading
        from sobelgl.arrays.copies import DeviceCopy
        fill, read, reads = DeviceCopy.fill, DeviceCopy.read, []
        def counted_fill(copy, *array):
            copy.fills = getattr(copy, "fills", 0) + 1
            return fill(copy, *array)
        def slow_read(copy, *which):
            before = copy.fills
            time.sleep(0.02)
            reads.append(copy.fills == before)
            return read(copy, *which)
        DeviceCopy.fill, DeviceCopy.read = counted_fill, slow_read
        with sobelgl.Viewer() as viewer:
            while len(reads) < 40 or "END" not in fake.calls:
                viewer.show(Array(3, 40, 60))
            assert all(reads) and 3 <= len(fake.events) <= 5
        """,
    )
    assert (status, stderr, stdout) == (0, "", CLEAN)


def test_no_thread_disturbs_a_capture_and_show_is_not_captured(run):
    status, stderr, stdout = run(
        "pass",
        """
        fake.capturing = 33
        with sobelgl.Viewer() as viewer:
            for size in range(10**9):  # which makes the copies and the buffer grow
                array = Array(40 + min(size, 900), 60)
                array.__cuda_array_interface__["stream"] = 21
                fake.thread.mode = 2  # this thread waits for an array of an unknown library
                viewer.show(array)
                fake.thread.mode = 0
                if "END" in fake.calls:
                    break
            array.__cuda_array_interface__["stream"] = 33
            with pytest.raises(sobelgl.SobelError, match="CUDA graph"):
                viewer.show(array)
        """,
    )
    assert (status, stderr, stdout) == (0, "", CLEAN)
