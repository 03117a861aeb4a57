"""What is particular to the CPU engine: its tasks, threads, scratch memory and processors."""

import ctypes
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frames import (
    Case,
    assert_same_bits,
    defined,
    edges,
    noise,
    regions,
    volume_edges,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding

from sobelgl import sobel
from sobelgl.engines.cpu import code, engine, loops, pixels, thread_pool
from sobelgl.engines.cpu.arguments import LoopVariant
from sobelgl.engines.frame import Frame, Output
from sobelgl.filter.passes import RESULT_TYPES, Region

HOST = code.this_processor()
X86 = {
    "x86-64": "sse2",
    "sandybridge": "avx",
    "haswell": "avx2 fma f16c",
    "skylake-avx512": "avx512f avx512dq avx512bw avx512vl fma f16c",
}


def processor(name):
    features = X86[name].split()
    if not all(map(HOST.has, features)):
        pytest.skip(f"this processor cannot run code for {name}")
    flags = (f"+{feature}" for feature in features + ["avx"] * (name != "x86-64"))
    return HOST._replace(name=name, features=",".join(flags))


@pytest.fixture
def planning(monkeypatch):
    """Changes what plans are made from."""

    def change(**values):
        for name, value in values.items():
            monkeypatch.setattr(engine, name, value)
        engine.plan.cache_clear()

    yield change
    engine.plan.cache_clear()


def assert_matches(frames, chosen, region=None):
    region = region or Region.whole(frames.shape)
    wanted = [defined(f, chosen, region) for f in frames.reshape(-1, *frames.shape[-2:])]
    got = Frame(frames).fetch(chosen.passes, region)
    assert_same_bits(got, np.reshape(wanted, got.shape))


def with_holes(shape, dtype="float32"):
    frames = noise(shape).astype(dtype) / 7
    frames.flat[:: frames.size // 3 + 1] = np.nan
    return frames


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


@pytest.mark.parametrize("result", RESULT_TYPES)
@pytest.mark.parametrize("width", [1, 17, 18, 33, 34, 35, 66, 131])
def test_stores_past_the_cache_at_every_alignment(planning, monkeypatch, result, width):
    planning(STREAMED_WIDTH=0)
    monkeypatch.setattr(code.Processor, "streaming_bytes", 0)
    frame, chosen = noise((5, width)), Case(0.1, dtype=result)
    for start in range(32):
        canvas, wanted = np.full((2, frame.size + 64), 7, result)
        place = slice(start, start + frame.size)
        room = Output(canvas[place].ctypes.data, canvas[place].nbytes)
        Frame(frame).render(chosen.passes, Region.whole(frame.shape), room)
        wanted[place] = defined(frame, chosen).ravel()
        assert_same_bits(canvas, wanted)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("source", ["uint16", "float32", "float64"])
def test_small_tasks_fit_together_and_stay_in_their_scratch(planning, monkeypatch, source, pooled):
    def fenced(threads, loop, job, frames, result, _, each):
        memory = np.full(threads * each + 8192, 0xFF, np.uint8)  # NaN, should any of it be used
        thread_pool.run_on_threads(
            threads, loop, job, frames, result, memory.ctypes.data + 4096, each
        )
        assert memory[:4096].min() == memory[-4096:].min() == 0xFF

    @settings(max_examples=30)
    @given(data=st.data())
    def check(data):
        shape = 3, data.draw(st.integers(1, 50)), data.draw(st.integers(1, 400))
        frames = noise(shape) if source == "uint16" else with_holes(shape, source)
        chosen = Case(measure="x", smooth=data.draw(st.sampled_from([0, 0.3, 1.2, 2, 16])))
        assert_matches(frames, chosen, data.draw(regions(shape[1:], pooled)))
        if not pooled:
            assert_matches(frames, chosen._replace(measure="canny", dtype="uint8", threshold=500))

    planning(PIXELS_PER_THREAD=1, RING_BYTES=8000)
    monkeypatch.setattr(engine, "run_on_threads", fenced)
    check()


@pytest.mark.parametrize("sigma", [2, 16])
@pytest.mark.parametrize("shape", [(20, 100_000), (2000, 1000)])
def test_smoothing_takes_under_two_megabytes_a_thread(planning, shape, sigma):
    planning(CORES=1)
    frame, out = np.ones(shape, "float32"), np.empty(shape, "float32")
    sobel(frame, out=out, smooth=sigma)  # compiles
    tracemalloc.start()
    sobel(frame, out=out, smooth=sigma)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20


def test_stepping_numbers_compiles_nothing():
    steps = [Case(n, smooth=n, threshold=n).passes[0] for n in (0.5, 2, 16)]
    assert (
        len({engine.plan((9, 9), "uint16", s, Region(0, 0, 9, 9), True).loop for s in steps}) == 1
    )


def test_sleeping_threads_are_woken_only_for_a_large_job(planning):
    def threads(shape, awake):
        return engine.plan(shape, "uint16", *Case().passes, Region.whole(shape), awake).threads

    planning(CORES=16)
    assert threads((480, 640), awake=False) == 1 < threads((480, 640), awake=True)
    assert threads((2160, 3840), awake=False) == 16


def test_a_short_output_is_refused():
    frames, region = Frame(noise((2, 3, 3))), Region(0, 0, 3, 3)
    room = np.empty(17, "float32")
    with pytest.raises(ValueError, match="cannot hold"):
        frames.render(Case().passes, region, Output(room.ctypes.data, room.nbytes))


@pytest.mark.parametrize("sigma", [0, 1])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "float16"])
def test_narrow_samples_are_widened_as_they_are_read(dtype, sigma):
    frame = noise((40, 150), f"u{np.dtype(dtype).itemsize}").view(dtype)
    if dtype == "bool":
        frame.view("u1")[::2, ::3] = 0  # the rest are true, though seldom 1
    wide = frame.astype("float32")
    assert_same_bits(sobel(frame, smooth=sigma), edges(wide, smooth=sigma))
    assert_same_bits(sobel(frame.T, smooth=sigma), edges(wide.T, smooth=sigma))
    assert Frame(frame).read(Region(0, 0, 2, 2)).dtype == Frame(frame).dtype != dtype


@pytest.mark.parametrize("name", X86)
def test_other_processors_give_the_same_bits(planning, monkeypatch, name):
    other = processor(name)
    planning(this_processor=lambda: other)
    monkeypatch.setattr(engine, "this_processor", lambda: other)
    shape = 37, 211
    for dtype in ("int16", "uint16"):
        assert_matches(noise(shape, dtype), Case(0.1, dtype="uint16"))
    assert_matches(noise(shape, "int16"), Case(0.1, "l2", dtype="uint16"))
    assert_matches(noise(shape, "float32", 1), Case(1, "l2"))
    assert_matches(noise(shape, "uint64"), Case(1, "y"), Region.whole(shape, 3))
    assert_matches(with_holes(shape), Case(smooth=1.5))
    assert_matches(with_holes(shape, "float64"), Case(smooth=0.5))
    assert_matches(with_holes(shape), Case(1, "canny", dtype="uint8", smooth=1, threshold=9e3))
    for volume in (noise((4, *shape)), with_holes((4, *shape))):
        assert_same_bits(sobel(volume, volume=True), volume_edges(volume))
        assert_same_bits(sobel(volume, volume=True, smooth=1), volume_edges(volume, smooth=1))
    halves = noise(shape).view("float16")
    assert_same_bits(sobel(halves), edges(halves.astype("float32")))


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "x86_64-unknown-linux-gnu"])
def test_loops_call_no_library(monkeypatch, triple):
    """Such as fmaf, or Windows' probe of a large stack frame: the process may not have them."""

    class Listed(Exception):
        pass

    def listing(module, machine):
        raise Listed(machine.emit_assembly(module))

    oldest = processor("x86-64")._replace(triple=triple)
    monkeypatch.setattr(binding, "create_mcjit_compiler", listing)
    for source in "float32", "uint64":
        with pytest.raises(Listed, match="sqrtpd") as assembly:
            loops.compiled(
                loops.PixelLoop,
                LoopVariant(source, "uint16", "edges", "l2", True, True, False, False, True, False),
                oldest,
            )
        assert "call" not in str(assembly.value)


def computed(target, function, *operands):
    """A function of float32 vectors, compiled and run."""
    program = code.Code(target, len(operands) + 1)
    out, *arrays = (program.array(address, "float32") for address in program.arguments)
    with program.range(0, program.constant(operands[0].size), 16) as x:
        (out + x).store(function(program, *((array + x).load(16) for array in arrays)))
    result = np.empty_like(operands[0])
    compiled = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(program.arguments))
    compiled(program.compile())(*(array.ctypes.data for array in (result, *operands)))
    return result


def test_without_fma_a_sum_is_still_rounded_once():
    # Each exact sum is a hair from a tie, onto which float64 would round it.
    a, b, c = np.float32([[1 + 2**-23] * 4, [2**-24 - 2**-47] * 4, [1 + 2**-23] * 4])
    signs = np.float32([[1, -1, 1, -1], [1, 1, -1, -1]])
    a, b, c = (np.tile(each, 4) for each in (a * signs[0], b, c * signs[1]))
    assert_same_bits(computed(processor("x86-64"), pixels.multiply_add, a, b, c), c)


@pytest.mark.parametrize("scale", [1, 2.0**-38, 2.0**-70, 2.0**58, 2.0**100])
def test_bracketed_roots_have_the_bits_of_float64(scale):
    rng = np.random.default_rng(0)
    gx, gy = (rng.normal(size=(2, 1 << 20)) * scale).astype("float32")
    # The roots of these lie almost halfway between two floats.
    gy[:4096] = np.sqrt(np.spacing(abs(gx[:4096])).astype("float64") * abs(gx[:4096]))
    gx[-64:] = gy[-96:-32] = 0
    wanted = np.sqrt(gx.astype("float64") ** 2 + gy.astype("float64") ** 2).astype("float32")
    assert_same_bits(computed(processor("skylake-avx512"), pixels.magnitude, gx, gy), wanted)


def test_callers_share_the_threads():
    frames = [noise((500, 600), seed=n) for n in range(4)]
    wanted = [edges(frame, smooth=1) for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        for n, got in enumerate(pool.map(lambda n: sobel(frames[n % 4], smooth=1), range(100))):
            assert_same_bits(got, wanted[n % 4])


PROGRAM = """
import os, signal, sys, threading, time, numpy as np
from sobelgl.core import threads
threads.CORES = 5
from sobelgl import sobel
frame = np.tile(np.arange(1024, dtype="u2"), (1024, 1))
def right(**options):
    return bool((abs(sobel(frame, **options)[:, 99:-99] - 8) < 0.01).all())
"""


@pytest.mark.parametrize("before", ["", "right()"])
def test_a_thread_may_outlive_the_main_one(before):
    late = "threading.main_thread().join(), print(right(), right(smooth='auto'))"
    assert run(f"{PROGRAM}{before}\nthreading.Thread(target=lambda: ({late})).start()") == [
        "True",
        "True",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forks_while_another_thread_imports_compiles_and_filters():
    program = """
busy = threading.Thread(target=lambda: [right(smooth=s, measure=m) for s in (0, 1) for m in "xy"])
busy.start()
children = []
while busy.is_alive() and len(children) < 4:
    time.sleep(0.02)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(not (right(measure="l2") and len(os.listdir("/proc/self/task")) >= 5))
    children.append(child)
print(*{os.waitpid(child, 0)[1] for child in children})
"""
    assert run(PROGRAM + program) == ["0"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer's signal")
def test_nothing_is_written_after_an_interrupt():
    program = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
out = sobel(frame, smooth=16)
for _ in range(10):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while True:
            sobel(frame, out=out, smooth=16)
    except KeyboardInterrupt:
        out[:] = 0
    time.sleep(0.02)
    assert not out.any()
print(right())
"""
    assert run(PROGRAM + program) == ["True"]
