"""`--reference` on other people's results: the right ones match, and the wrong ones say why."""

import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from frames import edges, noise
from scipy import ndimage

FRAME = noise((40, 50))  # the whole range, where 16 bits overflow
QUIET = FRAME >> 4
PHOTO = (FRAME >> 8).astype(np.uint8)


def gradient(frame, mode="nearest", output=float):
    return [ndimage.sobel(frame, axis, output, mode) for axis in (1, 0)]


def l1(frame, mode=None, sigma=0):
    smoothed = ndimage.gaussian_filter(1.0 * frame, sigma, mode=mode or "reflect")
    return sum(map(abs, gradient(smoothed, mode or "nearest")))


@pytest.fixture
def verdict(command, monkeypatch):
    for module in ("checker", "causes", "pairing"):
        monkeypatch.setattr(f"sobelgl.check.{module}.COMPARED_PIXELS", 700)  # several bands

    def run(frame, theirs, options=""):
        np.save("in.npy", frame)
        np.save("theirs.npy", theirs)
        given = "in.npy", "--reference", "theirs.npy", "--backend", "cpu", *options.split()
        status, stdout, _ = command(*given, "--json")
        run.report = json.loads(stdout)
        assert status == (not run.report["match"])
        run.sentence = lambda: command(*given)[1].splitlines()[-1]
        return "match" if run.report["match"] else run.report["cause"]

    return run


@pytest.mark.parametrize(
    ("frame", "theirs", "options"),
    [
        (QUIET, gradient(QUIET)[0].astype("i2"), "--measure x"),
        (FRAME, gradient(FRAME)[1].astype("i4"), "--measure y"),
        (QUIET, (gradient(QUIET)[0] / 4).astype("i2"), "--measure x --strength 0.25"),
        (QUIET, abs(gradient(QUIET)[0]).astype("u2"), "--measure x"),
        (FRAME, l1(FRAME).astype("u4"), ""),
        (PHOTO, l1(PHOTO).astype("f4"), ""),
        (PHOTO, l1(PHOTO).astype("u2"), ""),
        (PHOTO, (257 * l1(PHOTO)).astype("f4"), ""),
        (PHOTO, (257 * l1(PHOTO)).clip(0, 65535).astype("u2"), ""),
        (PHOTO, gradient(PHOTO)[0].astype("i2"), "--measure x"),
        (PHOTO, np.hypot(*gradient(PHOTO)).astype("f4"), "--measure l2"),
        (PHOTO, np.hypot(*gradient(PHOTO)).clip(0, 255).astype("u1"), "--measure l2"),
        (PHOTO, edges(PHOTO.astype("u2"), 0.7).clip(0, 255).astype("u1"), "--strength 0.7"),
        (PHOTO.view("i1"), l1(PHOTO.view("i1")).astype("i2"), ""),
        (PHOTO.view("i1"), PHOTO.view("i1"), "--view image"),
        (QUIET, l1(QUIET) >= 9000, "--view mask --threshold 9000"),
        (np.stack([0 * PHOTO, PHOTO]), np.stack([0.0 * PHOTO, l1(PHOTO)]), ""),
    ],
)
def test_right_results_match(verdict, frame, theirs, options):
    assert verdict(frame, theirs, options) == "match"


def test_units_do_not_change_within_a_reference(verdict):
    assert verdict(np.stack([PHOTO, PHOTO]), np.stack([l1(PHOTO), 257 * l1(PHOTO)])) is None


def spoilt(values, at, by):
    values = values.copy()
    values[at] += by
    return values


NARROW = gradient(QUIET, output=None)  # SciPy keeps the type of its input
WRONG = [
    ("border", "mirrors", QUIET, l1(QUIET, "mirror"), ""),
    ("border", "be 0", QUIET, l1(QUIET, "constant").astype("u2"), ""),
    ("border", "repeat", PHOTO, l1(PHOTO, "wrap"), ""),
    ("border", "only the border", QUIET, np.pad(l1(QUIET)[1:-1, 1:-1], 1), ""),
    ("border", "mirrors", QUIET, l1(QUIET, "mirror", 2), "--smooth 2"),
    ("border", "replicates", QUIET, l1(QUIET, "nearest", 2), "--smooth 2"),
    ("scale", "divided by 8", FRAME, l1(FRAME) / 8, ""),
    ("scale", "divided by 8", FRAME, (l1(FRAME) // 8).astype("u2"), ""),
    ("scale", "times 9", QUIET, (l1(QUIET) * 9).clip(0, 65535).astype("u2"), ""),
    ("scale", "times -1", QUIET, -gradient(QUIET)[1].astype("i2"), "--measure y"),
    ("scale", "divided by 4", PHOTO, l1(PHOTO) / 4, ""),
    ("scale", "by 255", QUIET, np.uint8(l1(QUIET) >= 9000), "--view mask --threshold 9000"),
    ("scale", "8-bit", QUIET >> 8, l1(QUIET >> 8).astype("u1"), ""),
    ("wrapped", "uint16", FRAME, l1(FRAME).astype("i8").astype("u2"), ""),
    ("wrapped", "uint16", QUIET, ndimage.sobel(QUIET, 1), "--measure x"),
    ("wrapped", "each of", QUIET, sum(map(abs, NARROW)), ""),
    ("wrapped", "each of", QUIET, np.hypot(*NARROW), "--measure l2"),
    ("wrapped", "int16", FRAME.view("i2"), ndimage.sobel(FRAME.view("i2"), 0), "--measure y"),
    ("wrapped", "uint8", PHOTO, ndimage.sobel(PHOTO, 1), "--measure x"),
    ("wrapped", "uint16", PHOTO, ndimage.sobel(PHOTO, 1, "u2"), "--measure x"),
    ("wrapped", "gx^2", QUIET, np.sqrt(sum(g * g for g in NARROW)), "--measure l2"),
    ("saturated", "65535", FRAME, l1(FRAME).clip(0, 65535), ""),
    ("saturated", "255", QUIET, l1(QUIET).clip(0, 255).astype("u1"), ""),
    ("saturated", "4095", QUIET, l1(QUIET).clip(0, 4095).astype("u2"), ""),
    ("flipped", "upside down", QUIET, l1(QUIET)[::-1], ""),
    ("flipped", "upside down", QUIET, gradient(QUIET[::-1])[1], "--measure y"),
    ("flipped", "left to right", PHOTO, l1(PHOTO)[:, ::-1], ""),
    ("flipped", "exchanged", QUIET[:, :40], l1(QUIET[:, :40]).T, ""),
    ("shifted", "x=+1 y=+0", QUIET, np.roll(l1(QUIET), 1, 1), ""),
    ("shifted", "x=-1 y=-1", QUIET, np.pad(l1(QUIET)[1:-1, 1:-1], (0, 2)).astype("u2"), ""),
    ("shifted", "x=+0 y=+5", QUIET, l1(np.roll(QUIET, 5, 0)), ""),
    ("measure", "--measure l2", QUIET, np.hypot(*gradient(QUIET)).round().astype("u2"), ""),
    ("measure", "--measure y", QUIET, gradient(QUIET)[1], "--measure x"),
    ("measure", "abs(gx)", QUIET, abs(gradient(QUIET)[0]), "--measure x"),
    ("rounding", "", QUIET, np.hypot(*gradient(QUIET)).round().astype("u2"), "--measure l2"),
    ("rounding", "", QUIET, np.hypot(*gradient(QUIET)), "--measure l2"),
    ("rounding", "", QUIET, np.hypot(*gradient(QUIET)).round(), "--measure l2"),
    ("rounding", "", PHOTO, (0.3 * l1(PHOTO)).round().clip(0, 255).astype("u1"), "--strength 0.3"),
    ("rounding", "", FRAME, l1(FRAME, sigma=3), "--smooth 3"),
]  # fmt: skip
NAMES = [f"{cause} {words}" for cause, words, *_ in WRONG]


@pytest.mark.parametrize(("cause", "words", "frame", "theirs", "options"), WRONG, ids=NAMES)
def test_one_mistake_is_named_and_two_are_not(verdict, cause, words, frame, theirs, options):
    assert verdict(frame, theirs, options) == cause
    assert words in verdict.sentence()
    # One stray pixel, in a later frame.
    other = theirs.copy()
    other[20, 20] = theirs.max() if theirs[20, 20] < theirs.max() / 2 else theirs.min()
    assert verdict(np.stack([frame, frame]), np.stack([theirs, other]), options) is None


@pytest.mark.parametrize(
    "theirs",
    [
        noise((40, 50), seed=5),
        noise((40, 50), seed=5) % 2,
        np.zeros((40, 50), "u2"),
        np.zeros((40, 50), "f4"),
        np.full((40, 50), 65535, "u2"),
        np.full((40, 50), np.nan),
        l1(QUIET) + 1,
        spoilt(l1(QUIET).astype("u2"), (9, 9), 1),
        spoilt(l1(QUIET).astype("i4"), (9, 9), -1),
        spoilt(l1(QUIET), (0, 9), 500),
        l1(QUIET, "mirror") / 8,
        l1(QUIET)[::-1] * 2,
    ],
)
def test_no_cause_is_invented(verdict, theirs):
    assert verdict(QUIET, theirs) is None


def test_a_stray_pixel_on_a_flat_frame_is_no_shift(verdict):
    assert verdict(0 * QUIET, spoilt(0.0 * QUIET, (1, 1), 7)) is None


def test_opencvs_mistakes(verdict):
    cv2 = pytest.importorskip("cv2")

    def sobel(frame, depth, dx=1, border=cv2.BORDER_REPLICATE):
        return cv2.Sobel(frame, depth, dx, 1 - dx, borderType=border)

    signed, x = FRAME.view("i2"), "--measure x"
    assert verdict(FRAME, sobel(FRAME, cv2.CV_32F), x) == "match"
    assert verdict(PHOTO, sobel(PHOTO, cv2.CV_16S), x) == "match"
    default = sobel(FRAME, cv2.CV_64F, border=cv2.BORDER_DEFAULT)
    assert verdict(FRAME, default, x) == "border"
    assert verdict(FRAME, default, f"{x} --ignore-border") == "match"
    assert verdict(QUIET, sobel(QUIET, -1), x) == "saturated"
    assert verdict(signed, sobel(signed, cv2.CV_16S), x) == "saturated"
    assert verdict(FRAME, cv2.add(sobel(FRAME, -1), sobel(FRAME, -1, 0))) == "saturated"
    bytes_ = [cv2.convertScaleAbs(sobel(QUIET >> 5, cv2.CV_32F, dx)) for dx in (1, 0)]
    assert verdict(QUIET >> 5, cv2.add(*bytes_)) == "saturated"
    bytes_ = [cv2.convertScaleAbs(sobel(PHOTO >> 2, cv2.CV_16S, dx)) for dx in (1, 0)]
    assert verdict(PHOTO >> 2, cv2.addWeighted(bytes_[0], 0.5, bytes_[1], 0.5, 0)) == "scale"
    both = [sobel(FRAME, cv2.CV_32F, dx) for dx in (1, 0)]
    assert verdict(FRAME, cv2.magnitude(*both)) == "measure"
    assert verdict(FRAME, sobel(FRAME / np.float32(65535), cv2.CV_32F), x) == "scale"
    assert verdict(QUIET, sobel(QUIET, -1, border=cv2.BORDER_DEFAULT), x) is None
    assert verdict(QUIET, sobel(QUIET, -1, border=4), f"{x} --ignore-border") == "saturated"


def test_scikit_images_mistakes(verdict):
    filters = pytest.importorskip("skimage.filters")
    flat = np.pad(FRAME, 5, constant_values=777)
    assert verdict(flat, filters.sobel(flat), "--measure l2") == "scale"
    assert "divided by 370722" in verdict.sentence()  # 65535 * 4 * sqrt(2)
    assert verdict(FRAME, filters.sobel_v(FRAME), "--measure x") == "scale"
    assert verdict(PHOTO, filters.sobel_h(PHOTO).astype("f4"), "--measure y") == "scale"
    assert verdict(FRAME, filters.sobel(FRAME)) is None


def test_ignore_border_leaves_out_the_reach_of_the_filter(verdict, command):
    assert verdict(QUIET, l1(QUIET, "mirror"), "--ignore-border --diff errors.tif") == "match"
    assert (verdict.report["pixels"], tifffile.imread("errors.tif").max()) == (38 * 48, 0)
    assert verdict(QUIET, spoilt(l1(QUIET), (1, 1), 9), "--ignore-border") is None
    theirs = l1(QUIET, "constant", 1)
    assert verdict(QUIET, theirs, "--smooth 1 --ignore-border --tolerance 0.01") == "match"
    assert verdict.report["pixels"] == 30 * 40
    status, _, stderr = command("in.npy", "--smooth", 9, "--ignore-border")
    assert (status, "none of its pixels" in stderr) == (2, True)


def test_missing_pixels_do_not_hide_a_cause(verdict):
    holed = spoilt(QUIET.astype("f4"), (9, 9), np.nan)
    assert verdict(holed, edges(holed) / 8) == "scale"
    assert verdict(holed, edges(holed)[::-1]) == "flipped"


def test_a_long_stack_is_explained_in_bounded_memory(command, monkeypatch):
    monkeypatch.setattr("sobelgl.files.stream.PIXELS_IN_FLIGHT", 1 << 15)
    frame = noise((128, 128)) >> 4
    np.save("in.npy", np.broadcast_to(frame, (300, 128, 128)))
    np.save("theirs.npy", np.broadcast_to(l1(frame)[::-1], (300, 128, 128)))
    given = "in.npy", "--reference", "theirs.npy", "--backend", "cpu"
    assert "upside down" in command(*given, "--select", "frame=7")[1]
    tracemalloc.start()
    assert "upside down" in command(*given)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 128 * 128 * 8 / 6


def test_an_overflow_inside_another_border_is_no_cause_but_is_pointed_out(verdict):
    theirs = gradient(FRAME, "mirror")[0].clip(0, 65535).astype("u2")  # OpenCV's defaults
    assert verdict(FRAME, theirs, "--measure x") is None
    assert verdict.sentence().endswith("inside it the reference was clipped to 0..65535")


def test_an_8_bit_reference_is_clipped_at_its_own_limits(verdict):
    assert (
        verdict(PHOTO, gradient(PHOTO)[0].clip(0, 255).astype("u1"), "--measure x") == "saturated"
    )
    assert verdict.sentence().endswith("0..255")


def test_truncation_is_not_called_wrapping(verdict):
    smooth = ndimage.gaussian_filter(QUIET, 1)
    theirs = sum(np.floor(abs(part) * 0.3) for part in gradient(smooth)).astype("u2")
    assert verdict(smooth, theirs, "--strength 0.3") is None
