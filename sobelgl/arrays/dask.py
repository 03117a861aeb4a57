"""Dask arrays, which stay lazy: each chunk is filtered with a halo, wherever it is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sobelgl.arrays.arguments import has_one_channel
from sobelgl.arrays.gpu import on_gpu
from sobelgl.arrays.gpu_stack import GpuStack
from sobelgl.arrays.host import HostStack, host_array, is_a
from sobelgl.core.errors import InputError
from sobelgl.core.samples import engine_type, for_engine
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import Pass, Region


class DaskStack:
    """A Dask array, which stays lazy."""

    def __init__(self, array: Any, nodata: float | None, named: bool) -> None:
        engine_type(array.dtype.name)
        if np.isnan(array.shape).any():
            raise InputError("the Dask array's shape is unknown; call compute_chunk_sizes() first")
        self._one_channel = not named and has_one_channel(array.shape)
        self._array, self._nodata = array[..., 0] if self._one_channel else array, nodata
        self.shape = self._array.shape

    def frames(self, numbers: Sequence[int]) -> Iterator[Frame]:
        """Yield those frames, of which only the parts that are read get computed."""
        places = (np.unravel_index(number, self.shape[:-2]) for number in numbers)
        return (_Lazy(self._array[place], nodata=self._nodata) for place in places)

    def filter(self, passes: Sequence[Pass], axis: int | None, out: None) -> Any:
        """Return the lazy result."""
        if axis is None:
            result = self._mapped(self._array, passes[0])
            return result[..., None] if self._one_channel else result
        parts = (self._array[(slice(None),) * axis + (index,)] for index in range(len(passes)))
        return np.stack(list(map(self._mapped, parts, passes)), axis)

    def _mapped(self, array: Any, pass_: Pass) -> Any:
        if pass_.operation == "outlines":
            array = array.rechunk(("auto",) * (array.ndim - 2) + (-1, -1))
        # An axis shorter than the halo is one chunk. With no boundary added, the chunks at the
        # image's edge extend it as the whole does.
        halos = dict(enumerate((pass_.z_halo, pass_.halo, pass_.halo), array.ndim - 3))
        whole = {axis: -1 for axis, halo in halos.items() if halo and array.shape[axis] < halo}
        depth = {axis: halo for axis, halo in halos.items() if halo and axis not in whole}
        empty = array._meta if on_gpu(array._meta) else np.empty((0,) * array.ndim)
        each = partial(_filter_chunk, pass_=pass_, nodata=self._nodata)
        meta = empty.astype(pass_.dtype)
        return array.rechunk(whole).map_overlap(each, depth=depth, boundary="none", meta=meta)


def _filter_chunk(chunk: Any, pass_: Pass, nodata: float | None) -> Any:
    source = on_gpu(chunk)
    stack = GpuStack(source, nodata, True) if source else HostStack(chunk, nodata, True)
    return stack.filter([pass_], None, None)


@dataclass(eq=False)
class _Lazy(Frame):
    samples: Any
    nodata: float | None = None

    def read(self, region: Region) -> np.ndarray:
        part = self.samples[region.rows, region.columns].compute()
        part = part.get() if is_a(part, "cupy", "ndarray") else part
        return for_engine(*host_array(part).without(self.nodata))[0]
