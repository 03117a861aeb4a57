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


class Clock(NamedTuple):
    """The scale of NIfTI's fourth axis. Its unit may be unknown, or not one of time."""

    step: float
    start: float
    unit: int  # NIfTI's code


class Geometry(NamedTuple):
    """The calibration and coordinates that a result keeps from its source."""

    resolution: tuple[float, float] | None = None  # pixels per unit, in x and y
    unit: str = ""  # empty if only the proportions are known
    spacing: float | None = None  # units between slices
    interval: float | None = None  # seconds between time points
    geotags: tuple[tuple[Any, ...], ...] = ()  # GeoTIFF's, as tifffile's `extratags`
    crs: str = ""  # the coordinate system as WKT, only if those tags cannot hold it
    clock: Clock | None = None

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


Form = tuple[tuple[float, ...], int]  # an affine's 16 numbers, and the code of their space
NO_FORM: Form = (), 0


class Affines(NamedTuple):
    """NIfTI's two maps from (column, row, slice) to right, front and head. A qform has no shear."""

    sform: Form = NO_FORM
    qform: Form = NO_FORM
    unit: str = "mm"

    @property
    def names(self) -> list[str]:
        """What the user calls these coordinates."""
        return ["scanner coordinates"]

    @property
    def steps(self) -> np.ndarray | None:
        """The move to the next column, row and slice, as a column each. The sform's come first."""
        numbers = self.sform[0] or self.qform[0]
        return np.reshape(numbers, (4, 4))[:3, :3] if numbers else None

    @property
    def is_sheared(self) -> bool:
        """Whether the axes are not at right angles, as with a tilted gantry."""
        steps = np.eye(3) if self.steps is None else self.steps
        sides = np.linalg.norm(steps, axis=0)
        return bool((np.abs(np.triu(steps.T @ steps, 1)) > 0.002 * np.outer(sides, sides)).any())

    def shared(self, others: Sequence["Affines"], axes: int) -> "Affines | None":
        """Return the forms that the others have too, or None if the one that counts differs."""

        def common(own: Form, theirs: list[Form]) -> Form:
            same = all(code == own[1] and np.allclose(n, own[0], 1e-6, 1e-6) for n, code in theirs)
            return own if same else NO_FORM

        sform = common(self.sform, [each.sform for each in others])
        qform = common(self.qform, [each.qform for each in others])
        agree = sform[1] if any(each.sform[1] for each in (self, *others)) else qform[1]
        units = {each.unit for each in (self, *others)}
        return Affines(sform, qform, self.unit) if agree and len(units) == 1 else None


class Placement(NamedTuple):
    """Coordinates in the sky or in a scanner, which only one format can hold."""

    format: str  # empty if none can
    header: Any  # for that format's writer; it has `names` and `shared`, as `Affines` does
    box: tuple[range, ...]  # the part of the file's leading axes that the frames are

    @property
    def includes_depth(self) -> bool:
        """Whether a pixel's place depends on its slice. The sky is the same in every plane."""
        return self.format != "fits"

    def of_frames(self, numbers: Sequence[int]) -> "Placement | None":
        """Return what still holds for some of its frames, if anything does."""
        parts = bounds(numbers, [*map(len, self.box)])
        if prod(map(len, parts)) == len(numbers):
            pairs = zip(self.box, parts, strict=True)
            return self._replace(box=tuple(axis[part.start : part.stop] for axis, part in pairs))
        header = None if self.includes_depth else self.header.shared([], 2)
        return header and Placement(self.format, header, (range(len(numbers)),))


def bounds(numbers: Sequence[int], lengths: Sequence[int]) -> list[range]:
    """Return the part of each leading axis that some of a stack's frames span."""
    places = np.unravel_index(numbers, lengths) if lengths else ()
    return [range(at.min(), at.max() + 1) for at in places]


def depth_of(axes: str, lengths: Sequence[int]) -> int | None:
    """Return a file's depth axis: Z, or else the last but for channels, if that has no name.

    An axis of length 1 does not count.
    """
    longer = [axis for axis, n in enumerate(lengths) if n > 1 and axes[axis] not in "CS"]
    if "Z" in axes:
        return axes.rindex("Z") if axes.rindex("Z") in longer else None
    return longer[-1] if longer and axes[longer[-1]] == "Q" else None


def even_step(steps: Any) -> float:
    """Return the mean of steps that agree to within 2%, or else 0."""
    mean = float(np.mean(steps)) if len(steps) else 0.0
    return mean if mean and np.allclose(steps, mean, rtol=0.02) else 0.0


@lru_cache(64)
def unit_name(text: str) -> str:
    """Return the standard spelling of a unit of length or time, or an unknown unit as it is."""
    name = given = text.strip()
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
    return magnitude(value) * MICRONS.get(unit_name(str(unit)), 0)


def seconds(value: object, unit: object) -> float:
    """Convert a time to seconds. Return 0 if the value or the unit is unusable."""
    return magnitude(value) * SECONDS.get(unit_name(str(unit)), 0)


def from_microns(x: float, y: float, z: float = 0, interval: float = 0) -> Geometry:
    """Build a geometry from a voxel's sides and an interval in seconds, each 0 if unknown."""
    return Geometry((1 / x, 1 / y) if x and y else None, "um", z or None, interval or None)


def from_density(x: float, y: float, unit: str) -> Geometry:
    """Return the pixel size for a resolution in pixels per unit, unless it could be a print's."""
    could_be_print = unit in ("inch", "cm") and min(x, y) * ratio("inch", unit) < MAX_PRINT_DPI + 1
    if could_be_print or not unit or min(x, y) <= 0 or x == y == 1:
        return Geometry()
    return Geometry((x, y), unit)
