"""The NumPy reference as an engine, for a job that is over before LLVM would have loaded."""

import ctypes
from contextlib import nullcontext

import numpy as np

from sobelgl.core import reference
from sobelgl.core.settings import Region, Settings
from sobelgl.core.volumes import Pixels, Slab
from sobelgl.engines import Output, on_host

WORTHWHILE_PIXELS = 1 << 22  # unsmoothed, it filters this many in about the time that LLVM needs
BAND_PIXELS = 1 << 16  # so that the temporaries stay in the cache


class DefinitionEngine:
    """An `Engine` that needs no compiler."""

    name, device, stream, context = "numpy", None, 0, nullcontext()

    def close(self) -> None:
        """There is nothing to release."""

    def load(self, pixels: Pixels, slot: int = 0) -> "PlainFrame":
        """Wrap a frame."""
        return PlainFrame(pixels)

    def fetch(self, pixels: Pixels, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new array."""
        slab, region = Slab.of(pixels).rows_for(settings, region)
        return PlainFrame(slab).fetch(settings, region)


class PlainFrame:
    """A `Loaded` frame that NumPy filters."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, samples = pixels, Slab.of(pixels).samples
        self._samples, self.shape, self.dtype = samples, samples.shape, samples.dtype.name

    def read(self, region: Region) -> np.ndarray:
        """Return a region's samples."""
        return self._samples[region.rows, region.columns]

    def fetch(self, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new array."""
        if settings.radius or settings.in_stages():  # NumPy is far too slow at these
            return on_host(self._pixels).fetch(settings, region)
        bands = region.bands(BAND_PIXELS)
        return np.concatenate([reference.render(self._samples, settings, band) for band in bands])

    def render(self, settings: Settings, region: Region, out: Output) -> None:
        """Filter a region into host memory."""
        result = self.fetch(settings, region)
        ctypes.memmove(out.checked(settings, region), result.ctypes.data, result.nbytes)
