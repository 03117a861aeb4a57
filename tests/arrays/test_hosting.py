"""`sobel()` leaves the program's contexts, streams and captures alone. CUDA is the strict fake."""

import gc
import sys
from itertools import count
from types import SimpleNamespace

import needs
import numpy as np
import pytest

from sobelgl import sobel
from sobelgl.arrays import dlpack, gpu_stack
from sobelgl.arrays.gpu import on_gpu
from sobelgl.engines.cuda import context

pytestmark = [needs.egl, needs.bindings]


@pytest.fixture
def fake(gl, monkeypatch):
    from fake_cuda import FakeCuda

    fake = FakeCuda(monkeypatch)
    monkeypatch.setattr(gpu_stack.atexit, "register", lambda *_: None)
    yield fake
    fake.capturing = False
    for key in list(gpu_stack._sessions):
        gpu_stack._close(key)
    assert fake.faults == []


def array(fake, stream=None, number=1, typestr="<u2", shape=(6, 8)):
    fake.memory[number << 50] = 1 << 20
    interface = {
        "data": (number << 50, False),
        "shape": shape,
        "typestr": typestr,
        "stream": stream,
    }
    return SimpleNamespace(__cuda_array_interface__=interface)


def test_the_filter_runs_on_the_inputs_stream_after_the_work_of_outs(fake):
    sobel(array(fake, stream=21), out=array(fake, 22, number=2, typestr="<f4"))
    assert (fake.launches, fake.orders) == ([21], [(22, 21, 0)])
    assert fake.calls[-1] == "cuStreamSynchronize"


def test_a_copy_waits_for_the_last_one_and_the_window_for_the_copy(fake):
    from sobelgl.arrays.copies import DeviceCopy
    from sobelgl.engines.cuda.engine import CudaEngine

    engine = CudaEngine()
    copy = DeviceCopy(engine)
    for stream in (21, 22):
        copy.fill(on_gpu(array(fake, stream)), None, False)
    copy.read(0, range(1))
    assert (fake.launches, fake.orders) == ([21, 22], [(21, 22, 1), (22, engine.stream, 2)])
    copy.close(), engine.close()


def test_a_context_that_was_set_over_pycudas_stays_current(fake):
    fake.pycuda.make_context(5).push()
    fake.cuCtxSetCurrent(7)
    sobel(array(fake))
    assert (fake.stack, [each.handle for each in fake.pushed]) == ([7], [5])
    fake.pycuda.Context.pop()


def test_ctrl_c_anywhere_leaves_no_context_pushed(fake):
    """Python handles a signal as a function starts, which includes `__exit__`."""
    frame = array(fake)
    sobel(frame)
    for moment in count():
        events = count()

        def interrupt(where, event, _, moment=moment, events=events):
            ours = where.f_code.co_filename == context.__file__ and event == "call"
            if ours and next(events) == moment:
                raise KeyboardInterrupt

        try:
            sys.settrace(interrupt)
            sobel(frame)
            break
        except KeyboardInterrupt:
            assert (fake.stack, fake.pushed, fake.thread.mode) == ([], [], 0), moment
        finally:
            sys.settrace(None)
    assert moment > 5


def test_dropping_a_result_makes_no_cuda_call_and_its_memory_returns_later(fake):
    result = sobel(array(fake))
    pointer, before = result.pointer, len(fake.calls)
    del result
    gc.collect()
    assert (len(fake.calls), pointer in fake.memory) == (before, True)
    sobel(array(fake))
    assert fake.calls[before:].index("cuMemFree") < fake.calls[before:].index("free")
    assert pointer not in fake.memory


@pytest.mark.parametrize("current", [[], [7]], ids=["no context", "the primary context"])
def test_calls_that_wait_do_not_break_another_threads_capture(fake, current):
    fake.stack[:], fake.capturing = current, 99
    for _ in range(2):  # the second reuses the first's memory
        sobel(array(fake))
    assert ("cuMemFree" in fake.calls, fake.faults) == (True, [])


def test_dlpack_exports_share_copy_or_refuse_as_asked(fake):
    result = sobel(array(fake, shape=(2, 6, 8)))
    view, device = dlpack.described(shared := result.__dlpack__(copy=False, dl_device=(2, 0)))
    view = view._replace(strides=view.strides or (192, 32, 4))  # older NumPy leaves dense ones out
    assert (view, device) == ((result.pointer, (2, 6, 8), (192, 32, 4), "float32"), 0)
    copied = result.__dlpack__(copy=True)
    assert dlpack.described(copied)[0].pointer in fake.memory.keys() - {result.pointer}
    assert np.from_dlpack(result, device="cpu").shape == (2, 6, 8)
    for request in ({"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError):
            result.__dlpack__(**request)
    del shared


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "uint64"])
def test_dlpack_imports_keep_strides_and_name_no_stream(dtype):
    host = np.zeros((4, 9, 12), dtype)[1:, ::-2, 3:].transpose(0, 2, 1)

    def export(stream=None):  # as TensorFlow's does
        assert stream is None
        return host.__dlpack__()

    found = on_gpu(SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (2, 0)))
    assert found.view == (host.ctypes.data, host.shape, host.strides, dtype)
