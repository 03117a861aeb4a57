"""Loads PyCUDA and NVIDIA's bindings, and turns their failures into errors with a remedy.

PyCUDA owns contexts, memory and streams. The bindings make the calls that it lacks.
"""

import ctypes
import platform
import sys
from functools import cache, partial
from importlib import import_module
from typing import Any

from sobelgl.core.errors import CudaError, one_line

EXTRAS = 'pip install ".[cuda]" (".[cuda12]" for a CUDA 12 driver)'
# The bindings load the newest NVRTC, so 13 has to go.
USE_CUDA_12 = 'pip uninstall nvidia-cuda-nvrtc, then pip install ".[cuda12]" in sobelgl\'s folder'

_DOCTOR = "`sobelgl --doctor` may find the cause"
_ELSEWHERE = "OpenGL is not on this CUDA device; `sobelgl --doctor` says how to put it there"
_FAULT = "a kernel faulted, and CUDA is unusable until the program restarts"
_UPDATE = f"update the NVIDIA driver or, if it is for CUDA 12, {USE_CUDA_12}"
REMEDIES = {
    2: "the GPU is out of memory; free some, or use the CPU",
    35: _UPDATE,
    100: "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES",
    101: "there is no such device; `sobelgl --doctor` lists them",
    200: _UPDATE,
    205: "OpenGL resized or deleted the buffer while it was registered; use PixelBuffer.resize",
    208: "the buffer is still mapped; an unmap was skipped",
    219: "make the buffer's OpenGL context current on this thread",
    304: _ELSEWHERE,
    999: _ELSEWHERE,
    **dict.fromkeys((700, 710, 714, 715, 716, 717, 718, 719), _FAULT),
}


def driver_installed() -> bool:
    """Return whether NVIDIA's driver library can be loaded."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def no_driver() -> str:
    """Return the message for a machine with no driver."""
    if platform.system() == "Darwin":
        return "macOS has no CUDA; the CPU engine gives the same results"
    source = "the NVIDIA app" if platform.system() == "Windows" else "your distribution"
    if "microsoft" in platform.release().lower():
        source = "Windows, not inside WSL2"
    return (
        f"no NVIDIA driver is installed; with an NVIDIA GPU, install its driver from {source}. "
        "The CPU engine gives the same results"
    )


def _how_to_install() -> str:
    compiler = "Visual Studio's C++ tools" if platform.system() == "Windows" else "g++"
    return (
        "in sobelgl's folder, run `conda env create -f environment.yml` or, with the CUDA toolkit "
        f"and {compiler}, {EXTRAS}"
    )


def library(name: str) -> Any:
    """Import one of CUDA's libraries, or raise CudaError with how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        if not driver_installed():
            raise CudaError(no_driver()) from error
        cause = f"CUDA support is not installed ({one_line(error)})"
        raise CudaError(f"{cause}: {_how_to_install()}") from error


@cache
def bindings() -> Any:
    """Return `cuda.bindings.driver`, whose calls are not checked."""
    return library("cuda.bindings.driver")


@cache
def pycuda() -> Any:
    """Return `pycuda.driver`, with the driver initialised."""
    module = library("pycuda.driver")
    cu.cuInit(0)
    return module


class _CheckedBindings:
    """The bindings, with functions that raise CudaError and return only their outputs."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(bindings(), name)
        return partial(_checked, name, member) if name[0] == "c" else member


cu = _CheckedBindings()


def _checked(name: str, function: Any, *args: Any) -> Any:
    status, *outputs = function(*args)
    if status:
        remedy = REMEDIES.get(int(status), _DOCTOR)
        raise CudaError(f"{name} failed with {status.name} ({int(status)}): {remedy}")
    return outputs[0] if len(outputs) == 1 else outputs


def translated(error: Exception) -> CudaError:
    """Convert one of PyCUDA's errors."""
    remedy = REMEDIES[2] if isinstance(error, pycuda().MemoryError) else _DOCTOR
    return CudaError(f"{one_line(error)}: {remedy}")
