"""The status bar, histogram, timeline, help and messages, drawn with Pillow."""

import textwrap
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sobelgl.core.errors import printable
from sobelgl.filter.passes import WHITE
from sobelgl.viewer.state.keys import SECTIONS

BACKGROUND, PANEL, RULE = (38, 40, 44), (22, 23, 26), (62, 65, 72)
TEXT, LABEL = (236, 237, 240), (150, 155, 165)
ACCENT, CURVE, CLIPPED = (255, 191, 64), (112, 184, 255), (255, 92, 92)

Colour = tuple[int, int, int]
Fields = tuple[tuple[str, str], ...]  # (label, value) pairs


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


def _row(fields: Fields, scale: float, column: int = 0) -> Image.Image:
    """Render fields side by side, each a whole number of `column`s wide so that none moves."""
    gap, space, x, places = round(16 * scale), round(5 * scale), 0, []
    for label, value in fields:
        start = x + (_lettering(label, scale).width + space if label else 0)
        places += [(x, label, LABEL), (start, value, TEXT)]
        x = start + _lettering(value, scale).width + gap
        x += -x % column if column else 0
    row = Image.new("RGBA", (max(1, x), round(20 * scale)), PANEL)
    for x, text, colour in places:
        _write(row, x, 0, text, colour, scale)
    return row


@lru_cache(1)
def status_bar(
    size: tuple[int, int],
    scale: float,
    left: tuple[Fields, Fields],
    right: tuple[Fields, Fields],
    bars: tuple[float, ...],
    clips_at: float,
) -> Image.Image:
    """Render two rows of fields at each side, and the histogram. The left side has priority."""
    bar = Image.new("RGBA", size, PANEL)
    margin, edge = round(10 * scale), size[0]
    if bars and size[0] >= 720 * scale:
        chart = _histogram(bars, clips_at, (round(144 * scale), size[1] - margin), scale)
        edge -= chart.width + margin
        bar.paste(chart, (edge, margin // 2))
    for line, (near, far) in enumerate(zip(left, right, strict=True)):
        y, first = round((4 + 21 * line) * scale), _row(near, scale, round(36 * scale) * line)
        while far and (last := _row(far, scale)).width > edge - margin - first.width:
            far = far[:-1]
        if far:
            bar.paste(last, (edge - last.width, y))
        bar.paste(first, (margin, y))
    return bar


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


@lru_cache(1)
def message(text: str, width: int, scale: float) -> Image.Image:
    """Render a message in a box."""
    pad, pitch = round(10 * scale), round(21 * scale)
    columns = max(20, int(width / scale / 8.5))
    wrap = textwrap.TextWrapper(columns, break_on_hyphens=False, max_lines=5)
    lines = [line for part in text.split("\n")[:5] for line in wrap.wrap(printable(part))]
    longest = max(_lettering(line, scale).width for line in lines)
    box = Image.new("RGBA", (longest + 3 * pad, len(lines) * pitch + 2 * pad), (*PANEL, 240))
    box.paste((*ACCENT, 255), (0, 0, round(3 * scale), box.height))
    for index, line in enumerate(lines):
        _write(box, pad * 3 // 2, pad + index * pitch, line, TEXT, scale)
    return box


@lru_cache(1)
def help_panel(room: tuple[int, int], scale: float) -> Image.Image:
    """Render the table of keys in two columns, smaller if the window has no room for it."""
    sections = list(SECTIONS.items())
    columns = sections[:3], sections[3:]
    lines = max(sum(len(bindings) + 1.6 for _, bindings in column) for column in columns)
    width, height = 800, lines * 22 + 28
    scale = max(0.4, min(scale, room[0] / width, room[1] / height))
    panel = Image.new("RGBA", (round(width * scale), round(height * scale)), (*PANEL, 244))

    def write(x: float, y: float, text: str, colour: Colour) -> None:
        _write(panel, round(x * scale), round(y * scale), text, colour, scale)

    for left, column in zip((24, 416), columns, strict=True):
        y = 20.0
        for title, bindings in column:
            write(left, y, title, LABEL)
            for keys, does, *_ in bindings:
                y += 22
                write(left, y, keys.replace(" ", "  "), ACCENT)
                write(left + 96, y, does, TEXT)
            y += 22 * 1.6
    return panel
