"""Common mistakes in a Sobel filter, each as a function that gives its wrong result."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from sobelgl.check.pairing import Pair
from sobelgl.engines.frame import Frame
from sobelgl.filter import MEASURES, Filter, reference
from sobelgl.filter.passes import Region
from sobelgl.picture import Recipe
from sobelgl.picture.render import grey_passes

FARTHEST_SHIFT = 8
FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    **{name: each for name, each in reference.FORMULAS.items() if not MEASURES[name].needs_volume},
    "abs(gx)": lambda gx, gy: abs(gx),
    "abs(gy)": lambda gx, gy: abs(gy),
    "gx + gy": np.add,
    "abs(gx + gy)": lambda gx, gy: abs(gx + gy),
    "max(abs(gx), abs(gy))": lambda gx, gy: np.maximum(abs(gx), abs(gy)),
    "gx^2 + gy^2": lambda gx, gy: gx**2 + gy**2,
}

Step = Callable[[np.ndarray], np.ndarray]


class Rows:
    """Our values in a band of whole rows: signed, unclamped, and in float64."""

    def __init__(self, pair: Pair, band: Region) -> None:
        self.band, self.samples = band, pair.frame.samples
        (self.pass_,) = grey_passes(pair.recipe.with_display(dtype="float32"), pair.frame)

    def fetch(self, region: Region, samples: np.ndarray | None = None) -> np.ndarray:
        """Filter a region of the frame, or of other samples, with the same pass."""
        frame = Frame(self.samples if samples is None else samples)
        return frame.fetch((self.pass_,), region).astype(np.float64)

    @cached_property
    def ours(self) -> np.ndarray:
        """The right result."""
        return self.fetch(self.band)

    @cached_property
    def gradient(self) -> tuple[np.ndarray, ...]:
        """gx and gy."""
        each = (Filter(measure, self.pass_.smooth).passes() for measure in "xy")
        return tuple(Frame(self.samples).fetch(passes, self.band).astype(float) for passes in each)

    @cached_property
    def around(self) -> np.ndarray:
        """The right result with a margin, masked on the frame's outermost pixels and beyond."""
        height, width = self.samples.shape
        first, last = self.band.y - FARTHEST_SHIFT, self.band.y + self.band.height + FARTHEST_SHIFT
        wider = np.ma.masked_all((last - first, width + 2 * FARTHEST_SHIFT))
        top, bottom = max(first, 1), min(last, height - 1)
        if top < bottom and width > 2:
            inner = self.fetch(Region(1, top, width - 2, bottom - top))
            wider[top - first : bottom - first, FARTHEST_SHIFT + 1 : -FARTHEST_SHIFT - 1] = inner
        return wider

    def finished(self, values: np.ndarray) -> np.ndarray:
        """Apply the threshold and the strength to a measure's values."""
        threshold, strength = self.pass_.threshold, np.float32(self.pass_.strength)
        return np.where(abs(values) < threshold, 0, values) * strength


class Mistake(NamedTuple):
    """A cause's name, its explanation, and the result that it would give."""

    cause: str
    sentence: str
    result: Callable[[Rows], np.ndarray]  # masked where it could be anything


def mistakes(recipe: Recipe, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[Mistake]:
    """Yield the mistakes that could apply, simplest first, as several may give one result."""
    for mode, how in (
        ("reflect", "mirrors the image beyond its edge, as OpenCV does by default"),
        ("constant", "takes the image to be 0 beyond its edge"),
        ("wrap", "takes the image to repeat beyond its edge"),
    ):
        yield Mistake("border", f"the reference {how}", partial(_bordered, mode))
    if recipe.filter.first_pass.radius:
        yield Mistake("border", "the reference replicates the border as it smooths", _replicated)
    of_edges = recipe.display.layers.edges and not recipe.is_mask
    if not recipe.is_mask:
        yield from _overflows(of_edges, dtype)
    for name in FORMULAS if of_edges else ():
        hint = f"--measure {name}" if name in MEASURES else name
        yield Mistake("measure", f"the reference is another measure, {hint}", partial(_other, name))

    # Turning the image over, rather than its edges, changes a gradient's sign too.
    for sign, (axes, how) in product(
        (1, -1), (((0,), "upside down"), ((1,), "mirrored left to right"), ((0, 1), "turned round"))
    ):
        yield Mistake("flipped", f"the reference is {how}", partial(_flipped, axes, sign))
    if shape[-2] == shape[-1]:
        yield Mistake("flipped", "the reference has rows and columns exchanged", _transposed)
    steps = range(-FARTHEST_SHIFT, FARTHEST_SHIFT + 1)
    for x, y in sorted(product(steps, steps), key=lambda by: abs(by[0]) + abs(by[1]))[1:]:
        sentence = f"the reference is shifted by x={x:+} y={y:+}"
        yield Mistake("shifted", sentence, partial(_shifted, x, y))


def _overflows(of_edges: bool, dtype: np.dtype) -> Iterator[Mistake]:
    types = [np.iinfo(name) for name in ("uint16", "int16", "uint8", "int8")]
    types.sort(key=lambda each: each.dtype != dtype)  # the reference's own is the likeliest
    limits = [(each.min, each.max) for each in types]
    clips = {
        f"was clipped to {low}..{high}": partial(np.clip, min=low, max=high)
        for low, high in [*limits, *((-high, high) for high in (65535, 16383, 4095, 1023, 255))]
    }
    wraps = {f"wrapped around in {each.dtype}": partial(_wrapped, each) for each in types}
    for cause, steps in (("saturated", clips), ("wrapped", wraps)):
        for how, step in steps.items():
            yield Mistake(cause, f"the reference {how}", partial(_at_the_end, step))
        for (how, step), again in product(steps.items(), (False, True)) if of_edges else ():
            sentence = f"in the reference, each of gx and gy {how}"
            yield Mistake(cause, sentence, partial(_in_components, step, again))
    for each in [*types, np.iinfo("int32"), np.iinfo("uint32")] if of_edges else ():
        sentence = f"in the reference, gx^2 + gy^2 wrapped around in {each.dtype}"
        yield Mistake("wrapped", sentence, partial(_in_squares, partial(_wrapped, each)))


def _wrapped(limits: "np.iinfo[np.integer]", values: np.ndarray) -> np.ndarray:
    return (np.trunc(values) - limits.min) % 2.0**limits.bits + limits.min


def _at_the_end(step: Step, rows: Rows) -> np.ndarray:
    return step(rows.ours)


def _in_components(step: Step, again: bool, rows: Rows) -> np.ndarray:
    values = rows.finished(FORMULAS[rows.pass_.measure](*map(step, rows.gradient)))
    return step(values) if again else values


def _in_squares(step: Step, rows: Rows) -> np.ndarray:
    if rows.pass_.measure != "l2":
        return rows.ours
    return rows.finished(np.sqrt(step(FORMULAS["gx^2 + gy^2"](*rows.gradient))))


def _other(measure: str, rows: Rows) -> np.ndarray:
    return rows.finished(FORMULAS[measure](*rows.gradient))


def _bordered(mode: str, rows: Rows) -> np.ndarray:
    band, halo = rows.band, rows.pass_.halo
    # Counted from 1, so that padding with 0 marks what lies outside.
    down, across = (np.pad(np.arange(1, n + 1), halo, mode) for n in rows.samples.shape)  # type: ignore[call-overload]
    down = down[band.y : band.y + band.height + 2 * halo]
    block = np.ascontiguousarray(rows.samples[np.ix_(down - 1, across - 1)])
    block[down == 0] = block[:, across == 0] = 0
    return rows.fetch(band._replace(x=halo, y=halo), block)


def _replicated(rows: Rows) -> np.ndarray:
    """Mask the outermost pixels, where its Sobel filter may replicate the smoothed frame."""
    outermost = np.ma.getmaskarray(_shifted(0, 0, rows))
    return np.ma.masked_where(outermost, _bordered("edge", rows))


def _flipped(axes: tuple[int, ...], sign: int, rows: Rows) -> np.ndarray:
    band = rows.band
    top = len(rows.samples) - band.y - band.height if 0 in axes else band.y
    return sign * np.flip(rows.fetch(band._replace(y=top)), axes)


def _transposed(rows: Rows) -> np.ndarray:
    band = rows.band
    if rows.samples.shape[0] != rows.samples.shape[1]:
        return rows.ours
    return rows.fetch(Region(band.y, 0, band.height, band.width)).T


def _shifted(x: int, y: int, rows: Rows) -> np.ndarray:
    def moved(x: int, y: int) -> np.ndarray:
        return rows.around[FARTHEST_SHIFT - y :, FARTHEST_SHIFT - x :][:height, :width]

    height, width = rows.band.shape
    return np.ma.masked_where(np.ma.getmaskarray(moved(0, 0)), moved(x, y))
