"""Outlines with no options, on frames whose outlines are known."""

import imagecodecs
import numpy as np
import pytest
from scenes import discs, glow, grain, printed_page, replaced
from scipy import ndimage

from sobelgl import choose, sobel
from sobelgl.core.resources import SAMPLE


@pytest.fixture
def rng():
    return np.random.default_rng(29)


def agreement(frame, inside, within):
    """The lesser of the share of rims that is found, and of lines that is on a rim."""
    lines, rim = sobel(frame, measure="canny") > 0, inside ^ ndimage.binary_erosion(inside)
    pairs = (lines, rim), (rim, lines)
    return min((ndimage.distance_transform_edt(~a)[b] <= within).mean() for a, b in pairs)


@pytest.mark.parametrize("size", [400, 1400])
def test_texture_inside_large_objects_is_smoothed_away(rng, size):
    y, x = np.mgrid[:size, :size] % 200 - 100
    inside = np.hypot(y, x) < 60
    light = ndimage.gaussian_filter(inside * 1.0, 2.5) * (800 + 160 * grain(rng, y.shape, 2))
    frame = rng.poisson(50 + light.clip(0))
    assert agreement(frame, inside, 4) > 0.9
    assert choose(frame, measure="canny")["smooth"] > 2


def test_small_sharp_objects_keep_their_corners(rng):
    inside = np.pad((np.mgrid[:288, :288] % 24 > 11).all(axis=0), (0, 12))
    assert (
        agreement(rng.normal(900 * ndimage.gaussian_filter(inside * 1.0, 0.7), 9), inside, 1.5)
        > 0.9
    )


def test_fine_detail_gets_little_smoothing(rng):
    assert choose(rng.normal(printed_page(), 2), measure="canny")["smooth"] == 1
    assert choose(np.tile(imagecodecs.imread(SAMPLE), (3, 3)), measure="canny")["smooth"] == 2


def test_a_small_frame_is_not_smoothed_past_its_size(rng):
    blurred = ndimage.gaussian_filter(discs(512, 128) * 1.0, 9)
    sigmas = [choose(frame, measure="canny")["smooth"] for frame in (blurred, blurred[:128, :128])]
    assert sigmas == [8, 4]


def test_one_object_on_a_smooth_texture_is_outlined_alone(rng):
    inside = np.hypot(*np.ogrid[-200:200, -300:300]) < 50
    assert (
        agreement(
            30 * ndimage.gaussian_filter(inside * 1.0, 3) + grain(rng, inside.shape, 5), inside, 3
        )
        > 0.9
    )


@pytest.mark.parametrize("size", [300, 1300])
def test_uneven_light_alone_has_none(rng, size):
    ramp = np.linspace(0, 0.03 * size, size)
    assert sobel(rng.normal(ramp + ramp[:, None]), measure="canny").mean() < 0.01


@pytest.mark.parametrize("flaw", ["hot pixels", "a dead column", "padding", "holes"])
def test_flaws_do_not_change_the_choice(rng, flaw):
    frame = rng.normal(1000 + 40 * glow(discs(512)), 10)
    flawed = {
        "hot pixels": frame
        + replaced(rng, 0 * frame, 1e-3, 1) * 10 ** rng.uniform(2, 5, frame.shape),
        "a dead column": frame * (np.arange(512) != 99),
        "padding": np.pad(frame, 60),
        "holes": replaced(rng, frame, 0.01, np.nan),
    }[flaw]
    wanted, got = (choose(each, measure="canny") for each in (frame, flawed))
    assert got["smooth"] == wanted["smooth"]
    assert got["threshold"] == pytest.approx(wanted["threshold"], rel=0.1)


@pytest.mark.parametrize("noise", [0, 1e-4])
@pytest.mark.parametrize(("count", "radius"), [(1, 4), (3, 4), (25, 4), (1, 20), (8, 20)])
@pytest.mark.parametrize("size", [250, 1000, 1500])
def test_a_few_clean_objects_are_measured_as_many_would_be(rng, size, count, radius, noise):
    inside = np.zeros((size, size), np.float32)
    for y, x in rng.integers(0, size - 60, (count, 2)):
        inside[y : y + 60, x : x + 60][np.hypot(*np.ogrid[-30:30, -30:30]) < radius] = 0.02
    frame = ndimage.gaussian_filter(inside, 1) + noise * rng.standard_normal(inside.shape)
    chosen, peak = choose(frame), sobel(frame).max()
    assert chosen["smooth"] == 0
    assert peak / 10 < chosen["threshold"] < peak / 2
    assert choose(frame, measure="canny")["smooth"] <= 2


@pytest.mark.parametrize("shape", [(3000, 5000), (40, 700, 700), (9000, 8000)])
def test_one_small_object_is_found_anywhere(rng, shape):
    frames = rng.integers(100, 110, shape, np.uint16)
    frames.reshape(-1, *shape[-2:])[-1, 600:685, 600:685] += np.uint16(900 * glow(discs(85)))
    chosen = choose(frames, measure="canny")
    assert chosen["smooth"] == 2
    assert 300 < chosen["threshold"][1] < 1000
