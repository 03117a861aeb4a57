"""The order of calls, against a strict fake driver. Each reported interop failure is a test."""

import ctypes
import threading
from contextlib import closing
from functools import partial

import needs
import numpy as np
import pytest
from frames import Case

from sobelgl.core.errors import Cleanup, CudaError, LifecycleError
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import Region

pytestmark = [needs.egl, needs.bindings]

FRAME, PASSES = Frame(np.zeros((60, 70), np.uint16)), Case(dtype="uint16").passes
MAP, POINTER = "cuGraphicsMapResources", "cuGraphicsResourceGetMappedPointer"
UNMAP, REGISTER = "cuGraphicsUnmapResources", "cuGraphicsGLRegisterBuffer"
UNREGISTER, WAIT = "cuGraphicsUnregisterResource", "cuStreamSynchronize"


@pytest.fixture
def new_fake(gl, monkeypatch):
    from fake_cuda import FakeCuda, Status

    def new(gl_status=0):
        monkeypatch.undo()
        return FakeCuda(monkeypatch, Status(gl_status))

    new.status = Status
    return new


@pytest.fixture
def fake(new_fake):
    fake = new_fake()
    yield fake
    assert (fake.faults, fake.left_over()) == ([], [])


@pytest.fixture
def buffer(fake):
    from sobelgl import PixelBuffer

    with PixelBuffer((8, 8)) as buffer:
        yield buffer


def session(*sides):
    """An engine and a pipeline, with a frame of each size."""
    from sobelgl.interop.pipeline import Pipeline

    with Cleanup() as cleanup:
        engine = CudaEngine()
        cleanup.defer(engine.close)
        pipeline = Pipeline(engine)
        cleanup.defer(pipeline.close)
        held = engine.load(FRAME)
        for side in sides:
            pipeline.render([(held, PASSES)], Region(0, 0, side, side))
        return pipeline.transfer, pipeline.read()


def only(calls, *names):
    return [call for call in calls if call in names]


def test_each_frame_is_map_launch_unmap_upload_and_registers_nothing(fake):
    assert session(*[20] * 5)[0] == "interop"
    frames = fake.calls[fake.calls.index(MAP) - 1 : fake.calls.index("glDeleteBuffers")]
    steps = WAIT, MAP, POINTER, "cuLaunchKernel", WAIT, UNMAP
    seen = only(frames, *steps, "glTexImage2D", "glTexSubImage2D", REGISTER, "cuMemcpyDtoHAsync")
    assert seen == [*steps, "glTexImage2D", *[*steps, "glTexSubImage2D"] * 4]


def test_205_growing_is_unregister_reallocate_register(fake):
    session(20, 10, 20, 50)
    grow = [UNREGISTER, "glBufferData", REGISTER]
    assert only(fake.calls, *grow) == [*grow[1:], *grow, *grow, UNREGISTER]


def test_205_a_store_that_is_too_small_is_never_written(fake, buffer):
    fake.shortfall = 2
    with pytest.raises(CudaError, match=r"126 bytes, not 128.*resize"), buffer.map():
        pytest.fail("the mapping was handed out")


def test_errors_carry_call_name_code_and_remedy(fake, new_fake, buffer):
    fake.failing[MAP] = new_fake.status(205)
    wanted = rf"{MAP} failed with CUDA_ERROR_MAP_FAILED \(205\): .*resize"
    with pytest.raises(CudaError, match=wanted), buffer.map():
        pass
    fake.failing = {"cuMemAlloc": new_fake.status(2)}
    with pytest.raises(CudaError, match=r"cuMemAlloc .*OUT_OF_MEMORY: the GPU is out of"):
        session(9)


def test_208_an_error_does_not_skip_the_unmap_and_buffers_are_independent(fake, buffer):
    with type(buffer)((4, 4)) as other:
        with pytest.raises(KeyError), buffer.map() as first, other.map() as second:
            raise KeyError(first.pointer, second.pointer)
        assert not fake.mapped
        with other.map(), buffer.map():
            assert len(fake.mapped) == 2


def test_shutdown_order(fake):
    session(9)
    ending = fake.calls[fake.calls.index(UNMAP) :]
    order = [UNMAP, UNREGISTER, "glDeleteBuffers", "free", "detach"]
    assert list(dict.fromkeys(only(ending, *order))) == order
    assert not fake.memory


@pytest.mark.parametrize("gl_status", [0, 999])
def test_a_failure_at_each_call_in_turn_is_reported_and_cleaned_up(new_fake, gl_status):
    clean = new_fake(gl_status)
    session(9, 30)
    failures = {
        number: name
        for number, name in enumerate(clean.calls)
        if name.startswith(("cu", "retain")) and name != "cuGLGetDevices"
    }
    assert len(failures) > 15
    for number, name in failures.items():
        fake = new_fake(gl_status)
        fake.failing[number] = new_fake.status(719)
        with pytest.raises(CudaError, match=rf"{name} failed with CUDA_ERROR_LAUNCH_FAILED"):
            session(9, 30)
        assert (fake.faults, fake.left_over()) == ([], []), (number, name)


@pytest.mark.parametrize("gl_status", [0, 999])
@pytest.mark.parametrize("call", [WAIT, "cuLaunchKernel"])
def test_once_cuda_has_failed_opengl_is_kept_off_the_buffer(new_fake, gl_status, call):
    from sobelgl.interop.pipeline import Pipeline

    fake = new_fake(gl_status)
    with closing(CudaEngine()) as engine, closing(Pipeline(engine)) as pipeline:
        frame = partial(pipeline.render, [(engine.load(FRAME), PASSES)], Region(0, 0, 9, 9))
        frame()
        before, fake.failing = len(fake.calls), {call: new_fake.status(700)}
        for action in (frame, frame, pipeline.finish, pipeline.read):
            with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
                action()
            fake.failing = {"nothing more": 0}
        assert not [name for name in fake.calls[before:] if name.startswith("gl")]
    assert (fake.faults, fake.left_over()) == ([], [])


def test_a_fault_found_before_the_unmap_forbids_the_upload(fake, new_fake, buffer):
    with pytest.raises(CudaError, match=WAIT), buffer.map():
        fake.failing[WAIT] = new_fake.status(700)
    assert not fake.mapped
    with pytest.raises(LifecycleError, match="CUDA has failed"):
        buffer.upload()


@pytest.mark.parametrize("pushes", [True, False])
@pytest.mark.parametrize("depth", [0, 2])
def test_closing_leaves_the_programs_contexts_whatever_detach_does(new_fake, pushes, depth):
    fake = new_fake()
    fake.detach_pushes, fake.stack = pushes, [5] * depth
    CudaEngine().close()
    assert (fake.stack, fake.retained, fake.faults) == ([5] * depth, 0, [])


def test_the_first_error_is_the_one_reported(fake, new_fake):
    from sobelgl import PixelBuffer

    sticky = UNMAP, UNREGISTER, "cuCtxSynchronize", "cuStreamSynchronize"
    with pytest.raises(KeyError), PixelBuffer((4, 4)) as buffer, buffer.map():
        fake.failing = dict.fromkeys(sticky, new_fake.status(700))
        raise KeyError


@pytest.mark.parametrize("gl_status", [999, 304])
def test_opengl_elsewhere_is_copied_to_and_said_once(new_fake, gl_status, caplog):
    from sobelgl.interop.pixel_buffer import _warn_once

    _warn_once.cache_clear()
    fake = new_fake(gl_status)
    for _ in range(2):
        transfer, pixels = session(9)
        assert (transfer, set(pixels.flat)) == ("copy", {0x0101})
    assert (REGISTER in fake.calls, fake.faults, fake.left_over()) == (False, [], [])
    assert len(caplog.records) == 1


def test_misuse_is_refused_before_the_driver_is_reached(fake, buffer):
    def refused(action, cause):
        before = len(fake.calls)
        with pytest.raises(LifecycleError, match=cause):
            action()
        assert len(fake.calls) == before

    actions = lambda: buffer.map().__enter__(), buffer.upload, lambda: buffer.resize((99, 99))
    with buffer.map() as pixels:
        assert pixels.__cuda_array_interface__["data"] == (pixels.pointer, False)
        for action in (*actions, buffer.close):
            refused(action, "while it is mapped")
    refused(lambda: pixels.pointer, "no longer mapped")
    refused(lambda: pixels.__cuda_array_interface__, "no longer mapped")

    errors = []
    elsewhere = threading.Thread(target=lambda: errors.append(refused(buffer.upload, "current")))
    elsewhere.start()
    elsewhere.join()
    assert errors == [None]

    buffer.close()
    buffer.close()
    for action in actions:
        refused(action, "closed")


def test_the_fake_rejects_a_wrong_order(new_fake, gl):
    from sobelgl import PixelBuffer

    fake = new_fake()
    with PixelBuffer((4, 4)) as buffer:
        buffer._gl.resize((30, 30))
        buffer._gl.resize((4, 4))
        with buffer.map():
            pass
    assert fake.faults == ["205: reallocated while registered"]


def test_upload_leaves_the_programs_unpack_state_alone(gl):
    from sobelgl.gl.unpack_buffer import UnpackBuffer

    gl.glPixelStorei(gl.GL_UNPACK_ROW_LENGTH, 77)
    wanted = np.arange(27, dtype=np.uint8).reshape(3, 3, 3)
    with closing(UnpackBuffer(np.uint8)) as buffer:
        buffer.resize(wanted.shape)
        with buffer.on_host() as pixels:
            ctypes.memmove(pixels.pointer, wanted.ctypes.data, pixels.nbytes)
        buffer.upload()
        gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 1)
        assert (
            bytes(gl.glGetTexImage(gl.GL_TEXTURE_2D, 0, gl.GL_RGB, gl.GL_UNSIGNED_BYTE))
            == wanted.tobytes()
        )
    names = gl.GL_UNPACK_ROW_LENGTH, gl.GL_UNPACK_ALIGNMENT, gl.GL_PIXEL_UNPACK_BUFFER_BINDING
    assert [gl.glGetIntegerv(name) for name in names] == [77, 4, 0]
