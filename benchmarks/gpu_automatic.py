"""Outlines and masks of GPU arrays with no options, beside cuCIM's automatic thresholds."""

from collections.abc import Iterator
from functools import partial

import cupy
from cucim.skimage.feature import canny
from measure import SCENES, SHAPES, Row, copies, size, wall_times

from sobelgl import choose, sobel

timed = partial(wall_times, finish=cupy.cuda.Device().synchronize)
by_cucim = partial(
    canny, sigma=2, low_threshold=0.8, high_threshold=0.9, use_quantiles=True, mode="reflect"
)


def rows() -> Iterator[Row]:
    for name, scene in SCENES.items():
        for shape in SHAPES[0], SHAPES[2], SHAPES[-1]:
            first = cupy.asarray(frame := scene(shape))
            assert choose(first, measure="canny") == choose(frame, measure="canny")
            # Each is moved and raised, so that each gives other values.
            frames = [cupy.roll(first, 37 * n) + n for n in range(copies(frame.nbytes))]
            calls = partial(sobel, measure="canny"), by_cucim, partial(sobel, view="mask")
            ours, theirs, mask = timed(calls, frames)
            yield Row(f"outlines of {name}", size(shape), ours, "cuCIM", theirs)
            if shape == SHAPES[2]:
                yield Row(f"a mask of {name}", size(shape), mask)
