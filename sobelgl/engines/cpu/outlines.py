"""Canny's outlines: a loop that marks ridges as weak or strong, and two that link them.

Linking sees a stack as one run of bytes. A frame's outermost pixels are never ridges, so no outline
leaves its frame or wraps round a row.
"""

import struct
from functools import reduce
from operator import or_

from sobelgl.core.threads import CORES
from sobelgl.engines.cpu.arguments import Tile, Variant, parts
from sobelgl.engines.cpu.code import Code, Processor, Variable, once, this_processor
from sobelgl.engines.cpu.loops import Loop
from sobelgl.engines.cpu.pixels import gradient
from sobelgl.engines.cpu.thread_pool import run_on_threads
from sobelgl.engines.cpu.vectors import LINE, Array, Value

WEAK, VISITED, OUTLINE = 1, 2, 255  # a pixel that is being visited holds VISITED + a direction
RING = 4  # rows of l2 in scratch memory
COLUMN_BYTES = 4 * RING
BAND_PIXELS = 1 << 18


class RidgeLoop(Loop):
    """Emits a loop over whole frames that stores 0, WEAK or OUTLINE for each pixel."""

    def __init__(self, code: Code, variant: Variant) -> None:
        super().__init__(code, variant)
        self.lanes = 16

    def fill(self, tile: Tile, start: Value, stop: Value) -> None:
        """Mark a tile's part of lines `start` to `stop`, with l2 computed one row ahead."""
        code, width, height = self.code, self.sizes.width, self.sizes.height
        left, right = (tile.left - 1).at_least(0), (tile.right + 1).at_most(width)
        wider = Tile(tile.frame, left, right, (tile.top - 1).at_least(0))
        around = self.rows_of(wider, self.scratch + self.sizes.pitch * COLUMN_BYTES)

        def sizes_in(y: Value) -> Array:
            return self.scratch.of("float32") + (y % RING * self.sizes.pitch - left)

        measured = Variable(wider.top)
        with code.range(start, stop) as line:
            y, out = tile.top + (line - start), self.result + line * width
            with code.range(measured.value, (y + 2).at_most(height)) as ahead:
                row = sizes_in(ahead) + left
                self.along_row(wider, around(ahead), lambda x, sizes, _: (row + x).store(sizes))
            measured.value = y + 2

            inner = (y > 0) & (y < height - 1)
            first = inner.choose(left + 1, tile.right).at_most(tile.right)
            last = inner.choose(right - 1, first).at_least(first)
            rows, ring = around(y), [sizes_in(y + offset) for offset in (RING - 1, 0, 1)]
            code.cover(first, last, self.lanes, lambda x, n: self.mark(rows, ring, out, x, n))
            for outer in ((tile.left, first), (last, tile.right)):
                with code.range(*outer) as x:
                    (out + x).store(code.constant(0))

    def mark(self, rows: list[Array], ring: list[Array], out: Array, x: Value, lanes: int) -> None:
        """Store the marks from column `x` on. `core.reference` explains the test for a ridge."""
        code, size = self.code, (ring[1] + x).load(lanes)
        none, candidate = code.constant(0, "uint8", lanes), size >= self.args.low

        def marks() -> Value:
            near = self.neighbours(rows, x, lanes)
            gx, gy = (each.to("float32") for each in gradient(code, self.variant, near))
            across, opposed = abs(gx) >= abs(gy), (gx < 0) ^ (gy < 0)
            share = abs(gx).at_most(abs(gy)) / abs(gx).at_least(abs(gy))

            def at(down: int, right: int) -> Value:
                return (ring[1 + down] + x + right).load(lanes)

            def excess(side: int) -> tuple[Value, Value]:
                near = across.choose(at(0, side), at(side, 0))
                slanted = across.choose(at(-side, side), at(side, -side))
                diagonal = opposed.choose(slanted, at(side, side))
                return size - near, share * (diagonal.is_nan().choose(near, diagonal) - near)

            before, after = excess(-1), excess(1)
            ridge = candidate & (before[0] > before[1]) & (after[0] >= after[1])
            return ridge.choose((size >= self.args.threshold).choose(none.like(OUTLINE), WEAK), 0)

        (out + x).store(code.either(candidate.any(), marks, lambda: none))


def link(marks: int, pixels: int, width: int) -> None:
    """Make outlines of the weak ridges that are connected to one, and clear the others.

    `marks` is their address. Threads take a band each, and one then follows the lines between them.
    """
    processor, band = this_processor(), max(BAND_PIXELS, 32 * width, parts(pixels, 4 * CORES))
    threads, seam = min(CORES, parts(pixels, band)), 2 * (width + 1)

    def run(loop: int, threads: int, *scanned: int) -> None:
        run_on_threads(
            threads, loop, struct.pack("5q", width, pixels, band, *scanned), 0, marks, 0, 0
        )

    run(_follower(processor, True), threads, 0, band)
    run(_follower(processor, False), 1, -seam, seam)
    run(_clearer(processor), threads, 0, band)


class _Bands:
    """Emits a function that scans the same part of each band."""

    def __init__(self, processor: Processor) -> None:
        self.code = code = Code(processor, 5)
        args, _, self.marks, _, self.counter = map(
            code.array, code.arguments, ("int64", "uint8", "uint8", "uint8", "int64")
        )
        self.width, self.pixels, self.band, self.first, self.last = (
            (args + n).load() for n in range(5)
        )

    def scan(self, task: Value) -> tuple[Value, Value]:
        """Return the range to scan, in which every pixel has eight neighbours."""
        start, margin = task * self.band, self.width + 1
        return (start + self.first).at_least(margin), (start + self.last).at_most(
            self.pixels - margin
        )


@once
def _follower(processor: Processor, within_band: bool) -> int:
    """Compile a scan for weak pixels beside outlines, which follows each line that it finds."""
    bands = _Bands(processor)
    code, marks, width = bands.code, bands.marks, bands.width
    steps = [width * y + x for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]

    table = Variable(code.constant(0, lanes=len(steps))).place
    for number, step in enumerate(steps):
        (table + number).store(step)

    def follow(seed: Value, low: Value, high: Value) -> None:
        # Depth first, with no stack: each pixel on the path holds the direction that led to it.
        place = Variable(seed)
        (marks + seed).store(code.constant(VISITED))
        with code.repeat(lambda: (marks + seed).load().differs(OUTLINE)):
            here, way, onward = place.value, code.constant(0), code.constant(0)
            for number, step in enumerate(steps):
                weak = (marks + here + step).load().equals(WEAK)
                way, onward = weak.choose(way.like(number), way), weak.choose(step, onward)

            def forward() -> Value:
                (marks + here + onward).store(way + VISITED)
                return here + onward

            def back() -> Value:
                came = (marks + here).load().to("int64") - VISITED
                (marks + here).store(code.constant(OUTLINE))
                return here - (table + came).load()

            goes_on = onward.differs(0) & (here >= low) & (here < high)
            place.value = code.either(goes_on, forward, back)

    with code.tasks(bands.counter, parts(bands.pixels, bands.band)) as task:
        # So that no thread writes to another's band, a line stops where it reaches a row's length
        # from the end.
        start, margin = task * bands.band, width + 1
        limits = start + margin, start + bands.band - margin
        limits = limits if within_band else (start.like(0), bands.pixels)

        def follow_from(index: Value, lanes: int) -> None:
            here = marks + index

            def seeds() -> Value:
                beside = ((here + step).load(lanes).equals(OUTLINE) for step in steps)
                return here.load(lanes).equals(WEAK) & reduce(or_, beside)

            with code.when(here.load(lanes).equals(WEAK).any()), code.repeat(lambda: seeds().any()):
                follow(index + seeds().first(), *limits)

        code.cover(*bands.scan(task), LINE, follow_from)
    return code.compile()


@once
def _clearer(processor: Processor) -> int:
    bands = _Bands(processor)

    def clear(index: Value, lanes: int) -> None:
        marks = (bands.marks + index).load(lanes)
        with bands.code.when(marks.equals(WEAK).any()):
            (bands.marks + index).store(marks.equals(WEAK).choose(marks.like(0), marks))

    with bands.code.tasks(bands.counter, parts(bands.pixels, bands.band)) as task:
        bands.code.cover(*bands.scan(task), LINE, clear)
    return bands.code.compile()
