"""`sobel()` on other libraries' GPU arrays."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import reduce

import needs
import numpy as np
import pytest
from frames import assert_same_bits, noise
from scenes import discs

from sobelgl import choose, sobel
from sobelgl.arrays.copies import DeviceCopy
from sobelgl.arrays.gpu import on_gpu
from sobelgl.core.samples import luma
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.engines.cuda.launch import Launch
from sobelgl.filter.passes import Region

pytestmark = needs.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


VIEWS = {
    "whole": lambda a: a,
    "frame": lambda a: a[1, 2],
    "crop": lambda a: a[..., 3:-2, 5:-1],
    "every other": lambda a: a[..., ::2, ::3],
    "flipped": lambda a: a[::-1, :, ::-1, ::-1],
    "transposed": lambda a: a.transpose(1, 0, 3, 2),
    "transposed crop": lambda a: a[..., 1:-3, 2:].transpose(0, 1, 3, 2),
    "channels last": lambda a: a.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
    "uneven stack": lambda a: a[:, 1:],
    "one column": lambda a: a[..., 7:8],
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("source", "result"), [("int16", "uint16"), ("float32", "float32")])
def test_strided_views_in_and_out(cupy, view, source, result):
    host, view = noise((2, 3, 37, 263), source), VIEWS[view]
    wanted = sobel(view(host), 0.1, dtype=result)
    assert_same_bits(sobel(view(cupy.asarray(host)), 0.1, dtype=result).get(), wanted)
    canvas, painted = cupy.full(host.shape, 7, result), np.full(host.shape, 7, result)
    out = view(canvas)
    assert sobel(view(cupy.asarray(host)), 0.1, out=out) is out
    view(painted)[...] = wanted
    assert_same_bits(canvas.get(), painted)


@pytest.mark.parametrize(
    ("dtype", "level"),
    [("bool", 0), ("int8", -9), ("uint8", 9), ("float16", 0), ("int32", 0), ("int32", -(10**9)),
     ("uint32", 4 * 10**9), ("int64", -(2**62)), ("uint64", 2**63), ("float64", 0),
     ("float64", 1e12)],
)  # fmt: skip
def test_every_type_gives_the_hosts_bits(cupy, dtype, level):
    host = (noise((2, 50, 70)) % 100).astype(dtype) + np.array(level, dtype)
    assert_same_bits(sobel(cupy.asarray(host)).get(), sobel(host))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "uint16", "float32", "float64"])
@pytest.mark.parametrize("result", ["uint16", "float32"])
def test_types_converted_in_the_load_at_every_alignment(cupy, dtype, result):
    with np.errstate(over="ignore"):
        host = noise((70, 504), dtype).astype(dtype)
    array = cupy.asarray(host)
    for view in np.s_[:, :], *(np.s_[:, n : 255 + 2 * n] for n in range(1, 9)):
        for turn in lambda a: a, lambda a: a.T:
            wanted = sobel(turn(host[view]), 0.1, "x", result)
            assert_same_bits(sobel(turn(array[view]), 0.1, "x", result).get(), wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "int32"])
@pytest.mark.parametrize(
    "options",
    [
        {"smooth": 1},
        {"nodata": 7},
        {"view": "mask", "threshold": 90},
        {"smooth": "auto", "view": "mask", "nodata": 7},
    ],
    ids=str,
)
def test_smoothing_masks_and_nodata_give_the_hosts_bits(cupy, dtype, options):
    host = (noise((2, 75, 301)) % 50 + 50 * (np.arange(301) > 150)).astype(dtype)
    for view in lambda a: a, lambda a: a.swapaxes(1, 2), lambda a: a[..., None]:
        assert_same_bits(
            sobel(view(cupy.asarray(host)), **options).get(), sobel(view(host), **options)
        )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "float32", "int32"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_copy_of_colour_is_the_hosts_luma(cupy, dtype, channels):
    host = noise((20, 150, channels), dtype)
    with closing(CudaEngine()) as engine, closing(DeviceCopy(engine)) as copy:
        copy.fill(on_gpu(cupy.asarray(host)), None, True)
        frame = copy.read(0, range(1))
        with np.errstate(invalid="ignore"):
            wanted = luma(host) if channels > 1 else host[..., 0]
        np.testing.assert_array_equal(frame.read(Region.whole(frame.shape)), wanted)


def test_negated_views_and_tensors_that_require_grad(torch):
    host = noise((40, 50)).astype("f4")
    tensor = torch.from_numpy(host).cuda()
    negated = torch.complex(tensor, -tensor).conj().imag
    assert_same_bits(sobel(negated, measure="x").cpu().numpy(), sobel(host, measure="x"))
    with pytest.raises(ValueError, match="negated"):
        sobel(tensor, out=negated)
    with pytest.raises(ValueError, match="detach"):
        sobel(tensor.requires_grad_())


def test_a_jax_array_that_is_still_being_computed(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    slow = jax.jit(lambda m: reduce(lambda r, _: jax.numpy.sin(r @ m), range(60), m))
    for seed in range(3):
        late = slow(jax.random.normal(jax.random.key(seed), (4096, 4096)))
        edges = jax.numpy.from_dlpack(sobel(late))
        assert_same_bits(np.asarray(edges), sobel(np.asarray(late)))
    with pytest.raises(ValueError, match="read-only"):
        sobel(late, out=late + 1)


def test_a_slow_numba_or_pycuda_producer():
    program = """
import numpy as np, pycuda.autoprimaryctx, pycuda.gpuarray as gpuarray, cupy, sobelgl
from numba import cuda
host = np.random.default_rng(0).random((300, 500), "f4")
source = 'extern "C" __global__ void spin() { auto t = clock64(); while (clock64() - t < 2e8); }'
spin, late, own = cupy.RawKernel(source, "spin"), cupy.asarray(host), cuda.stream()
producers = [
    (cuda.device_array_like(host, own), cupy.cuda.ExternalStream(int(own.handle))),
    (gpuarray.empty(host.shape, "f4"), cupy.cuda.Stream.null),
]
for frame, stream in producers:
    view = cupy.asarray(frame)
    view.fill(0), sobelgl.sobel(frame), cuda.synchronize()
    with stream:
        spin((1,), (1,), ())
        view[...] = late
    print(np.array_equal(cupy.asarray(sobelgl.sobel(frame)).get(), sobelgl.sobel(host)))
"""
    pytest.importorskip("numba.cuda")
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\nTrue\n"), done.stderr


def test_more_frames_than_one_grid_holds(cupy):
    host = noise((70000, 2, 5))
    assert_same_bits(sobel(cupy.asarray(host)).get(), sobel(host))


def test_more_than_2_to_the_31_samples(cupy):
    band = noise((64, 40000))
    edges = sobel(cupy.tile(cupy.asarray(band), (900, 1)), 0.1, dtype="uint16")
    assert_same_bits(edges[-63:].get(), sobel(band, 0.1, dtype="uint16")[1:])


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float16", "bfloat16", "float32"])
def test_tensors_give_tensors(torch, dtype):
    host = (noise((3, 40, 50)) % 200).astype(np.float32)
    tensor = torch.from_numpy(host).cuda().to(getattr(torch, dtype))
    with torch.no_grad():
        edges = sobel(tensor.requires_grad_(tensor.is_floating_point()), dtype=torch.float32)
    assert edges.is_cuda
    assert_same_bits(edges.cpu().numpy(), sobel(host))


@pytest.mark.parametrize("wrapper", [OnlyInterface, OnlyDLPack])
def test_any_producer_gets_a_result_that_others_wrap(cupy, torch, wrapper):
    host = noise((30, 50))
    edges = sobel(wrapper(cupy.asarray(host)[:, 1:]))
    assert_same_bits(cupy.asarray(edges).get(), sobel(host[:, 1:]))
    assert cupy.from_dlpack(edges).data.ptr == edges.pointer
    assert torch.as_tensor(edges, device="cuda").data_ptr() == edges.pointer
    tensor = torch.from_dlpack(edges)
    del edges
    assert_same_bits(tensor.cpu().numpy(), sobel(host[:, 1:]))


@pytest.mark.parametrize("wrapper", [lambda a: a, OnlyInterface, OnlyDLPack])
def test_a_slow_producer_on_another_stream(cupy, wrapper):
    host = noise((300, 500))
    late, frame = cupy.asarray(host), cupy.zeros(host.shape, host.dtype)
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() { auto t = clock64(); while (clock64() - t < 2e8); }',
        "spin",
    )
    sobel(wrapper(frame))  # compiling would outlast the producer
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        spin((1,), (1,), ())
        frame[...] = late
        edges = cupy.asarray(sobel(wrapper(frame)))
        frame.fill(0)
        assert_same_bits(edges.get(), sobel(host))


def test_a_slow_tensor_on_another_stream(torch):
    host = noise((300, 500), "int16")
    late = torch.from_numpy(host).cuda()
    frame = torch.zeros_like(late)
    sobel(frame)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        frame.copy_(late)
        assert_same_bits(sobel(frame).cpu().numpy(), sobel(host))


def test_threads_with_their_own_streams(cupy):
    def work(seed):
        host = noise((100 + seed, 333), ["uint16", "uint8", "int32"][seed % 3], seed)
        with cupy.cuda.Stream(null=seed % 2 == 0, non_blocking=seed % 2 == 1):
            assert_same_bits(sobel(cupy.asarray(host)).get(), sobel(host))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))


def test_the_current_context_is_left_as_found(cupy):
    from cuda.bindings.driver import cuCtxGetCurrent

    frame, out = cupy.zeros((5, 5), "int16"), cupy.empty((5, 5), "float32")

    def contexts():
        before = int(cuCtxGetCurrent()[1])
        sobel(OnlyInterface(frame), out=OnlyInterface(out))
        return before, int(cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as pool:
        for before, after in (contexts(), pool.submit(contexts).result()):
            assert before == after


def test_bad_outs_are_refused(cupy):
    both = cupy.zeros((8, 20), "uint16")
    for out, cause in [
        (both[:, 5:15], "overlaps"),
        (np.zeros((8, 10), "uint16"), "same GPU"),
        (cupy.zeros((8, 9), "uint16"), "shape"),
        (cupy.zeros((8, 10), "int16"), "dtype"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sobel(both[:, :10], out=out)
    assert not sobel(both[:, :10], out=both[:, 10:]).any()


def test_an_engine_opened_on_a_thread_does_not_upset_pycudas_exit():
    program = """
import threading, cupy, pycuda.autoprimaryctx, sobelgl
thread = threading.Thread(target=lambda: print(sobelgl.sobel(cupy.eye(2)).sum()))
thread.start()
thread.join()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "16.0\n", "")


@pytest.mark.parametrize("context", ["autoinit", "autoprimaryctx"])
def test_pycuda_arrays_in_the_programs_context(context):
    program = f"""
import numpy as np, pycuda.{context}, pycuda.gpuarray as gpuarray, sobelgl
edges = sobelgl.sobel(gpuarray.to_gpu(np.array([[0, 0, 9, 9]], "int16")))
print(type(edges).__name__, edges.get().tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "GPUArray [[0.0, 36.0, 36.0, 0.0]]\n"


def test_a_context_that_was_set_after_pycudas_stays_current():
    program = """
import pycuda.autoinit, cupy, sobelgl, types
from cuda.bindings.driver import cuCtxGetCurrent, cuCtxSetCurrent
own = cuCtxGetCurrent()[1]
cupy.cuda.runtime.setDevice(0)
frame, before = cupy.eye(9), int(cuCtxGetCurrent()[1])
other = types.SimpleNamespace(__cuda_array_interface__=frame.__cuda_array_interface__)
results = sobelgl.sobel(frame, smooth="auto"), sobelgl.sobel(other)
print(before != int(own), before == int(cuCtxGetCurrent()[1]))
cuCtxSetCurrent(own)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True True\n"), done.stderr


def test_a_result_is_copied_on_request(cupy):
    host = noise((30, 50))
    edges = sobel(OnlyInterface(cupy.asarray(host)))
    assert_same_bits(np.from_dlpack(edges, device="cpu"), sobel(host))
    copy = cupy.from_dlpack(edges, copy=True)
    assert copy.data.ptr != edges.pointer
    assert_same_bits(copy.get(), sobel(host))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize(
    "options", [{"smooth": 2}, {"nodata": 2**62 + 7}, {"smooth": "auto", "nodata": 0}]
)
def test_a_huge_level_gives_the_hosts_bits_and_a_huge_range_is_refused(cupy, dtype, options):
    host = (noise((2, 40, 150)) % 50).astype(dtype) + np.array(2**62, dtype)
    assert_same_bits(sobel(cupy.asarray(host), **options).get(), sobel(host, **options))
    host[1, 39, 149] = 1
    with pytest.raises(ValueError, match="float64"):
        sobel(cupy.asarray(host), **options)


@pytest.mark.parametrize("smooth", [0, 1])
@pytest.mark.parametrize("view", ["whole", "crop", "every other", "transposed"])
def test_a_nodata_of_few_digits_matches_as_on_the_host(cupy, view, smooth):
    host = (noise((2, 3, 37, 264)) % 50).astype("f4")
    host[host == 7] = np.finfo("f4").min
    options, view = {"nodata": -3.4e38, "smooth": smooth}, VIEWS[view]
    assert_same_bits(sobel(view(cupy.asarray(host)), **options).get(), sobel(view(host), **options))


@pytest.mark.parametrize("options", [{}, {"measure": "canny"}, {"measure": "x", "smooth": 5}])
@pytest.mark.parametrize("scene", ["dim", "flawed", "one object", "stack", "noise"])
def test_the_gpu_chooses_what_the_cpu_does(cupy, torch, scene, options):
    rng = np.random.default_rng(3)
    shape = (5, 403, 511) if scene == "stack" else (301, 333) if scene == "dim" else (1203, 1301)
    light = discs(max(shape))[: shape[-2], : shape[-1]] * (scene != "noise")
    if scene == "one object":
        light[85:] = light[:, 85:] = False
    host = rng.poisson(2000 + (40 if scene == "dim" else 900) * light, shape).astype("int16")
    if scene == "flawed":
        host[::37, ::41], host[:, :300] = 30000, -9999
    wanted = choose(host, **options)
    for array in (
        cupy.asarray(host),
        torch.as_tensor(host).cuda(),
        cupy.asfortranarray(cupy.asarray(host)),
    ):
        assert choose(array, **options) == choose(OnlyInterface(array), **options) == wanted


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_threads_choose_for_frames_and_volumes_at_once(cupy, dtype):
    hosts = [(noise((9, 90, 90), seed=n) % 40 + n * 9 * discs(90)).astype(dtype) for n in range(8)]
    hosts = [each + 2**62 if dtype == "int64" else each for each in hosts]

    def chosen(host, place):
        with cupy.cuda.Stream(non_blocking=True):
            return [choose(place(host), volume=volume) for volume in (False, True)]

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(chosen, hosts, [cupy.asarray] * 8))
    assert got == [chosen(host, np.asarray) for host in hosts]


def test_an_xarrays_channels_are_chosen_for_separately(cupy):
    xarray = pytest.importorskip("xarray")
    host = np.stack([noise((2, 60, 70)) % 50, noise((2, 60, 70)) % 5000], axis=1)
    wanted, got = (
        sobel(xarray.DataArray(each, dims=("t", "band", "y", "x")), threshold="auto").data
        for each in (host, cupy.asarray(host))
    )
    assert_same_bits(cupy.asarray(got).get(), wanted)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("sigma", "nodata"), [(0, None), (0, 7), (1, 7)])
def test_outlines_of_strided_views(cupy, monkeypatch, view, sigma, nodata):
    monkeypatch.setattr("sobelgl.engines.cuda.steps.PASS_PIXELS", 50000)
    stack = noise((2, 3, 70, 150)) % 300
    options = {"measure": "canny", "smooth": sigma, "threshold": (50, 250), "nodata": nodata}
    got = sobel(VIEWS[view](cupy.asarray(stack)), **options)
    assert_same_bits(got.get(), sobel(VIEWS[view](stack), **options))


@pytest.mark.parametrize("view", [name for name in VIEWS if name != "frame"] + ["volume"])
@pytest.mark.parametrize(
    ("sigma", "nodata", "spacing"),
    [(0, None, None), (0, 7, None), (1, 7, (2, 1, 1)), (1, None, (30, 2, 1)), (1, 7, (30, 2, 1))],
)
def test_volumes_of_strided_views(cupy, monkeypatch, view, sigma, nodata, spacing):
    monkeypatch.setattr("sobelgl.engines.cuda.steps.PASS_PIXELS", 20000)
    stack, part = noise((2, 37, 14, 41)) % 300, VIEWS.get(view, lambda a: a[1])
    options = {"volume": True, "smooth": sigma, "spacing": spacing, "nodata": nodata}
    assert_same_bits(
        sobel(part(cupy.asarray(stack)), **options).get(), sobel(part(stack), **options)
    )


@pytest.mark.parametrize("options", [{"measure": "canny"}, {"volume": True, "view": "mask"}])
def test_automatic_outlines_and_volumes_are_the_hosts(cupy, options):
    stack = (
        np.random.default_rng(0).poisson(20 + 50 * discs(100, 50), (9, 100, 100)).astype("uint16")
    )
    assert_same_bits(sobel(cupy.asarray(stack), **options).get(), sobel(stack, **options))


@pytest.mark.parametrize(
    "options",
    [{"measure": "canny", "smooth": 2, "threshold": (2e4, 4e4)}, {"volume": True, "smooth": 1}],
)
def test_filters_of_several_kernels_are_captured_in_a_graph(torch, options):
    first, second = (np.float32(noise((5, 200, 300), seed=seed)) for seed in (0, 1))
    source, graph = torch.asarray(first, device="cuda"), torch.cuda.CUDAGraph()
    sobel(source, **options)  # compiles
    with torch.cuda.graph(graph):
        result = sobel(source, **options)
    source.copy_(torch.asarray(second))
    graph.replay()
    assert_same_bits(result.cpu().numpy(), sobel(second, **options))


@pytest.mark.parametrize(
    ("view", "options"),
    [
        ("whole", {"measure": "canny", "smooth": 2, "threshold": (60, 120)}),
        ("whole", {"volume": True, "smooth": 1}),
        ("flipped", {"smooth": 1}),
    ],
)
def test_a_cupy_graph_leaves_the_programs_later_arrays_alone(cupy, view, options):
    """The pool is never emptied here: a graph that wrote to its old memory would then fault."""
    first, second = (np.float32(noise((1, 5, 200, 300), seed=seed)) for seed in (0, 1))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        source = cupy.asarray(first)
        out = sobel(VIEWS[view](source), **options)
        stream.begin_capture()
        sobel(VIEWS[view](source), out=out, **options)
        graph = stream.end_capture()
        later = [cupy.full(size, 7, "f4") for size in (420_000, 300_000, 60_000) * 4]
        source.set(second)
        for _ in range(2):
            graph.launch(stream)
        assert all((each == 7).all() for each in later)
        assert_same_bits(out.get(), sobel(VIEWS[view](second), **options))


@pytest.mark.parametrize("kind", ["interface", "dlpack", "jax", "int64"])
def test_calls_that_wait_do_not_break_another_threads_capture(cupy, monkeypatch, kind):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    host, total = noise((300, 500), "int32") >> 8, cupy.zeros(9)
    wrap = {"interface": OnlyInterface, "dlpack": OnlyDLPack, "int64": lambda a: a.astype("i8")}
    frame = wrap.get(kind, lambda a: pytest.importorskip("jax").numpy.asarray(a.get()))(
        cupy.asarray(host)
    )

    def calls():
        cupy.cuda.Device().use()
        return [sobel(frame, smooth=1).shape for _ in range(3)]

    total += 1
    with ThreadPoolExecutor(1) as pool:
        pool.submit(calls).result()  # so that CuPy's pool need not grow
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            total += 1
            failure = pool.submit(calls).exception()
            stream.end_capture().launch(stream)
            assert (failure, total.get()[0]) == (None, 2)


def test_a_dropped_result_is_not_reused_while_another_stream_reads_it(cupy):
    first, second = (noise((300, 500), seed=seed) for seed in (0, 1))
    frames = [OnlyInterface(cupy.asarray(each)) for each in (first, second)]
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() { auto t = clock64(); while (clock64() - t < 4e8); }',
        "spin",
    )
    spin.compile()
    edges, copy = cupy.asarray(sobel(frames[0])), cupy.empty(first.shape, "f4")
    pointer = edges.data.ptr
    with cupy.cuda.Stream(non_blocking=True) as stream:
        spin((1,), (1,), ())
        copy.data.copy_from_device_async(edges.data, edges.nbytes, stream)
    del edges
    assert sobel(frames[1]).pointer == pointer
    stream.synchronize()
    assert_same_bits(copy.get(), sobel(first))


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("sigma", [6, 8.3])
def test_wide_smoothing_of_volumes_with_holes(cupy, dtype, sigma):
    host, options = (noise((90, 21, 70)) % 999).astype(dtype), {"volume": True, "smooth": sigma}
    for nodata in (None, 7):
        got = sobel(cupy.asarray(host), nodata=nodata, **options)
        assert_same_bits(got.get(), sobel(host, nodata=nodata, **options))


def test_the_widest_smoothing_of_float64_needs_no_more_stack():
    """The driver would keep a larger stack for every thread that could be resident."""
    program = """
import cupy, numpy as np, sobelgl
host = np.random.default_rng(0).random((8, 16, 16))
host[3, 4, 5] = np.nan
stack = lambda: cupy.cuda.runtime.deviceGetLimit(cupy.cuda.runtime.cudaLimitStackSize)
volume, before, options = cupy.asarray(host), stack(), {"volume": True, "smooth": 16}
edges = sobelgl.sobel(volume, **options).get()
print(stack() == before, np.array_equal(edges, sobelgl.sobel(host, **options), equal_nan=True))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True True\n"), done.stderr


@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((70000, 5, 7), lambda a: a[:, :, ::-1]),
        ((600, 28, 28), lambda a: a[:, :, ::-1]),
        ((600, 28, 28), lambda a: a[:, ::-1]),
        ((9, 33, 600), lambda a: a.transpose(2, 0, 1)),
        ((40, 30, 9, 130), lambda a: a[:, 1:]),
        ((40, 30, 9, 65), lambda a: a[..., ::-1]),
        ((7, 6, 5, 4, 9, 2), lambda a: a.transpose(3, 1, 2, 0, 4, 5)[::2]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"smooth": 1, "nodata": 7}], ids=str)
def test_stacks_of_small_frames_take_few_launches(cupy, monkeypatch, shape, view, options):
    launches, launch = [], Launch.__call__
    monkeypatch.setattr(Launch, "__call__", lambda *a, **k: launches.append(launch(*a, **k)))
    host, canvas = noise(shape, "int16"), cupy.zeros(shape, "f4")
    wanted = sobel(view(host), **options)
    assert_same_bits(sobel(view(cupy.asarray(host)), **options).get(), wanted)
    assert_same_bits(sobel(view(cupy.asarray(host)), out=view(canvas), **options).get(), wanted)
    assert len(launches) <= 7


def test_large_frames_of_an_uneven_stack_are_not_copied(cupy):
    stack = cupy.tile(cupy.asarray(noise((2, 3, 64, 2048))), (32, 1))[:, 1:]
    out, pool = cupy.empty(stack.shape, "f4"), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        sobel(stack, out=out)
    assert pool.total_bytes() == 0
    assert_same_bits(out.get(), sobel(stack.get()))
