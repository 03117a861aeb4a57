"""Everything about the view, as plain data. Functions return a changed copy."""

from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from sobelgl.core.errors import InputError
from sobelgl.core.measures import MEASURES, VIEWS, View
from sobelgl.core.options import Auto, Options, PerChannel, low_and_high
from sobelgl.core.settings import CUBIC, Settings, Spacing
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.state.tuning import Tuning


class Drag(Enum):
    """What the mouse is dragging."""

    IMAGE = auto()
    DIVIDER = auto()
    TIMELINE = auto()
    CONTRAST = auto()


class Command(Enum):
    """A request with no argument."""

    SAVE = auto()
    QUIT = auto()


class TurnFile(NamedTuple):
    """A request for the next or previous file."""

    by: int


class Open(NamedTuple):
    """A request for dropped files."""

    paths: tuple[Path, ...]


Request = Command | TurnFile | Open


class State(NamedTuple):
    """The view."""

    given: Options = Options()  # by the command or the program
    view: str = "edges"
    measure: str = "l1"  # while outlines are shown, the one to go back to
    outlines: bool = False
    volume: bool = False
    spacing: Spacing = CUBIC  # of the stack's voxels, while it is shown as a volume
    kernel: str = "tuned"
    colours: str = "grey"
    mark_saturated: bool = False
    help: bool = False
    divider: float = 0.5  # of the window's width
    tunings: tuple[Tuning, ...] = (Tuning(),)  # of each channel

    window: tuple[int, int] = (0, 0)  # framebuffer pixels across and down
    scale: float = 1.0  # of text and bars
    image: tuple[int, int] = (1, 1)  # pixels across and down
    zoom: float | None = None  # screen pixels per image pixel; None is fitted
    centre: tuple[float, float] = (0, 0)  # the image point mid-screen, unless fitted
    cursor: tuple[float, float] | None = None
    dragging: Drag | None = None

    axes: Axes = Axes()
    position: Position = Position()
    playing: bool = False
    seeking_focus: bool = False  # until the whole curve is known
    streaming: bool = False  # a program may give another array at any moment
    frozen: bool = False  # the user has stopped new arrays from being shown

    message: str = ""
    dismissed: bool = False  # a key has cleared the messages about this file, even those to come
    requests: tuple[Request, ...] = ()  # served by the end of the loop's iteration
    held_keys: tuple[str, ...] = ()  # pressed, and waiting for a measurement

    @property
    def tuning(self) -> Tuning:
        """The tuning of the channel on the screen."""
        return self.tunings[self.position.channel]

    @property
    def layers(self) -> View:
        """The view's record."""
        return VIEWS[self.view]

    @property
    def settings(self) -> Settings:
        """What is on the screen."""
        return self.settings_of(self.tuning)

    def settings_of(self, tuning: Tuning) -> Settings:
        """Return the settings for a channel with this tuning."""
        return Settings(
            tuning.strength,
            "canny" if self.outlines else self.measure,
            self.view,
            "uint16",
            self.kernel,
            smooth=tuning.smooth,
            threshold=tuning.threshold,
            low=tuning.low if self.outlines else 0.0,
            spacing=self.spacing if self.volume else None,
        )

    @property
    def depths(self) -> int:
        """The number of frames along the timeline."""
        return self.axes.extent.depth


def starting(options: Options) -> State:
    """Return the state in which a window opens."""
    ridges_of = MEASURES[options.measure].ridges_of
    state = State(
        given=options,
        measure=ridges_of or options.measure,
        outlines=bool(ridges_of),
        volume=options.volume,
        kernel=options.kernel,
        colours=options.colours or "grey",
        divider=options.divider,
        tunings=(Tuning.given(options),),
    )
    return with_view(state, options.view)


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


def with_view(state: State, view: str) -> State:
    """Switch the view. A mask gets an automatic threshold if it has none."""
    if VIEWS[view].mask:
        state = all_tuned(state, lambda t: t if t.threshold else t.automated(Auto.THRESHOLD))
    return state._replace(view=view)


def with_outlines(state: State, shown: bool) -> State:
    """Show outlines in place of the edges, or go back."""
    if shown == state.outlines:
        return state
    state = all_tuned(
        with_volume(state, False), Tuning.with_outlines if shown else Tuning.without_outlines
    )
    view = state.view if state.layers.edges or not shown else "overlay"
    return with_view(state._replace(outlines=shown), view)


def with_volume(state: State, volume: bool) -> State:
    """Filter in three dimensions, or in two. The loop turns it off again for any other stack."""
    if volume == state.volume:
        return state
    state = all_tuned(
        with_outlines(state, False), lambda t: t.outdated(Auto.FILTER | Auto.STRENGTH)
    )
    measure = "l1" if MEASURES[state.measure].needs_volume else state.measure
    return state._replace(volume=volume, measure=measure)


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
    given, tunings = state.given, list(state.tunings)
    for channel, tuning in enumerate(tunings):
        try:
            settings = given.settings("uint16", channel, len(tunings))
        except InputError as error:
            return with_view(state, state.view)._replace(message=str(error))
        if isinstance(given.smooth, PerChannel):
            tuning = tuning.with_smooth(settings.smooth)
        if isinstance(given.threshold, PerChannel):
            tuning = tuning.with_thresholds(*low_and_high(given.threshold.values[channel]))
        tunings[channel] = tuning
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


def following(choices: tuple[str, ...], current: str) -> str:
    """Return the choice after the current one, wrapping round."""
    return choices[(choices.index(current) + 1) % len(choices)]
