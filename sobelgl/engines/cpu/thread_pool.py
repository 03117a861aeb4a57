"""Threads that share a compiled loop with its caller, and never run Python.

A pool of Python threads passes the GIL from one to the next, which on many cores takes longer than
the filter. These are started and woken through CPython's C functions for threads and locks, which
need no GIL and exist on every platform. The caller dispatches a job, works on it and waits for the
others in one call, so Ctrl-C cannot take effect while they still write to its memory.
"""

import ctypes
import os
from collections.abc import Callable
from math import inf
from time import perf_counter

from sobelgl.core.threads import CORES, may_use_threads
from sobelgl.engines.cpu.code import Code, Variable, once, this_processor
from sobelgl.engines.cpu.vectors import LINE, Array, Value

# A thread tries its lock for about as long as being woken takes, and only then sleeps on it.
SPINS, AWAKE_SECONDS = 2000, 50e-6

# A slot is 64-bit words: a lock that starts its thread, one that says it is done, the loop's
# address, and the loop's arguments. The first slot is the caller's, and its lock the whole pool's.
START, DONE, LOOP, ARGUMENTS, SLOT = 0, 1, 2, 3, 8

_word = ctypes.c_int64
_last_used = -inf


def run_on_threads(
    threads: int, loop: int, args: bytes, source: int, result: int, scratch: int, scratch_each: int
) -> None:
    """Run a loop on that many threads, or on the caller's alone while the pool is busy."""
    global _last_used
    threads = threads if may_use_threads() else 1
    slots = _slots(os.getpid()) if threads > 1 else 0
    _dispatcher()(slots, threads, loop, args, source, result, scratch, scratch_each)
    _last_used = perf_counter()


def awake() -> bool:
    """Return whether the last call was so recent that the threads have not gone to sleep."""
    return perf_counter() - _last_used < AWAKE_SECONDS


@once
def _slots(_process: int) -> int:
    """Start the threads, again after a fork. They and their memory last as long as the process."""
    slots = _call("PyMem_RawCalloc", CORES + 1, SLOT * 8)
    slots += -slots % LINE
    for index in range(CORES):
        slot = (_word * SLOT).from_address(slots + index * SLOT * 8)
        slot[START], slot[DONE] = _call("PyThread_allocate_lock"), _call("PyThread_allocate_lock")
        if index:
            _call("PyThread_acquire_lock", slot[START], 0)
            _call("PyThread_acquire_lock", slot[DONE], 0)
            # If the system has no thread to give, the others take this one's share.
            _call("PyThread_start_new_thread", _worker_loop(), ctypes.addressof(slot))
    return slots


def _call(name: str, *words: int) -> int:
    return ctypes.PYFUNCTYPE(_word, *[_word] * len(words))((name, ctypes.pythonapi))(*words)


@once
def _worker_loop() -> int:
    code = Code(this_processor(), 1)
    slot = code.array(code.arguments[0], "int64")
    with code.repeat(lambda: code.constant(1, "bit")):
        _wait(code, slot + START)
        code.call((slot + LOOP).load(), *((slot + n).load() for n in range(ARGUMENTS, SLOT)))
        _release(code, slot + DONE)
    return code.compile(optimised=False)


@once
def _dispatcher() -> Callable[..., None]:
    code = Code(this_processor(), 8)
    address, threads, loop, args, source, result, scratch, scratch_each = code.arguments
    slots, next_task = code.array(address, "int64"), Variable(code.constant(0)).place.address()
    workers = Variable(code.constant(1))
    with code.when(threads > 1), code.when(_acquire(code, slots + START)):
        workers.value = threads
    with code.range(1, workers.value) as index:
        slot, own = slots + index * SLOT, scratch + index * scratch_each
        for place, word in enumerate((loop, args, source, result, own, next_task), LOOP):
            (slot + place).store(word)
        _release(code, slot + START)
    code.call(loop, args, source, result, scratch, next_task)
    with code.range(1, workers.value) as index:
        # Cancel the call of a thread that has not yet woken, and wait for the others.
        slot = slots + index * SLOT
        with code.when(_acquire(code, slot + START) ^ 1):
            _wait(code, slot + DONE)
    with code.when(workers.value > 1):
        _release(code, slots + START)
    return ctypes.CFUNCTYPE(None, *[_word] * 3, ctypes.c_char_p, *[_word] * 4)(
        code.compile(optimised=False)
    )


def _wait(code: Code, lock: Array) -> None:
    tries = Variable(code.constant(0))
    with code.repeat(lambda: _acquire(code, lock, tries.value > SPINS) ^ 1):
        tries.value += 1


def _acquire(code: Code, lock: Array, sleep: Value | None = None) -> Value:
    flag = code.constant(0, "int32") if sleep is None else sleep.to("int32")
    return code.call(_address(code, "PyThread_acquire_lock"), lock.load(), flag) > 0


def _release(code: Code, lock: Array) -> None:
    code.call(_address(code, "PyThread_release_lock"), lock.load())


def _address(code: Code, name: str) -> Value:
    return code.constant(ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0)
