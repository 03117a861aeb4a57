"""Test pictures and the two ways of timing."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np

from sobelgl.resources import SAMPLE

# Inputs are rotated through at least this many bytes, so that no cache holds them.
ROTATION = 256 << 20


def picture(shape: tuple[int, int], dtype: str = "int16", seed: int = 0) -> np.ndarray:
    """The bundled sample at 12 bits, tiled to size, with fresh sensor noise."""
    import imagecodecs

    sample = imagecodecs.png_decode(SAMPLE.read_bytes()) >> 4
    repeats = [-(-n // m) for n, m in zip(shape, sample.shape, strict=True)]
    tiled = np.tile(sample, repeats)[: shape[0], : shape[1]]
    return (tiled + np.random.default_rng(seed).integers(0, 16, shape, np.uint16)).astype(dtype)


def copies(nbytes: int) -> int:
    return max(2, min(512, -(-ROTATION // nbytes)))


def wall_time(call: Callable[[int], object], finish: Callable[[], object] = lambda: None) -> float:
    """Seconds for one call: the median of 7 batches of about 30 ms, each ending in `finish`."""

    def batch(first: int, count: int) -> float:
        start = time.perf_counter()
        for index in range(first, first + count):
            call(index)
        finish()
        return (time.perf_counter() - start) / count

    batch(0, 2)
    count = max(1, int(0.03 / batch(2, 2)))
    return median(batch(4 + n * count, count) for n in range(7))


def gpu_time(launch: Callable[[int], object]) -> float:
    """Seconds of GPU time for one launch on the default stream: the median of 7 batches of 40.

    Each batch is queued behind a kernel that waits, so Python's time is not in it.
    """
    import cupy

    wait = cupy.RawKernel(
        'extern "C" __global__ void wait() { auto t = clock64(); while (clock64() - t < 6e6); }',
        "wait",
    )
    launch(0)
    times = []
    for batch in range(7):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        wait((1,), (1,), ())
        start.record()
        for index in range(40 * batch, 40 * batch + 40):
            launch(index)
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 40e3)
    return median(times)
