"""What a kernel is given: its variant's macros at compile time, and its argument at each launch."""

from ctypes import Structure, c_char, c_double, c_float, c_int, c_int64, c_uint, c_uint64
from functools import cache
from typing import NamedTuple

from sobelgl.core.samples import real_type
from sobelgl.engines.cuda.compile import Macros
from sobelgl.engines.cuda.memory import ITEM_SIZE
from sobelgl.engines.cuda.textures import FORMATS
from sobelgl.filter.passes import MAX_RADIUS, SPIKE, Pass

# Threads, span and rows, for the kernels in which they are fixed. Each says what it does with them.
BLOCKS = {
    "shared": (128, 128, 8),
    "outlines": (128, 120, 32),
    "volume": (128, 8, 4),
    "strided": (128, 1, 8),
}


class FilterArguments(Structure):
    """The struct in pixel.cuh."""

    _fields_ = (
        *((name, c_uint64) for name in ("source", "result", "texture", "links")),
        *((name, c_int64) for name in ("source_stride", "result_stride")),
        *((name, c_int64) for name in ("source_channel", "result_channel", "column_stride")),
        *((name, c_uint) for name in ("source_pitch", "result_pitch")),
        *((name, c_int) for name in ("width", "height", "left", "top", "right", "bottom", "step")),
        *((name, c_int) for name in ("depth", "front", "slices")),
        *((name, c_float) for name in ("strength", "threshold", "low", "z_scale", "y_scale")),
        ("black", c_double),
        ("nodata", c_double * 2),
        ("weights", c_char * 16 * (MAX_RADIUS + 1)),  # floats or doubles
    )


class CopyArguments(Structure):
    """The struct in copy.cuh."""

    _fields_ = (
        *((name, c_uint64) for name in ("source", "result")),
        *((name, c_int64 * 64) for name in ("source_strides", "result_strides", "lengths")),
        *((name, c_int64) for name in ("rows", "channel_stride", "plane_stride")),
        ("nodata", c_char * 8 * 2),  # doubles, or 64-bit integers
        ("level", c_uint64),
        *((name, c_uint) for name in ("tiles_across", "lane_bits")),
    )


@cache
def _offsets(struct: type[Structure], name: str) -> str:
    """Return a C++ condition, which a kernel asserts, that its struct agrees with this one."""
    return "&&".join(f"FIELD({name},{n},{getattr(struct, n).offset})" for n, *_ in struct._fields_)


class Variant(NamedTuple):
    """A kernel and its macros. A block of `threads` takes `span` by `rows` pixels."""

    kernel: str
    macros: Macros
    threads: int
    span: int
    rows: int


class Form(NamedTuple):
    """What a kernel may assume of a launch's region and memory. Each field is a macro."""

    pooled: bool = False
    aligned: bool = False
    drift: int = 0
    transposed: bool = False
    strided: bool = False


def kernel_for(pass_: Pass, source: str) -> str:
    """Return the kernel's name. The sample's do not smooth, and textures hold only some types."""
    if pass_.operation == "copy" or (pass_.operation == "image" and pass_.kernel != "tuned"):
        return "image"
    if pass_.operation not in ("edges", "image"):
        return pass_.operation
    if pass_.radius:
        return "smooth"
    return "tuned" if pass_.kernel == "texture" and source not in FORMATS else pass_.kernel


def filter_variant(pass_: Pass, source: str, form: Form) -> Variant:
    """Return the variant that runs a pass on samples of this type."""
    kernel, pooled = "strided" if form.strided else kernel_for(pass_, source), form.pooled
    form = form if kernel == "tuned" else Form(pooled)
    long_column = pass_.radius > (24 if real_type(source) == "float64" else 32)
    long_column &= kernel == "smooth_z" or source == "float64"  # see gaussian.cuh
    if pass_.measure == "l2":  # eight unrolled rows of it overflow the instruction cache
        form = form._replace(drift=0)
    if kernel == "tuned":
        threads, rows = _tuned_block(pass_.measure, form)
        span = 30 * vector_length(source, pass_.dtype, pooled)
    elif kernel == "smooth":
        # As deep as 48 KB of shared memory allow. Floats need a second plane, for their holes.
        has_holes = "float" in source or pass_.nodata is not None
        planes = (1 + has_holes) * ITEM_SIZE[real_type(source)] // 4
        threads, rows = 256, 32 // planes
        span = threads - 8 * -(-pass_.radius // 4) - 2
    elif kernel == "smooth_z":
        rows = 16 if real_type(source) == "float64" else 32
        threads, span, rows = 128, 1, rows // 2 if long_column else rows
    elif kernel in BLOCKS:
        threads, span, rows = BLOCKS[kernel]
    else:
        # The sample's launch: 384 threads walk along a whole row.
        threads, span, rows = (256, 256, 1) if pooled else (384, 384 * 128, 1)
    zeroes = pass_.threshold and kernel != "despike"
    macros: dict[str, str | int] = {
        "SOURCE": f"np_{source}",
        "RESULT": f"np_{pass_.dtype}",
        "VALUE": (pass_.measure or pass_.operation).upper(),
        "WEAK": "MASK" if pass_.mask else "ZERO" if zeroes else "KEEP",
        "SPIKE": SPIKE,
        "SIGNED": int(pass_.signed),
        "NODATA": int(pass_.nodata is not None),
        "RADIUS": pass_.radius,
        "LONG_COLUMN": int(long_column),
        **{name.upper(): int(value) for name, value in form._asdict().items()},
        "THREADS": threads,
        "SPAN": span,
        "ROWS": rows,
        "LAYOUT": _offsets(FilterArguments, "Arguments"),
    }
    return Variant(kernel, tuple(macros.items()), threads, span, rows)


def _tuned_block(measure: str, form: Form) -> tuple[int, int]:
    """Return the threads and rows that were fastest on an H100 and an H200."""
    if form.pooled:
        return 32, 4
    if form.transposed:
        return 256, 32
    if form.drift:  # the misalignment repeats after eight rows
        return 64, 16
    return (128, 16) if form.aligned or measure == "l2" else (64, 12)


def vector_length(source: str, result: str, pooled: bool) -> int:
    """Return the samples in the tuned kernel's vectors: 16 bytes of floats or 16-bit samples."""
    return 8 if max(ITEM_SIZE[source], 2 if pooled else ITEM_SIZE[result]) <= 2 else 4


def copy_variant(
    source: str, result: str, colour: bool, kernel: str = "convert", axes: int = 2
) -> Variant:
    """Return the variant of convert.cu, or of range.cu, for these types."""
    types = ("FROM", f"np_{source}"), ("TO", f"np_{result}")
    offsets = _offsets(CopyArguments, "Copy")
    macros = *types, ("AXES", axes), ("COLOUR", int(colour)), ("LAYOUT", offsets)
    return Variant(kernel, macros, 256, 128, 8)
