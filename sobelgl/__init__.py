"""An exact 16-bit Sobel filter and viewer, built on CUDA-OpenGL interop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sobelgl.core.errors import SobelError

if TYPE_CHECKING:
    from sobelgl.arrays import choose, sobel
    from sobelgl.interop.pixel_buffer import PixelBuffer
    from sobelgl.viewer.live import Viewer

__version__ = "0.4.0.dev0"
__all__ = ["PixelBuffer", "SobelError", "Viewer", "choose", "sobel"]

# Each name is imported on first use, so that `import sobelgl` loads no OpenGL, CUDA or LLVM.
_HOMES = {
    "PixelBuffer": "interop.pixel_buffer",
    "Viewer": "viewer.live",
    "choose": "arrays",
    "sobel": "arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sobelgl' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"sobelgl.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
