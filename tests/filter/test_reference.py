"""The reference against SciPy, and against values worked out by hand."""

import numpy as np
import pytest
from frames import PLAIN_MEASURES, Case, defined, noise, regions
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sobelgl.filter import reference
from sobelgl.filter.gaussian import weights
from sobelgl.filter.passes import Region

SHAPES = st.tuples(st.integers(1, 30), st.integers(1, 30))


def by_scipy(frame, measure):
    gx, gy = (ndimage.sobel(frame.astype(np.float64), axis, mode="nearest") for axis in (1, 0))
    values = {"l1": abs(gx) + abs(gy), "l2": np.sqrt(gx**2 + gy**2), "x": gx, "y": gy}
    return values[measure].astype(np.float32)


@given(
    SHAPES, st.sampled_from(["int16", "uint16"]), st.sampled_from(PLAIN_MEASURES), st.floats(0, 2)
)
def test_equals_scipy(shape, dtype, measure, strength):
    frame = noise(shape, dtype)
    wanted = by_scipy(frame, measure) * np.float32(strength)
    np.testing.assert_array_equal(defined(frame, Case(strength, measure)), wanted)
    narrow = defined(frame, Case(strength, measure, dtype="uint16"))
    np.testing.assert_array_equal(narrow, np.floor(np.minimum(abs(wanted), 65535)))


@given(SHAPES, st.booleans(), st.data())
def test_regions_are_blocks_of_the_whole(shape, pooled, data):
    frame, region = noise(shape), data.draw(regions(shape, pooled))
    edges = defined(frame, Case(), region)
    image = defined(frame, Case(view="image"), region)
    whole, size = by_scipy(frame, "l1"), region.step
    for row, column in np.ndindex(region.shape):
        y, x = region.y + row * size, region.x + column * size
        assert edges[row, column] == whole[y : y + size, x : x + size].max()
        assert image[row, column] == np.float32(frame[y : y + size, x : x + size].mean())


@pytest.mark.parametrize("measure", PLAIN_MEASURES)
def test_a_missing_sample_spoils_its_whole_neighbourhood(measure):
    frame = np.ones((5, 5), np.float32)
    frame[2, 2] = np.nan
    wanted = np.pad(np.full((3, 3), np.nan), 1)
    np.testing.assert_array_equal(defined(frame, Case(measure=measure)), wanted)
    assert not defined(frame, Case(measure=measure, dtype="uint16")).any()


def test_pooling_skips_missing_samples():
    frame = np.array([[1, np.nan, np.nan, np.nan], [3, 5, np.nan, np.nan]], np.float32)
    pooled = defined(frame, Case(view="image"), Region.whole(frame.shape, 2))
    np.testing.assert_array_equal(pooled, [[3, np.nan]])


def test_strength_multiplies_in_float32():
    # 90 * 0.7 is 62.99999999999999 in float64.
    chosen = Case(0.7, view="image", dtype="uint16")
    assert defined(np.array([[90]], np.uint16), chosen).item() == 63


@pytest.mark.parametrize("sigma", [0.1, 0.13, 0.6, 2, 7.5, 16])
@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (70, 91)])
def test_smoothing_equals_scipy(shape, sigma):
    frame = noise(shape) >> 4
    wanted = by_scipy(ndimage.gaussian_filter(frame.astype(float), sigma), "x")
    got = defined(frame, Case(measure="x", smooth=sigma))
    np.testing.assert_allclose(got, wanted, rtol=0, atol=0.01)


@given(st.floats(0.125, 16), st.sampled_from(["float32", "float64"]))
def test_the_weights_sum_to_exactly_one(sigma, dtype):
    taps = np.array(weights(sigma, dtype), dtype)
    assert reference._weighted_down(np.ones((2 * len(taps) - 1, 1), dtype), taps).item() == 1


def test_a_fused_sum_is_rounded_once():
    # The product is just under half a unit of the sum, and float64 would round that to a tie.
    a, b, c = np.float32([[1 + 2**-23], [2**-24 - 2**-47], [1 + 2**-23]])
    assert reference._fused(a, b, c) == c
    assert (a.astype(float) * b + c).astype("f4") != c


def test_smoothing_leaves_out_holes_which_neither_grow_nor_ring():
    frame = (noise((40, 50)) >> 4).astype("f4")
    frame[10:20, :9] = frame[30, 30] = np.nan
    holes = np.isnan(frame)
    sums, kept = (
        ndimage.gaussian_filter(np.where(holes, 0, plane).astype(float), 3) for plane in (frame, 1)
    )
    wanted = by_scipy(sums / kept, "l1")
    wanted[ndimage.binary_dilation(holes, np.ones((3, 3)))] = np.nan
    np.testing.assert_allclose(defined(frame, Case(smooth=3)), wanted, 0, 0.01)


@pytest.mark.parametrize(
    ("dtype", "level", "fill"),
    [
        ("int32", 0, -(2**31)),
        ("uint32", 4 * 10**9, 0),
        ("int64", 2**62, -(2**63)),
        ("uint64", 2**64 - 5000, 0),
        ("float64", 1e12, -9999),
        ("float64", 0, 1e20),
    ],
)
def test_neither_a_level_nor_a_fill_rounds_edges_away(dtype, level, fill):
    data, frame = noise((10, 12)) >> 4, np.full((50, 50), fill, dtype)
    frame[20:30, 20:32] = data.astype(dtype) + np.array(level, dtype)
    got = defined(frame, Case(measure="x"))
    np.testing.assert_array_equal(got[21:29, 21:31], by_scipy(data, "x")[1:-1, 1:-1])
    assert got[25, 19] == pytest.approx(4 * (level + 2000 - fill), rel=1e-5)


def test_threshold_is_before_strength_and_the_mask_includes_it():
    frame = np.array([[9, 9, 4, 4, 0, 0, np.nan]], "f4")
    chosen = Case(0.5, "x", threshold=20)
    np.testing.assert_array_equal(defined(frame, chosen), [[0, -10, -10, 0, 0, np.nan, np.nan]])
    mask = defined(frame, chosen._replace(view="mask", dtype="uint8"))
    assert mask.tolist() == [[0, 255, 255, 0, 0, 0, 0]]


def test_pooled_gradients_keep_their_sign():
    frame = np.array([[9, 9, 0, 1, 1, 1, 5, 1, 1]], "i2")
    pooled = defined(frame, Case(measure="x"), Region.whole(frame.shape, 4))
    assert pooled.tolist() == [[-36, 16, 0]]
