"""Describes other libraries' GPU arrays: their layout, their stream, and how to make more."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sobelgl.arrays import dlpack
from sobelgl.core.errors import InputError
from sobelgl.core.samples import engine_type
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import ITEM_SIZE, LEGACY_STREAM, DeviceArray, Layout

# Makes a dense array beside the given one, and returns it with its pointer.
Empty = Callable[[Any, tuple[int, ...], str], tuple[Any, int]]


@dataclass(slots=True, eq=False)  # quick to build, which every call of `sobel` does
class GpuArray:
    """A program's array on the GPU."""

    pointer: int
    layout: Layout
    device: int
    stream: int
    empty: Empty | None  # None where its library is not known to free memory in stream order
    owner: Any

    @property
    def view(self) -> DeviceArray:
        """Its address and layout."""
        return DeviceArray(self.pointer, *self.layout)

    def beside(self, view: DeviceArray) -> "GpuArray":
        """Describe other memory of the same library, device and stream."""
        return replace(self, pointer=view.pointer, layout=view.layout)

    def part(self, index: int, axis: int) -> "GpuArray":
        """Return one index of an axis, without that axis."""
        return self.beside(self.view.part(index, axis % len(self.layout.shape)))

    def with_last(self, axis: int) -> "GpuArray":
        """Return `moveaxis(array, axis, -1)`, for an axis counted from 0."""
        shape, strides = ((*each[:axis], *each[axis + 1 :], each[axis]) for each in self.layout[:2])
        return replace(self, layout=Layout(shape, strides, self.layout.dtype))


def on_gpu(array: Any) -> GpuArray | None:
    """Describe an array, or return None if it is not on a GPU.

    Raises InputError if its type or alignment cannot be used.
    """
    return _describer(type(array))(array)  # type: ignore[arg-type]


def is_being_captured(array: GpuArray) -> bool:
    """Return whether the array's stream is capturing a CUDA graph."""
    if array.stream == LEGACY_STREAM:
        return False
    failed, status = driver.bindings().cuStreamIsCapturing(array.stream)
    return not failed and bool(status)


@cache
def _describer(kind: type) -> Callable[[Any], GpuArray | None]:
    known = {
        ("cupy", "ndarray"): _cupy,
        ("torch", "Tensor"): _torch,
        ("pycuda.gpuarray", "GPUArray"): _pycuda,
    }
    for (module, name), describe in known.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return describe
    return _any


@cache
def _type_name(dtype: Any) -> str:
    """Return the checked name of a NumPy or PyTorch type, or of an interface's type string."""
    name = str(np.dtype(dtype) if isinstance(dtype, str) else dtype).removeprefix("torch.")
    engine_type(name)
    return name


def _cupy(array: Any) -> GpuArray:
    data = array.data
    layout = Layout(array.shape, array.strides, _type_name(array.dtype))
    stream = sys.modules["cupy"].cuda.get_current_stream(data.device_id).ptr or LEGACY_STREAM
    return GpuArray(data.ptr, layout, data.device_id, stream, _cupy_empty, array)


def _cupy_empty(like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
    # CuPy allocates on the current context's device, which by now is the input's.
    array = sys.modules["cupy"].ndarray(shape, dtype)
    return array, array.data.ptr


def _torch(tensor: Any) -> GpuArray | None:
    if not tensor.is_cuda:
        return None
    if tensor.is_neg():  # a view whose memory holds the opposite sign
        tensor = tensor.detach().resolve_neg()
    # PyTorch's array interface names no stream, and refuses tensors that require gradients.
    # This is the call that Triton makes for the stream; the public one is ten times slower.
    device = tensor.get_device()
    stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(device) or LEGACY_STREAM
    layout = _torch_layout(tensor.shape, tensor.stride(), tensor.dtype)
    return GpuArray(tensor.data_ptr(), layout, device, stream, _torch_empty, tensor)


@lru_cache(256)
def _torch_layout(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Layout:
    name = _type_name(dtype)
    return Layout(tuple(shape), tuple(stride * ITEM_SIZE[name] for stride in strides), name)


def _torch_empty(like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
    tensor = like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    return tensor, tensor.data_ptr()


def _pycuda(array: Any) -> GpuArray:
    return _from_interface(array.__cuda_array_interface__, array, _pycuda_empty)


def _pycuda_empty(like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
    array = sys.modules["pycuda.gpuarray"].empty(shape, dtype, allocator=like.allocator)
    return array, int(array.gpudata or 0)


def _any(array: Any) -> GpuArray | None:
    # DLPack first: it makes the producer wait for its work, and JAX's array interface does not.
    try:
        kind = array.__dlpack_device__()[0]
    except (AttributeError, BufferError):  # the latter for one spread over several devices
        kind = None
    if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        capsule = array.__dlpack__()  # for the default stream; TensorFlow refuses to be told so
        return _checked(*dlpack.described(capsule), None, None, capsule)
    interface = None if kind else getattr(array, "__cuda_array_interface__", None)
    return _from_interface(interface, array) if interface else None


def _from_interface(interface: dict[str, Any], owner: Any, empty: Empty | None = None) -> GpuArray:
    if interface.get("mask") is not None:
        raise InputError("masked GPU arrays cannot be filtered; mark missing samples with NaN")
    pointer, dtype = interface["data"][0], _type_name(interface["typestr"])
    shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    view = DeviceArray(pointer, shape, strides, dtype)
    driver.pycuda()
    ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    device = int(cu.cuPointerGetAttribute(ordinal, pointer)) if pointer else 0
    return _checked(view, device, interface.get("stream"), empty, owner)


def _checked(
    view: DeviceArray, device: int, stream: int | None, empty: Empty | None, owner: object
) -> GpuArray:
    """Describe a view, which is dense if it has no strides."""
    engine_type(view.dtype)
    if view.shape and not view.strides:
        view = DeviceArray.dense(view.pointer, view.shape, view.dtype)
    if any(place % ITEM_SIZE[view.dtype] for place in (view.pointer, *view.strides)):
        raise InputError("the GPU array's samples are not aligned; pass a contiguous copy")
    return GpuArray(view.pointer, view.layout, device, stream or LEGACY_STREAM, empty, owner)
