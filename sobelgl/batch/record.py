"""Options as text: the record in a result's own file, and a command that makes it again."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from sobelgl import __version__
from sobelgl.engines.frame import Frame
from sobelgl.files.source import Source
from sobelgl.options import Auto, Options
from sobelgl.picture import Recipe

RecipeOf = Callable[[Source, int, Frame | None], Recipe]


def options_of(recipe: Recipe, source: Source) -> dict[str, object]:
    """Return the command's options that give a result. A flag's value is True."""
    (filter, display), reading = recipe, source.reading
    edges = display.layers.edges
    stretched = display.contrast and not edges
    options = {
        "view": display.view,
        "measure": filter.measure if edges else None,
        "smooth": filter.smooth if edges else None,
        "threshold": filter.threshold_text if edges else None,
        "strength": None if recipe.is_mask or stretched else display.strength,
        "volume": bool(filter.spacing) or None,
        "spacing": ",".join(map(str, filter.spacing)) if filter.spacing else None,
        "dtype": None if recipe.is_mask or display.rgb else display.dtype,
        "colours": display.colours if display.rgb else None,
        "contrast": "{}:{}".format(*display.contrast) if display.contrast else None,
        "divider": display.divider if display.layers.divided else None,
        "upright": (display.upright and source.bottom_up) or None,
        "raw": "{}x{}:{}".format(*reading.raw) if reading.raw else None,
        "select": ",".join(map(str, reading.select)) or None,
        "nodata": reading.nodata,
    }
    return {name: value for name, value in options.items() if value is not None}


def shared_options(sources: Sequence[Source], recipe_of: RecipeOf) -> dict[str, object]:
    """Return the options that hold for all these sources, with a list where channels differ."""

    def options(source: Source) -> dict[str, object]:
        firsts = map(source.channels.frame, range(source.channels.length))
        channels = [options_of(recipe_of(source, index, None), source) for index in firsts]
        merged = channels[0]
        for name in merged.keys() & {"smooth", "threshold"}:
            if any(each[name] != merged[name] for each in channels):
                merged[name] = ",".join(str(each[name]) for each in channels)
        return merged

    first, *others = map(options, sources)
    return {name: v for name, v in first.items() if all(each.get(name) == v for each in others)}


def _words(options: Mapping[str, object]) -> list[str]:
    pairs = ([f"--{name}", *[str(value)] * (value is not True)] for name, value in options.items())
    return [word for pair in pairs for word in pair]


def record(options: Mapping[str, object]) -> str:
    """Return the text that a result carries: the version, and then the options."""
    return shlex.join(["sobelgl", __version__, *_words(options)])


def recorded_words(text: str) -> list[str]:
    """Return the options in a record. Raises ValueError if its quoting is broken."""
    return shlex.split(text, comments=True)[2:]


def command(source: Source, options: Mapping[str, object], result: Path) -> str:
    """Return the command that makes a result, quoted for this platform's shell."""
    plain = Options(str(options.get("measure", Options.measure)), str(options["view"]))
    defaults: dict[str, object] = {"view": Options.view, "measure": Options.measure}
    defaults |= {} if Auto.SMOOTH in plain.automatic else {"smooth": 0}
    defaults |= {} if Auto.THRESHOLD in plain.automatic else {"threshold": "0.0"}
    needed = {name: value for name, value in options.items() if defaults.get(name) != value}
    inputs = map(_argument, _inputs(source))
    return _joined(["sobelgl", *inputs, "-o", _argument(result), *_words(needed)])


def _inputs(source: Source) -> list[Path]:
    """Return a source's files, or their folder if they fill it."""
    folder = source.path.parent
    whole = len(source.files) > 1 and set(source.files) == set(folder.iterdir())
    return [folder] if whole else list(source.files)


def _argument(path: Path) -> str:
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def _joined(arguments: Iterable[str]) -> str:
    if os.name != "nt":
        return shlex.join(arguments)
    # No name there can hold a double quote.
    return " ".join(w if re.fullmatch(r"[\w.:\\/-]+", w) else f'"{w}"' for w in arguments)
