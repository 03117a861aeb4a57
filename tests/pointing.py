"""A tour of the controls by pointer alone, for the window and the page alike.

`screen` has `pixels()`, `titled(text)`, and `move`, `press`, `release` and `wheel`. Controls are
found in the pixels, as a user finds them.
"""

import numpy as np
import tifffile
from frames import assert_same_bits, edges
from scipy import ndimage
from screen import AREA, discs, eventually

BUTTON, ACCENT = (52, 56, 64), (255, 191, 64)
STACK = np.stack([discs((90, 120), 100 * n) for n in range(1, 7)]).reshape(3, 2, 90, 120)
OPTIONS = "a.tif", "b.npy", "--strength", 4


def write_files(folder):
    tifffile.imwrite(folder / "a.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    np.save(folder / "b.npy", STACK[0, 0, :50])


def buttons(pixels):
    """The left, right and middle row of each button, in reading order."""
    boxes = ndimage.find_objects(ndimage.label((pixels == BUTTON).all(axis=2))[0])
    return [(x.start, x.stop, y.start + 9) for y, x in boxes if y.stop - y.start > 15]


def tour(screen, folder):
    def found(count, above=False):
        def check():
            chosen = [each for each in buttons(screen.pixels()) if (each[2] < AREA) == above]
            assert len(chosen) in count
            return chosen

        return eventually(check)

    def click(button, end=1):
        screen.move(button[end] + (-6 if end else 6), button[2])
        screen.press(), screen.release()

    screen.titled("edges l1 - strength 4.0")
    view, measure, outlines, strength, smooth, threshold, *lower = found([13])
    help, save, _, file, z, channel, _ = lower

    screen.move(strength[0] + 50, strength[2])
    eventually(lambda: np.testing.assert_equal(screen.pixels()[AREA - 9, strength[0]], ACCENT))
    for _ in range(4):
        click(strength)
    screen.titled("strength 8.0")
    screen.wheel(-4)
    screen.titled("strength 4.0")
    screen.press(), screen.move(strength[1] - 6 - 8 * 14 - 5, 300), screen.release()
    screen.titled("strength 1.0")

    click(smooth), click(smooth), click(smooth, end=0), click(measure), click(threshold)
    screen.titled("edges l2 - smooth 0.7 - threshold 5000")
    click(threshold, end=0), click(threshold, end=0), click(view), click(view)
    screen.titled("overlay l2 - smooth 0.7 - strength")
    click(save)
    click(outlines)
    screen.titled("overlay canny")
    click(outlines), click(channel), click(z)
    screen.titled("[z 2/3, channel 2/2] - overlay l2")
    screen.move(600, 300)
    screen.wheel(-1, shift=True)
    screen.titled("[z 3/3, channel 2/2]")
    click(file)
    screen.titled("b.npy")

    click(help)
    rows = found(range(20, 50), above=True)
    click([row for row in rows if row[0] == rows[0][0]][2])  # strength 1
    screen.titled("strength 1.0")
    found([0], above=True)
    click(help)
    click(max(found([len(rows)], above=True), key=lambda row: (row[0], row[2])))  # quit
    assert screen.finish() == (0, "")
    saved = tifffile.imread(folder / "a_sobel.tif")
    assert_same_bits(saved[1, 0], edges(STACK[1, 0], 1, "l2", smooth=0.7))
    return rows
