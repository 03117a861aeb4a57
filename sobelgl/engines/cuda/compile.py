"""Compiles one variant of a kernel with NVRTC."""

from typing import Any

from sobelgl.core.errors import CudaError
from sobelgl.core.resources import KERNELS
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.driver import cu

Macros = tuple[tuple[str, str | int], ...]


def cubin(kernel: str, macros: Macros, architecture: int) -> bytes:
    """Compile `kernels/<kernel>.cu` for an architecture such as 90, or raise CudaError."""
    headers = sorted(KERNELS.glob("*.cuh"))
    program = _call(
        nvrtc().nvrtcCreateProgram,
        (KERNELS / f"{kernel}.cu").read_bytes(),
        f"{kernel}.cu".encode(),
        len(headers),
        [header.read_bytes() for header in headers],
        [header.name.encode() for header in headers],
    )
    options = [f"-arch=sm_{architecture}", "-std=c++17", *(f"-D{k}={v}" for k, v in macros)]
    try:
        _call(nvrtc().nvrtcCompileProgram, program, len(options), [o.encode() for o in options])
        return _output(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN)
    except CudaError as error:
        log = _output(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog)
        raise CudaError(f"{kernel}.cu: {error}\n" + log.decode().strip("\0")) from None
    finally:
        _call(nvrtc().nvrtcDestroyProgram, program)


def nvrtc_version() -> tuple[int, int]:
    """Return NVRTC's major and minor version."""
    major, minor = _call(nvrtc().nvrtcVersion)
    return major, minor


def check_compiler(architecture: int) -> None:
    """Raise CudaError unless this NVRTC makes code that this driver and device can run."""
    compiler, installed = nvrtc_version()[0], cu.cuDriverGetVersion() // 1000
    if installed < compiler:
        raise CudaError(
            f"the driver supports CUDA {installed}, which is older than NVRTC {compiler}; "
            f"update the driver, or {driver.USE_CUDA_12}"
        )
    if architecture not in (known := _call(nvrtc().nvrtcGetSupportedArchs)):
        upgrade = "pip install --upgrade nvidia-cuda-nvrtc" + "-cu12" * (installed == 12)
        remedy = driver.USE_CUDA_12 if architecture < min(known) else upgrade
        version = "{}.{}".format(*nvrtc_version())
        raise CudaError(f"NVRTC {version} does not know this GPU (sm_{architecture}): {remedy}")


def nvrtc() -> Any:
    """Return NVRTC's bindings."""
    return driver.library("cuda.bindings.nvrtc")


def _output(program: Any, get_size: Any, get: Any) -> bytes:
    output = bytes(_call(get_size, program))
    _call(get, program, output)
    return output


def _call(function: Any, *args: Any) -> Any:
    try:
        status, *outputs = function(*args)
    except RuntimeError as error:  # the bindings are installed, but the library is not
        raise CudaError(f"NVRTC cannot be loaded: in sobelgl's folder, {driver.EXTRAS}") from error
    if status:
        raise CudaError(f"{function.__name__} failed with {status.name}")
    return outputs[0] if len(outputs) == 1 else outputs
