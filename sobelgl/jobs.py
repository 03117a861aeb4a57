"""What each form of the command does with its arguments. Each returns the exit status."""

import csv
import json
import logging
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sobelgl.batch import Batch, progress, read_frames, threads_for
from sobelgl.engines import Engine, open_engine, start_engine
from sobelgl.errors import Cleanup, InputError
from sobelgl.files import outputs
from sobelgl.files.inputs import discover
from sobelgl.files.source import FileError, Source
from sobelgl.files.write import PICTURE_FORMATS, Target, encode_bands, write
from sobelgl.resources import SAMPLE
from sobelgl.settings import WHITE, Settings
from sobelgl.statistics import rate, sharpness
from sobelgl.strength import settle
from sobelgl.threads import in_order

if TYPE_CHECKING:
    from sobelgl.headless import Report

log = logging.getLogger(__name__)

DONE, DIFFERS, STOPPED = 0, 1, 2


def run(args: Namespace) -> int:
    sources, errors = discover(args.images or [SAMPLE])
    for error in errors:
        log.error("%s", error)
    if not sources:
        if not errors:
            raise InputError(f"{args.images[0]}: there are no images in this folder")
        return STOPPED
    jobs = [
        job
        for job, asked in (
            (check, args.headless),
            (write_results, args.output),
            (print_sharpness, args.sharpness),
        )
        if asked
    ]
    if not jobs:
        return window(args, sources, errors)
    return max(STOPPED if errors else DONE, *(job(args, sources, errors) for job in jobs))


def window(args: Namespace, sources: list[Source], errors: list[FileError]) -> int:
    engine = start_engine(args.backend, args.device)
    from sobelgl.viewer.browse import browse
    from sobelgl.viewer.state import State

    auto = args.strength in (None, "auto")
    state = State(args.view, args.measure, args.kernel, base=1.0 if auto else args.strength)
    browse(
        sources, errors, engine, state,
        auto=auto, save_dtype=args.dtype or "float32", frames=args.frames,
    )  # fmt: skip
    return DONE


def write_results(args: Namespace, sources: list[Source], errors: list[FileError]) -> int:
    destination = outputs.Destination.parse(args.output, args.format)
    dtype = destination.dtype(args.dtype)
    if errors and not destination.is_folder:
        raise InputError(f"{destination.path}: not written, since it would lack an input")
    jobs = outputs.plan(sources, destination, dtype)
    outputs.check(jobs, _inputs(args, sources, errors), args.overwrite)
    status = DONE
    with closing(_file_engine(args)) as engine:
        batch = Batch(
            engine, settle(engine, sources, _settings(args, dtype), args.strength), args.overwrite
        )
        with (
            progress(sum(source.frames for source in sources)) as advance,
            closing(batch.run(jobs, advance)) as failures,
        ):
            for error in failures:
                log.error("%s", error)
                status = STOPPED
    if batch.saturated:
        share = f"{100 * batch.saturated / batch.pixels:.3g}%"
        log.warning("%s of the pixels saturated; a lower --strength or float32 keeps them", share)
    return status


def print_sharpness(args: Namespace, sources: list[Source], _: list[FileError]) -> int:
    table, status = csv.writer(sys.stdout, lineterminator="\n"), DONE
    table.writerow(["file", "frame", "sharpness"])
    with closing(_file_engine(args)) as engine:
        for source in sources:
            name = f"{source.path}#{source.part + 1}" if source.part else source.path
            try:
                values = in_order(
                    lambda pair: sharpness(engine, pair[1].samples),
                    read_frames([source]),
                    threads_for([source]),
                )
                table.writerows(
                    (name, index + 1, f"{value:.8g}") for index, value in enumerate(values)
                )
            except FileError as error:
                log.error("%s", error)
                status = STOPPED
    return status


def check(args: Namespace, sources: list[Source], errors: list[FileError]) -> int:
    from sobelgl.headless import Checker, reference_frames

    references, unreadable = discover([args.reference] if args.reference else [])
    if unreadable or (args.reference and not references):
        raise (
            unreadable[0]
            if unreadable
            else InputError(f"{args.reference}: there are no images in this folder")
        )
    wanted = reference_frames(sources, references) if references else None
    dtype = args.dtype or ("float32" if any(r.floating for r in references) else "uint16")
    diff = _diff_target(args, sources, errors, references, dtype) if args.diff else None

    failed = bool(errors)
    with Cleanup() as cleanup:
        engine = open_engine(args.backend, args.device)
        cleanup.defer(engine.close)
        checker = Checker(cleanup, engine, dtype, args.tolerance)
        settings = settle(engine, sources, _settings(args, dtype), args.strength)
        extra: dict[str, Any] = {"strength": settings[sources[0]].strength}
        if args.frames:
            seconds = checker.time_frames(sources[0], settings[sources[0]], args.frames)
            extra["frames_per_second"] = args.frames / seconds
            if not args.json:
                print(rate(args.frames, seconds))

        def differences() -> Iterator[np.ndarray]:
            nonlocal failed
            for source in sources:
                try:
                    yield from checker.differences(source, settings[source], wanted)
                except FileError as error:
                    if diff or wanted:  # the frames that follow would be out of step
                        raise
                    log.error("%s", error)
                    failed = True

        if diff:
            narrowed = (
                np.minimum(np.ceil(e, dtype=float), WHITE) if diff.dtype == "uint16" else e
                for e in differences()
            )
            write(diff, encode_bands(diff, narrowed), args.overwrite)
        else:
            for _ in differences():
                pass

    report = checker.report
    match = not report.mismatched and not failed
    if args.json:
        print(json.dumps(_finite({"match": match, **asdict(report), **extra})))
    elif report.pixels:
        print(_summary(report))
    return STOPPED if failed else DONE if match else DIFFERS


def _summary(report: "Report") -> str:
    how = f"backend {report.backend}, transfer {report.transfer}"
    if not report.first:
        return f"match: {report.pixels} pixels, largest error {report.max_error:g} ({how})"
    first = "{file}, frame {frame}, x={x} y={y}: got {got:g}, wanted {wanted:g}".format(
        **report.first
    )
    return (
        f"differs: {report.mismatched} of {report.pixels} pixels, largest error "
        f"{report.max_error:g} ({how}); first in {first}"
    )


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null, and the largest number there is."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, float):
        return (
            None if math.isnan(value) else min(max(value, -sys.float_info.max), sys.float_info.max)
        )
    return value


def _diff_target(
    args: Namespace,
    sources: list[Source],
    errors: list[FileError],
    references: list[Source],
    dtype: str,
) -> Target:
    destination = outputs.Destination.parse(args.diff)
    jobs = outputs.plan(
        sources, destination, "uint16" if destination.format in PICTURE_FORMATS else dtype
    )
    if destination.is_folder or len(jobs) > 1 or len(jobs[0].targets) > 1:
        raise InputError(
            f"{args.diff}: --diff needs one file that holds every frame, such as a TIFF"
        )
    outputs.check(jobs, _inputs(args, [*sources, *references], errors), args.overwrite)
    return jobs[0].targets[0]


def _settings(args: Namespace, dtype: str) -> Settings:
    return Settings(1.0, args.measure, args.view, dtype, args.kernel)


def _file_engine(args: Namespace) -> Engine:
    """The CPU filters a frame in less time than it takes to copy it to a GPU and back."""
    automatic = args.backend == "auto" and args.device is None
    return open_engine("cpu" if automatic else args.backend, args.device)


def _inputs(args: Namespace, sources: list[Source], errors: list[FileError]) -> list[Path]:
    """Every file that must not be written over, readable or not."""
    found = [file for source in sources for file in source.files]
    return [*found, *(error.path for error in errors), *filter(None, [args.reference])]
