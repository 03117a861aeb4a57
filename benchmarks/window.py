"""The 1280x720 window: one frame, `Viewer.show` in a program's loop, and a stack in motion.

A frame's time leaves out the swap of buffers, which on a virtual screen is a copy through the X
server. The other rows include it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import tifffile
from measure import SHAPES, Row, picture, size
from OpenGL import GL

from sobelgl import PixelBuffer, Viewer
from sobelgl.engines import open_engine
from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.finding import discover
from sobelgl.files.normalise import Stored, normalised
from sobelgl.files.reading import PLAIN
from sobelgl.filter.passes import Region
from sobelgl.gl.screen import Button, Key, Pointer
from sobelgl.gl.window import Window
from sobelgl.interop.pipeline import Pipeline
from sobelgl.options import Options
from sobelgl.viewer.drawing import Renderer
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.feeds.files import FileFeed
from sobelgl.viewer.loop import Loop
from sobelgl.viewer.screens import SIZE
from sobelgl.viewer.state import State, camera, starting
from sobelgl.viewer.state.tuning import Tuning
from sobelgl.viewer.tasks import Workers

STACK = 32, 2048, 2048
visible = camera.visible


def rows() -> Iterator[Row]:
    with closing(open_engine("auto")) as engine:
        with closing(Window(SIZE, vsync=False)) as window, window.current():
            yield from frames(window, engine)
        yield from programs(engine)
        yield from stacks(engine)


def mean_time(call: Callable[[], object], finish: Callable[[], object], seconds: float) -> float:
    """A mean and not a median, so that it takes in what happens a few times a second."""
    for _ in range(3):
        call()
    finish()
    start, count = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        call()
        count += 1
    finish()
    return (time.perf_counter() - start) / count


def whole_image(state: State, bottom_up: bool) -> tuple:
    return Region.whole(state.image[::-1]), visible(state, bottom_up)[1]


def frames(window: Window, engine: Engine) -> Iterator[Row]:
    def frame_time(state: State) -> float:
        return mean_time(partial(renderer.draw, state, scene, afresh=True), GL.glFinish, 0.6)

    def outlines(state: State) -> None:
        tuning = state.tuning.with_smooth(2.0).with_thresholds(140, next(thresholds))
        renderer.draw(state.tuned(tuning.with_filter(measure="canny")), scene)

    def bare() -> None:
        with buffer.map():
            pass
        buffer.upload()

    thresholds = cycle([280.0, 320.0])
    with closing(Pipeline(engine)) as pipeline:
        renderer = Renderer(window, pipeline)
        for shape in (SHAPES[1], SHAPES[2], SHAPES[-1]):
            scene = Scene(engine.load(Frame(picture(shape))), "picture")
            tuning, name, pixels = Tuning(contrast=(0, 4095)), engine.name, size(shape)
            state = State(window=SIZE, image=shape[::-1], tunings=(tuning,), cursor=(640, 300))
            with patch.object(window, "swap", GL.glFlush):
                ours = frame_time(state)
                with patch.object(renderer, "overlay"):
                    renderer.overlay.draw = renderer.overlay.update = lambda *_, **__: None
                    yield Row(f"{name}, edges", pixels, ours, "no status bar", frame_time(state))
                    if engine.device is not None:
                        with patch.object(camera, "visible", whole_image):
                            sample = frame_time(state.with_filter(kernel="texture"))
                        yield Row(f"{name}, edges", pixels, ours, "the sample's way", sample)
                smoothed = frame_time(state.tuned(tuning.with_smooth(2.0)))
                yield Row(f"{name}, edges at sigma 2", pixels, smoothed, "edges", ours)
                retraced = mean_time(partial(outlines, state), GL.glFinish, 0.6)
                yield Row(f"{name}, outlines at a new threshold", pixels, retraced, "edges", ours)
                both = frame_time(state.with_view("overlay"))
                yield Row(f"{name}, edges over image", pixels, both, "edges", ours)
            yield Row(f"{name}, edges, with the swap", pixels, frame_time(state))
            rgb = normalised(Stored(np.dstack([picture(shape, "uint16")] * 3)))
            scene = Scene(engine.load(rgb), "picture")
            with patch.object(window, "swap", GL.glFlush):
                coloured = frame_time(state.with_view("overlay"))
            yield Row(f"{name}, edges over colour", pixels, coloured, "over grey", both)
    if engine.device is not None:
        with PixelBuffer(SIZE[::-1]) as buffer:
            yield Row("map, unmap and upload alone", "1280x720", mean_time(bare, GL.glFinish, 0.3))


def with_show(
    name: str, array: object, step: Callable[[], object], finish: Callable[[], object]
) -> tuple[float, Row]:
    """The time of a step and a `show`, and a row for how often the window was drawn meanwhile."""
    swaps, swap = [], Window.swap
    counted = patch.object(Window, "swap", lambda w: (swap(w), swaps.append(time.perf_counter())))
    with counted, Viewer() as viewer:
        while len(swaps) < 60:  # the first frames compile, and measure the strength
            viewer.show(array)
            finish()
        swaps.clear()
        both = mean_time(lambda: (step(), viewer.show(array)), finish, 1.5)
        between, refresh = float(np.diff(swaps).mean()), viewer._window.period
    return both, Row(f"{name}, between frames", size(array.shape), between, "a refresh", refresh)


def programs(engine: Engine) -> Iterator[Row]:
    if engine.device is not None:
        import cupy

        height = cupy.asarray(picture((1024, 1024), "float32"))
        speed, pull = cupy.zeros_like(height), cupy.empty_like(height)

        def step() -> None:
            cupy.multiply(height, -1e-9, out=pull)
            cupy.add(speed, pull, out=speed)
            cupy.multiply(speed, 0.99, out=speed)
            cupy.add(height, speed, out=height)

        finish = cupy.cuda.Device().synchronize
        alone = mean_time(step, finish, 0.5)
        both, drawn = with_show("simulation", height, step, finish)
        yield Row("simulation step with show", "1024x1024", both, "without show", alone)
        yield drawn
    for shape in ((1024, 1024), SHAPES[2]):
        array = picture(shape, "uint16")
        copy = mean_time(partial(np.copyto, array.copy(), array), lambda: None, 0.5)
        shown, drawn = with_show(f"{engine.name}, NumPy", array, lambda: None, lambda: None)
        yield Row(f"{engine.name}, show of NumPy", size(shape), shown, "a bare copy", copy)
        yield drawn


def stacks(engine: Engine) -> Iterator[Row]:
    first = picture(STACK[1:], "uint16")
    for kind, compression in (("plain", None), ("Deflate", "zlib")):
        with TemporaryDirectory() as folder:
            tifffile.imwrite(
                path := Path(folder, "stack.tif"),
                (np.roll(first, 9 * n) for n in range(STACK[0])),
                shape=STACK,
                dtype="uint16",
                compression=compression,
                compressionargs=compression and {"level": 1},
            )
            for motion, between, refresh in in_motion(engine, path, Options()):
                name = f"{engine.name}, {motion} a {kind} TIFF"
                yield Row(name, size(STACK), between, "a refresh", refresh)
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "scan.npy"), picture((200 * 512, 512)).reshape(200, 512, 512))
        for motion, between, refresh in in_motion(engine, path, Options(volume=True, smooth=2)):
            name = f"{engine.name}, {motion} a volume at sigma 2"
            yield Row(name, "200 of 512x512", between, "a refresh", refresh)


def in_motion(engine: Engine, path: Path, options: Options) -> Iterator[tuple[str, float, float]]:
    """The time from one of the file's frames to the next on the screen."""
    shown, draw = [], Renderer.draw

    def counted(renderer: Renderer, state: State, scene: Scene) -> None:
        draw(renderer, state, scene)
        if scene.picture and (not shown or scene.picture is not shown[-1]):
            shown[:] = [*[None] * len(shown), scene.picture]

    def scrub() -> None:
        """To and fro, at two frames for each refresh."""
        share = abs(2 * time.perf_counter() / window.period / STACK[0] % 2 - 1)
        window.post(Pointer((share * SIZE[0], SIZE[1] - 60)))

    def between(move: Callable[[], object]) -> float:
        before, start = len(shown), time.perf_counter()
        while time.perf_counter() < start + 1.5:
            move()
            window.poll(0.004)
        return (time.perf_counter() - start) / max(1, len(shown) - before)

    with ExitStack() as stack:
        stack.enter_context(patch.object(Renderer, "draw", counted))
        window = stack.enter_context(closing(Window(SIZE, vsync=True)))
        workers = Workers(window.awake.set)
        feed = FileFeed(engine, workers, options, PLAIN, strict=True)
        state = feed.open(starting(options), *discover([path]))
        loop = stack.enter_context(closing(Loop(window, feed, state)))
        while loop.running and not shown:
            window.poll(0.01)
        window.post(Key("Space"))
        yield "playing", between(lambda: None), window.period
        scrub()
        window.post(Button(down=True))
        yield "scrubbing", between(scrub), window.period
