"""The loops for volumes. Their source is a table of the addresses of slices.

The table runs on past both ends of the result, so the loops need not know the volume's border.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import nan
from operator import add, or_

from sobelgl.engines.cpu.arguments import Tile, Variant
from sobelgl.engines.cpu.code import Code, Variable
from sobelgl.engines.cpu.loops import Loop
from sobelgl.engines.cpu.pixels import difference, gradient, weighted, widened
from sobelgl.engines.cpu.rounding import multiply_add
from sobelgl.engines.cpu.vectors import Array, Value, size


class _OverSlices(Loop):
    def frame(self, number: Value) -> Array:
        return self.source.of("int64") + number

    def row(self, tile: Tile, z: Value | int, y: Value) -> Array:
        address = (tile.frame + z).load()
        return self.code.array(address, self.variant.source) + y * self.sizes.width


class VolumeLoop(_OverSlices):
    """Emits the 3x3x3 Sobel filter. The table has one further slice at each end."""

    def __init__(self, code: Code, variant: Variant) -> None:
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
        code, variant, near = self.code, self.variant, self.neighbours(rows, x, lanes)
        slices, centre = (near[:3], near[3:6], near[6:]), near[4][1]
        weigh = partial(weighted, code, variant)
        if centre.dtype == "int32" and lanes:
            gradients = self._of_integers(near, lanes)
        else:
            flat = zip(*(gradient(code, variant, each) for each in slices), strict=True)
            deep = (
                weigh(*map(difference, a, b)) for a, b in zip(slices[2], slices[0], strict=True)
            )
            gradients = [*(weigh(*each) for each in flat), weigh(*deep)]
        gx, gy, gz = gradients = [each.to("float32") for each in gradients]
        scaled = gx, gy * self.args.y_scale, gz * self.args.z_scale
        squares = (each.to("float64") * each.to("float64") for each in scaled)
        formulas: dict[str, Callable[[], Value]] = {
            "l1": lambda: reduce(add, map(abs, scaled)),
            "l2": lambda: reduce(add, squares).apply("sqrt").to("float32"),
            **{name: partial(scaled.__getitem__, axis) for axis, name in enumerate("xyz")},
        }
        value = formulas[variant.value]()
        if not variant.floats:
            return value
        hole = reduce(or_, (each.is_nan() for each in (centre, *gradients)))
        return hole.choose(value.like(nan), value)

    def _of_integers(self, near: list[list[Value]], lanes: int) -> list[Value]:
        """Return the gradients with fewer sums, as small integers are exact in any order."""
        weigh = partial(weighted, self.code, self.variant)

        def column(side: int) -> list[Value]:
            before, own, after = ([row[side] for row in near[z : z + 3]] for z in (0, 3, 6))
            level = list(map(weigh, before, own, after))
            return [weigh(*level), level[2] - level[0], weigh(*map(difference, after, before))]

        # Only the last two lanes of the right-hand columns are new, and LLVM computes no others.
        last_two = [2 * lanes - 2, 2 * lanes - 1]
        level, down, deep = (
            [left, *(left.shuffled(right, [*range(n, lanes), *last_two[:n]]) for n in (1, 2))]
            for left, right in zip(column(0), column(2), strict=True)
        )
        return [level[2] - level[0], weigh(*down), weigh(*deep)]


class SmoothingLoop(_OverSlices):
    """Emits the Gaussian along z. The table runs on by its radius at each end."""

    def fill(self, tile: Tile, start: Value, stop: Value) -> None:
        """Smooth a tile's part of lines `start` to `stop`."""
        with self.code.range(start, stop) as line:
            y, out = tile.top + (line - start), self.result + line * self.sizes.width
            lanes = 4 * self.code.processor.vector_bytes // size(self.variant.real)
            self.code.cover(
                tile.left,
                tile.right,
                lanes,
                lambda x, n: (out + x).store(self._smoothed(tile, y, x, n)),
            )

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
            own = take(sample(radius))
            return multiply_add(code, own, own.like(self.args.weights.load()), total.value)

        def around_holes() -> Value:
            sums = blurred(lambda value: value.is_nan().choose(value.like(0), value))
            present = blurred(lambda value: value.is_nan().choose(value.like(0), 1))
            return sample(radius).is_nan().choose(sums.like(nan), sums / present)

        plain = blurred(lambda value: value)
        if not self.variant.floats:
            return plain
        return code.either(plain.is_nan().any(), around_holes, lambda: plain)
