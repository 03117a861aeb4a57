"""`sobel()` on the host arrays of Dask, xarray, astropy, PyTorch and JAX."""

import subprocess
import sys

import numpy as np
import pytest
from frames import assert_same_bits, edges, noise
from scenes import discs

from sobelgl import choose, sobel

STACK = noise((3, 41, 68), "int16")
MASK = STACK > 32000
HOLED = np.where(MASK, np.float32("nan"), STACK)


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


@pytest.mark.parametrize("chunks", [(1, 20, 64), (2, 7, 3), (3, 41, 1), -1])
@pytest.mark.parametrize(
    "options",
    [{}, {"smooth": 2, "dtype": "uint16"}, {"smooth": 12}, {"smooth": "auto", "view": "mask"}],
    ids=str,
)
def test_dask_stays_lazy_and_equals_the_whole(da, chunks, options):
    lazy, wanted = sobel(da.from_array(STACK, chunks), **options), sobel(STACK, **options)
    assert (type(lazy), lazy.dtype) == (da.Array, wanted.dtype)
    assert_same_bits(lazy.compute(), wanted)


def test_dask_reads_nothing_until_it_is_computed(da):
    def unread(block):
        raise AssertionError

    assert sobel(da.from_array(STACK, 20).map_blocks(unread, meta=STACK[:0]), smooth=1).ndim == 3


@pytest.mark.parametrize("smooth", [0, 1])
def test_dask_masks_fills_and_one_channel(da, smooth):
    wanted = edges(HOLED, smooth=smooth)
    for masked in (
        da.from_array(np.ma.array(STACK, mask=MASK), 20),
        da.ma.masked_greater(da.from_array(STACK, 20), 32000),
    ):
        assert_same_bits(sobel(masked, smooth=smooth).compute(), wanted)
    filled = da.from_array(np.where(MASK, 32767, STACK)[..., None], 20)
    assert_same_bits(sobel(filled, smooth=smooth, nodata=32767).compute(), wanted[..., None])


@pytest.mark.parametrize(
    ("shape", "chunks", "options"),
    [
        ((1, 1, 1500, 1500), -1, {"measure": "canny"}),
        ((40, 3, 300, 300), (20, 3, 150, 300), {"smooth": "auto"}),
        ((1, 40, 90, 90), (1, 9, 90, 90), {"volume": True, "smooth": 1}),
    ],
)
def test_dask_computes_a_chunk_once_to_choose(da, shape, chunks, options):
    frames, computed = noise(shape), []

    def counted(block, block_id):
        computed.append(block_id)
        return block

    lazy = da.from_array(frames, chunks).map_blocks(counted, meta=frames[:0])
    dims = ("channel", "z", "y", "x") if "volume" in options else ("t", "channel", "y", "x")
    named = pytest.importorskip("xarray").DataArray(frames, dims=dims)
    assert choose(named.copy(data=lazy), **options) == choose(named, **options)
    assert 0 < len(computed) == len(set(computed))


def test_dask_computes_only_the_sampled_chunks_of_a_huge_frame(da):
    computed = []

    def made(block_id):
        computed.append(block_id)
        return np.random.default_rng(block_id).poisson(20 + 99 * discs(1000)).astype("uint16")

    slide = da.map_blocks(made, chunks=((1000,) * 99,) * 2, meta=STACK[0, :0])
    assert choose(slide)["threshold"] > 0
    assert len(computed) == len(set(computed)) <= 64


def test_dask_on_a_cluster(da):
    distributed = pytest.importorskip("distributed")
    wide = np.where(MASK, 1e20, STACK + 1e12)
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        assert_same_bits(sobel(da.from_array(wide, (2, 32, 50))).compute(), edges(wide))


@pytest.mark.parametrize(
    "dims",
    [
        ("y", "x", "band"),
        ("lon", "time", "lat"),
        ("t", "Y", "X"),
        ("i", "j", "channel"),
        ("lat", "lon", "height"),
    ],
)
def test_an_xarrays_names_say_which_axes_are_the_image(dims):
    xarray = pytest.importorskip("xarray")
    order = [
        {"y": 1, "lat": 1, "x": 2, "lon": 2, "i": 1, "j": 2}.get(name.lower(), 0) for name in dims
    ]
    array = xarray.DataArray(STACK.transpose(order), dims=dims)
    array = array.assign_coords({dims[0]: 0.5 * np.arange(array.shape[0])})
    result = sobel(array, measure="x")
    assert (result.dims, result[dims[0]].equals(array[dims[0]])) == (dims, True)
    assert_same_bits(result.values.copy(), edges(STACK, measure="x").transpose(order).copy())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_FillValue", np.int16(32767)),
        ("nodata", 32767.0),
        ("missing_value", 32767),
        ("nodatavals", (32767,) * 3),
    ],
)
def test_an_xarrays_fill_value_is_missing_and_its_place_is_kept(name, value):
    xarray = pytest.importorskip("xarray")
    attributes = {name: value, "crs": "EPSG:4326", "units": "m"}
    result = sobel(xarray.DataArray(np.where(MASK, 32767, STACK), attrs=attributes))
    assert_same_bits(result.values, edges(HOLED))
    assert result.attrs == {"crs": "EPSG:4326"}


def test_an_array_that_requires_grad_need_not_be_pytorchs():
    array = type("Other", (np.ndarray,), {"requires_grad": True})
    assert_same_bits(sobel(STACK.view(array)), edges(STACK))


def test_astropys_masks():
    nddata, masked = (pytest.importorskip(f"astropy.{name}") for name in ("nddata", "utils.masked"))
    for array in (
        nddata.CCDData(STACK, unit="adu", mask=MASK),
        nddata.NDData(STACK, mask=MASK),
        masked.Masked(STACK, MASK),
    ):
        assert_same_bits(sobel(array), edges(HOLED))


def test_tensors_on_the_host():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(STACK % 200).float()
    wanted = edges(STACK % 200, measure="x")
    assert_same_bits(sobel(tensor.bfloat16(), measure="x").numpy(), wanted)
    negated = torch.complex(tensor, -tensor).conj().imag
    assert negated.is_neg()
    assert_same_bits(sobel(negated, measure="x").numpy(), wanted)
    strength = torch.tensor(1.0)
    for factor in 2, 4:
        assert_same_bits(sobel(tensor, strength.mul_(2), "x").numpy(), factor * wanted)
    with pytest.raises(ValueError, match="detach"):
        sobel(tensor.requires_grad_())
    with torch.no_grad():
        assert_same_bits(sobel(tensor, measure="x").numpy(), wanted)


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_a_tensor_on_the_host_gives_a_tensor_and_fills_one(dtype):
    torch = pytest.importorskip("torch")
    tensor, wanted = torch.from_numpy(STACK), edges(STACK, dtype=dtype)
    assert_same_bits(sobel(tensor, dtype=getattr(torch, dtype)).numpy(), wanted)
    dense, turned = (
        torch.empty(shape, dtype=getattr(torch, dtype)) for shape in (STACK.shape, STACK.T.shape)
    )
    for out in dense, turned.permute(*reversed(range(STACK.ndim))):
        assert sobel(tensor, out=out) is out
        assert_same_bits(out.numpy().copy(), wanted)
    assert sobel(tensor, out=(array := np.empty_like(wanted))) is array


def test_a_tensor_that_cannot_take_the_result_is_refused():
    torch = pytest.importorskip("torch")
    tensor = torch.rand(9, 9)
    for out, cause in (
        (tensor, "overlaps"),
        (torch.empty(9, 9, requires_grad=True), "requires grad"),
        (torch.complex(tensor, tensor).conj().imag, "negated"),
        (torch.empty(1, 9).expand(9, 9), "broadcast"),
        (torch.empty(9, 8), "shape"),
        (torch.empty(9, 9, dtype=torch.bfloat16), "dtype"),
        (torch.empty(9, 9, device="meta"), "CPU tensor"),
    ):
        with pytest.raises(ValueError, match=cause):
            sobel(tensor, out=out)


def test_inside_torch_compile_it_is_a_quiet_graph_break():
    pytest.importorskip("torch")
    program = """
import torch, sobelgl
plain = lambda frame: sobelgl.sobel(frame * 2, smooth=1) + 1
frame = torch.rand(9, 9, device="cuda" if torch.cuda.is_available() else "cpu")
assert torch.compile(plain, backend="eager")(frame).equal(plain(frame))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
