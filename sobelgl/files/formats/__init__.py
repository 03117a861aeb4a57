"""The table of formats. A module is imported, with its library, when its first file is met.

A module that reads has `sources(path)`. If its files are the slices of a series, it has
`examine(path)` and `stacks(examined, strays, failed)` instead. A module that writes has
`write(file, target, bands)`. It may have `encode(target, band)`, for any thread to call first.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class Writer(NamedTuple):
    """What a format's results can hold. The defaults are the safe ones."""

    module: str
    stacks: bool = False  # otherwise each frame gets a numbered file
    parts: bool = False  # one file holds all of a source's images, each written after the last
    grid: bool = False  # it places voxels on an even grid, and its module lists its `assumptions`
    floats: bool = False
    colour: bool = False  # a picture format, whose results look as the window does
    record: bool = False  # whether it has a text field for the record of options
    lossy: bool = False
    compressed: tuple[str, ...] = ()  # the types that may take less room than their samples
    max_side: int = 2**31 - 1


class Format(NamedTuple):
    """How a format is recognised, and which modules read and write it."""

    name: str  # for `--format`, and the suffix of results
    signature: bytes | None  # a pattern for the first bytes; None if only the suffix tells
    suffixes: str
    reader: str
    writer: Writer = Writer("")
    in_series: bool = False
    gzipped: bool = False  # whether its reader also takes a file that gzip has compressed

    def load_reader(self) -> ModuleType:
        """Import and return the module that reads it."""
        return import_module(f"{__name__}.{self.reader}")

    def load_writer(self) -> ModuleType:
        """Import and return the module that writes it."""
        return import_module(f"{__name__}.{self.writer.module}")


_DICOM = rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(UL|CS|UI|OB|.\0\0\0)"
_TIFF = rb"II[*+]\0|MM\0[*+]"
_NETPBM = rb"P[1-6fF]\s+(#|\d+\s+(#|\d+\s))|P7\s+(#|WIDTH|HEIGHT|DEPTH|MAXVAL|TUPLTYPE|332)"
_PICTURES = rb"GIF8[79]a|RIFF....WEBP|\0\0\0\x0cjP|\xff\x4f\xff\x51|....ftypavi"

_INTEGERS = "uint8", "uint16"
_TIFF_WRITER = Writer("tiff.writer", stacks=True, floats=True, record=True, compressed=_INTEGERS)
_PNG_WRITER = Writer("png", colour=True, record=True, compressed=_INTEGERS)
_JPEG_WRITER = _PNG_WRITER._replace(module="jpeg", lossy=True, max_side=65500)
_FITS_WRITER = Writer("fits_writer", stacks=True, parts=True, floats=True, record=True)
_NIFTI_WRITER = Writer("nifti_writer", stacks=True, grid=True, floats=True, record=True)
_GZIPPED_NIFTI_WRITER = _NIFTI_WRITER._replace(compressed=(*_INTEGERS, "float32"))

# The first match wins. DICOM comes first, as its preamble may be a TIFF header.
FORMATS = (
    Format("dcm", _DICOM, ".dcm .dicom .ima", "dicom", in_series=True),
    Format("tif", _TIFF, ".tif .tiff .btf .tf8 .lsm .stk .svs", "tiff", _TIFF_WRITER),
    Format("png", rb"\x89PNG", ".png .apng", "png", _PNG_WRITER),
    Format("jpg", rb"\xff\xd8\xff", ".jpg .jpeg .jpe", "jpeg", _JPEG_WRITER),
    Format("pgm", _NETPBM, ".pgm .pbm .ppm .pnm .pam .pfm", "netpbm", Writer("netpbm")),
    Format("npy", rb"\x93NUMPY", ".npy", "npy", Writer("npy", stacks=True, floats=True)),
    Format("npz", None, ".npz", "npz"),
    Format("fits", rb"SIMPLE  =", ".fits .fit .fts .fz", "fits", _FITS_WRITER, gzipped=True),
    Format("nii", rb".{344}n\+1\0|.{4}n\+2\0", ".nii", "nifti", _NIFTI_WRITER, gzipped=True),
    Format("nii.gz", None, ".nii.gz", "nifti", _GZIPPED_NIFTI_WRITER),
    Format("jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", ".jxl", "whole"),
    Format("spe", None, ".spe", "whole"),
    Format("bsdf", rb"BSDF\x02", ".bsdf", "whole"),
    Format("other", _PICTURES, ".jp2 .j2k .avif .webp .gif .bmp .tga .pcx .sgi .qoi", "pictures"),
)
BY_NAME = {format.name: format for format in FORMATS}
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}
WRITTEN = tuple(format.name for format in FORMATS if format.writer.module)


def suffix_of(path: Path) -> str:
    """Return a name's suffix, which may have two parts, as `.nii.gz` has."""
    both = "".join(path.suffixes[-2:])
    return both if both.lower() in BY_SUFFIX else path.suffix
