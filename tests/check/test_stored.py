"""The results of 0.2.0 and 0.3.0 in tests/stored still open whole, and serve as references."""

from pathlib import Path

import pytest
from samples import only

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "reference",
    [
        "edges.tif",
        "split.png",
        "edges.jpg --tolerance 3000",
        "series",
        "smoothed.tif --ignore-border",
    ],
)
def test_they_match_with_the_options_that_they_record(command, reference):
    name, *options = reference.split()
    status, stdout, _ = command(STORED / "input.tif", "--reference", STORED / name, *options)
    assert (status, stdout[:6]) == (0, "match:")


@pytest.mark.parametrize(
    ("source", "reference"),
    [("input.tif", "channels.nii"), ("input.tif", "edges.fits"), ("scan.dcm", "scan.nii")],
)
def test_nifti_and_fits_results_match_in_the_order_and_units_that_they_have(
    command, source, reference
):
    pytest.importorskip("astropy" if reference.endswith("fits") else "nibabel")
    given = STORED / "0.3.0" / source, "--reference", STORED / "0.3.0" / reference
    assert command(*given, "--backend", "cpu")[1].startswith("match:")


def test_outlines_over_undimmed_highlights_still_match(command):
    given = STORED / "0.3.0/input.tif", "--reference", STORED / "0.3.0/outlines.png"
    assert command(*given, "--backend", "cpu")[1].startswith("match:")


def test_a_result_with_another_border_is_named_so(command):
    status, stdout, _ = command(STORED / "input.tif", "--reference", STORED / "smoothed.tif")
    assert (status, "as it smooths; --ignore-border" in stdout) == (1, True)


def test_they_keep_their_axes_calibration_and_record():
    source = only(STORED / "edges.tif")
    assert (source.axes, source.geometry.resolution, source.geometry.unit) == ("C", (4, 4), "um")
    assert source.record.startswith("sobelgl 0.2.0 --view edges --measure l2")
