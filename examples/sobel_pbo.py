"""16-bit Sobel edges, written by a CUDA kernel straight into an OpenGL pixel buffer.

    python examples/sobel_pbo.py [IMAGE]        + and - set the strength, Escape quits

It needs nothing of sobelgl: copy it, and put your own kernel in.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import glfw
import imageio.v3 as iio
import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver as cu  # for the interop calls, which PyCUDA's builds leave out
from cuda.bindings import nvrtc
from OpenGL import GL
from OpenGL.GL.shaders import compileProgram, compileShader

KERNEL = b"""
extern "C" __global__ void sobel(const short* image, unsigned short* edges,
                                 int width, int height, float strength) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  auto at = [=](int dx, int dy) -> int {  // sums of 16-bit pixels need more than 16 bits
    return image[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
  };
  int gx = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  int gy = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  edges[y * width + x] = fminf((abs(gx) + abs(gy)) * strength, 65535);
}"""
VERTEX = """#version 330 core
out vec2 place;  // one triangle covers the window, with the image's first row on top
void main() {
  place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2;
  gl_Position = vec4(2 * place.x - 1, 1 - 2 * place.y, 0, 1);
}"""
FRAGMENT = """#version 330 core
in vec2 place;
out vec4 colour;
uniform sampler2D edges;
void main() { colour = vec4(texture(edges, place).rrr, 1); }"""
UNPACK, TEXTURE = GL.GL_PIXEL_UNPACK_BUFFER, GL.GL_TEXTURE_2D


def check(call: Any, *arguments: Any) -> Any:
    """Make a call, and raise if it fails. The bindings themselves only return a status."""
    status, *results = call(*arguments)
    if status:
        raise RuntimeError(f"{call.__name__} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def load(path: Path) -> np.ndarray:
    """Read a grey 16-bit image as signed samples."""
    image = iio.imread(path)
    if image.ndim != 2 or image.dtype.name not in ("int16", "uint16"):
        sys.exit(f"{path}: this demo takes one grey frame of 16 bits; sobelgl itself takes others")
    # Unsigned pixels are moved into the range of `short`, which changes no difference.
    return (image.astype(int) - 32768 * (image.dtype.kind == "u")).astype(np.int16, order="C")


def compile_kernel(device: cuda.Device) -> cuda.Function:
    """Compile the kernel for this device with NVRTC."""
    program = check(nvrtc.nvrtcCreateProgram, KERNEL, b"sobel.cu", 0, [], [])
    (failed,) = nvrtc.nvrtcCompileProgram(
        program, 1, [b"-arch=sm_%d%d" % device.compute_capability()]
    )
    if failed:
        log = bytes(check(nvrtc.nvrtcGetProgramLogSize, program))
        check(nvrtc.nvrtcGetProgramLog, program, log)
        sys.exit(log.decode())
    code = bytes(check(nvrtc.nvrtcGetCUBINSize, program))
    check(nvrtc.nvrtcGetCUBIN, program, code)
    check(nvrtc.nvrtcDestroyProgram, program)
    return cuda.module_from_buffer(code).get_function("sobel")


def open_window(width: int, height: int) -> Any:
    """Open a window with its OpenGL context current, and a texture ready to be drawn."""
    glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
    glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
    glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
    zoom = min(1, 1600 / width, 900 / height)
    size = max(1, round(zoom * width)), max(1, round(zoom * height))
    window = glfw.create_window(*size, "Sobel", None, None)
    glfw.make_context_current(window)
    glfw.swap_interval(1)
    GL.glBindVertexArray(GL.glGenVertexArrays(1))
    stages = (VERTEX, GL.GL_VERTEX_SHADER), (FRAGMENT, GL.GL_FRAGMENT_SHADER)
    GL.glUseProgram(compileProgram(*(compileShader(*stage) for stage in stages)))
    GL.glBindTexture(TEXTURE, GL.glGenTextures(1))
    GL.glTexImage2D(TEXTURE, 0, GL.GL_R16, width, height, 0, GL.GL_RED, GL.GL_UNSIGNED_SHORT, None)
    GL.glTexParameteri(TEXTURE, GL.GL_TEXTURE_MIN_FILTER, GL.GL_LINEAR)  # the default needs mipmaps
    for axis in GL.GL_TEXTURE_WRAP_S, GL.GL_TEXTURE_WRAP_T:  # or opposite borders blend
        GL.glTexParameteri(TEXTURE, axis, GL.GL_CLAMP_TO_EDGE)
    GL.glPixelStorei(GL.GL_UNPACK_ALIGNMENT, 2)  # the default of 4 shears an odd width
    return window


def main(image: np.ndarray, teardown: ExitStack) -> None:
    """Run the demo. `teardown` undoes each step in reverse order, after an error too."""
    (height, width), strength = image.shape, 1.0
    glfw.ERROR_REPORTING = "raise"  # by default it only warns
    glfw.init()
    teardown.callback(glfw.terminate)
    window = open_window(width, height)

    # CUDA must be on the GPU that draws this window. This fails if that is not NVIDIA's.
    cuda.init()
    _, devices = check(cu.cuGLGetDevices, 1, cu.CUGLDeviceList.CU_GL_DEVICE_LIST_ALL)
    device = cuda.Device(int(devices[0]))
    device.retain_primary_context().push()
    teardown.callback(cuda.Context.pop)
    sobel, source = compile_kernel(device), cuda.to_device(image)
    teardown.callback(source.free)

    # Give the buffer its storage first, and register it once. To resize it, unregister it first.
    buffer = int(GL.glGenBuffers(1))
    teardown.callback(GL.glDeleteBuffers, 1, [buffer])
    GL.glBindBuffer(UNPACK, buffer)
    GL.glBufferData(UNPACK, image.nbytes, None, GL.GL_STREAM_DRAW)
    flags = cu.CUgraphicsRegisterFlags.CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD  # write every pixel
    resource = check(cu.cuGraphicsGLRegisterBuffer, buffer, flags)
    teardown.callback(check, cu.cuGraphicsUnregisterResource, resource)

    def typed(_: Any, character: int) -> None:  # characters, since layouts move the + and - keys
        nonlocal strength
        strength *= 2 ** {"+": 0.25, "=": 0.25, "-": -0.25}.get(chr(character), 0)
        glfw.set_window_title(window, f"Sobel - strength {strength:.3g}")

    glfw.set_char_callback(window, typed)
    glfw.set_input_mode(window, glfw.STICKY_KEYS, True)  # or a quick Escape could be missed
    size, grid = (np.int32(width), np.int32(height)), (-(-width // 32), -(-height // 8))

    # Escape only ends the loop: freeing things in a key's handler is how programs crash on exit.
    while not (glfw.window_should_close(window) or glfw.get_key(window, glfw.KEY_ESCAPE)):
        check(cu.cuGraphicsMapResources, 1, resource, 0)  # OpenGL must now leave the buffer alone
        try:
            # Ask on every frame: the pointer can change, and is void after the unmap.
            pointer, mapped = check(cu.cuGraphicsResourceGetMappedPointer, resource)
            if mapped < image.nbytes:
                raise RuntimeError("the buffer was resized while it was registered")
            edges = np.uint64(int(pointer))
            sobel(source, edges, *size, np.float32(strength), block=(32, 8, 1), grid=grid)
            check(cu.cuStreamSynchronize, 0)  # a fault shows here, before OpenGL depends on it
        finally:
            check(cu.cuGraphicsUnmapResources, 1, resource, 0)  # or the next map fails

        # With a buffer bound, the last argument is an offset into it. PyOpenGL's zero is None.
        GL.glTexSubImage2D(TEXTURE, 0, 0, 0, width, height, GL.GL_RED, GL.GL_UNSIGNED_SHORT, None)
        GL.glViewport(0, 0, *glfw.get_framebuffer_size(window))
        GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)
        glfw.swap_buffers(window)
        glfw.poll_events()


if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "assets/diatoms.png"
    with ExitStack() as stack:
        main(load(path), stack)
