"""Makes the bundled samples, their reference results with SciPy, and a picture for the manual."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageDraw
from scipy import ndimage

from sobelgl import sobel

HERE = Path(__file__).parent


def diatoms(height: int = 672, width: int = 1076) -> np.ndarray:
    """An imagined slide of diatoms under uneven light, as unsigned 16-bit counts."""
    rng = np.random.default_rng(16)
    y, x = np.mgrid[: 2 * height, : 2 * width] * (300 / height)

    def soft(inside: np.ndarray, pixels: float = 0.8) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(inside / pixels)

    def polar(cx: float, cy: float, turn: float) -> tuple[np.ndarray, np.ndarray]:
        return np.hypot(x - cx, y - cy), np.arctan2(y - cy, x - cx) + turn

    def disc(cx: float, cy: float, radius: float, ribs: int) -> np.ndarray:
        r, angle = polar(cx, cy, rng.random())
        pitch = radius / 9.5
        ring = np.floor(r / pitch)
        count = np.maximum(1, np.round((ring + 0.5) * 2 * np.pi / ribs)) * ribs
        along = ((angle * count / (2 * np.pi)) % 1 - 0.5) * 2 * np.pi * r / count
        pores = (
            soft(0.27 * pitch - np.hypot(along, r - (ring + 0.5) * pitch)) * (ring < 8) * (ring > 0)
        )
        rim = soft(r - 0.87 * radius) * (0.25 + 0.15 * np.cos(angle * ribs * 9))
        return soft(radius - r) * (0.45 - 0.3 * pores + rim)

    def boat(cx: float, cy: float, length: float, beam: float, turn: float) -> np.ndarray:
        r, angle = polar(cx, cy, turn)
        u, v = r * np.cos(angle), r * np.sin(angle)
        inside = beam * (1 - (u / length) ** 2) - abs(v)
        striae = (
            soft(np.cos(u * 0.62 * (1 - 0.1 * abs(v) / beam)), 0.5)
            * soft(inside - 5)
            * soft(abs(v) - 6)
        )
        return soft(inside) * (0.6 - 0.28 * striae - 0.3 * soft(1.2 - abs(v)) * soft(abs(u) - 8))

    def star(cx: float, cy: float, radius: float, points: int) -> np.ndarray:
        r, angle = polar(cx, cy, 6 * rng.random())
        reach = r / (radius * (0.84 + 0.16 * np.cos(points * angle)))
        mesh = sum(np.cos(0.5 * r * np.cos(angle + k * np.pi / 3)) for k in range(3))
        return soft((1 - reach) * radius) * (
            0.62 - 0.3 * soft(mesh - 0.6, 0.5) * soft((0.88 - reach) * radius)
        )

    density = disc(330, 300, 190, 6) + disc(820, 120, 82, 5) + 0.5 * disc(90, 520, 62, 4)
    density += boat(665, 395, 215, 48, 0.85) + 0.8 * boat(110, 105, 110, 24, 0.7)
    density += star(845, 470, 98, 3) + 0.8 * star(610, 105, 78, 5)
    # Far too faint to see at 8 bits: raise the strength.
    density += 0.004 * (boat(400, 548, 130, 26, 0.05) + star(880, 290, 50, 4))
    light = 52000 - 0.03 * ((x - 430) ** 2 + (y - 280) ** 2)
    return (
        (light * np.exp(-1.4 * density)).reshape(height, 2, width, 2).mean((1, 3)).astype(np.uint16)
    )


def phantom(size: int = 255) -> np.ndarray:
    """An imagined CT slice in Hounsfield units, signed, and of an odd size."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    slice_ = np.full(x.shape, -1000.0)

    def ellipse(cx: float, cy: float, a: float, b: float, value: float) -> None:
        slice_[((x - cx) / a) ** 2 + ((y - cy) / b) ** 2 < 1] = value

    ellipse(0, 0, 0.95, 0.72, -90)  # fat
    ellipse(0, 0, 0.87, 0.64, 45)  # muscle
    for side in (-1, 1):
        ellipse(0.42 * side, -0.02, 0.3, 0.42, -820)  # lungs
    ellipse(0.08, -0.16, 0.26, 0.23, 60)  # heart
    ellipse(0.06, 0.17, 0.06, 0.06, 280)  # aorta
    ellipse(0, 0.39, 0.13, 0.12, 1200)  # vertebra
    ellipse(0, 0.39, 0.1, 0.09, 300)
    for angle in np.linspace(0, 2 * np.pi, 14, endpoint=False):
        ellipse(0.79 * np.sin(angle), -0.56 * np.cos(angle), 0.04, 0.035, 900)  # ribs
    noise = np.random.default_rng(16).normal(0, 14, x.shape)
    return ndimage.gaussian_filter(slice_ + noise, 0.7).round().astype(np.int16)


def nuclei(size: int = 288) -> np.ndarray:
    """Imagined nuclei in dim fluorescence: about 20 photons a pixel, and 15 more inside them."""
    rng = np.random.default_rng(16)
    y, x = np.mgrid[:size, :size] * (3 / size)
    glow = np.zeros(x.shape)
    for centre in np.ndindex(3, 3):
        cy, cx = np.add(centre, rng.uniform(0.36, 0.64, 2))
        r, angle = np.hypot(x - cx, y - cy), np.arctan2(y - cy, x - cx) + 6 * rng.random()
        rim = rng.uniform(0.2, 0.29) * (1 + 0.18 * np.cos(2 * angle) + 0.06 * np.sin(3 * angle))
        glow[r < rim] = rng.uniform(13, 18)
    return (100 + rng.poisson(20 + ndimage.gaussian_filter(glow, 1))).astype(np.uint16)


def before_and_after(frame: np.ndarray) -> Image.Image:
    """The frame, its plain edges, its edges with the automatic choices, and its outlines."""
    panels = {
        "image": frame - frame.min(),
        "edges": sobel(frame),
        "--smooth auto --threshold auto": sobel(frame, smooth="auto", threshold="auto"),
        "--measure canny": sobel(frame, measure="canny"),
    }
    height, width = frame.shape
    sheet = Image.new("L", (len(panels) * (width + 6) - 6, height + 26), 255)
    for place, (title, values) in enumerate(panels.items()):
        left = place * (width + 6)
        grey = (values / np.percentile(values[values > 0], 99.5)).clip(0, 1)
        sheet.paste(Image.fromarray((255 * grey).astype(np.uint8)), (left, 0))
        middle = left + width / 2, height + 13
        ImageDraw.Draw(sheet).text(middle, title, fill=0, anchor="mm", font_size=15)
    return sheet


def edges(frame: np.ndarray) -> np.ndarray:
    """`l1` at strength 1, as uint16."""
    gradients = (ndimage.sobel(frame.astype(np.int64), axis, mode="nearest") for axis in (0, 1))
    return np.minimum(sum(abs(gradient) for gradient in gradients), 65535).astype(np.uint16)


if __name__ == "__main__":
    slide, ct = diatoms(), phantom()
    tifffile.imwrite(HERE / "phantom.tif", ct, compression="zlib")
    pictures = {"diatoms": slide, "diatoms_edges": edges(slide), "phantom_edges": edges(ct)}
    pictures["nuclei"] = nuclei()
    before_and_after(pictures["nuclei"]).save(HERE.parent / "docs/noise.png", optimize=True)
    for name, pixels in pictures.items():
        (HERE / f"{name}.png").write_bytes(imagecodecs.png_encode(pixels, level=9))
