"""Makes the standard streams safe to write to, whatever they are and whatever a name holds."""

import errno
import logging
import os
import sys
import warnings
from typing import TextIO

from sobelgl.core.errors import printable


class _Messages(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"sobelgl: {printable(record.message)}"

    def formatException(self, info: "logging._SysExcInfoType") -> str:
        return "\n".join(map(printable, super().formatException(info).split("\n")))


def prepare() -> None:
    """Send sobelgl's messages to stderr, and silence other libraries' warnings."""
    # Fill closed descriptors, or a result's file could get number 2 and receive warnings.
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(null)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: PTH123, SIM115
    # Windows would give a file or pipe its local code page.
    plain = {} if sys.stdout.isatty() else {"encoding": "utf-8", "newline": "\n"}
    sys.stdout.reconfigure(errors="backslashreplace", **plain)  # type: ignore[union-attr]

    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler()
    handler.setFormatter(_Messages())
    logging.getLogger("sobelgl").handlers = [handler]


def is_closed_pipe(error: OSError) -> bool:
    """Return whether the reader of a pipe has gone. Windows calls that an invalid argument."""
    invalid = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return invalid or isinstance(error, BrokenPipeError)


def settle(stream: TextIO) -> None:
    """Flush, and drop what cannot be written. Python would retry at exit and change the status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def rate(frames: int, seconds: float) -> str:
    """Return the line that `--frames` prints."""
    each = f"{1e3 * seconds / frames:.3f} ms each"
    return f"{frames} frames in {seconds:.3f} s: {frames / seconds:.1f} frames/s, {each}"
