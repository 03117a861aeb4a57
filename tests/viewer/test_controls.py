"""The controls for the pointer: as pure functions, and in the window."""

from functools import reduce

import needs
import numpy as np
import pointing
import pytest

from sobelgl.engines.frame import Frame
from sobelgl.gl.screen import Button, Pointer, Unlinked, Wheel
from sobelgl.options import Options
from sobelgl.picture import VIEWS, Recipe
from sobelgl.viewer.drawing import panels, status
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State, keys, starting
from sobelgl.viewer.state.axes import Axes
from sobelgl.viewer.state.input import Control, handle
from sobelgl.viewer.state.tuning import Tuning

STRENGTH, SAVE = Control((0, 700, 100, 720), ("-", "=")), Control((100, 700, 150, 720), ("Ctrl+S",))
STATE = State(window=(1280, 720), tunings=(Tuning(ready=True),))
DOWN, UP = Button(True), Button(False)


def after(*events, state=STATE):
    return reduce(lambda state, event: handle(state, event, [STRENGTH, SAVE]), events, state)


def at(x):
    return Pointer((x, 710))


@pytest.mark.parametrize(
    ("events", "notches"),
    [
        ([at(20), DOWN, UP], -1),
        ([at(80), DOWN, at(84), UP], 1),
        ([at(20), DOWN, at(50), UP], 2),
        ([at(80), DOWN, at(500), at(80), UP], 0),
        ([at(20), Wheel(1.2), Wheel(1.2), Wheel(0.53)], 3),
        ([at(20), *[Wheel(-0.25)] * 9], -2),
        ([at(20), Button(True, right=True), UP], 0),
        ([at(20), DOWN, Unlinked(), at(90), UP], 0),
    ],
)
def test_a_number_is_clicked_dragged_and_turned(events, notches):
    state = after(*events)
    assert (state.tuning.notches, state.dragging, state.zoom) == (notches, None, None)


def test_only_a_whole_click_saves():
    assert after(at(120), DOWN, UP).requests
    for events in ([DOWN, at(300), UP], [Wheel(1)], [DOWN, Unlinked(), UP], [UP]):
        assert not after(at(120), *events).requests


def test_a_link_that_is_cut_ends_a_drag():
    state = after(Pointer((9, 9)), DOWN, Unlinked(), Pointer((9, 9)), Pointer((99, 99)))
    assert state.zoom is None


def test_one_control_reaches_every_view():
    state, seen = STATE, set()
    for _ in VIEWS:
        state = keys.press(state, "w")
        seen.add(state.display.view)
    assert seen == set(VIEWS)


@pytest.mark.parametrize(("width", "scale"), [(1280, 1), (640, 1), (500, 1), (1920, 2)])
def test_every_control_fits_in_the_bar_and_presses_keys_of_the_table(width, scale):
    state = starting(Options()).fitted_to((9, 9), Axes.of("TZC", (20, 31, 3)))
    scene = Scene(name="a long name " * 9, place="12/100")
    rows = status.settings(state, scene), tuple(status.actions(state, scene))
    bar = panels.status_bar((width, 48 * scale), scale, rows, ((), ()), (1.0,), 1.0)
    assert len(bar.controls) == 13
    assert max(control.box[2] for control in bar.controls) <= width
    assert all(keys.BINDINGS[key].action for control in bar.controls for key in control.keys)


def test_the_help_has_rows_only_for_what_there_is():
    def rows(axes, several_files=False, lacking=()):
        unusable = keys.unusable(STATE.fitted_to((9, 9), axes), several_files)
        panel = panels.help_panel((1280, 600), 1, unusable.union(lacking))
        return {key for control in panel.controls for key in control.keys}

    everything = {row.keys.split()[0] for row in keys.BINDINGS.values() if row.action}
    assert rows(Axes.of("TZC", (2, 2, 2)), several_files=True) == everything
    assert everything - rows(Axes.of("TZ", (2, 2))) == {"Up", "Down", "PageUp", "PageDown"}
    assert rows(Axes(), lacking=["Esc", "t"]) & {"Esc", "q", "t", "Left", "Space", "3"} == {"q"}


def test_a_colour_pixels_value_is_called_its_luma():
    grey = Frame(np.ones((1, 1), "u2"))
    frames = grey, Frame(grey.samples, colour=lambda: [grey] * 3)
    assert [status.readout(each, 0, 0, Recipe())[2].label for each in frames] == ["value", "luma"]


@needs.screen
def test_the_window_needs_no_keyboard(window, tmp_path, backend):
    pointing.write_files(tmp_path)
    app = window(*pointing.OPTIONS)
    rows = pointing.tour(app, tmp_path)
    assert len(rows) == (29 if backend == "cuda" else 27)  # two for the sample's kernels
