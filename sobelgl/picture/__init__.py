"""`Display`: how a filter's result is shown. It imports no NumPy."""

from typing import NamedTuple

from sobelgl.filter import Filter
from sobelgl.filter.passes import Passes

COLOURS = "grey", "inverted", "ember"

Contrast = tuple[float, float]  # the file's values at black and at white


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


VIEWS = {
    "edges": View(edges=True),
    "image": View(image=True),
    "overlay": View(edges=True, image=True),
    "split": View(edges=True, image=True, divided=True),
    "mask": View(edges=True, mask=True),
}


class Display(NamedTuple):
    """How the edges and the image become a result: grey values of `dtype`, or else 8-bit RGB."""

    view: str = "edges"
    strength: float = 1.0
    dtype: str = "float32"
    contrast: Contrast | None = None  # without one, the image is its samples times the strength
    rgb: bool = False
    colours: str = COLOURS[0]
    divider: float = 0.5  # as a share of the width
    upright: bool = False  # whether rows that are stored bottom-up are turned over
    dim_highlights: bool = True  # under outlines; the pictures of 0.3.0 were made without

    @property
    def layers(self) -> View:
        """The layers that its view has."""
        return VIEWS[self.view]


class Recipe(NamedTuple):
    """A filter and its display, which together decide one channel's result."""

    filter: Filter = Filter()
    display: Display = Display()

    @classmethod
    def of(cls, filter: Filter, display: Display) -> "Recipe":
        """Pair the two. A view of the image alone is not filtered, and keeps only the kernel."""
        return cls(filter if display.layers.edges else Filter(kernel=filter.kernel), display)

    def with_display(self, **changes: object) -> "Recipe":
        """Return the recipe with those fields of its display changed."""
        return Recipe(self.filter, self.display._replace(**changes))  # type: ignore[arg-type]

    @property
    def is_mask(self) -> bool:
        """Whether each pixel of its edges is either black or white."""
        return self.display.layers.mask or self.filter.is_outline

    @property
    def is_signed(self) -> bool:
        """Whether its edges have a sign."""
        return self.filter.is_signed and not self.is_mask

    @property
    def dtype(self) -> str:
        """The type of the result's samples."""
        return "uint8" if self.display.rgb or self.is_mask else self.display.dtype

    def edge_passes(self, dtype: str = "") -> Passes:
        """Return the passes that give its edges, in the result's type or in another."""
        display = self.display
        return self.filter.passes(dtype or self.dtype, display.strength, display.layers.mask)
