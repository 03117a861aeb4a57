"""Texture objects over a frame, for the sample's texture kernel."""

from collections.abc import Callable
from typing import Any

from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.cuda.memory import DeviceArray
from sobelgl.filter.passes import Region

# A texture has at most 65,000 rows. One that starts on a multiple of TILE is aligned, and holds
# any part of a region up to TILE a side, with its border.
TILE = 124 * 256
SIDE = 2 * TILE + 2
MAX_PITCH = 2_097_120  # bytes from one row to the next

FORMATS = {"int16": "SIGNED_INT16", "uint16": "UNSIGNED_INT16", "float32": "FLOAT"}


class Textures:
    """Texture objects, made on demand and kept while frames keep their address and shape."""

    def __init__(self, wait: Callable[[], object]) -> None:
        self._wait = wait
        self._objects: dict[DeviceArray, Any] = {}

    def of(self, frame: DeviceArray, part: Region) -> tuple[int, DeviceArray, Region]:
        """Return a texture for a region of up to TILE a side, its pixels, and the region in it."""
        left, top = (max(0, start - 1) // TILE * TILE for start in (part.x, part.y))
        pixels = frame.crop(slice(top, top + SIDE), slice(left, left + SIDE))
        if pixels not in self._objects:
            if len(self._objects) >= 16:
                self.destroy()
            self._objects[pixels] = _create(pixels)
        return int(self._objects[pixels]), pixels, part._replace(x=part.x - left, y=part.y - top)

    def destroy(self) -> None:
        """Wait for the work that may use them, then destroy them all."""
        if self._objects:
            self._wait()
        while self._objects:
            cu.cuTexObjectDestroy(self._objects.popitem()[1])


def _create(pixels: DeviceArray) -> Any:
    resource = cu.CUDA_RESOURCE_DESC()
    resource.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    memory = resource.res.pitch2D
    memory.devPtr = pixels.pointer
    memory.format = getattr(cu.CUarray_format, f"CU_AD_FORMAT_{FORMATS[pixels.dtype]}")
    memory.numChannels = 1
    memory.height, memory.width = pixels.shape
    memory.pitchInBytes = pixels.strides[0]
    sampling = cu.CUDA_TEXTURE_DESC()
    sampling.addressMode = [cu.CUaddress_mode.CU_TR_ADDRESS_MODE_CLAMP] * 3
    sampling.filterMode = cu.CUfilter_mode.CU_TR_FILTER_MODE_POINT
    sampling.flags = cu.CU_TRSF_READ_AS_INTEGER
    return cu.cuTexObjectCreate(resource, sampling, None)
