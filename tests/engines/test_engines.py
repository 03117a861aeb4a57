"""Every engine and kernel gives the reference's bits."""

from itertools import cycle, product

import needs
import numpy as np
import pytest
from frames import (
    PLAIN_MEASURES,
    Case,
    assert_same_bits,
    defined,
    fetched,
    noise,
    regions,
    step,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from sobelgl.core.samples import WIDE_TYPES
from sobelgl.engines import open_engine
from sobelgl.engines.frame import Frame
from sobelgl.filter.passes import KERNELS, RESULT_TYPES, Region

VALUES = *PLAIN_MEASURES, "image"
# Widths around the sizes of the kernels' vectors, warps and tiles.
WIDTHS = st.integers(1, 20) | st.sampled_from([119, 120, 128, 129, 239, 240, 241, 248, 480, 777])


def kernels(engine):
    return KERNELS if engine.name == "cuda" else KERNELS[:1]


def assert_matches(engine, frame, chosen, region, names=("tuned",)):
    wanted = defined(frame, chosen, region)
    for kernel in names:
        assert_same_bits(fetched(engine, frame, chosen._replace(kernel=kernel), region), wanted)
        passes = chosen._replace(kernel=kernel).passes
        assert_same_bits(engine.load(Frame(frame)).fetch(passes, region), wanted)


@pytest.mark.parametrize("pooled", [False, True], ids=["whole", "pooled"])
@pytest.mark.parametrize(
    ("value", "source", "result"),
    [
        *product(VALUES, ["int16", "uint16", "float32"], RESULT_TYPES),
        *product(["l1", "image"], WIDE_TYPES, ["float32"]),
        *zip(VALUES, WIDE_TYPES, cycle(["uint16"])),
        ("l2", "float64", "float32"),
    ],
)
@settings(max_examples=30)
@given(data=st.data())
def test_matches_the_reference(engine, value, source, result, pooled, data):
    shape = data.draw(st.integers(1, 40)), data.draw(WIDTHS)
    frame = noise(shape, source, data.draw(st.integers(0, 99)))
    if frame.dtype.kind != "f" and data.draw(st.booleans()):
        frame = frame.flat[0] // 2 + frame % 1024  # small edges on a large level
    region = data.draw(regions(shape, pooled))
    # Full-range noise saturates at strength 1, which would test only the clamp.
    chosen = Case(data.draw(st.sampled_from([0.1, 1 / 3, 1.0, 0.0, 1e30])), dtype=result)
    if value == "image":
        black = data.draw(st.sampled_from([0.0, -700.3, float(np.nan_to_num(frame.flat[0])) / 2]))
        chosen = chosen._replace(view="image", black=black)
    else:
        chosen = chosen._replace(measure=value)
    assert_matches(engine, frame, chosen, region, kernels(engine))


@pytest.mark.parametrize("pooled", [False, True], ids=["whole", "pooled"])
@pytest.mark.parametrize(
    ("source", "measure", "sigma", "view", "result"),
    [
        ("uint16", "l1", 0, "edges", "uint16"),
        ("float32", "x", 0, "edges", "float32"),
        ("int16", "l1", 0, "mask", "uint8"),
        ("float32", "y", 0, "mask", "uint8"),
        ("uint16", "l2", 0, "mask", "uint16"),
        ("uint16", "l1", 0.13, "edges", "float32"),
        ("uint16", "l1", 2, "edges", "uint16"),
        ("int16", "l2", 0.7, "edges", "float32"),
        ("int16", "x", 16, "edges", "float32"),
        ("uint16", "l1", 1.4, "mask", "uint8"),
        ("float32", "l1", 1, "edges", "float32"),
        ("float32", "y", 2.8, "edges", "float32"),
        ("float32", "l2", 7.5, "edges", "uint16"),
        ("float64", "x", 1.4, "edges", "float32"),
        ("int32", "l1", 2, "edges", "float32"),
        ("uint64", "l1", 0.5, "edges", "float32"),
    ],
)
@settings(max_examples=12)
@given(data=st.data())
def test_smoothing_and_threshold(engine, source, measure, sigma, view, result, pooled, data):
    shape = data.draw(st.sampled_from([1, 2, 7, 31, 32, 33, 65, 117])), data.draw(WIDTHS)
    frame = noise(shape, source, data.draw(st.integers(0, 99)))
    if frame.dtype.kind == "f" and data.draw(st.booleans()):
        frame[abs(frame) > 1e9] = np.nan  # or smoothing would spread infinity everywhere
    chosen = Case(0.1, measure, dtype=result, smooth=sigma)
    # One of the values themselves, so that some lie exactly on it.
    values = abs(defined(frame, Case(1, measure, smooth=sigma)))
    middle = float(np.quantile([0, *values[np.isfinite(values)]], 0.5, method="higher"))
    chosen = chosen._replace(view=view, threshold=data.draw(st.sampled_from([middle, 0.0])))
    region = data.draw(regions(shape, pooled))
    assert_matches(engine, frame, chosen, region, ["tuned"] if sigma else kernels(engine))


@pytest.mark.parametrize("width", [2048, 2051])
@pytest.mark.parametrize("source", ["uint16", "float32"])
def test_l2_of_enough_pixels_to_meet_roots_that_are_hard_to_round(engine, source, width):
    frame = noise((2000, width), source, seed=1)
    assert_matches(engine, frame, Case(measure="l2"), Region.whole(frame.shape))


def test_read_gives_the_samples_themselves(engine):
    frame = noise((9, 40), "int64")
    read = engine.load(Frame(frame)).read(Region(3, 2, 30, 5))
    assert_same_bits(read.copy(), frame[2:7, 3:33].copy())


@pytest.mark.parametrize("shape", [(1, 1), (3, 140001), (2, 1100001), (70001, 5), (1601, 1531)])
@pytest.mark.parametrize("size", [1, 7])
def test_sizes_past_16_bit_coordinates_and_texture_limits(engine, shape, size):
    frame, region = noise(shape, "int16"), Region.whole(shape, size)
    chosen = Case(0.1, dtype="uint16")
    assert_matches(engine, frame, chosen, region, kernels(engine))
    assert_matches(engine, frame, chosen._replace(smooth=0.7), region)


@pytest.mark.parametrize(
    ("frame", "measure", "exact", "narrow"),
    [
        (step(0, 16384, "uint16"), "l1", 65536, 65535),
        (step(1000, 0, "uint16"), "l1", 4000, 4000),
        (step(1000, 0, "uint16"), "x", -4000, 4000),
        (step(0, 10000, "int16"), "l1", 40000, 40000),
        (step(-32768, 32767, "int16"), "l1", 262140, 65535),
        (step(-1, 1, "int16"), "l1", 8, 8),
        (step(0, 64, "int16"), "l2", 256, 256),
        (step(1000, 1000, "uint16"), "l1", 0, 0),
    ],
)
def test_steps_that_other_filters_get_wrong(engine, frame, measure, exact, narrow):
    turned = np.ascontiguousarray(frame.T), {"x": "y"}.get(measure, measure)
    for kernel in kernels(engine):
        for dtype, value in (("float32", exact), ("uint16", narrow)):
            chosen = Case(1.0, measure, dtype=dtype, kernel=kernel)
            wanted = [[0, value, value, 0]] * 3
            assert fetched(engine, frame, chosen, Region.whole(frame.shape)).tolist() == wanted
            chosen = chosen._replace(measure=turned[1])
            assert fetched(engine, turned[0], chosen, Region.whole((4, 3))).T.tolist() == wanted


@needs.gpu
@pytest.mark.parametrize(("kernel", "sigma"), [*product(KERNELS, [0]), ("tuned", 1)])
def test_kernels_write_their_region_and_nothing_else(kernel, sigma):
    import cupy

    from sobelgl.arrays.gpu import on_gpu

    engine = open_engine("cuda")
    frame, chosen = (
        noise((21, 501), "int16"),
        Case(0.1, dtype="uint16", kernel=kernel, smooth=sigma),
    )
    for left in range(9):
        canvas = cupy.full((25, 523), 7, "uint16")
        cupy.cuda.Device().synchronize()
        place = np.s_[2:23, left : left + 501]
        held, out = engine.load(Frame(frame)).samples, on_gpu(canvas[place]).view
        engine.filter(held, *chosen.passes, Region.whole(frame.shape), out, engine.stream)
        cupy.cuda.Device().synchronize()
        wanted = np.full(canvas.shape, 7, "uint16")
        wanted[place] = defined(frame, chosen)
        assert_same_bits(canvas.get(), wanted)
    engine.close()
