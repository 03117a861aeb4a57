"""Runs the window's frame function offscreen, and compares every pixel."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sobelgl.check.pairing import COMPARED_PIXELS, Pair
from sobelgl.core.errors import Cleanup, InputError, OpenGLError
from sobelgl.core.threads import in_order
from sobelgl.engines.frame import REFERENCE, Engine, Frame
from sobelgl.filter.passes import Passes, Region
from sobelgl.gl.offscreen import offscreen_context
from sobelgl.picture.render import grey_passes, render

log = logging.getLogger(__name__)

DRAWN_PIXELS = 1 << 26  # the most pixels in one frame of the pipeline; larger images take several


class Mismatch(NamedTuple):
    """A pixel that differs."""

    pair: Pair
    x: int
    y: int
    got: float
    wanted: float


@dataclass
class Report:
    """The totals of a check so far."""

    tolerance: float
    ignore_border: bool
    pixels: int = 0
    frames: int = 0
    mismatched: int = 0
    mismatched_inside: int = 0  # at pixels that the border cannot affect
    outermost: int = 0  # pixels in the frames' outer rings
    max_error: float = 0.0
    first: Mismatch | None = None
    strength: float = 1.0  # the first frame's strength
    own_units: bool = False


class Checker:
    """Renders frames as the window would, and adds their differences to a report."""

    def __init__(self, cleanup: Cleanup, engine: Engine, report: Report) -> None:
        self._engine, self._report = engine, report
        self._pipeline = None
        try:
            cleanup.enter_context(offscreen_context(engine.device))
        except OpenGLError as error:
            log.warning("no OpenGL, so the engine is checked alone (%s)", error)
        else:
            from sobelgl.interop.pipeline import Pipeline  # only now, as it loads OpenGL

            self._pipeline = Pipeline(engine)
            cleanup.defer(self._pipeline.close)
        self.transfer = self._pipeline.transfer if self._pipeline else "none"

    def differences(self, pair: Pair) -> Iterator[np.ndarray]:
        """Check a frame, and yield its absolute errors in bands, top to bottom."""
        report, whole = self._report, Region.whole(pair.source.shape)
        if report.ignore_border and 0 in inside(pair, whole).shape:
            raise InputError(f"{pair.source.path}: --ignore-border leaves none of its pixels")
        loaded, definition = self._engine.load(pair.frame), pair.frame.on(REFERENCE)
        for band in whole.bands(DRAWN_PIXELS):
            drawn = render(pair.recipe, loaded, band, self._draw)
            yield from self._compare(pair, band, drawn, definition)
        if not report.frames:
            report.strength = pair.recipe.display.strength
        report.frames += 1
        report.outermost += 2 * (whole.width + whole.height)
        report.own_units |= pair.own_units and bool(pair.theirs and pair.theirs.gain == 1)

    def time_frames(self, pair: Pair, count: int) -> float:
        """Return the seconds that it takes to draw a frame `count` times."""
        frame, whole = self._engine.load(pair.frame), Region.whole(pair.source.shape)
        passes = grey_passes(pair.recipe.with_display(rgb=False), frame)
        self._draw(frame, passes, whole, read=False)
        started = time.perf_counter()
        for _ in range(count):
            self._draw(frame, passes, whole, read=False)
        if self._pipeline:
            self._pipeline.finish()
        return time.perf_counter() - started

    def _draw(self, frame: Frame, passes: Passes, region: Region, read: bool = True) -> np.ndarray:
        if not (pipeline := self._pipeline):
            return frame.fetch(passes, region)
        drawn, side = np.empty(region.shape if read else 0, passes[-1].dtype), pipeline.largest
        for tile in region.tiles(side, min(side, DRAWN_PIXELS // min(side, region.width))):
            pipeline.render([(frame, passes)], tile)
            if read:
                drawn[tile.within(region)] = pipeline.read()
        return drawn

    def _compare(
        self, pair: Pair, band: Region, drawn: np.ndarray, definition: Frame
    ) -> Iterator[np.ndarray]:
        def errors_in(part: Region) -> tuple[Region, np.ndarray, np.ndarray, np.ndarray]:
            got = pair.comparable(drawn[part.within(band)])
            if pair.theirs:
                wanted = pair.theirs.values(part)
            else:
                wanted = render(pair.recipe, definition, part)
                if wanted.ndim == 3:  # each pixel's colours as one number
                    got, wanted = (rgb @ [1 << 16, 1 << 8, 1] for rgb in (got, wanted))
            return part, got, wanted, absolute_errors(got, wanted)

        report = self._report
        for part, got, wanted, errors in in_order(errors_in, band.bands(COMPARED_PIXELS)):
            inner = inside(pair, part).within(part)
            if report.ignore_border:
                errors, everywhere = np.zeros_like(errors), errors
                errors[inner] = everywhere[inner]
            wrong = errors > report.tolerance
            report.pixels += errors[inner].size if report.ignore_border else errors.size
            report.mismatched += int(np.count_nonzero(wrong))
            report.mismatched_inside += int(np.count_nonzero(wrong[inner]))
            report.max_error = max(report.max_error, float(errors.max()))
            if report.first is None and report.mismatched:
                y, x = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
                report.first = Mismatch(pair, x, part.y + y, got[y, x].item(), wanted[y, x].item())
            yield errors


def inside(pair: Pair, band: Region) -> Region:
    """Return the pixels of these rows that do not depend on how the border is extended."""
    height, width = pair.source.shape[-2:]
    halo = pair.recipe.filter.first_pass.halo
    top, bottom = max(band.y, halo), min(band.y + band.height, height - halo)
    return Region(halo, top, max(0, width - 2 * halo), max(0, bottom - top))


def absolute_errors(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the absolute differences. NaN equals NaN, and is infinitely far from any number."""
    same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if same.all():
        return np.zeros(got.shape, np.uint8)
    with np.errstate(invalid="ignore"):
        errors = np.abs(got.astype(np.float64) - wanted)
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))
