"""Finds the files beside a picture that GDAL would read with it, without loading GDAL."""

import os
from contextvars import ContextVar
from pathlib import Path

from sobelgl.core.errors import InputError

# While a folder is searched: its names in lower case, which save asking for each possible sidecar.
LISTED: ContextVar[tuple[Path, set[str]] | None] = ContextVar("listed", default=None)


def sidecars(path: Path) -> set[Path]:
    """Return the world files, masks and metadata files that exist beside a picture."""
    whole = os.fspath(path)
    stem, suffix = whole.removesuffix(path.suffix), path.suffix.lower()
    worlds = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w") if suffix else ()
    endings = [(stem, end) for end in (*worlds, ".wld", ".tab", ".rpb", "_rpc.txt")]
    endings += [(whole, ".aux.xml"), (whole, ".msk")]
    if (listed := LISTED.get()) and listed[0] == path.parent:
        start = len(whole) - len(path.name)
        endings = [
            (name, end) for name, end in endings if (name[start:] + end).lower() in listed[1]
        ]
    names = (name + case for name, end in endings for case in (end, end.upper()))
    return {Path(name) for name in names if exists(name)}


def exists(name: str | Path) -> bool:
    """Return whether a sidecar exists.

    Raises InputError unless it is a regular file. GDAL would open a folder as a data set, which
    can name other files, and would wait for ever on a pipe.
    """
    if not os.access(name, os.F_OK):
        return False
    if not Path(name).is_file():
        raise InputError(f"{Path(name).name} is named as its sidecar, but is not a file; rename it")
    return True
