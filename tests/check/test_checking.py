"""`--headless`, `--doctor`, and the command on machines that lack things."""

import ctypes
import json
import os
import subprocess
import sys

import imagecodecs
import needs
import numpy as np
import pytest
import tifffile
from frames import edges, noise

from sobelgl.core.resources import ASSETS
from sobelgl.filter.passes import KERNELS

STACK = noise((3, 41, 33), "int16") >> 3


@pytest.fixture
def check(command, backend):
    def run(*arguments):
        status, stdout, _ = command(*arguments, "--json", "--backend", backend)
        return status, json.loads(stdout, parse_constant=pytest.fail)

    np.save("stack.npy", STACK)
    return run


@needs.egl
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["diatoms.png", "phantom.tif"])
def test_the_samples_match_scipys_results(check, backend, name, kernel):
    expected = ASSETS / f"{name[:-4]}_edges.png"
    status, report = check(ASSETS / name, "--reference", expected, "--kernel", kernel)
    assert (status, report["match"], report["mismatched"], report["max_error"]) == (0, True, 0, 0)
    assert report["backend"] == backend
    assert report["transfer"] == ("interop" if backend == "cuda" else "copy")


@needs.egl
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (3, 40001), (40001, 5)])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_odd_widths_do_not_shear_and_no_size_is_too_large(check, shape, dtype):
    np.save("a.npy", noise(shape, dtype, seed=1))
    status, report = check("a.npy", "--strength", 0.1, "--dtype", dtype)
    assert (status, report["pixels"]) == (0, shape[0] * shape[1])


def test_one_wrong_pixel_is_counted_placed_and_drawn(check, command):
    wrong = edges(STACK, dtype="uint16")
    wrong[2, 40, 7] += 3
    tifffile.imwrite("wrong.tif", wrong, photometric="minisblack")
    status, report = check("stack.npy", "--reference", "wrong.tif", "--diff", "diff.tif")
    assert (status, report["match"], report["mismatched"], report["max_error"]) == (1, False, 1, 3)
    assert [report["first"][key] for key in ("frame", "x", "y")] == [3, 7, 40]
    np.testing.assert_array_equal(tifffile.imread("diff.tif"), wrong - edges(STACK, dtype="uint16"))
    assert check("stack.npy", "--reference", "wrong.tif", "--tolerance", 2.9)[0] == 1
    assert check("stack.npy", "--reference", "wrong.tif", "--tolerance", 3)[0] == 0
    assert "frame 3, x=7 y=40" in command("stack.npy", "--reference", "wrong.tif")[1]


def test_a_float_reference_is_compared_unclipped_and_nan_counts(check):
    wanted = edges(STACK, 99, "x")
    np.save("x.npy", wanted)
    arguments = "stack.npy", "--reference", "x.npy", "--strength", 99, "--measure", "x"
    assert check(*arguments)[0] == 0
    wanted[0, 0, 0] = np.nan
    np.save("x.npy", wanted)
    status, report = check(*arguments, "--tolerance", 1e30)
    assert (status, report["mismatched"], report["first"]["wanted"]) == (1, 1, None)


def test_a_faulty_engine_is_caught(command, monkeypatch):
    from sobelgl.engines.frame import CpuEngine

    def wrong(self, frame, one, region, pointer):
        right(self, frame, one, region, pointer)
        ctypes.c_uint16.from_address(pointer).value ^= 1

    right = CpuEngine.run
    monkeypatch.setattr(CpuEngine, "run", wrong)
    status, stdout, _ = command("--headless", "--backend", "cpu")
    assert (status, stdout[:13]) == (1, "differs: 1 of")


def test_a_reference_of_another_shape_or_a_diff_over_it_is_refused(command, tmp_path):
    np.save("stack.npy", STACK)
    (tmp_path / "one.png").write_bytes(imagecodecs.png_encode(noise((41, 33))))
    status, _, stderr = command("stack.npy", "--reference", "one.png")
    assert (status, "one.png" in stderr, "shape" in stderr) == (2, True, True)
    np.save("same.npy", STACK)
    status, _, stderr = command(
        "stack.npy", "--reference", "same.npy", "--diff", "same.npy", "--overwrite"
    )
    assert (status, "an input" in stderr) == (2, True)


def without(missing, *arguments, driver=False):
    """Runs the command where these modules cannot be imported, and there is no display."""
    program = f"""
import sys
sys.modules.update(dict.fromkeys({missing!r}))
import sobelgl.engines.cuda.driver
sobelgl.engines.cuda.driver.driver_installed = lambda: {driver}
from sobelgl.cli.main import main
sys.exit(main())"""
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_without_opengl_the_engine_is_checked_alone():
    done = without(["OpenGL"], "--json")
    assert (done.returncode, json.loads(done.stdout)["transfer"]) == (0, "none")
    assert "checked alone" in done.stderr


@needs.egl
def test_a_driver_without_the_extra_gets_one_line():
    done = without(["pycuda"], "--headless", driver=True)
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert '".[cuda]"' in done.stderr


def test_backend_cuda_never_falls_back():
    done = without(["pycuda"], "--headless", "--backend", "cuda")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("driver", [False, True])
def test_doctor_on_a_machine_with_nothing(driver):
    done = without(["OpenGL", "glfw", "pycuda", "cuda"], "--doctor", driver=driver)
    assert (done.returncode, done.stderr) == (0, "")
    words = " ".join(done.stdout.split())
    assert "a test frame is right (backend cpu, transfer none)" in words
    assert ("apt install libegl1" in words) == needs.LINUX
    assert ('".[cuda]"' if driver else "install its driver") in words


@needs.gpu
@needs.screen
@pytest.mark.parametrize(("vendor", "verdict"), [("nvidia", "interop"), ("mesa", "hybrid laptop")])
def test_doctor_says_where_opengl_is(start, vendor, verdict):
    app = start("-m", "sobelgl", "--doctor", __GLX_VENDOR_LIBRARY_NAME=vendor)
    assert app.finish() == (0, "")
    assert verdict in " ".join(app.stdout.split())


@needs.gpu
def test_there_is_no_device_99(command):
    status, _, stderr = command("--headless", "--device", 99)
    assert (status, "no CUDA device 99" in stderr) == (2, True)
