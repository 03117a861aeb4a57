"""The options of the command, the window and the library. It imports no NumPy."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from sobelgl.core.errors import InputError
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import CUBIC, FLOAT32_MAX, KERNELS, MAX_RADIUS, MAX_SMOOTH, Spacing
from sobelgl.picture import COLOURS, VIEWS, Contrast, Display, Recipe

BACKENDS = "auto", "cuda", "cpu"
FILTER, DISPLAY = Filter(), Display()  # with the defaults

Automatic = float | Literal["auto"]


class Auto(Flag):
    """The values that are measured from the data."""

    NOTHING = 0
    STRENGTH = auto()
    CONTRAST = auto()
    SMOOTH = auto()
    THRESHOLD = auto()
    FILTER = SMOOTH | THRESHOLD
    ALL = STRENGTH | CONTRAST | FILTER


@dataclass(frozen=True)
class PerChannel:
    """An option's value for each channel."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class Options:
    """The options, before defaults and `auto` are settled. None is one that was left out.

    Raises InputError for a value that cannot be used.
    """

    measure: str = FILTER.measure
    view: str = DISPLAY.view
    kernel: str = FILTER.kernel
    dtype: str | None = None
    strength: Automatic | None = None
    smooth: Any = None  # a number, "auto", or PerChannel
    threshold: Any = None  # likewise; for outlines, a pair may stand for a number
    nodata: float | None = None
    volume: bool = False
    spacing: Spacing | None = None
    colours: str | None = None
    contrast: Contrast | None = None
    divider: float = DISPLAY.divider
    upright: bool = False

    def __post_init__(self) -> None:
        checked_choice("measure", self.measure, MEASURES)
        checked_choice("view", self.view, VIEWS)
        checked_choice("kernel", self.kernel, KERNELS)
        if self.colours is not None:
            checked_choice("colours", self.colours, COLOURS)
        for name, checked in CHECKS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked(value))
        each = getattr(self.threshold, "values", [self.threshold])
        if not self.is_outline and any(isinstance(one, tuple) for one in each):
            raise InputError("a threshold with a low and a high value is for the measure canny")
        if MEASURES[self.measure].needs_volume and not self.volume:
            raise InputError(f"the measure {self.measure} needs --volume, or volume=True")
        if self.is_outline and self.volume:
            raise InputError(f"{self.measure} works on single frames, and cannot filter a volume")

    @property
    def is_outline(self) -> bool:
        """Whether the measure gives outlines."""
        return bool(MEASURES[self.measure].ridges_of)

    @property
    def is_mask(self) -> bool:
        """Whether the edges are shown as black and white, which takes no strength."""
        return VIEWS[self.view].mask or (self.is_outline and VIEWS[self.view].edges)

    @cached_property
    def automatic(self) -> Auto:
        """Which of smoothing and threshold are measured.

        By default a mask's threshold is, and both are for outlines.
        """
        which = Auto.NOTHING
        if self.smooth == "auto" or (self.smooth is None and self.is_outline):
            which |= Auto.SMOOTH
        needs_threshold = self.is_outline or self.is_mask
        if self.threshold == "auto" or (self.threshold is None and needs_threshold):
            which |= Auto.THRESHOLD
        return which

    @property
    def varies_by_channel(self) -> bool:
        """Whether channels may get different filters."""
        given = isinstance(self.smooth, PerChannel) or isinstance(self.threshold, PerChannel)
        return given or bool(self.automatic)

    @property
    def display(self) -> Display:
        """The display, with its automatic values still to be measured."""
        return Display(
            self.view,
            self.strength if isinstance(self.strength, float) else DISPLAY.strength,
            self.dtype or DISPLAY.dtype,
            self.contrast,
            bool(self.colours) or VIEWS[self.view].has_both,
            self.colours or DISPLAY.colours,
            self.divider,
            self.upright,
        )

    def filter(self, channel: int | None = None, voxel: Spacing = CUBIC) -> Filter:
        """Return a channel's filter, or what all share. Automatic values are still to be measured.

        `voxel` is the spacing of a volume for which none was given.
        """

        def number(value: Any) -> Any:
            if isinstance(value, PerChannel):
                return 0.0 if channel is None else value.values[channel]
            return 0.0 if value in (None, "auto") else value

        threshold = number(self.threshold)
        low, high = threshold if isinstance(threshold, tuple) else (threshold / 2, threshold)
        spacing = (self.spacing or voxel) if self.volume else None
        return Filter(self.measure, number(self.smooth), high, low, spacing, self.kernel)

    def filters(self, channels: int, voxel: Spacing = CUBIC) -> list[Filter]:
        """Return each channel's filter. Raises InputError if the values are for another number."""
        for name, value in ("threshold", self.threshold), ("smooth", self.smooth):
            if isinstance(value, PerChannel) and len(value.values) != channels:
                counts = f"{len(value.values)} values, but the number of channels is {channels}"
                raise InputError(f"{name} has {counts}")
        return [self.filter(channel, voxel) for channel in range(channels)]

    def recipes(self, display: Display, channels: int = 1, voxel: Spacing = CUBIC) -> list[Recipe]:
        """Return each channel's filter with a display. Raises InputError if they do not fit."""
        recipes = [Recipe.of(each, display) for each in self.filters(channels, voxel)]
        for recipe in recipes:
            require_sigmas(recipe.filter)
        return recipes


def require_sigmas(filter: Filter) -> None:
    """Raise InputError if a volume's spacing makes the sigma along some axis too large."""
    if filter.spacing and filter.first_pass.radius > MAX_RADIUS:
        largest = filter.smooth * max(filter.scales)
        raise InputError(
            f"with this spacing a sigma would be {largest:g}, but {MAX_SMOOTH} is the most"
        )


def checked_nodata(value: Any) -> float:
    """Return a number, or raise InputError. An integer stays one, as floats lose 64-bit ones."""
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, Integral) or (isinstance(value, str) and value.lstrip("+-").isdigit()):
            return int(value) if abs(int(value)) <= 2**64 else float(value)
        return float(value)
    raise InputError(f"nodata must be a number, not {value!r}")


def checked_spacing(value: Any) -> Spacing:
    """Return three positive numbers, from a sequence or from `Z,Y,X`; or raise InputError."""
    with suppress(TypeError, ValueError, OverflowError):
        z, y, x = map(float, value.split(",") if isinstance(value, str) else value)
        if min(z, y, x) > 0 and all(1e-9 < x / side < 1e9 for side in (z, y)):
            return z, y, x
    raise InputError(f"spacing must be three positive numbers, for z, y and x, not {value!r}")


def checked_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return the value if it is one of the choices, or raise InputError."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


CHECKS: dict[str, Callable[[Any], object]] = {
    "strength": lambda value: "auto" if _is_auto(value) else _number("strength", value),
    "smooth": lambda value: _for_channels("smooth", value, _sigma),
    "threshold": lambda value: _for_channels("threshold", value, _threshold),
    "nodata": checked_nodata,
    "volume": bool,
    "spacing": checked_spacing,
}


def _sigma(value: Any) -> float:
    return _number("smooth", value, MAX_SMOOTH, f"a sigma from 0 to {MAX_SMOOTH} pixels")


def _threshold(value: Any) -> float | tuple[float, float]:
    pair = value.split(":") if isinstance(value, str) else value
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return _number("threshold", value)
    low, high = (_number("threshold", each) for each in pair)
    if low > high:
        raise InputError(f"the low threshold, {low:g}, is above the high one, {high:g}")
    return low, high


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _for_channels(name: str, value: object, checked: Callable[[object], object]) -> object:
    """Check one value, or one for each channel: as `1,2.5` or as `{0: 1, 1: 2.5}`."""
    if _is_auto(value) or isinstance(value, PerChannel):
        return value
    if isinstance(value, str) and "," in value:
        return PerChannel(tuple(map(checked, value.split(","))))
    if not isinstance(value, Mapping):
        return checked(value)
    if value.keys() != set(range(len(value))):
        raise InputError(f"{name} needs a value for each channel, counted from 0, not {value!r}")
    return PerChannel(tuple(checked(value[channel]) for channel in range(len(value))))


def _number(
    name: str, value: Any, most: float = FLOAT32_MAX, wanted: str = "a finite number, 0 or more"
) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (number := float(value)) <= most:
            return abs(number)  # not -0.0
    raise InputError(f"{name} must be {wanted}, not {value!r}")
