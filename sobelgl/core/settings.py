"""What an engine is asked to compute, and on which part of a frame. It imports no NumPy."""

from collections.abc import Iterator
from typing import NamedTuple

from sobelgl.core.measures import MEASURES, VIEWS, View

KERNELS = ("tuned", "texture", "shared")
BACKENDS = ("auto", "cuda", "cpu")
WIDE_TYPES = ("int32", "uint32", "int64", "uint64", "float64")  # more digits than float32
SOURCE_TYPES = ("int16", "uint16", "float32", *WIDE_TYPES)
RESULT_TYPES = ("uint16", "float32")  # a mask is uint8, or uint16 in a window

WHITE = 65535
FLOAT32_MAX = 3.4028234663852886e38
MAX_SMOOTH = 16
MAX_RADIUS = 4 * MAX_SMOOTH

Spacing = tuple[float, float, float]  # a voxel's sides along z, y and x
CUBIC = 1.0, 1.0, 1.0


class Settings(NamedTuple):
    """What an engine computes.

    `edges` are taken after a Gaussian of sigma `smooth`, and are 0 where their size is under
    `threshold`. `mask` is white wherever it is not. `image` is `(sample - black) * strength`.
    Outlines are the ridges of at least `low` that are connected to one of at least `threshold`.
    With a `spacing`, frames are the slices of a volume, and the filter has three dimensions.
    """

    strength: float = 1.0
    measure: str = "l1"
    view: str = "edges"
    dtype: str = "float32"
    kernel: str = "tuned"
    black: float = 0.0
    smooth: float = 0.0
    threshold: float = 0.0
    low: float = 0.0
    spacing: Spacing | None = None
    # For engines: "z_smoothed" and "smoothed" stop after that step, and "given" starts from edges.
    stage: str = ""

    @property
    def layers(self) -> View:
        """The view's record."""
        return VIEWS[self.view]

    @property
    def is_image(self) -> bool:
        """Whether the result is the image itself. Of a view with both, engines give the edges."""
        return not self.layers.edges

    @property
    def is_mask(self) -> bool:
        """Whether each pixel is either black or white."""
        return self.layers.mask or self.is_outline

    @property
    def is_outline(self) -> bool:
        """Whether the result is outlines, each pixel of which can depend on the whole frame."""
        return bool(MEASURES[self.measure].ridges_of) and not self.is_image

    @property
    def is_volume(self) -> bool:
        """Whether the result is a volume's edges, which depend on the slices around each one."""
        return bool(self.spacing) and not (self.is_image or self.stage)

    @property
    def scales(self) -> Spacing:
        """What the gradients and the sigmas along z, y and x are multiplied by."""
        z, y, x = self.spacing or CUBIC
        return x / z, x / y, 1.0

    @property
    def is_signed(self) -> bool:
        """Whether the edges have a sign."""
        return MEASURES[self.measure].signed and not (self.is_image or self.is_mask)

    @property
    def radius(self) -> int:
        """How many pixels the smoothing reaches along any axis, or 0 if there is none."""
        return 0 if self.is_image else radius(self.smooth * max(self.scales))

    @property
    def z_halo(self) -> int:
        """How many slices away a sample can affect a result."""
        return radius(self.smooth * self.scales[0]) + 1 if self.is_volume else 0

    @property
    def halo(self) -> int:
        """How many pixels away a sample can affect an edge value, or whether it is a ridge."""
        return self.radius + 1 + self.is_outline

    @property
    def value(self) -> str:
        """What is computed at each pixel: a measure's name, "image", or a stage."""
        return self.stage or ("image" if self.is_image else self.measure)

    def unscaled(self) -> "Settings":
        """Return the settings for the same values in float32, with no strength or threshold."""
        view = "image" if self.is_image else "edges"
        measure = MEASURES[self.measure].ridges_of or self.measure
        return self._replace(
            strength=1.0, measure=measure, view=view, dtype="float32", threshold=0.0, low=0.0
        )

    def in_stages(self) -> "tuple[Settings, Settings] | None":
        """Split settings that need the whole frame, or return None for any others.

        The first of the two filters the whole frame, and the second draws regions of its result.
        """
        if self.is_volume:
            drawing = self._replace(smooth=0.0, spacing=None, stage="given")
            return self.unscaled()._replace(kernel="tuned"), drawing
        if not self.is_outline:
            return None
        whole = self._replace(strength=1.0, view="edges", dtype="uint8", kernel="tuned")
        view = "edges" if self.dtype == "float32" else "mask"
        return whole, Settings(WHITE / 255, "l1", view, self.dtype, threshold=1.0, stage="given")

    def smoothing(self, dtype: str) -> "tuple[Settings, Settings]":
        """Return the stages that smooth along z, and then within each slice, into this type."""
        along_z = Settings(dtype=dtype, smooth=self.smooth * self.scales[0], stage="z_smoothed")
        return along_z, along_z._replace(smooth=self.smooth, spacing=self.spacing, stage="smoothed")

    @property
    def threshold_text(self) -> str:
        """The threshold as `--threshold` takes it."""
        return f"{self.low}:{self.threshold}" if self.is_outline else str(self.threshold)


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

    def relative_to(self, outer: "Region") -> "Region":
        """Return the same pixels, counted from the corner of `outer`."""
        return self._replace(x=self.x - outer.x, y=self.y - outer.y)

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
