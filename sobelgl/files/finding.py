"""Finds the images in the paths that were given. A file's content decides its format."""

import logging
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any

from sobelgl.core.errors import InputError
from sobelgl.core.samples import nodata_range
from sobelgl.files.formats import BY_NAME, BY_SUFFIX, FORMATS, Format, raw, sidecars
from sobelgl.files.reading import PLAIN, Reading
from sobelgl.files.selecting import picked, picks_files, selected
from sobelgl.files.source import FileError, NotAnImage, Source, stamp, wrap_errors
from sobelgl.files.volumes import joined

log = logging.getLogger(__name__)

SUFFIXES = {*BY_SUFFIX, ".ome", ".gz", ".raw"}


def discover(
    paths: Sequence[Path], reading: Reading = PLAIN, *, results: bool = False
) -> tuple[list[Source], list[FileError]]:
    """Return the images in these files and folders, in order, and an error for each bad file.

    In a folder, sobelgl's own results are passed over unless `results` is true.
    """
    search = Search(paths, reading, results=results)
    return search.sources, search.errors


class Search:
    """Does what `discover` does, and also lists the files that must not be overwritten."""

    def __init__(self, paths: Sequence[Path], reading: Reading, *, results: bool = False) -> None:
        self._reading, self._results_wanted = reading, results
        self.errors: list[FileError] = []
        self._sources: list[Source] = []
        self._slices: dict[Format, list[Any]] = defaultdict(list)
        self._stamps: dict[Path, object] = {}  # of every file met, in order
        self._strays: list[Path] = []  # files in folders that are in no format
        self._in_sets: set[Path] = set()  # files that another has opened already
        self._subfolders: set[Path] = set()
        self._results: list[Path] = []  # sobelgl's own results, which were passed over
        self._named = paths
        for path in paths:
            if path.is_dir():
                self._tree(path)
            else:
                self._file(path, named=True)
        self.sources = self._finish()
        self._report()

    @property
    def files(self) -> set[Path]:
        """Every file that was named or listed, or belongs to one, except passed-over results."""
        listed = (self._stamps.keys() - self._results) | set(self._named)
        return listed.union(*(s.files for s in self._sources), *(e.files for e in self.errors))

    def _report(self) -> None:
        for source in self.sources:
            if source.note:
                log.warning("%s: %s", source.path, source.note)
        if self._results and self.sources:
            count = len(self._results)
            log.warning("passed over %d of sobelgl's own results; name them to read them", count)
        types, nodata = {source.dtype for source in self.sources}, self._reading.nodata
        matches = (nodata is None or nodata_range(nodata, each.name) for each in types)
        if types and not any(matches):
            log.warning("no sample of type %s can be --nodata %s", types.pop().name, nodata)

    def _tree(self, top: Path) -> None:
        """Add the images in a folder or, if it has none, those in its subfolders."""
        waiting, seen, found, results = [top], set(), False, len(self._results)
        while waiting:
            folder = waiting.pop()
            if folder.resolve() in seen:  # links can lead round in a circle
                continue
            seen.add(folder.resolve())
            try:
                files, folders, names = _listing(folder)
            except FileError as error:
                self.errors.append(error)
                found = True
                continue
            context = copy_context()
            context.run(sidecars.LISTED.set, (folder, names))
            if sum(context.run(self._file, file, named=False) for file in files):
                found = True
            else:
                waiting += reversed(folders)
                self._subfolders.update(folders)
        if not found and len(self._results) > results:
            cause = f"this folder holds only sobelgl's results; name them, as in {top / '*'}"
            self.errors.append(FileError(top, cause))
        elif not found:
            self.errors.append(FileError(top, "there are no images in this folder"))

    def _file(self, path: Path, named: bool) -> bool:
        """Add a file, and return whether it is an input, readable or not."""
        if self._in_sets and path.resolve() in self._in_sets:
            return True
        # Before the header is read, so that no later change goes unnoticed.
        self._stamps.setdefault(path, stamp(path))
        try:
            with wrap_errors(path):
                return self._take(path, named)
        except FileError as error:
            if not named and isinstance(error.__cause__, NotAnImage):
                return False
            self.errors.append(error)
            self._in_sets.update(file.resolve() for file in error.files)
            return True

    def _take(self, path: Path, named: bool) -> bool:
        if self._reading.raw:
            if not named and path.suffix.lower() in (*BY_SUFFIX, *raw.NOTES):
                return False
            _start(path)  # refuses what is empty or not a file
            found = raw.sources(path, self._reading.raw)
        elif not (format := _format(path, named)):
            self._strays.append(path)
            return False
        elif format.in_series:
            self._slices[format].append(format.load_reader().examine(path))
            return True
        elif not (found := format.load_reader().sources(path)):
            raise NotAnImage("the file holds no image")
        if found[0].is_result and not (named or self._results_wanted):
            self._results.append(path)
            return False
        if found[0].lost:
            cause = f"an image of its set is left out, as {found[0].lost} is missing"
            if named:  # one stage position is often copied by itself
                log.warning("%s: %s", path, cause)
            else:
                self.errors.append(FileError(path, f"{cause}; restore it, or name this file"))
        self._sources += (s if s.part == n else replace(s, part=n) for n, s in enumerate(found))
        # Any file of a multi-file OME set opens the whole set.
        self._in_sets.update(map(Path.resolve, {file for s in found for file in s.files[1:]}))
        return True

    def _finish(self) -> list[Source]:
        for format, slices in self._slices.items():
            failed = [error.path for error in self.errors]
            stacks, errors = format.load_reader().stacks(slices, self._strays, failed)
            self._sources += stacks
            self.errors += errors
        order = {path: place for place, path in enumerate(self._stamps)}
        sources = sorted(self._sources, key=lambda source: order.get(source.path, len(order)))
        if self._reading.volume:
            sources = joined(sources, self.errors)
            self._subfolders.update(source.path.parent for source in sources)
        names, reading = _names(sources, self._subfolders), self._reading
        chosen = range(len(sources))
        if picks_files(sources, reading.select):
            chosen, pick, reading = range(0), reading.select[0], reading._replace(select=())
            with self._reporting(sources[-1]):
                chosen = picked(pick, len(sources))
        found = []
        for source, name in ((sources[index], names[index]) for index in chosen):
            stamps = tuple(self._stamps.get(file) or stamp(file) for file in source.files)
            source = replace(source, name=name, reading=reading, signature=stamps)
            with self._reporting(source):
                found.append(selected(source, reading.select) if reading.select else source)
        return found

    @contextmanager
    def _reporting(self, source: Source) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(FileError(source.path, str(error), source.files))


def stem(path: Path) -> str:
    """Return the name without image suffixes. Other dots stay, as DICOM names are often UIDs."""
    name = path.name
    while (dot := name.rfind(".")) > 0 and name[dot:].lower() in SUFFIXES:
        name = name[:dot]
    return name


def numbered(name: str, part: int) -> str:
    """Return `name` for part 0, and `name_2`, `name_3` and so on for the others."""
    return f"{name}_{part + 1}" if part else name


def _names(sources: list[Source], subfolders: set[Path]) -> list[str]:
    """Name each source's result. Like names from different subfolders gain folder names."""
    names, parts = [], Counter[Path]()
    for source in sources:
        parts[source.path] *= source.part > 0  # a file may be named twice
        names.append(numbered(stem(source.path), parts[source.path]))
        parts[source.path] += 1
    if not subfolders:
        return names
    above = [list(s.path.parent.parts) if s.path.parent in subfolders else [] for s in sources]
    while True:
        homes = defaultdict(set)
        for name, source in zip(names, sources, strict=True):
            homes[name.casefold()].add(source.path.parent)
        alike = [n for n, name in enumerate(names) if above[n] and len(homes[name.casefold()]) > 1]
        if not alike:
            return names
        for n in alike:
            folder = above[n].pop().strip("./\\:")
            names[n] = f"{folder}_{names[n]}" if folder else names[n]


def _listing(folder: Path) -> tuple[list[Path], list[Path], set[str]]:
    """Return a folder's files and subfolders in natural order, and its names in lower case.

    A broken link counts as a file. The names include those of pipes and devices.
    """
    from natsort import natsorted, ns

    with wrap_errors(folder):
        entries = {entry.name: entry for entry in os.scandir(folder) if entry.name[0] != "."}
        files, folders = [], []
        for name in natsorted(sorted(entries), alg=ns.PATH | ns.IGNORECASE):
            path = folder / name
            # The listing knows a plain file without asking the system again.
            if entries[name].is_file(follow_symlinks=False) or path.is_file() or not path.exists():
                files.append(path)
            elif path.is_dir():
                folders.append(path)
        return files, folders, {name.lower() for name in entries}


def _start(path: Path) -> bytes:
    if not path.is_file() and path.exists():
        raise InputError("not a regular file")
    with path.open("rb") as file:
        if start := file.read(4096):
            return start
    raise InputError("the file is empty")


def _format(path: Path, named: bool) -> Format | None:
    """Return the file's format, or None for a file in a folder that is not named as an image."""
    zipped = path.suffix.lower() == ".gz"
    claimed = BY_SUFFIX.get((path.with_suffix("") if zipped else path).suffix.lower())
    if zipped and not (claimed and claimed.gzipped):
        claimed = None
    try:
        start = _start(path)
    except (OSError, InputError):
        if named or claimed:
            raise
        return None
    formats: Iterable[Format] = FORMATS
    if start.startswith(b"\x1f\x8b"):
        formats = [format for format in FORMATS if format.gzipped]
        if claimed and claimed.gzipped:
            return claimed
        with suppress(zlib.error):
            start = zlib.decompressobj(31).decompress(start, 352)
    for format in formats:
        if format.signature and re.match(format.signature, start, re.DOTALL):
            return format
    if claimed and not claimed.signature:
        return claimed
    return BY_NAME["other"] if named or claimed else None
