"""The numbers that suit one channel's data. Each is either the user's or automatic."""

from itertools import count
from math import floor, log10
from typing import Any, NamedTuple

from sobelgl.auto.strength import rounded
from sobelgl.filter import Filter
from sobelgl.filter.passes import FLOAT32_MAX, MAX_SMOOTH, WHITE
from sobelgl.options import DISPLAY, Auto, Options
from sobelgl.picture import Contrast

NOTCHES_PER_DOUBLING = 4
SIGMAS = 0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0, 11.0, float(MAX_SMOOTH)
LEAST_THRESHOLD = 1 / 16  # as a share of the edge value that is white; one step lower is 0


class Tuning(NamedTuple):
    """One channel's filter, strength and contrast."""

    filter: Filter = Filter()
    # Strength is counted in notches from a base, so that up and down return to it exactly.
    base: float = DISPLAY.strength
    notches: int = 0
    contrast: Contrast = (0.0, 1.0)

    automatic: Auto = Auto.NOTHING
    due: Auto = Auto.NOTHING  # the automatic values that are still to be measured
    implied: Auto = Auto.NOTHING  # those that are automatic only because outlines are shown
    from_frame: bool = False  # measure the current frame, not the whole stack
    ready: bool = False  # whether its first measurement is done; until then nothing is drawn

    @classmethod
    def given(cls, options: Options) -> "Tuning":
        """Return the tuning that the options ask for. Values for each channel are set later."""
        tuning = cls(options.filter()).automated(Auto.STRENGTH | Auto.CONTRAST | options.automatic)
        if isinstance(options.strength, float):
            tuning = tuning.with_strength(options.strength)
        return tuning.with_contrast(options.contrast) if options.contrast else tuning

    @property
    def strength(self) -> float:
        """The strength, rounded so that it can be printed and passed back."""
        return rounded(self.base * 2 ** (self.notches / NOTCHES_PER_DOUBLING))

    def with_filter(self, **changes: Any) -> "Tuning":
        """Change those fields of the filter."""
        return self._replace(filter=self.filter._replace(**changes))

    def automated(self, which: Auto) -> "Tuning":
        """Make those values automatic, and measure them and the strength again."""
        changed = self._replace(automatic=self.automatic | which, implied=self.implied & ~which)
        return changed.outdated(which | Auto.STRENGTH)

    def with_outlines(self) -> "Tuning":
        """Make a smoothing or threshold that is not in use automatic, as outlines need both."""
        unused = Auto.NOTHING if self.filter.smooth else Auto.SMOOTH
        unused = (unused if self.filter.threshold else unused | Auto.THRESHOLD) & ~self.automatic
        return self.automated(unused).outdated(Auto.FILTER)._replace(implied=unused)

    def without_outlines(self) -> "Tuning":
        """Undo `with_outlines`, but keep what the user has set since."""
        changed = self.with_smooth(0.0) if Auto.SMOOTH in self.implied & self.automatic else self
        if Auto.THRESHOLD in self.implied & self.automatic:
            changed = changed.with_threshold(0.0)
        return changed._replace(implied=Auto.NOTHING).outdated(Auto.FILTER | Auto.STRENGTH)

    def outdated(self, which: Auto) -> "Tuning":
        """Measure those values again, if they are automatic."""
        return self._replace(due=self.due | (self.automatic & which))

    def _manual(self, which: Auto) -> "Tuning":
        return self._replace(automatic=self.automatic & ~which, due=self.due & ~which)

    def with_strength(self, strength: float) -> "Tuning":
        """Set the strength."""
        return self._manual(Auto.STRENGTH)._replace(base=strength, notches=0)

    def with_contrast(self, contrast: Contrast) -> "Tuning":
        """Set the contrast."""
        return self._manual(Auto.CONTRAST)._replace(contrast=contrast)

    def with_smooth(self, sigma: float) -> "Tuning":
        """Set the smoothing, and measure the values that depend on it again."""
        changed = self._manual(Auto.SMOOTH).with_filter(smooth=sigma)
        same = sigma == self.filter.smooth
        return changed if same else changed.outdated(Auto.STRENGTH | Auto.THRESHOLD)

    def with_threshold(self, threshold: float) -> "Tuning":
        """Set the threshold. The lower one keeps its proportion to it."""
        share = self.filter.low / self.filter.threshold if self.filter.threshold else 0.5
        return self.with_thresholds(min(float(f"{share * threshold:.3g}"), threshold), threshold)

    def with_thresholds(self, low: float, high: float) -> "Tuning":
        """Set both thresholds."""
        return self._manual(Auto.THRESHOLD).with_filter(threshold=high, low=low)

    def stronger(self, notches: int) -> "Tuning":
        """Step the strength up or down."""
        if not self.base:
            return self.with_strength(1.0) if notches > 0 else self
        changed = self._manual(Auto.STRENGTH)._replace(notches=self.notches + notches)
        return changed if 1e-37 < changed.strength < FLOAT32_MAX / 2 else self

    def next_smooth(self, by: int) -> float:
        """Return the next sigma up or down."""
        now = self.filter.smooth
        return next((sigma for sigma in SIGMAS[::by] if by * (sigma - now) > 0), now)

    def next_threshold(self, by: int) -> float:
        """Return the next threshold up or down, among round numbers ten to a decade."""
        least = LEAST_THRESHOLD * WHITE / (self.strength or 1)
        now = self.filter.threshold or least
        powers = count(floor(10 * log10(now)) - by, by)
        steps = (float(f"{10 ** (power / 10):.2g}") for power in powers)
        found = next(step for step in steps if by * (step - now) > 0)
        return 0.0 if by < 0 and found < least else min(found, FLOAT32_MAX)

    def for_next_file(self, given: "Tuning") -> "Tuning":
        """Keep the smoothing and what the command gave, and measure the rest again."""
        automatic = self.automatic | (given.automatic & (Auto.STRENGTH | Auto.CONTRAST))
        was_given = given.filter.threshold and Auto.THRESHOLD not in given.automatic
        if self.filter.threshold and not was_given:
            automatic |= Auto.THRESHOLD
        return self._replace(automatic=automatic, due=automatic, from_frame=False, ready=False)
