"""Your own PyCUDA kernel, writing straight into an OpenGL buffer in your own window.

python examples/pixel_buffer.py [FRAMES]
"""

import sys
from itertools import count, islice

import glfw
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
import pycuda.driver as cuda
from cuda.bindings import nvrtc
from OpenGL import GL

from sobelgl import PixelBuffer

WIDTH, HEIGHT = 800, 600
KERNEL = b"""
extern "C" __global__ void ripples(uchar4* pixels, int width, float time) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
  float wave = 0.5f + 0.5f * cosf(hypotf(x - 400, y - 300) / 8 - time);
  pixels[y * width + x] = make_uchar4(255 * wave, 100, 255 * (1 - wave), 255);
}"""

_, program = nvrtc.nvrtcCreateProgram(KERNEL, b"ripples.cu", 0, [], [])
architecture = b"-arch=sm_%d%d" % cuda.Context.get_device().compute_capability()
if nvrtc.nvrtcCompileProgram(program, 1, [architecture])[0]:
    sys.exit("the kernel did not compile; sobel_pbo.py shows how to print the log")
code = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
nvrtc.nvrtcGetCUBIN(program, code)
ripples = cuda.module_from_buffer(code).get_function("ripples")

glfw.init()
window = glfw.create_window(WIDTH, HEIGHT, "ripples", None, None)
glfw.make_context_current(window)

with PixelBuffer((HEIGHT, WIDTH, 4), np.uint8) as buffer:  # registers once
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, GL.glGenFramebuffers(1))
    for frame in islice(count(), int(sys.argv[1]) if sys.argv[1:] else None):
        with buffer.map() as pixels:  # unmaps when the block ends, however it ends
            arguments = pixels, np.int32(WIDTH), np.float32(frame / 10)
            ripples(*arguments, block=(160, 1, 1), grid=(WIDTH // 160, HEIGHT))
        texture = buffer.upload()

        GL.glFramebufferTexture(GL.GL_READ_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, texture, 0)
        whole, screen = (0, 0, WIDTH, HEIGHT), (0, 0, *glfw.get_framebuffer_size(window))
        GL.glBlitFramebuffer(*whole, *screen, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST)
        glfw.swap_buffers(window)
        glfw.poll_events()
        if glfw.window_should_close(window) or glfw.get_key(window, glfw.KEY_ESCAPE):
            break

glfw.terminate()  # only after the buffer has gone
