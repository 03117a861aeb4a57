"""Everything about the view, as plain data. Methods return a changed copy."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from sobelgl.core.errors import InputError
from sobelgl.filter import MEASURES, Filter
from sobelgl.filter.passes import CUBIC
from sobelgl.gl.screen import Dropped
from sobelgl.options import FILTER, Auto, Options, PerChannel
from sobelgl.picture import VIEWS, Display, Recipe
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.state.tuning import Tuning


class Drag(Enum):
    """What the mouse is dragging."""

    IMAGE = auto()
    DIVIDER = auto()
    TIMELINE = auto()
    CONTRAST = auto()
    CLICK = auto()  # the button is down on a control
    NUMBER = auto()


class Command(Enum):
    """A request with no argument."""

    SAVE = auto()
    QUIT = auto()


class TurnFile(NamedTuple):
    """A request for the next or previous file."""

    by: int


Request = Command | TurnFile | Dropped


class State(NamedTuple):
    """The view."""

    given: Options = Options()  # the options of the command or the program
    display: Display = Display()  # but each channel has its own strength and contrast
    tunings: tuple[Tuning, ...] = (Tuning(),)  # one for each channel
    edge_measure: str = ""  # while outlines are shown, the measure to go back to
    mark_saturated: bool = False
    help: bool = False

    window: tuple[int, int] = (0, 0)  # framebuffer pixels across and down
    scale: float = 1.0  # the scale of text and bars
    image: tuple[int, int] = (1, 1)  # pixels across and down
    zoom: float | None = None  # screen pixels per image pixel; None is fitted
    centre: tuple[float, float] = (0, 0)  # the image point mid-screen, unless fitted
    cursor: tuple[float, float] | None = None
    dragging: Drag | None = None
    grabbed: tuple[str, ...] = ()  # the keys of the control on which the button went down
    part_step: float = 0.0  # what a drag or the wheel has added to a number, short of a step

    axes: Axes = Axes()
    position: Position = Position()
    playing: bool = False
    seeking_focus: bool = False  # true from the key until the whole focus curve is known
    streaming: bool = False  # a program may give another array at any moment
    frozen: bool = False  # the user has stopped new arrays from being shown

    message: str = ""
    dismissed: bool = False  # a key has been pressed, so this file gets no further hints
    requests: tuple[Request, ...] = ()  # served by the end of the loop's iteration
    held_keys: tuple[str, ...] = ()  # pressed, and waiting for a measurement

    @property
    def tuning(self) -> Tuning:
        """The tuning of the channel on the screen."""
        return self.tunings[self.position.channel]

    @property
    def filter(self) -> Filter:
        """The filter of the channel on the screen, even while only its image is shown."""
        return self.tuning.filter

    @property
    def recipe(self) -> Recipe:
        """What is on the screen."""
        filter, strength, contrast = self.filter, self.tuning.strength, self.tuning.contrast
        return Recipe.of(filter, self.display._replace(strength=strength, contrast=contrast))

    @property
    def awaits_mask(self) -> bool:
        """Whether it shows outlines or a mask, whose smoothing or threshold is being measured."""
        return self.recipe.is_mask and bool(self.tuning.due & Auto.FILTER)

    @property
    def depths(self) -> int:
        """The number of frames along the timeline."""
        return self.axes.extent.depth

    def ask(self, request: Request) -> Self:
        """Add a request for the loop to serve."""
        return self._replace(requests=(*self.requests, request))

    def tuned(self, tuning: Tuning) -> Self:
        """Set the tuning of the channel on the screen."""
        tunings = list(self.tunings)
        tunings[self.position.channel] = tuning
        return self._replace(tunings=tuple(tunings))

    def all_tuned(self, change: Callable[[Tuning], Tuning]) -> Self:
        """Change every channel's tuning."""
        return self._replace(tunings=tuple(map(change, self.tunings)))

    def with_filter(self, **changes: Any) -> Self:
        """Change those fields of every channel's filter."""
        return self.all_tuned(lambda tuning: tuning.with_filter(**changes))

    def with_display(self, **changes: Any) -> Self:
        """Change those fields of the display."""
        return self._replace(display=self.display._replace(**changes))

    def with_view(self, view: str) -> Self:
        """Switch the view. A mask gets an automatic threshold if it has none."""
        state = self.with_display(view=view)
        if not VIEWS[view].mask:
            return state
        return state.all_tuned(lambda t: t if t.filter.threshold else t.automated(Auto.THRESHOLD))

    def with_outlines(self, shown: bool) -> Self:
        """Show outlines in place of the edges, or go back."""
        if shown == self.filter.is_outline:
            return self
        state, view = self.with_volume(False), self.display.view
        measure = "canny" if shown else state.edge_measure
        state = state._replace(edge_measure=state.filter.measure).with_filter(measure=measure)
        state = state.all_tuned(Tuning.with_outlines if shown else Tuning.without_outlines)
        return state.with_view(view if VIEWS[view].edges or not shown else "overlay")

    def with_volume(self, volume: bool) -> Self:
        """Filter in three dimensions or in two. The loop then sets the spacing, or turns it off."""
        if volume == bool(self.filter.spacing):
            return self
        state = self.with_outlines(False).with_filter(spacing=CUBIC if volume else None)
        if MEASURES[state.filter.measure].needs_volume:
            state = state.with_filter(measure=FILTER.measure)
        return state.all_tuned(lambda tuning: tuning.outdated(Auto.FILTER | Auto.STRENGTH))

    def as_drawn(self, last: Self) -> Self:
        """Return the state to draw. It has the last picture's values while it awaits a mask's."""
        if self.awaits_mask and len(last.tunings) == len(self.tunings):
            return self._replace(display=last.display, tunings=last.tunings)
        return self

    def fitted_to(self, image: tuple[int, int], axes: Axes) -> Self:
        """Adapt it to frames of this size and these axes, keeping what it can of the view."""
        if (image, axes, len(self.tunings)) == (self.image, self.axes, axes.extent.channel):
            return self
        channels, position = axes.extent.channel, axes.clamped(self.position)
        further = self.tuning.outdated(Auto.ALL)._replace(ready=False)
        fresh = channels != len(self.tunings) or not self.tuning.ready
        state = self._replace(
            image=image,
            zoom=self.zoom if image == self.image else None,
            axes=axes,
            position=position,
            tunings=(self.tunings + (further,) * channels)[:channels],
            playing=self.playing and axes.extent.depth > 1,
        )
        return state._with_channel_values() if fresh else state

    def _with_channel_values(self) -> Self:
        """Apply the options that give a value for each channel."""
        try:
            filters = self.given.filters(len(self.tunings))
        except InputError as error:
            return self.with_view(self.display.view)._replace(message=str(error))
        tunings = []
        for tuning, filter in zip(self.tunings, filters, strict=True):
            if isinstance(self.given.smooth, PerChannel):
                tuning = tuning.with_smooth(filter.smooth)
            if isinstance(self.given.threshold, PerChannel):
                tuning = tuning.with_thresholds(filter.low, filter.threshold)
            tunings.append(tuning)
        return self._replace(tunings=tuple(tunings))

    def seek(self, **where: int) -> Self:
        """Go to a depth or a time, and stop there."""
        position = self.axes.clamped(self.position._replace(**where))
        return self._replace(position=position, playing=False, seeking_focus=False)

    def step(self, by: int) -> Self:
        """Move along depth or, with only one frame, through the channels or else the files."""
        if self.depths > 1:
            return self.seek(depth=self.position.depth + by)
        return self.turn_channel(by) if len(self.tunings) > 1 else self.ask(TurnFile(by))

    def step_time(self, by: int) -> Self:
        """Move through time, or as `step` does if there is none."""
        if self.axes.extent.time > 1:
            return self.seek(time=self.position.time + by)
        return self.step(by)

    def turn_channel(self, by: int) -> Self:
        """Go to the next or previous channel."""
        channel = (self.position.channel + by) % len(self.tunings)
        return self._replace(position=self.position._replace(channel=channel))

    def play_or_freeze(self) -> Self:
        """Play or pause a stack, or freeze or resume a live feed."""
        if self.streaming or self.frozen:
            return self._replace(frozen=not self.frozen, playing=False)
        return self._replace(playing=not self.playing and self.depths > 1, seeking_focus=False)


def starting(options: Options) -> State:
    """Return the state in which a window opens."""
    display = options.display._replace(rgb=True, upright=True)
    return State(options, display, (Tuning.given(options),), MEASURES[options.measure].ridges_of)
