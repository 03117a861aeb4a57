"""Decides which frames go to which files, before any work is done."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sobelgl.core.errors import InputError
from sobelgl.files.formats import BY_NAME, BY_SUFFIX, WRITTEN, Format, suffix_of
from sobelgl.files.keeping import messages, stacked, storable
from sobelgl.files.source import Source
from sobelgl.files.write import Target

MAX_FILES = 1_000_000


class Destination(NamedTuple):
    """What `-o` names: a file or a folder, and the format."""

    path: Path
    format: Format
    is_folder: bool

    @classmethod
    def parse(cls, text: str, chosen: str | None = None) -> "Destination":
        """Interpret `-o` and `--format`. Raises InputError if they cannot be used."""
        path = Path(text)
        if text.endswith(("/", os.sep)) or path.is_dir() or not path.suffix:
            if path.exists() and not path.is_dir():
                raise InputError(
                    f"{text}: this is a file, but a name with no suffix means a folder"
                )
            return cls(path, BY_NAME[chosen or "tif"], True)
        suffix = suffix_of(path).lower()
        if suffix[1:] not in (*WRITTEN, "tiff", "jpeg", "fit", "fts"):
            raise InputError(
                f"{text}: results are written as {', '.join(WRITTEN)}; end a folder's name with /"
            )
        if chosen not in (None, BY_SUFFIX[suffix].name):
            raise InputError(f"{text}: its suffix is not --format {chosen}, which is for folders")
        return cls(path, BY_SUFFIX[suffix], False)

    def dtype(self, chosen: str | None) -> str:
        """Return the results' type: float32 by default, where the format can hold it."""
        if self.format.writer.floats:
            return chosen or "float32"
        if chosen == "float32":
            raise InputError(f"{self.format.name.upper()} cannot hold float32; write TIFF or NPY")
        return "uint16"


class Job(NamedTuple):
    """Sources whose frames go into one file, or into a numbered file each."""

    sources: list[Source]
    base: Path  # the result's name before it is numbered
    format: Format
    part: int = 0  # its index among the results that share a base
    joined: Source | None = None  # the description of several sources that go into one file

    @property
    def frames(self) -> int:
        """The number of frames in all its sources."""
        return sum(source.frames for source in self.sources)

    @property
    def is_series(self) -> bool:
        """Whether each frame gets a numbered file."""
        return not self.format.writer.stacks and self.frames > 1

    @property
    def starts_a_file(self) -> bool:
        """Whether it has files of its own, and is not a further part of the first job's."""
        return not (self.part and self.format.writer.parts)

    def path(self, numbering: str) -> Path:
        """Return the name of the file with that numbering."""
        if not numbering:
            return self.base
        suffix = suffix_of(self.base)
        return self.base.with_name(self.base.name.removesuffix(suffix) + numbering + suffix)

    def numberings(self) -> Iterator[str]:
        """Yield what each file's name gains before its suffix, such as `_2_0001`."""
        part, frames = f"_{self.part + 1}" if self.part and self.starts_a_file else "", self.frames
        if not self.is_series:
            return iter([part])
        digits = max(4, len(str(frames)))
        return (f"{part}_{number:0{digits}}" for number in range(1, frames + 1))

    def target(self, numbering: str, source: Source, dtype: str) -> Target:
        """Describe the file with that numbering, whose first frame is from this source."""
        target = Target(
            self.path(numbering), self.format, source.shape[-2:], dtype, bottom_up=source.bottom_up
        )
        if self.is_series:
            return target
        whole = self.joined or source
        geometry, placement = storable(whole, self.format)
        return target._replace(
            shape=whole.shape, axes=whole.axes, geometry=geometry, placement=placement
        )


def losses(jobs: list[Job]) -> Iterator[str]:
    """Yield a line for each thing that the results drop or assume, however many files it is."""
    files = defaultdict[str, dict[Path, None]](dict)
    for job in jobs:
        for source, text in messages(job.sources, job.joined, job.target("", job.sources[0], "")):
            files[text][source.path] = None
    for text, (first, *others) in files.items():
        yield f"{first}{f' and {len(others):,} more' * bool(others)}: {text}"


def plan(sources: list[Source], destination: Destination) -> list[Job]:
    """Assign the sources to results. Raises InputError if they do not fit the format."""
    path, format, is_folder = destination
    if is_folder:
        jobs = [_in_folder(source, path, format) for source in sources]
    else:
        parts = groupby(sorted(sources, key=lambda source: source.part), lambda source: source.part)
        jobs = [Job(list(group), path, format, part) for part, (_, group) in enumerate(parts)]
    jobs = list(map(_fitted, jobs))
    if (files := sum(job.frames for job in jobs if job.is_series)) > MAX_FILES:
        longest = max(sources, key=lambda source: source.frames)
        raise InputError(
            f"{longest.path}: that would be {files:,} files, and the limit is {MAX_FILES:,}; "
            "--select some frames, or write TIFF or NPY"
        )
    return jobs


def _in_folder(source: Source, folder: Path, format: Format) -> Job:
    name = source.name.removesuffix(f"_{source.part + 1}") if source.part else source.name
    return Job(
        [source], folder / f"{name}.{format.name}", format, source.part * (name != source.name)
    )


def _fitted(job: Job) -> Job:
    """Return the job with its sources joined. Raises InputError if its format cannot hold them."""
    first = job.sources[0]
    for source in job.sources:
        if max(source.shape[-2:]) > (limit := job.format.writer.max_side):
            name = job.format.name.upper()
            raise InputError(
                f"{source.path}: a {name} is at most {limit:,} pixels a side; write PNG or TIFF"
            )
        if job.format.writer.stacks and source.shape != first.shape:
            raise InputError(
                f"{source.path}: its shape {source.shape} is not {first.path}'s {first.shape}, "
                f"so they cannot both go into {job.base}; write to a folder"
            )
    if job.format.writer.stacks and len(job.sources) > 1:
        job = job._replace(joined=stacked(job.sources))
    uneven = next((source for source in job.sources if source.irregular_step), None)
    if uneven and job.format.writer.grid and not job.target("", first, "").placement:
        raise InputError(f"{uneven.path}: {job.base.name} cannot place uneven slices; write TIFF")
    return job
