"""The CUDA engine: a context, one stream, the kernels, and the memory that frames pass through."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np

from sobelgl.core.errors import Cleanup
from sobelgl.core.settings import Region, Settings
from sobelgl.core.volumes import Pixels, Slab
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.context import Context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.launch import MAX_ROWS, Kernels
from sobelgl.engines.cuda.memory import DeviceArray, Scratch, copy_frame
from sobelgl.engines.cuda.passes import Passes
from sobelgl.engines.cuda.textures import MAX_PITCH, Textures
from sobelgl.engines.cuda.variants import kernel_for
from sobelgl.engines.interface import Output


class CudaEngine:
    """An `Engine` on a GPU. Any thread may call it, but the one that opened it must close it."""

    name = "cuda"

    def __init__(self, device: int | None = None, *, borrow: bool = True) -> None:
        self._lock = threading.RLock()
        self._textures = Textures(self.wait)
        self._scratch = defaultdict[object, Scratch](lambda: Scratch(self.wait))  # by purpose
        self._staged: tuple[object, DeviceArray] | None = None  # the last whole result, and of what
        with Cleanup() as cleanup:
            self.context = Context(device, borrow=borrow)
            cleanup.defer(self.context.close)
            self.device = self.context.device
            with self.context:
                self.kernels = Kernels(self.context.architecture)
                flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
                self._stream = driver.pycuda().Stream(int(flags))
            self.stream: int = self._stream.handle
            cleanup.defer(self._release)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        """Release everything."""
        self._cleanup.close()

    def wait(self) -> None:
        """Wait for the engine's stream. Its context must be current."""
        cu.cuStreamSynchronize(self.stream)

    def load(self, pixels: Pixels, slot: int = 0) -> "DeviceFrame":
        """Upload a frame or a slab, which stays until the next one in that slot."""
        with self._locked():
            return self._upload(Slab.of(pixels), f"loaded {slot}")

    def fetch(self, pixels: Pixels, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region of a host frame, uploading only the rows that it needs."""
        slab, region = Slab.of(pixels).rows_for(settings, region)
        with self._locked():
            return self.filtered(self._upload(slab, "input"), settings, region)

    def filter(
        self,
        frames: DeviceArray,
        settings: Settings,
        region: Region,
        out: DeviceArray,
        stream: int,
        nodata: float | None = None,
    ) -> None:
        """Queue the filter on one frame, or on a run of `stacks`."""
        if settings.kernel == "texture" and frames.strides[-2] > MAX_PITCH:
            settings = settings._replace(kernel="tuned")
        with self._locked():
            if kernel_for(settings, frames.dtype) == "texture":
                parts = self._textures.cover(frames, region)
            else:
                parts = ((0, frames, part, part) for part in region.tiles(region.width, MAX_ROWS))
            for texture, pixels, inner, part in parts:
                target = out if part == region else out.crop(*part.within(region))
                launch = self.kernels.filter(pixels, target, settings, inner, nodata)
                launch(pixels.pointer, target.pointer, stream, texture=texture)

    def draw(
        self, frame: "DeviceFrame", settings: Settings, region: Region, out: DeviceArray
    ) -> None:
        """Queue the filter on a region. What needs the whole frame is kept for the next region."""
        source = frame.samples
        with self._locked():
            if stages := settings.in_stages():
                whole, settings = stages
                if not self._staged or self._staged[0] != (frame, whole):
                    self._staged = None  # in case this fails
                    self._staged = (frame, whole), self._filter_whole(frame, whole)
                source = self._staged[1]
            self.filter(source, settings, region, out, self.stream)

    def filtered(self, frame: "DeviceFrame", settings: Settings, region: Region) -> np.ndarray:
        """Filter a region of a frame on the GPU into a new NumPy array."""
        with self._locked():
            out = self._scratch["output"].array(region.shape, settings.dtype, align=1)
            self.draw(frame, settings, region, out)
            return self.download(out)

    def download(self, frame: DeviceArray) -> np.ndarray:
        """Copy a frame to the host."""
        samples = np.empty(frame.shape, frame.dtype)
        with self._locked():
            copy_frame(samples, frame, self._stream)
            self.wait()
        return samples

    def _filter_whole(self, frame: "DeviceFrame", settings: Settings) -> DeviceArray:
        numbers = count()

        def temporary(shape: tuple[int, ...], dtype: str) -> DeviceArray:
            return self._scratch[next(numbers)].array(shape, dtype)

        out = temporary((1, *frame.shape), settings.dtype)
        source = frame.slab if settings.is_volume else frame.slab.slices(frame.own, 1)
        Passes(self.kernels, self.stream, temporary).filter(source, out, settings, front=frame.own)
        return out.part(0)

    def _upload(self, slab: Slab, purpose: str) -> "DeviceFrame":
        shape = len(slab.slices), *slab.samples.shape
        held = self._scratch[purpose].array(shape, slab.samples.dtype.name)
        for z, samples in enumerate(slab.slices):
            copy_frame(held.part(z), samples, self._stream)
        return DeviceFrame(self, held, slab.own)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock, self.context:
            yield

    def _release(self) -> None:
        """Free what the engine holds. After a kernel fault, the context takes it with it."""
        with self._locked():
            self.wait()
            self._textures.destroy()
            for scratch in self._scratch.values():
                scratch.free()
            self.kernels.unload()
            del self._stream


@dataclass(frozen=True, eq=False)
class DeviceFrame:
    """A `Loaded` frame on the GPU."""

    engine: CudaEngine
    slab: DeviceArray  # the frame, among any slices around it
    own: int = 0

    @property
    def samples(self) -> DeviceArray:
        """The frame itself."""
        return self.slab.part(self.own)

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""
        return self.samples.shape

    @property
    def dtype(self) -> str:
        """The samples' type."""
        return self.samples.dtype

    def render(self, settings: Settings, region: Region, out: Output) -> None:
        """Queue the filter into device memory."""
        rows = DeviceArray.dense(out.checked(settings, region), region.shape, settings.dtype)
        self.engine.draw(self, settings, region, rows)

    def fetch(self, settings: Settings, region: Region) -> np.ndarray:
        """Filter a region into a new NumPy array."""
        return self.engine.filtered(self, settings, region)

    def read(self, region: Region) -> np.ndarray:
        """Copy a region's samples to the host."""
        return self.engine.download(self.samples.crop(region.rows, region.columns))
