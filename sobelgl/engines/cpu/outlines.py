"""The loop that marks Canny's ridges as weak or strong. `linking` then makes outlines of them."""

from sobelgl.engines.cpu.arguments import Tile, Variant
from sobelgl.engines.cpu.code import Code, Variable
from sobelgl.engines.cpu.loops import Loop
from sobelgl.engines.cpu.pixels import gradient
from sobelgl.engines.cpu.vectors import Array, Value

WEAK, OUTLINE = 1, 255
RING = 4  # rows of l2 in scratch memory
COLUMN_BYTES = 4 * RING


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
