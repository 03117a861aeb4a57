"""The source that every reader returns: an image or stack whose frames are read on demand."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from sobelgl.core.axes import Channels
from sobelgl.core.errors import InputError, SobelError, one_line
from sobelgl.engines.frame import Frame
from sobelgl.files.geometry import Geometry, Placement
from sobelgl.files.normalise import Stored, normalised
from sobelgl.files.reading import PLAIN, Reading

MAX_PIXELS = 2**32 - 1  # in one frame: 65,535 squared, and a little more
MAX_FRAMES = 2**24


class NotAnImage(InputError):
    """An undamaged file that holds no image. Folders pass over it."""


StoredReader = Callable[[int], Stored]
Opener = Callable[[], StoredReader]  # a reader holds no open file, so nothing closes it


@dataclass(frozen=True, eq=False)
class Source:
    """An image or a stack. It holds no pixels and no open file.

    Raises InputError if it is empty, too large, or of a type that cannot be filtered.
    """

    files: tuple[Path, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # as stored, or float64 if the file scales its samples
    opener: Opener
    axes: str = ""  # tifffile's letters for the leading axes; Q if unknown, and I for a mixture
    part: int = 0  # its index among the images of one file, or the series of one folder
    name: str = ""  # the stem of its results' names
    inverted: bool = False
    bottom_up: bool = False
    value_unit: str = ""
    geometry: Geometry = field(default_factory=Geometry)
    placement: Placement | None = None
    irregular_step: float = 0.0  # the usual distance between slices that are uneven or tilted
    not_slices: str = ""  # why its frames can be no part of a volume, if that is known
    window: tuple[float, float] | None = None  # black and white, in the values that are read out
    record: str = ""  # "sobelgl VERSION --option value ...", if it is one of our results
    note: str = ""  # what the user should know of a file that can be used; `discover` logs it
    lost: str = ""  # a missing file that held another image of its set
    frame_files: Sequence[Path] = ()  # each frame's file, if there are several
    reading: Reading = PLAIN  # what `discover` was given for it
    numbers: Sequence[int] = ()  # after a selection, the opener's index for each frame
    parent: "Source | None" = None  # after a selection, the stack that it was made from
    starts: tuple[int, ...] = ()  # where each leading axis starts in the file, counted from 0
    slices: Sequence["Source"] = ()  # the single frames that were joined into this volume
    input_order: Sequence[int] = ()  # if a result's axes were reordered, its frame for each input's
    signature: tuple[object, ...] = ()  # the files' stamps when their headers were read

    def __post_init__(self) -> None:
        require_size(self.shape)
        if self.dtype.kind not in "biuf":
            raise InputError(f"samples of type {self.dtype} cannot be filtered")
        if self.frames == 1:
            object.__setattr__(self, "shape", self.shape[-2:])
        leading = len(self.shape) - 2
        object.__setattr__(self, "axes", self.axes.rjust(leading, "Q")[:leading])
        object.__setattr__(self, "starts", (self.starts + (0,) * leading)[:leading])

    @property
    def path(self) -> Path:
        """The first of its files."""
        return self.files[0]

    @property
    def frames(self) -> int:
        """The number of two-dimensional frames."""
        return prod(self.shape[:-2])

    @property
    def axis_names(self) -> list[str]:
        """The leading axes as `--select` names them, or empty strings. Bands count as channels."""
        axes = self.axes if "C" in self.axes else self.axes.replace("S", "C")
        return [a.lower() if a not in "QI" and axes.count(a) == 1 else "" for a in axes]

    @property
    def channels(self) -> Channels:
        """How its frames divide into channels or bands."""
        return Channels.of(self.axes, self.shape[:-2])

    @property
    def is_wide(self) -> bool:
        """Whether its samples are floats or wider than 16 bits, and so have no 16-bit scale."""
        return self.dtype.kind == "f" or self.dtype.itemsize > 2

    @property
    def is_result(self) -> bool:
        """Whether it holds edges or a picture that sobelgl made. A saved slice is still data."""
        words = self.record.split()
        is_slice = "--view image" in self.record and not {"--contrast", "--colours"} & set(words)
        return bool(words) and not is_slice

    def reader(self) -> Callable[[int], Frame]:
        """Return a function from an index to a frame, which any thread may call.

        It raises FileError if the frame cannot be read, or its file has changed.
        """
        stamps = dict(zip(self.files, self.signature, strict=False))

        def checked(index: int) -> Frame:
            number = self.numbers[index] if self.numbers else index
            files = [self.frame_files[number]] if self.frame_files else self.files
            with _unchanged(files, stamps), wrap_errors(files[0]):
                frame = normalised(read(number), self.reading.nodata)
                if frame.samples.shape != self.shape[-2:]:
                    raise InputError("a frame differs in size from what the header gave")
            frame.inverted, frame.bottom_up = self.inverted, self.bottom_up
            frame.unit = self.value_unit
            return frame

        with wrap_errors(self.path):
            read = self.opener()
        return checked


class FileError(InputError):
    """A file that cannot be read or written. The message starts with its name."""

    def __init__(self, path: Path, cause: str, files: Iterable[Path] = ()) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.files = path, tuple(files)  # `files` are the rest of its set or series


def require_size(shape: tuple[int, ...]) -> None:
    """Raise InputError for an empty or too large image. Call it before inflating a file."""
    if min(shape) < 1:
        raise InputError("the image is empty")
    if prod(shape[-2:]) > MAX_PIXELS or max(shape[-2:]) >= 2**30 or prod(shape[:-2]) > MAX_FRAMES:
        raise InputError(
            f"its size, {' x '.join(map(str, shape))}, is past the limit of "
            f"{MAX_PIXELS:,} pixels in a frame and {MAX_FRAMES:,} frames"
        )


def stamp(path: Path) -> object:
    """Return a value that changes when the file is rewritten, replaced or removed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def signature(files: Iterable[Path]) -> tuple[object, ...]:
    """Return the stamps of several files."""
    return tuple(map(stamp, files))


@contextmanager
def _unchanged(files: Iterable[Path], stamps: dict[Path, object]) -> Iterator[None]:
    """Raise FileError afterwards if a file has changed, whatever else happened."""
    try:
        yield
    finally:
        for file in files:
            if file in stamps and stamp(file) != stamps[file]:
                raise FileError(file, "it changed while being read; try again once it is complete")


def own_record(text: object) -> str:
    """Return a file's text field if sobelgl wrote it, or else an empty string."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return text if re.match(r"sobelgl \d", text) else ""


@contextmanager
def wrap_errors(path: Path, failure: str = "cannot be read") -> Iterator[None]:
    """Turn any library's error into a one-line FileError that names the file."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(path, str(error)) from error
    except SobelError:
        raise
    except Exception as error:
        raise FileError(path, f"{failure}: {one_line(error)}") from error
