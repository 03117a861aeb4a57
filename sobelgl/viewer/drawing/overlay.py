"""The bars and panels around the picture, composed again only when they would change."""

from functools import lru_cache

import numpy as np
from PIL import Image

from sobelgl.auto.strength import sampled_rows
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.gl.painter import Painter
from sobelgl.picture import Display, Recipe
from sobelgl.viewer.drawing import panels, status
from sobelgl.viewer.drawing.panels import Field, Fields, Panel
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State, camera, keys
from sobelgl.viewer.state.input import Control, under_cursor


class Overlay:
    """Composes and draws everything but the picture. The help leaves out the keys in `lacking`."""

    def __init__(self, painter: Painter, lacking: frozenset[str]) -> None:
        self._painter, self._lacking = painter, lacking
        self._sorted_edges = lru_cache(1)(_sorted_edges)
        self._edges, self._edges_by = np.empty(0, np.float32), Filter("")
        self._readout = lru_cache(1)(status.readout)
        self._bar = Panel(Image.new("RGBA", (1, 1)), ())
        self.controls: tuple[Control, ...] = ()  # as they are on the screen

    def update(self, state: State, scene: Scene, engine: Field, measure: bool) -> None:
        """Compose the status bar, which takes longer than a frame on the GPU.

        Unless `measure` is true, the histogram may be an earlier frame's.
        """
        picture, size = scene.picture, (state.window[0], state.window[1] - camera.bar_top(state))
        percent = 100 * camera.placement(state).zoom
        zoom = f"{percent:.{0 if percent >= 10 else 1}f}%"
        upper, lower = [], [engine, Field("zoom", zoom, ("f" if state.zoom else "1",), "000%")]
        if state.depths > 1 and state.position.depth < len(scene.focus):
            lower.insert(0, Field("focus", f"{scene.focus[state.position.depth]:.4g}"))
        histogram: tuple[tuple[float, ...], float] = (), 1.0
        under: Fields = ()
        if picture:
            plain = state.filter.without_threshold()
            if measure or plain != self._edges_by:
                self._edges, self._edges_by = self._sorted_edges(picture, plain), plain
            bars, clips_at, clipped = panels.histogram_bars(self._edges, state.tuning.strength)
            histogram = bars, clips_at
            if state.display.layers.image:
                upper.append(Field("range", "{:.5g} to {:.5g}".format(*state.tuning.contrast)))
            upper.append(Field("clipped", f"{clipped:.1%}"))
            pixel = camera.pixel_at_cursor(state, picture.bottom_up)
            idle = (Field("size", "{} x {}".format(*state.image)),)
            view = "mask" if state.display.layers.mask else "edges"
            result = Recipe(state.filter, Display(view, state.tuning.strength, "uint16"))
            under = self._readout(picture, *pixel, result) if pixel else idle
        left = status.settings(state, scene), (*status.actions(state, scene), *under)
        right = tuple(upper), tuple(lower)
        self._bar = panels.status_bar(size, state.scale, left, right, *histogram)

    def draw(self, state: State, scene: Scene) -> None:
        """Draw the divider, timeline, status bar, help and messages."""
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
        painter.panel("bar", self._bar.image, 0, top)
        self.controls = self._bar.controls_at(0, top)
        # Both are shown, as either may be the newer.
        if text := "\n".join(filter(None, (scene.notice, state.message))):
            margin = round(12 * scale)
            painter.panel("message", panels.message(text, width, scale), margin, margin, blend=True)
        if state.help:
            lacking = self._lacking | keys.unusable(state, several_files=bool(scene.place))
            panel = panels.help_panel((width, height), scale, lacking)
            corner = (width - panel.image.width) // 2, (height - panel.image.height) // 2
            painter.panel("help", panel.image, *corner, blend=True)
            self.controls += panel.controls_at(*corner)
        if control := not state.dragging and under_cursor(state, self.controls):
            self._draw_tooltip(state, control, thin)

    def _draw_tooltip(self, state: State, control: Control, thin: int) -> None:
        """Underline the control under the cursor and, in the status bar, name its keys."""
        left, top, right, bottom = control.box
        self._painter.fill(panels.ACCENT, (left, bottom - 2 * thin, right, bottom))
        if top >= camera.bar_top(state):
            lines = [f'{keys.BINDINGS[key].does} (key "{key}")' for key in control.keys]
            lines += ["click either half, drag, or turn the wheel"] * (len(control.keys) > 1)
            tip = panels.message("\n".join(lines), state.window[0], state.scale)
            corner = min(left, state.window[0] - tip.width), camera.bar_top(state) - tip.height
            self._painter.panel("tooltip", tip, *corner, blend=True)


def _sorted_edges(frame: Frame, filter: Filter) -> np.ndarray:
    passes = filter.passes()
    edges = np.concatenate([frame.fetch(passes, rows) for rows in sampled_rows(frame.shape, 24)])
    return np.sort(np.abs(edges[np.isfinite(edges)]))
