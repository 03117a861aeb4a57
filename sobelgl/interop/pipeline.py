"""The frame function that the window and `--headless` share: engine, pixel buffer, texture."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from OpenGL import GL

from sobelgl.core.errors import Cleanup, CudaError
from sobelgl.engines.frame import Engine, Frame, Output
from sobelgl.filter.passes import Passes, Region
from sobelgl.gl.unpack_buffer import TYPES, UnpackBuffer, largest_side
from sobelgl.interop.pixel_buffer import Mapping, PixelBuffer


class Pipeline:
    """Needs its OpenGL context current throughout. Close it before the engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._cleanup = engine, Cleanup()
        self._buffers: dict[str, PixelBuffer | UnpackBuffer] = {}  # one for each type
        self._failure: CudaError | None = None
        self.largest = largest_side()
        self._last = first = self._buffer("uint16")
        self.transfer = first.transfer if isinstance(first, PixelBuffer) else "copy"

    def close(self) -> None:
        """Release the buffers."""
        self._cleanup.close()

    def render(self, layers: Sequence[tuple[Frame, Passes]], region: Region) -> int:
        """Fill a texture with the region once for each layer, one below another, and return it."""
        self._check()
        rows, columns = region.shape
        try:
            self._last = buffer = self._buffer(layers[0][1][-1].dtype)
            size = rows * columns * buffer.dtype.itemsize
            if buffer.shape != (len(layers) * rows, columns):
                buffer.resize((len(layers) * rows, columns))
            with self._map(buffer) as pixels:
                for index, (frame, passes) in enumerate(layers):
                    frame.render(passes, region, Output(pixels.pointer + index * size, size))
        except CudaError as error:
            self._failure = error
            raise
        return buffer.upload()

    def finish(self) -> None:
        """Wait until everything queued has been drawn."""
        self._check()
        GL.glFinish()

    def read(self) -> np.ndarray:
        """Return the last texture's pixels, as OpenGL has them."""
        self._check()
        pixels = np.empty(self._last.shape, self._last.dtype)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._last.texture)
        GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
        GL.glGetTexImage(GL.GL_TEXTURE_2D, 0, GL.GL_RED, TYPES[pixels.dtype.name][0], pixels)
        return pixels

    def _buffer(self, dtype: str) -> PixelBuffer | UnpackBuffer:
        if dtype not in self._buffers:
            on_gpu = self.engine.device is not None
            with self.engine.context:
                self._buffers[dtype] = PixelBuffer((1, 1), dtype) if on_gpu else UnpackBuffer(dtype)
            self._cleanup.defer(self._buffers[dtype].close)
        return self._buffers[dtype]

    def _map(self, buffer: PixelBuffer | UnpackBuffer) -> AbstractContextManager[Mapping | Output]:
        if isinstance(buffer, PixelBuffer):
            return buffer.map(self.engine.stream)
        return buffer.on_host()

    def _check(self) -> None:
        """Raise CUDA's earlier failure again, since OpenGL could wait for it for ever."""
        if self._failure:
            raise self._failure
