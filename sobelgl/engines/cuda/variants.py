"""Chooses a kernel's compile-time variant, and the shape of its blocks."""

from typing import NamedTuple

from sobelgl.core.measures import MEASURES
from sobelgl.core.samples import real_type
from sobelgl.core.settings import Settings
from sobelgl.engines.cuda.arguments import Arguments, Copy, layout
from sobelgl.engines.cuda.compile import C_TYPES, Macros
from sobelgl.engines.cuda.memory import ITEM_SIZE
from sobelgl.engines.cuda.textures import FORMATS

# Threads, span and rows, for the kernels in which they are fixed. Each says what it does with them.
BLOCKS = {
    "shared": (128, 128, 8),
    "outlines": (128, 120, 32),
    "volume": (128, 8, 4),
    "strided": (128, 1, 8),
}


class Variant(NamedTuple):
    """A kernel and its macros. A block of `threads` takes `span` by `rows` pixels."""

    kernel: str
    macros: Macros
    threads: int
    span: int
    rows: int


class Form(NamedTuple):
    """What a kernel may assume of a launch's region and memory. Its header explains each."""

    pooled: bool = False
    aligned: bool = False
    drift: int = 0
    transposed: bool = False
    nodata: bool = False
    strided: bool = False


def kernel_for(settings: Settings, source: str) -> str:
    """Return the kernel's name. The sample's do not smooth, and textures hold only some types."""
    if settings.radius:
        return "smooth_z" if settings.stage == "z_smoothed" else "smooth"
    if settings.is_volume:
        return "volume"
    if settings.is_outline:
        return "outlines"
    if settings.stage == "given" or (settings.is_image and settings.kernel != "tuned"):
        return "image"
    return "tuned" if settings.kernel == "texture" and source not in FORMATS else settings.kernel


def filter_variant(settings: Settings, source: str, form: Form) -> Variant:
    """Return the variant that filters samples of this type with these settings."""
    kernel, pooled = "strided" if form.strided else kernel_for(settings, source), form.pooled
    form = form if kernel == "tuned" else Form(pooled, nodata=form.nodata)
    if settings.value == "l2":  # eight unrolled rows of it overflow the instruction cache
        form = form._replace(drift=0)
    if kernel == "tuned":
        threads, rows = _tuned_block(settings.value, form)
        span = 30 * vector_length(source, settings.dtype, pooled)
    elif kernel == "smooth":
        # As deep as 48 KB of shared memory allow. Floats need a second plane, for their holes.
        planes = (1 + ("float" in source or form.nodata)) * ITEM_SIZE[real_type(source)] // 4
        threads, rows = 256, 32 // planes
        span = threads - 8 * -(-settings.radius // 4) - 2
    elif kernel == "smooth_z":  # a long column, as in gaussian.cuh, takes half as many slices
        rows, longest = (16, 24) if real_type(source) == "float64" else (32, 32)
        threads, span, rows = 128, 1, rows // 2 if settings.radius > longest else rows
    elif kernel in BLOCKS:
        threads, span, rows = BLOCKS[kernel]
    else:
        # The sample's launch: 384 threads walk along a whole row.
        threads, span, rows = (256, 256, 1) if pooled else (384, 384 * 128, 1)
    thresholded = settings.threshold and not settings.is_image
    macros: dict[str, str | int] = {
        "SOURCE": C_TYPES[source],
        "RESULT": C_TYPES[settings.dtype],
        "VALUE": settings.unscaled().value.upper(),
        "WEAK": "MASK" if settings.is_mask else "ZERO" if thresholded else "KEEP",
        "SIGNED": int(MEASURES[settings.measure].signed and not settings.is_image),
        "NODATA": int(form.nodata),
        "RADIUS": settings.radius,
        "POOLED": int(pooled),
        "ALIGNED": int(form.aligned),
        "DRIFT": form.drift,
        "TRANSPOSED": int(form.transposed),
        "THREADS": threads,
        "SPAN": span,
        "ROWS": rows,
        "LAYOUT": layout(Arguments),
    }
    return Variant(kernel, tuple(macros.items()), threads, span, rows)


def _tuned_block(value: str, form: Form) -> tuple[int, int]:
    """Return the threads and rows that were fastest on an H100 and an H200."""
    if form.pooled:
        return 32, 4
    if form.transposed:
        return 256, 32
    if form.drift:  # the misalignment repeats after eight rows
        return 64, 16
    return (128, 16) if form.aligned or value == "l2" else (64, 12)


def vector_length(source: str, result: str, pooled: bool) -> int:
    """Return the samples in the tuned kernel's vectors: 16 bytes of floats or 16-bit samples."""
    return 8 if max(ITEM_SIZE[source], 2 if pooled else ITEM_SIZE[result]) <= 2 else 4


def copy_variant(
    source: str, result: str, colour: bool, kernel: str = "convert", axes: int = 2
) -> Variant:
    """Return the variant of convert.cu, or of range.cu, for these types."""
    types = ("FROM", C_TYPES[source]), ("TO", C_TYPES[result])
    macros = *types, ("AXES", axes), ("COLOUR", int(colour)), ("LAYOUT", layout(Copy))
    return Variant(kernel, macros, 256, 128, 8)
