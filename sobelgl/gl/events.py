"""What can happen to a window. Positions and sizes are in framebuffer pixels."""

from pathlib import Path
from typing import NamedTuple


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


class Dropped(NamedTuple):
    """Files were dropped on it."""

    paths: tuple[Path, ...]  # none if a name was not UTF-8


class Resized(NamedTuple):
    """Its size or its screen changed."""

    size: tuple[int, int]  # (0, 0) while it is minimised
    scale: float  # of text, on this screen


class Exposed(NamedTuple):
    """Its pixels were lost, and must be drawn again."""


class Closed(NamedTuple):
    """The close button was pressed."""


Event = Key | Pointer | Button | Wheel | Dropped | Resized | Exposed | Closed


def latin(character: str, us_key: int) -> str:
    """Return a typed character or, if it is not ASCII, the one at that key on a US keyboard.

    This makes the keys work on Russian and Greek layouts. `us_key` is that character's code.
    """
    if character.isascii() or not 32 < us_key < 127:
        return character
    return chr(us_key).upper() if character.isupper() else chr(us_key).lower()
