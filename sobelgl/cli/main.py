"""The command's entry point: signals, errors and exit status."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from sobelgl.cli import terminal
from sobelgl.cli.parser import parse
from sobelgl.core.errors import SobelError, one_line

log = logging.getLogger("sobelgl")

ENDINGS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # Windows has Ctrl+Break, and no hang-up


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    terminal.prepare()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that only spin
    gc.set_threshold(10_000)  # at the default of 700, importing NumPy collects many times
    atexit.register(gc.freeze)  # the last collection would take a tenth of a small job's time
    try:
        with _unwinding_on_signals():
            status = _run(sys.argv[1:] if argv is None else argv)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except (SobelError, MemoryError, OSError) as error:
        if not (isinstance(error, OSError) and terminal.is_closed_pipe(error)):
            log.error("%s", _explained(error))
        return 2
    except Exception:
        # Python's own status for this is 1, which would read as "differs".
        log.exception("an internal error stopped the job")
        return 2
    finally:
        terminal.settle(sys.stdout)
        terminal.settle(sys.stderr)
    return status


def _run(argv: list[str]) -> int:
    arguments = parse(argv)
    if arguments.doctor:
        from sobelgl.cli.doctor import examine

        return examine(arguments.device)
    from sobelgl.cli.commands import run

    return run(arguments)


def _explained(error: BaseException) -> str:
    if isinstance(error, SobelError):
        return str(error)
    name = getattr(error, "filename", None)
    return f"{name}: {one_line(error)}" if name else one_line(error)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn the first ending signal into SystemExit, and ignore the rest while cleaning up."""

    def end(number: int, _: object) -> NoReturn:
        for each in handlers:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    known = (getattr(signal, name) for name in ENDINGS if hasattr(signal, name))
    defaults = signal.SIG_DFL, signal.default_int_handler  # what nohup ignores stays ignored
    handlers = {n: signal.getsignal(n) for n in known if signal.getsignal(n) in defaults}
    for number in handlers:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is end:  # or else the process is ending
                signal.signal(number, handler)
