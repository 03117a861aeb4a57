"""The viewer's picture in a browser."""

import base64

import imagecodecs
import numpy as np
from screen import as_screen, eventually


def decoded(text):
    """The RGB pixels of a PNG in base64, or in a data URL."""
    return imagecodecs.png_decode(base64.b64decode(text.rpartition(",")[2]))[..., :3]


def is_of(pixels, wanted):
    """Whether a screen starts with this uint16 picture, in grey."""
    return np.array_equal(pixels[: len(wanted), :, 0], as_screen(wanted))


def looks(page, test):
    """Waits until `test(pixels)` holds for the canvas, and returns those pixels."""

    def check():
        pixels = decoded(page.locator("canvas").evaluate("canvas => canvas.toDataURL()"))
        assert test(pixels)
        return pixels

    return eventually(check)


def shows(page, wanted):
    looks(page, lambda pixels: is_of(pixels, wanted))
