"""The choice between the two engines."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sobelgl.core.errors import CudaError
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.frame import CPU, Engine

log = logging.getLogger(__name__)


def open_engine(backend: str, device: int | None = None) -> Engine:
    """Open an engine: with `auto`, CUDA if it works, and else the CPU with a warning.

    Raises CudaError if CUDA was asked for and cannot be used.
    """
    required = backend == "cuda" or device is not None
    if backend == "cpu" or not (required or driver.driver_installed()):
        return CPU
    from sobelgl.engines.cuda.engine import CudaEngine

    try:
        return CudaEngine(device)
    except CudaError as error:
        if required:
            raise
        log.warning("using the CPU: %s", error)
        return CPU


def file_engine(backend: str, device: int | None) -> Engine:
    """Open the engine for work on files. With `auto` that is the CPU, as codecs take the time."""
    return open_engine("cpu" if backend == "auto" and device is None else backend, device)


def start_engine(backend: str, device: int | None = None) -> Callable[[], Engine]:
    """Start CUDA on a thread, and return a function that finishes `open_engine`."""
    if backend == "cpu" or not driver.driver_installed():
        return lambda: open_engine(backend, device)

    def retain() -> None:
        cu.cuInit(0)
        cu.cuDevicePrimaryCtxRetain(device or 0)

    pool = ThreadPoolExecutor(1)
    retained = pool.submit(retain)

    def finish() -> Engine:
        pool.shutdown()
        try:
            return open_engine(backend, device)  # any error recurs here, and is reported
        finally:
            if not retained.exception():
                cu.cuDevicePrimaryCtxRelease(device or 0)

    return finish
