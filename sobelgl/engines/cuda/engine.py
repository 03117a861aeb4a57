"""The CUDA engine: a context, one stream, the kernels, and the memory that frames pass through."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from itertools import count

import numpy as np

from sobelgl.core.errors import Cleanup
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.context import Context
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.launch import MAX_ROWS, Kernels
from sobelgl.engines.cuda.memory import DeviceArray, Scratch, copy_frame
from sobelgl.engines.cuda.steps import Steps
from sobelgl.engines.cuda.textures import MAX_PITCH, TILE, Textures
from sobelgl.engines.cuda.variants import kernel_for
from sobelgl.engines.frame import Engine, Frame, WholeFrameCache
from sobelgl.filter.passes import Pass, Region


class CudaEngine(Engine):
    """An engine on a GPU. The thread that opened it must close it."""

    name = "cuda"
    context: Context
    device: int

    def __init__(self, device: int | None = None, *, borrow: bool = True) -> None:
        self._lock = threading.RLock()
        self._textures = Textures(self.wait)
        self._scratch = defaultdict[object, Scratch](lambda: Scratch(self.wait))  # keyed by purpose
        self.cache = WholeFrameCache()  # shared by its frames, as it has memory for one result
        with Cleanup() as cleanup:
            self.context = Context(device, borrow=borrow)
            cleanup.defer(self.context.close)
            self.device = self.context.device
            with self.context:
                self.kernels = Kernels(self.context.architecture)
                flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
                self._stream = driver.pycuda().Stream(int(flags))
            self.stream = self._stream.handle
            cleanup.defer(self._release)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        """Release everything."""
        self._cleanup.close()

    def wait(self) -> None:
        """Wait for the engine's stream. Its context must be current."""
        cu.cuStreamSynchronize(self.stream)

    def load(self, frame: Frame, plane: int = 0) -> "DeviceFrame":
        """Upload a frame, which stays until the next one. Its colours follow when they are used."""
        if isinstance(frame, DeviceFrame):
            return frame
        with self._locked():
            loaded = self._upload(frame, f"plane {plane}")
        if colour := frame.colour:
            loaded.colour = cache(lambda: list(map(self.load, colour(), (1, 2, 3))))
        return loaded

    def run(self, frame: Frame, pass_: Pass, region: Region, pointer: int) -> None:
        """Queue a pass on a frame that has been loaded, into the GPU's memory."""
        assert isinstance(frame, DeviceFrame)
        out = DeviceArray.dense(pointer, (1, *region.shape), pass_.dtype)
        self._queue(frame, pass_, region, out)

    def fetch(self, frame: Frame, pass_: Pass, region: Region) -> np.ndarray:
        """Return the results in a new NumPy array. A frame on the host is uploaded in part."""
        with self._locked():
            if not isinstance(frame, DeviceFrame):
                frame, region = frame.rows_for(pass_, region)
                frame = self._upload(frame, "input")
            out = self._scratch["output"].array((1, *region.shape), pass_.dtype, align=1)
            self._queue(frame, pass_, region, out)
            return self.download(out.part(0))

    def filtered(self, frame: "DeviceFrame", pass_: Pass) -> "DeviceFrame":
        """Queue a pass on a whole frame. Its result stays on the GPU until the next call."""
        with self._locked():
            out = self._scratch["whole"].array((1, *frame.shape), pass_.dtype)
            self._queue(frame, pass_, Region.whole(frame.shape), out)
        return DeviceFrame(samples=out.part(0), slab=out, engine=self)

    def filter(
        self, frames: DeviceArray, pass_: Pass, region: Region, out: DeviceArray, stream: int
    ) -> None:
        """Queue a pass that takes one kernel, on a frame or on a run of `stacks`."""
        if pass_.kernel == "texture" and frames.strides[-2] > MAX_PITCH:
            pass_ = pass_._replace(kernel="tuned")
        textured, side = kernel_for(pass_, frames.dtype) == "texture", max(1, TILE // region.step)
        with self._locked():
            for part in region.tiles(*((side, side) if textured else (region.width, MAX_ROWS))):
                texture, pixels, inner = 0, frames, part
                if textured:
                    texture, pixels, inner = self._textures.of(frames, part)
                target = out if part == region else out.crop(*part.within(region))
                launch = self.kernels.filter(pixels, target, pass_, inner)
                launch(pixels.pointer, target.pointer, stream, texture=texture)

    def download(self, frame: DeviceArray) -> np.ndarray:
        """Copy a frame to the host."""
        samples = np.empty(frame.shape, frame.dtype)
        with self._locked():
            copy_frame(samples, frame, self._stream)
            self.wait()
        return samples

    def _queue(self, frame: "DeviceFrame", pass_: Pass, region: Region, out: DeviceArray) -> None:
        if not pass_.needs_whole_frame:
            self.filter(frame.samples, pass_, region, out.part(0), self.stream)
            return
        numbers = count()

        def temporary(shape: tuple[int, ...], dtype: str) -> DeviceArray:
            return self._scratch[next(numbers)].array(shape, dtype)

        source = frame.slab if pass_.operation == "volume" else frame.slab.slices(frame.centre, 1)
        steps = Steps(self.kernels, self.stream, temporary)
        with self._locked():
            steps.filter(source, out, pass_, front=frame.centre)

    def _upload(self, frame: Frame, purpose: str) -> "DeviceFrame":
        slices = frame.slab or [frame.samples]
        slab = self._scratch[purpose].array((len(slices), *frame.shape), frame.samples.dtype.name)
        for z, samples in enumerate(slices):
            copy_frame(slab.part(z), samples, self._stream)
        kept = {field.name: getattr(frame, field.name) for field in fields(Frame)}
        kept.update(samples=slab.part(frame.centre), slab=slab, engine=self)
        return DeviceFrame(**kept)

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


@dataclass(eq=False, kw_only=True)
class DeviceFrame(Frame):
    """A frame in a GPU's memory."""

    samples: DeviceArray  # type: ignore[assignment]
    slab: DeviceArray  # type: ignore[assignment]
    engine: CudaEngine

    @property
    def cache(self) -> WholeFrameCache:
        """Where the result of `filtered` is kept."""
        return self.engine.cache

    def read(self, region: Region) -> np.ndarray:
        """Copy a region's samples to the host."""
        return self.engine.download(self.samples.crop(region.rows, region.columns))

    def filtered(self, pass_: Pass) -> Frame:
        """Return the result of a pass on the whole frame, on the GPU."""
        return self.engine.filtered(self, pass_)
