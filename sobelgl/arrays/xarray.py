"""xarray: finds the image among named dimensions, and labels the result as the input was."""

from typing import Any, NamedTuple

import numpy as np

from sobelgl.arrays.host import is_a
from sobelgl.core.axes import depth_axis
from sobelgl.options import checked_nodata

# Names of an xarray's dimensions, the likeliest first.
ROWS = "y", "lat", "latitude", "row", "height"
COLUMNS = "x", "lon", "longitude", "col", "column", "width"
OTHER_AXES = {"t": "T", "time": "T", "z": "Z", "c": "C", "channel": "C", "band": "C"}
NODATA_ATTRIBUTES = "_FillValue", "missing_value", "nodata", "nodatavals"
# The attributes that say where the pixels are, and so hold for the result too.
PLACE_ATTRIBUTES = "crs", "crs_wkt", "spatial_ref", "grid_mapping", "transform", "res"


class Labelled(NamedTuple):
    """What an xarray's names and attributes say of its data."""

    array: Any  # with the image's axes last, if their names identify them
    letters: str | None  # the leading axes' names, or None if the dimensions identify no image
    nodata: float | None

    def labelling(self, result: Any) -> Any:
        """Return a result with the array's dimensions, coordinates and place."""
        given = self.array
        place = {name: given.attrs[name] for name in PLACE_ATTRIBUTES if name in given.attrs}
        result = type(given)(result, given.coords, given.dims, given.name, place)
        result.encoding = {n: given.encoding[n] for n in PLACE_ATTRIBUTES if n in given.encoding}
        return result


def labelled(array: Any, nodata: float | None, volume: bool = False) -> Labelled | None:
    """Interpret an xarray, or return None for any other array. A given `nodata` comes first.

    With `volume`, depth becomes the third axis from the last. Raises InputError if there is none.
    """
    if not is_a(array, "xarray", "DataArray"):
        return None
    given = (array.attrs.get(name) for name in NODATA_ATTRIBUTES)
    values = [value for each in given for value in np.ravel(each) if value is not None]
    stated = next((value for value in map(checked_nodata, values) if value == value), None)
    nodata = stated if nodata is None else nodata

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
