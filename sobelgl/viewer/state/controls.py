"""Controls for the pointer. Each one presses keys, so it does just what the table of keys says."""

from collections.abc import Sequence
from typing import NamedTuple

from sobelgl.gl.screen import Box
from sobelgl.viewer.state import Drag, State, camera, keys

DRAG_PER_STEP = 14  # pixels, at scale 1


class Control(NamedTuple):
    """A part of the status bar, or a row of the help."""

    box: Box
    keys: tuple[str, ...]  # one key, or for a number the keys for less and for more


def under_cursor(state: State, controls: Sequence[Control]) -> Control | None:
    """Return the control that the cursor is on, if any."""
    x, y = state.cursor or (-1, -1)
    for control in controls:
        left, top, right, bottom = control.box
        if left <= x < right and top <= y < bottom:
            return control
    return None


def grab(state: State, control: Control) -> State:
    """Start a click on a control. It becomes a drag once that has changed a number."""
    return state._replace(dragging=Drag.CLICK, grabbed=control.keys, part_step=0.0)


def drag(state: State, across: float) -> State:
    """Change the grabbed control's number, if it has one, by a distance in screen pixels."""
    if len(state.grabbed) < 2:
        return state
    steps = across / (DRAG_PER_STEP * state.scale)
    if abs(state.part_step + steps) >= 1:
        state = state._replace(dragging=Drag.NUMBER)
    return step(state, state.grabbed, steps)


def release(state: State, control: Control | None) -> State:
    """End a drag or, on the control where it began, a click. A number's left half lowers it."""
    clicked, state = state.dragging == Drag.CLICK, state._replace(dragging=None, part_step=0.0)
    if not (clicked and state.cursor and control and control.keys == state.grabbed):
        return state
    left, top, right, _ = control.box
    state = keys.press(state, control.keys[0 if state.cursor[0] < (left + right) / 2 else -1])
    # The help closes as a menu does, since it hides the picture.
    return state._replace(help=False) if top < camera.bar_top(state) else state


def step(state: State, less_and_more: tuple[str, ...], steps: float) -> State:
    """Press one of two keys for each whole step, and keep the rest for the next time."""
    total = state.part_step + steps
    for _ in range(abs(int(total))):
        state = keys.press(state, less_and_more[total > 0])
    return state._replace(part_step=total - int(total))
