"""Everything that decides a result's pixels, and how they are made from an engine's output."""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from sobelgl.core.options import Contrast
from sobelgl.core.samples import require_smoothable
from sobelgl.core.settings import WHITE, Region, Settings
from sobelgl.engines import on_host
from sobelgl.files.source import Frame, Source
from sobelgl.jobs import colours

Fetch = Callable[[Settings, Region], np.ndarray]


def linking_once(fetch: Fetch, shape: tuple[int, ...]) -> Fetch:
    """Wrap a frame's `fetch`, so that all bands of its outlines come from one pass over it."""
    lock, outlines = threading.Lock(), cache(lambda settings: fetch(settings, Region.whole(shape)))

    def band_of(settings: Settings, band: Region) -> np.ndarray:
        stages = settings.in_stages() if settings.is_outline else None
        if not stages:
            return fetch(settings, band)
        with lock:
            marks = outlines(stages[0])[band.rows, band.columns]
        if settings.dtype == marks.dtype:
            return marks
        return np.multiply(marks, WHITE // 255, dtype=settings.dtype)

    return band_of


class Recipe(NamedTuple):
    """How to make one channel's result: 8-bit RGB with `colours`, and otherwise grey."""

    settings: Settings
    colours: str | None = None
    contrast: Contrast | None = None  # without one, the image is its samples times the strength
    divider: float = 0.5  # of the image's width
    upright: bool = False  # whether rows that are stored bottom-up are turned over

    def options(self, source: Source) -> dict[str, object]:
        """Return the command's options that give this result. A flag's value is True."""
        settings, reading = self.settings, source.reading
        edges, stretched = not settings.is_image, settings.is_image and self.contrast
        options = {
            "view": settings.view,
            "measure": settings.measure if edges else None,
            "smooth": settings.smooth if edges else None,
            "threshold": settings.threshold_text if edges else None,
            "strength": None if settings.is_mask or stretched else settings.strength,
            "volume": settings.is_volume or None,
            "spacing": ",".join(map(str, settings.spacing)) if edges and settings.spacing else None,
            "dtype": None if settings.is_mask or self.colours else settings.dtype,
            "colours": self.colours,
            "contrast": "{}:{}".format(*self.contrast) if self.contrast else None,
            "divider": self.divider if settings.layers.divided else None,
            "upright": (self.upright and source.bottom_up) or None,
            "raw": "{}x{}:{}".format(*reading.raw) if reading.raw else None,
            "select": ",".join(map(str, reading.select)) or None,
            "nodata": reading.nodata,
        }
        return {name: value for name, value in options.items() if value is not None}

    def intercept(self, frame: Frame) -> float:
        """Return what must be added to the result to give the file's own values, scaled alike."""
        return frame.intercept / frame.scale * self.settings.strength * self.settings.is_image

    def render(self, source: Source, frame: Frame, fetch: Fetch, band: Region) -> np.ndarray:
        """Return whole rows of the result, using `fetch` to filter the frame.

        Raises InputError if the frame cannot be smoothed exactly.
        """
        if self.upright and source.bottom_up:
            stored = band._replace(y=source.shape[-2] - band.y - band.height)
            return self._replace(upright=False).render(source, frame, fetch, stored)[::-1]
        if self.settings.radius:
            require_smoothable(frame.span)
        if self.colours:
            return self._coloured(self.colours, source, frame, fetch, band)
        if not self.settings.is_image:
            return fetch(self.settings, band)
        if not self.contrast:
            return fetch(self.settings._replace(black=-frame.offset), band)
        image = fetch(colours.image_settings(frame, self.contrast, self.settings.dtype), band)
        return WHITE - image if source.inverted else image

    def _coloured(
        self, name: str, source: Source, frame: Frame, fetch: Fetch, band: Region
    ) -> np.ndarray:
        settings, floats = self.settings, frame.samples.dtype.kind == "f"
        table = colours.table(settings.view, name, settings.is_signed, source.inverted)
        of_edges, of_image = colours.layers_of(settings, frame, floats, self.contrast)
        edges, image = fetch(of_edges, band) if of_edges else None, []
        if frame.colour and colours.shows_colour(settings.view, name):
            for plane in frame.colour():
                layer = colours.layers_of(settings, plane, floats, self.contrast)[1]
                image += [on_host(plane.samples).fetch(layer, band)] if layer else []
        elif of_image:
            image = [fetch(of_image, band)]
        if not settings.layers.divided or edges is None:
            return colours.coloured(table, image, edges)
        middle = round(self.divider * band.width)
        left = colours.coloured(table, [plane[:, :middle] for plane in image], None)
        return np.hstack([left, colours.coloured(table, [], edges[:, middle:])])
