"""Tiles on each engine, and the pass that cleans them."""

from functools import reduce

import numpy as np
import pytest
from frames import assert_same_bits, noise
from scenes import replaced

from sobelgl.arrays.gpu import on_gpu
from sobelgl.arrays.gpu_stack import GpuStack
from sobelgl.engines.tiles import Grid, Tiles
from sobelgl.filter.passes import FLOAT32_MAX, SPIKE, Pass, Region

DESPIKE = Pass("despike", low=-FLOAT32_MAX, threshold=FLOAT32_MAX)


@pytest.fixture
def filtered(backend):
    """Cuts a grid from a frame, runs passes on it, and returns the results."""

    def run(frame, *passes, grid=None):
        grid = grid or Grid(Region.whole(frame.shape))

        def results(tiles):
            tiles = reduce(lambda each, pass_: each.filtered(pass_), passes, tiles)
            return tiles.picked((np.prod(tiles.shape).item(),), (1,)).reshape(tiles.shape)

        if backend == "cpu":
            return results(Tiles.of(frame[at.rows, at.columns] for at in grid.regions()))
        stack = GpuStack(on_gpu(pytest.importorskip("cupy").asarray(frame)), None, True)
        with stack.context:
            return results(stack.tiles([(0, grid)]))

    return run


def despiked(frame, pass_):
    def least(a, b):
        return np.where(a < b, a, b)

    def most(a, b):
        return np.where(a > b, a, b)

    real = np.float32 if frame.itemsize == 2 or frame.dtype == "f4" else np.float64
    values = np.pad(np.float32(frame.astype(real) - real(pass_.black)), 1, "edge")
    near = [values[y : y + len(frame), x : x + frame.shape[1]] for y, x in np.ndindex(3, 3)]
    lower, higher = ([pick(near[n], near[8 - n]) for n in range(4)] for pick in (least, most))
    own, top, lowest = near[4], reduce(most, lower), reduce(least, lower)
    bottom, highest = reduce(least, higher), reduce(most, higher)
    hot = (top > lowest) & (own - top > SPIKE * (top - lowest))
    dead = (highest > bottom) & (bottom - own > SPIKE * (highest - bottom))
    outside = (least(lowest, own) < pass_.low) | (most(highest, own) > pass_.threshold)
    return np.select([outside | np.isnan(own), hot, dead], [np.float32("nan"), top, bottom], own)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float32", "int32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (41, 131)])
def test_every_engine_cleans_alike(filtered, dtype, shape):
    rng = np.random.default_rng(5)
    frame = rng.normal(9000, 9, shape) + replaced(rng, np.zeros(shape), 0.05, 1) * noise(shape) / 4
    frame = replaced(rng, replaced(rng, frame, 0.02, 8000), 0.01, np.nan if "fl" in dtype else 0)
    pass_, frame = Pass("despike", black=9000.25, low=-4000, threshold=15000), frame.astype(dtype)
    assert_same_bits(filtered(frame, pass_)[0], despiked(frame, pass_))


def test_hot_pixels_go_even_in_pairs_and_at_the_border_but_lines_and_photons_stay(filtered):
    frame = np.random.default_rng(5).normal(0, 1, (30, 40)).astype("f4")
    frame[5, 5] = frame[9, 9:11] = frame[0, 20] = 900
    frame[15, 30], frame[20] = -900, 900
    frame[25:], frame[27, 20] = 0, 1
    got = filtered(frame, DESPIKE)[0]
    assert abs(got[:20]).max() < 5
    assert (got[20].min(), got[27, 20]) == (900, 1)


def test_a_grid_is_cut_row_by_row(filtered):
    frame = noise((50, 70))
    got = filtered(frame, grid=Grid(Region(3, 2, 9, 7), 2, 3, 20, 21))
    wanted = [frame[y : y + 7, x : x + 9] for y in (2, 22) for x in (3, 24, 45)]
    assert_same_bits(got, np.array(wanted))
