"""What a user asks for, through the command, the window or the library. It imports no NumPy."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto
from numbers import Integral
from typing import Any, Literal

from sobelgl.core.errors import InputError
from sobelgl.core.measures import MEASURES, VIEWS
from sobelgl.core.settings import (
    CUBIC,
    FLOAT32_MAX,
    KERNELS,
    MAX_RADIUS,
    MAX_SMOOTH,
    Settings,
    Spacing,
)

COLOURS = "grey", "inverted", "ember"

Automatic = float | Literal["auto"]
Contrast = tuple[float, float]  # the file's values at black and at white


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

    measure: str = "l1"
    view: str = "edges"
    kernel: str = "tuned"
    dtype: str | None = None
    strength: Automatic | None = None
    smooth: Any = None  # a number, "auto", or PerChannel
    threshold: Any = None  # likewise; for outlines, a pair may stand for a number
    nodata: float | None = None
    volume: bool = False
    spacing: Spacing | None = None
    colours: str | None = None
    contrast: Contrast | None = None
    divider: float = 0.5
    upright: bool = False

    def __post_init__(self) -> None:
        checked_choice("measure", self.measure, MEASURES)
        checked_choice("view", self.view, VIEWS)
        checked_choice("kernel", self.kernel, KERNELS)
        if self.colours is not None:
            checked_choice("colours", self.colours, COLOURS)
        numbers = {
            "strength": None if self.strength is None else checked_strength(self.strength),
            "smooth": None if self.smooth is None else checked_smooth(self.smooth),
            "threshold": None if self.threshold is None else checked_threshold(self.threshold),
            "nodata": None if self.nodata is None else checked_nodata(self.nodata),
            "spacing": None if self.spacing is None else checked_spacing(self.spacing),
        }
        for name, value in numbers.items():
            object.__setattr__(self, name, value)
        each = getattr(self.threshold, "values", [self.threshold])
        if not MEASURES[self.measure].ridges_of and any(isinstance(one, tuple) for one in each):
            raise InputError("a threshold with a low and a high value is for the measure canny")
        if MEASURES[self.measure].needs_volume and not self.volume:
            raise InputError(f"the measure {self.measure} needs --volume, or volume=True")
        if MEASURES[self.measure].ridges_of and self.volume:
            raise InputError(f"{self.measure} works on single frames, and cannot filter a volume")

    @property
    def kind(self) -> Settings:
        """Settings with this measure and view, which say what kind of result it is."""
        return Settings(measure=self.measure, view=self.view)

    @property
    def coloured(self) -> bool:
        """Whether a picture with these options is RGB."""
        return bool(self.colours) or VIEWS[self.view].has_both

    @property
    def automatic(self) -> Auto:
        """Which of smoothing and threshold are measured.

        By default a mask's threshold is, and both are for outlines.
        """
        smooth = self.smooth == "auto" or (self.smooth is None and self.kind.is_outline)
        threshold = self.threshold == "auto" or (self.threshold is None and self.kind.is_mask)
        return (Auto.SMOOTH if smooth else Auto.NOTHING) | (
            Auto.THRESHOLD if threshold else Auto.NOTHING
        )

    @property
    def varies_by_channel(self) -> bool:
        """Whether channels may get different settings."""
        given = isinstance(self.smooth, PerChannel) or isinstance(self.threshold, PerChannel)
        return given or bool(self.automatic)

    def result_type(self, dtype: str) -> str:
        """Return `dtype`, or uint8 if the result is a mask."""
        return "uint8" if self.kind.is_mask else dtype

    def settings(
        self, dtype: str, channel: int = 0, channels: int = 1, voxel: Spacing = CUBIC
    ) -> Settings:
        """Return one channel's settings, with the automatic values still to be filled in.

        `dtype` is the result's type unless it is a mask, and `voxel` the default spacing. Raises
        InputError if an option has values for another number of channels, or a sigma is too large.
        """

        def number(name: str, value: Any, default: float) -> Any:
            if not isinstance(value, PerChannel):
                return default if value in (None, "auto") else value
            if len(value.values) != channels:
                counts = f"{len(value.values)} values, but the number of channels is {channels}"
                raise InputError(f"{name} has {counts}")
            return value.values[channel]

        low, high = low_and_high(number("threshold", self.threshold, 0.0))
        settings = Settings(
            strength=number("strength", self.strength, 1.0),
            measure=self.measure,
            view=self.view,
            dtype=self.result_type(dtype),
            kernel=self.kernel,
            smooth=number("smooth", self.smooth, 0.0),
            threshold=high,
            low=low if self.kind.is_outline else 0.0,
            spacing=(self.spacing or voxel) if self.volume else None,
        )
        require_sigmas(settings)
        return settings


def require_sigmas(settings: Settings) -> None:
    """Raise InputError if a volume's spacing makes the sigma along some axis too large."""
    if settings.radius > MAX_RADIUS:
        largest = settings.smooth * max(settings.scales)
        raise InputError(
            f"with this spacing a sigma would be {largest:g}, but {MAX_SMOOTH} is the most"
        )


def low_and_high(threshold: float | tuple[float, float]) -> tuple[float, float]:
    """Return the two thresholds of outlines. A single number is the high one."""
    return threshold if isinstance(threshold, tuple) else (threshold / 2, threshold)


def checked_strength(value: object) -> Automatic:
    """Return a valid strength or "auto", or raise InputError."""
    return "auto" if _is_auto(value) else _number("strength", value)


def checked_smooth(value: object) -> Any:
    """Return a valid sigma, one for each channel, or "auto"; or raise InputError."""
    wanted = f"a sigma from 0 to {MAX_SMOOTH} pixels"
    return _for_channels("smooth", value, lambda one: _number("smooth", one, MAX_SMOOTH, wanted))


def checked_threshold(value: object) -> Any:
    """Return a valid threshold or pair, one for each channel, or "auto"; or raise InputError."""
    return _for_channels("threshold", value, _threshold)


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
