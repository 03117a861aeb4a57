"""Runs a pass on whole arrays of any strides and type: in one launch, or else through copies."""

from functools import lru_cache
from itertools import islice
from math import prod

from sobelgl.core.samples import engine_type, is_int64, level_of, require_smoothable
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.engines.cuda.launch import ALIGNMENT, MAX_ROWS, Launch
from sobelgl.engines.cuda.memory import DeviceArray, Layout, frame_stride, stacks
from sobelgl.engines.cuda.steps import Steps
from sobelgl.filter.passes import Pass, Region

RUN_PIXELS = 1 << 23  # copying fewer takes less time than Python needs to queue a launch for them
TINY_PIXELS = 256  # such a frame would leave most of a transposing block idle
# Past these, a copy and the tuned kernel are quicker than the strided one.
MOST_CHANNELS, MOST_COLUMN_BYTES = 4, 32


@lru_cache(256)
def single_launch(
    engine: CudaEngine, start: int, layout: Layout, into: tuple[int, Layout] | None, pass_: Pass
) -> Launch | None:
    """Return the one launch that does the whole job, if there is one.

    `start` is the source's address modulo ALIGNMENT. `into` is the same for the result, with its
    layout, or None for a new array.
    """
    source, axes = DeviceArray(start, *layout), len(layout.shape)
    offset, result = into or (0, DeviceArray.dense(0, layout.shape, pass_.dtype).layout)
    out = DeviceArray(offset, *result)
    if _needs_floats(layout.dtype, pass_.nodata) or (is_int64(layout.dtype) and pass_.radius):
        return None
    if pass_.needs_whole_frame and (pass_.operation == "outlines" or pass_.radius or axes > 3):
        return None
    if not out.in_rows or max(source.shape[-2:]) > MAX_ROWS:
        return None
    # Smoothing does columns first, so only the plain filter can take other layouts.
    plain = pass_.operation == "edges" and not pass_.radius
    transposes = plain and source.transposed.in_rows and prod(source.shape[-2:]) > TINY_PIXELS
    if source.in_rows or transposes:
        (run, target), *more = islice(stacks(source, out), 2)
        whole = Region.whole(run.shape)
        return None if more else engine.kernels.filter(run, target, pass_, whole)
    if not plain or axes > 4 or not 0 <= source.strides[-2] < 2**32:
        return None
    # A thread of the strided kernel takes every channel, so a long stack must count as frames.
    at = 1 if axes == 3 and source.shape[0] > MOST_CHANNELS else 0
    source, out = (a.with_axes(at, 4 - axes) for a in (source, out))
    frames, channels = source.shape[:2]
    if frames > MAX_ROWS or channels > MOST_CHANNELS or abs(source.strides[3]) > MOST_COLUMN_BYTES:
        return None
    return engine.kernels.strided(source, out, pass_)


def in_steps(
    engine: CudaEngine, steps: Steps, source: DeviceArray, out: DeviceArray, pass_: Pass
) -> None:
    """Queue a pass, with a conversion on the way in, on the way out, or both."""
    frames, level, nodata = source, 0, pass_.nodata
    if pass_.radius or nodata is not None:
        level = level_for(engine, steps, source, nodata, bool(pass_.radius))
    if level or _needs_floats(frames.dtype, nodata) or _needs_copy(frames):
        frames = steps.temporary(out.shape, engine_type(frames.dtype, nodata is not None))
        steps.convert(source, frames, nodata, level)
        pass_ = pass_._replace(nodata=None)
    edges = steps.temporary(out.shape, out.dtype) if _needs_copy(out) else out
    start, into = frames.pointer % ALIGNMENT, (edges.pointer % ALIGNMENT, edges.layout)
    if launch := single_launch(engine, start, frames.layout, into, pass_):
        launch(frames.pointer, edges.pointer, steps.stream)
    elif pass_.needs_whole_frame:
        steps.filter(frames, edges, pass_)
    else:
        for run, target in stacks(frames, edges):
            engine.filter(run, pass_, Region.whole(run.shape), target, steps.stream)
    if edges is not out:
        steps.convert(edges, out)


def level_for(
    engine: CudaEngine, steps: Steps, source: DeviceArray, nodata: float | None, smoothed: bool
) -> int:
    """Return what to subtract from 64-bit integers before they become floats, as the host does."""
    if not is_int64(source.dtype):
        return 0
    room = steps.temporary((1, 2), "int64").pointer
    with engine.context:  # here, waiting leaves another thread's capture intact
        low, high = steps.kernels.range_of(source, nodata, room, steps.stream)
    require_smoothable(high - low if smoothed else 0)
    return level_of(low, high, exact=nodata is not None)


def _needs_floats(dtype: str, nodata: float | None) -> bool:
    """Return whether the kernels, which subtract wide integers as such, cannot mark nodata."""
    return nodata is not None and dtype in ("int32", "uint32", "int64", "uint64")


def _needs_copy(array: DeviceArray) -> bool:
    """Return whether the filter cannot take an array's layout, or only in many small launches."""
    if frame_stride(array.shape, array.strides) is None:
        return not array.in_rows or max(array.shape[:-2]) * prod(array.shape[-2:]) < RUN_PIXELS
    return not array.in_rows
