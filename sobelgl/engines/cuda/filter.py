"""`sobel()` for arrays that are on the GPU, on their own streams."""

import atexit
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.errors import Cleanup, CudaError
from sobelgl.core.samples import engine_type, is_long, level_of, require_smoothable
from sobelgl.core.settings import Region, Settings
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.arrays import GpuArray, is_being_captured
from sobelgl.engines.cuda.context import current_context, program_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.engine import CudaEngine, DeviceFrame
from sobelgl.engines.cuda.launch import ALIGNMENT, MAX_ROWS, Launch
from sobelgl.engines.cuda.memory import ITEM_SIZE, DeviceArray, Layout, frame_stride, order, stacks
from sobelgl.engines.cuda.passes import Passes
from sobelgl.engines.cuda.results import Results

RUN_PIXELS = 1 << 23  # fewer are copied sooner than Python can queue a launch for them
TINY_PIXELS = 256  # such a frame would leave most of a transposing block idle
# Past these, a copy and the tuned kernel are quicker than the strided one.
MOST_CHANNELS, MOST_COLUMN_BYTES = 4, 32


class Session(NamedTuple):
    """What is kept for one CUDA context, until the program ends."""

    engine: CudaEngine
    results: Results


class _Temporaries:
    """Arrays from the source's own library, which frees them in stream order after the call.

    During a capture they are the graph's own. CuPy would give their memory to the program's next
    arrays, which each launch of the graph would then overwrite.
    """

    def __init__(self, session: Session, like: GpuArray) -> None:
        self._session, self._like, self._held = session, like, list[Any]()
        self._of_graph = list[int]()

    def __call__(self, shape: tuple[int, ...], dtype: str) -> DeviceArray:
        if is_being_captured(self._like):
            pointer = int(cu.cuMemAllocAsync(prod(shape) * ITEM_SIZE[dtype], self._like.stream))
            self._of_graph.append(pointer)
        else:
            array, pointer = _new(self._session, self._like, shape, dtype)
            self._held.append(array)
        return DeviceArray.dense(pointer, shape, dtype)

    def close(self) -> None:
        """Make the graph free its arrays at this point of each launch."""
        for pointer in self._of_graph:
            cu.cuMemFreeAsync(pointer, self._like.stream)


_sessions: dict[object, Session] = {}
_opening = threading.Lock()


def filter_on_gpu(
    source: GpuArray, settings: Settings, nodata: float | None, into: GpuArray | tuple[int, ...]
) -> Any:
    """Queue the filter into an array or, given a shape, into a new one, which is returned."""
    session = _sessions.get(source.device) or _open(source.device, source.device, borrow=False)
    # Usually the context is current already, and a push and a pop would double the call's time.
    if current_context() == session.engine.context.handle:
        try:
            return _filter(session, source, settings, nodata, into)
        except driver.pycuda().Error as error:
            raise driver.translated(error) from error
    session = _session(source.device)
    with session.engine.context:
        return _filter(session, source, settings, nodata, into)


def new_like(source: GpuArray, dtype: str) -> tuple[Any, GpuArray]:
    """Return a new array of the source's shape and kind, and its description."""
    session, shape = _session(source.device), source.layout.shape
    with session.engine.context:
        array, pointer = _new(session, source, shape, dtype)
    layout = DeviceArray.dense(0, shape, dtype).layout
    return array, GpuArray(pointer, layout, source.device, source.stream, source.empty, array)


def picked_frames(
    source: GpuArray, nodata: float | None, picks: Sequence[int]
) -> Iterator[DeviceFrame]:
    """Yield those frames of the array, to be measured. Each lasts until the next is asked for."""
    session = _session(source.device)
    engine, temporary = session.engine, _Temporaries(session, source)
    shape, dtype = source.layout.shape, engine_type(source.layout.dtype, nodata is not None)
    with engine.context:
        held, level = (
            temporary((1, *shape[-2:]), dtype),
            _level(engine, source, nodata, False, temporary),
        )
    for pick in picks:
        frame = source.view
        for index in np.unravel_index(pick, shape[:-2]):
            frame = frame.part(int(index))
        with engine.context:
            engine.kernels.convert(frame, held.part(0), source.stream, nodata, level)
            order(source.stream, engine.stream)
        yield DeviceFrame(engine, held)


def _filter(
    session: Session,
    source: GpuArray,
    settings: Settings,
    nodata: float | None,
    into: GpuArray | tuple[int, ...],
) -> Any:
    if isinstance(into, GpuArray):
        out, result, pointer = into, None, into.pointer
    else:
        out, (result, pointer) = None, _new(session, source, into, settings.dtype)
    if 0 in source.layout.shape:
        return result
    if out and out.stream != source.stream:
        order(out.stream, source.stream)
    start, target = source.pointer % ALIGNMENT, out and (pointer % ALIGNMENT, out.layout)
    if launch := _direct(session.engine, start, source.layout, target, settings, nodata):
        launch(source.pointer, pointer, source.stream)
    else:
        dense = DeviceArray.dense(pointer, source.layout.shape, settings.dtype)
        with closing(_Temporaries(session, source)) as temporary:
            _in_steps(
                session.engine, source, settings, nodata, out.view if out else dense, temporary
            )
    if source.empty is None or (out and out.empty is None):
        with session.engine.context:  # in which waiting does not break another thread's capture
            cu.cuStreamSynchronize(source.stream)
    elif out and out.stream != source.stream:
        order(source.stream, out.stream)
    return result


@lru_cache(256)
def _direct(
    engine: CudaEngine,
    start: int,
    layout: Layout,
    into: tuple[int, Layout] | None,
    settings: Settings,
    nodata: float | None,
) -> Launch | None:
    """Return the one launch that does the whole job, if there is one. New arrays are aligned."""
    source, axes = DeviceArray(start, *layout), len(layout.shape)
    out = (
        DeviceArray(into[0], *into[1])
        if into
        else DeviceArray.dense(0, source.shape, settings.dtype)
    )
    if _needs_floats(layout.dtype, nodata) or (is_long(layout.dtype) and settings.radius):
        return None
    if settings.is_outline or (settings.spacing and (settings.radius or axes > 3)):
        return None
    if not out.in_rows or max(source.shape[-2:]) > MAX_ROWS:
        return None
    # Smoothing does columns first, so only the plain filter can take other layouts.
    plain = not (settings.radius or settings.spacing)
    transposes = plain and source.transposed.in_rows and prod(source.shape[-2:]) > TINY_PIXELS
    if source.in_rows or transposes:
        (run, target), *more = islice(stacks(source, out), 2)
        return (
            None
            if more
            else engine.kernels.filter(run, target, settings, Region.whole(run.shape), nodata)
        )
    if not plain or axes > 4 or not 0 <= source.strides[-2] < 2**32:
        return None
    # A thread of the strided kernel takes every channel, so a long stack must count as frames.
    at = 1 if axes == 3 and source.shape[0] > MOST_CHANNELS else 0
    source, out = (a.with_axes(at, 4 - axes) for a in (source, out))
    frames, channels = source.shape[:2]
    if frames > MAX_ROWS or channels > MOST_CHANNELS or abs(source.strides[3]) > MOST_COLUMN_BYTES:
        return None
    return engine.kernels.strided(source, out, settings, nodata)


def _needs_floats(dtype: str, nodata: float | None) -> bool:
    """Return whether the kernels, which subtract wide integers as such, cannot mark nodata."""
    return nodata is not None and dtype in ("int32", "uint32", "int64", "uint64")


def _needs_copy(array: DeviceArray) -> bool:
    """Return whether the filter cannot take an array's layout, or only in many small launches."""
    if frame_stride(array.shape, array.strides) is None:
        return not array.in_rows or max(array.shape[:-2]) * prod(array.shape[-2:]) < RUN_PIXELS
    return not array.in_rows


def _in_steps(
    engine: CudaEngine,
    source: GpuArray,
    settings: Settings,
    nodata: float | None,
    out: DeviceArray,
    temporary: _Temporaries,
) -> None:
    """Filter with a conversion on the way in, on the way out, or both."""
    frames = source.view
    level = _level(engine, source, nodata, bool(settings.radius), temporary)
    if level or _needs_floats(frames.dtype, nodata) or _needs_copy(frames):
        frames = temporary(out.shape, engine_type(frames.dtype, nodata is not None))
        engine.kernels.convert(source.view, frames, source.stream, nodata, level)
        nodata = None
    edges = temporary(out.shape, out.dtype) if _needs_copy(out) else out
    start, into = frames.pointer % ALIGNMENT, (edges.pointer % ALIGNMENT, edges.layout)
    if launch := _direct(engine, start, frames.layout, into, settings, nodata):
        launch(frames.pointer, edges.pointer, source.stream)
    elif settings.in_stages():
        Passes(engine.kernels, source.stream, temporary).filter(frames, edges, settings, nodata)
    else:
        for run, target in stacks(frames, edges):
            engine.filter(run, settings, Region.whole(run.shape), target, source.stream, nodata)
    if edges is not out:
        engine.kernels.convert(edges, out, source.stream)


def _level(
    engine: CudaEngine,
    source: GpuArray,
    nodata: float | None,
    smoothed: bool,
    temporary: _Temporaries,
) -> int:
    """Return what to subtract from 64-bit integers before they become floats, as the host does."""
    if not is_long(source.layout.dtype) or (nodata is None and not smoothed):
        return 0
    room = temporary((1, 2), "int64").pointer
    with engine.context:
        low, high = engine.kernels.range_of(source.view, nodata, room, source.stream)
    require_smoothable(high - low if smoothed else 0)
    return level_of(low, high, exact=nodata is not None)


def _new(session: Session, like: GpuArray, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
    if like.empty:
        return like.empty(like.owner, shape, dtype)
    result = session.results.new(shape, dtype)
    return result, result.pointer


def _session(device: int) -> Session:
    """Use the program's own PyCUDA context if one is current, and else the primary context."""
    session, own = _open(device, device, borrow=False), program_context(device)
    if own is None or own.handle == session.engine.context.handle:
        return session
    return _open(own, device, borrow=True)


def _open(key: object, device: int, borrow: bool) -> Session:
    with _opening:
        if key not in _sessions:
            engine = CudaEngine(device, borrow=borrow)
            _sessions[key] = Session(engine, Results(engine.context))
            atexit.register(_close, key)
        return _sessions[key]


def _close(key: object) -> None:
    _direct.cache_clear()
    engine, results = _sessions.pop(key)
    # The program may have destroyed its context, or faulted in it. Then nothing is left to free.
    with suppress(CudaError, driver.pycuda().Error), Cleanup() as cleanup:
        cleanup.defer(engine.close)
        results.close()
