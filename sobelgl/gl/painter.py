"""Drawing: rectangles of the window, each filled by a shader from a texture."""

from pathlib import Path

import numpy as np
from OpenGL import GL
from OpenGL.GL import shaders
from PIL import Image

from sobelgl.gl.screen import Box

SHADERS = Path(__file__).with_name("shaders")

Macros = tuple[tuple[str, int], ...]
Uniform = tuple[float, ...]


class Painter:
    """Owns the state of its context. Its objects go when the context does."""

    def __init__(self) -> None:
        self._programs: dict[tuple[str, Macros], tuple[int, dict[str, Uniform]]] = {}
        self._panels: dict[str, tuple[int, Image.Image]] = {}
        self._size = 0, 0
        self._table: np.ndarray | None = None
        self._table_texture = GL.glGenTextures(1)
        # A core context draws nothing without a vertex array, even an empty one.
        GL.glBindVertexArray(GL.glGenVertexArrays(1))
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
        GL.glEnable(GL.GL_SCISSOR_TEST)

    def begin(self, size: tuple[int, int]) -> None:
        """Start a frame. Nothing is cleared, so every pixel must be drawn."""
        if size != self._size:
            self._size = size
            GL.glViewport(0, 0, *size)

    def fill(self, colour: tuple[int, int, int], *boxes: Box) -> None:
        """Fill rectangles with one colour."""
        GL.glClearColor(*(part / 255 for part in colour), 1)
        for box in boxes:
            self._clip(box)
            GL.glClear(GL.GL_COLOR_BUFFER_BIT)

    def look_up_in(self, table: np.ndarray) -> None:
        """Make these rows and columns of 8-bit RGB the shaders' `table`."""
        if table is not self._table:
            self._table = table
            GL.glActiveTexture(GL.GL_TEXTURE1)
            _fill(self._table_texture, Image.fromarray(table).convert("RGBA"))
            GL.glActiveTexture(GL.GL_TEXTURE0)

    def shade(
        self, box: Box, texture: int, shader: str, macros: Macros = (), **uniforms: Uniform
    ) -> None:
        """Fill a rectangle with a fragment shader, compiling it on first use."""
        if (shader, macros) not in self._programs:
            self._programs[shader, macros] = _link(shader, macros), {}
        program, current = self._programs[shader, macros]
        GL.glUseProgram(program)
        for name, value in uniforms.items():
            if current.get(name) != value:
                current[name] = value
                setter = GL.glUniform1f if len(value) == 1 else GL.glUniform2f
                setter(GL.glGetUniformLocation(program, name), *value)
        self._clip(box)
        GL.glBindTexture(GL.GL_TEXTURE_2D, texture)
        GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)

    def panel(
        self, name: str, picture: Image.Image, left: int, top: int, *, blend: bool = False
    ) -> None:
        """Draw a Pillow RGBA image, which is uploaded only if it has changed."""
        texture, uploaded = self._panels.get(name) or (int(GL.glGenTextures(1)), None)
        if picture is not uploaded:
            self._panels[name] = texture, picture
            _fill(texture, picture)
        box = left, top, left + picture.width, top + picture.height
        if blend:
            GL.glEnable(GL.GL_BLEND)
        self.shade(box, texture, "panel", corner=(left, top))
        if blend:
            GL.glDisable(GL.GL_BLEND)

    def _clip(self, box: Box) -> None:
        left, top, right, bottom = box
        GL.glScissor(left, self._size[1] - bottom, max(0, right - left), max(0, bottom - top))


def _fill(texture: int, picture: Image.Image) -> None:
    GL.glBindTexture(GL.GL_TEXTURE_2D, texture)
    GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_MIN_FILTER, GL.GL_NEAREST)
    layout = GL.GL_RGBA, GL.GL_UNSIGNED_BYTE
    GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA8, *picture.size, 0, *layout, picture.tobytes())


def _link(shader: str, macros: Macros) -> int:
    version, body = (SHADERS / f"{shader}.frag").read_text().split("\n", 1)
    fragment = "\n".join([version, *(f"#define {name} {value}" for name, value in macros), body])
    program = shaders.compileProgram(
        shaders.compileShader((SHADERS / "cover.vert").read_text(), GL.GL_VERTEX_SHADER),
        shaders.compileShader(fragment, GL.GL_FRAGMENT_SHADER),
        validate=False,
    )
    GL.glUseProgram(program)
    GL.glUniform1i(GL.glGetUniformLocation(program, "table"), 1)
    return int(program)
