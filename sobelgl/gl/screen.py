"""What the viewer draws on, a window or pages in a browser, and the events that come from it.

Positions and sizes are in framebuffer pixels.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from math import inf
from pathlib import Path
from typing import NamedTuple

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Key(NamedTuple):
    """A key was pressed."""

    name: str  # a character, or such as "Left" and "Ctrl+S"


class Pointer(NamedTuple):
    """The pointer moved."""

    position: tuple[float, float] | None  # None once it has left the window


class Button(NamedTuple):
    """A mouse button was pressed or released."""

    down: bool
    right: bool = False


class Wheel(NamedTuple):
    """The wheel was turned."""

    notches: float
    shift: bool = False


class Dropped(NamedTuple):
    """Files were dropped on it."""

    paths: tuple[Path, ...]  # none if a name was not UTF-8


class Resized(NamedTuple):
    """Its size or its screen changed, or its pixels were lost and must be drawn again."""

    size: tuple[int, int]  # (0, 0) while it is minimised
    scale: float  # the scale of text on this screen


class Unlinked(NamedTuple):
    """A page's input was cut off, so the release of a button may never come."""


Event = Key | Pointer | Button | Wheel | Dropped | Resized | Unlinked


def latin(character: str, us_key: int) -> str:
    """Return a typed character or, if it is not ASCII, the one at that key on a US keyboard.

    This makes the keys work on Russian and Greek layouts. `us_key` is that character's code.
    """
    if character.isascii() or not 32 < us_key < 127:
        return character
    return chr(us_key).upper() if character.isupper() else chr(us_key).lower()


class Screen(ABC):
    """The thread that opened it calls `poll` and `close`, and one other thread calls the rest."""

    period: float = 1 / 60  # seconds from one refresh to the next
    polled = inf  # when events were last taken in, by `time.monotonic`, if they need polling
    lacking: frozenset[str] = frozenset()  # the names in the table of keys that do not work on it
    url: str | None = None  # the address at which a browser shows it
    has_input_while_waiting = True  # a notebook's cell has none until it has ended

    def __init__(self, most_events: int | None = None) -> None:
        self.awake = threading.Event()  # set by each event, and by any thread that has new work
        self._events: deque[Event] = deque(maxlen=most_events)

    def post(self, event: Event) -> None:
        """Queue an event for the thread that draws. Any thread may call this."""
        self._events.append(event)
        self.awake.set()

    def events(self) -> Iterator[Event]:
        """Yield and remove the queued events."""
        while self._events:
            yield self._events.popleft()

    def poll(self, timeout: float = 0) -> None:
        """Take in events, after sleeping up to `timeout` seconds for one."""
        time.sleep(timeout)

    def keep(self) -> None:  # noqa: B027
        """Store the picture that is on it, if it is part of a document."""

    @abstractmethod
    def close(self) -> None:
        """Release everything."""

    @abstractmethod
    def current(self, cuda_device: int | None = None) -> AbstractContextManager[None]:
        """Return a `with` block with its OpenGL context current, on that GPU if it can be."""

    @abstractmethod
    def drawing(self) -> AbstractContextManager[object]:
        """Return a `with` block for drawing one frame."""

    @abstractmethod
    def swap(self) -> None:
        """Show what has been drawn."""

    @abstractmethod
    def set_title(self, title: str) -> None:
        """Set the title."""

    @abstractmethod
    def hide(self) -> None:
        """Show the user that the viewer has ended."""
