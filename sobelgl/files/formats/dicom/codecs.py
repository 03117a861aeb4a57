"""A pydicom decoding plugin that decodes the JPEG family with imagecodecs."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

from sobelgl.files.formats import jpeg

NAME = "imagecodecs"
SYNTAXES = [
    syntax
    for syntax in (
        *uid.JPEGTransferSyntaxes,
        *uid.JPEGLSTransferSyntaxes,
        *uid.JPEG2000TransferSyntaxes,
    )
    if syntax not in (uid.JPEG2000MCLossless, uid.JPEG2000MC)
]
DECODER_DEPENDENCIES = dict.fromkeys(SYNTAXES, (NAME,))


def is_available(syntax: str) -> bool:
    """Return whether this plugin decodes a transfer syntax."""
    return syntax in SYNTAXES


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    """Decode one frame, and tell pydicom how its samples are laid out."""
    syntax, colour = runner.transfer_syntax, runner.photometric_interpretation
    if syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(encoded)
        if colour in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(encoded)
    else:
        # The same space in and out: pydicom converts colour itself, by what the dataset says.
        space = None if runner.samples_per_pixel == 1 else "RGB" if colour == "RGB" else "YCbCr"
        pixels = jpeg.decode(encoded, space)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", int(pixels.shape[-1] != runner.samples_per_pixel))
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(NAME, (__name__, "decode_frame"))
