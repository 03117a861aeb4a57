"""Test pictures, the two ways of timing, and the rows that record them."""

import csv
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import cycle, islice
from math import prod
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from sobelgl import choose
from sobelgl.core.resources import SAMPLE

# Inputs are rotated through at least this many bytes, so that no cache holds them.
ROTATION = 256 << 20
SHAPES = (480, 640), (777, 1001), (2160, 3840), (3001, 4099), (5003, 6007), (8192, 8192)
RESULTS = Path(__file__).with_name("results")


class Row(NamedTuple):
    case: str
    size: str
    ours: float
    peer: str = ""
    theirs: float = 0.0


def load(machine: str) -> dict[str, list[Row]]:
    """The rows recorded on a machine, by section."""
    path, sections = RESULTS / f"{machine}.csv", {}
    lines = path.read_text("utf-8").splitlines()[1:] if path.exists() else []
    for section, case, size, ours, peer, theirs in csv.reader(lines):
        sections.setdefault(section, []).append(Row(case, size, float(ours), peer, float(theirs)))
    return sections


def save(machine: str, sections: dict[str, list[Row]]) -> None:
    RESULTS.mkdir(exist_ok=True)
    with (RESULTS / f"{machine}.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["section", "case", "size", "seconds", "peer", "peer_seconds"])
        for section, rows in sections.items():
            for case, size, ours, peer, theirs in rows:
                table.writerow([section, case, size, f"{ours:.4g}", peer, f"{theirs:.4g}"])


def size(shape: tuple[int, ...]) -> str:
    return "".join(f"{n} of " for n in shape[:-2]) + f"{shape[-1]}x{shape[-2]}"


def duration(seconds: float) -> str:
    scale, unit = (
        (1e6, "µs") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    )
    return f"{seconds * scale:.3g} {unit}"


def picture(shape: tuple[int, int], dtype: str = "int16", seed: int = 0) -> np.ndarray:
    """The bundled sample at 12 bits, tiled to size, with fresh sensor noise."""
    import imagecodecs

    sample = imagecodecs.png_decode(SAMPLE.read_bytes()) >> 4
    repeats = [-(-n // m) for n, m in zip(shape, sample.shape, strict=True)]
    tiled = np.tile(sample, repeats)[: shape[0], : shape[1]]
    return (tiled + np.random.default_rng(seed).integers(0, 16, shape, np.uint16)).astype(dtype)


def outline_cases(shape: tuple[int, int]) -> dict[str, tuple[np.ndarray, tuple[float, float]]]:
    """A usual frame and the two worst kinds for linking, each with its thresholds at sigma 2."""
    y, x = (
        np.float32(each - n / 2)
        for each, n in zip(np.ogrid[: shape[0], : shape[1]], shape, strict=True)
    )
    radius = np.hypot(y, x)
    # One bright spot in the middle keeps a weak line that covers a sixth of the frame.
    arm = (50 + 50 * np.sin(radius * (np.pi / 6) - np.arctan2(y, x))) * (
        1 + 9 * np.exp(-((radius / 12) ** 2))
    )
    usual = picture(shape, "uint16")
    return {
        "outlines": (usual, choose(usual, measure="canny", smooth=2)["threshold"]),
        "outlines of a spiral": (arm.astype("uint16"), (30, 500)),
        "outlines of noise": (
            np.random.default_rng(0).integers(0, 4096, shape, "uint16"),
            (0, 900),
        ),
    }


def cells(shape: tuple[int, int], seed: int = 0, dark: int = 200, gain: int = 3000) -> np.ndarray:
    """Discs with soft rims and shot noise."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    beyond = np.hypot(np.float32(y % 90 - 45), np.float32(x % 97 - 48)) - 24
    light = dark + gain / 2 * (1 - np.tanh(0.6 * beyond))
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return (light + np.sqrt(light) * noise).clip(0).astype("uint16")


# Choosing takes longer the more sigmas it must try, and longest when there is nothing to find.
SCENES = {
    "the sample": partial(picture, dtype="uint16"),
    "cells": cells,
    "dim cells": partial(cells, dark=20, gain=8),
    "noise": partial(cells, gain=0),
}

_remembered = cache(picture)


def copies(nbytes: int) -> int:
    return max(2, min(512, -(-ROTATION // nbytes)))


def on_device(shape: tuple[int, ...], dtype: str) -> list[Any]:
    import cupy

    first = cupy.asarray(_remembered((prod(shape[:-1]), shape[-1]))).astype(dtype).reshape(shape)
    return [cupy.roll(first, n) for n in range(copies(first.nbytes))]


def wall_times(
    calls: Sequence[Callable[[Any], object]],
    inputs: Sequence[Any],
    finish: Callable[[], object] = lambda: None,
    seconds: float = 0.03,
) -> list[float]:
    """Seconds for one of each call: the median of 9 batches of about `seconds`, taken in turns."""
    turns = cycle(inputs)

    def batch(call: Callable[[Any], object], count: int) -> float:
        start = time.perf_counter()
        for each in islice(turns, count):
            call(each)
        finish()
        return (time.perf_counter() - start) / count

    for call in calls:
        batch(call, 2)
    counts = [max(1, int(seconds / batch(call, 4))) for call in calls]
    rounds = [list(map(batch, calls, counts)) for _ in range(9)]
    return [median(times) for times in zip(*rounds, strict=True)]


def wall_time(call: Callable[[Any], object], *rest: Any, **options: Any) -> float:
    return wall_times([call], *rest, **options)[0]


def gpu_time(launch: Callable[[int], object]) -> float:
    """Seconds of GPU time for one launch on the default stream: the median of 7 batches of 40.

    Each batch is queued behind a kernel that waits, so Python's time is not in it.
    """
    import cupy

    wait = cupy.RawKernel(
        'extern "C" __global__ void wait() { auto t = clock64(); while (clock64() - t < 6e6); }',
        "wait",
    )
    launch(0)
    times = []
    for batch in range(7):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        wait((1,), (1,), ())
        start.record()
        for index in range(40 * batch, 40 * batch + 40):
            launch(index)
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 40e3)
    return median(times)
