"""Dask arrays, which stay lazy: each chunk is filtered with a halo, wherever it is stored."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from sobelgl.arrays.arguments import has_one_channel
from sobelgl.arrays.gpu import on_gpu
from sobelgl.arrays.gpu_stack import GpuStack
from sobelgl.arrays.host import HostStack, host_array, is_a
from sobelgl.core.errors import InputError
from sobelgl.core.samples import engine_type, for_engine
from sobelgl.engines.frame import Frame
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import Pass, Region

KEPT_PIXELS = 1 << 26


class DaskStack:
    """A Dask array, which stays lazy."""

    def __init__(self, array: Any, nodata: float | None, named: bool) -> None:
        engine_type(array.dtype.name)
        if np.isnan(array.shape).any():
            raise InputError("the Dask array's shape is unknown; call compute_chunk_sizes() first")
        self._one_channel = not named and has_one_channel(array.shape)
        self._array, self._nodata = array[..., 0] if self._one_channel else array, nodata
        self.shape, self._kept = self._array.shape, dict[int, Any]()

    def keep(self, numbers: Iterable[int]) -> None:
        """Compute the frames that will be sampled, all together, unless they are too large."""
        wanted, whole = sorted(set(numbers)), Region.whole(self.shape)
        if len(wanted) * prod(whole.shape) <= KEPT_PIXELS:
            self._kept = dict(zip(wanted, self._parts([(n, whole) for n in wanted]), strict=True))

    def slab(self, numbers: Sequence[int], centre: int) -> Frame:
        """Compute one of those frames with all as its slab, to be measured."""
        slices = self._samples([(number, Region.whole(self.shape)) for number in numbers])
        return Frame(slices[centre], slab=list(slices), centre=centre)

    def tiles(self, picks: Sequence[tuple[int, Grid]]) -> Tiles:
        """Compute a grid of each of those frames, to be measured."""
        return Tiles(self._samples([(n, region) for n, grid in picks for region in grid.regions()]))

    def _samples(self, wanted: list[tuple[int, Region]]) -> np.ndarray:
        host = host_array(np.ma.stack(self._parts(wanted)))
        return for_engine(*host.without(self._nodata))[0]

    def _parts(self, wanted: list[tuple[int, Region]]) -> list[Any]:
        """Return regions of frames on the host. One graph computes each of their chunks once."""
        if all(number in self._kept for number, _ in wanted):
            return [self._kept[number][region.rows, region.columns] for number, region in wanted]
        places = ((*np.unravel_index(n, self.shape[:-2]), at.rows, at.columns) for n, at in wanted)
        parts = sys.modules["dask"].compute(*(self._array[place] for place in places))
        return [part.get() if is_a(part, "cupy", "ndarray") else part for part in parts]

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
