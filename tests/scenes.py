"""Frames whose outlines and noise are known."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def discs(size=256, pitch=85):
    """True inside a grid of discs."""
    y, x = np.mgrid[:size, :size] % pitch - pitch // 2
    return np.hypot(y, x) < 22


def glow(inside):
    return ndimage.gaussian_filter(inside * 1.0, 1)


def grain(rng, shape, sigma):
    """Noise of deviation 1 that neighbours share."""
    values = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return values / values.std()


def replaced(rng, frame, share, value):
    return np.where(rng.random(frame.shape) < share, value, frame)


def printed_page():
    page = Image.new("L", (300, 300), 255)
    ImageDraw.Draw(page).text(
        (0, 0), "Sphinx of black quartz, judge my vow, and more\n" * 20, 0, font_size=14
    )
    return np.array(page)


def spiral(size, pitch=12):
    """A ridge of height 100 that winds outward from one bright spot, which is ten times as high."""
    y, x = np.ogrid[:size, :size]
    radius, angle = np.hypot(y - size / 2, x - size / 2), np.arctan2(y - size / 2, x - size / 2)
    arm = 50 + 50 * np.sin(2 * np.pi * radius / pitch - angle)
    return np.float32(arm * (1 + 9 * np.exp(-((radius / pitch) ** 2))))
