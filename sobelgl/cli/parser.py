"""Parses the command line, or a result's record. It imports no NumPy."""

import argparse
import glob
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf, isfinite
from pathlib import Path
from typing import Any, NoReturn

from sobelgl import __version__
from sobelgl.cli.arguments import Arguments
from sobelgl.core.errors import InputError
from sobelgl.files.formats import WRITTEN
from sobelgl.files.reading import Raw, parse_select
from sobelgl.filter import MEASURES
from sobelgl.filter.passes import KERNELS, MAX_SMOOTH, RESULT_TYPES
from sobelgl.options import BACKENDS, CHECKS
from sobelgl.picture import COLOURS, VIEWS, Contrast

SHELL_EXPANDS = os.name != "nt"
CHECKING = {"reference", "tolerance", "ignore_border", "diff", "json"}
DESCRIPTION = """\
Exact Sobel edges of 16-bit images: in a window, to files, or checked against a reference.

examples:
  sobelgl cells.tif                                open a window; h lists its keys
  sobelgl cells.tif --view overlay -o figure.png   write the edges over the image
  sobelgl scans/ -o edges/                         write a folder's edges as TIFFs"""


class Parser(argparse.ArgumentParser):
    """A parser that raises InputError in place of exiting."""

    def error(self, message: str) -> NoReturn:
        """Raise InputError."""
        raise InputError(message)


def parse(argv: Sequence[str]) -> Arguments:
    """Parse the command line. Raises InputError if it cannot be used."""
    # What follows `--` is names. argparse loses the mark when it parses intermixed arguments.
    end = argv.index("--") if "--" in argv else len(argv)
    given = vars(_parser().parse_intermixed_args(_attached(argv[:end])))
    names = [*given.pop("images"), *argv[end + 1 :]]
    images = tuple(Path(found) for name in names for found in _expanded(name))
    given["headless"] = "headless" in given or not CHECKING.isdisjoint(given)
    arguments = Arguments(images=images, given=frozenset(given), **given)
    _refuse_conflicts(arguments)
    return arguments


def with_recorded(arguments: Arguments, words: Sequence[str]) -> Arguments:
    """Fill in what the command line left out from a record, which can only set pixel options."""
    parser = Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    _add_pixel_options(parser)
    recorded = vars(parser.parse_args(_attached(words)))
    return replace(arguments, **{k: recorded[k] for k in recorded.keys() - arguments.given})


def _parser() -> Parser:
    parser = Parser(
        prog="sobelgl",
        usage="sobelgl [IMAGE ...] [--serve | -o FILE|FOLDER | --headless | --sharpness] [options]",
        description=DESCRIPTION,
        epilog="Exit status: 0 done or matched, 1 differs, 2 the job was stopped, 130 Ctrl-C.",
        argument_default=argparse.SUPPRESS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    group = _Group(parser, "inputs and results")
    inputs = "files or folders (default: the bundled sample)"
    group.add("images", nargs="*", default=[], metavar="IMAGE", help=inputs)
    group.option("-o --output FILE|FOLDER", str, "write results, with no window")
    group.option("--format", WRITTEN, "the results' format in a folder (default: tif)")
    group.flag("--overwrite", "replace existing results; an input is never replaced")
    serving = "show the window in a browser, through this port of 127.0.0.1 (default: any)"
    group.add("--serve", nargs="?", const=0, type=int, metavar="PORT", help=serving)
    group.flag("--sharpness", "print each frame's sharpness and focus as CSV")
    _add_pixel_options(parser)

    group = _Group(parser, "checking (each implies --headless)")
    group.flag("--headless", "run the window's pipeline offscreen, and compare with NumPy")
    group.option("--reference FILE", Path, "compare with this image, and say why it differs")
    group.option("--reference-raw WxH[:TYPE]", Raw.parse, "the reference is bare samples")
    tolerance = _number("a finite number, 0 or more", 0)
    group.option("--tolerance N", tolerance, "the largest error that matches (default: 0)")
    group.flag("--ignore-border", "leave out the pixels that depend on the border rule")
    group.option("--diff FILE", str, "write the absolute errors")
    group.flag("--json", "print the outcome as one JSON object")

    group = _Group(parser, "engines and diagnosis")
    group.flag("--doctor", "say what this machine can run, and how to mend the rest")
    group.option("--backend", BACKENDS, "cuda never falls back to the CPU (default: auto)")
    group.option("--kernel", KERNELS, "which CUDA kernel; all give the same bits")
    group.option("--device N", _number("an integer", kind=int), "which CUDA device (default: 0)")
    count = _number("an integer, 1 or more", 1, kind=int)
    group.option("--frames N", count, "draw N frames without waiting, print the rate and exit")
    group.add("--version", action="version", version=f"sobelgl {__version__}")
    group.add("-h", "--help", action="help", help="show this help and exit")
    return parser


def _add_pixel_options(parser: Parser) -> None:
    group = _Group(parser, "the filter")
    formulas = "; ".join(f"{name}: {measure.formula}" for name, measure in MEASURES.items())
    group.option("--measure", tuple(MEASURES), f"{formulas} (default: l1)")
    group.option("--view", tuple(VIEWS), "mask is 255 from the threshold up (default: edges)")
    group.option(
        "--smooth S|auto",
        CHECKS["smooth"],
        f"apply a Gaussian of sigma 0 to {MAX_SMOOTH} first; S,S,... gives one for each channel",
    )
    group.option(
        "--threshold T|auto",
        CHECKS["threshold"],
        "edges under T become 0; canny takes LOW:HIGH; T,T,... gives one for each channel",
    )
    group.option(
        "--strength N|auto",
        CHECKS["strength"],
        "multiplies the edges (default: auto in a window or picture, and for floats written as "
        "uint16; else 1)",
    )
    group.flag("--volume", "filter in three dimensions, through a stack's slices")
    group.option("--spacing Z,Y,X", CHECKS["spacing"], "a voxel's sides (default: the file's)")
    group.option("--dtype", RESULT_TYPES, "the result's type (default: float32 where it fits)")

    group = _Group(parser, "the window and pictures (PNG, JPEG)")
    group.option("--colours", COLOURS, "make the picture RGB, showing signs and missing pixels")
    group.option("--contrast LOW:HIGH", _contrast, "the image's values at black and at white")
    fraction = _number("a number from 0 to 1", 0, 1)
    group.option("--divider F", fraction, "where the split view divides, 0 to 1 (default: 0.5)")
    group.flag("--upright", "turn bottom-up rows over, even with --strength or --dtype")

    group = _Group(parser, "reading")
    group.option("--select AXIS=N[-M],...", parse_select, "part of a stack: t=2-3,z=4 or frame=7")
    group.option("--nodata V", CHECKS["nodata"], "samples stored as V are missing")
    group.option("--raw WxH[:TYPE]", Raw.parse, "the inputs are bare samples (default: uint16)")


class _Group:
    """A section of the help."""

    def __init__(self, parser: Parser, title: str) -> None:
        self.add = parser.add_argument_group(title).add_argument

    def flag(self, name: str, text: str) -> None:
        self.add(name, action="store_true", help=text)

    def option(self, form: str, kind: Any, text: str) -> None:
        """Add an option. `kind` is its choices, or a function that parses its value."""

        def read(value: str) -> object:
            try:
                return kind(value)
            except InputError as error:
                raise argparse.ArgumentTypeError(error) from None

        if isinstance(kind, tuple):
            self.add(form, choices=kind, help=text)
        else:
            *names, metavar = form.split()
            self.add(*names, type=read, metavar=metavar, help=text)


def _number(
    wanted: str, low: float = -inf, high: float = inf, kind: type = float
) -> Callable[[str], Any]:
    """Return a function that parses a number within those limits, or raises InputError."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            if low <= (number := kind(text)) <= high and abs(number) < inf:
                return number
        raise InputError(f"needs {wanted}, not {text!r}")

    return parse


def _contrast(text: str) -> Contrast:
    low, high = map(_number("a finite number"), text.split(":")) if text.count(":") == 1 else (0, 0)
    if not (low < high and isfinite(high - low)):
        raise InputError(f"needs a lower and a higher number, such as -160:240, not {text}")
    return low, high


def _attached(words: Sequence[str]) -> list[str]:
    """Join a negative value to its option, as argparse would take -1e30 for an option itself."""
    joined: list[str] = []
    for word in words:
        may_be_negative = joined and joined[-1] in ("--nodata", "--contrast", "--spacing")
        if may_be_negative and re.match(r"-[\d.iInN]", word):
            joined[-1] += f"={word}"
        else:
            if joined[-1:] == ["--serve"] and not word.isdecimal():
                joined[-1] += "=0"  # or the name of an image would be taken for its port
            joined.append(word)
    return joined


def _expanded(name: str) -> list[str]:
    """Expand `*` and `?` where the shell does not. Brackets have no special meaning there."""
    if SHELL_EXPANDS or not re.search(r"[*?]", name):
        return [name]
    from natsort import natsorted, ns

    return natsorted(glob.glob(name.replace("[", "[[]")), alg=ns.PATH | ns.IGNORECASE) or [name]  # noqa: PTH207


def _refuse_conflicts(arguments: Arguments) -> None:
    headless, output = arguments.headless, arguments.output
    in_files, windowless = output or headless, output or headless or arguments.sharpness
    conflicts = {
        "-o needs the name of a file or folder": output == "",
        "--format is for -o FOLDER": arguments.format and not output,
        "--frames is for the window or --headless": (
            arguments.frames and not headless and (output or arguments.sharpness)
        ),
        "--spacing is for --volume": (
            arguments.spacing and not (arguments.volume or arguments.reference) and in_files
        ),
        "--serve is for the window, without --frames": (
            arguments.serve is not None and (windowless or arguments.frames)
        ),
        "--json is for --headless": arguments.json and (arguments.sharpness or arguments.doctor),
        "--reference-raw is for --reference": arguments.reference_raw and not arguments.reference,
        "--view image takes --contrast or --strength, not both": (
            not VIEWS[arguments.view].edges
            and in_files
            and {"contrast", "strength"} <= arguments.given
        ),
    }
    for message, found in conflicts.items():
        if found:
            raise InputError(message)
