"""Arrays in the host's memory: NumPy's, astropy's, PyTorch's, or any that NumPy converts."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sobelgl.arrays.arguments import OVERLAP, check_out, has_one_channel
from sobelgl.core.errors import InputError, one_line
from sobelgl.core.samples import engine_type, for_engine, require_smoothable, span_of, with_nodata
from sobelgl.engines.frame import CPU, Frame, slab_around
from sobelgl.filter.passes import Pass, Region

WIDENED_AS_READ = {np.dtype(name) for name in ("bool", "uint8", "int8", "float16")}


class HostArray(NamedTuple):
    """Samples on the host, and where they are masked."""

    samples: np.ndarray
    missing: np.ndarray | None = None

    def without(self, nodata: float | None) -> "HostArray":
        """Return the array with the samples that match `nodata` missing too."""
        return HostArray(self.samples, with_nodata(self.samples, self.missing, nodata))

    def with_last(self, axis: int) -> "HostArray":
        """Return `moveaxis(array, axis, -1)`."""
        missing = None if self.missing is None else np.moveaxis(self.missing, axis, -1)
        return HostArray(np.moveaxis(self.samples, axis, -1), missing)


def is_a(array: object, module: str, name: str) -> bool:
    """Do `isinstance` without importing a library that the program has not."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def host_array(array: Any) -> HostArray:
    """Convert an array, sharing its memory if possible. Raises InputError if it is not numeric."""
    if is_a(array, "torch", "Tensor"):
        tensor = array.detach().resolve_neg()
        array = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
    mask = getattr(array, "mask", None)  # NumPy's and astropy's
    if is_a(array, "astropy.nddata", "NDData"):
        array = array.data
    try:
        convert = np.ma.asanyarray if isinstance(array, list | tuple) else np.asanyarray
        array = convert(getattr(array, "unmasked", array))
    except (TypeError, ValueError) as error:
        raise InputError(f"this is not an array of numbers: {one_line(error)}") from error
    engine_type(array.dtype.name)
    if not isinstance(mask, np.ndarray):
        mask = np.ma.getmask(array)  # a list's or a Dask array's appears only now
    missing = np.broadcast_to(mask.astype(bool, copy=False), array.shape) if mask.any() else None
    return HostArray(np.asarray(array), missing)


class HostStack:
    """An array on the host, which is filtered on the CPU."""

    def __init__(self, array: Any, nodata: float | None, named: bool) -> None:
        host = HostArray(array) if type(array) is np.ndarray else host_array(array)
        self._array, self._given, shape = array, host.samples, host.samples.shape
        self.shape = shape[:-1] if not named and has_one_channel(shape) else shape
        samples, missing = host if nodata is None else host.without(nodata)
        if missing is None and samples.dtype in WIDENED_AS_READ:
            self._samples = np.ascontiguousarray(samples).reshape(self.shape)
        else:
            self._samples = for_engine(samples, missing)[0].reshape(self.shape)

    def slab(self, numbers: Sequence[int], centre: int) -> Frame:
        """Return one of those frames with all as its slab, to be measured."""
        frames = self._samples.reshape(-1, *self.shape[-2:])
        return slab_around([Frame(frames[number]) for number in numbers], centre)

    def filter(self, passes: Sequence[Pass], axis: int | None, out: Any) -> Any:
        """Filter into `out`, or into a new array or tensor, and return it."""
        result = np.empty(self._given.shape, passes[0].dtype) if out is None else self._target(out)
        if axis is None:
            self._run(self._samples, passes[0], result)
        else:
            sources, targets = (np.moveaxis(each, axis, 0) for each in (self._samples, result))
            for pass_, samples, target in zip(passes, sources, targets, strict=True):
                self._run(np.ascontiguousarray(samples), pass_, target)
        if out is None and is_a(self._array, "torch", "Tensor"):
            return sys.modules["torch"].from_numpy(result)
        return result if out is None else out

    def _target(self, out: Any) -> np.ndarray:
        if not isinstance(out, np.ndarray) and is_a(out, "torch", "Tensor") and out.is_cpu:
            if out.requires_grad or out.is_neg():
                raise InputError("out is a negated view, or requires grad; pass a plain tensor")
            out = out.numpy()
        if not (isinstance(out, np.ndarray) and out.flags.writeable):
            raise InputError("out must be a writeable NumPy array or CPU tensor, like the input")
        check_out(self._given.shape, out.shape, out.strides)
        if np.shares_memory(self._given, out):
            raise InputError(OVERLAP)
        return out

    def _run(self, samples: np.ndarray, pass_: Pass, out: np.ndarray) -> None:
        if not samples.size:
            return
        if self._given.itemsize == 8 and pass_.radius:
            require_smoothable(span_of(samples, self._given.dtype))
        direct = out.flags.carray and out.dtype.isnative
        result = out if direct else np.empty(out.shape, pass_.dtype)
        CPU.run(Frame(samples), pass_, Region.whole(self.shape), result.ctypes.data)
        if not direct:
            out[...] = result
