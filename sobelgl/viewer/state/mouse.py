"""What the mouse does to the state."""

from sobelgl.viewer.state import Drag, State, camera, seek, tuned

ZOOM_PER_NOTCH = 2 ** (1 / 3)
GRIP = 10  # how near the divider a press must be, at scale 1
CONTRAST_DRAG = 200  # the distance that doubles the contrast, at scale 1


def press(state: State, right: bool) -> State:
    """Start a drag."""
    if state.cursor is None or state.cursor[1] >= camera.bar_top(state):
        return state
    (x, y), state = state.cursor, state._replace(message="")
    if y >= camera.area(state)[1]:
        return move(state._replace(dragging=Drag.TIMELINE), x, y)
    if right:
        return state._replace(dragging=Drag.CONTRAST)
    near = abs(x - state.divider * state.window[0]) <= GRIP * state.scale
    return state._replace(dragging=Drag.DIVIDER if state.layers.divided and near else Drag.IMAGE)


def release(state: State) -> State:
    """End a drag."""
    return state._replace(dragging=None)


def leave(state: State) -> State:
    """Forget the cursor, unless it is dragging."""
    return state if state.dragging else state._replace(cursor=None)


def wheel(state: State, notches: float) -> State:
    """Zoom at the cursor."""
    return camera.zoom_to(state, camera.placement(state).zoom * ZOOM_PER_NOTCH**notches)


def move(state: State, x: float, y: float) -> State:
    """Move the cursor, and whatever it drags."""
    across, down = (x - state.cursor[0], y - state.cursor[1]) if state.cursor else (0.0, 0.0)
    state, share = state._replace(cursor=(x, y)), x / max(1, state.window[0])
    if state.dragging == Drag.IMAGE:
        return camera.pan(state, across, down)
    if state.dragging == Drag.DIVIDER:
        return state._replace(divider=min(max(share, 0.01), 0.99))
    if state.dragging == Drag.TIMELINE:
        return seek(state, depth=int(share * state.depths))
    if state.dragging == Drag.CONTRAST and state.layers.image and state.tuning.ready:
        low, high = state.tuning.contrast
        distance = CONTRAST_DRAG * state.scale
        half = (high - low) / 2 * 2 ** (-across / distance)
        level = (low + high) / 2 + half * down / distance
        if level - half < level + half:
            return tuned(state, state.tuning.with_contrast((level - half, level + half)))
    return state
