"""The view's pure functions, and the files behind it, with no window."""

from concurrent.futures import Future
from functools import reduce
from math import prod
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sobelgl.arrays import copies
from sobelgl.arrays.host import HostArray
from sobelgl.auto.strength import contrast_of
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.gl.screen import Pointer, Wheel, latin
from sobelgl.options import Auto, Options
from sobelgl.picture import Recipe
from sobelgl.viewer.drawing import panels, status
from sobelgl.viewer.feeds.file_stack import Prefetcher
from sobelgl.viewer.state import Command, State, camera, keys, starting
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.state.input import handle
from sobelgl.viewer.state.tuning import Tuning

SIZES = st.tuples(st.integers(1, 70000), st.integers(1, 70000))
WINDOWS = st.tuples(st.integers(1, 4000), st.integers(1, 3000))
MOVES = st.lists(st.tuples(st.floats(-9, 9), st.floats(0, 4000), st.floats(0, 3000)), max_size=6)


@given(st.lists(st.sampled_from("=-"), max_size=200))
def test_strength_does_not_drift(presses):
    state = State(tunings=(Tuning(base=0.3),))
    for key in (*presses, *({"=": "-", "-": "="}[key] for key in presses)):
        state = keys.press(state, key)
    assert state.tuning.strength == 0.3


@given(SIZES, WINDOWS, MOVES, st.booleans())
def test_the_region_is_anchored_small_and_covers_the_screen(image, window, moves, bottom_up):
    state = State(image=image, window=window)
    for notches, x, y in moves:
        state = handle(handle(state, Pointer((x, y))), Wheel(notches))
        state = camera.pan(state, x - 2000, y - 1500)
    if shown := camera.visible(state, bottom_up):
        (x, y, width, height, step), box = shown
        assert (x % step, y % step) == (0, 0)
        for start, length, whole in ((x, width, image[0]), (y, height, image[1])):
            assert start + length == whole or (length % step == 0 and start + length < whole)
        assert shown[0].shape[1] <= 2 * window[0] + 2
        for corner in (box[:2], (box[2] - 1, box[3] - 1)):
            if pixel := camera.pixel_at_cursor(state._replace(cursor=corner), bottom_up):
                assert x <= pixel[0] < x + width
                assert y <= pixel[1] < y + height


def test_fitting_keeps_the_aspect_ratio_and_hidpi_doubles_the_bar():
    state = State(image=(400, 100), window=(800, 696), scale=2)
    assert camera.visible(state, False)[1] == (0, 200, 800, 400)


def test_contrast_ignores_hot_pixels_and_flat_frames_have_one():
    values = np.concatenate([np.tile(np.arange(6743.0, 7044), 20), [0, 65535]])
    assert contrast_of([values]) == (6743, 7043)
    assert contrast_of([np.full(9, 5.0)]) == (5, 6)
    assert contrast_of([]) == (0, 1)


@pytest.mark.parametrize(
    ("samples", "shown", "value"),
    [
        (np.array([[0.1]], "f4"), {}, "0.1"),
        (np.array([[np.nan]], "f4"), {}, "missing"),
        (np.array([[200 * 257]], "u2"), {"scale": 1 / 257}, "200 (x257 = 51400)"),
        (np.array([[7]], "f4"), {"offset": 4e9}, "4000000007"),
    ],
)
def test_the_readout_is_the_files_own_value(samples, shown, value):
    fields = status.readout(Frame(samples, **shown), 0, 0, Recipe())
    assert fields[2][:2] == ("value", value)


def test_the_histogram_shows_where_strength_clips():
    _, clips_at, clipped = panels.histogram_bars(np.arange(1001, dtype="f4"), 65535 / 750)
    assert (clips_at, clipped) == pytest.approx((0.75, 0.25), abs=0.002)


def test_the_manual_lists_the_table_of_keys():
    rows = [
        f"| {' '.join(f'`{key}`' if action else key for key in names.split())} | {does} |"
        for section in keys.SECTIONS.values()
        for names, does, action, _ in section
    ]
    table = "\n".join(["| key | does |", "|---|---|", *rows])
    assert table in (Path(__file__).parents[2] / "docs/window.md").read_text(), table


@given(st.lists(st.tuples(st.sampled_from("TZCQR"), st.integers(1, 4)), max_size=4))
def test_every_frame_has_one_position(axes):
    axes = Axes.of("".join(letter for letter, _ in axes), tuple(length for _, length in axes))
    numbers = [axes.number(Position(*at)) for at in np.ndindex(*axes.extent)]
    assert sorted(numbers) == list(range(prod(axes.lengths)))
    assert list(map(axes.position, numbers)) == list(np.ndindex(*axes.extent))


def test_axes_are_named_and_counted_as_the_file_counts():
    axes = Axes.of("RTZC", (2, 20, 3, 1), (0, 0, 4, 0))
    labels = [label[:2] for label in axes.labels(Position(1, 22))]
    assert labels == [("position", "2/2"), ("t", "3/20"), ("z", "6/7")]
    assert (axes.played, Axes.of("RT", (2, 9)).played) == ("time", "depth")


def pressed(state, names):
    return reduce(keys.press, names, state)


def test_auto_strength_follows_smoothing_until_one_is_set():
    measured = State(tunings=(Tuning(Filter(smooth=1.0), automatic=Auto.STRENGTH),))
    for key in "]nN":
        assert Auto.STRENGTH in keys.press(measured, key).tuning.due
        assert Auto.STRENGTH not in pressed(measured, ["=", key]).tuning.due


def test_smoothing_and_threshold_step_back_to_where_they_were_and_stop_at_their_ends():
    state = State(tunings=(Tuning(Filter(smooth=1.2, threshold=63), 100.0),))
    assert pressed(state, "..,,").filter.threshold == 63
    assert [pressed(state, key).filter.smooth for key in "[]"] == [1, 1.4]
    assert pressed(state, "]" * 20).filter.smooth == 16
    assert pressed(state, "[," * 20).filter[1:3] == (0, 0)
    assert pressed(state, "k" + "," * 20).filter.threshold > 0


def test_the_next_file_measures_again_what_the_command_did_not_give():
    def due(names, **options):
        state = pressed(measured(starting(Options(**options))), names)
        return state.tuning.for_next_file(Tuning.given(Options(**options))).due

    assert due("=.]") == Auto.STRENGTH | Auto.CONTRAST | Auto.THRESHOLD
    assert due("=.", strength=2.0, threshold=9.0, contrast=(0, 1)) == Auto.NOTHING
    assert due("", strength=2.0, smooth="auto") == Auto.CONTRAST | Auto.SMOOTH


def test_scrubbing_faster_than_frames_are_read_still_shows_some():
    loads = {}

    def start(work):
        loads[work.args[0].depth] = load = Future()
        load.set_running_or_notify_cancel()
        return load

    stack = SimpleNamespace(axes=Axes.of("Z", (99,)), size=(9, 9), read=print)
    latest = Prefetcher(stack, SimpleNamespace(start=start)).latest
    assert [latest(State(position=Position(z))) for z in (10, 20)] == [None, None]
    loads[10].set_result("ten")
    assert latest(State(position=Position(30)))[0].depth == 10
    loads[30].set_result("thirty"), loads[20].set_result("twenty")
    assert [latest(State(position=Position(z)))[0].depth for z in (40, 50)] == [20, 30]
    loads[40].set_result("forty"), loads[50].set_result("fifty")
    assert latest(State(position=Position(50)))[0].depth == 50  # at rest, it does not lag


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_an_array_that_several_threads_copy_arrives_whole(monkeypatch, order):
    monkeypatch.setattr(copies, "SHARE_BYTES", 64)
    monkeypatch.setattr(copies, "MOST_SHARES", 4)
    stack, copy = np.arange(2 * 9 * 7).reshape(2, 9, 7).transpose(order), copies.HostCopy()
    copy.fill(HostArray(stack), None, False)
    for number, frame in enumerate(stack):
        assert (copy.read(number, range(number, number + 1)).samples == frame).all()


def measured(state):
    """Stands in for the tuner, with values that depend on what a real measurement's do."""
    save = state.held_keys[:1] == ("Ctrl+S",)
    for channel, tuning in enumerate(state.tunings):
        if channel == state.position.channel or (save and tuning.due & Auto.FILTER):
            due, level = tuning.due, 1 + channel + len(state.filter.measure)
            tuning = tuning.with_filter(smooth=1.2) if Auto.SMOOTH in due else tuning
            if Auto.THRESHOLD in due:
                tuning = tuning.with_filter(threshold=70 * level / (1 + tuning.filter.smooth))
            if Auto.STRENGTH in due:
                tuning = tuning._replace(base=9 * level * (1 + tuning.filter.smooth), notches=0)
            tunings = list(state.tunings)
            tunings[channel] = tuning._replace(due=Auto.NOTHING, ready=True)
            state = state._replace(tunings=tuple(tunings))
    return state


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"=-0anN][.,kem", "Up", "Ctrl+S"]), max_size=7))
def test_a_key_before_a_measurement_acts_as_if_it_came_after(names):
    def outcome(patient):
        state, saved = starting(Options()).fitted_to((9, 9), Axes.of("C", (2,))), []

        def settled(state):
            while state.held_keys or state.requests or state.tuning.due:
                if state.requests:
                    saved.append([state.recipe, *(each.filter[:3] for each in state.tunings)])
                state = keys.release_held(measured(state._replace(requests=())))
            return state

        for name in names:
            state = keys.press(settled(state) if patient else state, name)
        return settled(state).recipe, saved

    assert outcome(patient=False) == outcome(patient=True)


def test_quitting_waits_only_for_a_save_and_only_once():
    loading = starting(Options())
    assert pressed(loading, "=q").requests == (Command.QUIT,)
    assert not pressed(loading, ["Ctrl+S", "q"]).requests
    assert pressed(loading, ["Ctrl+S", "q", "q"]).requests == (Command.QUIT,)


@pytest.mark.parametrize(
    ("typed", "key", "wanted"), [("\u044b", "S", "s"), ("\u0391", "A", "A"), ("z", "Y", "z")]
)
def test_other_alphabets_use_the_keys_of_a_us_keyboard(typed, key, wanted):
    assert latin(typed, ord(key)) == wanted


@pytest.mark.parametrize("view", ["edges", "image"])
def test_each_channel_gets_the_low_threshold_that_was_given(view):
    options = Options(measure="canny", view=view, threshold="0:100,30:200,80")
    state = starting(options).fitted_to((9, 9), Axes.of("C", (3,)))
    filters = [tuning.filter for tuning in state.tunings]
    assert [(each.low, each.threshold) for each in filters] == [(0, 100), (30, 200), (40, 80)]


@pytest.mark.parametrize("key", "lk")
def test_the_last_picture_stays_until_a_masks_values_arrive(key):
    before = State(tunings=(Tuning(base=3.0, ready=True),))
    waiting = keys.press(before, key)._replace(zoom=4.0)
    assert waiting.as_drawn(before) == waiting._replace(
        display=before.display, tunings=before.tunings
    )
    arrived = waiting._replace(tunings=(waiting.tuning.with_threshold(9.0).with_smooth(2.0),))
    assert arrived.as_drawn(before).recipe == arrived.recipe != before.recipe


@pytest.mark.parametrize("view", ["edges", "mask"])
@pytest.mark.parametrize("measure", ["l1", "canny"])
@pytest.mark.parametrize("threshold", [None, 0, 50, "auto"])
def test_the_window_starts_with_the_values_that_a_file_would_get(view, measure, threshold):
    options = Options(measure, view, threshold=threshold)
    state = starting(options).fitted_to((9, 9), Axes())
    assert state.tuning.automatic & Auto.FILTER == options.automatic
    assert state.filter == options.filter()
