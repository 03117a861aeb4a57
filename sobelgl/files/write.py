"""Writes results a band of rows at a time. A result's files appear together or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from html import escape
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.formats import Format
from sobelgl.files.geometry import Geometry, Placement
from sobelgl.files.source import wrap_errors

BAND_PIXELS = 1 << 20


class Target(NamedTuple):
    """A file to be written."""

    path: Path
    format: Format
    shape: tuple[int, ...]
    dtype: str
    axes: str = ""
    geometry: Geometry = Geometry()  # this and the placement are only what the format can hold
    placement: Placement | None = None
    bottom_up: bool = False
    record: str = ""  # "sobelgl VERSION --option value ...", for the format's text field
    coloured: bool = False  # whether each pixel is three bytes of RGB
    least_rows: int = 1  # the least height of a band
    intercept: float = 0.0  # added to samples to give physical values, if the format has a field

    @property
    def band_rows(self) -> int:
        """The height of every band but each frame's last."""
        return min(self.shape[-2], max(self.least_rows, BAND_PIXELS // self.shape[-1]))

    @property
    def takes_mask(self) -> bool:
        """Whether bands may be masked arrays. In a GeoTIFF of integers, 0 does not mean missing."""
        return bool(self.geometry.geotags) and self.dtype != "float32" and self.axes in ("", "S")

    @property
    def sidecar(self) -> Path | None:
        """The file in which GDAL looks for a coordinate system that the tags cannot hold."""
        needed = self.geometry.geotags and self.geometry.crs
        return self.path.with_name(f"{self.path.name}.aux.xml") if needed else None


def encode(target: Target, band: np.ndarray) -> Any:
    """Prepare a band for writing. Any thread may do this, in any order."""
    writer = target.format.load_writer()
    return writer.encode(target, band) if hasattr(writer, "encode") else np.ascontiguousarray(band)


def encode_bands(target: Target, rows: Iterator[np.ndarray]) -> Iterator[Any]:
    """Regroup runs of rows, each within one frame, into bands, and encode them."""
    waiting, done = np.empty((0, target.shape[-1]), target.dtype), 0
    for run in rows:
        waiting = np.concatenate([waiting, run], dtype=target.dtype, casting="unsafe")
        while len(waiting) >= (height := min(target.band_rows, target.shape[-2] - done)):
            yield encode(target, waiting[:height])
            waiting, done = waiting[height:], (done + height) % target.shape[-2]


class Transaction(AbstractContextManager["Transaction"]):
    """Writes hidden files, and renames them all when its `with` block ends without an error.

    Several threads may write at once. Raises FileError if a file cannot be written or replaced.
    """

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._pending: dict[Path, Path] = {}  # each final name, and its hidden file

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if not error:
                self._commit()
        finally:
            for hidden in self._pending.values():
                with suppress(FileNotFoundError, NotADirectoryError):
                    hidden.unlink()

    def write(self, target: Target, bands: Iterator[Any]) -> None:
        """Write each frame's encoded bands, from top to bottom."""
        with self._open(target.path) as file:
            target.format.load_writer().write(file, target, bands)
        if target.sidecar:
            with self._open(target.sidecar) as file:
                system = escape(target.geometry.crs, quote=False)
                file.write(f"<PAMDataset><SRS>{system}</SRS></PAMDataset>\n".encode())

    @contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes]]:
        with wrap_errors(path, "cannot be written"):
            if path.is_symlink() or not path.parent.is_dir():
                path = path.resolve()
                path.parent.mkdir(parents=True, exist_ok=True)
            mode = "ab" if path in self._pending else "xb"  # a further part of the same file
            hidden = path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.part")
            with self._pending.setdefault(path, hidden).open(mode) as file:
                if self._overwrite:
                    _keep_access(path, file)
                yield file

    def _commit(self) -> None:
        for path in self._pending:
            with wrap_errors(path):
                if not self._overwrite and path.exists():
                    raise InputError("it appeared while the result was being made, and is kept")
        for path, hidden in list(self._pending.items()):
            with wrap_errors(path, "cannot be written"):
                try:
                    hidden.replace(path)
                except PermissionError as error:  # Windows keeps a file that is open or read-only
                    remedy = "close the program that has it open, or check its permissions"
                    raise InputError(f"cannot be replaced: {remedy}") from error
            del self._pending[path]


def _keep_access(path: Path, file: IO[bytes]) -> None:
    """Give the new file the owner and mode of the one that it replaces, before it holds data."""
    if sys.platform == "win32" or not path.exists():
        return
    old = path.stat()
    # Only root can give a file away, and some file systems have no owners or modes.
    for owner in (-1, old.st_uid):
        with suppress(OSError):
            os.fchown(file.fileno(), owner, old.st_gid)
    with suppress(OSError):
        os.fchmod(file.fileno(), old.st_mode & 0o777)
