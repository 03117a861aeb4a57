"""`sobel()` and `choose()`: the filter as functions on arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sobelgl.core.arrays import Labelled, labelled
from sobelgl.core.channels import Channels, channel_axis, sampled_frames
from sobelgl.core.errors import InputError
from sobelgl.core.options import Options
from sobelgl.core.settings import Region, Settings
from sobelgl.core.volumes import depth_axis, slices_around
from sobelgl.engines import on_host
from sobelgl.engines.cuda.context import restores_context
from sobelgl.engines.interface import Readable
from sobelgl.files.normalise import Frame, among
from sobelgl.library.arguments import Call, checked_call, not_compiled
from sobelgl.library.stacks import DaskStack, GpuStack, HostStack, requires_grad, stack_of

# An xarray's attributes that say where its pixels are, and so hold for the result too.
PLACE_ATTRIBUTES = "crs", "crs_wkt", "spatial_ref", "grid_mapping", "transform", "res"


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
        array: Integers or floats, of which the last two axes are the image. A NumPy array is
            filtered on the CPU. A CuPy, PyTorch, JAX or PyCUDA array, or any other with the CUDA
            Array Interface or DLPack, is filtered on its GPU, in the order of its stream. A Dask
            array stays lazy.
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
    call = checked_call(
        strength, measure, dtype, out_dtype, smooth, threshold, view, nodata, volume, spacing
    )
    if type(array) is not np.ndarray:
        if names := labelled(array, call.options.volume):
            return _filter_labelled(array, names, call, out)
        if requires_grad(array):
            raise InputError(
                "the tensor requires grad, and sobel() has no gradient; pass tensor.detach(), or "
                "call it under torch.no_grad()"
            )
    stack = stack_of(array, call.options.nodata, named=False, lazy=out is None)
    return stack.filter(*_settings(stack, call, ""), out)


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
    checked = Options(**{name: options.get(name, default) for name, default in given.items()})
    names = labelled(array, checked.volume)
    stack = (
        _labelled_stack(names, checked) if names else stack_of(array, checked.nodata, named=False)
    )
    settings, axis = _settings(stack, Call(checked, "float32", None), names and names.letters)
    smooth = [each.smooth for each in settings]
    threshold = [(s.low, s.threshold) if s.is_outline else s.threshold for s in settings]
    if axis is None:
        return {"smooth": smooth[0], "threshold": threshold[0]}
    return {"smooth": dict(enumerate(smooth)), "threshold": dict(enumerate(threshold))}


Stack = HostStack | GpuStack | DaskStack


def _settings(stack: Stack, call: Call, letters: str | None) -> tuple[list[Settings], int | None]:
    """Return the settings for all frames, or those for each channel and the channels' axis."""
    if call.options.volume and len(stack.shape) < 3:
        depth_axis("")
    if call.settings:
        return [call.settings], None
    from sobelgl.jobs.choosing import choose_filter

    options, lengths = call.options, stack.shape[:-2]
    channels, settings = Channels.of(letters or "", lengths), []
    for channel in range(channels.length):
        chosen = options.settings(call.dtype, channel, channels.length)
        if options.automatic and 0 not in stack.shape:
            ((_, picks),) = sampled_frames([channels], channel)
            chosen = choose_filter(partial(_sampled, stack, picks), chosen, options.automatic)
        settings.append(chosen)
    return settings, channel_axis(letters or "", lengths)


def _sampled(stack: Stack, picks: list[int], halo: int) -> Iterator[Readable]:
    """Yield those frames, each on the host among the slices of its halo if it needs one."""
    if not halo:
        yield from stack.frames(picks)
        return
    for pick in picks:
        near = slices_around("Q" * (len(stack.shape) - 2), stack.shape[:-2], pick, halo)
        slices = [frame.read(Region.whole(frame.shape)) for frame in stack.frames(near)]
        yield on_host(among(list(map(Frame, slices)), near.index(pick)).pixels)


def _labelled_stack(names: Labelled, options: Options, lazy: bool = True) -> Stack:
    nodata = names.nodata if options.nodata is None else options.nodata
    return stack_of(names.array.data, nodata, named=names.letters is not None, lazy=lazy)


def _filter_labelled(array: Any, names: Labelled, call: Call, out: Any) -> Any:
    """Filter an xarray. The result has its dimensions, coordinates and place."""
    given = names.array
    if out is not None and given.dims != array.dims:
        raise InputError(
            "out needs the image's axes last, after any depth; transpose the array, or leave out"
        )
    stack = _labelled_stack(names, call.options, lazy=out is None)
    edges = stack.filter(*_settings(stack, call, names.letters), out)
    if out is not None:
        return edges
    place = {name: given.attrs[name] for name in PLACE_ATTRIBUTES if name in given.attrs}
    result = type(array)(edges, given.coords, given.dims, given.name, place).transpose(*array.dims)
    result.encoding = {n: given.encoding[n] for n in PLACE_ATTRIBUTES if n in given.encoding}
    return result
