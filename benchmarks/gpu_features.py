"""Outlines and volumes of GPU arrays: the whole call, beside CuPy and a copy."""

from collections.abc import Iterator
from functools import partial

import cupy
from cupyx.scipy import ndimage
from measure import SHAPES, Row, copies, on_device, outline_cases, size, wall_time

from kernels import copy
from sobelgl import sobel

VOLUMES = (256, 256, 256), (301, 333, 407), (512, 512, 512)
timed = partial(wall_time, finish=cupy.cuda.Device().synchronize, seconds=0.01)
combine = cupy.ElementwiseKernel(
    "float32 z, float32 y, float32 x", "float32 edge", "edge = fabsf(x) + fabsf(y) + fabsf(z)"
)


def by_cupy(volume: cupy.ndarray, smooth: float) -> cupy.ndarray:
    if smooth:
        volume = ndimage.gaussian_filter(volume, smooth, output="float32")
    return combine(*(ndimage.sobel(volume, axis, "float32") for axis in range(3)))


def outlines(shape: tuple[int, int]) -> Iterator[Row]:
    usual = 0.0
    for case, (frame, threshold) in outline_cases(shape).items():
        call = partial(sobel, measure="canny", smooth=2, threshold=threshold)
        frames = [cupy.asarray(frame) for _ in range(copies(frame.nbytes))]
        assert (call(frames[0]).get() == call(frame)).all()
        seconds = timed(call, frames)
        yield Row(case, size(shape), seconds, "a usual frame" * bool(usual), usual)
        usual = usual or seconds


def volumes(shape: tuple[int, int, int]) -> Iterator[Row]:
    arrays = on_device(shape, "int16")
    for smooth in 0, 2:
        calls = partial(sobel, volume=True, smooth=smooth), partial(by_cupy, smooth=smooth)
        assert cupy.allclose(*(call(arrays[0]) for call in calls), 0, 0.1 * smooth)
        case, (ours, theirs) = (
            "volume" + ", sigma 2" * bool(smooth),
            (timed(c, arrays) for c in calls),
        )
        yield Row(case, size(shape), ours, "CuPy ndimage", theirs)
        if not smooth:
            yield Row(case, size(shape), ours, "device copy", copy(arrays, "float32"))


def rows() -> Iterator[Row]:
    for shape in SHAPES[2], SHAPES[3], SHAPES[-1]:
        yield from outlines(shape)
    for shape in VOLUMES:
        yield from volumes(shape)
