"""`examples/sobel_pbo.py`, the program that people copy."""

import ast
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, edges, noise

DEMO = Path(__file__).parents[2] / "examples/sobel_pbo.py"

# Runs the demo as it is, and keeps its texture at each swap.
WATCHED = f"""
import runpy, sys, glfw, numpy as np
from OpenGL import GL
pixels, swap = np.empty(eval(sys.argv.pop()), "u2"), glfw.swap_buffers
def watch(window):
    GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
    GL.glGetTexImage(GL.GL_TEXTURE_2D, 0, GL.GL_RED, GL.GL_UNSIGNED_SHORT, pixels)
    swap(window)
glfw.swap_buffers = watch
runpy.run_path({str(DEMO)!r}, run_name="__main__")
np.save("texture.npy", pixels)
"""

# Runs the demo as it is for three frames, on the strict fake driver.
FAKED = f"""
import runpy, sys, types, cuda.bindings, glfw, pytest
sys.path.insert(0, {str(DEMO.parents[1] / "tests")!r})
from OpenGL import GL
from fake_cuda import FakeCuda
fake = FakeCuda(pytest.MonkeyPatch())
def launch(source, edges, *_, **__):
    fake.calls.append("launch")
    fake.require(int(edges) in dict(fake.mapped.values()), "wrote unmapped")
    fake.unfinished = True
module = types.SimpleNamespace(get_function=lambda _: launch)
vars(fake.pycuda).update(
    init=list, Function=object, module_from_buffer=lambda _: module,
    to_device=lambda image: fake.pycuda.mem_alloc(image.nbytes),
)
sys.modules["pycuda"], sys.modules["pycuda.driver"] = types.ModuleType("pycuda"), fake.pycuda
cuda.bindings.driver = fake.bindings
GL.glTexSubImage2D = fake.watched("glTexSubImage2D", GL.glTexSubImage2D)
wraps = set()
def swap(window):
    for axis in GL.GL_TEXTURE_WRAP_S, GL.GL_TEXTURE_WRAP_T:
        wraps.add(int(GL.glGetTexParameteriv(GL.GL_TEXTURE_2D, axis)))
    glfw.set_window_should_close(window, fake.calls.count("launch") == 3)
glfw.swap_buffers = swap
runpy.run_path({str(DEMO)!r}, run_name="__main__")
print(fake.faults, fake.stack, fake.registered, fake.memory, wraps == {{GL.GL_CLAMP_TO_EDGE}})
print(*fake.calls[fake.calls.index("cuGraphicsGLRegisterBuffer"):])
"""


@needs.screen
@needs.bindings
@pytest.mark.parametrize("shape", [(30, 41), (1, 4000)])
def test_each_frame_is_map_launch_unmap_upload_and_it_ends_clean(start, tmp_path, shape):
    tifffile.imwrite(tmp_path / "frame.tif", noise(shape))
    app = start("-c", FAKED, "frame.tif")
    assert app.finish() == (0, "")
    verdict, calls = app.stdout.replace("cuGraphics", "").splitlines()
    frame = "MapResources ResourceGetMappedPointer launch cuStreamSynchronize UnmapResources"
    frames = f"{frame} glTexSubImage2D " * 3
    assert verdict == "[] [] {} {} True"
    assert calls == f"GLRegisterBuffer {frames}UnregisterResource glDeleteBuffers free"


def test_it_is_short_and_stands_alone():
    text = DEMO.read_text()
    imports = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Import | ast.ImportFrom)]
    names = {(getattr(n, "module", None) or n.names[0].name).split(".")[0] for n in imports}
    assert names - sys.stdlib_module_names == {
        "pycuda",
        "cuda",
        "OpenGL",
        "glfw",
        "numpy",
        "imageio",
    }
    assert text.count("\n") <= 170


@needs.gpu
@needs.screen
@pytest.mark.parametrize(("shape", "dtype"), [((240, 320), "uint16"), ((201, 333), "int16")])
def test_its_pixels_are_the_references(start, tmp_path, shape, dtype):
    frame = noise(shape, dtype)
    tifffile.imwrite(tmp_path / "frame.tif", frame)
    app = start("-c", WATCHED, "frame.tif", shape).attach("^Sobel$")
    app.shows(edges(frame, dtype="uint16"), at=(0, 0))
    app.keys("plus", *["minus"] * 13)
    wanted = edges(frame, 0.125, dtype="uint16")
    app.shows(wanted, at=(0, 0))
    app.keys("Escape")
    assert app.finish() == (0, "")
    assert_same_bits(np.load(tmp_path / "texture.npy"), wanted)


@needs.gpu
@needs.screen
def test_it_opens_the_bundled_sample(start):
    app = start(DEMO).attach("^Sobel$")
    app.looks(lambda pixels: pixels[:500, :500].std() > 5)
    app.keys("Escape")
    assert app.finish() == (0, "")
