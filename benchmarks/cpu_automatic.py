"""Outlines of NumPy arrays with no options, beside OpenCV with its thresholds given."""

from collections.abc import Iterator
from functools import partial

import cv2
from cpu_features import by_opencv
from measure import SCENES, Row, size, wall_times

from sobelgl import choose, sobel
from sobelgl.core.threads import CORES


def rows() -> Iterator[Row]:
    cv2.setNumThreads(CORES)
    for name, scene in SCENES.items():
        for shape in (480, 640), (1080, 1920), (2160, 3840):
            frames = [scene(shape, seed=seed) for seed in range(4)]
            threshold = choose(frames[0], measure="canny", smooth=2)["threshold"]
            calls = partial(sobel, measure="canny"), partial(by_opencv, threshold=threshold)
            ours, theirs = wall_times(calls, frames, seconds=0.1)
            yield Row(f"outlines of {name}", size(shape), ours, "OpenCV", theirs)
