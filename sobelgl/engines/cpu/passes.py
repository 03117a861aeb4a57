"""Runs the compiled loops on addresses. Outlines and smoothed volumes take several in turn."""

from collections import deque
from collections.abc import Sequence
from math import prod

import numpy as np

from sobelgl.core.gaussian import mirrored
from sobelgl.core.samples import real_type
from sobelgl.core.settings import Region, Settings
from sobelgl.engines.cpu.linking import link
from sobelgl.engines.cpu.plan import plan
from sobelgl.engines.cpu.thread_pool import awake, run_on_threads
from sobelgl.engines.cpu.vectors import LINE, size

PASS_PIXELS = 1 << 20  # of a volume, smoothed at a time so that they stay in the cache


def run(
    source: int, shape: tuple[int, ...], dtype: str, settings: Settings, region: Region, out: int
) -> None:
    """Filter a region of each of the contiguous frames at an address."""
    loop, args, threads, each = plan(shape, dtype, settings, region, awake())
    scratch = np.empty(threads * each + LINE, np.uint8) if each else None
    aligned = 0 if scratch is None else (scratch.ctypes.data + LINE - 1) & -LINE
    run_on_threads(threads, loop, args, source, out, aligned, each)
    if settings.is_outline:
        link(out, prod(shape), shape[-1])


def run_volume(
    slices: Sequence[int],
    shape: tuple[int, ...],
    dtype: str,
    settings: Settings,
    wanted: range,
    out: int,
) -> None:
    """Filter the wanted slices of a volume. `slices` has the address of each."""
    whole, depth, real = Region.whole(shape), len(slices), real_type(dtype)

    def over(table: np.ndarray, source: str, stage: Settings, part: range, result: int) -> None:
        halo = stage.radius or 1  # mirroring by one slice replicates the border
        table = table[mirrored(np.arange(part.start - halo, part.stop + halo), depth)]
        run(table.ctypes.data, (len(part), *shape), source, stage, whole, result)

    given, edges = np.array(slices, np.int64), settings._replace(smooth=0.0)
    if not settings.radius:
        over(given, dtype, edges, wanted, out)
        return
    count = PASS_PIXELS // prod(shape) + 1
    along_z, in_plane = settings.smoothing(real)
    smoothed, done = np.zeros(depth, np.int64), max(0, wanted.start - 1)
    kept: deque[np.ndarray] = deque(maxlen=3)  # a pass reads slices that the last two smoothed
    for first in wanted[::count]:
        part = range(first, min(first + count, wanted.stop))
        if new := range(done, min(part.stop + 1, depth)):
            blurred = np.empty((len(new), *shape), real)
            kept.append(np.empty_like(blurred))
            source, target = blurred.ctypes.data, kept[-1].ctypes.data
            smoothed[new], done = target + np.arange(len(new)) * blurred[0].nbytes, new.stop
            if along_z.radius:
                over(given, dtype, along_z, new, source)
                run(source, blurred.shape, real, in_plane, whole, target)
            else:
                for z in new:
                    run(slices[z], shape, dtype, in_plane, whole, int(smoothed[z]))
        offset = (first - wanted.start) * prod(shape) * size(settings.dtype)
        over(smoothed, real, edges, part, out + offset)
