"""Cuts a call into tasks, and decides how many threads to use."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from sobelgl.core.measures import MEASURES
from sobelgl.core.settings import Region, Settings
from sobelgl.core.threads import CORES
from sobelgl.engines.cpu import outlines, pooling, smoothing, volumes
from sobelgl.engines.cpu.arguments import Sizes, Variant, packed, parts
from sobelgl.engines.cpu.code import this_processor
from sobelgl.engines.cpu.loops import Loop, compiled
from sobelgl.engines.cpu.vectors import size

PIXELS_PER_THREAD = 100_000  # with fewer, another thread costs more than it saves
WAKING = 4  # times as many, if it must be woken first
TASKS_PER_THREAD = 8  # so that a thread that starts late, or runs slowly, does fewer
RING_BYTES = 600_000  # what smoothing may keep in a core's own cache
STREAMED_WIDTH = 1536


class Plan(NamedTuple):
    """A compiled loop, its packed arguments, and what it needs."""

    loop: int
    args: bytes
    threads: int
    scratch_bytes: int  # for each thread


@lru_cache(256)
def plan(
    shape: tuple[int, ...], source: str, settings: Settings, region: Region, awake: bool
) -> Plan:
    """Plan a call. `awake` says whether the threads are still running from the last one."""
    x, y, width, height, step = region
    lines, radius = prod(shape[:-2]) * region.shape[0], settings.radius
    result_bytes = lines * region.shape[1] * size(settings.dtype)
    # Streaming stores skip reading the result's memory first, but are slow at each row's ends.
    streamed = result_bytes > this_processor().streaming_bytes and width >= STREAMED_WIDTH
    variant = Variant(
        source,
        settings.dtype,
        settings.value,
        smoothed=radius > 0,
        thresholded=settings.threshold > 0 and not settings.is_image,
        mask=settings.is_mask,
        signed=MEASURES[settings.measure].signed and not settings.is_image,
        pooled=step > 1,
        large=step == 1 and not (settings.is_outline or settings.stage) and streamed,
    )
    work = prod(shape[:-2]) * height * width * (_cost(variant, radius) + settings.is_volume)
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
    scratch_bytes += pitch * outlines.COLUMN_BYTES if settings.is_outline else 0
    scratch_bytes += smoothing.scratch_bytes(variant, pitch, radius) if radius else 0

    sizes = Sizes(
        shape[-1],
        shape[-2],
        x,
        y,
        x + width,
        y + height,
        step,
        radius,
        lines,
        task_lines,
        task_width,
        pitch,
    )
    loop = compiled(_kind(settings), variant, this_processor())
    return Plan(loop, packed(variant, sizes, settings), threads, scratch_bytes)


def _kind(settings: Settings) -> type[Loop]:
    if settings.stage == "z_smoothed":
        return volumes.SmoothingLoop
    if settings.is_volume:
        return volumes.VolumeLoop
    return outlines.RidgeLoop if settings.is_outline else Loop


def _cost(variant: Variant, radius: int) -> int:
    """Return a pixel's cost, as a multiple of a plain one's."""
    return (3 + radius // 4 if radius else 1) + (variant.value in ("l2", "canny")) + variant.pooled
