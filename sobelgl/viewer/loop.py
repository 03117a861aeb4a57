"""The one loop, for files and arrays alike, on a thread that owns the OpenGL context."""

import threading
import time
from contextlib import closing

from sobelgl.core.errors import Cleanup, InputError
from sobelgl.core.samples import require_smoothable
from sobelgl.gl.screen import Resized, Screen
from sobelgl.interop.pipeline import Pipeline
from sobelgl.options import require_sigmas
from sobelgl.viewer.drawing import Renderer
from sobelgl.viewer.feeds import Feed, Scene, Stack
from sobelgl.viewer.state import Command, State, keys
from sobelgl.viewer.state.input import handle
from sobelgl.viewer.tasks.auto import Tuner
from sobelgl.viewer.tasks.focus import Focus
from sobelgl.viewer.tasks.playback import Playback
from sobelgl.viewer.tasks.saving import Saver

TICK = 0.1  # the longest that either thread sleeps, in seconds


class Loop:
    """Runs from when it is made until the user quits, it fails, or `close` is called.

    Close it before the engine and the window. Given `frames`, it draws that many as fast as it
    can, and sets `seconds` to the time that they took.
    """

    def __init__(self, window: Screen, feed: Feed, state: State, frames: int | None = None) -> None:
        self._window, self._feed, self._frames = window, feed, frames
        self._engine, self._workers = engine, workers = feed.engine, feed.workers
        self._tuner, self._focus = Tuner(workers), Focus(workers)
        self.saver, self._playback = Saver(engine, workers), Playback()
        self._error: BaseException | None = None
        self.state, self.running = state, True
        self.seconds: float | None = None
        self._ended = threading.Event()
        self._settled: threading.Event | None = None  # what the main thread is waiting for
        try:
            # A daemon, or a program that forgets to close it would never reach its exit handlers.
            threading.Thread(target=self._run, name="sobelgl-window", daemon=True).start()
        except KeyboardInterrupt:  # the thread may have started, and nothing else could end it
            self.running = False
            raise

    # On the main thread.

    def wait(self) -> None:
        """Pass on the window's events until the loop has ended."""
        try:
            while self.running:
                self._window.poll(TICK)
        except BaseException:  # Ctrl-C
            self.saver.abandon()
            raise

    def settle(self) -> None:
        """Wait until the feed's newest frame has been drawn, with its automatic values."""
        self._settled = settled = threading.Event()
        self._window.awake.set()
        while self.running and not settled.wait(TICK):
            pass

    def close(self) -> None:
        """End the loop after its current frame, and raise the error that stopped it, if any."""
        self.running = False
        self._window.awake.set()
        interrupt = None
        while not self._ended.is_set():  # the window must outlive the thread, even after Ctrl-C
            try:
                self._ended.wait(TICK)
            except BaseException as caught:
                interrupt = caught
                self.saver.abandon()
        if interrupt:
            raise interrupt
        error, self._error = self._error, None
        if error:
            raise error

    # On its own thread.

    def _run(self) -> None:
        try:
            # Whatever ends the loop, everything goes in the reverse of this order.
            with Cleanup() as cleanup:
                cleanup.defer(self._workers.close)
                cleanup.defer(self._tuner.stop.set)
                cleanup.defer(self._focus.stop.set)
                cleanup.enter_context(self._window.current(self._engine.device))
                pipeline = cleanup.enter_context(closing(Pipeline(self._engine)))
                self._iterate(Renderer(self._window, pipeline))
        except BaseException as error:
            self._error = error
        finally:
            if self.running:
                self.running = False
                self._window.hide()  # now, since the program may be slow to close it
            self._ended.set()

    def _iterate(self, renderer: Renderer) -> None:
        window, scene, drawn, refresh = self._window, Scene(), self.state, 0.0
        while self.running:
            window.awake.clear()
            settled = self._settled  # first, so that this turn sees all that came before it
            for event in window.events():
                self.state = handle(self.state, event, renderer.overlay.controls)
                if isinstance(event, Resized):
                    renderer.drawn = None
            quitting = Command.QUIT in self.state.requests
            scene = self._update(scene)
            if self.state.held_keys:
                held, self.state = self.state.held_keys, keys.release_held(self.state)
                if held != self.state.held_keys and not quitting:
                    continue  # serve the keys' requests before anything is drawn
            if quitting:
                return
            if self._frames and scene.picture and scene.arrived:
                self._time_frames(renderer, scene, self._frames)
                return
            if hidden := 0 in self.state.window:
                renderer.drawn = None
            drawn = self.state.as_drawn(drawn)
            if drawn.awaits_mask:  # as in a channel that was not on the screen
                scene = scene._replace(picture=None, arrived=False)
            # Pause even with nothing to draw, or a program's arrays would keep the loop busy.
            pause = hidden or renderer.refresh(drawn, scene) or not scene.picture
            if settled and self._tuner.idle and not self.state.held_keys:
                settled.set()
            if pause:
                refresh = max(refresh + window.period, time.monotonic())
                time.sleep(max(0.0, refresh - time.monotonic()))
            playing = self.state.playing and scene.arrived
            window.awake.wait(self._playback.wait if playing else TICK)

    def _update(self, last: Scene) -> Scene:
        """Bring the state up to date, and return what there is to draw."""
        if self._workers.failure:
            raise self._workers.failure
        state = self._feed.update(self._playback.update(self.state, last.arrived))
        if stack := self._feed.stack:
            state = self._tuner.update(_as_volume(state, stack), stack)
            state = self._focus.update(state, stack, last.picture is not None)
            state = self.saver.update(state, stack)
        self.state = state._replace(requests=())
        scene = self._feed.scene(state)._replace(focus=tuple(self._focus.curve))
        if scene.picture and state.filter.smooth:
            try:
                require_smoothable(scene.picture.span)
            except InputError as error:
                self.state = self.state.all_tuned(lambda tuning: tuning.with_smooth(0.0))
                self.state = self.state._replace(message=str(error))
        return scene if state.tuning.ready else scene._replace(picture=None, arrived=False)

    def _time_frames(self, renderer: Renderer, scene: Scene, frames: int) -> None:
        renderer.draw(self.state, scene)  # the first waits for compilers
        started = time.perf_counter()
        for _ in range(frames):
            for event in self._window.events():
                self.state = handle(self.state, event)
            if not self.running or Command.QUIT in self.state.requests:
                return
            renderer.draw(self.state, scene, afresh=True)
        renderer.pipeline.finish()
        self.seconds = time.perf_counter() - started


def _as_volume(state: State, stack: Stack) -> State:
    """Take the stack's spacing, or go back to two dimensions and say why."""
    if not state.filter.spacing:
        return state
    try:
        state = state.with_filter(spacing=stack.voxel(state.given.spacing))
        require_sigmas(state.recipe.filter)
    except InputError as error:
        return state.with_volume(False)._replace(message=f"Cannot filter as a volume: {error}.")
    return state
