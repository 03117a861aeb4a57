"""The errors sobelgl raises, and a clean-up stack that reports the first of several."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

# Controls, line separators, the marks that reorder text, and bytes that were not text.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class SobelError(Exception):
    """Anything that stops a job. The message says what happened and what to do next."""


class InputError(SobelError, ValueError):
    """A file, array or setting that cannot be used."""


class LifecycleError(SobelError, RuntimeError):
    """A call at the wrong moment, such as mapping twice or drawing after close."""


class CudaError(SobelError, RuntimeError):
    """CUDA is missing, or one of its calls failed."""


class OpenGLError(SobelError, RuntimeError):
    """There is no OpenGL context to be had, or it cannot do what was asked."""


def one_line(error: BaseException) -> str:
    """Return an error's cause as one line, to follow a file's name in a message."""
    if isinstance(error, MemoryError):
        return "out of memory; close other programs or use a smaller image"
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split()) or type(error).__name__


def printable(text: object) -> str:
    """Return the text with escape codes and line ends spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


class Cleanup(ExitStack):
    """An ExitStack that runs every step, and raises the first error."""

    def defer(self, step: Callable[..., object], *args: Any) -> None:
        """Call `step(*args)` on exit. Its error is dropped if an earlier one is being raised."""

        def run(kind: type[BaseException] | None, *_: object) -> None:
            try:
                step(*args)
            except Exception:
                if kind is None:
                    raise

        self.push(run)
