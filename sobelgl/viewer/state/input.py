"""What the window's events, and the mouse among them, do to the state."""

from collections.abc import Sequence
from typing import NamedTuple

from sobelgl.gl.screen import Box, Button, Dropped, Event, Key, Pointer, Resized, Unlinked, Wheel
from sobelgl.viewer.state import Drag, State, camera, keys

ZOOM_PER_NOTCH = 2 ** (1 / 3)
GRIP = 10  # how near the divider a press must be, at scale 1
CONTRAST_DRAG = 200  # the distance that doubles the contrast, at scale 1
DRAG_PER_STEP = 14  # the distance that steps a control's number, at scale 1


class Control(NamedTuple):
    """A part of the status bar, or a row of the help. It presses keys for the pointer."""

    box: Box
    keys: tuple[str, ...]  # one key, or for a number the keys for less and for more


def handle(state: State, event: Event, shown: Sequence[Control] = ()) -> State:
    """Return the state after an event, given the controls that are on the screen."""
    control = under_cursor(state, shown)
    match event:
        case Key(name):
            return keys.press(state, name)
        case Pointer((x, y)):
            return _move(state, x, y)
        case Pointer():
            return state if state.dragging else state._replace(cursor=None)
        case Button(down=False):
            return _release(state, control)
        case Button(right=False) if control:
            return state._replace(dragging=Drag.CLICK, grabbed=control.keys, part_step=0.0)
        case Button(right=right):
            return _start_drag(state, right)
        case Wheel(notches, shift):
            return _turn_wheel(state, notches, shift, control)
        case Unlinked():
            return state._replace(cursor=None, dragging=None)
        case Dropped(paths) if paths:
            return state.ask(event)
        case Dropped():
            return state._replace(message="That file's name is not UTF-8; rename it.")
        case Resized(size, scale):
            return state._replace(window=size, scale=scale)
    return state


def _turn_wheel(state: State, notches: float, shift: bool, control: Control | None) -> State:
    steps = round(notches) or notches  # a browser's notch is only about 1, and a touchpad's less
    if control:
        return _step(state, control.keys, steps) if len(control.keys) > 1 else state
    if shift:
        return _step(state, keys.STEP_KEYS["depth"], -steps)
    return camera.zoom_to(state, camera.placement(state).zoom * ZOOM_PER_NOTCH**notches)


def _start_drag(state: State, right: bool) -> State:
    if state.cursor is None or state.cursor[1] >= camera.bar_top(state):
        return state
    (x, y), state = state.cursor, state._replace(message="", help=False)
    if y >= camera.area(state)[1]:
        return _move(state._replace(dragging=Drag.TIMELINE), x, y)
    if right:
        return state._replace(dragging=Drag.CONTRAST)
    near = abs(x - state.display.divider * state.window[0]) <= GRIP * state.scale
    on_divider = near and state.display.layers.divided
    return state._replace(dragging=Drag.DIVIDER if on_divider else Drag.IMAGE)


def _move(state: State, x: float, y: float) -> State:
    """Move the cursor, and whatever it drags."""
    across, down = (x - state.cursor[0], y - state.cursor[1]) if state.cursor else (0.0, 0.0)
    state, share = state._replace(cursor=(x, y)), x / max(1, state.window[0])
    if state.dragging in (Drag.CLICK, Drag.NUMBER):
        return _drag_number(state, across)
    if state.dragging == Drag.IMAGE:
        return camera.pan(state, across, down)
    if state.dragging == Drag.DIVIDER:
        return state.with_display(divider=min(max(share, 0.01), 0.99))
    if state.dragging == Drag.TIMELINE:
        return state.seek(depth=int(share * state.depths))
    if state.dragging == Drag.CONTRAST and state.display.layers.image and state.tuning.ready:
        low, high = state.tuning.contrast
        distance = CONTRAST_DRAG * state.scale
        half = (high - low) / 2 * 2 ** (-across / distance)
        level = (low + high) / 2 + half * down / distance
        if level - half < level + half:
            return state.tuned(state.tuning.with_contrast((level - half, level + half)))
    return state


def under_cursor(state: State, controls: Sequence[Control]) -> Control | None:
    """Return the control that the cursor is on, if any."""
    x, y = state.cursor or (-1, -1)
    for control in controls:
        left, top, right, bottom = control.box
        if left <= x < right and top <= y < bottom:
            return control
    return None


def _drag_number(state: State, across: float) -> State:
    """Change the grabbed control's number, if it has one, by a distance in screen pixels."""
    if len(state.grabbed) < 2:
        return state
    steps = across / (DRAG_PER_STEP * state.scale)
    if abs(state.part_step + steps) >= 1:
        state = state._replace(dragging=Drag.NUMBER)
    return _step(state, state.grabbed, steps)


def _release(state: State, control: Control | None) -> State:
    """End a drag or, on the control where it began, a click. A number's left half lowers it."""
    clicked, state = state.dragging == Drag.CLICK, state._replace(dragging=None, part_step=0.0)
    if not (clicked and state.cursor and control and control.keys == state.grabbed):
        return state
    left, top, right, _ = control.box
    state = keys.press(state, control.keys[0 if state.cursor[0] < (left + right) / 2 else -1])
    # The help closes as a menu does, since it hides the picture.
    return state._replace(help=False) if top < camera.bar_top(state) else state


def _step(state: State, less_and_more: tuple[str, ...], steps: float) -> State:
    """Press one of two keys for each whole step, and keep the rest for the next time."""
    total = state.part_step + steps
    for _ in range(abs(int(total))):
        state = keys.press(state, less_and_more[total > 0])
    return state._replace(part_step=total - int(total))
