"""The CPU engine: the compiled loops, spread over the cores when a job is worth it."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from sobelgl.cpu.loops import loop
from sobelgl.samples import TYPE_NAMES
from sobelgl.settings import Region, Settings
from sobelgl.threads import CORES

# Waking a thread costs about as much as filtering a quarter of this many pixels.
PIXELS_PER_THREAD = 1 << 20


@cache
def _pool() -> ThreadPoolExecutor:
    # Numba's own thread pools are not safe both from several threads and after a fork.
    return ThreadPoolExecutor(CORES, "sobelgl-cpu")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class CpuEngine:
    """Filters contiguous frames, or stacks of them, where they lie."""

    name = "cpu"

    def close(self) -> None:
        """There is nothing to release."""

    def load(self, frame: np.ndarray) -> np.ndarray:
        return frame

    def render(
        self, frame: np.ndarray, settings: Settings, region: Region, out: np.ndarray
    ) -> None:
        x, y, width, height, step = region
        source, result = frame.reshape(-1, *frame.shape[-2:]), out.reshape(-1, *region.shape)
        run = loop(settings.value, TYPE_NAMES[frame.dtype], settings.dtype, step > 1)
        job = source, result, x, y, x + width, y + height, step, settings.strength, settings.black
        rows = len(result) * result.shape[1]
        threads = max(1, min(CORES, rows, len(source) * width * height // PIXELS_PER_THREAD))
        others = [
            _pool().submit(run, *job, rows * part // threads, rows * (part + 1) // threads)
            for part in range(1, threads)
        ]
        try:
            run(*job, 0, rows // threads)
        finally:
            # Even after Ctrl-C: `out` may be a mapped buffer that is about to go.
            if others:
                wait(others)
        for other in others:
            other.result()

    def fetch(self, frame: np.ndarray, settings: Settings, region: Region) -> np.ndarray:
        result = np.empty(region.shape, settings.dtype)
        self.render(frame, settings, region, result)
        return result
