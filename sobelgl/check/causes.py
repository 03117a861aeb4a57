"""Explains why a reference differs. A cause must account for every pixel of every frame."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from sobelgl.check.checker import Report, absolute_errors, inside
from sobelgl.check.mistakes import Mistake, Rows, mistakes
from sobelgl.check.pairing import COMPARED_PIXELS, Pair
from sobelgl.filter.passes import Region

PROBED_PIXELS = 1 << 13
ROUNDING = 1.5e-6  # what float32 sums can lose in any order, as a share of their terms
NOT_A_SCALE = 1e-3  # for an integer reference, ignore a scale factor within 0.1% of 1


class Cause(NamedTuple):
    """A mismatch's name for `--json`, and its explanation."""

    name: str
    sentence: str


class ComparedRows(Rows):
    """A band of our result beside the reference's, in the reference's own units."""

    def __init__(self, pair: Pair, band: Region, report: Report) -> None:
        super().__init__(pair, band)
        assert pair.theirs
        self.theirs, self.dtype = pair.theirs.values(band) / pair.theirs.gain, pair.theirs.dtype
        self.whole_numbers = self.dtype.kind != "f"
        self._tolerance = report.tolerance / pair.theirs.gain
        self.judged = np.full(band.shape, not report.ignore_border)
        self.judged[inside(pair, band).within(band)] = True
        # We clamp at 16 bits, and at 8 where the samples were 8-bit too.
        self._clamps = self.dtype.itemsize > 1 or pair.own_units
        self._exact = not (pair.source.is_wide or self.pass_.radius or self.pass_.strength % 1)
        self.is_image = self.pass_.operation == "image"

    @cached_property
    def rounding(self) -> np.ndarray:
        """How far summing in another order could move each of our values."""
        edges = np.nan_to_num(sum(map(abs, self.gradient)), posinf=0)
        level = np.nan_to_num(abs(self.samples[self.band.rows].astype(np.float64)), posinf=0)
        if self.pass_.radius:  # a smoothed value is a long sum of its neighbours
            level = 2 * np.max([np.roll(level, by, 1) for by in range(-4, 5)], 0)
        # Errors over 1% of the edges are not rounding, even if a large offset explains them.
        if not self.is_image:
            level = np.minimum(level, 0.01 / ROUNDING * edges.mean())
        return ROUNDING * self.pass_.strength * (edges + level)

    def stored(self, values: np.ndarray) -> np.ndarray:
        """Fold and clamp values as a correct filter would, to fit the reference's type."""
        if not self.whole_numbers:
            return values
        values = np.nan_to_num(values)
        if self.dtype.kind == "i":
            return values
        folded = values.clip(0) if self.is_image else abs(values)
        return np.minimum(folded, np.iinfo(self.dtype).max) if self._clamps else folded

    def agrees(self, values: np.ndarray, whole_numbers: bool = False) -> np.ndarray:
        """Return the pixels at which the reference has these values, but for rounding."""
        values = self.stored(values)
        errors = absolute_errors(values, self.theirs)
        if self.whole_numbers or whole_numbers:
            close = errors < (1 if self._exact else 1 + self.rounding)
            close |= absolute_errors(np.trunc(values), self.theirs) <= self._tolerance
        else:
            digits = np.finfo(self.dtype).eps * np.nan_to_num(abs(values), posinf=0)
            close = errors <= self._tolerance + self.rounding + digits
        return close | ~self.judged


@dataclass
class _Known:
    """Tests a mistake that has no parameter to fit."""

    mistake: Mistake
    passed_over: int = 0  # mismatches at pixels that the mistake does not predict
    matters: bool = False  # whether it changes any pixel by more than truncation can

    def fits(self, rows: ComparedRows) -> bool:
        result = self.mistake.result(rows)
        unknown = np.ma.getmask(result)
        if not (rows.agrees(np.ma.getdata(result)) | unknown).all():
            return False
        truncation = 3 * max(1, rows.pass_.strength)
        wraps = self.mistake.cause == "wrapped"
        self.matters |= not wraps or bool((absolute_errors(result, rows.ours) > truncation).any())
        if unknown.any():
            self.passed_over += int(np.count_nonzero(unknown & ~rows.agrees(rows.ours)))
        return True

    def cause(self, report: Report) -> Cause | None:
        found = Cause(self.mistake.cause, self.mistake.sentence)
        return found if self.matters and 2 * self.passed_over < report.mismatched else None


class _Rounding:
    def fits(self, rows: ComparedRows) -> bool:
        whole = not (np.nan_to_num(rows.theirs) % 1).any()
        truncated = whole and rows.agrees(rows.ours, whole_numbers=True)
        return bool((rows.agrees(rows.ours) | truncated).all())

    def cause(self, report: Report) -> Cause:
        return Cause("rounding", "the values are only rounded differently; add --tolerance")


@dataclass
class _Scale:
    """Narrows down the range of factors, of one sign, that would give the reference."""

    sign: int
    low: float = 0.0
    high: float = inf
    theirs: float = 0.0  # the sums of sizes, whose ratio is the best guess
    ours: float = 0.0
    least: float = 1e-5  # how far from 1 a factor must be

    def fits(self, rows: ComparedRows) -> bool:
        ours, theirs, slack = self.sign * rows.ours, rows.theirs, rows.rounding
        unclamped = np.full(ours.shape, True)
        if rows.whole_numbers:
            ours, self.least = np.nan_to_num(ours), NOT_A_SCALE
            if rows.dtype.kind == "u":
                ours = self.sign * abs(ours) if not rows.is_image else ours.clip(0)
                unclamped = theirs < np.iinfo(rows.dtype).max
            under, over = np.where(theirs > 0, 0.5, 1), np.ones(ours.shape)
        else:
            under = over = np.finfo(rows.dtype).eps * abs(theirs)
        finite = np.isfinite(ours) & np.isfinite(theirs)
        if absolute_errors(ours, theirs)[rows.judged & ~finite].any():
            return False
        used = rows.judged & finite
        free = used & unclamped
        self.theirs += abs(theirs[free]).sum()
        self.ours += abs(ours[free]).sum()
        return (
            self._at_least((ours + slack)[used], (theirs - under)[used])
            and self._at_least((slack - ours)[free], (-theirs - over)[free])
            and self.low <= self.high
        )

    def _at_least(self, values: np.ndarray, bounds: np.ndarray) -> bool:
        """Keep the factors for which `factor * values >= bounds`, and return whether any can."""
        self.low = (bounds / values)[values > 0].max(initial=self.low)
        self.high = (bounds / values)[values < 0].min(initial=self.high)
        return not (bounds[values == 0] > 0).any()

    def cause(self, report: Report) -> Cause | None:
        near_one = self.sign > 0 and self.low - self.least < 1 < self.high + self.least
        if near_one or not 0 < self.low <= self.high < inf or not self.ours:
            return None
        factor = min(max(self.theirs / self.ours, self.low), self.high)
        shown = max(factor, 1 / factor)
        tidy = float(f"{shown:.3g}")
        shown = tidy if self.low <= (tidy if factor >= 1 else 1 / tidy) <= self.high else shown
        how = "times" if factor >= 1 or shown == 1 else "divided by"
        return Cause("scale", f"the reference is ours {how} {self.sign * shown:.6g}")


Candidate = _Known | _Rounding | _Scale


def explain(pairs: Iterable[Pair], report: Report) -> Cause | None:
    """Return the one cause that explains a mismatch, or None. `pairs` is read again."""
    assert report.first
    first = report.first.pair
    filter, display = first.recipe
    if display.rgb or display.contrast or filter.first_pass.needs_whole_frame:
        return None
    with np.errstate(all="ignore"):
        cause = _search(pairs, report, lambda pair: pair)
        if not cause and first.has_own_units:  # an overflow can hide which units were meant
            cause = _search(pairs, report, Pair.in_own_units)
    # A few stray pixels on the border are not a different border rule.
    if not cause and not report.mismatched_inside and 10 * report.mismatched >= report.outermost:
        inner = inside(first, Region.whole(first.source.shape))
        cause = None if 0 in inner.shape else Cause("border", "only the border differs")
    if cause and cause.name == "border":
        return cause._replace(sentence=f"{cause.sentence}; --ignore-border leaves it out")
    return cause


def _search(pairs: Iterable[Pair], report: Report, units: Callable[[Pair], Pair]) -> Cause | None:
    def prepared(pair: Pair) -> Pair:
        pair = units(pair) if pair.has_own_units else pair
        if pair.theirs and pair.recipe.display.upright and pair.source.bottom_up:
            stored = replace(pair.theirs.frame, samples=pair.theirs.frame.samples[::-1])
            return pair._replace(theirs=pair.theirs._replace(frame=stored))
        return pair

    # Nearly every mistake is ruled out by a few rows at the first mismatch.
    assert report.first
    first, top = prepared(report.first.pair), report.first.y
    height, width = first.source.shape[-2:]
    near = Region(0, top, width, min(height - top, 3 + PROBED_PIXELS // width))
    probe = ComparedRows(first, near, report)
    known = mistakes(first.recipe, first.source.shape, probe.dtype)
    candidates: list[Candidate] = [_Rounding()]
    candidates += (_Known(mistake) for mistake in known if _Known(mistake).fits(probe))
    candidates += _Scale(1), _Scale(-1)

    for pair in map(prepared, pairs):
        for band in Region.whole(pair.source.shape).bands(COMPARED_PIXELS):
            rows = ComparedRows(pair, band, report)
            candidates = [candidate for candidate in candidates if candidate.fits(rows)]
            if not candidates:
                return None
    cause = next(filter(None, (candidate.cause(report) for candidate in candidates)), None)
    widened = first.theirs and first.theirs.gain > 1 and not first.recipe.is_mask
    if cause and cause.name == "rounding" and widened and not first.own_units:
        return Cause("scale", "the reference is 8-bit, and so is read as 257 times ours")
    return cause
