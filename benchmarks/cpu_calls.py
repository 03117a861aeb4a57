"""`sobel(numpy_array)` beside OpenCV, Halide if it is installed, and a copy, on the same cores.

All write into arrays made beforehand.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import cv2
import numpy as np
from measure import SHAPES, Row, copies, picture, size, wall_time, wall_times

from sobelgl import sobel
from sobelgl.core.threads import CORES
from sobelgl.filter.passes import radius

SMALL, FULL_HD, UHD, HUGE = SHAPES[0], (1080, 1920), SHAPES[2], SHAPES[-1]


class Case(NamedTuple):
    source: str
    result: str
    measure: str = "l1"
    sigma: float = 0

    def __str__(self) -> str:
        smoothing = f", sigma {self.sigma}" if self.sigma else ""
        return f"{self.source} to {self.result}, {self.measure}{smoothing}"


PLAIN, SMOOTHED = Case("int16", "uint16"), Case("uint16", "uint16", sigma=2)
FLOATS = Case("float32", "float32"), Case("float32", "float32", "l2")
OTHERS = [
    Case("uint16", "uint16"),
    Case("uint16", "float32"),
    Case("uint8", "float32"),
    Case("uint16", "uint16", "l2"),
    Case("uint16", "float32", "x"),
    *FLOATS,
]


def opencv(first: np.ndarray, case: Case) -> Callable:
    # 16-bit sums are its quickest way, and right only because these pictures have 12 bits.
    narrow = case == PLAIN
    kind, depth = ("int16", cv2.CV_16S) if narrow else ("float32", cv2.CV_32F)
    gx, gy, out = (np.empty(first.shape, dtype) for dtype in (kind, kind, case.result))
    wide, blurred = np.empty((2, *first.shape), "float32")
    window, border = (2 * radius(case.sigma) + 1,) * 2, {"borderType": cv2.BORDER_REPLICATE}

    def run(frame: np.ndarray) -> np.ndarray:
        if case.sigma:  # in float32, as a blur to integers would round the edges
            if case.source != "float32":
                np.copyto(wide, frame)
                frame = wide
            frame = cv2.GaussianBlur(
                frame, window, case.sigma, blurred, borderType=cv2.BORDER_REFLECT
            )
        cv2.Sobel(frame, depth, 1, 0, gx, **border)
        if case.measure == "x":
            return gx
        cv2.Sobel(frame, depth, 0, 1, gy, **border)
        if case.measure == "l2":
            cv2.magnitude(gx, gy, gx)
        else:
            cv2.add(cv2.absdiff(gx, 0, gx), cv2.absdiff(gy, 0, gy), gx)
        if narrow or case.result == "float32":
            return gx
        np.copyto(out, gx, "unsafe")
        return out

    return run


def halide(frames: list[np.ndarray], case: Case) -> Callable:
    """The quickest of its schedules."""
    from halide_peer import STRIPS, pipeline

    out = np.empty(frames[0].shape, case.result)

    def run(compiled: Callable, frame: np.ndarray) -> np.ndarray:
        compiled(frame, out)
        return out

    runs = [partial(run, pipeline(case.source, case.result, case.sigma, n)) for n in STRIPS]
    return runs[np.argmin(wall_times(runs, frames, seconds=0.01))]


def copy_time(frames: list[np.ndarray]) -> float:
    """Each thread copies its own band of every frame, so waking threads is not in the time."""
    out, rows = np.empty_like(frames[0]), len(frames[0])

    def copy(core: int) -> None:
        band = slice(rows * core // CORES, rows * (core + 1) // CORES)
        for frame in frames:
            out[band] = frame[band]

    with ThreadPoolExecutor(CORES) as pool:
        return wall_time(lambda _: list(pool.map(copy, range(CORES))), [None]) / len(frames)


def compared(
    shape: tuple[int, int], case: Case, *, strong: bool = False, cached: bool = False
) -> Iterator[Row]:
    """A row for each peer. `strong` adds Halide and, with no smoothing, the copy."""
    first = picture(shape, case.source)
    frames = [np.roll(first, n) for n in range(1 if cached else copies(first.nbytes))]
    ours = partial(sobel, measure=case.measure, out=np.empty(shape, case.result), smooth=case.sigma)
    peers = {"OpenCV": opencv(first, case)}
    if strong and find_spec("halide"):
        peers["Halide"] = halide(frames, case)

    # Halide replicates the border as it smooths, which is its quickest way.
    inner = np.s_[9:-9, 9:-9] if case.sigma else np.s_[:]
    inexact = case.sigma or case.measure == "l2"
    slack = 0 if not inexact else 1 if case.result == "uint16" else 0.01
    for peer in peers.values():
        np.testing.assert_allclose(peer(first)[inner], ours(first)[inner], 1e-6, slack)

    time, *others = wall_times([ours, *peers.values()], frames)
    times = dict(zip(peers, others, strict=True))
    if strong and not case.sigma:
        times["a copy on all cores"] = copy_time(frames)
    name = str(case) + ", from the cache" * cached
    return (Row(name, size(shape), time, peer, theirs) for peer, theirs in times.items())


def rows() -> Iterator[Row]:
    cv2.setNumThreads(CORES)
    for shape in SHAPES:
        yield from compared(shape, PLAIN, strong=shape in (SMALL, UHD, HUGE))
    for case in OTHERS:
        for shape in SMALL, UHD:
            yield from compared(shape, case, strong=case == FLOATS[0])
    for case in PLAIN, *FLOATS:
        yield from compared(SMALL, case, cached=True)
    for shape in SMALL, FULL_HD, UHD, HUGE:
        yield from compared(shape, SMOOTHED, strong=True)
    yield from compared(UHD, FLOATS[0]._replace(sigma=2), strong=True)
    yield from compared(UHD, SMOOTHED._replace(sigma=16))
