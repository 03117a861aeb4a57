"""`sobel()` and `choose()`, with an adapter for each library's arrays."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from sobelgl.arrays.arguments import checked, not_compiled, whole_pass
from sobelgl.arrays.dask import DaskStack
from sobelgl.arrays.gpu import on_gpu
from sobelgl.arrays.gpu_stack import GpuStack
from sobelgl.arrays.host import HostStack, is_a
from sobelgl.arrays.xarray import Labelled, labelled
from sobelgl.core.axes import Channels, channel_axis, depth_axis, slices_around
from sobelgl.core.errors import InputError
from sobelgl.engines.cuda.context import restores_context
from sobelgl.engines.frame import Frame
from sobelgl.options import Options
from sobelgl.picture import Recipe

# Each has `shape`, whose last two axes are the image; `slab` and perhaps `tiles`, to be measured;
# and `filter`, which takes one pass for all frames, or one for each index of an axis.
AnyStack = HostStack | GpuStack | DaskStack


@not_compiled
@restores_context
def sobel(
    array: Any,
    strength: float = 1.0,
    measure: str = "l1",
    dtype: Any = None,
    out: Any = None,
    *,
    smooth: Any = None,
    threshold: Any = None,
    view: str = "edges",
    nodata: float | None = None,
    volume: bool = False,
    spacing: Any = None,
) -> Any:
    """Return the Sobel edges of an image, or of each frame in a stack.

        gx = right column - left column, rows weighted 1 2 1
        gy = lower row - upper row, columns weighted 1 2 1

    The border is replicated. A NaN or masked sample in a pixel's 3x3 neighbourhood gives NaN.

    Args:
        array: Integers or floats, of which the last two axes are the image. An array on the host
            is filtered on the CPU. A CuPy, PyTorch, JAX or PyCUDA array on a GPU, or any other with
            the CUDA Array Interface or DLPack, is filtered there, in the order of its stream. A
            Dask array stays lazy.
        strength: What the edge value is multiplied by, in float32.
        measure: "l1" for abs(gx) + abs(gy), "l2" for sqrt(gx**2 + gy**2), "x" or "y".
            "canny" gives a mask of thin outlines, with `smooth` and `threshold` "auto" by default.
        dtype: float32, or uint16 for the absolute value clamped to 65535 and truncated, with 0
            for NaN. By default that of `out`, else float32. A mask is uint8.
        out: An array to fill, of the same shape and in the same place as `array`.
        smooth: The sigma, 0 to 16 pixels, of a Gaussian to apply first; or "auto" for the
            smallest that separates edges from noise.
        threshold: Edges under this, before `strength`, become 0; or "auto". Outlines take a pair
            (low, high), or a number for the high one, of which the low is half. For an xarray with
            channels, this and `smooth` may be a dict from each channel's index to its value.
        view: "edges", or "mask" for 255 at or over the threshold ("auto" if none is given).
        nodata: Samples of this value are missing too.
        volume: Filter in three dimensions, with SciPy's weights. Depth is an xarray's z, or else
            the third axis from the last. "l1" and "l2" then take in gz, and "z" is a measure.
        spacing: A voxel's proportions as (z, y, x). Each axis's gradient and sigma is multiplied by
            x over its own spacing.

    Returns:
        `out`, or a new array of the same kind as `array`.

    Raises:
        SobelError: Also a ValueError, for colour images, an `out` that overlaps the input, and
            invalid options. Also a RuntimeError, if CUDA fails.

    >>> sobel(np.array([[0, 0, 100, 100]], np.uint16))
    array([[  0., 400., 400.,   0.]], dtype=float32)
    """
    out_dtype = getattr(out, "dtype", None)
    options, pass_ = checked(
        dtype, out_dtype, strength, measure, smooth, threshold, view, nodata, volume, spacing
    )
    names = None if type(array) is np.ndarray else labelled(array, options.nodata, options.volume)
    if names and out is not None and names.array.dims != array.dims:
        raise InputError(
            "out needs the image's axes last, after any depth; transpose the array, or leave out"
        )
    tracked = getattr(array, "requires_grad", False) and is_a(array, "torch", "Tensor")
    if tracked and sys.modules["torch"].is_grad_enabled():
        raise InputError(
            "the tensor requires grad, and sobel() has no gradient; pass tensor.detach(), or "
            "call it under torch.no_grad()"
        )
    stack = _stack_of(array, names, options, lazy=out is None)
    if pass_:
        edges = stack.filter([pass_], None, out)
    else:
        recipes, axis = _recipes(stack, names, options)
        edges = stack.filter(list(map(whole_pass, recipes)), axis, out)
    return names.labelling(edges).transpose(*array.dims) if names and out is None else edges


@not_compiled
@restores_context
def choose(array: Any, **options: Any) -> dict[str, Any]:
    """Return the smoothing and threshold that "auto" would choose, to pass on to `sobel`.

    Args:
        array: Anything that `sobel` takes.
        options: Those of `sobel` that affect the choice: `measure`, `nodata`, `volume`,
            `spacing`, or a fixed `smooth` or `threshold`.

    Returns:
        A dict with `smooth` and `threshold`. For an xarray with channels, each of those is a dict
        from the channel's index to its value.

    Raises:
        SobelError: Also a ValueError, for an array or an option that cannot be used.

    >>> choose(np.repeat([[0, 100]], 20, axis=1).repeat(40, axis=0))["smooth"]
    0.0
    """
    given: dict[str, Any] = {"measure": "l1", "nodata": None, "smooth": "auto", "threshold": "auto"}
    given |= {"volume": False, "spacing": None}
    if unknown := options.keys() - {*given, "strength", "dtype", "view"}:
        raise InputError(f"choose() takes {', '.join(given)}, not {', '.join(sorted(unknown))}")
    wanted = Options(**{name: options.get(name, default) for name, default in given.items()})
    names = labelled(array, wanted.nodata, wanted.volume)
    recipes, axis = _recipes(_stack_of(array, names, wanted), names, wanted)
    smooth = [each.smooth for each, _ in recipes]
    threshold = [(f.low, f.threshold) if f.is_outline else f.threshold for f, _ in recipes]
    if axis is None:
        return {"smooth": smooth[0], "threshold": threshold[0]}
    return {"smooth": dict(enumerate(smooth)), "threshold": dict(enumerate(threshold))}


def _stack_of(array: Any, names: Labelled | None, options: Options, lazy: bool = True) -> AnyStack:
    nodata, named = options.nodata, False
    if names:  # a named image may have any size, even that of colour channels
        array, nodata, named = names.array.data, names.nodata, names.letters is not None
    stack: AnyStack
    if type(array) is np.ndarray:
        stack = HostStack(array, nodata, named)
    elif source := on_gpu(array):
        stack = GpuStack(source, nodata, named)
    elif lazy and is_a(array, "dask.array", "Array"):
        stack = DaskStack(array, nodata, named)
    else:
        stack = HostStack(array, nodata, named)
    if options.volume and len(stack.shape) < 3:
        depth_axis("")
    return stack


def _recipes(
    stack: AnyStack, names: Labelled | None, options: Options
) -> tuple[list[Recipe], int | None]:
    """Return a recipe for each channel, with its automatic values, and the channels' axis."""
    from sobelgl import auto

    letters, lengths = (names and names.letters) or "", stack.shape[:-2]
    channels = Channels.of(letters, lengths)
    recipes = options.recipes(options.display, channels.length)
    around = partial(slices_around, "Q" * len(lengths), lengths)

    def read(numbers: list[int], halo: int) -> Iterator[Frame]:
        return (stack.slab(near := around(n, halo), near.index(n)) for n in numbers)

    if options.automatic and 0 not in stack.shape:
        if isinstance(stack, DaskStack):  # channels and slices may share their chunks
            picks = (auto.sampled_frames([channels], channel) for channel in range(channels.length))
            halo = max(each.filter.first_pass.z_halo for each in recipes)
            stack.keep(z for ((_, numbers),) in picks for n in numbers for z in around(n, halo))
        sample = auto.SampledStack(channels, stack.shape[-2:], read, getattr(stack, "tiles", None))
        with stack.context if isinstance(stack, GpuStack) else nullcontext():
            recipes = auto.choose(dict(enumerate(recipes)), options.automatic, [sample])
    return recipes, channel_axis(letters, lengths)
