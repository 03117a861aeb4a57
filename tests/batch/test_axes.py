"""An axis's meaning, a scale or a position is right, or it is absent and a message says so."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from dicom_files import AXIAL, CORONAL, dataset, item, save, save_slice
from frames import edges, noise, volume_edges
from samples import frames_of, only, same

fits = pytest.importorskip("astropy.io.fits")
nibabel = pytest.importorskip("nibabel")

SCAN = noise((2, 3, 6, 7)) // 16
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 10.0, "CRVAL2": 20.0}

pytestmark = pytest.mark.usefixtures("command")


def save_slices(folder, volume, **options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for z, samples in enumerate(volume):
        tifffile.imwrite(f"{folder}/z{z}.tif", samples, **options)


@pytest.mark.parametrize("inputs", ["in", "in/a in/b", "in/*/*"])
def test_each_folder_is_its_own_volume(command, inputs):
    save_slices("in/a", SCAN[0]), save_slices("in/b", SCAN[1])
    given = [*(path for word in inputs.split() for path in sorted(Path().glob(word))), "--volume"]
    assert command(*given, "-o", "out/")[0] == command(*given, "-o", "both.npy")[0] == 0
    for name, volume, joined in zip("ab", SCAN, np.load("both.npy"), strict=True):
        same(tifffile.imread(f"out/{name}_z0.tif"), volume_edges(volume))
        same(joined, volume_edges(volume))


def test_dicom_with_no_positions_is_a_scan_for_each_folder(command):
    for name, volume in zip("ab", SCAN, strict=True):
        for z, samples in enumerate(volume):
            save_slice(Path(f"{name}/{z}"), samples, 0, ImagePositionPatient=None, InstanceNumber=z)
    assert command("a", "b", "--volume", "-o", "out.npy")[0] == 0
    same(np.array([np.load("out.npy"), np.load("out_2.npy")]), np.array([*map(volume_edges, SCAN)]))


def test_a_slice_with_no_position_stays_in_its_series(command):
    for z, samples in enumerate(SCAN[0]):
        place = [0, 0, z] if z else None
        save_slice(Path(f"in/{z}"), samples, 0, ImagePositionPatient=place, InstanceNumber=z)
    same(frames_of(only("in")), SCAN[0])
    assert "coordinates are dropped" in command("in", "-o", "out.nii")[2]


@pytest.mark.parametrize("odd", [SCAN[0, 0, 1:], SCAN[0, 0].astype("f4"), None])
@pytest.mark.parametrize("name", ["z0.tif", "z1.tif"])
def test_an_odd_slice_is_named_and_the_other_folder_finishes(command, odd, name):
    save_slices("a", SCAN[0]), save_slices("b", SCAN[1])
    Path("a", name).write_bytes(b"") if odd is None else tifffile.imwrite(f"a/{name}", odd)
    status, _, stderr = command("a", "b", "--volume", "--spacing", "1,1,1", "-o", "out/")
    assert (status, stderr.count("\n"), str(Path("a", name)) in stderr) == (2, 1, True)
    same(frames_of(only("out/z0.tif")), volume_edges(SCAN[1]))


@pytest.mark.parametrize("series", ["1.2", "1.2.{}"], ids=["one series", "joined files"])
@pytest.mark.parametrize("smooth", [0, 1])
def test_intercepts_that_differ_by_slice_are_no_edges(command, series, smooth):
    for z, samples in enumerate(SCAN[0]):
        tags = {"RescaleIntercept": -200 * z, "SeriesInstanceUID": series.format(z)}
        save_slice(Path(f"in/{z}.dcm"), samples + np.uint16(200 * z), z, **tags)
    assert command("in", "--volume", "--smooth", smooth, "-o", "out.npy")[0] == 0
    wanted = volume_edges(SCAN[0], "l1", (1, 1, 1), smooth)
    np.testing.assert_allclose(np.load("out.npy"), wanted, atol=0.05 * smooth)
    if series == "1.2":
        same(frames_of(only("in")), SCAN[0])


@pytest.mark.parametrize("kind", ["MOSAIC", "VFRAME"])
@pytest.mark.parametrize("series", ["1.2", "1.2.{}"])
def test_mosaics_are_pictures_in_time_with_no_position(command, kind, series):
    for t, samples in enumerate(SCAN[0]):  # which motion correction has moved
        tags = {"ImageType": ["ORIGINAL", "PRIMARY", "M", kind], "AcquisitionTime": f"12000{2 * t}"}
        save_slice(
            Path(f"in/{t}"),
            samples,
            -t,
            InstanceNumber=t,
            SeriesInstanceUID=series.format(t),
            **tags,
        )
    assert "dcm2niix" in command("in", "-o", "out.nii")[2]
    result = nibabel.load("out.nii")
    same(result.get_fdata().T[:, 0], edges(SCAN[0]))
    assert result.header["sform_code"] == result.header["qform_code"] == 0
    assert result.header["pixdim"][4] == (2 if series == "1.2" else 1)
    status, _, stderr = command("in", "--volume", "--spacing", "1,1,1", "-o", "out.npy")
    assert (status, "cannot be a volume: each frame is a mosaic" in stderr) == (2, True)


@pytest.mark.parametrize(
    "tags",
    [
        lambda n: {"ImagePositionPatient": None, "TemporalPositionIdentifier": n + 1},
        lambda n: {"ImagePositionPatient": None, "TriggerTime": n // 2 * 30},
        lambda n: {"SeriesInstanceUID": f"1.{n}"},
        lambda n: {
            "SeriesInstanceUID": f"1.{n}",
            "ImagePositionPatient": [n, n, n],
            "ImageOrientationPatient": CORONAL if n else AXIAL,
        },
        lambda n: {"ImagePositionPatient": [0, 0, n % 2]},  # a second pass that was stopped
    ],
)
def test_time_points_and_scouts_are_no_volume(command, tags):
    for n, samples in enumerate(SCAN[0]):
        save_slice(Path(f"in/{n}"), samples, 0, InstanceNumber=n, **tags(n))
    assert command("in", "--volume", "--spacing", "1,1,1", "-o", "out.npy")[0] == 2


@pytest.mark.parametrize(
    ("tags", "axes"),
    [
        ({"SliceVector": [1, 2, 3, 4, 5, 6]}, "Z"),
        ({"TimeSlotVector": [1, 1, 1, 2, 2, 2], "SliceVector": [1, 2, 3] * 2}, "TZ"),
        ({"DetectorVector": [1] * 6, "TimeSliceVector": [1, 2, 3, 4, 5, 6]}, "T"),
        ({"DetectorVector": [1] * 6, "AngularViewVector": [1, 2, 3, 4, 5, 6]}, "I"),
    ],
)
def test_nuclear_medicines_frames_have_their_axes_and_lose_their_place_aloud(command, tags, axes):
    detector = item(ImagePositionPatient=[1, 2, 3], ImageOrientationPatient=AXIAL)
    tags = {**tags, "DetectorInformationSequence": [detector], "SpacingBetweenSlices": -4}
    save(dataset(SCAN.reshape(6, 6, 7), PixelSpacing=[2, 2], **tags), "a.dcm")
    assert only("a.dcm").axes == axes
    assert "scanner coordinates are dropped" in command("a.dcm", "-o", "out.nii")[2]
    assert command("a.dcm", "--volume", "-o", "out.npy")[0] == (0 if "Z" in axes else 2)
    if axes == "TZ":
        same(np.load("out.npy")[1], volume_edges(SCAN[1], "l1", (4, 2, 2)))


@pytest.mark.parametrize(
    ("tags", "seconds"),
    [
        (lambda t: {"AcquisitionTime": ["235958.5", "000001", "000003.5"][t]}, 2.5),
        (lambda t: {"AcquisitionDateTime": f"2020010112000{3 * t}", "RepetitionTime": 5}, 3),
        (lambda t: {"AcquisitionTime": f"12000{2.001 * t}", "RepetitionTime": 2000}, 2),
        (lambda t: {"TriggerTime": 40 * t, "AcquisitionTime": "120000"}, 0.04),
        (lambda t: {"TemporalPositionIdentifier": t + 1, "TemporalResolution": 1500}, 1.5),
        (lambda t: {"AcquisitionNumber": t, "RepetitionTime": 800, "ScanningSequence": "EP"}, 0.8),
        (lambda t: {"AcquisitionNumber": t, "RepetitionTime": 5, "ScanningSequence": "GR"}, None),
        (lambda t: {"EchoTime": 10 * t, "RepetitionTime": 800}, None),
        (lambda t: {"AcquisitionTime": f"12000{t * t}", "RepetitionTime": 800}, None),
    ],
)
def test_a_dicom_series_time_step(command, tags, seconds):
    for n in range(6):
        save_slice(Path(f"in/{n}"), SCAN[0, 0], n % 2, InstanceNumber=n, **tags(n // 2))
    stderr = command("in", "-o", "out.nii")[2]
    header = nibabel.load("out.nii").header
    assert header.get_zooms()[3] == pytest.approx(seconds or 1)
    assert (header.get_xyzt_units()[1] == "sec", "time step" in stderr) == (
        bool(seconds),
        not seconds,
    )


@pytest.mark.parametrize(
    ("lengths", "types", "depth"),
    [
        ((3, 1), ("FREQ", "STOKES"), 0),
        ((1, 3), ("STOKES", "FREQ"), 1),
        ((3, 2), ("FREQ", "STOKES"), 0),
        ((3, 1), ("", ""), 0),
        ((2, 3), ("TIME", "WAVE-LOG"), 1),
        ((3,), ("TIME",), None),
        ((3, 1), ("UTC", ""), None),
        ((3,), ("STOKES",), None),
    ],
)
def test_the_depth_of_a_fits_cube(command, lengths, types, depth):
    cube = noise((*lengths, 6, 7)) // 16
    fits.writeto(
        "a.fits", cube, fits.Header({f"CTYPE{n}": t for n, t in enumerate(types[::-1], 3)})
    )
    assert command("a.fits", "--volume", "-o", "out.fits")[0] == (2 if depth is None else 0)
    if depth is not None:
        same(fits.getdata("out.fits").take(0, 1 - depth), volume_edges(cube.take(0, 1 - depth)))


def test_selected_planes_keep_every_set_of_coordinates(command):
    planes = {"CRVAL3": 6500.0, "CDELT3": 2.0, "CRPIX3A": 1.0, "CD3_3A": 5.0, "CRVAL4": 9.0}
    fits.writeto("a.fits", SCAN, fits.Header({**SKY, **planes}))
    assert command("a.fits", "--select", "frame=5-6", "-o", "out.fits") == (0, "", "")
    header = fits.getheader("out.fits")
    assert [header[key] for key in ("CRPIX3", "CRPIX3A", "CRPIX4")] == [-1, 0, -1]


@pytest.mark.parametrize("coupling", [0.0, 0.5])
def test_a_range_across_two_axes_keeps_the_sky_unless_that_depends_on_them(command, coupling):
    more = {"WCSAXES": 4, "OBJECT": "M1", "CTYPE3": "FREQ", "CRVAL3": 1e9, "PC1_3": coupling}
    fits.writeto("a.fits", SCAN, fits.Header({**SKY, **more}))
    stderr = command("a.fits", "--select", "frame=3-4", "-o", "out.fits")[2]
    header = fits.getheader("out.fits")
    assert ("planes' coordinates are dropped" in stderr, "sky" in stderr) == (True, bool(coupling))
    assert ("CRVAL3" in header, "CRVAL1" in header) == (False, not coupling)


@pytest.mark.parametrize("volume", [[], ["--volume"]])
@pytest.mark.parametrize(
    ("varying", "sky", "told"),
    [
        ("EXPTIME", True, ""),
        ("CRVAL3", True, "planes'"),
        ("CRVAL1", False, "sky"),
        ("A_0_2", False, "sky"),
    ],
)
def test_joined_fits_files_keep_what_they_share(command, volume, varying, sky, told):
    Path("in").mkdir()
    for z, samples in enumerate(SCAN[0]):
        fits.writeto(
            f"in/{z}.fits", samples, fits.Header({**SKY, "OBJECT": "M1", varying: 1.0 + z})
        )
    stderr = command("in", *volume, "-o", "out.fits")[2]
    header = fits.getheader("out.fits")
    assert (header.get("CRVAL2"), varying in header) == (20 if sky else None, False)
    assert f"and 2 more: its {told} coordinates" in stderr if told else "dropped" not in stderr


@pytest.mark.parametrize("sizes", [(4, 4, 4), (4, 4, 5)])
def test_joined_slices_have_a_pixel_size_only_if_they_share_it(command, sizes):
    Path("in").mkdir()
    for z, size in enumerate(sizes):
        options = {"resolution": (size, size), "metadata": {"unit": "um", "spacing": 2}}
        tifffile.imwrite(f"in/{z}.tif", SCAN[0, z], imagej=True, **options)
    stderr, shared = command("in", "--volume", "-o", "out.tif")[2], len(set(sizes)) == 1
    assert only("out.tif").geometry[:3] == ((4, 4) if shared else None, "um", 2)
    assert ("pixel size is dropped" in stderr) != shared
    same(tifffile.imread("out.tif"), volume_edges(SCAN[0], "l1", (8 if shared else 1, 1, 1)))


def test_joined_scans_keep_the_affine_that_they_share_but_slices_do_not(command):
    affine = np.diag([0.5, 0.5, 2, 1])
    for n, volume in enumerate(SCAN):
        nibabel.Nifti1Image(volume.T, affine).to_filename(f"{n}.nii")
    assert "dropped" not in command("0.nii", "1.nii", "-o", "out.nii")[2]
    result = nibabel.load("out.nii")
    assert (result.shape, result.affine.tolist()) == ((7, 6, 3, 2), affine.tolist())
    for n, volume in enumerate(SCAN):
        nibabel.Nifti1Image(volume[0].T, affine).to_filename(f"{n}.nii")
    assert "coordinates are dropped" in command("0.nii", "1.nii", "--volume", "-o", "v.nii")[2]
    assert nibabel.load("v.nii").header["sform_code"] == 0


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("plain.npy scan.nii -o out.nii", "scan.nii: its pixel size, slice spacing, time"),
        ("scan.nii --select frame=3-4 -o out.nii", "a .nii result of whole axes"),
        ("scan.nii -o out.pgm", "scanner coordinates are dropped; a .nii result would"),
        ("scan.nii -o out.png", "scan.nii: its scanner coordinates are dropped"),
        ("scan.nii --diff out.tif --backend cpu", "scanner coordinates are dropped"),
        ("scan.nii sky.fits missing.tif -o out/", "sky.fits: its sky coordinates are dropped"),
        ("sized.tif -o out.fits", "its pixel size is dropped; a .tif result would keep it"),
        ("sized.tif -o out.png", ""),
        ("plain.npy -o out.fits", ""),
        ("scan.nii --select frame=1-6 -o out.nii", ""),
    ],
)
def test_a_loss_is_told(command, line, told):
    np.save("plain.npy", SCAN)
    image = nibabel.Nifti1Image(SCAN.T, np.diag([0.5, 0.5, 2, 1]))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename("scan.nii")
    fits.writeto("sky.fits", SCAN, fits.Header({"CD1_1": 1e-3, "CRVAL1": 10.0}))
    tifffile.imwrite(
        "sized.tif", SCAN[0, 0], imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    stderr = command(*line.split())[2]
    assert told in stderr if told else "dropped" not in stderr and "assumes" not in stderr


@pytest.mark.parametrize("result", ["out.tif", "out.fits", "out.nii", "out/e.png"])
@pytest.mark.parametrize("select", ["c=2", "c=2-3", "t=2", "frame=3-5"])
def test_part_of_a_result_with_a_value_for_each_channel_is_a_reference(command, result, select):
    tifffile.imwrite("a.tif", SCAN, imagej=True, metadata={"axes": "TCYX"})
    assert command("a.tif", "--threshold", "40,900,5000", "--dtype", "uint16", "-o", result)[0] == 0
    given = "--select", select, "--reference", result.partition("/")[0], "--backend", "cpu"
    assert command("a.tif", *given)[0] == 0
    tifffile.imwrite("a.tif", SCAN[:, ::-1], imagej=True, metadata={"axes": "TCYX"})
    assert command("a.tif", *given)[0] == (0 if select == "c=2" else 1)
