"""The part of DLPack that describes an array on a GPU, in both directions."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64
from types import SimpleNamespace
from typing import Any

import numpy as np

from sobelgl.engines.cuda.memory import DeviceArray

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # types of device
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
BOOL = 6

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    """DLTensor, with which a capsule's contents begin. Strides count samples."""

    _fields_ = (
        ("data", c_uint64),
        *((name, c_int32) for name in ("device_type", "device", "axes")),
        *(("kind", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *((name, POINTER(c_int64)) for name in ("shape", "strides")),
        ("byte_offset", c_uint64),
    )


def described(capsule: object) -> tuple[DeviceArray, int]:
    """Return a capsule's array and device. The capsule is not consumed, and keeps it alive."""
    tensor = Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    dtype = "bool" if tensor.kind == BOOL else f"{KINDS.get(tensor.kind, 'float')}{tensor.bits}"
    steps = tensor.strides[: tensor.axes] if tensor.strides else []
    strides = tuple(step * tensor.bits // 8 for step in steps)
    shape = tuple(tensor.shape[: tensor.axes])
    return DeviceArray(tensor.data + tensor.byte_offset, shape, strides, dtype), tensor.device


def exported(array: DeviceArray, device: int, owner: object) -> Any:
    """Return a capsule that keeps `owner` alive. NumPy makes it, and never reads the memory."""
    holder = SimpleNamespace(__array_interface__=array.interface(None), owner=owner)
    capsule = np.asarray(holder).__dlpack__()
    tensor = Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    tensor.device_type, tensor.device = CUDA, device
    return capsule
