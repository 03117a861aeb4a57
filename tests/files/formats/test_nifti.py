"""NIfTI's axes, units and optional fields, in and out."""

import gzip
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from dicom_files import save_slice
from frames import edges, noise, volume_edges
from samples import frames_of, only, same

from sobelgl.files.finding import discover
from sobelgl.files.formats.streams import Inflated

nibabel = pytest.importorskip("nibabel")

SCAN = noise((3, 4, 6, 7)) // 16  # t, z, y, x
AFFINE = np.diag([0.5, 0.25, 2, 1])


def save(name, stack=SCAN, affine=AFFINE, **fields):
    """Write the fields as they are, which nibabel's own writer would mend."""
    header = nibabel.Nifti1Image(stack.T, affine).header
    header.set_qform(affine, int(affine is not None))
    for field, value in {"vox_offset": 352, **fields}.items():
        header[field] = value
    Path(name).write_bytes(header.binaryblock + bytes(4) + stack.tobytes())


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
@pytest.mark.parametrize("axes", ["TC", "ZC", "TZC", "CZT", "CT", "ZT", "C", "T"])
def test_axes_are_placed_by_name(command, axes, suffix):
    lengths = [{"T": 3, "Z": 4, "C": 2}[axis] for axis in axes]
    stack, out = noise((*lengths, 6, 7)) // 16, f"out.{suffix}"
    tifffile.imwrite("a.tif", stack, ome=True, metadata={"axes": f"{axes}YX", "TimeIncrement": 3})
    assert command("a.tif", "-o", out)[0] == 0
    full = axes + "".join(axis for axis in "ZTC" if axis not in axes)
    wanted = edges(stack).reshape(*lengths, *[1] * (3 - len(axes)), 6, 7)
    wanted = np.einsum(f"{full}yx->xyZTC", wanted)
    result = nibabel.load(out)
    same(result.get_fdata(), wanted if "C" in axes else wanted[..., 0])
    assert result.header["pixdim"][4] == 3 or "T" not in axes
    for select in ([], ["--select", f"{axes[0]}=2"], ["--select", "frame=2"]):
        assert command("a.tif", *select, "--reference", out, "--backend", "cpu")[0] == 0


def test_joined_files_are_time_points(command):
    stacks = noise((3, 4, 2, 6, 7))
    for t, stack in enumerate(stacks):
        tifffile.imwrite(f"{t}.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    assert "a time step of 1" in command("0.tif", "1.tif", "2.tif", "-o", "out.nii")[2]
    same(nibabel.load("out.nii").get_fdata(), edges(stacks).transpose(4, 3, 1, 0, 2))
    assert command("0.tif", "1.tif", "2.tif", "--reference", "out.nii", "--backend", "cpu")[0] == 0


@pytest.mark.parametrize("shape", [(6, 7), (1, 6, 7), (1, 4, 6, 7), (3, 1, 6, 7), (2, 1, 4, 6, 7)])
def test_a_nifti_keeps_its_shape(command, shape):
    save("a.nii", noise(shape))
    assert command("a.nii", "-o", "out.nii")[0] == 0
    assert nibabel.load("out.nii").shape == shape[::-1]


@pytest.mark.parametrize("affine", [AFFINE, None])
@pytest.mark.parametrize("units", [0, 2 + 16, 3 + 40])  # none; mm and ms; microns and ppm
def test_units_time_step_and_start_are_kept_as_they_are(command, affine, units):
    pixdim = [1, 0.5, 0.25, 2, 2.5, 1, 1, 1]
    save("a.nii", affine=affine, pixdim=pixdim, toffset=7, xyzt_units=units)
    assert command("a.nii", "--select", "t=2-3", "-o", "out.nii") == (0, "", "")
    header = nibabel.load("out.nii").header
    assert (header["xyzt_units"], header["toffset"]) == (units, 9.5)
    assert (header["pixdim"][:5].tolist(), header["sform_code"] > 0) == (
        pixdim[:5],
        affine is AFFINE,
    )
    stderr = command("a.nii", "-o", "out.tif")[2]
    assert only("out.tif").geometry.interval == (0.0025 if units == 18 else None)
    assert ("time step" in stderr, "no unit" in stderr) == (units != 18, not units)
    assert only("out.tif").geometry.unit == {0: "", 2: "mm", 3: "um"}[units & 7]


def test_an_assumed_spacing_is_told_and_is_not_read_back(command):
    tifffile.imwrite(
        "a.tif", SCAN[0], imagej=True, resolution=(4, 4), metadata={"axes": "ZYX", "unit": "um"}
    )
    assert "assumes a slice spacing of 0.25 um" in command("a.tif", "-o", "out.nii")[2]
    assert only("out.nii").geometry[:3] == ((4, 4), "um", None)
    content = Path("out.nii").read_bytes()
    (header := nibabel.Nifti1Header(content[:348]))["pixdim"][3] = 2  # as a user corrects it
    Path("out.nii").write_bytes(header.binaryblock + content[348:])
    assert only("out.nii").geometry.spacing == 2


def test_an_image_with_no_scale_gains_none(command):
    np.save("a.npy", SCAN[0])
    assert "a pixel size of 1 and a slice spacing of 1" in command("a.npy", "-o", "out.nii")[2]
    assert only("out.nii").geometry == only("a.npy").geometry
    assert nibabel.load("out.nii").header["xyzt_units"] == 0


def test_a_voxels_sides_belong_to_their_own_axes(command):
    save("a.nii", SCAN[0], xyzt_units=2)
    assert "2, 0.25, 0.5 mm" in command("a.nii", "--volume", "-o", "out.tif")[2]
    same(tifffile.imread("out.tif"), volume_edges(SCAN[0], "l1", (2, 0.25, 0.5)))
    assert tifffile.TiffFile("out.tif").pages[0].resolution == (2, 4)
    assert command("out.tif", "-o", "back.nii")[0] == 0
    assert nibabel.load("back.nii").header.get_zooms() == (0.5, 0.25, 2)


@pytest.mark.parametrize(
    ("affine", "first_row_on_top"),
    [(AFFINE, False), (AFFINE * [1, -1, 1, 1], True), (AFFINE[[0, 2, 1, 3]], False), (None, False)],
)
def test_the_front_or_the_head_is_on_top(command, affine, first_row_on_top):
    save("a.nii", np.repeat(np.uint16([[9], [0]]), 3, 1), affine)
    assert command("a.nii", "--view", "image", "-o", "out.png")[0] == 0
    assert bool(imagecodecs.imread("out.png")[0, 0]) == first_row_on_top


def test_a_picture_comes_back_the_same_way_up(command):
    imagecodecs.imwrite("a.png", SCAN[0, 0])
    for source, result in ("a.png", "1.nii"), ("1.nii", "2.nii.gz"), ("2.nii.gz", "out.png"):
        assert (
            command(
                source,
                "--view",
                "image",
                "--strength",
                1,
                "-o",
                result,
                *["--upright"] * result.endswith("png"),
            )[0]
            == 0
        )
    same(imagecodecs.imread("out.png"), SCAN[0, 0])


@pytest.mark.parametrize("options", ["", "--dtype uint16", "--strength 2"])
def test_a_scans_image_has_its_own_values(command, options):
    for z, samples in enumerate(SCAN[0]):
        save_slice(Path(f"in/{z}.dcm"), samples, z, RescaleSlope=1, RescaleIntercept=-1024)
    assert command("in", "--view", "image", *options.split(), "-o", "out.nii") == (0, "", "")
    wanted = (SCAN[0] - 1024.0) * (2 if "strength" in options else 1)
    same(nibabel.load("out.nii").get_fdata().T, wanted)
    same(frames_of(only("out.nii")), wanted)
    assert command("in", "--reference", "out.nii", "--backend", "cpu")[0] == 0
    assert command("in", "-o", "edges.nii")[0] == 0
    same(nibabel.load("edges.nii").get_fdata().T, edges(SCAN[0]))


def test_images_with_different_intercepts_do_not_share_a_file(command):
    for n in range(2):
        tags = {"SeriesInstanceUID": f"1.{n}", "RescaleIntercept": -n}
        save_slice(Path(f"{n}.dcm"), SCAN[0, n], 0, **tags)
    status, _, stderr = command("0.dcm", "1.dcm", "--view", "image", "-o", "out.nii")
    assert (status, "1.dcm: its intercept" in stderr, Path("out.nii").exists()) == (2, True, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"quatern_c": 0.7071072, "quatern_d": 0.7071072},
        {"quatern_b": 0.71, "quatern_c": 0.71},
        {"quatern_b": np.nan},
        {"qoffset_x": np.inf},
        {"srow_x": np.nan},
        {"srow_x": 0, "srow_y": 0, "srow_z": 0},
        {"srow_z": 0},
        {"sform_code": 77, "qform_code": -3},
        {"xyzt_units": 66},
        {"xyzt_units": 255},
        {"scl_slope": 1, "scl_inter": np.nan},
        {"pixdim": 0},
        {"pixdim": np.nan},
        {"pixdim": -2},
        {"toffset": np.nan},
        {"vox_offset": 348},
        {"bitpix": 0},
        {"intent_code": 9999, "descrip": b"\xff\t"},
    ],
    ids=str,
)
def test_fields_that_the_filter_does_not_need(command, fields):
    save("a.nii", **fields)
    assert command("a.nii", "-o", "out.nii")[0] == 0
    result = nibabel.load("out.nii")
    same(result.get_fdata().T, edges(SCAN))
    assert np.isfinite(result.affine).all()
    assert command("a.nii", "--volume", "-o", "out.tif")[0] == 0


@pytest.mark.parametrize("fields", [{"datatype": 999}, {"datatype": 0}, {"magic": b"xyz"}], ids=str)
def test_a_damaged_header_is_an_error_even_in_a_folder(tmp_path, fields):
    save(tmp_path / ".whole", **fields)
    save(tmp_path / "good.nii")
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress((tmp_path / ".whole").read_bytes()))
    assert [error.path.name for error in discover([tmp_path])[1]] == ["a.nii.gz"]


@pytest.mark.filterwarnings("ignore")
def test_a_malformed_extension_is_passed_over(tmp_path):
    save(path := tmp_path / "a.nii", vox_offset=368)
    content = path.read_bytes()
    path.write_bytes(content[:348] + b"\1\0\0\0" + b"\x77" * 16 + content[352:])
    same(frames_of(only(path)), SCAN)


def test_a_gzips_checksum_is_read_even_after_a_long_ending(tmp_path):
    save(tmp_path / ".whole")
    packed = gzip.compress((tmp_path / ".whole").read_bytes() + bytes(99999))
    (tmp_path / "a.nii.gz").write_bytes(packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:])
    assert "damaged" in str(discover([tmp_path])[1][0])


@pytest.mark.parametrize("name", ["a.nii.gz", "a.fits.gz", "a.npz"])
def test_too_large_is_refused_before_inflating(command, monkeypatch, name):
    shape = 70000, 70000
    if name == "a.npz":
        with zipfile.ZipFile(name, "w") as archive, archive.open("a.npy", "w") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
    elif name == "a.nii.gz":
        (header := nibabel.Nifti2Header()).set_data_shape(shape)
        Path(name).write_bytes(gzip.compress(header.binaryblock))
    else:
        cards = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 70000, "NAXIS2": 70000}
        text = pytest.importorskip("astropy.io.fits").Header(cards).tostring()
        Path(name).write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(Inflated, "require", lambda *_: pytest.fail("it was inflated"))
    assert "past the limit" in command(name, "-o", "out.npy")[2]
