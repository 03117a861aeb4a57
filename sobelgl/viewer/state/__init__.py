"""Everything about the view, as plain data. Functions return a changed copy."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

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


def starting(options: Options) -> State:
    """Return the state in which a window opens."""
    display = options.display._replace(rgb=True, upright=True)
    return State(options, display, (Tuning.given(options),), MEASURES[options.measure].ridges_of)


def ask(state: State, request: Request) -> State:
    """Add a request for the loop to serve."""
    return state._replace(requests=(*state.requests, request))


def tuned(state: State, tuning: Tuning) -> State:
    """Set the tuning of the channel on the screen."""
    tunings = list(state.tunings)
    tunings[state.position.channel] = tuning
    return state._replace(tunings=tuple(tunings))


def all_tuned(state: State, change: Callable[[Tuning], Tuning]) -> State:
    """Change every channel's tuning."""
    return state._replace(tunings=tuple(map(change, state.tunings)))


def with_filter(state: State, **changes: Any) -> State:
    """Change those fields of every channel's filter."""
    return all_tuned(state, lambda tuning: tuning.with_filter(**changes))


def with_display(state: State, **changes: Any) -> State:
    """Change those fields of the display."""
    return state._replace(display=state.display._replace(**changes))


def with_view(state: State, view: str) -> State:
    """Switch the view. A mask gets an automatic threshold if it has none."""
    if VIEWS[view].mask:
        state = all_tuned(state, lambda t: t if t.filter.threshold else t.automated(Auto.THRESHOLD))
    return with_display(state, view=view)


def with_outlines(state: State, shown: bool) -> State:
    """Show outlines in place of the edges, or go back."""
    if shown == state.filter.is_outline:
        return state
    state, view = with_volume(state, False), state.display.view
    measure = "canny" if shown else state.edge_measure
    state = with_filter(state._replace(edge_measure=state.filter.measure), measure=measure)
    state = all_tuned(state, Tuning.with_outlines if shown else Tuning.without_outlines)
    return with_view(state, view if VIEWS[view].edges or not shown else "overlay")


def with_volume(state: State, volume: bool) -> State:
    """Filter in three dimensions, or in two. The loop then sets the spacing, or turns it off."""
    if volume == bool(state.filter.spacing):
        return state
    state = with_filter(with_outlines(state, False), spacing=CUBIC if volume else None)
    if MEASURES[state.filter.measure].needs_volume:
        state = with_filter(state, measure=FILTER.measure)
    return all_tuned(state, lambda tuning: tuning.outdated(Auto.FILTER | Auto.STRENGTH))


def as_drawn(state: State, last: State) -> State:
    """Return the state to draw, which has the last picture's values while it awaits a mask's."""
    if state.awaits_mask and len(last.tunings) == len(state.tunings):
        return state._replace(display=last.display, tunings=last.tunings)
    return state


def fitted_to(state: State, image: tuple[int, int], axes: Axes) -> State:
    """Adapt the state to frames of this size and these axes, keeping what it can of the view."""
    if (image, axes, len(state.tunings)) == (state.image, state.axes, axes.extent.channel):
        return state
    channels, position = axes.extent.channel, axes.clamped(state.position)
    further = state.tuning.outdated(Auto.ALL)._replace(ready=False)
    fresh = channels != len(state.tunings) or not state.tuning.ready
    state = state._replace(
        image=image,
        zoom=state.zoom if image == state.image else None,
        axes=axes,
        position=position,
        tunings=(state.tunings + (further,) * channels)[:channels],
        playing=state.playing and axes.extent.depth > 1,
    )
    return _with_channel_values(state) if fresh else state


def _with_channel_values(state: State) -> State:
    """Apply the options that give a value for each channel."""
    try:
        filters = state.given.filters(len(state.tunings))
    except InputError as error:
        return with_view(state, state.display.view)._replace(message=str(error))
    tunings = []
    for tuning, filter in zip(state.tunings, filters, strict=True):
        if isinstance(state.given.smooth, PerChannel):
            tuning = tuning.with_smooth(filter.smooth)
        if isinstance(state.given.threshold, PerChannel):
            tuning = tuning.with_thresholds(filter.low, filter.threshold)
        tunings.append(tuning)
    return state._replace(tunings=tuple(tunings))


def seek(state: State, **where: int) -> State:
    """Go to a depth or a time, and stop there."""
    position = state.axes.clamped(state.position._replace(**where))
    return state._replace(position=position, playing=False, seeking_focus=False)


def step(state: State, by: int) -> State:
    """Move along depth or, with only one frame, through the channels or else the files."""
    if state.depths > 1:
        return seek(state, depth=state.position.depth + by)
    return turn_channel(state, by) if len(state.tunings) > 1 else ask(state, TurnFile(by))


def step_time(state: State, by: int) -> State:
    """Move through time, or as `step` does if there is none."""
    if state.axes.extent.time > 1:
        return seek(state, time=state.position.time + by)
    return step(state, by)


def turn_channel(state: State, by: int) -> State:
    """Go to the next or previous channel."""
    channel = (state.position.channel + by) % len(state.tunings)
    return state._replace(position=state.position._replace(channel=channel))


def play_or_freeze(state: State) -> State:
    """Play or pause a stack, or freeze or resume a live feed."""
    if state.streaming or state.frozen:
        return state._replace(frozen=not state.frozen, playing=False)
    return state._replace(playing=not state.playing and state.depths > 1, seeking_focus=False)
