"""Checks what a plan would do to existing files, before any work is done."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.finding import discover
from sobelgl.files.formats import suffix_of
from sobelgl.files.formats.streams import Stream
from sobelgl.files.planning import Job
from sobelgl.files.source import Source, wrap_errors

Identity = tuple[int, int]

# GDAL takes overviews, masks, statistics and coordinates from these, even if the raster is newer.
SIDECARS = ".ovr", ".msk", ".aux.xml", ".aux"


def marked(record: str, numbering: str) -> str:
    """Add a file's numbering to its record, to tell it from a file that the user named so."""
    return f"{record} # numbered {numbering}" if numbering else record


def check(jobs: list[Job], inputs: Iterable[Path], overwrite: bool) -> None:
    """Raise InputError if a plan would lose a file, or leave old files that could pass for new."""
    families, folders = defaultdict(list), cache(_Folder)
    for job in jobs:
        families[job.base].append(job)
    protected = cache(lambda: {_identity(path) for path in inputs if path.exists()})
    claimed: dict[str, Source] = {}
    written: list[tuple[_Folder, str]] = []
    for job in (job for job in jobs if job.starts_a_file or job is families[job.base][0]):
        folder = folders(job.base.parent)
        for name in _names(job):
            key, there = folder.key(name), name.casefold() in folder.names
            if there:
                key = str((folder.path / name).resolve()).casefold()  # it may be a link
            if key in claimed:
                raise InputError(
                    f"{claimed[key].path} and {job.sources[0].path} would both be written to "
                    f"{folder.path / name}; rename one, or write them separately"
                )
            claimed[key] = job.sources[0]
            written.append((folder, name))
            if there:
                _refuse_loss(folder.path / name, protected(), overwrite)

    for folder, name in written:
        for old in folder.sidecars(name):
            if folder.key(old.name) not in claimed:
                raise InputError(f"{old}: GDAL would take it for part of the new {name}; remove it")
    for base, family in families.items():
        for path in folders(base.parent).numbered[base.name]:
            is_other = str(path.resolve()).casefold() not in claimed and path.is_file()
            if is_other and _would_pass_for_part(path, family, _identity(path) in protected()):
                raise InputError(
                    f"{path}: it would pass for part of the new {base.name}; remove the earlier "
                    "files, or choose another name"
                )


def _names(job: Job) -> Iterator[str]:
    """Yield the names of the files that a job writes."""
    if job.is_series:
        yield from (job.path(each).name for each in job.numberings())
        return
    target = job.target(next(job.numberings()), job.sources[0], "")
    yield target.path.name
    if target.sidecar:
        yield target.sidecar.name


def require_room(jobs: list[Job], dtype: str) -> None:
    """Raise InputError if uncompressed results cannot fit on the disk."""
    first = jobs[0]
    if dtype in first.format.writer.compressed:
        return
    pixels = [sum(prod(source.shape) for source in job.sources) for job in jobs]
    disk = shutil.disk_usage(next(p for p in first.base.resolve().parents if p.exists()))
    size = np.dtype(dtype).itemsize
    # A result is whole before the one that it replaces is freed. Some mounts report no size.
    largest = max(pixels) * size
    if disk.total and (largest > disk.free or sum(pixels) * size > disk.total):
        raise InputError(
            f"{first.base}: the results need {sum(pixels) * size:,} bytes, and the disk has "
            f"{disk.free:,} free; --select some frames, or write elsewhere"
        )


class _Folder:
    """A folder, listed once, so that checking a new name needs no system call."""

    def __init__(self, path: Path) -> None:
        self.path, self._real = path, str(path.resolve())
        with wrap_errors(path, "cannot be written"):
            listed = [entry.name for entry in path.iterdir()] if path.is_dir() else []
        self.names = {name.casefold(): name for name in listed}
        # The files that could be each name with a part's number, a frame's, or both.
        self.numbered = defaultdict[str, list[Path]](list)
        for name in sorted(listed):
            for numbering in (r"_\d+", r"_\d+_\d{4,}"):
                if found := re.fullmatch(rf"(.+){numbering}(\.\w+(\.gz)?)", name, re.DOTALL):
                    self.numbered[found[1] + found[2]].append(path / name)

    def sidecars(self, name: str) -> list[Path]:
        """Return the files here that GDAL would read with a raster of that name."""
        wanted = [name + ending for ending in SIDECARS] + [name.rpartition(".")[0] + ".aux"]
        found = (self.path / self.names[n] for n in map(str.casefold, wanted) if n in self.names)
        # Imagine's .aux names its raster. LaTeX's, or another raster's, does no harm.
        return [
            path
            for path in found
            if path.suffix.lower() != ".aux" or os.fsencode(name) in _imagine_header(path)
        ]

    def key(self, name: str) -> str:
        """Return a name's identity, ignoring case, since some file systems do."""
        return f"{self._real.rstrip(os.sep)}{os.sep}{name}".casefold()


def _imagine_header(path: Path) -> bytes:
    start = Stream(path).read(0, 1 << 16) if path.is_file() else b""
    return start if start.startswith(b"EHFA_HEADER_TAG") else b""


def _refuse_loss(path: Path, protected: set[Identity], overwrite: bool) -> None:
    if not path.exists():
        return
    if _identity(path) in protected:
        raise InputError(f"{path}: this is an input, and is never replaced; choose another name")
    if not path.is_file():
        raise InputError(f"{path}: this is not a regular file; choose another name")
    if not overwrite:
        raise InputError(f"{path}: it already exists; add --overwrite to replace it")


def _would_pass_for_part(path: Path, family: list[Job], is_input: bool) -> bool:
    """Return whether an existing numbered file would seem to belong to these results."""
    base, count = family[0].base, len(family)
    suffix = suffix_of(base)
    numbering = path.name.removesuffix(suffix).removeprefix(base.name.removesuffix(suffix))
    series = {f"_{job.part + 1}" if job.part else "" for job in family if job.is_series}
    frame = re.fullmatch(r"(_\d+)?_(\d{4,})", numbering)
    if frame and (frame[1] or "") in series:
        return True
    # Otherwise only the first file of an earlier series or of a further part counts.
    firsts = "_0001", f"_{count + 1}", *(f"_{part}_0001" for part in range(2, count + 2))
    if is_input or numbering not in firsts:
        return False
    if not family[0].format.writer.record:  # NPY and PGM, where only the names can tell
        return base.exists() or family[0].path("_0001").exists()
    sources, _ = discover([path])
    return bool(sources) and sources[0].record.endswith(marked("", numbering))


def _identity(path: Path) -> Identity:
    status = path.stat()
    return status.st_dev, status.st_ino
