"""`Frame`, and the `Engine` that runs passes on it. Every engine gives the reference's bits."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from math import prod
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from sobelgl.core.samples import ENGINE_TYPE
from sobelgl.core.threads import NO_FORK
from sobelgl.filter import reference
from sobelgl.filter.passes import Pass, Passes, Region, fused

Values = TypeVar("Values", float, np.ndarray)
BAND_PIXELS = 1 << 16  # so that the reference's temporaries stay in the cache


class Output(NamedTuple):
    """Room for dense rows of results in an engine's own memory, such as a mapped pixel buffer."""

    pointer: int
    nbytes: int


class Engine:
    """Runs one pass on a region of a frame. Any thread may call it."""

    name: str  # shown to the user
    device: int | None = None  # CUDA's number for it, or None if it works in the host's memory
    stream = 0  # the handle of the CUDA stream on which it works
    context: AbstractContextManager[None] = nullcontext()  # makes its CUDA context current

    def load(self, frame: "Frame") -> "Frame":
        """Return the frame in the engine's memory, where it stays until the next one is loaded."""
        return frame.on(self)

    def run(self, frame: "Frame", pass_: Pass, region: Region, pointer: int) -> None:
        """Write the results to an address in the engine's memory, on its stream."""
        raise NotImplementedError

    def fetch(self, frame: "Frame", pass_: Pass, region: Region) -> np.ndarray:
        """Return the results in a new NumPy array."""
        result = np.empty((*frame.shape[:-2], *region.shape), pass_.dtype)
        self.run(frame, pass_, region, result.ctypes.data)
        return result

    def close(self) -> None:
        """Release everything."""


class CpuEngine(Engine):
    """The engine in `cpu/`. LLVM is loaded on first use, while other threads may read files."""

    name = "cpu"

    def run(self, frame: "Frame", pass_: Pass, region: Region, pointer: int) -> None:
        """Write the results to an address in the host's memory."""
        _cpu_loops().run(frame, pass_, region, pointer)


@cache
def _cpu_loops() -> ModuleType:
    with NO_FORK:  # a child would wait for ever for an import that was under way
        return import_module("sobelgl.engines.cpu.engine")


class ReferenceEngine(Engine):
    """The NumPy reference: for checks, and for jobs that end before LLVM would load.

    It needs no compiler, but is far slower at smoothing, outlines and volumes.
    """

    name = "numpy"

    def fetch(self, frame: "Frame", pass_: Pass, region: Region) -> np.ndarray:
        """Return the results in a new NumPy array."""
        bands = [region] if pass_.radius or pass_.needs_whole_frame else region.bands(BAND_PIXELS)
        slab = frame.slab or [frame.samples]
        return np.concatenate([reference.run(pass_, slab, frame.centre, band) for band in bands])


CPU, REFERENCE = CpuEngine(), ReferenceEngine()


@dataclass(eq=False)
class Frame:
    """Contiguous samples, what they stand for, and the engine that filters them.

    The image is `samples + offset`, and the file's own value is `image * scale + intercept`. On the
    CPU engine the samples may be a stack of frames, whose results then lie one after another.
    """

    samples: np.ndarray
    offset: float = 0.0
    scale: float = 1.0
    intercept: float = 0.0
    span: int = 0  # the range of 64-bit integers, which limits their smoothing
    colour: "Callable[[], Sequence[Frame]] | None" = None  # red, green and blue, if this is luma
    slab: Sequence[np.ndarray] = ()  # in a volume: the samples, with the slices of their halo
    centre: int = 0  # the index of the samples in the slab
    inverted: bool = False  # whether its lowest value is shown as white
    bottom_up: bool = False
    unit: str = ""  # the unit of the file's values
    engine: Engine = CPU

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""
        return self.samples.shape

    @property
    def dtype(self) -> str:
        """The type in which the samples are filtered: one of `SOURCE_TYPES`."""
        return ENGINE_TYPE[str(self.samples.dtype)]

    def on(self, engine: Engine) -> "Frame":
        """Return the frame for another engine. A GPU then uploads the rows that each call needs."""
        return replace(self, engine=engine)

    def value(self, sample: Values) -> Values:
        """Return the file's own value for a sample."""
        return (sample + self.offset) * self.scale + self.intercept

    def read(self, region: Region) -> np.ndarray:
        """Return a region's samples on the host. Do not change them."""
        return self.samples[..., region.rows, region.columns].astype(self.dtype, copy=False)

    def fetch(self, passes: Passes, region: Region) -> np.ndarray:
        """Filter a region into a new NumPy array."""
        if passes[1:] and region == Region.whole(self.shape):
            passes = fused(passes)
        with self._input_of(passes, region) as frame:
            return self.engine.fetch(frame, passes[-1], region)

    def fetch_band(self, passes: Passes, region: Region) -> np.ndarray:
        """Do as `fetch` does, but filter only as many of a volume's rows as the region needs."""
        if passes[0].operation != "volume":
            return self.fetch(passes, region)
        rows, region = self.rows_for(passes[0], region)
        return rows.fetch(passes, region)

    def render(self, passes: Passes, region: Region, out: Output) -> None:
        """Filter a region into the engine's memory. Raises ValueError if that is too small."""
        (rows, columns), size = region.shape, np.dtype(passes[-1].dtype).itemsize
        if prod(self.shape[:-2]) * rows * columns * size > out.nbytes:
            raise ValueError(f"{out.nbytes} bytes cannot hold {columns} x {rows} results")
        with self._input_of(passes, region) as frame:
            self.engine.run(frame, passes[-1], region, out.pointer)

    def rows_for(self, pass_: Pass, region: Region) -> tuple["Frame", Region]:
        """Return only the rows that a region's results depend on, and the region within them."""
        rows = region.grown(pass_.halo, self.shape).rows
        part = Frame(self.samples[rows], engine=self.engine)
        if pass_.operation == "volume":
            part.slab, part.centre = [each[rows] for each in self.slab], self.centre
        return part, region._replace(y=region.y - rows.start)

    def filtered(self, pass_: Pass) -> "Frame":
        """Return the result of a pass on the whole frame, as a frame for the next pass."""
        return Frame(self.fetch((pass_,), Region.whole(self.shape)), engine=self.engine)

    @cached_property
    def cache(self) -> "WholeFrameCache":
        """Where that result is kept."""
        return WholeFrameCache()

    def _input_of(self, passes: Passes, region: Region) -> AbstractContextManager["Frame"]:
        """Return a `with` block that gives the frame which the last pass reads."""
        if passes[-1].needs_whole_frame and region != Region.whole(self.shape):
            raise ValueError(f"a pass of {passes[-1].operation} needs the whole frame")
        return self.cache.result(self, passes[0]) if passes[1:] else nullcontext(self)


class WholeFrameCache:
    """The last result of a pass on a whole frame, from which regions are then copied."""

    _key: object = None
    _result: Frame

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def result(self, frame: Frame, pass_: Pass) -> Iterator[Frame]:
        """Compute the result unless it is kept, and keep other threads from replacing it."""
        with self._lock:
            if self._key != (key := (weakref.ref(frame), pass_)):
                self._key = None  # in case the pass fails
                self._result, self._key = frame.filtered(pass_), key
            yield self._result


def slab_around(frames: Sequence[Frame], centre: int) -> Frame:
    """Return one of consecutive slices, with all as its slab, in one type and at one level."""
    slab = [each.samples for each in frames]
    levels = [each.offset + each.intercept / each.scale for each in frames]
    if len(set(levels)) > 1:
        pairs = zip(slab, levels, strict=True)
        slab = [samples + np.float64(level - levels[centre]) for samples, level in pairs]
    elif len(types := {each.dtype for each in slab}) > 1:  # as when only some have holes
        slab = [each.astype(np.result_type(*types, "float32"), copy=False) for each in slab]
    span = max(each.span for each in frames)
    return replace(frames[centre], samples=slab[centre], span=span, slab=slab, centre=centre)
