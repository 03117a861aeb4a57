"""FITS's rules, on small files made here."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from frames import assert_same_bits, edges
from samples import DEEP, STACK, assert_refused_or, frames_of, only, same

from sobelgl.files.finding import discover

fits = pytest.importorskip("astropy.io.fits")


def test_fits_scaling_blanks_and_extensions(image, tmp_path):
    signed = DEEP.view(np.int16)
    scaled = fits.ImageHDU(signed)
    scaled.header.update(BSCALE=0.25, BZERO=1e9, BLANK=int(signed[5, 5]))
    table = fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1])])
    wide = fits.ImageHDU(DEEP + np.uint32(2**31))
    units = [fits.PrimaryHDU(), fits.ImageHDU(STACK), table, scaled, fits.CompImageHDU(STACK), wide]
    fits.HDUList(units).writeto(tmp_path / "a.fits")
    content = (tmp_path / "a.fits").read_bytes()
    same(image(content), STACK)
    same(np.load("out_3.npy"), STACK)
    assert_same_bits(image(gzip.compress(content), view="edges"), edges(STACK))
    same(np.load("out_2.npy"), edges(np.where(signed == signed[5, 5], np.nan, signed / 4)))
    same(np.load("out_4.npy"), edges(DEEP))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "uint64"])
@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_nodata_is_in_the_type_that_the_user_saved(tmp_path, dtype, kind):
    top = int(np.iinfo(dtype).max)
    options = {"compression_type": "GZIP_1"} if kind is fits.CompImageHDU else {}
    kind(np.array([[top, 1, 0]], dtype), **options).writeto(tmp_path / "a.fits")
    gain = 257 if dtype == "int8" else 1
    same(frames_of(only(tmp_path, nodata=top)), np.array([[np.nan, gain, 0]]))


def test_tiles_of_floats_are_as_astropy_reads_them(tmp_path):
    floats = STACK.astype("f4")
    floats[1, 2, 3] = np.nan
    fits.CompImageHDU(floats).writeto(tmp_path / "a.fz")
    same(frames_of(only(tmp_path)), fits.getdata(tmp_path / "a.fz"))


def test_a_damaged_gzip_is_refused_even_in_a_folder(tmp_path):
    fits.HDUList([fits.PrimaryHDU(STACK), fits.ImageHDU(STACK)]).writeto(tmp_path / ".whole")
    plain = (tmp_path / ".whole").read_bytes()
    packed, path = gzip.compress(plain), tmp_path / "a.fits.gz"
    cuts = [packed[:length] for length in (0, 5, 30, 999, len(packed) // 2, -9, -1)]
    flips = [packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :] for at in (11, 5000, -6)]
    for content in (*cuts, *flips, gzip.compress(plain[:-3000])):
        path.write_bytes(content)
        sources, [error] = discover([tmp_path])
        assert (sources, error.path) == ([], path)
    path.write_bytes(gzip.compress(plain[:4000]) + gzip.compress(plain[4000:]) + bytes(99))
    same(np.array([frames_of(source) for source in discover([path])[0]]), np.stack([STACK] * 2))


def test_an_extension_with_a_damaged_opening_is_not_lost(tmp_path):
    fits.HDUList([fits.PrimaryHDU(DEEP), fits.ImageHDU(DEEP)]).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"XTENSION", b"XTENSIOM"))
    assert_refused_or(np.concatenate([DEEP, DEEP]), path)


@pytest.mark.parametrize(("order", "bottom_up"), [("TOP-DOWN", False), ("BOTTOM-UP", True)])
def test_the_order_of_rows_is_as_the_header_says(tmp_path, order, bottom_up):
    fits.writeto(tmp_path / "a.fits", DEEP, fits.Header({"ROWORDER": order}))
    assert only(tmp_path).bottom_up == bottom_up


def test_a_gzips_checksum_is_read_even_after_a_long_ending(tmp_path):
    fits.writeto(tmp_path / ".whole", DEEP)
    packed = gzip.compress((tmp_path / ".whole").read_bytes() + bytes(99999))
    (tmp_path / "a.fits.gz").write_bytes(packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:])
    assert "damaged" in str(discover([tmp_path])[1][0])


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("part_bytes", [3000, 1 << 24])
def test_a_failed_datasum_is_told_once_and_is_no_error(command, monkeypatch, kind, part_bytes):
    monkeypatch.setattr("sobelgl.files.formats.fits.SUMMED_BYTES", part_bytes)
    fits.HDUList([fits.PrimaryHDU(), kind(STACK)]).writeto("a.fits", checksum=True)
    assert command("a.fits", "-o", "good.fits") == (0, "", "")
    content = Path("a.fits").read_bytes()
    Path("a.fits").write_bytes(content[:-1] + b"\1")  # in the padding, which the sum covers
    status, _, stderr = command("a.fits", "--smooth", "auto", "-o", "bad.fits")
    assert (status, stderr.count("DATASUM")) == (0, 1)


@pytest.mark.parametrize(
    "card",
    [
        b"OBJECT  = 'a\tb'",
        b"OBJECT  = 'caf\xe9' / \x00\x7f",
        b"OBJECT  = M 31",
        b"OBJECT  = 'no end",
        b"exptime = 1.5d3",
        b"A B*C   = 3",
        b"COMMENT \tx\n",
        b"HISTORY = \x01",
        b"EXPTIME = NaN",
        b"CRPIX3  = 'one'",
        b"CTYPE3  = (",
        b"EXTNAME = 7",
        b"DATASUM = x y",
        b"BUNIT   =",
        b"CONTINUE  7",
        b"no keyword at all, as some cameras write",
    ],
)
def test_a_malformed_card_that_the_filter_does_not_need(command, card):
    fits.writeto("a.fits", STACK, fits.Header({"CTYPE1": "X", "BEFORE": "y", "SPARE": 0}))
    content = Path("a.fits").read_bytes()
    at = content.index(b"SPARE")
    Path("a.fits").write_bytes(content[:at] + card.ljust(80) + content[at + 80 :])
    for given, wanted in (("--select frame=2-3", STACK[1:3]), ("a.fits", np.stack([STACK] * 2))):
        assert command("a.fits", *given.split(), "-o", "out.fits", "--overwrite") == (0, "", "")
        same(fits.getdata("out.fits"), edges(wanted))
        assert fits.getval("out.fits", "CTYPE1") == "X"
