"""FITS and NIfTI results keep their pixels' place in the sky, or in the scanner."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from dicom_files import save_slice
from frames import edges, noise, volume_edges
from samples import frames_of, only, same

fits, wcs = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.wcs")
nibabel = pytest.importorskip("nibabel")

STACK = noise((5, 24, 30), "int16") >> 4
OBLIQUE = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.3, 1.2, -0.4) * [-0.5, 0.5, 2], [30, -40, 5]
)


def sky():
    made = wcs.WCS(naxis=2)
    made.wcs.ctype, made.wcs.crval = ["RA---TAN-SIP", "DEC--TAN-SIP"], [83.6, 22.0]
    made.wcs.cdelt, terms = [-1e-3, 1e-3], np.triu(np.full((3, 3), 1e-3))[::-1].T[::-1, ::-1]
    made.sip = wcs.Sip(terms, terms.T.copy(), None, None, [0, 0])
    table = wcs.DistortionLookupTable(np.float32(noise((4, 4)) % 3), (1, 1), (1, 1), (8, 8))
    made.cpdis1 = made.cpdis2 = table
    return made


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_fits_keeps_its_extensions_and_their_sky(command, kind, dtype):
    described, *tables = sky().to_fits(relax=True)
    described.header.update(BUNIT="adu", DATAMAX=9)
    frames = {"SCI": noise((24, 30)) // 9, "VAR": STACK[0]}
    images = [
        kind(frame, described.header.copy(strip=True), name) for name, frame in frames.items()
    ]
    primary = fits.PrimaryHDU(header=fits.Header({"OBJECT": "M1"}))
    fits.HDUList([primary, *images, *tables]).writeto("a.fits", checksum=True)
    assert command("a.fits", "-o", "out.fits", "--dtype", dtype) == (0, "", "")
    with fits.open("out.fits", checksum=True) as result:
        result.verify("exception")
        assert [unit.name for unit in result] == ["PRIMARY", *frames, "WCSDVARR", "WCSDVARR"]
        assert result[0].header["OBJECT"] == "M1"
        for name, frame in frames.items():
            same(result[name].data, edges(frame, dtype=dtype))
            assert not {"BUNIT", "DATAMAX", "CHECKSUM", "ZIMAGE"} & set(result[name].header)
            place = wcs.WCS(result[name].header, result).all_pix2world(7, 21, 0)
            np.testing.assert_allclose(place, sky().all_pix2world(7, 21, 0), 0, 1e-10)
    assert command("a.fits", "--reference", "out.fits", "--backend", "cpu")[0] == 0
    assert "a .fits result would keep them" in command("a.fits", "-o", "out.tif")[2]


@pytest.mark.parametrize(("select", "first", "count"), [("frame=3", 2, 1), ("frame=2-4", 1, 3)])
def test_part_of_a_fits_cube_keeps_its_frequencies(command, select, first, count):
    axes = {"CTYPE1": "X", "CTYPE3": "FREQ", "CRPIX3": 1, "CRVAL3": 1e9, "CDELT3": 1e6}
    fits.writeto("a.fits", STACK[None], fits.Header(axes))
    assert command("a.fits", "--select", select, "-o", "out.fits")[0] == 0
    same(fits.getdata("out.fits"), edges(STACK[None, first : first + count]))
    assert wcs.WCS(fits.getheader("out.fits")).all_pix2world(0, 0, 0, 0, 0)[2] == 1e9 + first * 1e6


@pytest.mark.parametrize("suffix", ["fits", "nii", "nii.gz"])
def test_a_result_records_its_options_and_is_whole_or_absent(command, suffix):
    Path("in").mkdir()
    np.save("in/a.npy", STACK)
    options = "--volume --spacing 1.25,0.333333333,0.333333333 --smooth 0.7 --view mask"
    assert command("in", "-o", "in", "--format", suffix, *options.split())[0] == 0
    assert only("in").path.name == "a.npy"
    assert command("in/a.npy", "--reference", f"in/a.{suffix}", "--backend", "cpu")[0] == 0
    Path("in/a.npy").write_bytes(Path("in/a.npy").read_bytes()[:-9])
    assert command("in/a.npy", "-o", f"out.{suffix}")[0] == 2
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_keeps_its_affines_and_gives_its_spacing(command, kind, name):
    image = kind(STACK.T, OBLIQUE)
    image.set_qform(np.diag([0.5, 0.5, 2, 1]), "scanner")
    image.to_filename(name)
    assert command(name, "--volume", "--select", "z=2-4", "-o", "out.nii.gz")[0] == 0
    result = nibabel.load("out.nii.gz")
    same(result.get_fdata().T, volume_edges(STACK, "l1", (2, 0.5, 0.5))[1:4])
    for form in ("get_sform", "get_qform"):
        (got, code), (wanted, old) = (getattr(each, form)(True) for each in (result, image))
        np.testing.assert_allclose(got @ [3, 4, 0, 1], wanted @ [3, 4, 1, 1], atol=1e-4)
        assert code == old


def test_nifti_samples_are_scaled_and_time_is_not_depth(command):
    header = nibabel.Nifti1Header(endianness=">")
    image = nibabel.Nifti1Image(np.stack([STACK, ~STACK]).T, OBLIQUE, header, dtype="int16")
    image.header.set_slope_inter(0.5, -7)
    image.to_filename("a.nii")
    same(frames_of(only("a.nii")), nibabel.load("a.nii").get_fdata().T)
    assert (only("a.nii").axes, command("a.nii", "-o", "out.nii")[0]) == ("TZ", 0)
    assert nibabel.load("out.nii").shape == image.shape


@pytest.mark.parametrize("damage", ["cut", "no checksum", "flipped", "short"])
def test_a_damaged_nifti_is_refused_even_for_a_slice_before_the_damage(command, damage):
    plain = nibabel.Nifti1Image(STACK.T, OBLIQUE).to_bytes()
    whole = gzip.compress(plain, 0)
    flipped = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
    files = {"cut": whole[:-999], "no checksum": whole[:-4], "flipped": flipped}
    Path("a.nii.gz").write_bytes(files.get(damage) or gzip.compress(plain[:-2]))
    assert command("a.nii.gz", "--select", "z=1", "-o", "out.npy")[0] == 2


@pytest.mark.parametrize(
    ("directions", "step"),
    [
        ([1, 0, 0, 0, 1, 0], [0, 0, -2.5]),
        ([0, 1, 0, 0, 0, -1], [3, 0, 0]),
        ([0.6, 0.8, 0, 0, 0, -1], [-1.6, 1.2, 0]),
        ([1, 0, 0, 0, 0.96, -0.28], [0, 0, 2.5]),  # a tilted gantry
    ],
)
def test_dicom_becomes_a_nifti_with_each_voxel_in_place(command, directions, step):
    scan, origin = np.zeros((6, 16, 20), np.uint16), np.array([-5, 7, 100])
    scan[4, 5, 13] = 1000
    for z, samples in enumerate(scan):
        tags = {"ImageOrientationPatient": directions, "PixelSpacing": [0.8, 0.5]}
        tags["ImagePositionPatient"] = (origin + np.multiply(z, step)).round(4).tolist()
        save_slice(Path(f"in/{z}.dcm"), samples, 0, **tags)
    place = origin + np.array([4, 13 * 0.5, 5 * 0.8]) @ [step, directions[:3], directions[3:]]
    for select in ([], ["--select", "z=2-5"]):
        status, _, stderr = command(
            "in", "--view", "image", *select, "-o", "out.nii", "--overwrite"
        )
        assert (status, "ITK" in stderr) == (0, directions[4] == 0.96)
        result = nibabel.load("out.nii")
        found = result.affine @ [*np.argwhere(result.get_fdata())[0], 1]
        np.testing.assert_allclose(found[:3], place * [-1, -1, 1], atol=1e-3)
    assert b"Secret" not in Path("out.nii").read_bytes()
    tilted = directions[4] == 0.96
    assert command("out.nii", "--volume", "-o", "a.npy")[0] == 2 * tilted
    assert ("give --spacing 2.5,0.8,0.5 " in command("in", "--volume", "-o", "b.npy")[2]) == tilted
    assert command("in", "--volume", "--spacing", "2,1,1", "-o", "c.npy")[0] == 0


def test_uneven_slices_have_no_nifti(command):
    for n, z in enumerate([0, 1, 2, 5]):
        save_slice(Path(f"in/{n}.dcm"), STACK[n], z)
    status, _, stderr = command("in", "-o", "out.nii")
    assert (status, "cannot place uneven slices" in stderr) == (2, True)
