"""The one table of keys. It drives the handlers, the controls, the help panel and the manual."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sobelgl.filter import MEASURES
from sobelgl.options import Auto
from sobelgl.picture import COLOURS, VIEWS
from sobelgl.viewer.state import Command, State, TurnFile, camera

NOISE_KEY, SAVE_KEY = "n", "Ctrl+S"
HELP_KEYS, QUIT_KEYS, KERNEL_KEYS = ("h", "?"), ("Esc", "q"), ("t", "s")
STEP_KEYS = {  # back and on
    "depth": ("Left", "Right"),
    "time": ("Shift+Left", "Shift+Right"),
    "channel": ("Down", "Up"),
    "file": ("PageUp", "PageDown"),
}
CYCLED = tuple(name for name, measure in MEASURES.items() if not measure.ridges_of)


class Binding(NamedTuple):
    """Keys, their line in the help, and what they do."""

    keys: str  # with spaces between them
    does: str
    action: Callable[[State], State] | None = None  # None for what the mouse does
    needs: Auto = Auto.NOTHING  # the key waits until these have been measured


def _edges_by(kernel: str) -> Callable[[State], State]:
    return lambda s: s.with_view("edges").with_filter(kernel=kernel)


def _auto(state: State, from_frame: bool) -> State:
    tuning = state.tuning.automated(Auto.STRENGTH | Auto.CONTRAST)
    return state.tuned(tuning._replace(from_frame=from_frame))


def _smoother(state: State, by: int) -> State:
    return state.all_tuned(lambda tuning: tuning.with_smooth(state.tuning.next_smooth(by)))


def _higher_threshold(state: State, by: int) -> State:
    threshold = state.tuning.next_threshold(by)
    if state.recipe.is_mask and not threshold:  # the mask would be all white
        return state
    return state.tuned(state.tuning.with_threshold(threshold))


def _denoised(state: State) -> State:
    return state.all_tuned(lambda tuning: tuning.automated(Auto.FILTER))


def _plain(state: State) -> State:
    state = state.with_outlines(False)
    state = state.all_tuned(lambda tuning: tuning.with_smooth(0.0).with_threshold(0.0))
    return state.with_view("edges") if state.display.layers.mask else state


def _next_measure(state: State) -> State:
    if state.filter.is_outline:
        return state.with_outlines(False)
    state = state.all_tuned(lambda tuning: tuning.outdated(Auto.THRESHOLD))
    names = [name for name in CYCLED if state.filter.spacing or not MEASURES[name].needs_volume]
    return state.with_filter(measure=_following(names, state.filter.measure))


def _next_view(state: State) -> State:
    return state.with_view(_following(list(VIEWS), state.display.view))


def _next_colours(state: State) -> State:
    return state.with_display(colours=_following(COLOURS, state.display.colours))


def _following(choices: Sequence[str], current: str) -> str:
    return choices[(choices.index(current) + 1) % len(choices)]


SECTIONS = {
    "Strength": [
        Binding("= +", "stronger", lambda s: s.tuned(s.tuning.stronger(1)), Auto.STRENGTH),
        Binding("-", "weaker", lambda s: s.tuned(s.tuning.stronger(-1)), Auto.STRENGTH),
        Binding("0", "strength 1", lambda s: s.tuned(s.tuning.with_strength(1.0))),
        Binding("a", "auto strength and contrast", partial(_auto, from_frame=False)),
        Binding("A", "auto, from this frame alone", partial(_auto, from_frame=True)),
        Binding(
            "x",
            "mark saturated pixels",
            lambda s: s._replace(mark_saturated=not s.mark_saturated),
        ),
    ],
    "Noise": [
        Binding(NOISE_KEY, "auto smoothing and threshold", _denoised),
        Binding("N", "no smoothing or threshold", _plain),
        Binding("]", "more smoothing", partial(_smoother, by=1), Auto.SMOOTH),
        Binding("[", "less smoothing", partial(_smoother, by=-1), Auto.SMOOTH),
        Binding(".", "higher threshold", partial(_higher_threshold, by=1), Auto.ALL),
        Binding(",", "lower threshold", partial(_higher_threshold, by=-1), Auto.ALL),
    ],
    "View": [
        Binding("w", "next view", _next_view),
        Binding("e", "edges", _edges_by("tuned")),
        Binding("t", "edges, by the texture kernel", _edges_by("texture")),
        Binding("s", "edges, by the shared-memory kernel", _edges_by("shared")),
        Binding("i", "image", partial(State.with_view, view="image")),
        Binding("o", "edges over the image", partial(State.with_view, view="overlay")),
        Binding("v", "split; drag the divider", partial(State.with_view, view="split")),
        Binding("k", "mask: white from the threshold up", partial(State.with_view, view="mask")),
        Binding("m", f"next measure: {', '.join(CYCLED)}", _next_measure, Auto.STRENGTH),
        Binding("l", "outlines, on or off", lambda s: s.with_outlines(not s.filter.is_outline)),
        Binding("3", "filter in 3-D, on or off", lambda s: s.with_volume(not s.filter.spacing)),
        Binding("c", "next colour map", _next_colours),
        Binding("right-drag", "image contrast (across) and level (up)"),
    ],
    "Moving": [
        Binding("wheel", "zoom at the cursor"),
        Binding("drag", "pan; on the timeline, scrub"),
        Binding("f", "fit", lambda s: s._replace(zoom=None)),
        Binding("1", "actual size", lambda s: camera.zoom_to(s, 1.0)),
    ],
    "Frames": [
        Binding("Left", "frame or slice back", partial(State.step, by=-1)),
        Binding("Right", "frame or slice on", partial(State.step, by=1)),
        Binding("Shift+wheel", "step through frames or slices"),
        Binding("Shift+Left", "time point back", partial(State.step_time, by=-1)),
        Binding("Shift+Right", "time point on", partial(State.step_time, by=1)),
        Binding("Home", "first frame or slice", partial(State.seek, depth=0)),
        Binding("End", "last frame or slice", lambda s: s.seek(depth=s.depths - 1)),
        Binding("Space", "play or pause; freeze a live feed", State.play_or_freeze),
        Binding(
            "b",
            "frame or slice in best focus",
            lambda s: s._replace(seeking_focus=s.depths > 1, playing=False),
        ),
        Binding("Up", "next channel", partial(State.turn_channel, by=1), Auto.ALL),
        Binding("Down", "previous channel", partial(State.turn_channel, by=-1), Auto.ALL),
    ],
    "Files": [
        Binding("PageUp", "previous file", lambda s: s.ask(TurnFile(-1))),
        Binding("PageDown", "next file", lambda s: s.ask(TurnFile(1))),
        Binding("drop", "open files or a folder"),
        Binding(
            SAVE_KEY,
            "save the data, and the frame as seen",
            lambda s: s.ask(Command.SAVE),
            Auto.ALL,
        ),
        Binding(" ".join(HELP_KEYS), "help", lambda s: s._replace(help=not s.help)),
        Binding(" ".join(QUIT_KEYS), "quit", lambda s: s.ask(Command.QUIT)),
    ],
}

BINDINGS = {key: row for rows in SECTIONS.values() for row in rows for key in row.keys.split()}


def unusable(state: State, several_files: bool) -> frozenset[str]:
    """Return the keys that have nothing to act on."""
    extent = state.axes.extent
    usable = {
        (*STEP_KEYS["depth"], "Shift+wheel", "Home", "End", "b"): extent.depth > 1,
        STEP_KEYS["time"]: extent.time > 1,
        STEP_KEYS["channel"]: extent.channel > 1,
        STEP_KEYS["file"]: several_files,
        ("Space",): extent.depth > 1 or state.streaming or state.frozen,
        ("3", "A"): extent.depth > 1 or state.filter.spacing,
    }
    return frozenset(key for names, works in usable.items() if not works for key in names)


def press(state: State, key: str) -> State:
    """Apply a key, or hold it until the measurements that it depends on are done.

    Shift and Caps Lock are ignored where they mean nothing.
    """
    names = (key, key.lower(), key.removeprefix("Shift+"))
    key = next((name for name in names if name in BINDINGS), "")
    if not key:
        return state
    # Quitting waits only for a save, and not even for that the second time.
    held = set(state.held_keys)
    if key in HELP_KEYS or (key in QUIT_KEYS and (SAVE_KEY not in held or held & {*QUIT_KEYS})):
        return _apply(state, key)
    return release_held(state._replace(held_keys=(*state.held_keys, key)))


def release_held(state: State) -> State:
    """Apply the held keys in order, as far as their measurements are done."""
    while state.held_keys and not _must_wait(state, key := state.held_keys[0]):
        state = _apply(state._replace(held_keys=state.held_keys[1:]), key)
    return state


def _must_wait(state: State, key: str) -> bool:
    tuning = state.tuning
    needs = Auto.ALL if tuning.from_frame else BINDINGS[key].needs
    if key == SAVE_KEY and any(each.due & Auto.FILTER for each in state.tunings):
        return True
    return bool(state.requests or state.seeking_focus or tuning.due & needs)


def _apply(state: State, key: str) -> State:
    action = BINDINGS[key].action
    return action(state._replace(message="", dismissed=True)) if action else state
