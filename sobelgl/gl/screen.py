"""What the viewer draws on: a GLFW window, or pages in a browser. It cannot tell which."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from sobelgl.gl.events import Event


class Screen(Protocol):
    """The thread that opened it calls `poll` and `close`, and one other thread calls the rest."""

    awake: threading.Event  # set by each event, and by whoever else has news
    period: float  # seconds from one refresh to the next

    @property
    def polled(self) -> float:
        """When events were last taken in, by `time.monotonic`."""

    def poll(self, timeout: float = 0) -> None:
        """Take in events, after sleeping up to `timeout` seconds for one."""

    def close(self) -> None:
        """Release everything."""

    def current(self, cuda_device: int | None = None) -> AbstractContextManager[None]:
        """Return a `with` block with its OpenGL context current, on that GPU if it can be."""

    def drawing(self) -> AbstractContextManager[object]:
        """Return a `with` block for drawing one frame."""

    def function_address(self, name: str) -> int:
        """Return the address of an OpenGL function."""

    def events(self) -> Iterator[Event]:
        """Yield and remove the queued events."""

    def swap(self) -> None:
        """Show what has been drawn."""

    def set_title(self, title: str) -> None:
        """Set the title."""

    def hide(self) -> None:
        """Show the user that the viewer has ended."""
