"""Cuts a call into tasks, and decides how many threads to use."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from sobelgl.core.threads import CORES
from sobelgl.engines.cpu import outlines, pooling, smoothing, volumes
from sobelgl.engines.cpu.arguments import LoopVariant, Sizes, packed, parts
from sobelgl.engines.cpu.code import this_processor
from sobelgl.engines.cpu.loops import PixelLoop, compiled
from sobelgl.engines.cpu.vectors import size
from sobelgl.filter.passes import Pass, Region

PIXELS_PER_THREAD = 100_000  # with fewer pixels, another thread costs more than it saves
WAKING = 4  # a thread that must be woken first needs this many times the pixels
TASKS_PER_THREAD = 8  # so that a thread that starts late, or runs slowly, does fewer
RING_BYTES = 600_000  # what smoothing may keep in a core's own cache
STREAMED_WIDTH = 1536
LOOPS: dict[str, type[PixelLoop]] = {
    "volume": volumes.VolumeLoop,
    "smooth_z": volumes.SmoothingLoop,
    "outlines": outlines.RidgeLoop,
}


class Plan(NamedTuple):
    """A compiled loop, its packed arguments, and what it needs."""

    loop: int
    args: bytes
    threads: int
    scratch_bytes: int  # for each thread


@lru_cache(256)
def plan(shape: tuple[int, ...], source: str, pass_: Pass, region: Region, awake: bool) -> Plan:
    """Plan a call. `awake` says whether the threads are still running from the last one."""
    x, y, width, height, step = region
    lines, radius = prod(shape[:-2]) * region.shape[0], pass_.radius
    result_bytes = lines * region.shape[1] * size(pass_.dtype)
    # Streaming stores skip reading the result's memory first, but are slow at each row's ends.
    large = result_bytes > this_processor().streaming_bytes and width >= STREAMED_WIDTH
    variant = LoopVariant(
        source,
        pass_.dtype,
        pass_.operation,
        pass_.measure,
        smoothed=radius > 0,
        thresholded=pass_.threshold > 0,
        mask=pass_.mask,
        signed=pass_.signed,
        pooled=step > 1,
        streamed=large and step == 1 and pass_.operation in ("edges", "volume", "image"),
    )
    # A pixel's cost, as a multiple of a plain one's.
    cost = (3 + radius // 4 if radius else 1) + (pass_.measure == "l2") + variant.pooled
    cost += {"volume": 1, "despike": 3}.get(pass_.operation, 0)
    work = prod(shape[:-2]) * height * width * cost
    threads = max(1, min(CORES, work // PIXELS_PER_THREAD // (1 if awake else WAKING)))

    across = parts(width * smoothing.column_bytes(variant, radius), RING_BYTES) if radius else 1
    task_width = parts(width, across * step) * step
    # A task also reads the rows around its own, so it must be much taller than they are.
    worthwhile = lines * across * step // (threads * max(32, 8 * radius))
    tasks = threads * max(1, min(TASKS_PER_THREAD, worthwhile)) if threads > 1 else 1
    task_lines = parts(lines, parts(tasks, across))

    # A block wider than the region is pooled as one of the region's width.
    pitch = smoothing.pitch(task_width if step < width else width, radius)
    scratch_bytes = pitch * pooling.COLUMN_BYTES if variant.pooled else 0
    scratch_bytes += pitch * outlines.COLUMN_BYTES if pass_.operation == "outlines" else 0
    scratch_bytes += smoothing.scratch_bytes(variant, pitch, radius) if radius else 0

    bounds = x, y, x + width, y + height
    sizes = Sizes(shape[-1], shape[-2], *bounds, step, radius, lines, task_lines, task_width, pitch)
    loop = compiled(LOOPS.get(pass_.operation, PixelLoop), variant, this_processor())
    return Plan(loop, packed(variant, sizes, pass_), threads, scratch_bytes)
