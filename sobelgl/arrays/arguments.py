"""Checks the arguments of `sobel()` and `choose()`."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.filter.passes import RESULT_TYPES, Pass, fused
from sobelgl.options import Options, checked_choice
from sobelgl.picture import VIEWS, Recipe

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# The order of `checked`'s arguments after the two types. Names would slow its cache down.
POSITIONS = "strength", "measure", "smooth", "threshold", "view", "nodata", "volume", "spacing"
EDGE_VIEWS = [name for name, view in VIEWS.items() if not view.image]
OVERLAP = (
    "out overlaps the input, whose pixels would be overwritten before use; pass a separate array"
)


def not_compiled(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function a graph break in `torch.compile`, which would otherwise trace into it."""

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def checked(*arguments: Any) -> tuple[Options, Pass | None]:
    """Return the options of `sobel`, and their pass unless it depends on the array.

    Raises InputError if they cannot be used. The answer is cached, unless an argument is mutable.
    """
    return _cached(*arguments) if _are_constant(arguments) else _checked(*arguments)


def whole_pass(recipe: Recipe) -> Pass:
    """Return the one pass that gives a recipe's result for whole frames."""
    (pass_,) = fused(recipe.edge_passes())
    return pass_


def _are_constant(values: tuple[Any, ...]) -> bool:
    return all(map(_is_immutable, map(type, values))) or all(
        _are_constant(each) if type(each) is tuple else _is_immutable(cast(type, type(each)))
        for each in values
    )


@cache
def _is_immutable(kind: type) -> bool:
    return issubclass(kind, int | float | str | type | np.dtype | None) or kind.__name__ == "dtype"


def _checked(dtype: Any, out_dtype: Any, *values: Any) -> tuple[Options, Pass | None]:
    given = dict(zip(POSITIONS, values, strict=True))
    checked_choice("view", given["view"], EDGE_VIEWS)
    names = {_type_name(each) for each in (dtype, out_dtype) if each is not None}
    options = Options(dtype=min(names, default=None), **given)
    if options.spacing and not options.volume:
        raise InputError("spacing is for volume=True")
    if options.strength in (None, "auto"):
        raise InputError(f"strength must be a finite number, 0 or more, not {given['strength']!r}")
    if len(names) > 1:
        raise InputError(f"dtype is {_type_name(dtype)}, but out is {out_dtype}; give only one")
    if options.dtype is not None:
        allowed = ["uint8"] if options.is_mask else RESULT_TYPES
        checked_choice("the result's dtype", options.dtype, allowed)
    if options.varies_by_channel:
        return options, None
    return options, whole_pass(*options.recipes(options.display))


_cached = lru_cache(256)(_checked)


def _type_name(dtype: Any) -> str:
    try:
        return np.dtype(dtype).name
    except (TypeError, ValueError):
        return str(dtype).removeprefix("torch.")


def check_out(wanted: tuple[int, ...], shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    """Raise InputError unless an `out` of this shape and strides can take the result."""
    if shape != wanted:
        raise InputError(f"out has shape {shape}, but the input has shape {wanted}")
    if (
        0 in strides
        and 0 not in shape
        and any(n > 1 and not s for n, s in zip(shape, strides, strict=True))
    ):
        raise InputError("out is a broadcast view, whose elements share memory; pass a real array")


def has_one_channel(shape: tuple[int, ...]) -> bool:
    """Return whether the last axis is a grey image's only channel.

    Raises InputError for colour, and for fewer than two axes.
    """
    if len(shape) < 2:
        raise InputError(f"an image needs two axes, but the array has shape {shape}")
    if len(shape) > 2 and shape[-1] in (3, 4):
        raise InputError(
            f"an array of shape {shape} looks like colour, but the last two axes must be the "
            "image; convert it to grey, or filter each channel with moveaxis(array, -1, 0)"
        )
    return len(shape) > 2 and shape[-1] == 1
