"""`sobel()` for arrays that are on the GPU, on their own streams."""

import atexit
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sobelgl.arrays.arguments import OVERLAP, check_out, has_one_channel
from sobelgl.arrays.dlpack import ResultPool
from sobelgl.arrays.gpu import GpuArray, is_being_captured, on_gpu
from sobelgl.core.errors import Cleanup, CudaError, InputError
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.context import Context, current_context, program_context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.engine import CudaEngine, DeviceFrame
from sobelgl.engines.cuda.launch import ALIGNMENT
from sobelgl.engines.cuda.memory import ITEM_SIZE, DeviceArray, order
from sobelgl.engines.cuda.steps import Steps
from sobelgl.engines.cuda.strides import in_steps, level_for, single_launch
from sobelgl.engines.cuda.tiles import DeviceTiles, Workspace
from sobelgl.engines.tiles import Grid
from sobelgl.filter.passes import Pass, Region

Into = GpuArray | tuple[int, ...]  # an array to fill, or the shape of a new one


class GpuStack:
    """An array on a GPU."""

    __slots__ = ("_given", "_nodata", "_slab", "_source", "shape")

    def __init__(self, array: GpuArray, nodata: float | None, named: bool) -> None:
        one_channel = not named and has_one_channel(array.layout.shape)
        self._given, self._nodata = array, nodata
        self._source = array.part(0, -1) if one_channel else array
        self.shape = self._source.layout.shape

    @property
    def context(self) -> Context:
        """What must be current while its frames or tiles are in use."""
        return _session(self._source.device).engine.context

    def slab(self, numbers: Sequence[int], centre: int) -> DeviceFrame:
        """Return one of those frames with all as its slab. It lasts until the next is asked for."""
        engine, whole = _session(self._source.device).engine, Grid(Region.whole(self.shape))
        self._slab = self.tiles([(number, whole) for number in numbers])
        order(self._source.stream, engine.stream)
        slab = self._slab.array
        return DeviceFrame(samples=slab.part(centre), slab=slab, centre=centre, engine=engine)

    def tiles(self, picks: Sequence[tuple[int, Grid]]) -> DeviceTiles:
        """Queue the copy of a grid from each of those frames, to be measured on the GPU."""
        source, session = self._source, _session(self._source.device)
        steps = Steps(session.engine.kernels, source.stream, _Temporaries(session, source))
        level = level_for(session.engine, steps, view := source.view, self._nodata, smoothed=False)
        places = ((map(int, np.unravel_index(n, self.shape[:-2])), grid) for n, grid in picks)
        parts = [(reduce(DeviceArray.part, place, view), grid) for place, grid in places]
        return Workspace(steps, session.pinned).cut(parts, self._nodata, level)

    def filter(self, passes: Sequence[Pass], axis: int | None, out: Any) -> Any:
        """Queue the filter into `out`, or into a new array, and return it."""
        source, dtype = self._source, passes[0].dtype
        if self._nodata is not None:
            passes = [each._replace(nodata=self._nodata) for each in passes]
        if out is None and axis is None:
            return _filter(source, passes[0], self._given.layout.shape)
        out, target = self._new(dtype) if out is None else (out, self._target(out, dtype))
        if axis is None:
            _filter(source, passes[0], target)
            return out
        for index, pass_ in enumerate(passes):
            _filter(source.part(index, axis), pass_, target.part(index, axis))
        return out

    def _new(self, dtype: str) -> tuple[Any, GpuArray]:
        session = _session(self._source.device)
        with session.engine.context:
            array, pointer = session.new(self._source, self.shape, dtype)
        return array, self._source.beside(DeviceArray.dense(pointer, self.shape, dtype))

    def _target(self, out: Any, dtype: str) -> GpuArray:
        source, target = self._given, on_gpu(out)
        if target is None or target.device != source.device:
            raise InputError("out must be on the same GPU as the input")
        if target.empty is None:
            if getattr(out, "__cuda_array_interface__", {}).get("data", (0, False))[1]:
                raise InputError("out is read-only; leave it out to get a new array")
        elif target.owner is not out or getattr(out, "requires_grad", False):
            raise InputError("out is a negated view, or requires grad; pass a plain tensor")
        check_out(source.layout.shape, target.layout.shape, target.layout.strides)
        if source.view.overlaps(target.view):
            raise InputError(OVERLAP)
        if target.layout.dtype != dtype:
            raise InputError(f"out must be {dtype}, not {target.layout.dtype}")
        return target if self._source is source else target.part(0, -1)


class Session(NamedTuple):
    """What is kept for one CUDA context, until the program ends."""

    engine: CudaEngine
    results: ResultPool
    pinned: list[int]  # page-locked buffers on the host, for `Workspace`

    def new(self, like: GpuArray, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        """Return a dense array and its address. It is of `like`'s library if we can make those."""
        if like.empty:
            return like.empty(like.owner, shape, dtype)
        result = self.results.new(shape, dtype)
        return result, result.pointer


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
            array, pointer = self._session.new(self._like, shape, dtype)
            self._held.append(array)
        return DeviceArray.dense(pointer, shape, dtype)

    def close(self) -> None:
        """Make the graph free its arrays at this point of each launch."""
        for pointer in self._of_graph:
            cu.cuMemFreeAsync(pointer, self._like.stream)


_sessions: dict[object, Session] = {}
_opening = threading.Lock()


def _filter(source: GpuArray, pass_: Pass, into: Into) -> Any:
    """Queue a pass into an array or, given a shape, into a new one, which is returned."""
    session = _sessions.get(source.device) or _open(source.device, source.device, borrow=False)
    in_stream_order = source.empty and (isinstance(into, tuple) or into.empty)
    # Usually the context is current already, and a push and a pop would double the call's time.
    if in_stream_order and current_context() == session.engine.context.handle:
        try:
            return _queue(session, source, pass_, into)
        except driver.pycuda().Error as error:
            raise driver.translated(error) from error
    session = _session(source.device)
    with session.engine.context:  # here, waiting leaves another thread's capture intact
        result = _queue(session, source, pass_, into)
        if not in_stream_order:
            cu.cuStreamSynchronize(source.stream)
    return result


def _queue(session: Session, source: GpuArray, pass_: Pass, into: Into) -> Any:
    if isinstance(into, GpuArray):
        out, result, pointer = into, None, into.pointer
    else:
        out, (result, pointer) = None, session.new(source, into, pass_.dtype)
    if 0 in source.layout.shape:
        return result
    if out and out.stream != source.stream:
        order(out.stream, source.stream)
    start, target = source.pointer % ALIGNMENT, out and (pointer % ALIGNMENT, out.layout)
    if launch := single_launch(session.engine, start, source.layout, target, pass_):
        launch(source.pointer, pointer, source.stream)
    else:
        edges = out.view if out else DeviceArray.dense(pointer, source.layout.shape, pass_.dtype)
        with closing(_Temporaries(session, source)) as temporary:
            steps = Steps(session.engine.kernels, source.stream, temporary)
            in_steps(session.engine, steps, source.view, edges, pass_)
    if out and out.stream != source.stream and source.empty and out.empty:
        order(source.stream, out.stream)
    return result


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
            _sessions[key] = Session(engine, ResultPool(engine.context), [])
            atexit.register(_close, key)
        return _sessions[key]


def _close(key: object) -> None:
    single_launch.cache_clear()
    engine, results, pinned = _sessions.pop(key)
    # The program may have destroyed its context, or faulted in it. Then nothing is left to free.
    with suppress(CudaError, driver.pycuda().Error), Cleanup() as cleanup:
        cleanup.defer(engine.close)
        results.close()
        with engine.context:
            for buffer in pinned:
                cu.cuMemFreeHost(buffer)
