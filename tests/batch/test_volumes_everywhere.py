"""`--volume` and `volume=True`."""

import tracemalloc
from collections import Counter
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, noise, volume_edges

from sobelgl import SobelError, choose, sobel
from sobelgl.files.formats.streams import Stream

VOLUME = noise((23, 16, 21), "int16")
OBLONG = 1.5, 0.5, 0.5


def ball(noise_level):
    radius = np.linalg.norm(np.mgrid[-24:24, -48:48, -48:48], axis=0)
    return np.random.default_rng(0).normal(500 + 100 * (radius < 18), noise_level), radius


@pytest.mark.parametrize("pass_pixels", [1, 1000, 1 << 20])
@pytest.mark.parametrize(("smooth", "spacing"), [(0, None), (1, OBLONG), (1, (30, 2, 1))])
def test_the_library_gives_the_references_bits(monkeypatch, pass_pixels, smooth, spacing):
    monkeypatch.setattr("sobelgl.engines.cpu.engine.PASS_PIXELS", pass_pixels)
    both = sobel(np.stack([VOLUME, VOLUME[::-1]]), volume=True, smooth=smooth, spacing=spacing)
    for got, volume in zip(both, (VOLUME, VOLUME[::-1]), strict=True):
        assert_same_bits(got, volume_edges(volume, "l1", spacing or (1, 1, 1), smooth))


def test_chunks_on_a_cluster_equal_the_whole():
    options = {"volume": True, "smooth": 1, "spacing": OBLONG, "nodata": VOLUME[7, 7, 7]}
    da, distributed = map(pytest.importorskip, ("dask.array", "distributed"))
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        got = sobel(da.from_array(VOLUME, 7), **options).compute()
    assert_same_bits(got, sobel(VOLUME, **options))


def test_an_xarrays_depth_is_its_z():
    xarray = pytest.importorskip("xarray")
    named = xarray.DataArray(np.stack([VOLUME, ~VOLUME], 1), dims=("z", "channel", "y", "x"))
    assert_same_bits(sobel(named, volume=True).values[:, 1], volume_edges(~VOLUME))
    with pytest.raises(SobelError, match="time or channels"):
        sobel(named.rename(z="time"), volume=True)


@pytest.mark.parametrize("level", [3, 40])
@pytest.mark.parametrize("measure", ["l1", "l2"])
def test_an_automatic_mask_is_the_whole_surface_and_no_noise(command, level, measure):
    volume, radius = ball(level)
    mask = sobel(volume, measure=measure, volume=True, smooth="auto", view="mask") > 0
    assert mask[abs(radius - 18) < 0.5].mean() > 0.98
    assert mask[abs(radius - 18) > 7].mean() < 1e-3
    np.save("a.npy", volume)
    options = f"--volume --measure {measure} --smooth auto --view mask"
    assert command("a.npy", "-o", "out.npy", *options.split())[0] == 0
    chosen = choose(volume, measure=measure, volume=True)
    assert np.array_equal(np.load("out.npy") > 0, mask)
    assert np.array_equal(sobel(volume, 1, measure, volume=True, view="mask", **chosen) > 0, mask)


def test_a_hyperstack_uses_its_depth_and_calibration(command, backend):
    stack, metadata = noise((2, 7, 2, 16, 20)), {"axes": "TZCYX", "unit": "um", "spacing": 1.5}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(2, 2), metadata=metadata)
    given = "a.tif", "--backend", backend
    status, _, stderr = command(*given, "--volume", "--smooth", 1, "-o", "out.tif")
    assert (status, "1.5, 0.5, 0.5 um" in stderr) == (0, True)
    wanted = volume_edges(stack[1, :, 1], "l1", OBLONG, 1)
    assert_same_bits(tifffile.imread("out.tif")[1, :, 1], wanted)
    assert command(*given, "--reference", "out.tif")[0] == 0
    assert command(*given, "--volume", "--headless", "--view", "overlay")[0] == 0
    options = "--volume --smooth 1 --select t=2,z=4,c=2 -o part.tif"
    assert command(*given, *options.split())[0] == 0
    assert_same_bits(tifffile.imread("part.tif"), wanted[3])
    assert command(*given, "--reference", "part.tif")[0] == 0


def test_a_folder_of_slices_is_a_volume_unless_one_is_damaged(command):
    Path("slices").mkdir()
    volume = noise((11, 16, 21)) // 4 + 1
    volume[3, 5, 5] = 0
    for z, samples in enumerate(volume):
        imagecodecs.imwrite(f"slices/{z}.png", samples)
    assert command("slices", "--volume", "--nodata", 0, "-o", "out.npy")[0] == 0
    assert_same_bits(np.load("out.npy"), sobel(volume, volume=True, nodata=0))
    Path("slices/5.png").write_bytes(b"")
    status, _, stderr = command("slices", "--volume", "-o", "results/")
    assert (status, stderr.count("\n"), Path("results").exists()) == (2, 1, False)


def test_each_slice_is_read_once_in_memory_that_does_not_grow(command, monkeypatch):
    reads, read = Counter(), Stream.array
    monkeypatch.setattr(
        Stream, "array", lambda s, at, *a, **k: reads.update([at]) or read(s, at, *a, **k)
    )
    monkeypatch.setattr("sobelgl.files.stream.WORKERS", 2)
    peaks = []
    for depth in (40, 40, 400):
        np.save("a.npy", noise((depth, 200, 200)))
        reads.clear()
        tracemalloc.start()
        assert command("a.npy", "--volume", "--smooth", 1, "-o", "out.npy", "--overwrite")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert list(reads.values()) == [1] * depth
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("flat.npy --volume", "single frame"),
        ("time.tif --volume", "time or channels"),
        ("a.npy --measure z", "needs --volume"),
        ("a.npy --volume --measure canny", "single frames"),
        ("a.npy --spacing 1,1,1", "is for --volume"),
        ("a.npy --volume --smooth 9 --spacing 1,2,2", "sigma would be 18"),
        *(
            (f"a.npy --volume --spacing {bad}", "three positive")
            for bad in ("1,1", "-1,-1,-1", "1,0,1", "1,nan,1", "inf,1,1")
        ),
    ],
)
def test_what_cannot_be_filtered_as_a_volume(command, options, message):
    np.save("a.npy", VOLUME)
    np.save("flat.npy", VOLUME[0])
    tifffile.imwrite("time.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    status, _, stderr = command(*options.split(), "-o", "out.tif")
    assert (status, message in stderr, Path("out.tif").exists()) == (2, True, False)
