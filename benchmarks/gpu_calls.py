"""`sobel(gpu_array)`, the whole call with its allocation, beside CuPy and PyTorch."""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import cupy
import torch
from cupyx.scipy import ndimage
from measure import SHAPES, Row, on_device, size, wall_time, wall_times

from sobelgl import sobel

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # it would round 16-bit samples
ACROSS = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]], device="cuda")
WEIGHTS = torch.stack([ACROSS, ACROSS.T])[:, None]
combine = cupy.ElementwiseKernel(
    "float32 gx, float32 gy", "uint16 edge", "edge = fminf(fabsf(gx) + fabsf(gy), 65535)"
)
timed = partial(wall_time, finish=torch.cuda.synchronize)


def by_cupy(frames: cupy.ndarray, smooth: float = 0) -> cupy.ndarray:
    if smooth:
        frames = ndimage.gaussian_filter(frames, smooth, output="float32")
    if frames.ndim == 2:
        return combine(*(ndimage.sobel(frames, axis, "float32", "nearest") for axis in (0, 1)))
    # `sobel` would smooth along the stack too.
    weights = cupy.asarray(WEIGHTS)
    return combine(*(ndimage.correlate(frames, each, "float32", "nearest") for each in weights))


def by_torch(frames: torch.Tensor, smooth: float = 0) -> torch.Tensor:
    batch = frames.view(-1, 1, *frames.shape[-2:]).float()
    gradients = torch.nn.functional.conv2d(
        torch.nn.functional.pad(batch, (1,) * 4, "replicate"), WEIGHTS
    )
    return gradients.abs_().sum(1).clamp_(max=65535).to(torch.uint16).view(frames.shape)


def beside(library: str, frames: list, smooth: float = 0) -> Row:
    peer, name = (by_cupy, "CuPy ndimage") if library == "CuPy" else (by_torch, "PyTorch conv2d")
    calls = [partial(sobel, dtype="uint16", smooth=smooth), partial(peer, smooth=smooth)]
    ours, theirs = (cupy.asarray(call(frames[0])).astype("int32") for call in calls)
    # cuDNN may choose a transform that is not exact, and smoothing rounds in its own order.
    assert abs(ours - theirs).max() <= (library == "PyTorch" or smooth > 0)
    ours, theirs = wall_times(calls, frames, torch.cuda.synchronize, 0.01)
    case = f"{library}, int16 to uint16" + f", sigma {smooth}" * bool(smooth)
    return Row(case, size(frames[0].shape), ours, name, theirs)


def sliced(padded: Any) -> Any:
    """l1 from slices of a padded frame, for a compiler to fuse."""
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    gx = across[:-2] + across[2:] + 2 * across[1:-1]
    return abs(gx) + abs(down[:, :-2] + down[:, 2:] + 2 * down[:, 1:-1])


def compilers(shape: tuple[int, int]) -> Iterator[Row]:
    frames, case = on_device(shape, "float32"), "float32, beside compilers"
    tensors = [torch.as_tensor(frame, device="cuda") for frame in frames]
    pad = partial(torch.nn.functional.pad, pad=(1,) * 4, mode="replicate")
    fused = torch.compile(lambda frame: sliced(pad(frame[None])[0]), dynamic=False)
    assert fused(tensors[0]).equal(sobel(tensors[0]))
    ours = timed(sobel, tensors)
    yield Row(case, size(shape), ours, "torch.compile", timed(fused, tensors))
    if find_spec("jax"):
        import jax

        fused, last = jax.jit(lambda frame: sliced(jax.numpy.pad(frame, 1, "edge"))), [None]
        arrays = [jax.numpy.asarray(frame.get()) for frame in frames]
        assert (fused(arrays[0]) == sobel(frames[0]).get()).all()
        run = lambda array: last.__setitem__(0, fused(array))  # noqa: E731
        theirs = wall_time(run, arrays, finish=lambda: last[0].block_until_ready())
        yield Row(case, size(shape), ours, "jax.jit", theirs)


def channels_last() -> Row:
    dense = [torch.rand(256, 3, 224, 224, device="cuda") for _ in range(2)]
    batches = [batch.contiguous(memory_format=torch.channels_last) for batch in dense]
    assert sobel(batches[0]).equal(sobel(dense[0]))
    times = timed(sobel, batches), timed(sobel, dense)
    return Row("PyTorch, channels_last", size(dense[0].shape), times[0], "dense", times[1])


LAYOUTS = {
    "mirrored": ((60000, 28, 28), lambda a: a[:, :, ::-1]),
    "upside down": ((60000, 28, 28), lambda a: a[:, ::-1]),
    "transposed": ((60000, 28, 28), lambda a: a.swapaxes(1, 2)),
    "frames last": ((28, 28, 60000), lambda a: a.transpose(2, 0, 1)),
    "uneven": ((300, 201, 28, 28), lambda a: a[:, 1:]),
    "axes exchanged": ((40, 40, 40, 28, 28), lambda a: a.transpose(2, 1, 0, 3, 4)),
    "64 channels last": ((32, 128, 128, 64), lambda a: a.transpose(0, 3, 1, 2)),
    "every 16th column": ((4096, 16384), lambda a: a[:, ::16]),
}


def layouts() -> Iterator[Row]:
    for name, (shape, view) in LAYOUTS.items():
        arrays = [view(array) for array in on_device(shape, "int16")]
        calls = sobel, lambda array: sobel(cupy.ascontiguousarray(array))
        assert cupy.array_equal(*(call(arrays[0]) for call in calls))
        ours, theirs = wall_times(calls, arrays, torch.cuda.synchronize, 0.01)
        yield Row(f"CuPy, {name}", size(arrays[0].shape), ours, "copying first", theirs)


def other_arrays(shape: tuple[int, int]) -> Iterator[Row]:
    """Each beside a CuPy array of float32 on the default stream. All give float32."""
    frames = on_device(shape, "float32")
    plain = timed(sobel, frames)

    def row(case: str, seconds: float) -> Row:
        return Row(case, size(shape), seconds, "float32", plain)

    yield Row("CuPy, float32", size(shape), plain)
    for dtype in "uint8", "float16":
        yield row(f"CuPy, {dtype}", timed(sobel, on_device(shape, dtype)))
    yield row("CuPy, float32, transposed", timed(sobel, [frame.T for frame in frames]))
    with cupy.cuda.Stream(non_blocking=True):
        yield row("CuPy, float32, on another stream", timed(sobel, frames))
    yield row("CuPy, float32, mask", timed(partial(sobel, view="mask", threshold=99), frames))
    yield row("CuPy, float32, nodata", timed(partial(sobel, nodata=0), frames))
    if find_spec("jax"):
        import jax

        arrays = [jax.numpy.asarray(frame.get()) for frame in frames]
        yield row("JAX, float32", timed(sobel, arrays))
        export = timed(lambda a: (a.__dlpack_device__(), a.__dlpack__(stream=1)), arrays)
        yield Row("JAX's export alone", size(shape), export)
        waited = timed(lambda frame: (sobel(frame), torch.cuda.synchronize()), frames)
        yield row("CuPy, float32, waited for", waited)


def rows() -> Iterator[Row]:
    for shape in (*SHAPES, (1000, 128, 128)):
        arrays = on_device(shape, "int16")
        yield beside("CuPy", arrays)
        yield beside("PyTorch", [torch.as_tensor(array, device="cuda") for array in arrays])
    for shape in SHAPES[2], SHAPES[3], SHAPES[-1]:
        arrays = on_device(shape, "int16")
        yield from (beside("CuPy", arrays, sigma) for sigma in (1, 2, 4, 16))
    yield from other_arrays(SHAPES[2])
    yield channels_last()
    yield from layouts()
    for shape in SHAPES[2], SHAPES[-1]:
        yield from compilers(shape)
