"""One frame of the window: the engine's pixels through the pixel buffer, and the overlay."""

import time

from sobelgl.core.errors import printable
from sobelgl.engines.frame import Frame
from sobelgl.gl.painter import Painter
from sobelgl.gl.screen import Box, Screen
from sobelgl.interop.pipeline import Pipeline
from sobelgl.picture import colours, render
from sobelgl.viewer.drawing.overlay import Overlay
from sobelgl.viewer.drawing.panels import BACKGROUND, Field
from sobelgl.viewer.drawing.status import title
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State, camera, keys

STATUS_PERIOD = 0.2  # seconds between updates of the status bar, so that it can be read
LIVE_STATUS_PERIOD = 0.5  # longer for a live feed, since an update takes the GIL from the program
LOADING_DELAY = 0.4  # seconds for which the last picture stays, while there is no new one
REPAINT_PERIOD = 1.0  # seconds between repaints while the program polls for no events


class Renderer:
    """Needs the window's context current throughout."""

    def __init__(self, window: Screen, pipeline: Pipeline) -> None:
        self._window, self.pipeline, self._engine = window, pipeline, pipeline.engine
        self._painter = Painter()
        without_cuda = keys.KERNEL_KEYS if self._engine.device is None else ()
        self.overlay = Overlay(self._painter, window.lacking.union(without_cuda))
        self._texture = 0
        self.drawn: tuple[State, Scene] | None = None  # set it to None to make `refresh` draw
        self._drawn_at = self._pictured_at = time.monotonic()
        self._rendered: object = None
        self._measured: Frame | None = None  # the picture that the status bar describes
        self._status_due = 0.0
        self._frame_time = ""
        self._kinds: set[object] = set()

    def refresh(self, state: State, scene: Scene) -> bool:
        """Draw unless the window already shows exactly this, and return whether it did."""
        now = time.monotonic()
        if scene.picture or scene.notice:
            self._pictured_at = now
        elif now - self._pictured_at < LOADING_DELAY:
            return False
        elif not state.streaming:
            scene = scene._replace(notice="Loading...")
        lagging = scene.picture is not self._measured and now >= self._status_due
        repaint_due = now - max(self._window.polled, self._drawn_at) > REPAINT_PERIOD
        if (state, scene) == self.drawn and not (lagging or repaint_due):
            return False
        self.draw(state, scene)
        return True

    def draw(self, state: State, scene: Scene, *, afresh: bool = False) -> None:
        """Draw a frame and show it. With `afresh`, the CPU filters it again too."""
        now = time.monotonic()
        due = now >= self._status_due
        if due:
            period = LIVE_STATUS_PERIOD if state.streaming else STATUS_PERIOD
            self._measured, self._status_due = scene.picture, now + period
        with self._window.drawing():
            self._painter.begin(state.window)
            box = scene.picture and self._draw_picture(state, scene.picture, afresh, timed=due)
            # Where OpenGL is slow, clearing under the picture would cost as much as drawing it.
            self._painter.fill(BACKGROUND, *camera.margins(state, box or (0, 0, 0, 0)))
            if due or not self.drawn or _but_picture(*self.drawn) != _but_picture(state, scene):
                kernel = "" if self._engine.device is None else f" {state.filter.kernel}"
                engine = f"{self._engine.name}{kernel}, {self.pipeline.transfer}"
                self.overlay.update(state, scene, Field(engine, self._frame_time), measure=due)
                self._window.set_title(printable(title(state, scene, engine)))
            self.overlay.draw(state, scene)
            self._window.swap()
        self.drawn, self._drawn_at = (state, scene), now

    def _draw_picture(self, state: State, picture: Frame, afresh: bool, timed: bool) -> Box | None:
        """Draw the picture, and return the box that it covers."""
        started = time.perf_counter()
        shown = camera.visible(state, picture.bottom_up)
        if shown is None:
            return None
        region, box = shown
        recipe, pipeline, view = state.recipe, self.pipeline, state.display.layers
        layers = render.layers(recipe, picture, in_colour=4 * region.shape[0] <= pipeline.largest)
        # The GPU filters every frame drawn; the CPU is spared when only the cursor has moved.
        job = picture, [passes for _, passes in layers], region
        filtered = afresh or self._engine.device is not None or job != self._rendered
        if filtered:
            self._texture = pipeline.render(layers, region)
            self._rendered = job

        zoom, left, top = camera.placement(state)
        density = 1 / (zoom * region.step)
        macros = (
            ("EDGES", int(view.edges)),
            ("IMAGE", int(view.image)),
            ("COLOUR", int(len(layers) > 2)),
            ("DIVIDED", int(view.divided)),
            ("FLOATS", int(layers[0][1][-1].dtype == "float32")),
            ("SHRUNK", int(density > 1.000001)),
            ("MARK", int(state.mark_saturated and not recipe.is_mask)),
        )
        self._painter.look_up_in(colours.table(recipe, picture.inverted))
        self._painter.shade(
            box,
            self._texture,
            "picture",
            macros,
            origin=(left, top + state.image[1] * zoom if picture.bottom_up else top),
            density=(density, -density if picture.bottom_up else density),
            first=(region.x // region.step, region.y // region.step),
            size=region.shape[::-1],
            divider=(round(state.display.divider * state.window[0]),),
        )

        # The first frame of a kind waits for compilers, so its time would mislead.
        first = layers[0][1][0]._replace(strength=1.0, black=0.0, threshold=0.0, low=0.0)
        if (kind := (macros, first, region.step > 1, picture.dtype)) not in self._kinds:
            self._kinds.add(kind)
            pipeline.finish()
            self._draw_picture(state, picture, afresh=True, timed=True)
        elif timed and filtered:
            pipeline.finish()
            self._frame_time = f"{(time.perf_counter() - started) * 1e3:.1f} ms"
        return box


def _but_picture(state: State, scene: Scene) -> object:
    return state, scene._replace(picture=None), scene.picture is None
