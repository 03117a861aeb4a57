"""Frames to test with, the reference's results, and a comparison that goes by bits."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage

from sobelgl.engines.frame import REFERENCE, Frame
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import CUBIC, Pass, Region

PLAIN_MEASURES = [name for name, m in MEASURES.items() if not (m.ridges_of or m.needs_volume)]
ODDITIES = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-42, -0.0], np.float32)


class Case(NamedTuple):
    """A filter and the form of its result, in one record that a test can vary."""

    strength: float = 1.0
    measure: str = "l1"
    view: str = "edges"
    dtype: str = "float32"
    kernel: str = "tuned"
    black: float = 0.0
    smooth: float = 0.0
    threshold: float = 0.0
    low: float = 0.0
    spacing: tuple | None = None

    @property
    def passes(self):
        if self.view == "image":
            image = Pass("image", self.dtype, strength=self.strength, black=self.black)
            return (image._replace(kernel=self.kernel),)
        chosen = Filter(**{name: getattr(self, name) for name in Filter._fields})
        return chosen.passes(self.dtype, self.strength, self.view == "mask")


def slice_of(volume, z):
    return Frame(volume[z], slab=list(volume), centre=z)


def fetched(engine, frame, case, region=None):
    """A region of samples or of a `Frame`, as `-o` gets it: without loading the whole."""
    frame = frame if isinstance(frame, Frame) else Frame(frame)
    return frame.on(engine).fetch_band(case.passes, region or Region.whole(frame.shape))


def defined(frame, case, region=None):
    """The reference's result."""
    return fetched(REFERENCE, frame, case, region)


def noise(shape, dtype="uint16", seed=0):
    """Samples over a type's whole range; floats of every size, with a few oddities."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    frame = (rng.normal(size=shape) * 10.0 ** rng.integers(-2, 5, shape)).astype(np.float32)
    odd = rng.random(shape) < rng.choice([0, 0.02, 0.3])
    frame[odd] = rng.choice(ODDITIES, odd.sum())
    return frame if dtype != "float64" else frame + rng.normal(size=shape) * 1e-9


def step(low, high, dtype):
    return np.array([[low, low, high, high]] * 3, dtype)


@st.composite
def regions(draw, shape, pooled):
    size = draw(st.sampled_from([2, 3, 4, 5, 8, 11, 16, 33, 300])) if pooled else 1
    if draw(st.booleans()):
        return Region.whole(shape, size)
    spans = []
    for length in shape:
        blocks = -(-length // size)
        first = draw(st.integers(0, blocks - 1))
        last = draw(st.integers(first + 1, blocks))
        spans.append((first * size, min(last * size, length) - first * size))
    (y, height), (x, width) = spans
    return Region(x, y, width, height, size)


def assert_same_bits(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(bits), wanted.view(bits))


def edges(frames, strength=1.0, measure="l1", dtype="float32", **others):
    """The reference's result for a frame or a stack."""
    flat = frames.reshape(-1, *frames.shape[-2:])
    chosen = Case(strength, measure, dtype=dtype, **others)
    return np.stack([defined(frame, chosen) for frame in flat]).reshape(frames.shape)


def auto_strength(frames, measure="l1"):
    values = abs(edges(frames, measure=measure)).astype(np.float64)
    return 65535 / np.percentile(values[np.isfinite(values) & (values > 0)], 99.5)


def volume_edges(volume, measure="l1", spacing=CUBIC, smooth=0.0):
    """The reference's result for a whole volume."""
    chosen = Case(measure=measure, smooth=smooth, spacing=spacing)
    return np.stack([defined(slice_of(volume, z), chosen) for z in range(len(volume))])


def scipy_volume(volume, measure="l1", spacing=CUBIC, smooth=0.0):
    scales = spacing[2] / np.array(spacing)
    smoothed = ndimage.gaussian_filter(np.asarray(volume, float), smooth * scales)
    z, y, x = (ndimage.sobel(smoothed, axis) * scales[axis] for axis in range(3))
    both = {"l1": abs(x) + abs(y) + abs(z), "l2": np.sqrt(x * x + y * y + z * z)}
    return {"x": x, "y": y, "z": z, **both}[measure]
