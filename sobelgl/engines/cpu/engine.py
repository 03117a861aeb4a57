"""The CPU engine: compiled loops, spread over the cores when a job is large enough."""

from collections import deque
from collections.abc import Sequence
from math import prod

import numpy as np

from sobelgl.core.samples import ENGINE_TYPE, real_type
from sobelgl.engines.cpu.code import this_processor
from sobelgl.engines.cpu.outlines import link
from sobelgl.engines.cpu.plan import plan
from sobelgl.engines.cpu.thread_pool import awake, run_on_threads
from sobelgl.engines.cpu.vectors import LINE, TYPES, size
from sobelgl.engines.frame import Frame
from sobelgl.filter.gaussian import mirrored
from sobelgl.filter.passes import Pass, Region

PASS_PIXELS = 1 << 20  # a volume is smoothed this many at a time, so that they stay in the cache

_NAMES = {np.dtype(name): name for name in ENGINE_TYPE if name in TYPES}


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
        link(out, prod(shape), shape[-1])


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
