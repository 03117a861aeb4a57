"""The kernels' arguments. Compiling a kernel asserts that its own struct agrees with these."""

from ctypes import Structure, c_char, c_double, c_float, c_int, c_int64, c_uint, c_uint64

from sobelgl.core.settings import MAX_RADIUS


class Arguments(Structure):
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


class Copy(Structure):
    """The struct in copy.cuh."""

    _fields_ = (
        *((name, c_uint64) for name in ("source", "result")),
        *((name, c_int64 * 64) for name in ("source_strides", "result_strides", "lengths")),
        *((name, c_int64) for name in ("rows", "channel_stride", "plane_stride")),
        ("nodata", c_char * 8 * 2),  # doubles, or 64-bit integers
        ("level", c_uint64),
        *((name, c_uint) for name in ("tiles_across", "lane_bits")),
    )


def layout(struct: type[Arguments | Copy]) -> str:
    """Return a C++ condition that each field is at the offset that it has here."""
    names = (name for name, *_ in struct._fields_)
    return "&&".join(f"FIELD({struct.__name__},{n},{getattr(struct, n).offset})" for n in names)
