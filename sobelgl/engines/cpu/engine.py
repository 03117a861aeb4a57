"""The CPU engine: it cuts a call into tasks, and spreads a large one's loops over the cores."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from sobelgl.core.samples import ENGINE_TYPE, real_type
from sobelgl.core.threads import CORES
from sobelgl.engines.cpu import outlines, pooling, smoothing, volumes
from sobelgl.engines.cpu.arguments import LoopVariant, Sizes, packed, parts
from sobelgl.engines.cpu.code import this_processor
from sobelgl.engines.cpu.loops import PixelLoop, compiled
from sobelgl.engines.cpu.thread_pool import awake, run_on_threads
from sobelgl.engines.cpu.vectors import LINE, TYPES, size
from sobelgl.engines.frame import Frame
from sobelgl.filter.gaussian import mirrored
from sobelgl.filter.passes import Pass, Region

PASS_PIXELS = 1 << 20  # a volume is smoothed this many at a time, so that they stay in the cache

_NAMES = {np.dtype(name): name for name in ENGINE_TYPE if name in TYPES}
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


def run(frame: Frame, pass_: Pass, region: Region, pointer: int) -> None:
    """Write a pass's results to an address. Bool, 8-bit and float16 samples are widened as read."""
    samples, dtype = frame.samples, _NAMES[frame.samples.dtype]
    if not samples.flags.c_contiguous:
        raise ValueError("the CPU engine takes contiguous arrays")
    if not (region.width and region.height and samples.size):
        return
    if dtype == "float16" and not this_processor().reads_float16:
        samples, dtype = samples.astype("float32"), "float32"
    if pass_.operation != "volume":
        _run(samples.ctypes.data, samples.shape, dtype, pass_, region, pointer)
    elif frame.slab:
        addresses, centre = [each.ctypes.data for each in frame.slab], frame.centre
        _run_volume(addresses, samples.shape, dtype, pass_, range(centre, centre + 1), pointer)
    else:
        for volume in samples.reshape(-1, *(1, *samples.shape)[-3:]):
            first = volume.ctypes.data
            slices = range(first, first + volume.nbytes, volume[0].nbytes)
            _run_volume(slices, volume.shape[1:], dtype, pass_, range(len(volume)), pointer)
            pointer += volume.size * size(pass_.dtype)


def _run(
    source: int, shape: tuple[int, ...], dtype: str, pass_: Pass, region: Region, out: int
) -> None:
    """Filter a region of each of the contiguous frames at an address."""
    loop, args, threads, each = plan(shape, dtype, pass_, region, awake())
    scratch = np.empty(threads * each + LINE, np.uint8) if each else None
    aligned = 0 if scratch is None else (scratch.ctypes.data + LINE - 1) & -LINE
    run_on_threads(threads, loop, args, source, out, aligned, each)
    if pass_.operation == "outlines":
        outlines.link(out, prod(shape), shape[-1])


def _run_volume(
    slices: Sequence[int], shape: tuple[int, ...], dtype: str, pass_: Pass, wanted: range, out: int
) -> None:
    """Filter the wanted slices of a volume. `slices` has the address of each."""
    whole, depth, real = Region.whole(shape), len(slices), real_type(dtype)

    def over(table: np.ndarray, source: str, each: Pass, part: range, result: int) -> None:
        halo = each.radius or 1  # mirroring by one slice replicates the border
        table = table[mirrored(np.arange(part.start - halo, part.stop + halo), depth)]
        _run(table.ctypes.data, (len(part), *shape), source, each, whole, result)

    given = np.array(slices, np.int64)
    if not pass_.radius:
        over(given, dtype, pass_, wanted, out)
        return
    count = PASS_PIXELS // prod(shape) + 1
    along_z, in_plane, edges = pass_.split_smoothing(real)
    smoothed, done = np.zeros(depth, np.int64), max(0, wanted.start - 1)
    kept: deque[np.ndarray] = deque(maxlen=3)  # a part reads slices that the last two smoothed
    for first in wanted[::count]:
        part = range(first, min(first + count, wanted.stop))
        if new := range(done, min(part.stop + 1, depth)):
            blurred = np.empty((len(new), *shape), real)
            kept.append(np.empty_like(blurred))
            source, target = blurred.ctypes.data, kept[-1].ctypes.data
            smoothed[new], done = target + np.arange(len(new)) * blurred[0].nbytes, new.stop
            if along_z.radius:
                over(given, dtype, along_z, new, source)
                _run(source, blurred.shape, real, in_plane, whole, target)
            else:
                for z in new:
                    _run(slices[z], shape, dtype, in_plane, whole, int(smoothed[z]))
        offset = (first - wanted.start) * prod(shape) * size(pass_.dtype)
        over(smoothed, real, edges, part, out + offset)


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
