"""The OpenGL half of a pixel buffer: its storage, the upload to a texture, and the host's map."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np
from numpy.typing import DTypeLike
from OpenGL import GL, platform
from OpenGL.raw.GL.VERSION import GL_1_1 as unwrapped  # takes a sixth off each frame's time

from sobelgl.core.errors import InputError, LifecycleError, OpenGLError
from sobelgl.engines.frame import Output

# For each sample type: OpenGL's name for it, and the end of its texture format's name.
TYPES = {
    "uint8": (GL.GL_UNSIGNED_BYTE, "8"),
    "uint16": (GL.GL_UNSIGNED_SHORT, "16"),
    "int16": (GL.GL_SHORT, "16_SNORM"),
    "float16": (GL.GL_HALF_FLOAT, "16F"),
    "float32": (GL.GL_FLOAT, "32F"),
}
CHANNELS = {
    1: ("R", GL.GL_RED),
    2: ("RG", GL.GL_RG),
    3: ("RGB", GL.GL_RGB),
    4: ("RGBA", GL.GL_RGBA),
}
# Rows with no gaps between them. The default alignment of 4 shears an odd width of 16-bit pixels.
DENSE_ROWS = {
    GL.GL_UNPACK_ALIGNMENT: 1,
    GL.GL_UNPACK_ROW_LENGTH: 0,
    GL.GL_UNPACK_SKIP_ROWS: 0,
    GL.GL_UNPACK_SKIP_PIXELS: 0,
}
TARGET = GL.GL_PIXEL_UNPACK_BUFFER


class UnpackBuffer:
    """A pixel unpack buffer in the current OpenGL context, and the texture that it fills.

    It has no storage until it is given a shape.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        if str(self.dtype) not in TYPES:
            raise InputError(f"a pixel buffer holds {', '.join(TYPES)}, not {self.dtype}")
        self._type = TYPES[str(self.dtype)]
        self._gl_context = platform.GetCurrentContext()
        if not self._gl_context:
            raise LifecycleError("a pixel buffer needs a current OpenGL context; open one first")
        self.shape: tuple[int, ...] = ()
        self._texture_shape: tuple[int, ...] = ()
        self._capacity = 0
        self._mapped = self.closed = False
        self.texture, self.name = int(GL.glGenTextures(1)), int(GL.glGenBuffers(1))

    def close(self) -> None:
        """Delete the buffer and the texture."""
        if not self.closed:
            self.closed = True
            GL.glDeleteBuffers(1, [self.name])
            GL.glDeleteTextures(1, [self.texture])

    @property
    def nbytes(self) -> int:
        """The size of its pixels."""
        return prod(self.shape) * self.dtype.itemsize

    def has_room(self, shape: tuple[int, ...]) -> bool:
        """Return whether `resize` would keep the storage. Raises InputError for a bad shape."""
        self.check("resize")
        if len(shape) < 2 or len(shape) > 3 or min(shape) < 1 or prod(shape[2:]) not in CHANNELS:
            raise InputError(
                f"shape must be (rows, columns) or (rows, columns, 1 to 4), not {shape}"
            )
        if max(shape) > (limit := largest_side()):
            raise InputError(f"shape {shape} is past OpenGL's limit of {limit} pixels a side")
        return prod(map(int, shape)) * self.dtype.itemsize <= self._capacity

    def resize(self, shape: tuple[int, ...]) -> None:
        """Set the shape, and discard the pixels. Raises OpenGLError if memory runs out."""
        if not self.has_room(shape):
            # Spare room keeps a window that is being dragged larger from reallocating each frame.
            size = max(prod(map(int, shape)) * self.dtype.itemsize, self._capacity * 3 // 2)
            self._capacity, self.shape = 0, ()
            stored = ctypes.c_int64()
            with self._bound():
                GL.glBufferData(TARGET, size, None, GL.GL_STREAM_DRAW)
                GL.glGetBufferParameteri64v(TARGET, GL.GL_BUFFER_SIZE, ctypes.byref(stored))
            if stored.value != size:
                raise OpenGLError(f"OpenGL is out of memory for a pixel buffer of {size} bytes")
            self._capacity = size
        self.shape = tuple(map(int, shape))

    def upload(self) -> int:
        """Copy the pixels into `texture`, bind it to the active unit, and return its name."""
        self.check("upload", filled=True)
        height, width, *channels = self.shape
        (kind, bits), (prefix, layout) = self._type, CHANNELS[prod(channels)]
        GL.glBindTexture(GL.GL_TEXTURE_2D, self.texture)
        # With a buffer bound, the last argument is an offset into it: None, which is zero.
        with self._bound(), _dense_rows():
            if self._texture_shape == self.shape:
                unwrapped.glTexSubImage2D(
                    GL.GL_TEXTURE_2D, 0, 0, 0, width, height, layout, kind, None
                )
            else:
                stored = getattr(GL, f"GL_{prefix}{bits}")
                GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, stored, width, height, 0, layout, kind, None)
                for name in (GL.GL_TEXTURE_MIN_FILTER, GL.GL_TEXTURE_MAG_FILTER):
                    GL.glTexParameteri(GL.GL_TEXTURE_2D, name, GL.GL_NEAREST)
                self._texture_shape = self.shape
        return self.texture

    def check(self, action: str, filled: bool = False) -> None:
        """Raise LifecycleError if the buffer cannot be used now, or must be `filled` and is not."""
        if self.closed:
            raise LifecycleError(f"cannot {action} a pixel buffer that is closed")
        if self._mapped:
            raise LifecycleError(
                f"cannot {action} a pixel buffer while it is mapped; leave the `with` block first"
            )
        if platform.GetCurrentContext() != self._gl_context:
            raise LifecycleError(
                f"cannot {action} a pixel buffer unless its OpenGL context is current"
            )
        if filled and not self.shape:
            raise LifecycleError(
                f"cannot {action} a pixel buffer whose resize failed; resize it again"
            )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Refuse every other use of the buffer inside the `with` block, while CUDA has it."""
        self.check("map", filled=True)
        self._mapped = True
        try:
            yield
        finally:
            self._mapped = False

    @contextmanager
    def on_host(self) -> Iterator[Output]:
        """Map the pixels into the host's memory, to be written in full."""
        access = GL.GL_MAP_WRITE_BIT | GL.GL_MAP_INVALIDATE_BUFFER_BIT
        with self._bound():
            address = GL.glMapBufferRange(TARGET, 0, self.nbytes, access)
        try:
            yield Output(address, self.nbytes)
        finally:
            with self._bound():
                GL.glUnmapBuffer(TARGET)

    @contextmanager
    def _bound(self) -> Iterator[None]:
        before = _get(GL.GL_PIXEL_UNPACK_BUFFER_BINDING)
        GL.glBindBuffer(TARGET, self.name)
        try:
            yield
        finally:
            GL.glBindBuffer(TARGET, before)


def largest_side() -> int:
    """Return the most pixels that a texture can have along a side."""
    return _get(GL.GL_MAX_TEXTURE_SIZE)


def _get(name: int) -> int:
    value = (ctypes.c_int * 1)()
    unwrapped.glGetIntegerv(name, value)
    return value[0]


@contextmanager
def _dense_rows() -> Iterator[None]:
    """Set how rows are unpacked, and afterwards restore what the program had set."""
    found = {name: _get(name) for name in DENSE_ROWS}
    changed = [name for name in DENSE_ROWS if found[name] != DENSE_ROWS[name]]
    for name in changed:
        GL.glPixelStorei(name, DENSE_ROWS[name])
    try:
        yield
    finally:
        for name in changed:
            GL.glPixelStorei(name, found[name])
