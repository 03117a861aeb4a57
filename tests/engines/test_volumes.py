"""Volumes: the reference is SciPy's filter, and every engine gives its bits."""

import numpy as np
import pytest
from frames import (
    Case,
    assert_same_bits,
    defined,
    fetched,
    noise,
    regions,
    scipy_volume,
    slice_of,
    volume_edges,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from sobelgl.filter.passes import CUBIC

MEASURES = "l1", "l2", "x", "y", "z"
SPACINGS = CUBIC, (2.5, 0.7, 0.7), (40.0, 2.0, 1.0), (0.5, 0.8, 1.0)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("depth", [1, 2, 9])
def test_the_reference_is_scipys_to_the_bit(measure, depth):
    volume = noise((depth, 13, 21), "int16")
    assert_same_bits(volume_edges(volume, measure), np.float32(scipy_volume(volume, measure)))


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("sigma", [0, 0.1, 2])
def test_the_reference_scales_each_axis_and_its_sigma(spacing, sigma):
    volume = noise((12, 13, 21)) // 16
    wanted = scipy_volume(volume, "l1", spacing, sigma)
    np.testing.assert_allclose(volume_edges(volume, "l1", spacing, sigma), wanted, 1e-5, 0.1)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("sigma", [0, 1])
def test_a_missing_voxel_spoils_its_neighbours_and_leaves_no_false_edge(measure, sigma):
    volume = np.full((9, 9, 9), 1000, np.float32)
    volume[4, 4, 4] = np.nan
    edges = volume_edges(volume, measure, CUBIC, sigma)
    assert np.isnan(edges[3:6, 3:6, 3:6]).sum() == np.isnan(edges).sum() == 27
    assert np.nanmax(abs(edges)) < 0.01


@pytest.mark.parametrize(
    ("source", "measure", "sigma", "view", "result"),
    [
        ("int16", "l1", 0, "edges", "float32"),
        ("uint16", "l2", 0, "edges", "uint16"),
        ("uint16", "z", 0, "mask", "uint8"),
        ("float32", "y", 0, "edges", "float32"),
        ("uint64", "l1", 0, "edges", "float32"),
        ("int32", "x", 0, "edges", "float32"),
        ("int16", "l1", 2, "edges", "float32"),
        ("float32", "z", 0.7, "edges", "float32"),
        ("float64", "l2", 1, "edges", "float32"),
        ("int16", "z", 8, "edges", "float32"),
        ("float32", "z", 7.5, "edges", "float32"),
        ("float64", "l1", 7.9, "edges", "float32"),
    ],
)
@settings(max_examples=10)
@given(data=st.data())
def test_matches_the_reference(engine, source, measure, sigma, view, result, data):
    shape = tuple(
        data.draw(st.sampled_from(n)) for n in ([1, 2, 5, 20], [1, 4, 9, 35], [1, 17, 131, 260])
    )
    volume = noise(shape, source, data.draw(st.integers(0, 99)))
    if sigma and volume.dtype.kind == "f":
        volume[abs(volume) > 1e9] = np.nan  # or smoothing would spread infinity everywhere
    slab = slice_of(volume, data.draw(st.integers(0, shape[0] - 1)))
    spacing, threshold = data.draw(st.sampled_from(SPACINGS)), data.draw(st.sampled_from([0, 9e4]))
    chosen = Case(0.1, measure, view, result, smooth=sigma, threshold=threshold, spacing=spacing)
    region = data.draw(regions(shape[1:], data.draw(st.booleans())))
    wanted = defined(slab, chosen, region)
    assert_same_bits(fetched(engine, slab, chosen, region), wanted)
    assert_same_bits(engine.load(slab).fetch(chosen.passes, region), wanted)
    if region.step == 1:  # a whole slice takes one pass, and a region two
        assert_same_bits(defined(slab, chosen)[region.rows, region.columns].copy(), wanted)
