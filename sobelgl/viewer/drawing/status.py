"""What the status bar and the title say."""

from collections.abc import Iterator
from math import isnan

from sobelgl.core.errors import printable
from sobelgl.engines.frame import REFERENCE, Frame
from sobelgl.filter import Filter
from sobelgl.filter.passes import Region
from sobelgl.picture import Recipe
from sobelgl.viewer.drawing.panels import Field, Fields
from sobelgl.viewer.feeds import Scene
from sobelgl.viewer.state import State, keys


def settings(state: State, scene: Scene) -> Fields:
    """Return the controls of the filter and the view, and then the file's name."""
    name, outlines = printable(scene.name), state.filter.is_outline
    return (
        Field("view", state.display.view, ("w",), "overlay"),
        Field("measure", _measure(state), ("m",), "canny"),
        Field("", "outlines", ("l",), lit=outlines),
        Field("strength", f"{state.tuning.strength:.4g}", ("-", "="), "00.00"),
        Field("smooth", f"{state.filter.smooth:g}", ("[", "]"), "0.0"),
        Field("threshold", _threshold(state.filter), (",", "."), "00000"),
        Field("", name if len(name) <= 32 else f"{name[:13]}...{name[-16:]}"),
    )


def actions(state: State, scene: Scene) -> Iterator[Field]:
    """Yield the controls that open the help, save, and move among files and frames."""
    yield Field("", "help", (keys.HELP_KEYS[0],), lit=state.help)
    yield Field("", "save", (keys.SAVE_KEY,))
    if state.streaming or state.frozen:
        yield Field("", "freeze", ("Space",), lit=state.frozen)
    elif state.depths > 1:
        yield Field("", "play", ("Space",), lit=state.playing)
    places = [("file", scene.place, "file")] if scene.place else []
    places += [label for label in state.axes.labels(state.position) if label.name != "file"]
    for name, place, role in places:
        digits = "0" * len(place.partition("/")[2])
        yield Field(name, place, keys.STEP_KEYS[role], f"{digits}/{digits}")


def title(state: State, scene: Scene, engine: str) -> str:
    """Return the window's title."""
    labels = state.axes.labels(state.position)
    named = ", ".join(f"{label.name} {label.place}" for label in labels)
    place = labels[0].place if len(labels) == 1 else named
    parts = ["sobelgl", scene.name + (f" [{place}]" if place else "") + " (frozen)" * state.frozen]
    if scene.picture:
        values = {"smooth": f"{state.filter.smooth:g}", "threshold": _threshold(state.filter)}
        parts += [f"{state.display.view} {_measure(state)}"]
        parts += [f"{name} {value}" for name, value in values.items() if value != "0"]
        parts += [f"strength {state.tuning.strength}", engine]
    return " - ".join(parts)


def readout(frame: Frame, x: int, y: int, recipe: Recipe) -> Fields:
    """Return the status bar's labels and numbers for one pixel."""
    pixel, passes = Region(x, y, 1, 1), recipe.edge_passes()
    around = pixel.grown(passes[0].halo, frame.shape)
    # NumPy filters the few pixels around it, so that no kernel need be compiled.
    patch = Frame(frame.read(around), engine=REFERENCE)
    centre = Region(x - around.x, y - around.y, 1, 1)
    result = frame.fetch(passes, pixel) if passes[1:] else patch.fetch(passes, centre)
    # Through text, so that 0.1 in float32 does not grow digits that the file never had.
    value = frame.value(float(str(patch.samples[centre.y, centre.x])))
    shown = f"{round(value, 1) if frame.scale != 1 else value:.12g} {frame.unit}".strip()
    if frame.scale != 1 and not isnan(value):
        # An 8-bit file is filtered at 16 bits, and gx and gy are in those units.
        shown += f" (x{1 / frame.scale:.0f} = {value / frame.scale:.0f})"
    fields = [Field("x", str(x), widest="0000"), Field("y", str(y), widest="0000")]
    label = "luma" if frame.colour else "value"
    fields.append(Field(label, "missing" if isnan(value) else shown, widest="00000"))
    for axis in "" if recipe.filter.spacing else "xy":
        gradient = patch.fetch(Filter(axis, recipe.filter.smooth).passes(), centre).item()
        shown = "-" if isnan(gradient) else f"{gradient:.7g}"
        fields.append(Field(f"g{axis}", shown, widest="-000.0000"))
    return *fields, Field("result", str(result.item()), widest="00000")


def _measure(state: State) -> str:
    return state.filter.measure + " in 3-D" * bool(state.filter.spacing)


def _threshold(filter: Filter) -> str:
    return f"{filter.low:g}:" * filter.is_outline + f"{filter.threshold:g}"
