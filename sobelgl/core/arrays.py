"""Other libraries' arrays on the host, as NumPy samples and a mask of the missing ones."""

import sys
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError, one_line
from sobelgl.core.options import checked_nodata
from sobelgl.core.samples import engine_type, with_nodata
from sobelgl.core.volumes import depth_axis

# Names of an xarray's dimensions, the likeliest first.
ROWS = "y", "lat", "latitude", "row", "height"
COLUMNS = "x", "lon", "longitude", "col", "column", "width"
OTHER_AXES = {"t": "T", "time": "T", "z": "Z", "c": "C", "channel": "C", "band": "C"}
NODATA_ATTRIBUTES = "_FillValue", "missing_value", "nodata", "nodatavals"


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


class Labelled(NamedTuple):
    """What an xarray's names and attributes say of its data."""

    array: Any  # with the image's axes last, if their names identify them
    letters: str | None  # of the leading axes, or None if the names identify no image
    nodata: float | None


def labelled(array: Any, volume: bool = False) -> Labelled | None:
    """Interpret an xarray, or return None for any other array.

    With `volume`, depth becomes the third axis from the last. Raises InputError if there is none.
    """
    if not is_a(array, "xarray", "DataArray"):
        return None
    given = (array.attrs.get(name) for name in NODATA_ATTRIBUTES)
    values = [value for each in given for value in np.ravel(each) if value is not None]
    nodata = next((value for value in map(checked_nodata, values) if value == value), None)

    dims = {str(dim).lower(): dim for dim in array.dims}
    image = [next((dims[n] for n in names if n in dims), None) for names in (ROWS, COLUMNS)]
    if None in image:
        image = [dim for name, dim in dims.items() if name not in OTHER_AXES]
        if not 2 == len(image) < array.ndim:
            named = array.ndim > 2 and not set(list(dims)[-2:]) & OTHER_AXES.keys()
            image = list(array.dims[-2:]) if named and dims.keys() & OTHER_AXES else []
    if not image:
        return Labelled(array, None, nodata)
    letters = {dim: OTHER_AXES.get(str(dim).lower(), "Q") for dim in array.dims if dim not in image}
    depth = [list(letters)[depth_axis("".join(letters.values()))]] if volume else []
    array = array.transpose(..., *depth, *image)
    return Labelled(array, "".join(letters[dim] for dim in array.dims[:-2]), nodata)
