"""DICOM's rules, on small files made here."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from dicom_files import CORONAL, dataset, item, save, save_slice
from frames import edges, noise, step
from pydicom import FileMetaDataset, uid
from pydicom.encaps import encapsulate
from samples import frames_of, only, same

from sobelgl.files.finding import discover
from sobelgl.files.source import FileError
from sobelgl.picture import Display, Recipe
from sobelgl.viewer.drawing.status import readout

STACK = noise((5, 24, 30), "int16") >> 4


@pytest.fixture
def result(command):
    def run(*arguments):
        assert command(*arguments, "-o", "out.npy", "--overwrite")[:2] == (0, "")
        return np.load("out.npy")

    return run


ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(
        a.view("u2") & 4095, lossless=True, bitspersample=12
    ),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view("u2")),
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(
        a, reversible=True, codecformat="j2k"
    ),
}
NATIVE = uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian


@pytest.mark.parametrize("syntax", [*NATIVE, uid.RLELossless, *ENCODERS], ids=lambda s: s.keyword)
def test_signed_frames_in_each_encoding(result, syntax):
    made = dataset(STACK, syntax if syntax in NATIVE else uid.ExplicitVRLittleEndian, bits=12)
    if syntax == uid.RLELossless:
        made.compress(syntax)
    elif syntax in ENCODERS:
        made.PixelData = encapsulate([ENCODERS[syntax](frame) for frame in STACK], has_bot=False)
        made.file_meta.TransferSyntaxUID = syntax
    made.preamble = b"II*\0".ljust(128, b"\0")
    save(made, "IM0001")
    np.testing.assert_array_equal(result("IM0001", "--view", "image"), STACK)


def test_colour_jpeg(result):
    flat = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    made = dataset(flat, colour="YBR_FULL")
    made.PixelData = encapsulate([imagecodecs.jpeg8_encode(flat, level=100)])
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    save(made, "a.dcm")
    np.testing.assert_allclose(result("a.dcm", "--view", "image") / 257, 93.5, atol=1.5)


def test_a_file_with_no_preamble(result):
    made = dataset(STACK[0])
    del made.file_meta
    made.save_as("old", implicit_vr=True)
    np.testing.assert_array_equal(result("old"), edges(STACK[0]))


def test_slope_scales_and_intercept_does_not(result):
    save(dataset(step(0, 10000, "int16"), RescaleSlope=0.01, RescaleIntercept=-7), "a.dcm")
    assert result("a.dcm")[1].tolist() == [0, 400, 400, 0]
    assert result("a.dcm", "--dtype", "uint16", "--strength", 1)[1].tolist() == [0, 400, 400, 0]
    save(dataset(step(0, 9, "int16"), RescaleSlope=1, RescaleIntercept=-1024), "b.dcm")
    assert result("b.dcm", "--view", "image")[1].tolist() == [0, 0, 9, 9]


def test_a_slope_for_each_frame(result):
    groups = [item(PixelValueTransformationSequence=[item(RescaleSlope=n + 1)]) for n in range(5)]
    save(dataset(STACK, PerFrameFunctionalGroupsSequence=groups), "a.dcm")
    np.testing.assert_array_equal(result("a.dcm"), edges(STACK) * np.arange(1, 6)[:, None, None])


def test_padding_and_its_range_are_missing(result):
    made = dataset(np.array([[-2001, -2000, -1500, -1499]], "int16"))
    made.add_new("PixelPaddingValue", "US", 63536)
    made.add_new("PixelPaddingRangeLimit", "SS", -1500)
    save(made, "a.dcm")
    np.testing.assert_array_equal(
        result("a.dcm", "--view", "image"), [[-2001, np.nan, np.nan, -1499]]
    )


def test_each_series_is_a_stack_by_position(command, result, tmp_path):
    (tmp_path / "study").mkdir()
    for series, frames in (("1.2.3", STACK), ("1.2.4", STACK[:3, :9])):
        for name, index in enumerate(np.roll(np.arange(len(frames))[::-1], 1)):
            made = dataset(
                frames[index],
                SeriesInstanceUID=series,
                InstanceNumber=name,
                ImageOrientationPatient=[0, 1, 0, 0, 0, -1],  # sagittal: the normal is -x
                ImagePositionPatient=[-2.5 * index, 0, 7],
                PixelSpacing=[0.5, 0.25],
                RescaleSlope=2 if index == 1 else 1,
            )
            save(made, f"study/{series}.{name}")
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.9")
    report.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    save(report, "study/report.dcm")

    slopes = np.array([1, 2, 1, 1, 1])[:, None, None]
    np.testing.assert_array_equal(result("study"), edges(STACK) * slopes)
    np.testing.assert_array_equal(np.load("out_2.npy"), edges(STACK[:3, :9]) * slopes[:3])

    assert command("study", "-o", "results/")[0] == 0
    written = tmp_path / "results/1.2.3.0.tif"
    with tifffile.TiffFile(written) as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZYX", (4, 2))
        assert (file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == ("mm", 2.5)
    assert b"Secret" not in written.read_bytes()
    assert b"1.2.3" not in written.read_bytes()


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_file_is_an_error(command, tmp_path, compress):
    made = dataset(STACK)
    if compress:
        made.compress(uid.RLELossless)
    save(made, "whole")
    content = (tmp_path / "whole").read_bytes()
    for length in (140, 400, len(content) // 2, len(content) - 99):
        (tmp_path / "cut").write_bytes(content[:length])
        status, _, stderr = command("cut", "-o", "out.npy")
        assert (status, stderr.count("\n"), stderr[:14]) == (2, 1, "sobelgl: cut: ")


def test_the_window_reads_out_hounsfield_units(tmp_path):
    save(dataset(step(24, 2024, "int16"), RescaleSlope=1, RescaleIntercept=-1024), tmp_path / "ct")
    read = discover([tmp_path / "ct"])[0][0].reader()
    fields = readout(read(0), 2, 0, Recipe(display=Display(strength=2.0, dtype="uint16")))
    assert {field.label: field.value for field in fields} == {
        "x": "2", "y": "0", "value": "1000 HU", "gx": "8000", "gy": "0", "result": "16000",
    }  # fmt: skip


def save_series(folder, depths, **more):
    for n, z in enumerate(depths):
        save_slice(folder / f"IM{n}", STACK[n], z, InstanceNumber=n + 1, **more)


@pytest.mark.parametrize(
    "keyword",
    ["TemporalPositionIdentifier", "EchoTime", "TriggerTime", "DiffusionBValue", "InstanceNumber"],
)
def test_repeated_positions_are_a_leading_axis(tmp_path, keyword):
    scan = noise((3, 4, 5, 6))
    for name, n in enumerate(np.random.default_rng(0).permutation(12).tolist()):
        t, z = divmod(n, 4)
        said = {"InstanceNumber": name, keyword: n if keyword == "InstanceNumber" else t + 1}
        save_slice(tmp_path / str(name), scan[t, z], 2.5 * z + t / 1e4, **said)
    source = only(tmp_path)
    same(frames_of(source), scan)
    assert (source.axes, source.geometry.spacing, source.note) == ("TZ", 2.5, "")


@pytest.mark.parametrize(
    ("depths", "order", "axes", "spacing", "noted"),
    [
        ([0, 0.62, 1.25, 1.88, 2.5], range(5), "Z", 0.625, ""),
        ([0, 1, 2, 4, 5], range(5), "Z", None, "from 1 to 2 mm apart"),
        ([7, 7, 7, 7, 7], range(5), "T", None, ""),
        ([2, 1, 0, 2, 1], [2, 1, 0, 4, 3], "I", None, "from 1 to 2 frames"),
    ],
)
def test_spacing_is_right_or_absent(tmp_path, depths, order, axes, spacing, noted):
    save_series(tmp_path, depths, SliceThickness=3, SpacingBetweenSlices=3)
    (tmp_path / "README.txt").write_text("not a slice")
    source = only(tmp_path)
    same(frames_of(source), STACK[list(order)])
    assert (source.axes, source.geometry.spacing) == (axes, spacing)
    assert noted in source.note if noted else not source.note


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lost", [0, 2])
@pytest.mark.parametrize("length", [0, 100, 170, 500, -9])
def test_a_lost_slice_is_an_error(tmp_path, lost, length):
    save_series(tmp_path, range(5))
    path = tmp_path / f"IM{lost}"
    path.write_bytes(path.read_bytes()[:length])
    sources, errors = discover([tmp_path])
    assert path in [error.path for error in errors]
    assert [source.frames for source in sources] == ([] if lost else [4])


def test_an_empty_file_matters_only_beside_a_gap(tmp_path):
    save_series(tmp_path, range(5))
    (tmp_path / "LOCKFILE").touch()
    assert only(tmp_path).frames == 5
    (tmp_path / "IM2").unlink()
    assert "LOCKFILE cannot be read" in str(discover([tmp_path])[1][0])


def test_localizers_stand_apart_and_copies_count_once(result, tmp_path):
    save_series(tmp_path / "in", range(5))
    save_slice(tmp_path / "in/A1", STACK[0], 9, ImageOrientationPatient=CORONAL)
    save_slice(tmp_path / "in/A2", STACK[1], 9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    (tmp_path / "in/IM3 copy").write_bytes((tmp_path / "in/IM3").read_bytes())
    same(result("in", "--view", "image"), STACK)
    same(np.array([np.load(f"out_{n}.npy") for n in (2, 3)]), STACK[:2])


def test_enhanced_frames_are_placed_by_their_own_groups(tmp_path):
    scan, order = noise((2, 3, 5, 6)), [4, 0, 5, 2, 1, 3]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 1.5 * (n % 3), 0])],
            FrameContentSequence=[item(TemporalPositionIndex=n // 3 + 1)],
        )
        for n in order
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=CORONAL)],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.25], SliceThickness=3)],
        FrameVOILUTSequence=[item(WindowCenter=[40, 0], WindowWidth=[400, 9])],
    )
    said = {"PerFrameFunctionalGroupsSequence": groups, "SharedFunctionalGroupsSequence": [shared]}
    save(dataset(scan.reshape(6, 5, 6)[order], **said), tmp_path / "a")
    source = only(tmp_path)
    same(frames_of(source), scan)
    assert (source.geometry[:3], source.window) == (((4, 2), "mm", 1.5), (-160, 240))


def test_a_dose_grid_is_placed_by_its_offsets(tmp_path):
    save_slice(tmp_path / "a", STACK, 9, GridFrameOffsetVector=[0, -5, -10, -15, -20])
    same(frames_of(only(tmp_path)), STACK[::-1])
    assert only(tmp_path).geometry.spacing == 5
    save_slice(tmp_path / "a", STACK, 9, FrameTime=40, SliceThickness=2)
    assert (only(tmp_path).axes, only(tmp_path).geometry[2:4]) == ("T", (None, 0.04))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("text", [b"", b"n/a ", b"1\\", b"nan ", b"0\\0 ", b"1e999 ", b"\xff\0\1"])
def test_malformed_optional_tags_count_as_absent(tmp_path, text):
    keywords = """PixelSpacing SliceThickness SpacingBetweenSlices ImagePositionPatient FrameTime
        ImageOrientationPatient InstanceNumber WindowCenter WindowWidth EchoTime RescaleIntercept
        NumberOfFrames GridFrameOffsetVector ImageType SharedFunctionalGroupsSequence"""
    for keyword in keywords.split():
        made = dataset(STACK[0])
        made.add_new(keyword, "OB", text)
        made.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        save(made, tmp_path / "a.dcm")
        source = only(tmp_path)
        same(frames_of(source), STACK[0])
        assert (source.geometry.resolution, source.window) == (None, None)


@pytest.mark.filterwarnings("ignore")
def test_a_slope_may_have_a_comma_but_must_be_a_number(tmp_path):
    save(dataset(STACK[0], RescaleSlope="2.5000"), path := tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes().replace(b"2.5000", b"2,5000"))
    same(frames_of(only(path)), STACK[0] * 2.5)
    path.write_bytes(path.read_bytes().replace(b"2,5000", b"twice "))
    assert "RescaleSlope" in str(discover([path])[1][0])


def test_a_modality_table_is_applied(tmp_path):
    table = item()
    table.add_new("LUTDescriptor", "US", [3, 5, 16])
    table.add_new("LUTData", "US", [10, 400, 9000])
    save(dataset(np.array([[0, 5, 6, 7]], "u2"), ModalityLUTSequence=[table]), tmp_path / "a")
    assert frames_of(only(tmp_path)).tolist() == [[10, 10, 400, 9000]]


def test_frames_of_single_bits_need_not_start_on_a_byte(tmp_path):
    bits = noise((3, 3, 5)) > 30000
    made = dataset(bits.astype("u1"))
    made.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0})
    made.PixelData = np.packbits(bits, bitorder="little").tobytes()
    save(made, tmp_path / "a")
    same(frames_of(only(tmp_path)), bits * 65535)


@pytest.mark.parametrize("syntax", [*NATIVE, uid.RLELossless], ids=lambda s: s.keyword)
def test_a_claim_of_many_frames_is_refused_from_the_header(tmp_path, syntax):
    made = dataset(STACK, syntax if syntax in NATIVE else uid.ExplicitVRLittleEndian)
    if syntax == uid.RLELossless:
        made.compress(syntax)
    made.NumberOfFrames = 2**24
    save(made, tmp_path / "a")
    assert "5 of 16,777,216 frames" in str(discover([tmp_path])[1][0])


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda s: s.keyword)
def test_frames_in_fragments_and_one_that_is_cut(tmp_path, syntax, has_table):
    made, encoded = dataset(STACK, bits=12), [ENCODERS[syntax](frame) for frame in STACK]
    made.file_meta.TransferSyntaxUID = syntax
    made.PixelData = encapsulate(encoded, 3, has_table)
    save(made, tmp_path / "a")
    same(frames_of(only(tmp_path)), STACK)
    for ending in (b"", b"\xff\xd9"):
        made.PixelData = encapsulate([*encoded[:4], encoded[4][:600] + ending], 3, has_table)
        save(made, tmp_path / "a")
        with pytest.raises(FileError):
            frames_of(only(tmp_path))


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_own_files_are_read_as_it_reads_them():
    compared = 0
    for path in (Path(pydicom.__file__).parent / "data/test_files").glob("*.dcm"):
        try:
            wanted = pydicom.dcmread(path, force=True).pixel_array
        except Exception:
            continue
        source = only(path)
        read = source.opener()
        got = np.array([read(index).samples for index in range(source.frames)])
        same(got.reshape(wanted.shape), wanted)
        compared += 1
    assert compared > 40


def test_b_values_order_repeats_that_are_otherwise_alike(tmp_path):
    for n, b_value in enumerate((1000, 0)):
        save_slice(tmp_path / str(n), STACK[n], 0, DiffusionBValue=b_value, InstanceNumber=1)
    same(frames_of(only(tmp_path)), STACK[[1, 0]])


def test_a_modality_table_of_8_bits_is_not_widened_and_an_empty_one_is_ignored(tmp_path):
    frame, table, empty = np.array([[0, 1, 2]], "u1"), item(), item()
    table.add_new("LUTDescriptor", "US", [3, 0, 8])
    table.add_new("LUTData", "US", [10, 40, 90])
    for name in ("LUTDescriptor", "LUTData"):
        empty.add_new(name, "US", None)
    save(dataset(frame, ModalityLUTSequence=[table]), tmp_path / "a")
    save(dataset(frame.astype("u2"), ModalityLUTSequence=[empty], RescaleSlope=2), tmp_path / "b")
    assert frames_of(only(tmp_path / "a")).tolist() == [[10, 40, 90]]
    assert frames_of(only(tmp_path / "b")).tolist() == [[0, 2, 4]]


@pytest.mark.parametrize(("prefix", "dtype"), [("Float", "f4"), ("DoubleFloat", "f8")])
def test_the_padding_of_floats_is_missing(tmp_path, prefix, dtype):
    made, frame = dataset(STACK[0, :1, :4]), np.array([[-9.5, -7, -5, 3]], dtype)
    del made.PixelData, made.BitsStored, made.HighBit, made.PixelRepresentation
    limits = {f"{prefix}PixelPaddingValue": -9.5, f"{prefix}PixelPaddingRangeLimit": -7.0}
    made.update(
        {"BitsAllocated": 8 * frame.itemsize, f"{prefix}PixelData": frame.tobytes(), **limits}
    )
    save(made, tmp_path / "a")
    same(frames_of(only(tmp_path)), np.array([[np.nan, np.nan, -5, 3]]))


@pytest.mark.parametrize(("lean", "spacing"), [(0, 2), (0.7, None), (None, None)])
def test_tilted_slices_and_files_with_no_position_have_no_spacing(tmp_path, lean, spacing):
    for z, frame in enumerate(STACK):
        place = {} if lean is None else {"ImagePositionPatient": [0, round(lean * z, 2), 2 * z]}
        tags = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1], **place}
        made = dataset(
            frame, SeriesInstanceUID="1.2", InstanceNumber=z, SpacingBetweenSlices=2, **tags
        )
        save(made, tmp_path / f"{z}.dcm")
    source = only(tmp_path)
    assert (source.geometry.spacing, "tilted" in source.note) == (spacing, bool(lean))
