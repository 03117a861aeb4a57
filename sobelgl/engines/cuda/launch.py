"""Loads the kernels, and works out the grid and argument of each launch.

Launches go through the bindings, since PyCUDA can launch only on streams that it made itself.
"""

import threading
from ctypes import addressof, c_void_p, memmove
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.samples import nodata_range, real_type
from sobelgl.engines.cuda import variants
from sobelgl.engines.cuda.compile import check_compiler, cubin
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import ITEM_SIZE, DeviceArray, Layout
from sobelgl.engines.cuda.variants import CopyArguments, FilterArguments, Form, Variant
from sobelgl.filter import MEASURES
from sobelgl.filter.gaussian import plane_weights
from sobelgl.filter.passes import Pass, Region

MAX_ROWS = 65535  # rows of results in one launch: the limit of a grid's second axis
ALIGNMENT = 32  # bytes in the widest vector; launches are cached by their addresses modulo this
FUNCTIONS = {"outlines": [b"find_ridges", b"join_tiles", b"keep_linked"]}  # the others have `run`


class Launch(NamedTuple):
    """A launch with everything fixed but the pointers."""

    functions: tuple[Any, ...]  # launched in turn
    grid: tuple[int, int, int]
    threads: int
    argument: FilterArguments | CopyArguments

    def __call__(self, source: int, result: int, stream: int, **fields: float) -> None:
        """Queue the launch on a stream. `fields` are further values for its argument."""
        argument = type(self.argument).from_buffer_copy(self.argument)
        argument.source, argument.result = source, result
        for name, value in fields.items():
            setattr(argument, name, value)
        arguments = c_void_p(addressof(argument))
        shape = *self.grid, self.threads, 1, 1
        for function in self.functions:
            cu.cuLaunchKernel(function, *shape, 0, stream, addressof(arguments), 0)


class Kernels:
    """The variants loaded into the current context, each compiled when first needed."""

    def __init__(self, architecture: int) -> None:
        check_compiler(architecture)
        self._architecture = architecture
        self._modules: dict[Variant, Any] = {}
        self._loading = threading.Lock()
        self._filters, self.copy = lru_cache(256)(self._filter), lru_cache(64)(self._copy)

    def unload(self) -> None:
        """Unload every variant."""
        self._filters.cache_clear()
        self.copy.cache_clear()
        while self._modules:
            cu.cuModuleUnload(self._modules.popitem()[1])

    def filter(
        self, source: DeviceArray, result: DeviceArray, pass_: Pass, region: Region
    ) -> Launch:
        """Return the launch that filters a region of one frame, or of each in a run of `stacks`."""
        source, result = (DeviceArray(a.pointer % ALIGNMENT, *a[1:]) for a in (source, result))
        return self._filters(source, result, pass_, region)

    def strided(self, source: DeviceArray, result: DeviceArray, pass_: Pass) -> Launch:
        """Return the launch for (frames, channels, rows, columns) with any column stride."""
        whole, size = Region.whole(source.shape), ITEM_SIZE[source.dtype]
        args = _arguments(source, result, pass_, whole)
        args.depth, args.column_stride = source.shape[1], source.strides[3] // size
        args.source_channel = source.strides[1] // size
        args.result_channel = result.strides[1] // ITEM_SIZE[result.dtype]
        variant = variants.filter_variant(pass_, source.dtype, Form(strided=True))
        threads = whole.width * -(-whole.height // variant.rows)
        grid = -(-threads // variant.threads), 1, source.shape[0]
        return Launch(self._functions(variant), grid, variant.threads, args)

    def range_of(
        self, source: DeviceArray, nodata: float | None, room: int, stream: int
    ) -> tuple[int, int]:
        """Wait for the stream, and return the lowest and highest of 64-bit integers.

        `room` is the address of 16 bytes on the GPU.
        """
        limits = np.iinfo(source.dtype)
        found = np.array([limits.max, limits.min], source.dtype)
        cu.cuMemcpyHtoDAsync(room, found.ctypes.data, found.nbytes, stream)
        launch = self.copy(source.layout, source.layout, nodata, kernel="range")
        launch(source.pointer, room, stream)
        cu.cuMemcpyDtoHAsync(found.ctypes.data, room, found.nbytes, stream)
        cu.cuStreamSynchronize(stream)
        low, high = found.tolist()
        return (low, high) if low <= high else (0, 0)

    def _copy(
        self,
        source: Layout,
        result: Layout,
        nodata: float | None,
        level: int = 0,
        colour: tuple[int, int] = (0, 0),
        kernel: str = "convert",
    ) -> Launch:
        (*leading, width), axes = source.shape, len(source.shape)
        variant = variants.copy_variant(source.dtype, result.dtype, bool(colour[0]), kernel, axes)
        lane_bits = ((min(width, variant.span) - 1) // 4).bit_length()
        across = -(-width // variant.span)
        down = -(-prod(leading) // (variant.threads >> lane_bits))
        args = CopyArguments(
            source_strides=source.strides[::-1],
            result_strides=result.strides[::-1],
            lengths=source.shape[::-1],
            rows=prod(leading),
            channel_stride=colour[0],
            plane_stride=colour[1],
            level=level,
            tiles_across=across,
            lane_bits=lane_bits,
        )
        integer = "uint64" if source.dtype == "uint64" else "int64"
        wide = "float64" if "float" in source.dtype else integer
        limits = np.array(_missing_range(nodata, source.dtype), wide)
        memmove(args.nodata, limits.ctypes.data, limits.nbytes)
        return Launch(self._functions(variant), (across * down, 1, 1), variant.threads, args)

    def _filter(
        self, source: DeviceArray, result: DeviceArray, pass_: Pass, region: Region
    ) -> Launch:
        # The filter is symmetric, so it reads a transposed frame by rows and transposes the result.
        if transposed := not source.in_rows:
            source, region = source.transposed, Region.whole(source.transposed.shape)
            if other := MEASURES[pass_.measure].transposed:
                pass_ = pass_._replace(measure=other)
        args, (x, _, width, _, step) = _arguments(source, result, pass_, region), region
        read, written = _in_samples(source), _in_samples(result)
        pooled, length = step > 1, variants.vector_length(source.dtype, result.dtype, step > 1)
        stored = [step] if pooled else [] if transposed else [width, *written]
        aligned = not any(place % length for place in (*read, args.width, x, *stored))
        in_step = not (pooled or transposed or (args.source_pitch - args.result_pitch) % length)
        drift = args.source_pitch % length if in_step else 0
        form = Form(pooled, aligned, drift, transposed)
        variant = variants.filter_variant(pass_, source.dtype, form)
        slack = (length - 1) * (variant.kernel == "tuned" and not aligned and not transposed)
        frames = source.shape[0] if len(source.shape) == 3 else 1
        grid = _grid(variant, region, slack, frames, args.slices)
        return Launch(self._functions(variant), grid, variant.threads, args)

    def _functions(self, variant: Variant) -> tuple[Any, ...]:
        with self._loading:
            if variant not in self._modules:
                code = cubin(variant.kernel, variant.macros, self._architecture)
                self._modules[variant] = cu.cuModuleLoadData(code)
        names = FUNCTIONS.get(variant.kernel, [b"run"])
        return tuple(cu.cuModuleGetFunction(self._modules[variant], name) for name in names)


def _arguments(
    source: DeviceArray, result: DeviceArray, pass_: Pass, region: Region
) -> FilterArguments:
    x, y, width, height, step = region
    args = FilterArguments(
        width=source.shape[-1],
        height=source.shape[-2],
        left=x,
        top=y,
        right=x + width,
        bottom=y + height,
        step=step,
        strength=pass_.strength,
        threshold=pass_.threshold,
        low=pass_.low,
        depth=source.shape[0],
        slices=result.shape[0],
        z_scale=pass_.scales[0],
        y_scale=pass_.scales[1],
        black=pass_.black,
        nodata=_missing_range(pass_.nodata, source.dtype),
    )
    _, args.source_stride, args.source_pitch = _in_samples(source)
    _, args.result_stride, args.result_pitch = _in_samples(result)
    if pass_.radius:
        taps = plane_weights(pass_, real_type(source.dtype))
        memmove(args.weights, taps.ctypes.data, taps.nbytes)
    return args


def _grid(
    variant: Variant, region: Region, slack: int, frames: int, slices: int
) -> tuple[int, int, int]:
    """Return a launch's blocks. Aligning a row may move `slack` samples to the next tile."""
    (rows, columns), step = region.shape, region.step
    if variant.kernel == "volume":
        useful = variant.threads // 32 * 30
        return -(-columns * -(-rows // variant.rows) // useful), -(-slices // variant.span), 1
    if variant.kernel == "smooth_z":
        return -(-columns * rows // variant.threads), -(-slices // variant.rows), 1
    if step > 1:
        deep = variant.rows // step if variant.kernel == "smooth" else 1
        return -(-columns // max(1, variant.span // step)), -(-rows // max(1, deep)), frames
    return -(-(columns + slack) // variant.span), -(-rows // variant.rows), frames


def _in_samples(array: DeviceArray) -> tuple[int, int, int]:
    """Return the start, frame stride and row pitch, in samples."""
    size = ITEM_SIZE[array.dtype]
    stride = array.strides[0] if len(array.shape) > 2 else 0
    pitch = array.strides[-2] if array.shape[-2] > 1 else 0
    return array.pointer // size, stride // size, pitch // size


def _missing_range(nodata: float | None, dtype: str) -> tuple[float, float]:
    return (None if nodata is None else nodata_range(nodata, dtype)) or (1, 0)  # an empty range
