"""Outlines and volumes of NumPy arrays, beside OpenCV, scikit-image, SciPy and Halide."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from timeit import timeit

import cv2
import numpy as np
from measure import SHAPES, Row, outline_cases, picture, size, wall_time, wall_times
from scipy import ndimage
from skimage import feature

from sobelgl import sobel
from sobelgl.core.threads import CORES

VOLUMES = (128, 512, 512), (101, 333, 407)


def by_opencv(frame: np.ndarray, threshold: tuple[float, float]) -> np.ndarray:
    # Its 16-bit gradients are right only because these pictures have 12 bits.
    blurred = cv2.GaussianBlur(frame, (17, 17), 2).view("int16")
    gx, gy = (cv2.Sobel(blurred, cv2.CV_16S, dx, 1 - dx) for dx in (1, 0))
    return cv2.Canny(gx, gy, *threshold, L2gradient=True)


def by_scipy(volume: np.ndarray, smooth: float) -> np.ndarray:
    if smooth:
        volume = ndimage.gaussian_filter(volume, smooth, output="float32")
    return sum(np.abs(ndimage.sobel(volume, axis, "float32")) for axis in range(3))


def once(call: Callable[[], np.ndarray], wanted: np.ndarray, slack: float) -> float:
    """The time of a slow peer, whose result is then checked."""
    got = []
    seconds = timeit(lambda: got.append(call()), number=1)
    assert np.isclose(got[0], wanted, 0, slack).mean() > 0.9999
    return seconds


def outlines(shape: tuple[int, int]) -> Iterator[Row]:
    (name, (frame, threshold)), *worst = outline_cases(shape).items()
    ours = partial(sobel, measure="canny", smooth=2, threshold=threshold)
    assert abs(by_opencv(frame, threshold).mean() / ours(frame).mean() - 1) < 0.15
    usual, opencv = wall_times([ours, partial(by_opencv, threshold=threshold)], [frame])
    yield Row(name, size(shape), usual, "OpenCV", opencv)
    skimage = partial(feature.canny, np.float32(frame), 2, *threshold, mode="reflect")
    yield Row(name, size(shape), usual, "scikit-image", once(skimage, ours(frame) > 0, 0))
    for name, (frame, threshold) in worst:
        strong = ours(frame, threshold=(threshold[1],) * 2)
        assert ours(frame, threshold=threshold).mean() > 3 * strong.mean()  # most lines are linked
        seconds = wall_time(partial(ours, threshold=threshold), [frame])
        yield Row(name, size(shape), seconds, "a usual frame", usual)


def volumes(shape: tuple[int, int, int]) -> Iterator[Row]:
    volume = picture((shape[0] * shape[1], shape[2])).reshape(shape)
    out = np.empty(shape, "float32")
    for smooth in 0, 2:
        ours = partial(sobel, volume=True, smooth=smooth, out=out)
        case, seconds = "volume" + ", sigma 2" * bool(smooth), wall_time(ours, [volume])
        yield Row(
            case,
            size(shape),
            seconds,
            "SciPy",
            once(partial(by_scipy, volume, smooth), out, smooth / 10),
        )
        if find_spec("halide") and not smooth:
            from halide_peer import volume_pipelines

            theirs = np.empty_like(out)
            runs = [
                lambda volume, run=run, theirs=theirs: run(volume, theirs)
                for run in volume_pipelines()
            ]
            seconds, *others = wall_times([ours, *runs], [volume])
            assert np.array_equal(out, theirs)
            yield Row(case, size(shape), seconds, "Halide", min(others))


def rows() -> Iterator[Row]:
    cv2.setNumThreads(CORES)
    for shape in (1080, 1920), SHAPES[2], SHAPES[3]:
        yield from outlines(shape)
    for shape in VOLUMES:
        yield from volumes(shape)
