"""`sobel()` on the host."""

import doctest
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frames import assert_same_bits, edges, noise

from sobelgl import SobelError, arrays, sobel

STACK = noise((2, 3, 20, 31), "int16")


def test_the_docstring_is_true():
    assert doctest.testmod(arrays) == (0, 2)


def test_importing_loads_no_opengl_cuda_or_llvm():
    program = (
        "import sys, sobelgl; sobelgl.sobel, sobelgl.Viewer;"
        "print({'OpenGL', 'glfw', 'pycuda', 'cuda.bindings', 'llvmlite'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    "view", [np.s_[:], np.s_[1, 2], np.s_[:, ::2, 3:, ::-3], np.s_[..., :1, :], np.s_[..., :2]]
)
def test_stacks_and_views(view):
    assert_same_bits(sobel(STACK[view], 0.1, "l2"), edges(STACK[view], 0.1, "l2"))
    canvas, wanted = np.zeros(STACK.shape, "uint16"), np.zeros(STACK.shape, "uint16")
    out, wanted[view] = canvas[view], edges(STACK[view], 0.1, dtype="uint16")
    assert sobel(STACK[view], 0.1, out=out) is out
    assert_same_bits(canvas, wanted)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "f2", "i4", "u8", ">f4", "f8"])
def test_values_are_kept_not_widened(dtype):
    frames = (STACK % 100).astype(dtype)
    frames.flags.writeable = False
    assert_same_bits(sobel(frames), edges(frames.astype(np.float32)))


def test_levels_cost_no_digits():
    levels = np.array([1e12, -3e9, 0])[:, None, None]
    assert_same_bits(sobel(STACK[0] + levels), edges(STACK[0]))


def test_masked_samples_are_missing():
    mask = STACK > 30000
    masked = np.ma.array(STACK, mask=mask)
    for array in masked, list(masked):
        assert_same_bits(sobel(array), edges(np.where(mask, np.nan, STACK)))


def test_lists_and_empty_stacks():
    assert sobel([[0, 0, 1]]).tolist() == [[0, 4, 4]]
    assert sobel(np.empty((0, 5, 5))).shape == (0, 5, 5)


SHARED = np.zeros((8, 20), "uint16")


@pytest.mark.parametrize(
    ("array", "options", "remedy"),
    [
        (np.zeros((8, 8, 3)), {}, "moveaxis"),
        (np.zeros(8), {}, "two axes"),
        (np.zeros((8, 8), complex), {}, "complex"),
        (SHARED, {"out": SHARED}, "separate"),
        (SHARED[:, :10], {"out": SHARED[:, 9:19]}, "separate"),
        (SHARED, {"out": np.zeros((8, 19), "f4")}, "shape"),
        (SHARED, {"out": np.zeros((8, 20), "f8")}, "uint16, float32"),
        (SHARED, {"out": np.zeros((8, 20), "f4"), "dtype": "uint16"}, "only one"),
        (SHARED, {"out": np.broadcast_to(np.float32(0), (8, 20))}, "writeable"),
        (SHARED, {"dtype": "nonsense"}, "uint16, float32"),
        (SHARED, {"measure": "l3"}, "l1, l2"),
        (SHARED, {"strength": float("nan")}, "finite"),
        (SHARED, {"strength": -1}, "0 or more"),
        (SHARED, {"strength": None}, "number"),
        (SHARED, {"strength": [1, 2]}, "number"),
        (SHARED, {"measure": ["x"]}, "l1, l2"),
        (SHARED, {"dtype": [1]}, "uint16, float32"),
        (SHARED, {"out": "edges"}, "writeable"),
        (SHARED, {"smooth": -1}, "0 to 16"),
        (SHARED, {"smooth": 16.1}, "0 to 16"),
        (SHARED, {"smooth": float("nan")}, "0 to 16"),
        (SHARED, {"threshold": "high"}, "number"),
        (SHARED, {"nodata": "none"}, "number"),
        (SHARED, {"view": "overlay"}, "edges, mask"),
        (SHARED, {"view": "mask", "dtype": "float32"}, "uint8"),
        ([[1, 2], [3]], {}, "not an array"),
        (None, {}, "object"),
    ],
)
def test_refusals_give_the_remedy(array, options, remedy):
    with pytest.raises(ValueError, match=remedy) as raised:
        sobel(array, **options)
    assert isinstance(raised.value, SobelError)


LARGE = noise((1500, 1501))


def test_several_threads():
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: sobel(LARGE, 2.0**-n), range(12)))
    for n, result in enumerate(results):
        assert_same_bits(result * 2**n, results[0])
    assert_same_bits(results[0], edges(LARGE))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    wanted = sobel(LARGE)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits(pool.apply_async(sobel, [LARGE]).get(60), wanted)


def test_one_channel_last_is_one_grey_image():
    assert_same_bits(sobel(STACK[..., None]), edges(STACK)[..., None])
    out = np.empty((*STACK.shape, 1), "f4")
    assert sobel(STACK[..., None], out=out) is out
    assert_same_bits(out[..., 0], edges(STACK))


def test_smoothing_threshold_mask_and_nodata():
    frames = STACK % 50
    holed = np.where(frames == 7, np.float32("nan"), frames)
    assert_same_bits(sobel(frames, smooth=1, nodata=7), edges(holed, smooth=1))
    assert_same_bits(sobel(frames, 2, threshold=90), edges(frames, 2, threshold=90))
    assert_same_bits(
        sobel(frames, view="mask", threshold=90), 255 * (edges(frames) >= 90).astype("u1")
    )
    for absent in 0.5, 1e9, np.nan:
        assert_same_bits(sobel(frames, nodata=absent), edges(frames))


def test_auto_finds_an_outline_in_noise():
    frame = np.random.default_rng(0).poisson(np.where(np.arange(200) < 100, 20, 30), (200, 200))
    mask = sobel(frame, smooth="auto", view="mask")
    assert mask[:, 99:101].mean() > 240
    assert mask[:, :80].mean() < 3


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_huge_level_keeps_its_edges_when_smoothed_or_masked(dtype):
    small = STACK[0, 0] % 1000
    frame = small.astype(dtype) + np.array(2**62, dtype)
    np.testing.assert_allclose(sobel(frame, smooth=2), edges(small, smooth=2), atol=0.01)
    frame[3, 3] = 0
    assert_same_bits(sobel(frame, nodata=0), edges(np.where(frame == 0, np.nan, small)))
    frame[4, 4] = 1
    with pytest.raises(ValueError, match="float64"):
        sobel(frame, nodata=0)


@pytest.mark.parametrize("limit", ["1", "1,4"])
def test_omp_num_threads_limits_the_threads(limit):
    program = (
        "import numpy, psutil, sobelgl; before = psutil.Process().num_threads();"
        "sobelgl.sobel(numpy.ones((2000, 2000))); print(psutil.Process().num_threads() - before)"
    )
    environment = {**os.environ, "OMP_NUM_THREADS": limit}
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == 0
