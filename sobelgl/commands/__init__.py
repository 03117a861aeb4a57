"""The forms of the command, a module each, whose `run` returns the exit status."""

import logging
from argparse import Namespace
from importlib import import_module

from sobelgl.commands.common import STOPPED
from sobelgl.files.inputs import discover
from sobelgl.resources import SAMPLE


def run(args: Namespace) -> int:
    sources, errors = discover(args.images or [SAMPLE])
    for error in errors:
        logging.getLogger(__name__).error("%s", error)
    if not sources:
        return STOPPED
    asked = {"check": args.headless, "write": args.output, "sharpness": args.sharpness}
    names = [name for name in asked if asked[name]] or ["window"]
    return max(import_module(f"{__name__}.{name}").run(args, sources, errors) for name in names)
