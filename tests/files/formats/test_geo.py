"""Georeferenced rasters, against what GDAL reads in them and in our results."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from frames import edges, step
from samples import BYTES, DEEP, STACK, assert_refused_or, frames_of, luma, only, same, tiff

from sobelgl.core.errors import InputError
from sobelgl.files.finding import discover
from sobelgl.files.formats import BY_NAME, geo
from sobelgl.files.write import Target, Transaction, encode_bands

rasterio = pytest.importorskip("rasterio")
pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 2, 5e5, 1, -30, 4e6)}
HOLES = BYTES < 9
WORLD = "30\n0\n0\n-30\n500015\n3999985\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(command):
    pass


def raster(bands, name="a.tif", driver="GTiff", place=PLACE, **options):
    """Written, and still open."""
    bands = bands.reshape(-1, *bands.shape[-2:])
    size = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    file = rasterio.open(name, "w", driver, dtype=bands.dtype, **size, **place, **options)
    file.write(bands)
    return file


def holed(frames):
    return np.where(HOLES, np.nan, frames)


@pytest.mark.parametrize(
    ("dtype", "fill", "text"),
    [
        ("int16", -32768, "-32768"),
        ("uint8", 0, "0"),
        ("int32", -9999, "-9999.0"),
        ("float32", -9999.9, "-9999.9"),
        ("float32", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("float32", np.finfo("f4").min, "-3.40282e+38"),
        ("float32", np.finfo("f4").min, "-3.402823e+38"),
    ],
)
@pytest.mark.parametrize("pages", [1, 2])
def test_nodata_is_missing_not_a_cliff(command, image, tmp_path, dtype, fill, text, pages):
    stack = np.stack([step(50, fill, dtype)] * pages)
    content = tiff(tmp_path, stack, photometric="minisblack", extratags=[(42113, "s", 0, text)])
    wanted = np.array([[[0, np.nan, np.nan, np.nan]] * 3] * pages).squeeze()
    same(image(content, "a.tif", "edges"), wanted)
    assert command("a.tif", "-o", "a.npy", "--dtype", "uint16")[0] == 0
    assert not np.load("a.npy").any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("nodata", [-99.99, 0, 1.234567e20, np.nan])
def test_floats_near_nodata_are_missing_as_in_gdal(image, dtype, nodata):
    shares = np.array([[0, 1e-7, -3e-7, 8e-7, -1e-5, 0.5]])
    raster((nodata * (1 + shares) + (shares == 0.5)).astype(dtype), nodata=nodata).close()
    same(np.isnan(image(None, "a.tif")), rasterio.open("a.tif").read_masks(1) == 0)


@pytest.mark.parametrize("place", [PLACE, {}])
@pytest.mark.parametrize("internal", [True, False])
def test_masks(image, internal, place):
    Path("in").mkdir()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), raster(DEEP, "in/a.tif", place=place) as f:
        f.write_mask(~HOLES)
    with rasterio.Env(TIFF_USE_OVR=not internal), rasterio.open("in/a.tif", "r+") as file:
        file.build_overviews([2])
    same(image(None, "in"), holed(DEEP))


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_alpha_is_a_mask(image, bands):
    raster(np.concatenate([STACK[:bands], ~HOLES[None] * np.uint16(65535)])).close()
    with rasterio.open("a.tif", "r+") as file:
        roles = rasterio.enums.ColorInterp
        file.colorinterp = [roles.gray, *[roles.undefined] * (bands - 1), roles.alpha]
    same(image(None, "a.tif"), holed(STACK[:bands].squeeze()))


def test_colour_is_three_bands_and_no_more(image):
    raster(STACK[:3], photometric="RGB", nodata=int(STACK[0, 0, 0])).close()
    same(image(None, "a.tif"), luma(np.moveaxis(STACK[:3], 0, -1)))
    raster(STACK, photometric="RGB").close()
    same(image(None, "a.tif"), STACK)


def test_palettes_few_bits_and_white_as_zero(image):
    table = (STACK.reshape(-1, 3)[:256] >> 8).astype(np.uint8)
    with raster(BYTES) as file:
        file.write_colormap(1, dict(enumerate(map(tuple, table.tolist()))))
    same(image(None, "a.tif"), luma(table[BYTES]))
    raster(BYTES >> 4, nbits=4).close()
    same(image(None, "a.tif"), (BYTES >> 4) * np.uint16(17 * 257))
    raster(DEEP, photometric="MINISWHITE").close()
    same(image(None, "a.tif"), DEEP)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("profile", ["GDALGeoTIFF", "BASELINE"])
def test_each_band_has_its_scale(image, monkeypatch, interleave, profile):
    monkeypatch.setattr("sobelgl.files.formats.geo.GROUP_BYTES", 2 * DEEP.nbytes)
    scales = np.array([0.5, 1, 2, 0.25])
    with raster(
        STACK * ~HOLES + 1 - HOLES.view("u1"), nodata=0, interleave=interleave, profile=profile
    ) as file:
        file.scales, file.offsets = scales, [-8] * 4
    wanted = rasterio.open("a.tif").read(masked=True) * scales[:, None, None] - 8
    same(image(None, "a.tif"), wanted.filled(np.nan))


@pytest.mark.parametrize("nodata", [None, -1])
def test_tiles_left_out_of_a_sparse_file(image, nodata):
    band = DEEP.astype("f4")
    band[:16] = nodata or 0
    raster(band, nodata=nodata, sparse_ok=True, tiled=True, blockxsize=16, blockysize=16).close()
    same(image(None, "a.tif"), np.where(band == -1, np.nan, band))


@pytest.mark.parametrize("compress", ["none", "lzw", "deflate", "jpeg"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_damaged_strips_are_refused(command, compress, share):
    raster(BYTES, compress=compress, blockysize=16).close()
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        counts = file.pages.first.tags[279]
        counts.overwrite((int(counts.value[0] * share), *counts.value[1:]))
    status, _, stderr = command("a.tif", "-o", "out.npy")
    assert (status, stderr.count("\n")) == (2, 1)


def georeferencing(name):
    with rasterio.open(name) as file:
        points, crs = file.gcps
        points = [(point.row, point.col, point.x, point.y) for point in points]
        camera = file.rpcs and (file.rpcs.lat_off, file.rpcs.line_num_coeff)
        return file.crs, file.transform, points, points and crs, camera


def places():
    corners = [(0, 0, 10, 50), (0, 45, 11, 50), (37, 0, 10, 49)]
    points = [rasterio.control.GroundControlPoint(*corner) for corner in corners]
    axes = "height", "lat", "long", "line", "samp"
    camera = {f"{axis}_{term}": 2.0 for axis in axes for term in ("off", "scale")}
    camera |= {f"{a}_{term}_coeff": [0.5] * 20 for a in ("line", "samp") for term in ("num", "den")}
    own = "+proj=laea +lat_0=12 +lon_0=34 +ellps=GRS80"
    yield from (PLACE, PLACE | {"crs": own}, {"gcps": points, "crs": "EPSG:4326"})
    yield {"rpcs": rasterio.rpc.RPC(**camera)}


@pytest.mark.parametrize("place", list(places()), ids=["affine", "own crs", "points", "camera"])
@pytest.mark.parametrize("profile", ["GDALGeoTIFF", "BASELINE"])
@pytest.mark.parametrize("pixel_is", ["Area", "Point"])
def test_georeferencing_reaches_the_result(command, place, profile, pixel_is):
    with raster(STACK[:2], place=place, profile=profile) as file:
        file.update_tags(AREA_OR_POINT=pixel_is)
    assert command("a.tif", "-o", "out.tif") == (0, "", "")
    assert georeferencing("out.tif") == georeferencing("a.tif")
    same(rasterio.open("out.tif").read(), edges(STACK[:2]))


def test_a_georeferenced_result_keeps_its_record():
    raster(DEEP).close()
    (source,), _ = discover([Path("a.tif")])
    target = Target(
        Path("b.tif"), BY_NAME["tif"], DEEP.shape, "uint8", "", source.geometry, "sobelgl 1"
    )
    with Transaction(overwrite=False) as transaction:
        transaction.write(target, encode_bands(target, iter([BYTES])))
    (result,), _ = discover([target.path])
    assert (result.record, result.geometry) == (target.record, source.geometry)


@pytest.mark.parametrize(
    ("name", "driver", "world"),
    [("a.tif", "GTiff", "a.tfw"), ("a.png", "PNG", "a.pgw"), ("a.jpg", "JPEG", "a.wld")],
)
def test_world_files(command, name, driver, world):
    raster(BYTES, name, driver, {}).close()
    Path(world).write_text(WORLD)
    assert command(name, "-o", "out.tif") == (0, "", "")
    with rasterio.open("out.tif") as file:
        assert file.transform == rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)
        same(file.read(1), edges(rasterio.open(name).read(1) * np.uint16(257)))


def test_geojp2(command):
    raster(DEEP, "a.jp2", "JP2OpenJPEG", reversible="YES", quality=100).close()
    assert command("a.jp2", "-o", "out.tif") == (0, "", "")
    assert georeferencing("out.tif") == georeferencing("a.jp2")
    same(tifffile.imread("out.tif"), edges(DEEP))


def test_rasters_joined_in_one_file_open_whole(command, image):
    for name, bands in (("a.tif", STACK[:2]), ("b.tif", STACK[2:])):
        raster(bands, name).close()
    assert command("a.tif", "b.tif", "-o", "both.tif", "--view", "image")[0] == 0
    same(image(None, "both.tif"), STACK.reshape(2, 2, 37, 45))
    assert command("both.tif", "-o", "again.tif")[0] == 0
    assert georeferencing("again.tif") == georeferencing("a.tif")


def test_pages_are_a_stack_while_their_place_and_nodata_hold(image):
    def place(east):
        return [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, east, 0, 0))]

    with tifffile.TiffWriter("a.tif") as file:
        first = [*place(5), (42113, "s", 0, "0")]
        for frame, tags in zip(STACK | 1, (first, [], place(5), place(9)), strict=True):
            file.write(frame * ~HOLES, extratags=tags, metadata=None)
    same(image(None, "a.tif"), holed(STACK[:3] | 1))


def test_overviews_in_imagines_form_do_no_harm(image):
    raster(DEEP).close()
    with rasterio.Env(USE_RRD=True), rasterio.open("a.tif", "r+") as file:
        file.build_overviews([2])
    assert Path("a.aux").exists()
    same(image(None, "a.tif"), DEEP)


@pytest.mark.parametrize("name", ["a.tif.msk", "a.tif.OVR", "a.tif.ovr.ovr"])
def test_a_sidecar_cannot_send_gdal_to_another_file(command, name):
    for each in ("a.tif", "other.tif", "a.tif.ovr"):
        raster(BYTES, each).close()
    Path(name).write_text(
        '<VRTDataset rasterXSize="45" rasterYSize="37"><VRTRasterBand dataType="Byte" band="1">'
        "<SimpleSource><SourceFilename>other.tif</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    status, _, stderr = command("a.tif", "-o", "out.npy")
    assert (status, name.lower() in stderr.lower()) == (2, True)


@pytest.mark.parametrize("profile", ["GDALGeoTIFF", "BASELINE"])
def test_nor_can_its_metadata(command, profile):
    with raster(BYTES, profile=profile) as file:
        file.update_tags(ns="OVERVIEWS", overview_file="other.tif")
    status, _, stderr = command("a.tif", "-o", "out.npy")
    assert (status, "OVERVIEW_FILE" in stderr) == (2, True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
@pytest.mark.parametrize(
    "name", ["zip:x.zip!a.tif", "GTIFF_DIR:1:b.tif", "file:a?b#c.tif", "é.tif"]
)
def test_a_name_is_only_a_name(image, name):
    raster(DEEP).close()
    same(image(Path("a.tif").read_bytes(), name), DEEP)


def test_each_of_several_pages_has_its_own_mask_and_scale(command):
    text = '<GDALMetadata><Item name="SCALE" sample="0" role="scale">{}</Item></GDALMetadata>'
    with tifffile.TiffWriter("a.tif") as tif:
        for n, masked in enumerate((True, False, True)):
            tif.write(STACK[n], metadata=None, extratags=[(42112, "s", 0, text.format(n + 1))])
            tif.write(STACK[n, ::2, ::2], metadata=None, subfiletype=1)
            if masked:
                tif.write(~HOLES, metadata=None, subfiletype=4, photometric="mask")
    assert command("a.tif", "--view", "image", "-o", "a.npy") == (0, "", "")
    same(np.load("a.npy"), holed(STACK[0]))
    same(np.load("a_2.npy"), STACK[1] * 2.0)
    same(np.load("a_3.npy"), holed(STACK[2] * 3.0))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize("name", [b"caf\xe9", b"zip:a!b", b"a?b#c"])
def test_any_name_keeps_its_world_file(command, name):
    (folder := Path(os.fsdecode(name))).mkdir()
    tifffile.imwrite(folder / f"{folder}.tif", DEEP)
    (folder / f"{folder}.tfw").write_text(WORLD)
    assert command(folder, "-o", "out.tif") == (0, "", "")
    with rasterio.open("out.tif") as result:
        assert result.transform == rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)
        same(result.read(1), edges(DEEP))


@pytest.mark.skipif(sys.platform == "win32", reason="its paths start with a drive")
def test_a_folder_named_like_a_virtual_file_system_is_a_folder():
    with rasterio.MemoryFile(dirname="held", filename="a.tif") as memory:
        raster(DEEP, memory.name).close()
        rasterio.open(memory.name).close()
        with pytest.raises(InputError, match="No such file"):
            geo.sources(Path(memory.name), "GTiff")


def test_bands_are_channels_in_the_table(command):
    raster(STACK).close()
    head, *rows = command("a.tif", "--sharpness", "--select", "c=2-3")[1].splitlines()
    assert [line.split(",")[-1] for line in (head, *rows)] == ["c", "2", "3"]


@pytest.mark.parametrize("where", ["pixels", "mask", "sidecar"])
def test_deflate_is_checked_to_its_end(where):
    y, x = np.mgrid[:40, :40]
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=where != "sidecar"),
        raster((20 * x + y).astype("u2"), compress="deflate", tiled=True) as file,
    ):
        file.write_mask((x * y) % 7 > 0)
    whole, path = frames_of(only("a.tif")), Path("a.tif.msk" if where == "sidecar" else "a.tif")
    with tifffile.TiffFile(path) as file:
        page = file.pages[int(where == "mask")]
        start, size, content = page.dataoffsets[0], page.databytecounts[0], path.read_bytes()
    for place in range(start + 2, start + size, max(1, size // 25)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        assert_refused_or(whole, Path("a.tif"))


@pytest.mark.parametrize("name", ["a.tif.msk", "a.tif.ovr", "a.aux", "a.tif.aux.xml", "a.tfw"])
def test_a_sidecar_must_be_a_file(command, name):
    raster(BYTES).close()
    Path(name).mkdir()
    status, _, stderr = command("a.tif", "-o", "out.npy")
    assert (status, name in stderr) == (2, True)


@pytest.mark.parametrize("system", ["+proj=eqearth", "+proj=ob_tran +o_proj=longlat +o_lat_p=39"])
def test_a_system_that_the_tags_cannot_hold_is_kept_beside_the_result(command, system):
    raster(BYTES, place={**PLACE, "crs": f"{system} +datum=WGS84"}).close()
    assert command("a.tif", "-o", "out.tif")[0] == 0
    with rasterio.open("a.tif") as source, rasterio.open("out.tif") as result:
        assert (result.crs, result.transform) == (source.crs, source.transform)
    # It would give the next result of that name the wrong system.
    raster(BYTES, "b.tif").close()
    status, _, stderr = command("b.tif", "-o", "out.tif", "--overwrite")
    assert (status, "out.tif.aux.xml" in stderr) == (2, True)
    assert command("b.tif", "-o", "plain.tif")[0] == 0
    assert not Path("plain.tif.aux.xml").exists()


@pytest.mark.parametrize("options", ["--dtype uint16 --smooth 1", "--view mask --threshold 9"])
@pytest.mark.parametrize("count", [1, 2])
def test_voids_stay_missing_in_integers(command, monkeypatch, options, count):
    monkeypatch.setattr("sobelgl.files.write.BAND_PIXELS", 500)
    bands = STACK[:count] // 64 + 1
    bands[0, 9, 9] = bands[-1, 30, 20] = 0
    raster(bands, nodata=0).close()
    assert command("a.tif", "-o", "out.tif", *options.split())[0] == 0
    with rasterio.open("out.tif") as result:
        same(result.read_masks() == 0, np.isnan(edges(np.where(bands, bands, np.nan))))
    assert tifffile.imread("out.tif").size == bands.size
    assert command("a.tif", "--reference", "out.tif", "--backend", "cpu")[0] == 0


@pytest.mark.parametrize(
    ("setting", "sidecar"),
    [("TIFF_USE_OVR", "out.tif.ovr"), ("USE_RRD", "out.aux"), ("", "out.tif.aux.xml")],
)
def test_gdals_notes_on_an_earlier_result_refuse_the_new_one(command, setting, sidecar):
    raster(DEEP).close()
    assert command("a.tif", "-o", "out.tif")[0] == 0
    Path("figure.aux").write_text(r"\relax figure.tif")
    mode, settings = ("r+", {setting: True}) if setting else ("r", {})
    with rasterio.Env(**settings), rasterio.open("out.tif", mode) as file:
        file.build_overviews([2]) if setting else file.stats()
    for _ in ("over the result", "once the result is gone"):
        status, _, stderr = command("a.tif", "-o", "out.tif", "--overwrite")
        assert (status, sidecar in stderr, Path(sidecar).exists()) == (2, True, True)
        Path("out.tif").unlink(missing_ok=True)
    for other in ("out.npy", "figure.tif"):
        assert command("a.tif", "-o", other)[0] == 0
