"""A CUDA context that is current only inside `with`, so the program's own is left as found."""

import atexit
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from sobelgl.core.errors import CudaError
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.driver import cu

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Context:
    """The device's primary context, which CuPy and PyTorch share.

    With `borrow`, a PyCUDA context that the program has made current on that device is used
    instead, since the program's memory and kernels live there. Inside `with`, PyCUDA's errors
    become CudaError, and calls do not disturb a CUDA graph that another thread is capturing.
    """

    def __init__(self, device: int | None = None, *, borrow: bool = True) -> None:
        self._cuda = driver.pycuda()
        self.device = current_device() if device is None else device
        if not 0 <= self.device < (count := cu.cuDeviceGetCount()):
            raise CudaError(f"there is no CUDA device {self.device}; this machine has {count}")
        self._context: Any = program_context(self.device) if borrow else None
        self._retained = self._context is None
        try:
            gpu = self._cuda.Device(self.device)
            major, minor = gpu.compute_capability()
            if self._retained:
                self._context = gpu.retain_primary_context()
        except self._cuda.Error as error:
            raise driver.translated(error) from error
        self.architecture: int = 10 * major + minor
        self.handle: int = self._context.handle

    def __enter__(self) -> None:
        depth, saved = entered(), _Saved(current_context())
        try:
            _thread.saved.append(saved)
            relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            saved.capture_mode = driver.bindings().cuThreadExchangeStreamCaptureMode(relaxed)[1]
            saved.pushed = True  # first, since Python handles a signal after a call, not before
            self._context.push()
        except BaseException as error:
            saved.pushed &= not isinstance(error, self._cuda.Error)
            leave(depth)
            if isinstance(error, self._cuda.Error):
                raise driver.translated(error) from error
            raise

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        leave(max(0, entered() - 1))
        if isinstance(error, self._cuda.Error):
            raise driver.translated(error) from error

    def close(self) -> None:
        """Release the context, unless it was borrowed."""
        if self._retained:
            self._retained = False
            # PyCUDA may leave a context pushed as it detaches, so it is given an empty stack.
            programs = _emptied_stack()
            try:
                self._context.detach()
            finally:
                _emptied_stack()
                for context in reversed(programs):
                    cu.cuCtxPushCurrent(context)


@dataclass
class _Saved:
    """A thread's state before a `with` block."""

    current: int
    capture_mode: object = None
    pushed: bool = False


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.saved: list[_Saved] = []


_thread = _ThreadState()


def entered() -> int:
    """Return how many `with` blocks of a context this thread is in."""
    return len(_thread.saved)


@atexit.register  # PyCUDA aborts the process if a context is still pushed
def leave(depth: int = 0) -> None:
    """Undo this thread's `with` blocks down to that depth. Safe to repeat after an interrupt."""
    while len(_thread.saved) > depth:
        saved, bindings, pop = _thread.saved[-1], driver.bindings(), driver.pycuda().Context.pop
        if saved.pushed:
            saved.pushed = False
            pop()
        # PyCUDA's pop makes the top of its own stack current, whatever was current before.
        if current_context() != saved.current:
            bindings.cuCtxSetCurrent(saved.current)
        if saved.capture_mode is not None:
            bindings.cuThreadExchangeStreamCaptureMode(saved.capture_mode)
        _thread.saved.pop()


def restores_context(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Guard a public function against Ctrl-C, which can interrupt `__exit__` before it pops."""

    @wraps(function)
    def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        depth = len(_thread.saved)
        try:
            return function(*args, **kwargs)
        except BaseException:
            leave(depth)
            raise

    return guarded


def current_context() -> int:
    """Return the handle of this thread's current context, or 0."""
    return int(driver.bindings().cuCtxGetCurrent()[1] or 0)


def current_device() -> int:
    """Return the device of this thread's current context, or else the first."""
    return int(cu.cuCtxGetDevice()) if current_context() else 0


def program_context(device: int) -> Any:
    """Return the PyCUDA context that is current on this thread, if it is on that device."""
    context = driver.pycuda().Context.get_current()
    is_current = context is not None and context.handle == current_context()
    return context if is_current and current_device() == device else None


def _emptied_stack() -> list[object]:
    """Pop every context of this thread, and return them from the top down."""
    popped = []
    while current_context():
        popped.append(cu.cuCtxPopCurrent())
    return popped
