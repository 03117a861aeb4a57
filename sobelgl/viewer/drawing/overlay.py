"""The bars and panels around the picture, composed again only when they would change."""

from functools import lru_cache

import numpy as np
from PIL import Image

from sobelgl.core.errors import printable
from sobelgl.core.settings import Settings
from sobelgl.gl.painter import Painter
from sobelgl.jobs.choosing.strength import sampled_rows
from sobelgl.viewer.drawing import panels
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.feeds.picture import Picture
from sobelgl.viewer.state import State, camera


class Overlay:
    """Composes and draws everything but the picture."""

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._sorted_edges = lru_cache(1)(_sorted_edges)
        self._edges, self._edges_by = np.empty(0, np.float32), Settings(view="image")
        self._readout = lru_cache(1)(Picture.readout)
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
        shown_as = [(state.view, _measure(state))]
        histogram: tuple[tuple[float, ...], float] = (), 1.0
        under: panels.Fields = ()
        if picture:
            plain = state.settings._replace(view="edges", kernel="tuned").unscaled()
            if measure or plain != self._edges_by:
                self._edges, self._edges_by = self._sorted_edges(picture, plain), plain
            bars, clips_at, clipped = panels.histogram_bars(self._edges, state.tuning.strength)
            histogram = bars, clips_at
            strength = "strength", f"{state.tuning.strength:.4g}"
            shown_as[:0] = strength, *_filter(state), ("clipped", f"{clipped:.1%}")
            if state.layers.image:
                shown_as.append(("range", "{:.5g} to {:.5g}".format(*state.tuning.contrast)))
            pixel = camera.pixel_at_cursor(state, picture.bottom_up)
            idle = ("size", "{} x {}".format(*state.image)), ("h for help", "")
            result = state.settings._replace(view="mask" if state.layers.mask else "edges")
            result = result._replace(dtype="uint8") if result.is_mask else result
            under = tuple(self._readout(picture, *pixel, result)) if pixel else idle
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
        if state.layers.divided and scene.picture:
            x, grip = round(state.divider * width), round(16 * scale)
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
            painter.panel(
                "help", panel, (width - panel.width) // 2, (height - panel.height) // 2, blend=True
            )
        if text := state.message or scene.notice:
            margin = round(12 * scale)
            painter.panel("message", panels.message(text, width, scale), margin, margin, blend=True)


def title(state: State, scene: Scene, engine: str) -> str:
    """Return the window's title."""
    labels = state.axes.labels(state.position)
    place = labels[0][1] if len(labels) == 1 else ", ".join(map(" ".join, labels))
    parts = ["sobelgl", scene.name + (f" [{place}]" if place else "") + " (frozen)" * state.frozen]
    if scene.picture:
        parts += [f"{state.view} {_measure(state)}", *map(" ".join, _filter(state))]
        parts += [f"strength {state.tuning.strength}", engine]
    return " - ".join(parts)


def _measure(state: State) -> str:
    return state.settings.measure + " in 3-D" * state.volume


def _filter(state: State) -> list[tuple[str, str]]:
    tuning = state.tuning
    threshold = f"{tuning.low:g}:" * state.outlines + f"{tuning.threshold:g}"
    values = {"smooth": f"{tuning.smooth:g}", "threshold": threshold}
    return [(name, value) for name, value in values.items() if value != "0"]


def _sorted_edges(picture: Picture, settings: Settings) -> np.ndarray:
    frame = picture.samples
    edges = np.concatenate([frame.fetch(settings, rows) for rows in sampled_rows(frame.shape, 24)])
    return np.sort(np.abs(edges[np.isfinite(edges)]))
