"""Canny's outlines: a loop marks ridges as weak or strong, and linking keeps those that connect.

Linking takes a stack as one run of bytes, cut into bands. A frame's outermost pixels are never
ridges, so no line leaves its frame or wraps round a row. A seam is the pixels on both sides of a
boundary between bands that have a neighbour across it. There are three steps:

1. In each band, flood from the outlines. Mark the other lines that reach a seam as PENDING, and
   join each line's seam pixels in a circular list.
2. On one thread, flood from the outlines through the seams alone, by way of those lists.
3. In each band, flood from the new outlines, and clear the other ridges.
"""

import struct
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from sobelgl.core.threads import CORES
from sobelgl.engines.cpu.arguments import Tile, parts
from sobelgl.engines.cpu.code import Code, Processor, Variable, once, this_processor
from sobelgl.engines.cpu.loops import PixelLoop
from sobelgl.engines.cpu.pixels import gradient
from sobelgl.engines.cpu.thread_pool import run_on_threads
from sobelgl.engines.cpu.vectors import LINE, Array, Value

WEAK, PENDING, OUTLINE = 1, 2, 255
BAND_PIXELS = 1 << 18
RING = 4  # rows of l2 in scratch memory
COLUMN_BYTES = 4 * RING


class RidgeLoop(PixelLoop):
    """Emits a loop over whole frames that stores 0, WEAK or OUTLINE for each pixel."""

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
        """Store the marks from column `x` on. The reference explains the test for a ridge."""
        code, size = self.code, (ring[1] + x).load(lanes)
        none, candidate = code.constant(0, "uint8", lanes), size >= self.args.low

        def marks() -> Value:
            near = self.neighbours(rows, x, lanes)
            gx, gy = (each.to("float32") for each in gradient(near))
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

    `marks` is their address.
    """
    band = max(BAND_PIXELS, 1 << (32 * width).bit_length())  # a power of two
    bands, stack_size = parts(pixels, band), min(band, pixels)
    threads = min(CORES, bands)
    lists = np.empty((bands + 1) * 2 * (width + 1), np.int64)
    stacks = np.empty(max(threads * stack_size, lists.size), np.int64)
    args = struct.pack("3q", width, pixels, band)
    addresses = lists.ctypes.data, marks, stacks.ctypes.data
    for step, count in (_Linker.begin, threads), (_Linker.cross_seam, 1), (_Linker.finish, threads):
        run_on_threads(count, _compiled(step, this_processor()), args, *addresses, 8 * stack_size)


@once
def _compiled(step: Callable[["_Linker"], None], processor: Processor) -> int:
    code = Code(processor, 5)
    types = "int64", "int64", "uint8", "int64", "int64"
    args, lists, marks, stack, next_task = map(code.array, code.arguments, types)
    width, pixels, band = ((args + n).load() for n in range(3))
    with code.tasks(next_task, parts(pixels, band)) as task:
        step(_Linker(code, lists, marks, stack, width, pixels, band, task * band))
    return code.compile()


class _Linker(NamedTuple):
    """Emits the three steps for the band that begins at `start`."""

    code: Code
    lists: Array  # for each seam pixel of a PENDING line, the next one of that line
    marks: Array
    stack: Array
    width: Value
    pixels: Value
    size: Value
    start: Value

    def begin(self) -> None:
        """Step 1."""
        start, stop, margin = self.start, self.start + self.size, self.width + 1

        def make_pending(seed: Value) -> None:
            def insert(pixel: Value) -> None:
                with self.code.when(self._on_seam(pixel)):
                    self._next(pixel).store(self._next(seed).load())
                    self._next(seed).store(pixel)

            self._next(seed).store(seed)
            self._flood(seed, WEAK, PENDING, self._in_band, insert)

        self._spread(start, stop, WEAK)
        with self.code.range(start, stop, self.size - margin) as first:
            self._each(first, first + margin, WEAK, make_pending, beside_outline=False)

    def cross_seam(self) -> None:
        """Step 2, from the seam at the band's start."""

        def flood(seed: Value) -> None:
            self._flood(seed, PENDING, OUTLINE, self._on_seam, along_lists=True)

        self._each(self.start - (self.width + 1), self.start + (self.width + 1), PENDING, flood)

    def finish(self) -> None:
        """Step 3."""

        def clear(index: Value, lanes: int) -> None:
            marks = (self.marks + index).load(lanes)
            with self.code.when((ridges := marks.differs(0) & marks.differs(OUTLINE)).any()):
                (self.marks + index).store(ridges.choose(marks.like(0), marks))

        self._spread(self.start, stop := self.start + self.size, PENDING)
        self.code.cover(self.start, stop.at_most(self.pixels), LINE, clear)

    def _spread(self, start: Value, stop: Value, mark: int) -> None:
        self._each(start, stop, mark, lambda seed: self._flood(seed, mark, OUTLINE, self._in_band))

    def _each(
        self,
        start: Value,
        stop: Value,
        mark: int,
        take: Callable[[Value], None],
        beside_outline: bool = True,
    ) -> None:
        """Emit take(pixel) for each pixel with this mark. `take` must change the mark."""

        def at(index: Value, lanes: int) -> None:
            def marked(offset: Value | int, wanted: int) -> Value:
                return (self.marks + index + offset).load(lanes).equals(wanted)

            def found() -> Value:
                beside = (marked(offset, OUTLINE) for offset in self._offsets)
                return marked(0, mark) & reduce(or_, beside) if beside_outline else marked(0, mark)

            with self.code.when(marked(0, mark).any()), self.code.repeat(lambda: found().any()):
                take(index + found().first())

        margin = self.width + 1  # so that every pixel has eight neighbours to load
        self.code.cover(start.at_least(margin), stop.at_most(self.pixels - margin), LINE, at)

    def _flood(
        self,
        seed: Value,
        old: int,
        new: int,
        allowed: Callable[[Value], Value],
        visit: Callable[[Value], None] = lambda pixel: None,
        along_lists: bool = False,
    ) -> None:
        """Emit a flood fill of the allowed pixels. Each is pushed once, which bounds the stack."""
        code, count = self.code, Variable(self.code.constant(0))

        def push(pixel: Value) -> None:
            (self.marks + pixel).store(code.constant(new))
            (self.stack + count.value).store(pixel)
            count.value += 1

        push(seed)
        with code.repeat(lambda: count.value > 0):
            count.value -= 1
            visit(pixel := (self.stack + count.value).load())
            listed = [self._next(pixel).load()] if along_lists else []
            for other in [pixel + offset for offset in self._offsets] + listed:
                with code.when((self.marks + other).load().equals(old)), code.when(allowed(other)):
                    push(other)

    @property
    def _offsets(self) -> list[Value]:
        return [self.width * y + x for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]

    def _in_band(self, pixel: Value) -> Value:
        return (pixel >= self.start) & (pixel < self.start + self.size)

    def _place_in_seam(self, pixel: Value) -> Value:
        return (pixel + self.width + 1) & (self.size - 1)

    def _on_seam(self, pixel: Value) -> Value:
        return self._place_in_seam(pixel) < (self.width + 1) * 2

    def _next(self, pixel: Value) -> Array:
        seam = (pixel + self.width + 1) // self.size
        return self.lists + seam * (self.width + 1) * 2 + self._place_in_seam(pixel)
