"""Focus, and `auto` strength."""

import numpy as np
import pytest
from frames import auto_strength as wanted_strength
from frames import noise
from scenes import discs, glow, grain, replaced
from scipy import ndimage

from sobelgl.auto import strength
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.picture import Display, Recipe
from sobelgl.sharpness import focus

BEST = 6
SCENES = {
    "cells": lambda rng: glow(discs()),
    "beads": lambda rng: ndimage.gaussian_filter(
        replaced(rng, np.zeros((256, 256)), 1e-3, 30), 1.4
    ),
    "speckle": lambda rng: (1 + 0.3 * grain(rng, (256, 256), 1.5)).clip(0),
}
FLAWS = {
    "none": lambda rng, frame: frame,
    "hot pixels": lambda rng, frame: replaced(np.random.default_rng(0), frame, 3e-4, 500),
    "holes": lambda rng, frame: replaced(np.random.default_rng(0), frame, 0.02, np.nan),
    "grain": lambda rng, frame: ndimage.gaussian_filter(frame, 0.55),
}


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("scene", SCENES)
def test_focus_finds_the_slice_despite_noise_bleaching_and_empty_ends(scene, flaw):
    rng = np.random.default_rng(13)
    sharp, scores = SCENES[scene](rng), []
    for z in range(11):
        light = ndimage.gaussian_filter(sharp, abs(z - BEST)) * (0 < z < 10)
        frame = rng.poisson((20 + 80 * light) * 0.93**z) + 100.0 + 7 * z
        scores.append(focus(Frame(FLAWS[flaw](rng, frame).astype(np.float32))))
    assert np.argmax(scores) == BEST
    assert scores[0] == scores[-1] == 0


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("int16", 3, -9000),
        ("int64", 1, 2**45),
        ("float64", 1, 1e12),
        ("f4", 1e30, 0),
        ("f4", 1e-30, 0),
    ],
)
def test_focus_is_blind_to_gain_and_offset(dtype, gain, offset):
    frame = np.random.default_rng(13).poisson(20 + 30 * glow(discs())).astype(np.uint16)
    wanted = focus(Frame(frame))
    assert focus(Frame(frame.astype(dtype) * gain + offset)) == pytest.approx(wanted, rel=1e-4)
    assert wanted > 0


def test_focus_of_frames_with_nothing_to_show():
    assert focus(Frame(np.full((70, 90), 5, np.uint16))) == 0
    assert np.isnan(focus(Frame(np.full((70, 90), np.nan, np.float32))))
    assert np.isnan(focus(Frame(noise((3, 500)))))
    assert focus(Frame(noise((8, 9)))) >= 0


@pytest.mark.parametrize("band", [500, 1 << 18])
@pytest.mark.parametrize("measure", ["l1", "x"])
@pytest.mark.parametrize("kind", ["noise", "sparse", "ties", "oddities", "periodic"])
def test_auto_strength_is_the_exact_percentile(monkeypatch, kind, measure, band):
    monkeypatch.setattr(strength, "BAND_PIXELS", band)
    stack = noise((3, 90, 122), "float32" if kind == "oddities" else "uint16", seed=3)
    stack = stack * (stack > 65500) if kind == "sparse" else stack % 2 if kind == "ties" else stack
    if kind == "periodic":  # the few values that suggest a floor are all among the largest
        stack = stack // 64
        stack[..., 1::61] *= 64
    frames = [(Recipe(Filter(measure)), Frame(frame)) for frame in stack]
    got = strength.auto_strength(frames, stack.size)
    assert got == pytest.approx(wanted_strength(stack, measure), rel=1e-6)


@pytest.mark.parametrize("view", ["edges", "mask"])
def test_auto_strength_follows_smoothing_but_not_the_threshold(view):
    frame = noise((90, 70))
    recipe = Recipe(Filter(smooth=2, threshold=1e9), Display(view, 9, "uint16"))
    smoothed = ndimage.gaussian_filter(frame.astype(float), 2)
    got = strength.auto_strength([(recipe, Frame(frame))], frame.size)
    assert got == pytest.approx(wanted_strength(smoothed), rel=1e-4)
