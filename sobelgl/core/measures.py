"""The measures and the views. Code asks these records, and never tests for a name."""

from typing import NamedTuple


class Measure(NamedTuple):
    """A way to combine the gradients into one value.

    The noise constants are multiples of the standard deviation of gx in white noise.
    """

    formula: str  # for the help
    noise_rms: float
    noise_ceiling: float  # exceeded by one pixel in 30,000
    axis: int | None = None  # if it is one gradient: 0 for x, 1 for y, 2 for z
    transposed: str = ""  # the measure that gives the same on a transposed frame, if another
    ridges_of: str = ""  # if it gives outlines, the measure whose ridges they follow

    @property
    def signed(self) -> bool:
        """Whether a float32 result keeps its sign, as does a pooled block."""
        return self.axis is not None

    @property
    def needs_volume(self) -> bool:
        """Whether it is the gradient along z."""
        return self.axis == 2


class View(NamedTuple):
    """The layers of a picture."""

    edges: bool = False
    image: bool = False
    mask: bool = False  # edges are white from the threshold up, and otherwise black
    divided: bool = False  # the layers are side by side

    @property
    def has_both(self) -> bool:
        """Whether it has two layers, and so needs colour."""
        return self.edges and self.image


MEASURES = {
    "l1": Measure("abs(gx) + abs(gy)", 1.81, 6.1),
    "l2": Measure("sqrt(gx^2 + gy^2)", 1.41, 4.55),
    "x": Measure("gx", 1.0, 4.15, axis=0, transposed="y"),
    "y": Measure("gy", 1.0, 4.15, axis=1, transposed="x"),
    "z": Measure("gz, with --volume", 1.0, 4.15, axis=2),
    "canny": Measure("thin outlines along the ridges of l2", 1.41, 4.55, ridges_of="l2"),
}
VIEWS = {
    "edges": View(edges=True),
    "image": View(image=True),
    "overlay": View(edges=True, image=True),
    "split": View(edges=True, image=True, divided=True),
    "mask": View(edges=True, mask=True),
}
