"""The status bar, histogram, timeline, help and messages, drawn with Pillow."""

import textwrap
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sobelgl.core.errors import printable
from sobelgl.filter.passes import WHITE
from sobelgl.viewer.state.input import Control
from sobelgl.viewer.state.keys import SECTIONS

BACKGROUND, PANEL, RULE, BUTTON = (38, 40, 44), (22, 23, 26), (62, 65, 72), (52, 56, 64)
TEXT, LABEL = (236, 237, 240), (168, 173, 183)
ACCENT, CURVE, CLIPPED = (255, 191, 64), (112, 184, 255), (255, 92, 92)

SETTINGS_WIDTH = 800  # at scale 1; in a narrower window the status bar's text is smaller

Colour = tuple[int, int, int]


class Field(NamedTuple):
    """An item of the status bar. With keys, it is a control."""

    label: str
    value: str
    keys: tuple[str, ...] = ()
    widest: str = ""  # it keeps room for this value, so that its neighbours stay where they are
    lit: bool = False  # a switch that is on


Fields = tuple[Field, ...]


class Panel(NamedTuple):
    """An image, and the controls on it."""

    image: Image.Image
    controls: tuple[Control, ...]

    def controls_at(self, x: int, y: int) -> tuple[Control, ...]:
        """Return where the controls are when the image's corner is at that point."""
        return tuple(
            Control((left + x, top + y, right + x, bottom + y), keys)
            for (left, top, right, bottom), keys in self.controls
        )


@lru_cache(4)
def _font(scale: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(round(15 * scale))


@lru_cache(512)
def _lettering(text: str, scale: float) -> Image.Image:
    """Render a line of text as a mask."""
    if not text.isascii():
        from anyascii import anyascii  # Pillow's own font has little else

        text = anyascii(text)
    font = _font(scale)
    mask = Image.new("L", (int(font.getlength(text)) + 1, round(20 * scale)))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


def _write(canvas: Image.Image, x: int, y: int, text: str, colour: Colour, scale: float) -> None:
    canvas.paste((*colour, 255), (x, y), _lettering(text, scale))


@lru_cache(64)
def _field(field: Field, scale: float) -> Image.Image:
    """Render a field: a control as a button, and a number's with an arrow at each end."""
    label, value, keys, widest, lit = field
    pad = round((17 if len(keys) > 1 else 7 if keys else 5) * scale)
    start = pad + (_lettering(label, scale).width + round(4 * scale) if label else 0)
    width = start + max(_lettering(text, scale).width for text in (value, widest)) + pad
    image = Image.new("RGBA", (width, round(20 * scale)), PANEL)
    draw, middle, arrow = ImageDraw.Draw(image), image.height // 2, round(4 * scale)
    if keys:
        draw.rounded_rectangle((0, 0, width - 1, image.height - 1), arrow, LABEL if lit else BUTTON)
    if len(keys) > 1:
        for tip, base in ((arrow, 2 * arrow), (width - 1 - arrow, width - 1 - 2 * arrow)):
            draw.polygon((tip, middle, base, middle - arrow, base, middle + arrow), TEXT)
    _write(image, pad, 0, label, LABEL, scale)
    _write(image, start, 0, value, PANEL if lit else TEXT, scale)
    return image


@lru_cache(1)
def status_bar(
    size: tuple[int, int],
    scale: float,
    left: tuple[Fields, Fields],
    right: tuple[Fields, Fields],
    bars: tuple[float, ...],
    clips_at: float,
) -> Panel:
    """Render two rows of fields at each side, and the histogram. The left side has priority."""
    scale = min(scale, max(0.6 * scale, size[0] / SETTINGS_WIDTH))
    bar, controls = Image.new("RGBA", size, PANEL), []
    gap, edge, spare = round(4 * scale), size[0], (size[1] - 2 * round(20 * scale)) // 3

    def width(fields: Fields) -> int:
        return sum(_field(field, scale).width + gap for field in fields)

    def paste(fields: Fields, x: int, y: int) -> None:
        for field in fields:
            bar.paste(image := _field(field, scale), (x, y))
            if field.keys:
                controls.append(Control((x, y, x + image.width, y + image.height), field.keys))
            x += image.width + gap

    room = min(round(144 * scale), edge - width(left[0]) - 3 * gap)
    if bars and room >= 72 * scale:
        edge -= room + 2 * gap
        bar.paste(_histogram(bars, clips_at, (room, size[1] - 2 * gap), scale), (edge + gap, gap))
    for y, near, far in zip((spare, (size[1] + spare) // 2), left, right, strict=True):
        while far and gap + width(near) + width(far) > edge:
            far = far[:-1]
        paste(near, gap, y)
        paste(far, edge - width(far), y)
    return Panel(bar, tuple(controls))


def histogram_bars(edges: np.ndarray, strength: float) -> tuple[tuple[float, ...], float, float]:
    """Return heights from 0 to 1, where along them the strength clips, and the share clipped."""
    limit = WHITE / strength if strength else np.inf
    if not edges.size or not edges[-1]:
        return (0.0,), 1.0, 0.0
    top = min(float(edges[-1]), 2 * float(edges[int(0.995 * edges.size)]) or np.inf)
    ends = np.searchsorted(edges, np.linspace(0, top, 49, dtype=np.float32)[1:-1])
    heights = np.log1p(np.diff([0, *ends, edges.size]))
    clipped = 1 - np.searchsorted(edges, np.float32(min(limit, 3e38))) / edges.size
    return tuple((heights / heights.max()).round(2)), min(1.0, limit / top), float(clipped)


@lru_cache(1)
def _histogram(
    bars: tuple[float, ...], clips_at: float, size: tuple[int, int], scale: float
) -> Image.Image:
    chart = Image.new("RGBA", size, BACKGROUND)
    draw, (width, height) = ImageDraw.Draw(chart), size
    for index, share in enumerate(bars):
        left, right = index * width // len(bars), (index + 1) * width // len(bars) - 1
        colour = CLIPPED if (index + 0.5) / len(bars) > clips_at else LABEL
        if share:
            draw.rectangle((left, height - share * (height - 2), right, height), colour)
    x = min(clips_at * width, width - scale)
    draw.line((x, 0, x, height), ACCENT, round(scale))
    return chart


@lru_cache(1)
def timeline(
    size: tuple[int, int], scale: float, focus: tuple[float, ...], frames: int
) -> Image.Image:
    """Render each frame's focus as far as it is known, with a dot on the best."""
    # Drawn at twice the size and reduced, since Pillow's lines are not smoothed.
    width, height, pad = 2 * size[0], 2 * size[1], 10 * scale
    strip = Image.new("RGBA", (width, height), PANEL)
    draw = ImageDraw.Draw(strip)
    draw.line((0, height - 2, width, height - 2), RULE, 2)
    known = np.flatnonzero(np.isfinite(focus))
    if known.size:
        values = np.take(focus, known)
        xs = (known + 0.5) * width / frames
        ys = height - pad - (values - values.min()) / (np.ptp(values) or 1) * (height - 2 * pad)
        draw.line(np.column_stack([xs, ys]).ravel().tolist(), CURVE, round(3 * scale))
        best = values.argmax()
        draw.circle((xs[best], ys[best]), 7 * scale, CURVE)
    return strip.reduce(2)


@lru_cache(2)
def message(text: str, width: int, scale: float) -> Image.Image:
    """Render a message in a box."""
    pad, pitch = round(10 * scale), round(21 * scale)
    columns = max(20, int(width / scale / 8.5))
    wrap = textwrap.TextWrapper(columns, break_on_hyphens=False, max_lines=5)
    lines = [line for part in text.split("\n")[:6] for line in wrap.wrap(printable(part))]
    longest = max(_lettering(line, scale).width for line in lines)
    box = Image.new("RGBA", (longest + 3 * pad, len(lines) * pitch + 2 * pad), (*PANEL, 240))
    box.paste((*ACCENT, 255), (0, 0, round(3 * scale), box.height))
    for index, line in enumerate(lines):
        _write(box, pad * 3 // 2, pad + index * pitch, line, TEXT, scale)
    return box


@lru_cache(1)
def help_panel(room: tuple[int, int], scale: float, lacking: frozenset[str]) -> Panel:
    """Render the table of keys, less those lacking, in two columns that fit in the room."""
    sections = [
        (title, [row for row in rows if set(row.keys.split()) - lacking])
        for title, rows in SECTIONS.items()
    ]
    columns = sections[:3], sections[3:]
    lines = max(sum(len(rows) + 1.4 for _, rows in column if rows) for column in columns)
    width, height = 800, lines * 22 + 20
    scale = max(0.4, min(scale, room[0] / width, room[1] / height))
    panel = Image.new("RGBA", (round(width * scale), round(height * scale)), (*PANEL, 244))
    controls, draw = [], ImageDraw.Draw(panel)
    for left, column in zip((16, 408), columns, strict=True):
        x, line = round(left * scale), 0.6
        for title, rows in (section for section in column if section[1]):
            _write(panel, x, round(22 * line * scale), title, LABEL, scale)
            for number, row in enumerate(rows, 1):
                y = round(22 * (line + number) * scale)
                keys = [key for key in row.keys.split() if key not in lacking]
                box = x, y, x + round(376 * scale), y + round(20 * scale)
                if row.action:
                    draw.rounded_rectangle((x, y, box[2] - 1, box[3] - 1), 4 * scale, BUTTON)
                    controls.append(Control(box, (keys[0],)))
                _write(panel, x + round(7 * scale), y, "  ".join(keys), ACCENT, scale)
                _write(panel, x + round(104 * scale), y, row.does, TEXT, scale)
            line += len(rows) + 1.4
    return Panel(panel, tuple(controls))
