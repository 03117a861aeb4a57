"""TIFF's rules, on small files made here."""

import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from frames import noise
from PIL import Image
from samples import BYTES, COLOUR, DEEP, STACK, luma, same, tiff

from sobelgl.files.finding import discover
from sobelgl.files.formats import BY_NAME
from sobelgl.files.formats.tiff import pages
from sobelgl.files.write import Target, Transaction, encode_bands


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"metadata": None},
        {"compression": "lzw", "predictor": True},
        {"compression": "zlib", "tile": (16, 32)},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
        {"planarconfig": "separate"},
        {"volumetric": True, "tile": (2, 16, 16)},
    ],
    ids=str,
)
def test_a_tiff_stack_of_four_is_not_colour(image, tmp_path, options):
    same(image(tiff(tmp_path, STACK, photometric="minisblack", **options)), STACK)


def test_tiff_samples(image, tmp_path):
    bands = np.moveaxis(STACK, 0, -1)
    same(image(tiff(tmp_path, bands, photometric="minisblack", planarconfig="contig")), STACK)
    planes = np.moveaxis(COLOUR, -1, 0)
    same(image(tiff(tmp_path, planes, photometric="rgb", planarconfig="separate")), luma(COLOUR))
    same(image(tiff(tmp_path, np.stack([COLOUR, ~COLOUR]))), luma(np.stack([COLOUR, ~COLOUR])))
    same(image(tiff(tmp_path, BYTES.view(np.int8))), BYTES.view(np.int8) * np.int32(257))
    same(image(tiff(tmp_path, DEEP, photometric="miniswhite")), DEEP)
    table = noise((3, 256))
    same(image(tiff(tmp_path, BYTES, colormap=table)), luma(table.T[BYTES]))
    inks = np.array([[[0, 0, 0, 0], [255, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)
    wanted = luma(np.array([[[255, 255, 255], [0, 255, 255], [0, 0, 0]]], np.uint8))
    same(image(tiff(tmp_path, inks, photometric="separated")), wanted)


def test_a_tiff_saved_a_page_at_a_time_is_one_stack(image, tmp_path):
    for frame in STACK:
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    same(image(None, "a.tif"), STACK)


def test_other_pages_are_further_results_and_previews_are_left_out(image, tmp_path):
    large = noise((64, 96))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(large[::8, ::8], subfiletype=1, metadata=None)
        file.write(large, metadata=None, subifds=1)
        file.write(large[::2, ::2], subfiletype=1, metadata=None)
        file.write(large[:16, :24], metadata=None)
    same(image(None, "a.tif"), large)
    same(np.load("out_2.npy"), large[:16, :24])
    assert not (tmp_path / "out_3.npy").exists()


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}], ids=str)
def test_a_sound_tiff_that_has_lost_pages(command, tmp_path, options):
    tiff(tmp_path, STACK, photometric="minisblack", **options)
    description = tifffile.tiffcomment(tmp_path / "made.tif").encode()
    with tifffile.TiffWriter(tmp_path / "short.tif") as file:
        for frame in STACK[:2]:
            file.write(frame, description=description, metadata=None, compression="zlib")
            description = None
    status, _, stderr = command("short.tif", "-o", "out.npy")
    assert (status, "lost pages" in stderr) == (2, True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("rows", [1, 5, 37])
@pytest.mark.parametrize(
    ("compression", "predictor", "dtype"),
    [
        ("lzw", True, "uint16"),
        ("lzw", False, "int16"),
        ("lzw", True, "float32"),
        ("zlib", True, "int32"),
        ("packbits", False, "uint8"),
        ("zstd", True, "uint16"),
    ],
)
def test_runs_of_strips_make_the_page(
    monkeypatch, tmp_path, compression, predictor, dtype, rows, order
):
    monkeypatch.setattr(pages, "RUN_BYTES", 2000)
    options = {"compression": compression, "predictor": predictor, "byteorder": order}
    for data, photometric in ((DEEP, "minisblack"), (COLOUR, "rgb")):
        tiff(tmp_path, data.astype(dtype), rowsperstrip=rows, photometric=photometric, **options)
        with tifffile.TiffFile(tmp_path / "made.tif") as file:
            page = pages.page_of(file.pages.first)
        same(page.read().reshape(data.shape), data.astype(dtype))


def test_each_page_is_read_by_its_own_tags(image, tmp_path):
    tables = noise((12, 3, 256))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for number, table in enumerate(tables):
            file.write(
                BYTES[:20] if number == 4 else BYTES,
                colormap=table,
                compression="lzw" if number % 2 else None,
                metadata=None,
            )
    same(image(None, "a.tif"), luma(np.stack([t.T[BYTES] for t in np.delete(tables, 4, 0)])))
    same(np.load("out_2.npy"), luma(tables[4].T[BYTES[:20]]))


def test_arrays_keep_their_axes_one_after_another(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(STACK.reshape(2, 2, 37, 45), metadata={"axes": "CTYX"})
        file.write(STACK[:2], compression="zlib")
        file.write(DEEP[None, ..., None])
        file.write(STACK, photometric="minisblack", truncate=True)
    sources, _ = discover([tmp_path / "a.tif"])
    found = [(source.axes, source.shape[:-2]) for source in sources]
    assert found == [("CT", (2, 2)), ("Q", (2,)), ("", ()), ("Q", (4,))]
    for source in sources:
        read = source.reader()
        same(read(source.frames - 1).samples, STACK[source.frames - 1])


def test_the_image_beneath_a_preview(image, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(DEEP[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        file.write(DEEP, metadata=None)
    same(image(None, "a.tif"), DEEP)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (16, 16)}], ids=str)
@pytest.mark.parametrize(
    "compression", [None, "lzw", "zlib", "packbits", "zstd", "jpeg", "jpeg2000"]
)
@pytest.mark.parametrize("fault", ["few", "empty", "nowhere", "short", "taller"])
def test_missing_data_is_never_made_up(command, tmp_path, fault, compression, layout):
    tiff(tmp_path, BYTES, compression=compression, metadata=None, **layout)
    with tifffile.TiffFile("made.tif", mode="r+") as file:
        tags = file.pages.first.tags
        offsets, counts = (tags[code] for code in ((324, 325) if "tile" in layout else (273, 279)))
        changes = {
            "few": {offsets: offsets.value[:-1], counts: counts.value[:-1]},
            "empty": {counts: (0, *counts.value[1:])},
            "nowhere": {offsets: (0, *offsets.value[1:]), counts: (0, *counts.value[1:])},
            "short": {counts: (counts.value[0] * 9 // 10, *counts.value[1:])},
            "taller": {tags[257]: 4000},
        }
        for tag, value in changes[fault].items():
            tag.overwrite(value)
    status, _, stderr = command("made.tif", "-o", "out.npy")
    assert (status, stderr.count("\n"), Path("out.npy").exists()) == (2, 1, False)


def test_planes_of_unknown_layout_are_not_left_unfilled(command, tmp_path):
    tiff(tmp_path, COLOUR, compression="zlib", metadata=None)
    with tifffile.TiffFile("made.tif", mode="r+") as file:
        file.pages.first.tags[284].overwrite(7)
    assert command("made.tif", "-o", "out.npy")[0] == 2


def test_a_deflated_strip_that_ends_in_zeros_is_refused(command, tmp_path):
    content = tiff(tmp_path, DEEP >> 12, compression="zlib", rowsperstrip=8)
    for lost in range(1, 60, 7):
        Path("made.tif").write_bytes(content[:-lost] + bytes(lost))
        assert command("made.tif", "-o", "out.npy")[0] == 2


def test_a_short_strip_is_not_filled_from_what_follows(command, tmp_path):
    tiff(tmp_path, DEEP, metadata=None)
    with tifffile.TiffFile("made.tif", mode="r+") as file:
        file.pages.first.tags[279].overwrite(100)
    assert command("made.tif", "-o", "out.npy")[0] == 2


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize("unlike", [False, True])
def test_each_page_is_parsed_once(command, monkeypatch, unlike, metadata):
    for n in range(40):
        frame = DEEP[:, : 5 + n * unlike]
        tifffile.imwrite("a.tif", frame, append=True, compression="zlib", metadata=metadata)
    parsed, parse = [], tifffile.TiffPage.__init__
    monkeypatch.setattr(
        tifffile.TiffPage, "__init__", lambda *a, **k: parsed.append(parse(*a, **k))
    )
    monkeypatch.delattr(tifffile.TiffFile, "series")  # which compares every pair of pages
    assert command("a.tif", "-o", "out/", "--format", "npy")[0] == 0
    assert len(parsed) < 45


def test_no_file_is_held_open_between_reads(tmp_path):
    psutil = pytest.importorskip("psutil")
    tiff(tmp_path, STACK, photometric="minisblack", compression="zlib")
    (source,), _ = discover([tmp_path / "made.tif"])
    read = source.reader()
    same(read(2).samples, STACK[2])
    assert str(source.path) not in [file.path for file in psutil.Process().open_files()]


@pytest.mark.parametrize("axes", ["T", "CT", "Q"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_results_hold_their_samples_and_record(tmp_path, dtype, axes):
    stack = STACK.astype(dtype).reshape((2, 2, 37, 45) if axes == "CT" else STACK.shape)
    target = Target(
        tmp_path / "a.tif", BY_NAME["tif"], stack.shape, dtype, axes, record="sobelgl 1 --view x"
    )
    with Transaction(overwrite=False) as transaction:
        transaction.write(target, encode_bands(target, iter(stack.reshape(4, 37, 45))))
    np.testing.assert_array_equal(tifffile.imread(target.path), stack, strict=True)
    (source,), _ = discover([target.path])
    assert (source.record, source.axes) == (target.record, axes)


def test_plain_and_microscopy_files_do_not_load_gdal(tmp_path):
    for name, options in {"a": {}, "b": {"imagej": True}, "c": {"ome": True}}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", DEEP, compression="zlib", **options)
    program = (
        "import sys; from sobelgl.cli.main import main;"
        "print(main(['.', '-o', 'out/']), 'rasterio' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"0 False\n"


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(
    ("dtype", "predictor", "colours"),
    [("u1", True, 3), ("u2", True, 1), ("u2", False, 3), ("i4", True, 1), ("f8", False, 1)],
)
def test_small_deflate_strips_are_decoded_directly(
    monkeypatch, tmp_path, byteorder, dtype, predictor, colours
):
    pixels = noise((700, 301 * colours)).astype(dtype).reshape(700, 301, colours)
    options = {"byteorder": byteorder, "predictor": predictor, "rowsperstrip": 3}
    tifffile.imwrite(tmp_path / "a.tif", pixels.squeeze(), compression="zlib", **options)
    monkeypatch.setattr(pages, "_tifffile_decoder", lambda _: None)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert np.array_equal(pages.page_of(file.pages.first).read()[0, 0], pixels)


@pytest.mark.parametrize("fault", ["long", "short", "cut", "changed", "none"])
def test_a_damaged_one_of_many_small_deflate_strips_is_refused(command, tmp_path, fault):
    frame = noise((300, 300))
    strips = [zlib.compress(row, 0) for row in frame]
    strips[7] = {
        "long": zlib.compress(frame[8:10], 0),
        "short": zlib.compress(frame[7, :-1], 0),
        "cut": strips[7][:-9],
        "changed": strips[7][:20] + bytes(8) + strips[7][28:],
        "none": strips[7] + bytes(2),  # only padded
    }[fault]
    form = {"shape": frame.shape, "dtype": frame.dtype, "rowsperstrip": 1}
    tifffile.imwrite(tmp_path / "a.tif", iter(strips), compression="zlib", **form)
    status, _, stderr = command("a.tif", "-o", "out.npy")
    assert (status, stderr.count("\n")) == ((0, 0) if fault == "none" else (2, 1))


@pytest.mark.parametrize("compression", ["group3", "group4", "tiff_ccitt"])
def test_a_short_fax_strip_is_refused(command, image, compression):
    Image.fromarray(BYTES > 200).save("a.tif", compression=compression)
    same(image(None, "a.tif"), (BYTES > 200) * 65535)
    for _ in range(4):
        with tifffile.TiffFile("a.tif", mode="r+") as tif:
            tif.pages[0].tags["StripByteCounts"].overwrite(tif.pages[0].databytecounts[0] * 3 // 4)
        assert command("a.tif", "-o", "short.npy")[0] == 2


@pytest.mark.parametrize("layout", [{"rowsperstrip": 8}, {"tile": (16, 16)}], ids=str)
@pytest.mark.parametrize("dtype", ["uint16", "bool"])
def test_a_sound_stream_that_is_too_short_is_not_padded(command, tmp_path, layout, dtype):
    frame = (DEEP > 30000 if dtype == "bool" else DEEP)[:32, :32]
    tiff(tmp_path, frame, compression="zlib", **layout)
    with tifffile.TiffFile("made.tif") as file:
        page = file.pages.first
        parts = [
            data for data, _ in file.filehandle.read_segments(page.dataoffsets, page.databytecounts)
        ]
    parts[1] = zlib.compress(zlib.decompress(parts[1])[:-2])
    tifffile.imwrite(
        "short.tif", iter(parts), shape=frame.shape, dtype=dtype, compression="zlib", **layout
    )
    assert command("made.tif", "-o", "a.npy")[0] == 0
    assert command("short.tif", "-o", "b.npy")[0] == 2
