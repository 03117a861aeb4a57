"""What the two engines have in common. Both give the bits of `core.reference`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from sobelgl.core.settings import Region, Settings
from sobelgl.core.volumes import Pixels

Values = TypeVar("Values", float, np.ndarray)


class Output(NamedTuple):
    """Room for dense rows of results in an engine's own memory, such as a mapped pixel buffer."""

    pointer: int
    nbytes: int

    def checked(self, settings: Settings, region: Region, frames: int = 1) -> int:
        """Return the pointer, or raise ValueError if the results do not fit."""
        rows, columns = region.shape
        if frames * rows * columns * np.dtype(settings.dtype).itemsize > self.nbytes:
            raise ValueError(f"{self.nbytes} bytes cannot hold {columns} x {rows} results")
        return self.pointer


class Readable(Protocol):
    """One frame, wherever it is stored."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""

    def read(self, region: Region) -> np.ndarray:
        """Return samples on the host, in one of `SOURCE_TYPES`. Do not change them."""


class Loaded(Readable, Protocol):
    """One frame in an engine's memory. Any thread may use it."""

    @property
    def dtype(self) -> str:
        """One of `SOURCE_TYPES`."""

    def render(self, settings: Settings, region: Region, out: Output) -> None:
        """Filter a region into the engine's memory, on its stream."""

    def fetch(self, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new NumPy array."""


@dataclass(frozen=True, eq=False)
class LoadedFrame:
    """A loaded frame, with the scale that leads back to its file's values."""

    samples: Loaded
    offset: float = 0.0
    scale: float = 1.0
    intercept: float = 0.0
    colour: "Callable[[], Sequence[LoadedFrame]] | None" = None  # gives red, green and blue

    def value(self, sample: Values) -> Values:
        """Return the file's own value for a sample."""
        return (sample + self.offset) * self.scale + self.intercept


class Engine(Protocol):
    """Something that filters frames: the CPU or a GPU."""

    @property
    def name(self) -> str:
        """Its name for the user."""

    @property
    def device(self) -> int | None:
        """CUDA's number for it, or None if it works in the host's memory."""

    @property
    def stream(self) -> int:
        """The handle of the CUDA stream on which it works, if it has a device."""

    @property
    def context(self) -> AbstractContextManager[None]:
        """Inside `with`, its CUDA context is current, if it has one."""

    def load(self, pixels: Pixels, slot: int = 0) -> Loaded:
        """Put a frame or a slab in the engine's memory, until the next one in that slot."""

    def fetch(self, pixels: Pixels, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region of a frame that is not loaded. Several threads may do so at once."""

    def close(self) -> None:
        """Release everything."""
