"""The filter as a Halide user would write and schedule it."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product

import halide as hl

from sobelgl.filter.gaussian import weights

TYPES = {"int16": hl.Int(16), "uint16": hl.UInt(16), "float32": hl.Float(32)}
STRIPS = 8, 16, 64  # rows; which is quickest depends on the machine and the frame


@cache
def pipeline(source: str, result: str, sigma: float, strip: int) -> Callable:
    """run(frame, out) for l1: strips of rows in parallel, with each stage sliding down a strip."""
    x, y, strips = hl.Var("x"), hl.Var("y"), hl.Var("strips")
    frame = hl.ImageParam(TYPES[source], 2)
    padded = hl.BoundaryConditions.repeat_edge(frame)
    wide, stages = hl.Func(), []
    wide[x, y] = hl.cast(hl.Float(32) if sigma or source == "float32" else hl.Int(32), padded[x, y])

    if sigma:
        centre, *sides = (hl.f32(weight) for weight in weights(sigma, "float32"))
        down, along = hl.Func(), hl.Func()
        down[x, y] = sum(
            (w * (wide[x, y - n] + wide[x, y + n]) for n, w in enumerate(sides, 1)),
            centre * wide[x, y],
        )
        along[x, y] = sum(
            (w * (down[x - n, y] + down[x + n, y]) for n, w in enumerate(sides, 1)),
            centre * down[x, y],
        )
        stages, wide = [down, along], along

    def across(row: hl.Expr) -> hl.Expr:
        return wide[x + 1, row] - wide[x - 1, row]

    def downward(column: hl.Expr) -> hl.Expr:
        return wide[column, y + 1] - wide[column, y - 1]

    gx = across(y - 1) + across(y + 1) + 2 * across(y)
    gy = downward(x - 1) + downward(x + 1) + 2 * downward(x)
    value = hl.abs(gx) + hl.abs(gy)
    edges = hl.Func()
    edges[x, y] = hl.cast(TYPES[result], hl.min(value, 65535) if result == "uint16" else value)

    lanes = hl.get_host_target().natural_vector_size(hl.Float(32))
    edges.split(y, strips, y, strip).parallel(strips).vectorize(x, lanes)
    for stage in stages:
        stage.store_at(edges, strips).compute_at(edges, y).vectorize(x, lanes)
    return edges.compile_to_callable([frame])


def volume_pipelines() -> Iterator[Callable]:
    """run(volume, out) for l1 of int16, with the sums along z inlined or kept for each row."""
    lanes = hl.get_host_target().natural_vector_size(hl.Float(32))
    for kept, strip in product((False, True), (8, 64)):
        x, y, z, strips = map(hl.Var, ("x", "y", "z", "strips"))
        volume = hl.ImageParam(hl.Int(16), 3)
        wide, deep, column, edges = (hl.Func() for _ in range(4))
        wide[x, y, z] = hl.cast(hl.Int(32), hl.BoundaryConditions.repeat_edge(volume)[x, y, z])
        before, own, after = (wide[x, y, z + n] for n in (-1, 0, 1))
        deep[x, y, z] = before + 2 * own + after, after - before
        up, mid, down = (deep[x, y + n, z] for n in (-1, 0, 1))
        column[x, y, z] = (
            up[0] + 2 * mid[0] + down[0],
            down[0] - up[0],
            up[1] + 2 * mid[1] + down[1],
        )
        left, mid, right = (column[x + n, y, z] for n in (-1, 0, 1))
        gy, gz = (hl.abs(left[n] + 2 * mid[n] + right[n]) for n in (1, 2))
        edges[x, y, z] = hl.cast(
            hl.Float(32), hl.cast(hl.Int(32), hl.abs(right[0] - left[0]) + gy + gz)
        )
        edges.split(y, strips, y, strip).parallel(z).vectorize(x, lanes)
        if kept:
            deep.store_at(edges, strips).compute_at(edges, y).vectorize(x, lanes)
        column.compute_at(edges, y).vectorize(x, lanes)
        yield edges.compile_to_callable([volume])
