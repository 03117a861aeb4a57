"""What a page may send: keys, the mouse and its size. Nothing else becomes an event."""

import re
from contextlib import suppress
from typing import Any

from sobelgl.core.errors import InputError
from sobelgl.gl.events import Button, Event, Key, Pointer, Resized, Wheel, latin

MAX_BYTES = 256  # in a message
MAX_SIDE = 8192  # pixels
MAX_NOTCHES = 50
KEY_NAME = re.compile(r"(Ctrl\+|Shift\+)?([A-Za-z]{2,8}|.)")


def event_of(message: Any) -> Event:
    """Return the event for a decoded message, or raise InputError if it is not one."""
    with suppress(TypeError):  # which comparing anything but a number raises
        match message:
            case ["key", str(name), int(code)] if found := KEY_NAME.fullmatch(name):
                key = latin(found[2], code)
                return Key((found[1] or "") + (key.upper() if found[1] == "Ctrl+" else key))
            case ["pointer", x, y] if abs(x) <= 4 * MAX_SIDE and abs(y) <= 4 * MAX_SIDE:
                return Pointer((x, y))
            case ["leave"]:
                return Pointer(None)
            case ["button", bool(down), bool(right)]:
                return Button(down, right)
            case ["wheel", notches] if abs(notches) <= MAX_NOTCHES:
                return Wheel(notches)
            case ["size", int(width), int(height), scale] if (
                0 < min(width, height) <= max(width, height) <= MAX_SIDE and 0.25 <= scale <= 8
            ):
                return Resized((int(width), int(height)), scale)
    raise InputError("a page may send only keys, the mouse and its size")
