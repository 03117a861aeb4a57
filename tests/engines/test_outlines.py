"""Outlines: the reference is scikit-image's Canny, and every engine gives its bits."""

import numpy as np
import pytest
from frames import Case, assert_same_bits, defined, fetched, noise, regions
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import grain, spiral
from scipy import ndimage
from skimage import feature

from sobelgl.engines.cpu import outlines as linking
from sobelgl.engines.frame import Frame, Output
from sobelgl.filter.passes import Region


def outlines(smooth, low, high):
    return Case(measure="canny", dtype="uint8", smooth=smooth, low=low, threshold=high)


def traced(engine, frame, chosen):
    got = fetched(engine, frame, chosen, Region.whole(frame.shape))
    assert_same_bits(got, defined(frame, chosen))
    return got > 0


@pytest.mark.parametrize(
    ("sigma", "low", "high"), [(0, 2000, 6000), (1.4, 900, 3000), (3, 0, 1500)]
)
def test_the_reference_is_scikit_images(sigma, low, high):
    frame = np.uint16(30000 + 2000 * grain(np.random.default_rng(0), (200, 301), 2))
    wanted = feature.canny(frame * 1.0, sigma, low, high, mode="reflect")
    ours = defined(frame, outlines(sigma, low, high)) > 0
    assert wanted.sum() > feature.canny(frame * 1.0, sigma, high, high, mode="reflect").sum() > 99
    assert (ours != wanted).sum() < 0.002 * wanted.sum()


@pytest.mark.parametrize(
    ("source", "sigma"),
    [("uint16", 0), ("int16", 2), ("float32", 0), ("float32", 0.7), ("float64", 1), ("int64", 0)],
)
@settings(max_examples=15)
@given(data=st.data())
def test_matches_the_reference(engine, source, sigma, data):
    shape = tuple(data.draw(st.sampled_from([1, 2, 3, 4, 18, 33, 65, 127, 255])) for _ in "yx")
    frame = noise(shape, source, data.draw(st.integers(0, 99)))
    if data.draw(st.booleans()):
        with np.errstate(invalid="ignore"):
            frame = frame % 3 // 1  # full of ties
    # Two of the values themselves, so that some lie exactly on them.
    sizes = defined(frame, Case(measure="l2", smooth=sigma))
    shares = data.draw(st.sampled_from([(0, 0), (0, 0.99), (0.4, 0.9), (0.7, 0.7)]))
    low, high = np.quantile([0, *sizes[np.isfinite(sizes)]], shares, method="higher").tolist()
    chosen, held = outlines(sigma, low, high), engine.load(Frame(frame))
    for dtype in ("uint8", "uint16", "float32"):
        region, each = (
            data.draw(regions(shape, data.draw(st.booleans()))),
            chosen._replace(dtype=dtype),
        )
        assert_same_bits(held.fetch(each.passes, region), defined(frame, each, region))
    traced(engine, frame, chosen._replace(threshold=2 * high))


def test_regions_are_copied_from_one_pass_over_the_frame(engine, monkeypatch):
    frames, seen = [engine.load(Frame(noise((40, 50), seed=1)))], []
    kind, chosen = type(frames[0]), outlines(1, 9e3, 3e4)
    filtered = kind.filtered
    monkeypatch.setattr(kind, "filtered", lambda *given: seen.append(1) or filtered(*given))
    for dtype, region in ("uint8", Region(0, 0, 9, 9)), ("uint16", Region(8, 4, 40, 30, 2)):
        frames[0].fetch(chosen._replace(dtype=dtype).passes, region)
    assert len(seen) == 1
    # Another threshold, or another frame, is not taken from the cache.
    for seed, threshold in (1, 4e4), (2, 4e4):
        samples, each = noise((40, 50), seed=seed), chosen._replace(threshold=threshold)
        frames[0] = frames[0] if seed == 1 else engine.load(Frame(samples))
        assert_same_bits(frames[0].fetch(each.passes, region), defined(samples, each, region))


def test_a_pass_that_needs_the_whole_frame_refuses_less():
    whole_frame_pass, _ = outlines(0, 1, 2).passes
    with pytest.raises(ValueError, match="whole frame"):
        Frame(noise((9, 9))).render((whole_frame_pass,), Region(0, 0, 3, 3), Output(0, 9))


@pytest.mark.parametrize("sigma", [0, 2])
def test_an_ideal_step_is_one_pixel_wide(engine, sigma):
    frame = np.repeat(np.uint16([[0, 1000]]), 20, axis=1).repeat(30, axis=0)
    for each in (frame, 1000 - frame):
        widths = [0, *[1] * 28, 0]
        assert traced(engine, each, outlines(sigma, 50, 100)).sum(axis=1).tolist() == widths
        assert (
            traced(engine, each.T.copy(), outlines(sigma, 50, 100)).sum(axis=0).tolist() == widths
        )


def test_a_ramp_has_no_ridge(engine):
    ramp = np.add.outer(7 * np.arange(40), 3 * np.arange(50)).astype("uint16")
    assert not traced(engine, ramp, outlines(0, 1, 1))[2:-2, 2:-2].any()


def test_a_line_stops_beside_a_hole_which_has_no_outline(engine):
    frame = np.repeat(np.float32([[0, 1000]]), 20, axis=1).repeat(30, axis=0)
    frame[10:15, 5:30] = np.nan
    rows, columns = np.nonzero(traced(engine, frame, outlines(0, 50, 100)))
    assert (rows.tolist(), set(columns)) == ([*range(1, 9), *range(16, 29)], {19})


def test_one_strong_spot_keeps_a_line_that_crosses_every_tile_and_band(engine):
    frame = spiral(1100)
    kept = traced(engine, frame, outlines(1, 50, 1000))
    assert kept[20:80, 500:600].sum() > 500
    assert not traced(engine, frame, outlines(1, 50, 5000)).any()


def test_noise_in_which_most_ridges_are_weak(engine):
    frame = noise((700, 1531))
    assert 0.01 < traced(engine, frame, outlines(0.7, 0, 140000)).mean() < 0.5


@pytest.mark.parametrize("width", [3, 31, 64, 200])
@pytest.mark.parametrize("share", [0.3, 0.45, 1])
def test_the_cpu_links_any_shapes_across_many_bands(monkeypatch, width, share):
    monkeypatch.setattr(linking, "BAND_PIXELS", 1)
    chance = np.pad(np.random.default_rng(width).random((900, width - 2)), 1, constant_values=2)
    marks = np.uint8(chance < share)
    lines, _ = ndimage.label(marks, np.ones((3, 3)))
    marks[strong := chance <= np.sort(chance, None)[5]] = 255
    linking.link(marks.ctypes.data, marks.size, width)
    assert_same_bits(marks, np.isin(lines, lines[strong]) * np.uint8(255))
