"""`Filter`: what is computed, and the passes that compute it. It imports no NumPy."""

from typing import NamedTuple

from sobelgl.filter.passes import CUBIC, KERNELS, WHITE, Pass, Passes, Spacing


class Measure(NamedTuple):
    """A way to combine the gradients into one value.

    The noise constants are multiples of the standard deviation of gx in white noise.
    """

    formula: str  # for the help
    noise_quartile: float  # the lower one
    noise_ceiling: float  # exceeded by one pixel in 30,000
    axis: int | None = None  # if it is one gradient: 0 for x, 1 for y, 2 for z
    transposed: str = ""  # the measure that gives the same on a transposed frame, if another
    ridges_of: str = ""  # if it gives outlines, the measure whose ridges they follow

    @property
    def needs_volume(self) -> bool:
        """Whether it is the gradient along z."""
        return self.axis == 2


MEASURES = {
    "l1": Measure("abs(gx) + abs(gy)", 0.95, 6.1),
    "l2": Measure("sqrt(gx^2 + gy^2)", 0.758, 4.55),
    "x": Measure("gx", 0.319, 4.15, axis=0, transposed="y"),
    "y": Measure("gy", 0.319, 4.15, axis=1, transposed="x"),
    "z": Measure("gz, with --volume", 0.319, 4.15, axis=2),
    "canny": Measure("thin outlines along the ridges of l2", 0.758, 4.55, ridges_of="l2"),
}


class Filter(NamedTuple):
    """A Gaussian of sigma `smooth`, then a measure of the gradients, then a threshold."""

    measure: str = "l1"
    smooth: float = 0.0
    threshold: float = 0.0
    low: float = 0.0  # the lower threshold, which only outlines use
    spacing: Spacing | None = None  # given if the frames are the slices of a volume
    kernel: str = KERNELS[0]  # for CUDA; all give the same bits

    def passes(self, dtype: str = "float32", strength: float = 1.0, mask: bool = False) -> Passes:
        """Return the passes that give the edges times `strength`, or their mask, in this type.

        Outlines and volumes are computed for the whole frame, and a second pass copies regions from
        that. So a change of region or strength repeats only the copy.
        """
        if self.is_outline:
            ridges = Pass("outlines", "uint8", MEASURES[self.measure].ridges_of, self.smooth)
            copy = Pass("copy", dtype, threshold=1.0, strength=WHITE / 255, mask=dtype != "float32")
            return ridges._replace(threshold=self.threshold, low=self.low), copy
        result = Pass(
            "edges",
            dtype,
            self.measure,
            self.smooth,
            self.scales,
            self.threshold,
            strength=strength,
            mask=mask,
            signed=self.is_signed,
            kernel=self.kernel,
        )
        if not self.spacing:
            return (result,)
        edges = Pass("volume", "float32", self.measure, self.smooth, self.scales)
        return edges, result._replace(operation="copy", measure="", smooth=0.0)

    def without_threshold(self) -> "Filter":
        """Return the filter for the values that the threshold is compared with."""
        measure = MEASURES[self.measure].ridges_of or self.measure
        return Filter(measure, self.smooth, spacing=self.spacing)

    @property
    def is_outline(self) -> bool:
        """Whether it gives outlines, each pixel of which can depend on the whole frame."""
        return bool(MEASURES[self.measure].ridges_of)

    @property
    def is_signed(self) -> bool:
        """Whether it is one gradient, which has a sign."""
        return MEASURES[self.measure].axis is not None

    @property
    def scales(self) -> Spacing:
        """Factors for the gradients and the sigmas along z, y and x."""
        z, y, x = self.spacing or CUBIC
        return x / z, x / y, 1.0

    @property
    def first_pass(self) -> Pass:
        """The pass that reads the samples, and so knows the radius and the halo."""
        return self.passes()[0]

    @property
    def threshold_text(self) -> str:
        """The threshold as `--threshold` takes it."""
        return f"{self.low}:{self.threshold}" if self.is_outline else str(self.threshold)
