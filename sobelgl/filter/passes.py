"""What an engine runs: a `Pass` over a `Region` of a frame. It imports no NumPy."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

KERNELS = ("tuned", "texture", "shared")
RESULT_TYPES = ("uint16", "float32")  # a mask is uint8, or uint16 in a window

WHITE = 65535
FLOAT32_MAX = 3.4028234663852886e38
MAX_SMOOTH = 16
MAX_RADIUS = 4 * MAX_SMOOTH
SPIKE = 10  # a hot pixel exceeds its neighbours by this many times their spread

Spacing = tuple[float, float, float]  # a voxel's sides along z, y and x
CUBIC = 1.0, 1.0, 1.0


class Pass(NamedTuple):
    """One operation on a frame, and the conversion of its values to results.

    edges     the `measure` of gx and gy, after a Gaussian of sigma `smooth`
    volume    the same in three dimensions, for a whole slice
    outlines  255 on the ridges of at least `low` that are connected to one of at least
              `threshold`, for a whole frame
    copy      the values that the pass before gave
    image     the samples less `black`
    despike   the same in float32, without hot and dead pixels, and missing beside any that is
              under `low` or over `threshold`
    smooth    the Gaussian alone, within a frame
    smooth_z  the Gaussian alone, along z

    Values whose size is under `threshold` become 0. The others are multiplied by `strength` or,
    in a `mask`, become white.
    """

    operation: Literal[
        "edges", "volume", "outlines", "copy", "image", "despike", "smooth", "smooth_z"
    ]
    dtype: str = "float32"
    measure: str = ""
    smooth: float = 0.0
    scales: Spacing = CUBIC  # factors for the gradients and the sigmas along z, y and x
    threshold: float = 0.0
    low: float = 0.0
    strength: float = 1.0
    black: float = 0.0
    mask: bool = False
    signed: bool = False  # whether a pooled block keeps the sign of its strongest value
    kernel: str = KERNELS[0]
    nodata: float | None = None  # for a GPU array: samples of this value are missing too

    @property
    def radius(self) -> int:
        """How many pixels the smoothing reaches along any axis, or 0 if there is none."""
        return radius(self.smooth * max(self.scales))

    @property
    def halo(self) -> int:
        """How many pixels away a sample can affect an edge value, or whether it is a ridge."""
        return self.radius + 1 + (self.operation == "outlines")

    @property
    def z_halo(self) -> int:
        """How many slices away a sample can affect a result."""
        return radius(self.smooth * self.scales[0]) + 1 if self.operation == "volume" else 0

    @property
    def needs_whole_frame(self) -> bool:
        """Whether it cannot be run on a smaller region."""
        return self.operation in ("volume", "outlines")

    def split_smoothing(self, dtype: str) -> "tuple[Pass, Pass, Pass]":
        """Return passes that smooth along z and within each frame, and this one unsmoothed.

        Only the first that has anything to do gets `nodata`, since it makes those samples NaN.
        """
        along_z = Pass("smooth_z", dtype, smooth=self.smooth * self.scales[0], nodata=self.nodata)
        nodata = None if along_z.radius and self.operation == "volume" else self.nodata
        in_plane = Pass("smooth", dtype, smooth=self.smooth, scales=self.scales, nodata=nodata)
        rest = self._replace(smooth=0.0, nodata=None if self.radius else self.nodata)
        return along_z, in_plane, rest


Passes = tuple[Pass, ...]  # one, or one for the whole frame and then a copy of regions from that


def fused(passes: Passes) -> Passes:
    """Return a single pass that gives the same result for a whole frame, if there is one."""
    first, last = passes[0], passes[-1]
    if first.operation == "volume":
        return (last._replace(operation="volume", measure=first.measure, smooth=first.smooth),)
    return (first,) if first.dtype == last.dtype else passes


class Region(NamedTuple):
    """A rectangle of source pixels, each `step` by `step` block of which gives one result.

    `x` and `y` are multiples of `step`, so blocks are anchored at the image's origin.
    """

    x: int
    y: int
    width: int
    height: int
    step: int = 1

    @classmethod
    def whole(cls, shape: tuple[int, ...], step: int = 1) -> "Region":
        """Return all of a frame."""
        return cls(0, 0, shape[-1], shape[-2], step)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the result."""
        return -(-self.height // self.step), -(-self.width // self.step)

    @property
    def rows(self) -> slice:
        """The source's rows."""
        return slice(self.y, self.y + self.height)

    @property
    def columns(self) -> slice:
        """The source's columns."""
        return slice(self.x, self.x + self.width)

    def grown(self, by: int, shape: tuple[int, ...]) -> "Region":
        """Return the region with a margin, as far as a frame of that shape allows."""
        left, top = max(0, self.x - by), max(0, self.y - by)
        right = min(shape[-1], self.x + self.width + by)
        bottom = min(shape[-2], self.y + self.height + by)
        return Region(left, top, right - left, bottom - top)

    def tiles(self, width: int, height: int) -> Iterator["Region"]:
        """Cut the region, row by row, into parts of at most `width` by `height` results."""
        across, down = width * self.step, height * self.step
        right, bottom = self.x + self.width, self.y + self.height
        for y in range(self.y, bottom, down):
            for x in range(self.x, right, across):
                yield Region(x, y, min(across, right - x), min(down, bottom - y), self.step)

    def bands(self, pixels: int) -> Iterator["Region"]:
        """Cut the region into full-width parts of about `pixels` results."""
        return self.tiles(self.shape[1], max(1, pixels // self.shape[1]))

    def within(self, outer: "Region") -> tuple[slice, slice]:
        """Return where this part's results lie among those of `outer`."""
        top, left = (self.y - outer.y) // self.step, (self.x - outer.x) // self.step
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])


def radius(sigma: float) -> int:
    """Return the radius of the Gaussian, which is cut off at 4 sigma as SciPy's is."""
    return int(4 * sigma + 0.5)
