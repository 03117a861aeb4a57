"""The rules of PNG, JPEG and the other pictures, on small files made here."""

import re
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from frames import edges, noise
from PIL import Image, ImageOps
from samples import BYTES, COLOUR, DEEP, STACK, assert_refused_or, frames_of, luma, only, same, tiff

from sobelgl.core.errors import InputError
from sobelgl.files.finding import discover
from sobelgl.files.formats import jpeg, pictures, png


@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        lambda a: imagecodecs.jpeg2k_encode(a, reversible=True),
        lambda a: imagecodecs.jpeg2k_encode(a, reversible=True, codecformat="j2k"),
        lambda a: imagecodecs.jpegxl_encode(a, lossless=True),
        lambda a: b"P%d 45 37 65535\n" % (3 + a.ndim) + a.astype(">u2").tobytes(),
    ],
    ids=["png", "jp2", "j2k", "jxl", "pnm"],
)
def test_16_bit_grey_and_colour_keep_their_depth(image, encode):
    same(image(encode(DEEP)), DEEP)
    same(image(encode(COLOUR)), luma(COLOUR))


def test_deep_jpeg_and_avif(image):
    same(image(imagecodecs.jpeg8_encode(DEEP >> 4, lossless=True, bitspersample=12)), DEEP >> 4)
    same(
        image(imagecodecs.avif_encode(DEEP >> 6, level=100, bitspersample=10), "a.avif"), DEEP >> 6
    )


def test_alpha_is_dropped(image, tmp_path):
    pair, quad = np.dstack([DEEP, ~DEEP]), np.dstack([COLOUR, DEEP])
    same(image(imagecodecs.png_encode(pair)), DEEP)
    same(image(imagecodecs.png_encode(quad)), luma(COLOUR))
    same(image(tiff(tmp_path, pair, photometric="minisblack", extrasamples=[2])), DEEP)


@pytest.mark.parametrize("format", ["png", "bmp", "gif", "tiff", "ppm", "tga", "webp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P", "1"])
def test_8_bit_pictures_are_widened(image, tmp_path, format, mode):
    if mode == "P" and format in ("ppm", "tiff"):  # no palette, and a 16-bit one
        mode = "RGB"
    Image.fromarray((COLOUR >> 8).astype(np.uint8)).convert(mode).save(tmp_path / f"a.{format}")
    with Image.open(tmp_path / f"a.{format}") as saved:
        wanted = edges(luma(np.asarray(saved.convert("RGB"))))
    same(image(None, f"a.{format}", "edges"), wanted)


@pytest.mark.parametrize("format", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(image, tmp_path, format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(BYTES).save(tmp_path / f"a.{format}", exif=exif)
    stored = Image.open(tmp_path / "a.jpg") if format == "jpg" else Image.fromarray(BYTES)
    stored.getexif()[0x112] = orientation
    same(image(None, f"a.{format}"), np.asarray(ImageOps.exif_transpose(stored)) * np.uint16(257))


@pytest.mark.parametrize("format", ["jpg", "tif"])
@pytest.mark.parametrize(("orientation", "wanted"), [(3, (5000, 8000)), (6, (8000, 5000))])
def test_pixel_size_turns_with_the_picture(command, format, orientation, wanted):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(BYTES).save(f"a.{format}", exif=exif, dpi=(5000, 8000))
    assert command(f"a.{format}", "-o", "out.tif")[0] == 0
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].resolution == wanted


def test_animations_are_stacks(image, tmp_path):
    same(image(imagecodecs.apng_encode(STACK, photometric="gray")), STACK)
    first, *rest = (Image.fromarray((frame >> 8).astype(np.uint8)) for frame in STACK)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    same(image(None, "a.gif"), (STACK >> 8) * 257)


def saved(first, *rest, format, **options):
    file, more = BytesIO(), [Image.fromarray(frame) for frame in rest]
    options |= {"save_all": True, "append_images": more} if more else {}
    Image.fromarray(first).save(file, format, **options)
    return file.getvalue()


LARGE = noise((150, 160, 4))


@pytest.mark.parametrize("filter", ["none", "sub", "paeth", "all"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_large_pngs_are_read_as_libpng_reads_them(filter, channels, dtype):
    pixels = LARGE[..., :channels].astype(dtype)
    content = imagecodecs.png_encode(pixels, filter=imagecodecs.PNG.FILTER[filter.upper()])
    same(png.decode(content).reshape(pixels.shape), pixels)
    for damaged in (content[:-99], content[:999] + bytes(9) + content[1008:]):
        with pytest.raises(imagecodecs.PngError):
            png.decode(damaged)


def test_a_large_png_with_a_palette(image, tmp_path):
    picture = Image.fromarray(LARGE[..., :3].astype("u1")).convert("P")
    picture.save(tmp_path / "a.png")
    same(image(None, "a.png"), luma(np.asarray(picture.convert("RGB"))))


def test_an_animated_png_with_a_still_for_old_programs(image):
    frames = STACK.astype("u1")
    same(image(saved(*frames, format="png", default_image=True)), frames * np.uint16(257))


JPEGS = {
    "8": imagecodecs.jpeg8_encode(BYTES),
    "colour": imagecodecs.jpeg8_encode(COLOUR.astype("u1")),
    "restarts": saved(BYTES, format="jpeg", restart_marker_blocks=2),
    "12": imagecodecs.jpeg8_encode(DEEP >> 4, bitspersample=12),
    "16": imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=16),
}
OTHERS = {
    "progressive": saved(BYTES, format="jpeg", progressive=True),
    "jp2": imagecodecs.jpeg2k_encode(DEEP),
    "tiles.j2k": saved(BYTES, format="jpeg2000", tile_size=(16, 16), no_jp2=True),
    "jxl": imagecodecs.jpegxl_encode(DEEP),
    "avif": imagecodecs.avif_encode(BYTES),
    **{name: saved(BYTES, format=name) for name in ("bmp", "tga", "pcx", "webp")},
    **{
        f"moving.{name}": saved(*STACK.astype("u1"), format=name) for name in ("gif", "webp", "png")
    },
}


@pytest.mark.parametrize("name", JPEGS | OTHERS)
def test_a_cut_picture_is_refused_or_whole(tmp_path, name):
    content, path = (JPEGS | OTHERS)[name], tmp_path / f"a.{name}"
    path.write_bytes(content)
    whole = frames_of(only(path))
    between_frames = [
        found.start() for found in re.finditer(rb"!\xf9\x04|\xff\x90\0|ANMF", content)
    ]
    ending = 800 if name == "pcx" else 0  # its palette, without which it is a sound grey picture
    for length in (*range(9, len(content) - ending, len(content) // 40), *between_frames):
        path.write_bytes(content[:length])
        assert_refused_or(whole, path)


@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_that_was_cut_and_then_closed_is_refused(name):
    with pytest.raises(InputError, match="cut short"):
        jpeg.decode(JPEGS[name][: len(JPEGS[name]) * 2 // 3] + b"\xff\xd9")


def test_a_sound_jpeg_may_be_grey_and_have_more_after_it(image):
    grey = np.full((16, 16), 128, np.uint8)
    same(image(imagecodecs.jpeg8_encode(grey) + b"a film"), grey * np.uint16(257))


def test_a_previews_end_is_not_the_pictures(tmp_path):
    content = saved(BYTES, format="jpeg", comment=JPEGS["8"])
    (tmp_path / "a.jpg").write_bytes(content[:-200])
    assert "cut short" in str(discover([tmp_path])[1][0])


def test_jpeg_xl_with_alpha_is_one_frame(image):
    same(image(imagecodecs.jpegxl_encode(np.dstack([DEEP, ~DEEP]), lossless=True)), DEEP)


@pytest.mark.parametrize("format", ["png", "jpeg", "bmp"])
@pytest.mark.parametrize(
    ("dpi", "known"), [(72, False), (96, False), (254, False), (300, False), (50800, True)]
)
def test_a_screens_dots_per_inch_are_not_a_pixel_size(tmp_path, format, dpi, known):
    (tmp_path / "a.bmp").write_bytes(saved(BYTES, format=format, dpi=(dpi, dpi)))
    wanted = pytest.approx((dpi, dpi), rel=1e-5) if known else None
    assert only(tmp_path).geometry.resolution == wanted


@pytest.mark.parametrize("format", ["gif", "webp"])
def test_an_animation_is_not_restarted_by_threads_out_of_order(tmp_path, monkeypatch, format):
    frames, sought = noise((40, 8, 8), "uint8"), []
    (tmp_path / "a").write_bytes(saved(*frames, format=format, lossless=True))
    monkeypatch.setattr("sobelgl.files.stream.WORKERS", 4)
    decode = pictures._Animation._decode
    monkeypatch.setattr(
        pictures._Animation, "_decode", lambda self, n: sought.append(n) or decode(self, n)
    )
    read = only(tmp_path).reader()
    for index in (*(n ^ 3 for n in range(40)), 1):
        same(read(index).samples, frames[index] * np.uint16(257))
    assert sought == [*range(40), 0, 1]


def test_spe_whole_and_cut(image, tmp_path):
    header = bytearray(4100)
    for offset, number in {42: 45, 656: 37, 108: 3, 1446: len(STACK)}.items():  # 3 is uint16
        header[offset] = number
    same(image(header + STACK.tobytes(), "a.spe"), STACK)
    (tmp_path / "a.spe").write_bytes(header + STACK[:3].tobytes())
    assert discover([tmp_path / "a.spe"])[1]


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp", "a.tif"])
def test_nodata_with_a_palette_is_an_index(tmp_path, name):
    picture = Image.fromarray(BYTES % 3)
    picture.putpalette([2, 2, 2, 0, 0, 0, 0, 0, 0])
    picture.save(tmp_path / name, optimize=False)
    same(np.isnan(frames_of(only(tmp_path / name, nodata=2))), BYTES % 3 == 2)


@pytest.mark.parametrize("form", ["jp2", "j2k"])
def test_jpeg_2000_that_ends_in_zeros_is_refused(command, tmp_path, form):
    whole = imagecodecs.jpeg2k_encode(DEEP, codecformat=form)
    (tmp_path / "a.jp2").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert command("a.jp2", "-o", "out.npy") == (2, "", "sobelgl: a.jp2: the file is cut short\n")


@pytest.mark.parametrize("kind", ["animated", "palette", "placed"])
def test_a_png_with_any_damaged_byte_is_refused_or_whole(tmp_path, kind):
    frames, path = [BYTES // n for n in (16, 32, 64)], tmp_path / "a.png"
    content = saved(*frames[: 3 if kind == "animated" else 1], format="png")
    if kind == "palette":
        Image.fromarray(frames[0]).convert("P").save(path)
        content = path.read_bytes()
    if kind == "placed":
        (tmp_path / "a.pgw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    path.write_bytes(content)
    whole = frames_of(only(path))
    for place in range(len(content) - 16, 40, -7):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        assert_refused_or(whole, path)


def test_a_gif_that_starts_out_grey_may_go_on_in_colour(image):
    grey, colour = (
        np.resize(np.arange(256, dtype="u1"), (16, 16)),
        np.full((16, 16, 3), (200, 9, 70), "u1"),
    )
    content = saved(grey, colour, grey.T.copy(), format="gif", optimize=False)
    assert Image.open(BytesIO(content)).mode == "L"
    same(
        image(content), np.stack([257 * grey.astype("u2"), luma(colour), 257 * grey.T.astype("u2")])
    )


def test_postscript_is_refused_without_running_ghostscript(command, tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *_: pytest.fail("it ran"))
    (tmp_path / "a.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EOF\n")
    status, _, stderr = command("a.png", "-o", "out.npy")
    assert (status, "not an image" in stderr) == (2, True)
