"""The CPU engine: compiled loops, spread over the cores when a job is large enough."""

from contextlib import nullcontext
from math import prod

import numpy as np

from sobelgl.core.samples import ENGINE_TYPE
from sobelgl.core.settings import Region, Settings
from sobelgl.core.volumes import Pixels, Slab
from sobelgl.engines.cpu.code import this_processor
from sobelgl.engines.cpu.passes import run, run_volume
from sobelgl.engines.cpu.vectors import TYPES, size
from sobelgl.engines.interface import Output

_NAMES = {np.dtype(name): name for name in ENGINE_TYPE if name in TYPES}


class CpuEngine:
    """An `Engine` that filters contiguous frames in the host's memory."""

    name, device, stream, context = "cpu", None, 0, nullcontext()

    def close(self) -> None:
        """There is nothing to release."""

    def load(self, pixels: Pixels, slot: int = 0) -> "HostFrames":
        """Wrap a frame, a stack or a slab, without copying it."""
        return HostFrames(pixels)

    def fetch(self, pixels: Pixels, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new array."""
        if settings.is_volume:
            pixels, region = Slab.of(pixels).rows_for(settings, region)
        return HostFrames(pixels).fetch(settings, region)


class HostFrames:
    """A `Loaded` frame, or a stack of them, whose results then lie one after another.

    It also takes bool, 8-bit and float16 samples, and widens them as it reads them.
    """

    def __init__(self, pixels: Pixels) -> None:
        self._slab = pixels if isinstance(pixels, Slab) else None
        samples = pixels.samples if isinstance(pixels, Slab) else pixels
        if not samples.flags.c_contiguous:
            raise ValueError("the CPU engine takes contiguous arrays")
        self._stored = _NAMES[samples.dtype]
        if self._stored == "float16" and not this_processor().reads_float16:
            samples, self._stored = samples.astype("float32"), "float32"
        self._samples, self.shape, self.dtype = samples, samples.shape, ENGINE_TYPE[self._stored]
        self._staged: tuple[Settings, HostFrames] | None = None  # the last whole result

    def read(self, region: Region) -> np.ndarray:
        """Return a region's samples."""
        return self._samples[..., region.rows, region.columns].astype(self.dtype, copy=False)

    def fetch(self, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new array."""
        result = np.empty((*self.shape[:-2], *region.shape), settings.dtype)
        self.render(settings, region, Output(result.ctypes.data, result.nbytes))
        return result

    def render(self, settings: Settings, region: Region, out: Output) -> None:
        """Filter a region into host memory. Raises ValueError if that is too small."""
        if not (region.width and region.height and self._samples.size):
            return
        pointer, stages = out.checked(settings, region, prod(self.shape[:-2])), settings.in_stages()
        if stages and (
            region != Region.whole(self.shape)
            or (settings.is_outline and settings.dtype != "uint8")
        ):
            self._whole_result(stages[0]).render(stages[1], region, out)
        elif settings.is_volume:
            self._render_volumes(settings, pointer)
        else:
            run(self._samples.ctypes.data, self.shape, self._stored, settings, region, pointer)

    def _whole_result(self, settings: Settings) -> "HostFrames":
        staged = self._staged  # which another thread may replace
        if not staged or staged[0] != settings:
            result = self.fetch(settings, Region.whole(self.shape))
            staged = self._staged = settings, HostFrames(result)
        return staged[1]

    def _render_volumes(self, settings: Settings, out: int) -> None:
        shape = self.shape[-2:]
        if slab := self._slab:
            addresses = [each.ctypes.data for each in slab.slices]
            run_volume(addresses, shape, self._stored, settings, range(slab.own, slab.own + 1), out)
            return
        for volume in self._samples.reshape(-1, *(1, *self.shape)[-3:]):
            first = volume.ctypes.data
            slices = range(first, first + volume.nbytes, volume[0].nbytes)
            run_volume(slices, shape, self._stored, settings, range(len(volume)), out)
            out += volume.size * size(settings.dtype)
