"""Microscopes' TIFFs: calibration, display tables, sets of files, acquisitions that stopped."""

import json
import struct
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from frames import edges, noise
from samples import BYTES, DEEP, STACK, frames_of, only, same, tiff

from sobelgl.files.finding import discover
from sobelgl.files.formats import BY_NAME
from sobelgl.files.formats.tiff import ome
from sobelgl.files.geometry import Geometry
from sobelgl.files.write import Target, Transaction, encode_bands


def voxel(path):
    """Its sides in microns and the interval in seconds, each 0 if absent."""
    (source, *_), errors = discover([Path(path)])
    assert not errors
    found = source.geometry.in_unit("um")
    x, y = found.resolution or (np.inf, np.inf)
    return pytest.approx((1 / x, 1 / y, found.spacing or 0, found.interval or 0), rel=1e-6)


def imagej(text, **options):
    return {"description": "ImageJ=1.54f\n" + text.replace(" ", "\n"), "metadata": None, **options}


def scale(x, y, unit="NONE"):
    return {"resolution": (x, y), "resolutionunit": unit}


def vendor(code, text):
    return {"extratags": [(code, 1, len(text), text, True)], **scale(64, 64, "INCH")}


def sized(size, unit, time, tunit):
    lengths = {f"PhysicalSize{axis}": size for axis in "XYZ"}
    lengths |= {f"{name}Unit": unit for name in lengths}
    return {"ome": True, "metadata": {**lengths, "TimeIncrement": time, "TimeIncrementUnit": tunit}}


def metaseries(state):
    return {"description": METASERIES.format(state), "software": "MetaSeries", "metadata": None}


METASERIES = (
    '<MetaData><PlaneInfo><prop id="spatial-calibration-state" type="bool" value="{}"/>'
    '<prop id="spatial-calibration-x" type="float" value="0.3"/>'
    '<prop id="spatial-calibration-y" type="float" value="0.3"/>'
    '<prop id="spatial-calibration-units" type="string" value="um"/></PlaneInfo></MetaData>'
)
ZEISS = b"0\r\n0\r\n0\r\n4.5e-9\r\nAP_PIXEL_SIZE\r\nPixel Size = 4.5 nm\r\n"
NOTHING = 0, 0, 0, 0


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (imagej("unit=micron spacing=-2 finterval=3", **scale(2, 4)), (0.5, 0.25, 2, 3)),
        (imagej("unit=\\u00B5m finterval=2 tunit=min", **scale(2, 2)), (0.5, 0.5, 0, 120)),
        (imagej("unit=\\u212B finterval=5 tunit=msec", **scale(1, 1)), (1e-4, 1e-4, 0, 5e-3)),
        (imagej("unit=nm yunit=um zunit=mm spacing=3", **scale(2, 2)), (5e-4, 0.5, 3000, 0)),
        (
            imagej("unit=nm zunit=Microns finterval=1 tunit=hr", **scale(1, 1)),
            (1e-3, 1e-3, 1, 3600),
        ),
        (imagej("unit=um yunit=sec finterval=1 tunit=frames", **scale(2, 2)), NOTHING),
        (imagej("unit=um spacing=2", **scale(2e4, 2e4, "CENTIMETER")), (0.5, 0.5, 2, 0)),
        (imagej("unit=um", **scale(1, 1, "CENTIMETER")), NOTHING),
        (imagej("unit=cm", **scale(1, 1, "CENTIMETER")), (1e4, 1e4, 0, 0)),
        (imagej("unit=inch", **scale(96, 96, "INCH")), NOTHING),
        (imagej("unit=pixel spacing=x", **scale(2, 2)), NOTHING),
        (scale(72, 72, "INCH"), NOTHING),
        (scale(300, 300, "INCH"), NOTHING),
        (scale(37.8, 37.8, "CENTIMETER"), NOTHING),
        (scale(254, 254, "INCH"), NOTHING),
        (scale(146.12, 146.12, "INCH"), NOTHING),
        (scale(26, 20, "INCH"), NOTHING),
        (scale(2400, 2400, "INCH"), NOTHING),
        (scale(50800, 50800, "INCH"), (0.5, 0.5, 0, 0)),
        (scale(200, 100, "CENTIMETER"), NOTHING),
        (scale(2000, 1000, "CENTIMETER"), (5, 10, 0, 0)),
        (sized(5, "Å", 2, "ms"), (5e-4, 5e-4, 5e-4, 2e-3)),
        (sized(5, "pm", 2, "µs"), (5e-6, 5e-6, 5e-6, 2e-6)),
        (sized(2, "in", 2, "d"), (50800, 50800, 50800, 172800)),
        (sized(2, "dm", 2, "ks"), (2e5, 2e5, 2e5, 2000)),
        (sized(2, "reference frame", 2, "h"), (0, 0, 0, 7200)),
        ({"ome": True, "metadata": {"PhysicalSizeZ": 3}}, (0, 0, 3, 0)),
        (vendor(34682, b"[Scan]\r\nPixelWidth=2e-08\r\nPixelHeight=3e-08"), (0.02, 0.03, 0, 0)),
        (vendor(34682, b"[User]\r\nDate=1"), NOTHING),
        (vendor(34118, ZEISS), (0.1024, 0.1024, 0, 0)),
        (vendor(34118, ZEISS + b"AP_IMAGE_PIXEL_SIZE\r\nSize = 2.5 \xb5m"), (2.5, 2.5, 0, 0)),
        (metaseries("on"), (0.3, 0.3, 0, 0)),
        (metaseries("off"), NOTHING),
        (
            {"description": "Aperio Library|MPP = 0.25|a = b", "metadata": None, "tile": (16, 16)},
            (0.25, 0.25, 0, 0),
        ),
    ],
)
def test_calibration_is_right_or_absent(command, tmp_path, options, wanted):
    tiff(tmp_path, DEEP, **options)
    assert command("made.tif", "-o", "out.tif") == (0, "", "")
    assert wanted == voxel("made.tif")
    assert wanted == voxel("out.tif")


@pytest.mark.parametrize("axes", ["", "Z", "TZ", "ZT", "QZ", "TT"])
@pytest.mark.parametrize(
    ("geometry", "wanted"),
    [
        (Geometry((2, 4), "mm", 3, 0.5), (500, 250, 3000, 0.5)),
        (Geometry((2, 4), "Å", 3), (5e-5, 2.5e-5, 3e-4, 0)),
        (Geometry((20000, 40000), "inch", 1), (1.27, 0.635, 25400, 0)),
        (Geometry(None, "um", 3, 7), (0, 0, 3, 7)),
        (Geometry(), NOTHING),
    ],
)
def test_results_record_it_for_every_order_of_axes(tmp_path, axes, geometry, wanted):
    stack = noise((*(2,) * len(axes), 5, 6))
    target = Target(tmp_path / "a.tif", BY_NAME["tif"], stack.shape, "uint16", axes, geometry)
    with Transaction(overwrite=False) as transaction:
        transaction.write(target, encode_bands(target, iter(stack.reshape(-1, 5, 6))))
    assert wanted == voxel(target.path)
    with tifffile.TiffFile(target.path) as file:
        assert file.series[0].axes == f"{axes}YX"


def test_a_unit_of_the_users_own_is_kept(command, tmp_path):
    tiff(tmp_path, DEEP, **imagej("unit=1/\\u00C5", **scale(2, 2)))
    assert command("made.tif", "-o", "out.tif")[0] == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.imagej_metadata["unit"], file.pages[0].resolution) == ("1/\\u00C5", (2, 2))


def test_imagej_calibration_functions(command, image, tmp_path):
    def line(zero, slope):
        return imagej(f"cf=0 c0={zero} c1={slope} vunit=HU")

    same(image(tiff(tmp_path, DEEP, **line(-32768.0, 1.0))), DEEP.astype(int) - 32768)
    same(image(tiff(tmp_path, DEEP, **line(-32768.0, 1.0)), view="edges"), edges(DEEP))
    same(image(tiff(tmp_path, BYTES, **line(3, 0.25))), BYTES / 4 + 3)
    same(image(tiff(tmp_path, DEEP.astype("f4"), **line(3, 0.25))), DEEP)
    tiff(tmp_path, DEEP, **imagej("cf=4 c0=1 c1=2 vunit=OD"))
    status, _, stderr = command("made.tif", "-o", "curve.npy")
    assert (status, "curve is not applied" in stderr) == (0, True)


@pytest.mark.parametrize("form", ["imagej", "ome"])
def test_a_display_table_is_not_data(image, tmp_path, form):
    content = tiff(tmp_path, BYTES, colormap=noise((3, 256)), **{form: True})
    same(image(content), BYTES * np.uint16(257))


def test_stk_planes_and_sizes(command, tmp_path):
    def tag(code):
        return code, 5, 4, (1, 1) * 4, True

    tiff(tmp_path, DEEP, metadata=None, extratags=[tag(33628), tag(33629)])
    with Path("made.tif").open("r+b") as file:
        with tifffile.TiffFile("made.tif", is_stk=False) as tif:
            page = tif.pages.first
        file.seek(page.dataoffsets[0])
        file.write(STACK.tobytes())
        at = file.tell()
        file.write(struct.pack("<3I4s", 1, 4, 3, b"um"))
        file.write(struct.pack("<8I", 3, 1, 4, at, 5, at, 6, at + 8))
        file.write(struct.pack("<6I", 3, 2, 2459000, 0, 2459000, 0) * 4)
        for code, kind, start in ((33628, 4, at + 16), (33629, 5, at + 48)):
            file.seek(page.tags[code].offset)
            file.write(struct.pack("<HHII", code, kind, 4, start))
    assert command("made.tif", "-o", "out.tif")[0] == 0
    same(tifffile.imread("out.tif"), edges(STACK))
    assert voxel("out.tif") == (0.25, 0.25, 1.5, 0)


@pytest.mark.parametrize("channels", [1, 3])
def test_lsm_planes_channels_and_sizes(command, channels):
    stack = noise((4, channels, 37, 45)).squeeze()
    layout = {"photometric": "rgb", "planarconfig": "separate"} if channels > 1 else {}
    info = np.zeros(1, tifffile.TIFF.CZ_LSMINFO)
    said = {"MagicNumber": 67127628, "StructureSize": info.nbytes, "TimeIntervall": 4}
    said |= {f"Dimension{axis}": n for axis, n in zip("XYZ", (45, 37, 4), strict=True)}
    said |= {"DimensionChannels": channels, "DimensionTime": 1, "VoxelSizeZ": 2e-6}
    for name, value in (said | {"VoxelSizeX": 1e-7, "VoxelSizeY": 1e-7}).items():
        info[name] = value
    tag = 34412, 1, info.nbytes, info.tobytes(), True
    with tifffile.TiffWriter("a.lsm") as file:
        for frame in stack:
            file.write(frame, metadata=None, extratags=[tag], **layout)
            file.write(np.zeros((3, 8, 8), "u1"), photometric="rgb", subfiletype=1, metadata=None)
    assert command("a.lsm", "-o", "out.tif") == (0, "", "")
    same(tifffile.imread("out.tif"), edges(stack))
    assert voxel("out.tif") == (0.1, 0.1, 2, 4)


def xml(images, order="XYZCT", uuid="urn:uuid:set", **sizes):
    sizes = " ".join(f'Size{axis}="{sizes.get(axis, 1)}"' for axis in "ZCT")
    inside = "".join(
        f'<Image><Pixels DimensionOrder="{order}" Type="uint16" SizeX="45" SizeY="37" {sizes} '
        f'PhysicalSizeX="{n}" PhysicalSizeY="{n}">{planes}</Pixels></Image>'
        for n, planes in enumerate(images, 1)
    )
    return f'<?xml version="1.0"?><OME UUID="{uuid}">{inside}</OME>'


def held_in(name, where=""):
    return f'<TiffData {where}><UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'


def save(name, data, text):
    Path(name).parent.mkdir(exist_ok=True)
    tifffile.imwrite(name, data, description=text, metadata=None, photometric="minisblack")


def test_ome_positions_are_separate_inputs(command, image):
    with tifffile.TiffWriter("a.ome.tif") as file:
        for position in (STACK, ~STACK):
            file.write(position.reshape(2, 2, 37, 45), metadata={"axes": "CZYX"})
    same(image(None, "a.ome.tif"), STACK.reshape(2, 2, 37, 45))
    same(np.load("out_2.npy"), ~STACK.reshape(2, 2, 37, 45))


@pytest.mark.parametrize("described", ["each", "z1.ome.tif", "set.companion.ome"])
@pytest.mark.parametrize("fault", ["missing", "cut"])
def test_a_set_of_files(command, image, monkeypatch, described, fault):
    planes = "".join(held_in(f"z{z}", f'FirstZ="{z}" IFD="0"') for z in range(4))
    for z, frame in enumerate(STACK):
        text = xml([planes], uuid=f"urn:uuid:z{z}", Z=4)
        if described not in ("each", f"z{z}.ome.tif"):
            text = f'<?xml version="1.0"?><OME><BinaryOnly MetadataFile="{described}"/></OME>'
        save(f"set/z{z}.ome.tif", frame, text)
    Path("set/set.companion.ome").write_text(xml([planes], Z=4))
    same(image(None, "set"), STACK)
    same(image(None, "set/z3.ome.tif"), STACK)

    lost = Path("set/z2.ome.tif")
    lost.unlink() if fault == "missing" else lost.write_bytes(lost.read_bytes()[:-99])
    examined, examine = [], ome.description
    monkeypatch.setattr(ome, "description", lambda tif: examined.append(tif) or examine(tif))
    status, _, stderr = command("set", "-o", "lost.npy")
    assert (status, stderr.count("z2.ome.tif"), len(examined) <= 2) == (2, 1, True)


def test_a_position_whose_file_is_absent_is_left_out_with_a_message(command):
    save(
        "b.ome.tif",
        DEEP,
        xml([held_in("a"), held_in("b", 'IFD="0"')], uuid="urn:uuid:b").replace(
            "<TiffData >", '<TiffData IFD="0">'
        ),
    )
    status, _, stderr = command("b.ome.tif", "-o", "out.tif")
    assert (status, "a.ome.tif is missing" in stderr) == (0, True)
    assert voxel("out.tif") == (2, 2, 0, 0)
    status, _, stderr = command(".", "-o", "all/")  # a folder should hold the whole set
    assert (status, "a.ome.tif is missing" in stderr, Path("all/b.tif").exists()) == (2, True, True)


@pytest.mark.parametrize(
    ("sizes", "shapes"),
    [({"T": 9}, [(4,)]), ({"T": 9, "Z": 2}, [(2, 2)]), ({"T": 9, "Z": 3}, [(3,), ()])],
)
def test_an_acquisition_that_stopped_early_gives_what_it_has(command, sizes, shapes):
    save("a.ome.tif", STACK, xml(['<TiffData PlaneCount="4"/>'], **sizes))
    status, _, stderr = command("a.ome.tif", "-o", "out/")
    assert (status, stderr.count("stopped after 4 of")) == (0, 1)
    results = [tifffile.imread(path) for path in sorted(Path("out").iterdir())]
    assert [result.shape[:-2] for result in results] == shapes
    same(np.concatenate([result.reshape(-1, 37, 45) for result in results]), edges(STACK))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_imagej_counts_what_was_written_apart_from_what_was_planned(command, tmp_path, compression):
    options = imagej("images=4 frames=9 slices=2", compression=compression)
    tiff(tmp_path, STACK, photometric="minisblack", **options)
    status, _, stderr = command("made.tif", "-o", "out.tif")
    assert (status, stderr.count("stopped after 4 of 18")) == (0, 1)
    same(tifffile.imread("out.tif"), edges(STACK).reshape(2, 2, 37, 45))


def test_imagej_axes_that_leave_pages_over_are_not_used(image, tmp_path):
    same(
        image(tiff(tmp_path, STACK, photometric="minisblack", **imagej("images=4 slices=3"))), STACK
    )


def test_a_gap_in_the_middle_is_an_error(command):
    planes = "".join(f'<TiffData IFD="{n}" FirstZ="{z}"/>' for n, z in enumerate([0, 1, 3, 4]))
    save("a.ome.tif", STACK, xml([planes], Z=5))
    assert command("a.ome.tif", "-o", "out.npy")[0] == 2


def micromanager(name, planes, **summary):
    """A stack as Micro-Manager lays it out, from {(time, position): frame}."""
    summary = {"MicroManagerVersion": "2", "Prefix": "run", "PixelSize_um": 0.5, **summary}
    text = json.dumps(summary).encode().ljust(300)
    body, index = bytearray(40) + text, b""
    for number, ((time, position), frame) in enumerate(planes.items(), 1):
        at = len(body)
        after = at + 162 + frame.nbytes
        tags = {254: 0, 256: 45, 257: 37, 258: 16, 259: 1, 262: 1, 273: at + 162, 277: 1, 278: 37}
        body += struct.pack("<H", 13)
        for code, value in (tags | {279: frame.nbytes, 284: 1, 296: 3}).items():
            body += struct.pack("<HHII", code, 4, 1, value)
        body += struct.pack("<HHIII", 51123, 2, 8, after, (after + 8) * (number < len(planes)))
        body += frame.tobytes() + b'{"a": 1}'
        index += struct.pack("<5I", 0, 0, time, position, at)
    marks = 54773648, len(body), 483765892, 0, 99384722, 0, 2355492, len(text)
    body[:40] = b"II*\0" + struct.pack("<9I", 40 + len(text), *marks)
    Path(name).write_bytes(body + struct.pack("<2I", 3453623, len(planes)) + index)


@pytest.mark.parametrize("planned", [2, 50])
def test_micromanager_positions_are_separate_inputs(command, planned):
    for position in (0, 1):
        planes = {(time, position): STACK[2 * position + time] for time in (0, 1)}
        name = f"run_MMStack_Pos{position}.ome.tif"
        micromanager(name, planes, Frames=planned, Positions=2, Interval_ms=1500)
    status, _, stderr = command("run_MMStack_Pos1.ome.tif", "-o", "out.tif")
    assert (status, "stopped" in stderr) == (0, planned > 2)
    same(tifffile.imread("out.tif"), edges(STACK[2:]))
    same(tifffile.imread("out_2.tif"), edges(STACK[:2]))
    assert voxel("out_2.tif") == (0.5, 0.5, 0, 1.5)


@pytest.mark.parametrize("later", [False, True])
def test_olympus_sis_gives_the_pixel_size(tmp_path, later):
    scale = struct.pack("<10xhdd84x", -9, 20, 30)  # a power of ten, and two sides
    path, tag = tmp_path / "made.tif", vendor(33560, b"SIS0".ljust(68, b"\0") + scale)
    with tifffile.TiffWriter(path) as file:
        file.write(DEEP, metadata=None, **({} if later else tag))
        if later:
            file.write(DEEP[::4, ::4], metadata=None, subfiletype=1, **tag)
    content = path.read_bytes()
    at = content.index(b"SIS0")
    index = struct.pack("<HhhI", 1, 1, 0, at + 68)  # one entry, of type 1
    path.write_bytes(content[: at + 58] + index + content[at + 68 :])
    assert voxel(path) == (0.02, 0.03, 0, 0)


def test_tvips_gives_the_pixel_size(tmp_path):
    old, new = (np.zeros(1, getattr(tifffile.TIFF, f"TVIPS_HEADER_V{n}")) for n in (1, 2))
    old["Version"], new["Magic"], new["PixelSizeX"], new["PixelSizeY"] = 2, 0xAAAAAAAA, 20, 30
    tiff(tmp_path, DEEP, **vendor(37706, old.tobytes() + new.tobytes()))
    assert voxel(tmp_path / "made.tif") == (0.02, 0.03, 0, 0)


def test_a_single_plane_from_metamorph_has_its_pixel_size(tmp_path):
    tiff(tmp_path, DEEP, metadata=None, extratags=[(33628, 4, 8, (0,) * 8, True)])
    with tifffile.TiffFile(path := tmp_path / "made.tif", is_stk=False) as tif:
        tag = tif.pages.first.tags[33628].offset
    with path.open("r+b") as file:
        at = file.seek(0, 2)
        file.write(struct.pack("<3I4s8I", 1, 4, 3, b"um", 3, 1, 4, at, 5, at, 6, at + 8))
        file.seek(tag)
        file.write(struct.pack("<HHII", 33628, 4, 4, at + 16))
    assert voxel(path) == (0.25, 0.25, 0, 0)


@pytest.mark.parametrize(("slices", "axes"), [(1, "C"), (2, "ZC")])
def test_an_interleaved_composite_has_channels(tmp_path, slices, axes):
    pixels = noise((slices, 9, 8, 3))
    tiff(
        tmp_path, pixels, photometric="rgb", **imagej(f"channels=3 slices={slices} mode=composite")
    )
    source = only(tmp_path)
    assert source.axes == axes
    same(frames_of(source), np.moveaxis(pixels, -1, 1).squeeze())


@pytest.mark.parametrize(
    ("name", "pointer"),
    [*product(["{}/other.tif", "../other.tif"], ["metadata", "planes"]), ("other.tif", "metadata")],
)
def test_ome_cannot_have_another_file_filtered(command, tmp_path, name, pointer):
    name = name.format(tmp_path)
    text = f'<?xml version="1.0"?><OME><BinaryOnly MetadataFile="{name}"/></OME>'
    if pointer == "planes":
        text = xml([held_in("other", 'IFD="0"').replace("other.ome.tif", name)], uuid="urn:uuid:a")
    save("in/a.ome.tif", DEEP, text)
    for path in ("other.tif", "in/other.tif"):
        tifffile.imwrite(path, DEEP[::-1])
    status, _, stderr = command("in/a.ome.tif", "-o", "out.npy")
    assert (status, "other.tif" in stderr) == (2, True)
