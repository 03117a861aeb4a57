"""The kernels alone, beside a device copy of the same bytes, NPP, and the sample's kernel."""

import ctypes
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_void_p

import cupy
import numpy as np
from measure import SHAPES, Row, gpu_time, on_device, size

from sobelgl import sobel
from sobelgl.arrays.gpu import on_gpu
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.engines.cuda.memory import DeviceArray
from sobelgl.engines.cuda.textures import Textures
from sobelgl.filter import Filter
from sobelgl.filter.passes import Region

OTHERS = [
    ("int16", "float32", "l1"),
    ("float32", "float32", "l1"),
    ("int16", "uint16", "l2"),
    ("float32", "float32", "l2"),
    ("float64", "float32", "l1"),
]


class Pair(ctypes.Structure):
    _fields_ = [("x", c_int), ("y", c_int)]


class NppStream(ctypes.Structure):
    _fields_ = [
        ("stream", c_void_p),
        ("sizes", c_int * 4),
        ("shared", c_size_t),
        ("rest", c_int * 4),
    ]


def ours(engine: CudaEngine, frames: list, filter: Filter, dtype: str) -> float:
    (pass_,) = filter.passes(dtype)
    outs = [cupy.empty(frame.shape, dtype) for frame in frames]
    sources, targets = ([on_gpu(array).view for array in arrays] for arrays in (frames, outs))
    whole, textures, handles = (
        Region.whole(frames[0].shape),
        Textures(engine.wait),
        [0] * len(frames),
    )
    if filter.kernel == "texture":
        # A texture needs aligned rows.
        pitch = DeviceArray.dense(0, frames[0].shape, sources[0].dtype, 512).strides[0]
        spare = pitch // frames[0].itemsize - whole.width
        padded = [cupy.pad(frame, ((0, 0), (0, spare))) for frame in frames[:16]]
        sources = [on_gpu(frame[:, : whole.width]).view for frame in padded]
        handles = [textures.of(source, whole)[0] for source in sources]
    with engine.context:
        launch, n = engine.kernels.filter(sources[0], targets[0], pass_, whole), len(sources)
        seconds = gpu_time(
            lambda i: launch(
                sources[i % n].pointer, targets[i % n].pointer, 0, texture=handles[i % n]
            )
        )
        textures.destroy()
    np.testing.assert_array_equal(outs[0].get(), sobel(frames[0].get(), 1, filter.measure, dtype))
    return seconds


def copy(frames: list, result: str) -> float:
    """Reads and writes as many bytes in all as the filter does."""
    count, n = frames[0].size * (frames[0].itemsize + np.dtype(result).itemsize) // 2, len(frames)
    sources, targets = ([cupy.random.randint(0, 256, count, "uint8") for _ in frames] for _ in "st")
    return gpu_time(
        lambda i: targets[i % n].data.copy_from_device_async(sources[i % n].data, count)
    )


def npp(frames: list) -> float:
    magnitude = ctypes.CDLL("libnppif.so.13").nppiGradientVectorSobelBorder_16s32f_C1R_Ctx
    (height, width), n = frames[0].shape, len(frames)
    outs = [cupy.empty((height, width), "float32") for _ in frames]
    gpu = cupy.cuda.runtime.getDeviceProperties(0)
    sizes = (
        gpu[name]
        for name in ("multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock")
    )
    stream = NppStream(
        None, (0, *sizes), gpu["sharedMemPerBlock"], (gpu["major"], gpu["minor"], 0, 0)
    )
    whole, mask_3x3, l1, replicate = Pair(width, height), 200, 1, 2

    def launch(i: int) -> None:
        source, out = c_void_p(frames[i % n].data.ptr), c_void_p(outs[i % n].data.ptr)
        status = magnitude(
            *(source, 2 * width, whole, Pair(0, 0), None, 0, None, 0, out, 4 * width, None, 0),
            *(whole, mask_3x3, l1, replicate, stream),
        )
        assert status == 0, status

    seconds = gpu_time(launch)
    np.testing.assert_array_equal(outs[0].get(), sobel(frames[0].get()))
    return seconds


def rows() -> Iterator[Row]:
    engine = CudaEngine()
    for shape in SHAPES:
        frames = on_device(shape, "int16")
        tuned, peer = ours(engine, frames, Filter(), "uint16"), npp(frames)
        yield Row("int16 to uint16, l1", size(shape), tuned, "device copy", copy(frames, "uint16"))
        texture = ours(engine, frames, Filter(kernel="texture"), "uint16")
        yield Row("int16 to uint16, l1", size(shape), tuned, "the sample's texture kernel", texture)
        wide = ours(engine, frames, Filter(), "float32")
        yield Row("int16 to float32, l1", size(shape), wide, "NPP", peer)
    for source, result, measure in OTHERS:
        for shape in SHAPES[2:]:
            frames = on_device(shape, source)
            seconds = ours(engine, frames, Filter(measure), result)
            yield Row(
                f"{source} to {result}, {measure}",
                size(shape),
                seconds,
                "device copy",
                copy(frames, result),
            )
    engine.close()
