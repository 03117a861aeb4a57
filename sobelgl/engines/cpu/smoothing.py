"""The Gaussian, a few rows ahead of the Sobel filter, in rings of rows that stay in the cache.

Source rows become floats in one ring. Four rows at a time are blurred down the columns, and then
each along its length into a second ring. For that, a row is de-interleaved with a stride of 4
into four phases, so that a sample's neighbours lie in other vectors, as they do down a column.

Where samples are missing they count as 0, a second plane of 1s and 0s is blurred too, and the
first is divided by it.
"""

from math import nan

from sobelgl.engines.cpu.arguments import LoopArguments, LoopVariant, Tile, parts
from sobelgl.engines.cpu.code import Code, Variable
from sobelgl.engines.cpu.pixels import multiply_add, widened
from sobelgl.engines.cpu.vectors import Array, Value, size
from sobelgl.filter.passes import MAX_RADIUS

GROUP = 4  # neighbours whose sums are in registers together
KEPT = 8  # smoothed rows: a group and the three rows before it, rounded up to a power of 2
OVERRUN = 260  # columns past a tile's and its margins that whole vectors may touch

# Scratch memory begins with three tables of offsets: the source ring's rows in each plane, and the
# phases. Then come these rows. The last two kinds are there again for the second plane.
TABLE = 2 * (2 * MAX_RADIUS + GROUP)
BLURRED, PHASES, ONES, SMOOTHED, SOURCE = 0, GROUP, GROUP + 1, GROUP + 2, GROUP + 2 + KEPT


def pitch(width: int, radius: int) -> int:
    """Return a row's pitch: an odd multiple of 64, which aligns it and avoids cache conflicts."""
    return (parts(width + 2 * radius + OVERRUN, 64) | 1) * 64


def column_bytes(variant: LoopVariant, radius: int) -> int:
    """Return the scratch memory that each column uses while no sample is missing."""
    return (SOURCE + 2 * radius + GROUP) * size(variant.real)


def scratch_bytes(variant: LoopVariant, pitch: int, radius: int) -> int:
    """Return the scratch memory that one thread needs."""
    return 3 * TABLE * 8 + pitch * column_bytes(variant, radius) * (2 if variant.floats else 1)


class Smoother:
    """Smooths a tile from its top down, as its rows are asked for."""

    def __init__(
        self, code: Code, variant: LoopVariant, args: LoopArguments, tile: Tile, scratch: Array
    ) -> None:
        self._code, self._variant, self._args, self._frame = code, variant, args, tile.frame
        self._radius, self._pitch = radius, pitch = args.sizes.radius, args.sizes.pitch
        self._slots = radius * 2 + GROUP
        self._plane = pitch * (self._slots + KEPT)
        self._ring = scratch.of("int64")
        self._phases = self._ring + 2 * TABLE
        self._rows = (self._ring + 3 * TABLE).of(variant.real)

        # Eight sums at once keep the multipliers busy, where there are registers for them.
        vectors = code.processor.registers // 16
        self._lanes = lanes = vectors * code.processor.vector_bytes // size(variant.real)
        self._left, top = (tile.left - 1).at_least(0), (tile.top - 1).at_least(0)
        columns = (tile.right + 1).at_most(args.sizes.width) - self._left
        self._columns = (columns + (GROUP * lanes - 1)) & -GROUP * lanes
        self._with_margins = (self._columns + radius * 2 + (lanes - 1)) & -lanes

        self._next_smoothed, self._next_loaded = Variable(top), Variable(top - radius)
        self._last_with_holes = Variable(top - radius - 1)
        with code.range(0, self._slots) as n:
            (self._phases + n).store(pitch * PHASES + n % GROUP * (pitch // GROUP) + n // GROUP)
        if variant.floats:
            with code.range(0, self._with_margins, lanes) as x:
                (self._rows + pitch * ONES + x).store(code.constant(1, variant.real, lanes))

    def advance(self, last: Value) -> None:
        """Smooth down to that row at least."""
        code, radius, floats = self._code, self._radius, self._variant.floats
        with code.range(self._next_smoothed.value, last + 1, GROUP) as top:
            with code.range(self._next_loaded.value, top + radius + GROUP) as y:
                self._load_row(y)
            self._next_smoothed.value, self._next_loaded.value = top + GROUP, top + radius + GROUP
            holes = self._last_with_holes.value >= top - radius
            table = self._ring + top % self._slots
            with code.range(0, holes.to("int64") + 1) as plane:
                self._blur_down(table + plane * TABLE)
                with code.range(top, top + GROUP) as y:
                    blurred = self._rows + (y - top + BLURRED) * self._pitch
                    self._blur_along(blurred, self._smoothed_row(y) + plane * self._plane, y)
            if floats:
                with code.when(holes), code.range(top, top + GROUP) as y:
                    present = self._rows + (table + TABLE + (y - top + radius)).load()
                    self._renormalise(self._smoothed_row(y), present + radius)

    def row(self, y: Value) -> Array:
        """Return one of the last four rows that were asked for, indexed by the frame's columns."""
        return self._smoothed_row(y) + -self._left

    def _smoothed_row(self, y: Value) -> Array:
        return self._rows + (y % KEPT + SMOOTHED) * self._pitch

    def _source_row(self, y: Value) -> Array:
        sizes = self._args.sizes
        return self._frame + mirrored(self._code, y, sizes.height) * sizes.width

    def _load_row(self, y: Value) -> None:
        """Put a source row in the ring, with the border mirrored."""
        code, lanes, width = self._code, self._lanes, self._args.sizes.width
        slot, first = (y + self._radius) % self._slots, self._left - self._radius
        offset = (slot + SOURCE) * self._pitch
        source, row = self._source_row(y), self._rows + offset

        def convert(x: Value, column: Value, count: int) -> None:
            samples = widened((source + column).load(count)).to(self._variant.real)
            (row + x).store(samples)
            if self._variant.floats:
                with code.when(samples.is_nan().any(), rarely=True):
                    self._last_with_holes.value = y

        # The frame's own columns are `start` to `stop`. Beyond the mirrored ones, sums are unused.
        start, stop = (-first).at_least(0), (width - first).at_most(self._with_margins)
        narrow = stop - start < lanes
        with code.range(narrow.choose(stop, start & -lanes), stop, lanes) as x:
            inside = x.at_least(start).at_most(stop - lanes)
            convert(inside, first + inside, lanes)
        with code.range(stop, self._with_margins, lanes) as x:
            (row + x).store(code.constant(0, self._variant.real, lanes))
        before = narrow.choose(stop, start)
        after = (self._with_margins - stop).at_most(self._radius)
        with code.range(0, before + after) as n:
            x = (n < before).choose(n, stop + n - before)
            convert(x, mirrored(code, first + x, width), 0)

        self._enter(slot, offset)
        if self._variant.floats:
            holes = self._last_with_holes.value >= y
            self._enter(slot + TABLE, holes.choose(offset + self._plane, self._pitch * ONES))
            with code.when(holes), code.range(0, self._with_margins, lanes) as x:
                samples = (row + x).load(lanes)
                (row + x).store(samples.is_nan().choose(samples.like(0), samples))
                (row + self._plane + x).store(samples.is_nan().choose(samples.like(0), 1))

    def _enter(self, slot: Value, offset: Value) -> None:
        """List a row twice, so that the ring can be read from any slot without wrapping."""
        (self._ring + slot).store(offset)
        (self._ring + slot + self._slots).store(offset)

    def _blur_down(self, table: Array) -> None:
        weights = self._args.weights + self._radius + 1
        with self._code.range(0, self._with_margins, self._lanes) as x:
            for n, total in enumerate(self._sums(table, x, weights), BLURRED):
                (self._rows + (self._pitch * n + x)).store(total)

    def _blur_along(self, row: Array, out: Array, y: Value) -> None:
        code, lanes = self._code, self._lanes
        with code.range(0, self._with_margins, GROUP * lanes) as x:
            phases = _deinterleaved([(row + x + n * lanes).load(lanes) for n in range(GROUP)])
            for n, phase in enumerate(phases):
                (self._rows + ((self._phases + n).load() + x // GROUP)).store(phase)
        coming = self._source_row(y + self._radius + GROUP) + self._left
        with code.range(0, self._columns, GROUP * lanes) as x:
            (coming + x).prefetch(GROUP * lanes)  # while the sums keep the core busy
            totals = self._sums(self._phases, x // GROUP, self._args.weights)
            for n, total in enumerate(_interleaved(totals)):
                (out + x + n * lanes).store(total)

    def _sums(self, table: Array, x: Value, weights: Array) -> list[Value]:
        """Return the weighted sums of four neighbours, from the outside in, over a table of rows.

        Each step inward loads two vectors, and reuses a neighbour's terms from the step before.
        """
        code, lanes, radius = self._code, self._lanes, self._radius
        # Adding to -0 changes nothing, not even the sign of a 0.
        totals = [Variable(code.constant(-0.0, self._variant.real, lanes)) for _ in range(GROUP)]

        def load(index: Value | int) -> Value:
            return (self._rows + x + (table + index).load()).load(lanes)

        def add(distance: Value | int, terms: list[Value]) -> None:
            weight = (weights + distance).load().broadcast(lanes)
            for total, term in zip(totals, terms, strict=True):
                total.value = multiply_add(code, term, weight, total.value)

        before = [Variable(load(n)) for n in range(GROUP - 1)]
        after = [Variable(load(radius * 2 + n)) for n in range(1, GROUP)]

        def inward(step: Value) -> None:
            low = [*(each.value for each in before), load(step + (GROUP - 1))]
            high = [load(radius * 2 - step), *(each.value for each in after)]
            add(radius - step, [a + b for a, b in zip(low, high, strict=True)])
            for variable, value in zip(before + after, low[1:] + high[:-1], strict=True):
                variable.value = value

        with code.range(0, radius % GROUP) as step:
            inward(step)
        with code.range(radius % GROUP, radius, GROUP) as step:
            for n in range(GROUP):  # unrolled, so that terms stay in their registers
                inward(step + n)
        add(0, [each.value for each in (*before, after[-1])])
        return [total.value for total in totals]

    def _renormalise(self, row: Array, present: Array) -> None:
        with self._code.range(0, self._columns, self._lanes) as x:
            mean = (row + x).load(self._lanes) / (row + self._plane + x).load(self._lanes)
            (row + x).store(((present + x).load(self._lanes) > 0).choose(mean, nan))


def mirrored(code: Code, index: Value, length: Value) -> Value:
    """Map an index into an axis that is mirrored at its ends: -1 becomes 0."""

    def folded(place: Value) -> Value:
        return place.at_most(length * 2 - 1 - place)

    positive = (index < 0).choose(-index - 1, index)
    once = folded(positive)
    return code.either(once < 0, lambda: folded(positive % (length * 2)), lambda: once)


def _deinterleaved(vectors: list[Value]) -> list[Value]:
    """Turn four vectors of consecutive samples into four of every fourth sample."""
    evens, odds = ([*range(first, 2 * vectors[0].lanes, 2)] for first in (0, 1))
    for _ in range(2):
        a, b, c, d = vectors
        vectors = [x.shuffled(y, picks) for picks in (evens, odds) for x, y in ((a, b), (c, d))]
    return vectors


def _interleaved(vectors: list[Value]) -> list[Value]:
    """Undo `_deinterleaved`."""
    lanes = vectors[0].lanes
    in_turn = [lane + side for lane in range(lanes) for side in (0, lanes)]
    low, high = in_turn[:lanes], in_turn[lanes:]
    for _ in range(2):
        a, b, c, d = vectors
        vectors = [x.shuffled(y, picks) for x, y in ((a, c), (b, d)) for picks in (low, high)]
    return vectors
