"""The loops for volumes. Their source is a table of the addresses of slices.

The table runs on past both ends of the result, so the loops need not know the volume's border.
"""

from collections.abc import Callable
from functools import reduce
from math import nan
from operator import or_

from sobelgl.engines.cpu.arguments import LoopVariant, Tile
from sobelgl.engines.cpu.code import Code, Variable
from sobelgl.engines.cpu.loops import PixelLoop
from sobelgl.engines.cpu.pixels import (
    difference,
    gradient,
    measured,
    multiply_add,
    weighted,
    widened,
)
from sobelgl.engines.cpu.vectors import Array, Value, size


class _OverSlices(PixelLoop):
    def frame(self, number: Value) -> Array:
        return self.source.of("int64") + number

    def row(self, tile: Tile, z: Value | int, y: Value) -> Array:
        address = (tile.frame + z).load()
        return self.code.array(address, self.variant.source) + y * self.sizes.width


class VolumeLoop(_OverSlices):
    """Emits the 3x3x3 Sobel filter. The table has one further slice at each end."""

    def __init__(self, code: Code, variant: LoopVariant) -> None:
        super().__init__(code, variant)
        self.lanes = 16 if variant.floats or size(variant.source) > 2 else 32

    def rows_of(self, tile: Tile, scratch: Array) -> Callable[[Value], list[Array]]:
        """Return a function that gives the three rows around one, in each of three slices."""

        def around(y: Value) -> list[Array]:
            rows = (y - 1).at_least(0), y, (y + 1).at_most(self.sizes.height - 1)
            return [self.row(tile, z, row) for z in range(3) for row in rows]

        return around

    def values(self, rows: list[Array], x: Value, lanes: int) -> Value:
        """Return the edges from column `x` on."""
        near = self.neighbours(rows, x, lanes)
        slices, centre = (near[:3], near[3:6], near[6:]), near[4][1]
        if centre.dtype == "int32" and lanes:
            gradients = self._of_integers(near, lanes)
        else:
            flat = zip(*map(gradient, slices), strict=True)
            pairs = zip(slices[2], slices[0], strict=True)
            deep = (weighted(*map(difference, after, before)) for after, before in pairs)
            gradients = [*(weighted(*each) for each in flat), weighted(*deep)]
        gx, gy, gz = gradients = [each.to("float32") for each in gradients]
        scaled = gx, gy * self.args.y_scale, gz * self.args.z_scale
        value = measured(self.code, self.variant.measure, *scaled)
        if not self.variant.floats:
            return value
        hole = reduce(or_, (each.is_nan() for each in (centre, *gradients)))
        return hole.choose(value.like(nan), value)

    def _of_integers(self, near: list[list[Value]], lanes: int) -> list[Value]:
        """Return the gradients with fewer sums, as small integers are exact in any order."""

        def column(side: int) -> list[Value]:
            before, mid, after = ([row[side] for row in near[z : z + 3]] for z in (0, 3, 6))
            level, deep = list(map(weighted, before, mid, after)), map(difference, after, before)
            return [weighted(*level), level[2] - level[0], weighted(*deep)]

        # Only the last two lanes of the right-hand columns are new, and LLVM computes no others.
        last_two = [2 * lanes - 2, 2 * lanes - 1]
        level, down, deep = (
            [left, *(left.shuffled(right, [*range(n, lanes), *last_two[:n]]) for n in (1, 2))]
            for left, right in zip(column(0), column(2), strict=True)
        )
        return [level[2] - level[0], weighted(*down), weighted(*deep)]


class SmoothingLoop(_OverSlices):
    """Emits the Gaussian along z. The table runs on by its radius at each end."""

    def fill(self, tile: Tile, start: Value, stop: Value) -> None:
        """Smooth a tile's part of lines `start` to `stop`."""
        with self.code.range(start, stop) as line:
            y, out = tile.top + (line - start), self.result + line * self.sizes.width
            lanes = 4 * self.code.processor.vector_bytes // size(self.variant.real)

            def store(x: Value, count: int) -> None:
                (out + x).store(self._smoothed(tile, y, x, count))

            self.code.cover(tile.left, tile.right, lanes, store)

    def _smoothed(self, tile: Tile, y: Value, x: Value, lanes: int) -> Value:
        code, radius, real = self.code, self.sizes.radius, self.variant.real

        def sample(z: Value) -> Value:
            return widened((self.row(tile, z, y) + x).load(lanes)).to(real)

        def blurred(take: Callable[[Value], Value]) -> Value:
            total = Variable(code.constant(-0.0, real, lanes))  # adding to -0 changes nothing
            with code.range(0, radius) as z:
                pair = take(sample(z)) + take(sample(radius * 2 - z))
                weight = pair.like((self.args.weights + (radius - z)).load())
                total.value = multiply_add(code, pair, weight, total.value)
            centre = take(sample(radius))
            return multiply_add(code, centre, centre.like(self.args.weights.load()), total.value)

        def around_holes() -> Value:
            sums = blurred(lambda value: value.is_nan().choose(value.like(0), value))
            present = blurred(lambda value: value.is_nan().choose(value.like(0), 1))
            return sample(radius).is_nan().choose(sums.like(nan), sums / present)

        plain = blurred(lambda value: value)
        if not self.variant.floats:
            return plain
        return code.either(plain.is_nan().any(), around_holes, lambda: plain)
