"""From the window's events to the state."""

from sobelgl.gl.events import Button, Closed, Dropped, Event, Key, Pointer, Resized, Wheel
from sobelgl.viewer.state import Open, State, ask, keys, mouse


def handle(state: State, event: Event) -> State:
    """Return the state after an event."""
    match event:
        case Key(name):
            return keys.press(state, name)
        case Pointer(position):
            return mouse.move(state, *position) if position else mouse.leave(state)
        case Button(down, right):
            return mouse.press(state, right) if down else mouse.release(state)
        case Wheel(notches):
            return mouse.wheel(state, notches)
        case Dropped(paths) if paths:
            return ask(state, Open(paths))
        case Dropped():
            return state._replace(message="That file's name is not UTF-8; rename it.")
        case Resized(size, scale):
            return state._replace(window=size, scale=scale)
        case Closed():
            return keys.press(state, "Esc")
    return state
