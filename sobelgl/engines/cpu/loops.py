"""The CPU's pixel loops. Each variant is compiled when first used, in hundredths of a second."""

from collections.abc import Callable

from sobelgl.engines.cpu import pooling
from sobelgl.engines.cpu.arguments import LoopVariant, Tile, parts, unpacked
from sobelgl.engines.cpu.code import Code, Processor, once
from sobelgl.engines.cpu.pixels import despiked, edge, finished, widened
from sobelgl.engines.cpu.smoothing import Smoother
from sobelgl.engines.cpu.vectors import LINE, Array, Value, size

AHEAD = 4096  # bytes between the sample being read and the one being prefetched


@once
def compiled(kind: type["PixelLoop"], variant: LoopVariant, processor: Processor) -> int:
    """Compile run(args, source, result, scratch, next_task), and return its address.

    Any number of threads may call it together. Each takes tasks until none is left. A task is some
    rows of results by some columns.
    """
    code = Code(processor, 5)
    kind(code, variant).take_tasks()
    code.fence()
    return code.compile()


class PixelLoop:
    """Emits the loop over a region's pixels."""

    def __init__(self, code: Code, variant: LoopVariant) -> None:
        self.code, self.variant = code, variant
        self.pointwise = not variant.measure and variant.operation != "despike"  # no neighbours
        types = "uint8", variant.source, variant.result, "uint8", "int64"
        args, self.source, self.result, self.scratch, self.next_task = map(
            code.array, code.arguments, types
        )
        self.args = unpacked(variant, args)
        self.sizes = self.args.sizes
        # Results fill a cache line, if the arithmetic leaves registers for that.
        self.lanes = 16 if variant.measure == "l2" or "float" in variant.result else 32

    def take_tasks(self) -> None:
        """Emit the whole function's body."""
        code, sizes = self.code, self.sizes
        rows = parts(sizes.bottom - sizes.top, sizes.step)
        across = parts(sizes.right - sizes.left, sizes.task_width)
        with code.tasks(self.next_task, across * parts(sizes.lines, sizes.task_lines)) as task:
            left = sizes.left + task % across * sizes.task_width
            right = (left + sizes.task_width).at_most(sizes.right)
            first = task // across * sizes.task_lines
            last = (first + sizes.task_lines).at_most(sizes.lines)
            with code.range(first // rows, parts(last, rows)) as number:
                start, stop = first.at_least(number * rows), last.at_most(number * rows + rows)
                top = sizes.top + (start - number * rows) * sizes.step
                self.fill(Tile(self.frame(number), left, right, top), start, stop)

    def frame(self, number: Value) -> Array:
        """Return where a frame's samples are."""
        return self.source + number * self.sizes.width * self.sizes.height

    def fill(self, tile: Tile, start: Value, stop: Value) -> None:
        """Write a tile's part of lines `start` to `stop`."""
        code, variant, sizes = self.code, self.variant, self.sizes
        columns = parts(sizes.right - sizes.left, sizes.step)
        corner = self.result + (tile.left - sizes.left) // sizes.step
        scratch = self.scratch + sizes.pitch * (pooling.COLUMN_BYTES if variant.pooled else 0)
        around = self.rows_of(tile, scratch)
        with code.range(start, stop) as line:
            top, out = tile.top + (line - start) * sizes.step, corner + line * columns

            def store(x: Value, values: Value, aligned: bool = False) -> None:
                results = finished(variant, self.args, values)
                (out + x).store(results, streaming=variant.streamed and aligned)

            if variant.pooled:
                pool = pooling.Pool(code, variant, self.args, tile.right - tile.left, self.scratch)
                with code.range(top, (top + sizes.step).at_most(sizes.bottom)) as y:
                    self.along_row(tile, around(y), lambda x, values, _: pool.add(x, values))
                pool.drain(store)
            else:
                aligned_at = tile.left - out.address() % LINE // size(out.dtype)
                self.along_row(tile, around(top), store, aligned_at)

    def rows_of(self, tile: Tile, scratch: Array) -> Callable[[Value], list[Array]]:
        """Return a function that gives a row, smoothed, between those above and below it."""
        variant, sizes = self.variant, self.sizes
        smoother = variant.smoothed and Smoother(self.code, variant, self.args, tile, scratch)

        def around(y: Value) -> list[Array]:
            rows = (y - 1).at_least(0), y, (y + 1).at_most(sizes.height - 1)
            if not smoother:
                return [tile.frame + row * sizes.width for row in rows]
            smoother.advance(rows[-1])
            return [smoother.row(row) for row in rows]

        return around

    def along_row(
        self,
        tile: Tile,
        rows: list[Array],
        take: Callable[[Value, Value, bool], None],
        aligned_at: Value | None = None,
    ) -> None:
        """Call take(column of the tile, values, aligned), on vectors wherever they fit.

        Given a column at which a vector would be aligned, it may take some columns twice.
        """
        code, lanes = self.code, self.lanes

        def at(x: Value, count: int, aligned: bool = False) -> None:
            take(x - tile.left, self.values(rows, x, count), aligned)

        # Vectors cover `start` to `stop`. The frame's first and last columns are never in them.
        start = tile.left.at_least(1).at_most(tile.right)
        room = (tile.right.at_most(self.sizes.width - 1) - start).at_least(0)
        if aligned_at is None:
            first, stop = start, start + room - room % lanes
        else:
            first = start + ((aligned_at - start) & lanes - 1)
            stop = (room < lanes).choose(start, start + room)
        with code.range(first, stop - lanes + 1, lanes) as x:
            if not self.variant.smoothed:
                ahead = x + AHEAD // size(self.variant.source)
                (rows[1 if self.pointwise else -1] + ahead).prefetch(lanes)
            at(x, lanes, aligned=True)
        if aligned_at is not None:
            with code.range(start, stop - lanes + 1, (stop - lanes - start).at_least(1)) as x:
                at(x, lanes)
        before = start - tile.left
        with code.range(0, before + tile.right - stop) as n:
            at((n < before).choose(tile.left + n, stop + n - before), 0)

    def values(self, rows: list[Array], x: Value, lanes: int) -> Value:
        """Return the image or its edges, from column `x` on."""
        if self.pointwise:
            return widened((rows[1] + x).load(lanes)).to(self.variant.real)
        near = self.neighbours(rows, x, lanes)
        if self.variant.operation == "despike":
            return despiked(self.variant, self.args, near)
        return edge(self.code, self.variant, near)

    def neighbours(self, rows: list[Array], x: Value, lanes: int) -> list[list[Value]]:
        """Load each row's samples to the left of column `x`, at it, and to its right."""
        columns = [x - 1, x, x + 1]
        if not lanes:
            columns = [(x - 1).at_least(0), x, (x + 1).at_most(self.sizes.width - 1)]
        return [[widened((row + column).load(lanes)) for column in columns] for row in rows]
