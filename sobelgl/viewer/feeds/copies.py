"""Copies of a program's arrays. The program's thread only copies; other threads do the rest."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from sobelgl.core.arrays import HostArray
from sobelgl.core.samples import for_engine, is_colour, span_of
from sobelgl.core.settings import CUBIC, Region, Spacing
from sobelgl.core.threads import CORES
from sobelgl.core.volumes import depth_axis, slices_around
from sobelgl.engines import Engine, LoadedFrame, on_host
from sobelgl.engines.cuda.arrays import GpuArray
from sobelgl.engines.cuda.copies import DeviceCopy
from sobelgl.engines.cuda.engine import CudaEngine
from sobelgl.files.normalise import Frame, Stored, among, normalised
from sobelgl.files.source import Source, stateless
from sobelgl.viewer.feeds.picture import Picture
from sobelgl.viewer.state.axes import Axes, Position

SHARE_BYTES = 1 << 22  # the least that is worth waking a thread to copy
MOST_SHARES = min(4, CORES // 2)

_copiers = ThreadPoolExecutor(3, "sobelgl-copy")  # which start when first needed


class Copy(ABC):
    """Memory that is filled with one array after another."""

    def __init__(self) -> None:
        self.shape: tuple[int, ...] = ()  # without colour
        self.letters = ""  # of the leading axes, if they have names

    @abstractmethod
    def read(self, number: int, slab: range, engine: Engine | None = None) -> Picture:
        """Return a frame among those of its slab: on the engine, or else where it is stored."""

    @abstractmethod
    def close(self) -> None:
        """Release the memory."""


class HostCopy(Copy):
    """A copy in the host's memory."""

    _samples = np.empty(0)
    _missing: np.ndarray | None = None

    def fill(self, array: HostArray, letters: str | None, nodata: float | None) -> None:
        """Copy an array. `letters` names its leading axes, or is None if nothing does."""
        (samples, missing), self._nodata = array, nodata
        if (samples.shape, samples.dtype) != (self._samples.shape, self._samples.dtype):
            self._samples = np.empty_like(samples)  # in its own order, which copies quickest
        _copy(self._samples, samples)
        self._missing = None if missing is None else missing.copy()
        colour = letters is None and is_colour(samples.shape)
        self.shape, self.letters = samples.shape[:-1] if colour else samples.shape, letters or ""

    def read(self, number: int, slab: range, engine: Engine | None = None) -> Picture:
        """Return a frame on the engine, or else on the CPU's."""
        frame = among([self._frame(each) for each in slab], slab.index(number))
        return Picture.of((engine.load if engine else on_host)(frame.pixels), frame, None, engine)

    def close(self) -> None:
        """Release the memory."""
        self._samples, self._missing = np.empty(0), None

    def _frame(self, number: int) -> Frame:
        index = np.unravel_index(number, self.shape[:-2])
        samples = self._samples[index]
        missing = None if self._missing is None else self._missing[index]
        if samples.ndim == 3:
            missing = None if missing is None else missing[..., :3].any(axis=2)
            if samples.shape[2] > 1:
                return _in_own_units(normalised(Stored(samples, missing), self._nodata))
            samples = samples[..., 0]
        held, level = for_engine(*HostArray(samples, missing).without(self._nodata))
        return Frame(held, level, span=span_of(held, samples.dtype))


def _in_own_units(frame: Frame) -> Frame:
    """Return a colour frame whose values are its widened samples, as on the GPU."""
    colour = frame.colour
    planes = cache(lambda: list(map(_in_own_units, colour()))) if colour else None
    return frame._replace(scale=1.0, colour=planes)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copy a large array on several threads, as one core cannot use all the memory bandwidth."""
    shares = min(MOST_SHARES, target.nbytes // SHARE_BYTES)
    if shares < 2:
        np.copyto(target, source)
        return
    axis = max(range(target.ndim), key=lambda n: (target.shape[n] >= shares, target.strides[n]))
    targets, sources = (np.array_split(each, shares, axis) for each in (target, source))
    others = _copiers.map(np.copyto, targets[1:], sources[1:])
    np.copyto(targets[0], sources[0])
    list(others)


class GpuCopy(Copy):
    """A copy on the array's GPU."""

    def __init__(self, engine: CudaEngine) -> None:
        super().__init__()
        self._memory = DeviceCopy(engine)

    def fill(self, array: GpuArray, letters: str | None, nodata: float | None) -> None:
        """Queue the copy of an array, as `HostCopy.fill` does it."""
        shape, colour = array.layout.shape, letters is None and is_colour(array.layout.shape)
        self._memory.fill(array, nodata, colour)
        self.shape, self.letters = shape[:-1] if colour else shape, letters or ""

    def read(self, number: int, slab: range, engine: Engine | None = None) -> Picture:
        """Return a frame, which is on the engine already."""
        memory, own = self._memory, range(number, number + 1)

        def colour() -> list[LoadedFrame]:
            return [LoadedFrame(memory.frame(number, own, plane)) for plane in (1, 2, 3)]

        planes = colour if memory.planes > 1 else None
        return Picture(memory.frame(number, slab), memory.level, colour=planes, span=memory.span)

    def close(self) -> None:
        """Release the memory."""
        self._memory.close()


class ArrayStack:
    """A `Stack` over a copy, from when the loop takes it until it is given back."""

    live = True

    def __init__(self, copy: Copy, name: str) -> None:
        self.copy, self._name, shape = copy, name, copy.shape
        self.axes = Axes.of(copy.letters.rjust(len(shape) - 2, "Q"), shape[:-2])
        self.size = shape[-1], shape[-2]

    def voxel(self, given: Spacing | None) -> Spacing:
        """Return the sides of its voxels. Raises InputError if it is not a volume."""
        depth_axis(self.axes.letters)
        return given or CUBIC

    def read(self, position: Position, halo: int = 0, engine: Engine | None = None) -> Picture:
        """Return a frame with that halo of slices: on the engine, or else where it is stored."""
        number = self.axes.number(position)
        return self.copy.read(
            number, slices_around(self.axes.letters, self.axes.lengths, number, halo), engine
        )

    def source(self, position: Position) -> Source:
        """Return the whole array as a source, for saving."""

        def read(number: int) -> Stored:
            picture = self.read(self.axes.position(number))
            whole, colour = Region.whole(picture.samples.shape), picture.colour

            @cache
            def planes() -> list[Frame]:
                return [
                    Frame(each.samples.read(whole), each.offset)
                    for each in (colour() if colour else ())
                ]

            return Stored(
                picture.samples.read(whole),
                offset=picture.offset,
                colour=planes if colour else None,
            )

        name = "".join(c if c.isalnum() or c in "-_ " else "_" for c in self._name)
        dtype, shape = np.dtype("float32"), self.copy.shape
        letters = self.axes.letters
        if letters.endswith("Q") and shape[-3] == 1 and "Z" not in letters:
            letters = f"{letters[:-1]}Z"  # an array's depth, which a file's rule would pass over
        return Source((Path(name),), shape, dtype, stateless(read), letters, name=name)
