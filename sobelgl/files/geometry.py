"""Where an image's pixels lie in space and time. Calibration is right or absent."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

PREFIXES = [*"yzafpnum", "", *"kMGTPEZY"]
POWERS = dict(zip(PREFIXES, range(-24, 25, 3), strict=True)) | {"c": -2, "d": -1, "da": 1, "h": 2}
# Every unit of OME's that has a size.
MICRONS = {f"{prefix}m": 10.0 ** (power + 6) for prefix, power in POWERS.items()} | {
    "Å": 1e-4,
    "thou": 25.4,
    "pt": 25400 / 72,
    "li": 25400 / 12,
    "inch": 25400.0,
    "ft": 304800.0,
    "yd": 914400.0,
    "mi": 1609344e3,
    "ua": 149597870700e6,
    "ly": 9.4607304725808e21,
    "pc": 3.0856775814914e22,
}
SECONDS = {f"{prefix}s": 10.0**power for prefix, power in POWERS.items()} | {
    "min": 60.0,
    "h": 3600.0,
    "d": 86400.0,
}
# In ImageJ and elsewhere, users type the unit. These substitutions are applied in order.
SPELLINGS = {
    "^(µ|μ|micro(?=met|sec))": "u",
    "^milli": "m",
    "^centi": "c",
    "^nano": "n",
    "^pico": "p",
    "^kilo": "k",
    "met(er|re)s?$": "m",
    "sec(ond)?s?$": "s",
    "^microns?$": "um",
    "^(\u212b|[aå]ngstr[oö]ms?)$": "Å",
    "^in(ch|ches)?$": "inch",
    "^min(ute)?s?$": "min",
    "^(hr|hour)s?$": "h",
    "^days?$": "d",
    "^(pixels?|px|reference frame)$": "",
}
MAX_PRINT_DPI = 2400
# Pixel scale, tie points, transformation, the three key tags, and rational polynomial camera.
GEOTAGS = 33550, 33922, 34264, 34735, 34736, 34737, 50844


class Geometry(NamedTuple):
    """The calibration and coordinates that a result keeps from its source."""

    resolution: tuple[float, float] | None = None  # pixels per unit, in x and y
    unit: str = ""
    spacing: float | None = None  # units between slices
    interval: float | None = None  # seconds between time points
    geotags: tuple[tuple[Any, ...], ...] = ()  # GeoTIFF's, as tifffile's `extratags`
    crs: str = ""  # the coordinate system as WKT, only if those tags cannot hold it

    def in_unit(self, unit: str) -> "Geometry":
        """Convert the lengths to another unit, or drop them if either unit has no known size."""
        factor = ratio(self.unit, unit)
        if not factor:
            return self._replace(resolution=None, unit=unit, spacing=None)
        x, y = self.resolution or (0, 0)
        return self._replace(
            resolution=(x / factor, y / factor) if x else None,
            unit=unit,
            spacing=self.spacing and self.spacing * factor,
        )


class Affines(NamedTuple):
    """NIfTI's two maps from (column, row, slice) to right, front and head.

    Each is 16 numbers and the code of their space, or nothing and 0. A qform cannot hold a shear.
    """

    sform: tuple[tuple[float, ...], int]
    qform: tuple[tuple[float, ...], int]
    unit: str = "mm"


class Placement(NamedTuple):
    """Coordinates in the sky or in a scanner, which only one format can hold."""

    format: str
    name: str  # for the user, or empty if the header has no coordinates
    header: Any  # for that format's writer
    box: tuple[range, ...]  # the part of the file's leading axes that the frames are

    def of_frames(self, numbers: Sequence[int]) -> "Placement | None":
        """Return the placement of some of its frames, or None if they do not fill a box."""
        places = np.unravel_index(numbers, [*map(len, self.box)]) if self.box else ()
        box = tuple(
            axis[at.min() : at.max() + 1] for axis, at in zip(self.box, places, strict=True)
        )
        return self._replace(box=box) if prod(map(len, box)) == len(numbers) else None


def unit_name(text: object) -> str:
    """Return the standard spelling of a unit of length or time, or an unknown unit as it is."""
    return _respelt(str(text).strip())


@lru_cache(64)
def _respelt(given: str) -> str:
    name = given
    for pattern, symbol in SPELLINGS.items():
        name = re.sub(pattern, symbol, name, flags=re.IGNORECASE)
    return name if name in MICRONS or name in SECONDS or not name else given


def ratio(unit: str, to: str) -> float:
    """Return how many of `to` make one `unit`, or 0 if that is not known."""
    return 1.0 if unit == to else MICRONS.get(unit, 0) / MICRONS.get(to, inf)


def magnitude(value: Any) -> float:
    """Return the absolute value of a number from a file, or 0 if it is missing or not finite."""
    try:
        size = abs(float(value))
    except (TypeError, ValueError):
        return 0.0
    return size if size < inf else 0.0


def microns(value: object, unit: object) -> float:
    """Convert a length to microns. Return 0 if the value or the unit is unusable."""
    return magnitude(value) * MICRONS.get(unit_name(unit), 0)


def seconds(value: object, unit: object) -> float:
    """Convert a time to seconds. Return 0 if the value or the unit is unusable."""
    return magnitude(value) * SECONDS.get(unit_name(unit), 0)


def from_microns(x: float, y: float, z: float = 0, interval: float = 0) -> Geometry:
    """Build a geometry from a voxel's sides and an interval in seconds, each 0 if unknown."""
    return Geometry((1 / x, 1 / y) if x and y else None, "um", z or None, interval or None)


def from_density(x: float, y: float, unit: str) -> Geometry:
    """Return the pixel size for a resolution in pixels per unit, unless it could be a print's."""
    could_be_print = unit in ("inch", "cm") and min(x, y) * ratio("inch", unit) < MAX_PRINT_DPI + 1
    if could_be_print or not unit or min(x, y) <= 0 or x == y == 1:
        return Geometry()
    return Geometry((x, y), unit)
