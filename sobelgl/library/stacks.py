"""A program's array, filtered where it is stored: on the host, on a GPU, or in Dask's chunks.

Each class has `shape`, whose last two axes are the image; `frames`, which gives some to measure;
and `filter`, which takes one `Settings` for all frames, or one for each index of an axis.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.arrays import HostArray, host_array, is_a
from sobelgl.core.errors import InputError
from sobelgl.core.samples import engine_type, for_engine, require_smoothable, span_of
from sobelgl.core.settings import Region, Settings
from sobelgl.engines import Output, on_host
from sobelgl.engines.cuda.arrays import GpuArray, on_gpu
from sobelgl.engines.cuda.filter import filter_on_gpu, new_like, picked_frames
from sobelgl.engines.interface import Readable
from sobelgl.library.arguments import check_out, has_one_channel

OVERLAP = (
    "out overlaps the input, whose pixels would be overwritten before use; pass a separate array"
)
WIDENED_AS_READ = {np.dtype(name) for name in ("bool", "uint8", "int8", "float16")}


def stack_of(
    array: Any, nodata: float | None, *, named: bool, lazy: bool = True
) -> "HostStack | GpuStack | DaskStack":
    """Wrap an array. With `named`, its last two axes are the image whatever their size."""
    if type(array) is np.ndarray:
        return HostStack(HostArray(array), nodata, named)
    if source := on_gpu(array):
        return GpuStack(source, nodata, named)
    if lazy and is_a(array, "dask.array", "Array"):
        return DaskStack(array, nodata, named)
    return HostStack(host_array(array), nodata, named)


def requires_grad(array: Any) -> bool:
    """Return whether this is a PyTorch tensor whose gradient is being tracked."""
    tracked = getattr(array, "requires_grad", False) and is_a(array, "torch", "Tensor")
    return bool(tracked and sys.modules["torch"].is_grad_enabled())


class HostStack:
    """An array in the host's memory."""

    def __init__(self, array: HostArray, nodata: float | None, named: bool) -> None:
        self._given, shape = array.samples, array.samples.shape
        self.shape = shape[:-1] if not named and has_one_channel(shape) else shape
        samples, missing = array if nodata is None else array.without(nodata)
        if missing is None and samples.dtype in WIDENED_AS_READ:
            self._samples = np.ascontiguousarray(samples).reshape(self.shape)
        else:
            self._samples = for_engine(samples, missing)[0].reshape(self.shape)

    def frames(self, picks: Sequence[int]) -> Iterator[Readable]:
        """Yield those frames."""
        return (on_host(self._samples.reshape(-1, *self.shape[-2:])[pick]) for pick in picks)

    def filter(self, settings: Sequence[Settings], axis: int | None, out: Any) -> np.ndarray:
        """Filter into `out`, or into a new array, and return it."""
        shape, dtype = self._given.shape, settings[0].dtype
        if out is None:
            out = np.empty(shape, dtype)
        elif not (isinstance(out, np.ndarray) and out.flags.writeable):
            raise InputError("out must be a writeable NumPy array, as the input is on the host")
        else:
            check_out(shape, out.shape, out.strides)
            if np.shares_memory(self._given, out):
                raise InputError(OVERLAP)
        if axis is None:
            self._render(self._samples, settings[0], out)
        else:
            parts = zip(np.moveaxis(self._samples, axis, 0), np.moveaxis(out, axis, 0), strict=True)
            for each, (samples, part) in zip(settings, parts, strict=True):
                self._render(np.ascontiguousarray(samples), each, part)
        return out

    def _render(self, samples: np.ndarray, settings: Settings, out: np.ndarray) -> None:
        if not samples.size:
            return
        if self._given.itemsize == 8 and settings.radius:
            require_smoothable(span_of(samples, self._given.dtype))
        direct = out.flags.carray and out.dtype.isnative
        result = np.asarray(out) if direct else np.empty(out.shape, settings.dtype)
        room = Output(result.ctypes.data, result.nbytes)
        on_host(samples).render(settings, Region.whole(self.shape), room)
        if not direct:
            out[...] = result


class GpuStack:
    """An array on a GPU."""

    __slots__ = ("_given", "_nodata", "_source", "shape")

    def __init__(self, array: GpuArray, nodata: float | None, named: bool) -> None:
        one_channel = not named and has_one_channel(array.layout.shape)
        self._given, self._nodata = array, nodata
        self._source = array.first_channel() if one_channel else array
        self.shape = self._source.layout.shape

    def frames(self, picks: Sequence[int]) -> Iterator[Readable]:
        """Yield those frames. Each lasts until the next is asked for."""
        return picked_frames(self._source, self._nodata, picks)

    def filter(self, settings: Sequence[Settings], axis: int | None, out: Any) -> Any:
        """Queue the filter into `out`, or into a new array, and return it."""
        source, dtype = self._source, settings[0].dtype
        if out is None and axis is None:
            return filter_on_gpu(source, settings[0], self._nodata, self._given.layout.shape)
        out, target = new_like(source, dtype) if out is None else (out, self._target(out, dtype))
        if axis is None:
            filter_on_gpu(source, settings[0], self._nodata, target)
            return out
        for index, each in enumerate(settings):
            filter_on_gpu(source.along(axis, index), each, self._nodata, target.along(axis, index))
        return out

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
        return target if self._source is source else target.first_channel()


class DaskStack:
    """A Dask array, which stays lazy."""

    def __init__(self, array: Any, nodata: float | None, named: bool) -> None:
        engine_type(array.dtype.name)
        if np.isnan(array.shape).any():
            raise InputError("the Dask array's shape is unknown; call compute_chunk_sizes() first")
        self._one_channel = not named and has_one_channel(array.shape)
        self._array, self._nodata = array[..., 0] if self._one_channel else array, nodata
        self.shape = self._array.shape

    def frames(self, picks: Sequence[int]) -> Iterator[Readable]:
        """Yield those frames, of which only the parts that are read get computed."""
        places = (np.unravel_index(pick, self.shape[:-2]) for pick in picks)
        return (_LazyFrame(self._array[place], self._nodata) for place in places)

    def filter(self, settings: Sequence[Settings], axis: int | None, out: None) -> Any:
        """Return the lazy result."""
        if axis is None:
            result = self._mapped(self._array, settings[0])
            return result[..., None] if self._one_channel else result
        parts = (self._array[(slice(None),) * axis + (index,)] for index in range(len(settings)))
        return np.stack(list(map(self._mapped, parts, settings)), axis)

    def _mapped(self, array: Any, settings: Settings) -> Any:
        if settings.is_outline:
            array = array.rechunk(("auto",) * (array.ndim - 2) + (-1, -1))
        # An axis shorter than the halo is one chunk. With no boundary added, the chunks at the
        # image's edge extend it as the whole does.
        halos = dict(enumerate((settings.z_halo, settings.halo, settings.halo), array.ndim - 3))
        whole = {axis: -1 for axis, halo in halos.items() if halo and array.shape[axis] < halo}
        depth = {axis: halo for axis, halo in halos.items() if halo and axis not in whole}
        empty = array._meta if on_gpu(array._meta) else np.empty((0,) * array.ndim)
        each = partial(_filter_chunk, settings=settings, nodata=self._nodata)
        meta = empty.astype(settings.dtype)
        return array.rechunk(whole).map_overlap(each, depth=depth, boundary="none", meta=meta)


def _filter_chunk(chunk: Any, settings: Settings, nodata: float | None) -> Any:
    return stack_of(chunk, nodata, named=True).filter([settings], None, None)


class _LazyFrame(NamedTuple):
    array: Any
    nodata: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def read(self, region: Region) -> np.ndarray:
        part = self.array[region.rows, region.columns].compute()
        part = part.get() if is_a(part, "cupy", "ndarray") else part
        return for_engine(*host_array(part).without(self.nodata))[0]
