"""`sobel(gpu_array)`, the whole call with its allocation, beside CuPy and PyTorch."""

from collections.abc import Iterator

import cupy
import torch
from cupyx.scipy import ndimage
from measure import SHAPES, Row, on_device, size, wall_times

from sobelgl import sobel

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # it would round 16-bit samples
ACROSS = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]], device="cuda")
WEIGHTS = torch.stack([ACROSS, ACROSS.T])[:, None]
combine = cupy.ElementwiseKernel(
    "float32 gx, float32 gy", "uint16 edge", "edge = fminf(fabsf(gx) + fabsf(gy), 65535)"
)


def by_cupy(frames: cupy.ndarray) -> cupy.ndarray:
    if frames.ndim == 2:
        return combine(*(ndimage.sobel(frames, axis, "float32", "nearest") for axis in (0, 1)))
    # `sobel` would smooth along the stack too.
    weights = cupy.asarray(WEIGHTS)
    return combine(*(ndimage.correlate(frames, each, "float32", "nearest") for each in weights))


def by_torch(frames: torch.Tensor) -> torch.Tensor:
    batch = frames.view(-1, 1, *frames.shape[-2:]).float()
    gradients = torch.nn.functional.conv2d(
        torch.nn.functional.pad(batch, (1,) * 4, "replicate"), WEIGHTS
    )
    return gradients.abs_().sum(1).clamp_(max=65535).to(torch.uint16).view(frames.shape)


def rows() -> Iterator[Row]:
    for shape in (*SHAPES, (1000, 128, 128)):
        arrays = on_device(shape, "int16")
        tensors = [torch.as_tensor(array, device="cuda") for array in arrays]
        for name, peer, frames, function in (
            ("CuPy", "CuPy ndimage", arrays, by_cupy),
            ("PyTorch", "PyTorch conv2d", tensors, by_torch),
        ):
            wanted = cupy.asarray(sobel(frames[0], dtype="uint16")).astype("int32")
            # cuDNN may choose a transform that is not exact.
            assert abs(cupy.asarray(function(frames[0])) - wanted).max() <= (name == "PyTorch")
            calls = [lambda frame: sobel(frame, dtype="uint16"), function]
            ours, theirs = wall_times(calls, frames, torch.cuda.synchronize)
            yield Row(f"{name} int16 to uint16", size(shape), ours, peer, theirs)
