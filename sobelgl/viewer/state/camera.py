"""Where the image lies in the window, and which region of it the engine must render."""

from math import ceil, floor
from typing import NamedTuple

from sobelgl.filter.passes import Region
from sobelgl.gl.screen import Box
from sobelgl.viewer.state import State

BAR_HEIGHT, TIMELINE_HEIGHT = 48, 40  # at scale 1
MAX_ZOOM = 128.0


class ScreenPlace(NamedTuple):
    """The image on the screen, in framebuffer pixels."""

    zoom: float
    left: int
    top: int

    def to_image(self, x: float, y: float) -> tuple[float, float]:
        """Convert a screen point to image pixels, counted from the corner drawn at top left."""
        return (x - self.left) / self.zoom, (y - self.top) / self.zoom


def bar_top(state: State) -> int:
    """Return the top row of the status bar."""
    return state.window[1] - round(BAR_HEIGHT * state.scale)


def area(state: State) -> tuple[int, int]:
    """Return the size of the window above the timeline and the status bar."""
    timeline = round(TIMELINE_HEIGHT * state.scale) if state.depths > 1 else 0
    return max(1, state.window[0]), max(1, bar_top(state) - timeline)


def fitted_zoom(state: State) -> float:
    """Return the zoom at which the whole image just fits."""
    return min(side / pixels for side, pixels in zip(area(state), state.image, strict=True))


def placement(state: State) -> ScreenPlace:
    """Return where the image is on the screen."""
    (width, height), (zoom, (x, y)) = area(state), _zoom_and_centre(state)
    # On whole screen pixels, a pan moves the picture without resampling it.
    return ScreenPlace(zoom, floor(width / 2 - x * zoom + 0.5), floor(height / 2 - y * zoom + 0.5))


def visible(state: State, bottom_up: bool) -> tuple[Region, Box] | None:
    """Return the region that is on the screen and its box there, or None if none is."""
    (zoom, left, top), (columns, rows) = placement(state), state.image
    width, height = area(state)
    # If screen pixels covered one block and two blocks alternately, noise would show a grid. So a
    # block is at least a screen pixel, except down to half size, where the shader pools 2x2.
    step = 1 if zoom > 0.5 else ceil(1 / zoom - 1e-9)
    box = (
        *(max(0, left), max(0, top)),
        *(min(width, left + _extent(columns, zoom)), min(height, top + _extent(rows, zoom))),
    )
    if box[0] >= box[2] or box[1] >= box[3]:
        return None
    down = (box[1] - top) / zoom, (box[3] - top) / zoom
    x, across = _blocks((box[0] - left) / zoom, (box[2] - left) / zoom, step, columns)
    y, tall = _blocks(*((rows - down[1], rows - down[0]) if bottom_up else down), step, rows)
    return Region(x, y, across, tall, step), box


def margins(state: State, box: Box) -> list[Box]:
    """Return the parts of the area that a box leaves uncovered."""
    (left, top, right, bottom), (width, height) = box, area(state)
    around = (
        *((0, 0, width, top), (0, bottom, width, height)),
        *((0, top, left, bottom), (right, top, width, bottom)),
    )
    return [side for side in around if side[0] < side[2] and side[1] < side[3]]


def pixel_at_cursor(state: State, bottom_up: bool) -> tuple[int, int] | None:
    """Return the image pixel under the cursor, if there is one."""
    if state.cursor is None or not 0 <= state.cursor[1] < area(state)[1]:
        return None
    x, y = map(floor, placement(state).to_image(*(floor(at) + 0.5 for at in state.cursor)))
    if not (0 <= x < state.image[0] and 0 <= y < state.image[1]):
        return None
    return x, state.image[1] - 1 - y if bottom_up else y


def image_divider(state: State) -> float:
    """Return where the split view divides, as a share of the image's width."""
    x, _ = placement(state).to_image(round(state.display.divider * state.window[0]), 0)
    return round(min(max(x / state.image[0], 0.0), 1.0), 5)


def zoom_to(state: State, zoom: float) -> State:
    """Zoom about the image point nearest the cursor, or about the middle."""
    old, centre = _zoom_and_centre(state)
    zoom = min(max(zoom, min(1.0, fitted_zoom(state) / 4)), max(MAX_ZOOM, fitted_zoom(state)))
    moved = list(centre)
    if state.cursor and state.cursor[1] < area(state)[1]:
        for axis, (at, side) in enumerate(zip(state.cursor, area(state), strict=True)):
            anchor = min(max(centre[axis] + (at - side / 2) / old, 0), state.image[axis])
            moved[axis] = anchor + (centre[axis] - anchor) * old / zoom
    return _looking_at(state, zoom, *moved)


def pan(state: State, across: float, down: float) -> State:
    """Move the image by screen pixels."""
    zoom, (x, y) = _zoom_and_centre(state)
    return _looking_at(state, zoom, x - across / zoom, y - down / zoom)


def _looking_at(state: State, zoom: float, x: float, y: float) -> State:
    """Centre the view on a point, keeping some of the image in the window."""
    slack = [0.45 * side / zoom for side in area(state)]
    x, y = (min(max(at, -r), n + r) for at, r, n in zip((x, y), slack, state.image, strict=True))
    return state._replace(zoom=zoom, centre=(x, y))


def _zoom_and_centre(state: State) -> tuple[float, tuple[float, float]]:
    if state.zoom is None:
        return fitted_zoom(state), (state.image[0] / 2, state.image[1] / 2)
    return state.zoom, state.centre


def _extent(pixels: int, zoom: float) -> int:
    """Return a length on the screen, rounded up so that the last row and column show."""
    return ceil(pixels * zoom - 1e-6)


def _blocks(start: float, stop: float, step: int, length: int) -> tuple[int, int]:
    """Return the start and length of the whole blocks that cover a span."""
    first = min(max(0, floor(start / step)), (length - 1) // step) * step
    return first, min(length, max(ceil(stop / step) * step, first + step)) - first
