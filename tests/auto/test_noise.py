"""`auto` smoothing and threshold, on frames whose outlines are known."""

import imagecodecs
import numpy as np
import pytest
from frames import PLAIN_MEASURES
from scenes import discs, glow, grain, printed_page, replaced
from scipy import ndimage

from sobelgl import auto, choose, sobel
from sobelgl.auto import SampledStack
from sobelgl.auto.filter import SIGMAS
from sobelgl.core.axes import Channels
from sobelgl.core.resources import SAMPLE
from sobelgl.core.samples import for_engine
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.options import Auto
from sobelgl.picture import Recipe

INSIDE = discs()
GLOW = glow(INSIDE)


def jpeg(frame):
    return imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(frame.astype(np.uint8), level=45))


NOISY = {
    "white": lambda rng, s: rng.normal(2 * s),
    "shot": lambda rng, s: 100 + rng.poisson(20 + 10 * s),
    "single photons": lambda rng, s: rng.poisson(0.01 + 3 * s),
    "photons on a dark ground": lambda rng, s: rng.poisson(0.1 + 10 * s),
    "quantised": lambda rng, s: 257 * rng.normal(9 + s, 0.3).round().astype(np.uint16),
    "clipped": lambda rng, s: rng.normal(3 * s - 1).clip(0),
    "grainy": lambda rng, s: 4 * s + grain(rng, s.shape, 0.9),
    "jpeg": lambda rng, s: jpeg(rng.normal(100 + 20 * s, 8)),
    "hot pixels": lambda rng, s: replaced(rng, rng.normal(3 * s), 3e-4, 40),
    "holes": lambda rng, s: replaced(rng, rng.normal(2 * s), 0.002, np.nan),
}


@pytest.fixture
def rng():
    return np.random.default_rng(13)


def held(frame):
    return Frame(for_engine(frame)[0])


def automatic(*frames, **given):
    which = Auto.THRESHOLD if "smooth" in given else Auto.FILTER
    stacks = [SampledStack(Channels(), f.shape, lambda *_, f=f: [held(f)]) for f in frames]
    return auto.choose({0: Recipe(Filter(**given))}, which, stacks)[0].filter


def mask(frame, settings):
    options = {name: getattr(settings, name) for name in ("measure", "smooth", "threshold")}
    return sobel(frame, view="mask", **options) > 0


def assert_outlines(found, inside=INSIDE):
    rim = inside ^ ndimage.binary_erosion(inside)
    assert (ndimage.distance_transform_edt(~rim)[found] <= 10).mean() > 0.95
    assert (ndimage.distance_transform_edt(~found)[rim] <= 1).mean() > 0.95


@pytest.mark.parametrize("kind", NOISY)
def test_outlines_come_out_of_noise(rng, kind):
    frame = NOISY[kind](rng, GLOW)
    settings = automatic(frame)
    assert_outlines(mask(frame, settings))
    assert auto.is_mostly_noise(held(frame))


@pytest.mark.parametrize("kind", NOISY)
def test_noise_alone_gives_a_nearly_empty_mask(rng, kind):
    frame = NOISY[kind](rng, 0 * GLOW)
    assert mask(frame, automatic(frame)).mean() < 0.005


@pytest.mark.parametrize("measure", PLAIN_MEASURES)
@pytest.mark.parametrize("sigma", [0, 1.5, 16])
def test_the_threshold_lies_just_over_the_noise_at_any_smoothing(rng, measure, sigma):
    frame = rng.normal(size=(400, 400))
    settings = automatic(frame, measure=measure, smooth=sigma)
    assert settings.smooth == sigma
    assert mask(frame, settings).mean() < 0.005
    assert mask(frame, settings._replace(threshold=settings.threshold / 8)).mean() > 0.05


def test_more_light_needs_less_smoothing(rng):
    sigmas = [automatic(rng.normal(contrast * GLOW)).smooth for contrast in (1.5, 4, 10, 40)]
    assert sigmas == sorted(set(sigmas), reverse=True)
    assert (sigmas[0], sigmas[-1]) == (SIGMAS[-1], 0)


def test_faint_points_are_not_smoothed_past_their_size(rng):
    points = ndimage.gaussian_filter(replaced(rng, np.zeros((400, 400)), 3e-4, 70), 1.2)
    assert 0 < automatic(rng.normal(points)).smooth <= 2


CLEAN = {
    "bright": lambda rng: rng.normal(2000 * GLOW, 5),
    "on black": lambda rng: rng.poisson(2000 * GLOW),
    "saturated": lambda rng: rng.normal(3000 * GLOW, 20).clip(None, 1000),
    "far tails": lambda rng: np.exp(-np.square(np.mgrid[-30:200, -30:400] / 14).sum(axis=0)),
    "binary": lambda rng: INSIDE,
    "print": lambda rng: rng.normal(printed_page(), 2),
    "smooth texture": lambda rng: (3000 * grain(rng, (256, 256), 3)).astype(np.int16),
    "sample": lambda rng: imagecodecs.imread(SAMPLE),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_frames_are_left_sharp(rng, kind):
    frame = CLEAN[kind](rng)
    settings = automatic(frame)
    assert (settings.smooth, auto.is_mostly_noise(held(frame))) == (0, False)
    assert 0.01 < mask(frame, settings).mean() < 0.6


def test_a_background_that_is_not_noise_stays_out_of_a_mask(rng):
    frame = 40 * GLOW + grain(rng, GLOW.shape, 3)
    assert_outlines(mask(frame, automatic(frame)))


@pytest.mark.parametrize("fill", [0, 65535, -3.4e38, 1e20, np.nan])
def test_padding_is_not_taken_for_an_outline_or_for_quiet(rng, fill):
    frame = rng.normal(1000 + 2 * GLOW).astype(np.float32)
    settings = automatic(np.pad(frame, 190, constant_values=fill))
    assert_outlines(mask(frame, settings))


def test_huge_padding_does_not_hide_data_whose_darkest_value_is_frequent(rng):
    frame = rng.poisson(1 + 9 * GLOW).astype(np.float32)
    assert_outlines(mask(frame, automatic(np.pad(frame, 40, constant_values=1e20))))


def test_a_frame_that_was_turned_to_register_it(rng):
    frame, inside = (
        ndimage.rotate(np.pad(plane, 3), 20, order=1)
        for plane in (rng.normal(1000 + 2 * GLOW), INSIDE * 1.0)
    )
    clear_of_rim = ndimage.distance_transform_edt(frame > 990) > 17
    assert_outlines(mask(frame, automatic(frame)) & clear_of_rim, inside > 0.5)


def test_strong_hot_pixels_do_not_change_the_choice(rng):
    frame = rng.normal(3 * GLOW)
    wanted, got = automatic(frame), automatic(replaced(rng, frame, 1e-3, 5000))
    assert (got.smooth, got.threshold) == (wanted.smooth, pytest.approx(wanted.threshold, rel=0.1))


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("int16", 1, -30000),
        ("int64", 1, -(2**62)),
        ("uint64", 1, 2**63),
        ("float64", 1, 1e14),
        ("float32", 2.0**100, 0),
        ("float32", 2.0**-100, 0),
    ],
)
def test_type_gain_and_offset_do_not_matter(rng, dtype, gain, offset):
    frame = rng.poisson(20 + 15 * GLOW).astype(np.uint16)
    wanted = automatic(frame)
    got = choose(frame.astype(dtype) * gain + offset)
    assert got["smooth"] == wanted.smooth
    assert got["threshold"] == pytest.approx(wanted.threshold * gain, rel=0.01, abs=0)
    assert got["threshold"] == float(f"{got['threshold']:.3g}")


@pytest.mark.parametrize("contrast", [3, 300])
def test_one_small_object_is_found_in_a_large_frame(rng, contrast):
    frame, place = rng.standard_normal((3600, 3600), np.float32), np.s_[1000:1085, 2300:2385]
    frame[place] += contrast * GLOW[:85, :85]
    settings = automatic(frame)
    assert (settings.smooth == 0) == (contrast == 300)
    assert_outlines(mask(frame[place], settings), INSIDE[:85, :85])


def test_a_stack_with_empty_frames_of_other_sizes_gets_one_choice(rng):
    full = rng.normal(3 * GLOW)
    empty = [rng.normal(size=shape) for shape in [(256, 256)] * 6 + [(40, 300), (1, 1)]]
    assert_outlines(mask(full, automatic(*empty, full, np.zeros((99, 99)))))


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (3, 3), (17, 130), (200, 200)])
def test_frames_with_nothing_to_show(rng, shape):
    for value in (7.0, np.nan, np.inf):
        frame = np.full(shape, value)
        settings = automatic(frame)
        assert (settings.smooth, mask(frame, settings).any()) == (0, False)
        assert not auto.is_mostly_noise(held(frame))
    for scale in (1e-300, 1, 1e307):
        assert 0 < np.float32(automatic(scale * rng.normal(size=shape)).threshold) < np.inf
