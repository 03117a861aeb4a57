"""The bars and panels around the picture, composed again only when they would change."""

from functools import lru_cache
from math import isnan

import numpy as np
from PIL import Image

from sobelgl.auto.strength import sampled_rows
from sobelgl.core.errors import printable
from sobelgl.engines.frame import Frame
from sobelgl.engines.reference import REFERENCE
from sobelgl.filter import Filter
from sobelgl.filter.passes import Region
from sobelgl.gl.painter import Painter
from sobelgl.picture import Display, Recipe
from sobelgl.viewer.drawing import panels
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State, camera


class Overlay:
    """Composes and draws everything but the picture."""

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._sorted_edges = lru_cache(1)(_sorted_edges)
        self._edges, self._edges_by = np.empty(0, np.float32), Filter("")
        self._readout = lru_cache(1)(readout)
        self._bar = Image.new("RGBA", (1, 1))

    def update(self, state: State, scene: Scene, engine: panels.Fields, measure: bool) -> None:
        """Compose the status bar, which takes longer than a frame on the GPU.

        Unless `measure` is true, the histogram may be an earlier frame's.
        """
        picture, size = scene.picture, (state.window[0], state.window[1] - camera.bar_top(state))
        name, depth = printable(scene.name), state.position.depth
        name = name if len(name) <= 44 else f"{name[:20]}...{name[-21:]}"
        where = [("", name), ("file", scene.place), *state.axes.labels(state.position)]
        where.append(("", "frozen" if state.frozen else ""))
        if state.depths > 1 and depth < len(scene.focus):
            where.append(("focus", f"{scene.focus[depth]:.4g}"))
        shown_as = [(state.display.view, _measure(state))]
        histogram: tuple[tuple[float, ...], float] = (), 1.0
        under: panels.Fields = ()
        if picture:
            plain = state.filter.without_threshold()
            if measure or plain != self._edges_by:
                self._edges, self._edges_by = self._sorted_edges(picture, plain), plain
            bars, clips_at, clipped = panels.histogram_bars(self._edges, state.tuning.strength)
            histogram = bars, clips_at
            strength = "strength", f"{state.tuning.strength:.4g}"
            shown_as[:0] = strength, *_filter(state), ("clipped", f"{clipped:.1%}")
            if state.display.layers.image:
                shown_as.append(("range", "{:.5g} to {:.5g}".format(*state.tuning.contrast)))
            pixel = camera.pixel_at_cursor(state, picture.bottom_up)
            idle = ("size", "{} x {}".format(*state.image)), ("h for help", "")
            view = "mask" if state.display.layers.mask else "edges"
            result = Recipe(state.filter, Display(view, state.tuning.strength, "uint16"))
            under = self._readout(picture, *pixel, result) if pixel else idle
        percent = 100 * camera.placement(state).zoom
        zoom = "zoom", f"{percent:.{0 if percent >= 10 else 1}f}%"
        left = tuple(field for field in where if field[1]), under
        self._bar = panels.status_bar(
            size, state.scale, left, (tuple(shown_as), (*engine, zoom)), *histogram
        )

    def draw(self, state: State, scene: Scene) -> None:
        """Draw the divider, timeline, status bar, help and message."""
        painter, scale = self._painter, state.scale
        (width, height), top = camera.area(state), camera.bar_top(state)
        thin = max(1, round(scale))
        if state.display.layers.divided and scene.picture:
            x, grip = round(state.display.divider * width), round(16 * scale)
            handle = x - 4 * thin, height // 2 - grip, x + 4 * thin, height // 2 + grip
            painter.fill(panels.ACCENT, (x - thin, 0, x + thin, height), handle)
        if state.depths > 1 and top > height:
            strip = panels.timeline((width, top - height), scale, scene.focus, state.depths)
            painter.panel("timeline", strip, 0, height)
            x = round((state.position.depth + 0.5) * width / state.depths)
            painter.fill(panels.ACCENT, (x - thin, height, x + thin, top))
        painter.panel("bar", self._bar, 0, top)
        if state.help:
            panel = panels.help_panel((width, height), scale)
            corner = (width - panel.width) // 2, (height - panel.height) // 2
            painter.panel("help", panel, *corner, blend=True)
        if text := state.message or scene.notice:
            margin = round(12 * scale)
            painter.panel("message", panels.message(text, width, scale), margin, margin, blend=True)


def title(state: State, scene: Scene, engine: str) -> str:
    """Return the window's title."""
    labels = state.axes.labels(state.position)
    place = labels[0][1] if len(labels) == 1 else ", ".join(map(" ".join, labels))
    parts = ["sobelgl", scene.name + (f" [{place}]" if place else "") + " (frozen)" * state.frozen]
    if scene.picture:
        parts += [f"{state.display.view} {_measure(state)}", *map(" ".join, _filter(state))]
        parts += [f"strength {state.tuning.strength}", engine]
    return " - ".join(parts)


def readout(frame: Frame, x: int, y: int, recipe: Recipe) -> panels.Fields:
    """Return the status bar's labels and numbers for one pixel."""
    pixel, passes = Region(x, y, 1, 1), recipe.edge_passes()
    around = pixel.grown(passes[0].halo, frame.shape)
    # NumPy filters the few pixels around it, so that no kernel need be compiled.
    patch, centre = Frame(frame.read(around), engine=REFERENCE), pixel.relative_to(around)
    result = frame.fetch(passes, pixel) if passes[1:] else patch.fetch(passes, centre)
    # Through text, so that 0.1 in float32 does not grow digits that the file never had.
    value = frame.value(float(str(patch.samples[centre.y, centre.x])))
    shown = f"{round(value, 1) if frame.scale != 1 else value:.12g} {frame.unit}".strip()
    if frame.scale != 1 and not isnan(value):
        # An 8-bit file is filtered at 16 bits, and gx and gy are in those units.
        shown += f" (x{1 / frame.scale:.0f} = {value / frame.scale:.0f})"
    fields = [("x", str(x)), ("y", str(y)), ("value", "missing" if isnan(value) else shown)]
    for axis in "" if recipe.filter.spacing else "xy":
        gradient = patch.fetch(Filter(axis, recipe.filter.smooth).passes(), centre).item()
        fields.append((f"g{axis}", "-" if isnan(gradient) else f"{gradient:.7g}"))
    return *fields, ("result", str(result.item()))


def _measure(state: State) -> str:
    return state.filter.measure + " in 3-D" * bool(state.filter.spacing)


def _filter(state: State) -> list[tuple[str, str]]:
    filter = state.filter
    threshold = f"{filter.low:g}:" * filter.is_outline + f"{filter.threshold:g}"
    values = {"smooth": f"{filter.smooth:g}", "threshold": threshold}
    return [(name, value) for name, value in values.items() if value != "0"]


def _sorted_edges(frame: Frame, filter: Filter) -> np.ndarray:
    passes = filter.passes()
    edges = np.concatenate([frame.fetch(passes, rows) for rows in sampled_rows(frame.shape, 24)])
    return np.sort(np.abs(edges[np.isfinite(edges)]))
