"""What the window's events, and the mouse among them, do to the state."""

from collections.abc import Sequence

from sobelgl.gl.screen import Button, Dropped, Event, Key, Pointer, Resized, Unlinked, Wheel
from sobelgl.viewer.state import Drag, State, ask, camera, controls, keys, seek, tuned, with_display
from sobelgl.viewer.state.controls import Control

ZOOM_PER_NOTCH = 2 ** (1 / 3)
GRIP = 10  # how near the divider a press must be, at scale 1
CONTRAST_DRAG = 200  # the distance that doubles the contrast, at scale 1


def handle(state: State, event: Event, shown: Sequence[Control] = ()) -> State:
    """Return the state after an event, given the controls that are on the screen."""
    control = controls.under_cursor(state, shown)
    match event:
        case Key(name):
            return keys.press(state, name)
        case Pointer((x, y)):
            return _move(state, x, y)
        case Pointer():
            return state if state.dragging else state._replace(cursor=None)
        case Button(down=False):
            return controls.release(state, control)
        case Button(right=False) if control:
            return controls.grab(state, control)
        case Button(right=right):
            return _start_drag(state, right)
        case Wheel(notches, shift):
            return _turn_wheel(state, notches, shift, control)
        case Unlinked():
            return state._replace(cursor=None, dragging=None)
        case Dropped(paths) if paths:
            return ask(state, event)
        case Dropped():
            return state._replace(message="That file's name is not UTF-8; rename it.")
        case Resized(size, scale):
            return state._replace(window=size, scale=scale)
    return state


def _turn_wheel(state: State, notches: float, shift: bool, control: Control | None) -> State:
    steps = round(notches) or notches  # a browser's notch is only about 1, and a touchpad's less
    if control:
        return controls.step(state, control.keys, steps) if len(control.keys) > 1 else state
    if shift:
        return controls.step(state, keys.STEP_KEYS["depth"], -steps)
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
        return controls.drag(state, across)
    if state.dragging == Drag.IMAGE:
        return camera.pan(state, across, down)
    if state.dragging == Drag.DIVIDER:
        return with_display(state, divider=min(max(share, 0.01), 0.99))
    if state.dragging == Drag.TIMELINE:
        return seek(state, depth=int(share * state.depths))
    if state.dragging == Drag.CONTRAST and state.display.layers.image and state.tuning.ready:
        low, high = state.tuning.contrast
        distance = CONTRAST_DRAG * state.scale
        half = (high - low) / 2 * 2 ** (-across / distance)
        level = (low + high) / 2 + half * down / distance
        if level - half < level + half:
            return tuned(state, state.tuning.with_contrast((level - half, level + half)))
    return state
