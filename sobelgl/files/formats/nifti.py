"""NIfTI-1 and NIfTI-2, gzipped or not. nibabel does the header, and the samples are streamed."""

import re
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.formats.streams import Inflated, stream_opener
from sobelgl.files.geometry import NO_FORM, Affines, Clock, Form, Geometry, Placement, magnitude
from sobelgl.files.normalise import Stored
from sobelgl.files.source import NotAnImage, Source, own_record, require_size

TYPES = nibabel.nifti1.data_type_codes.value_set("code")
AXES = "QQCTZ"  # the leading ones, from the seventh to the third
# The codes in `xyzt_units`, and the bits that each kind takes.
UNITS, SPACE_BITS = {1: "m", 2: "mm", 3: "um"}, 7
SECONDS, TIME_BITS = {8: 1.0, 16: 1e-3, 24: 1e-6}, 56
# In `descrip`, our results say what the header has no field for.
TOP_DOWN, ASSUMED, REORDERED = "sobelgl:top-down", "sobelgl:assumed-spacing", "sobelgl:order-"


def sources(path: Path) -> list[Source]:
    """Return the file's image, with x last. Raises InputError if it is damaged."""
    open_stream = stream_opener(path)
    stream = open_stream()
    kind: Any = nibabel.Nifti2Header if stream.read(4, 3) == b"n+2" else nibabel.Nifti1Header
    # nibabel's checks would refuse a file for fields that the filter does not need.
    header, record = kind(stream.read(0, kind.sizeof_hdr), check=False), ""
    if header["magic"] != kind.single_magic or int(header["datatype"]) not in TYPES:
        raise InputError("its header is damaged: it is not NIfTI's, or has an unknown type")
    shape, dtype = tuple(map(int, header.get_data_shape()[::-1])), header.get_data_dtype()
    if len(shape) < 2:
        raise NotAnImage(f"an image needs two axes, but this has shape {shape}")
    require_size(shape)
    start = max(header.get_data_offset(), header.single_vox_offset)
    stream.require(start + prod(shape) * dtype.itemsize)
    if isinstance(stream, Inflated):
        stream.verify()
    with suppress(nibabel.spatialimages.HeaderDataError, ValueError):
        extensions = kind.from_fileobj(stream.open(0, start), check=False).extensions
        record = next(filter(None, (own_record(each.content) for each in extensions)), "")

    header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
    slope, intercept = (None, None) if dtype.names else header.get_slope_inter()
    # Our results keep their type, so that they can be compared as they were stored.
    slope = None if slope == 1 and (record or not intercept) else slope

    def read(index: int) -> Stored:
        offset = start + index * prod(shape[-2:]) * dtype.itemsize
        samples = open_stream().array(offset, shape[-2:], dtype)
        if dtype.names:  # RGB or RGBA
            return Stored(samples.view(np.uint8).reshape(*samples.shape, -1))
        return Stored(samples, slope=slope, offset=intercept or 0.0)

    remarks, affines = header["descrip"].item().decode("latin-1"), _affines(header)
    located, steps = affines.steps is not None, affines.steps
    if steps is None:
        steps = np.diag([magnitude(side) for side in header["pixdim"][1:4]])
    x, y, z = np.linalg.norm(steps, axis=0).tolist()
    geometry = Geometry()
    if x and y and (affines.unit or located or {x, y, z} - {0, 1}):
        geometry = Geometry((1 / x, 1 / y), affines.unit)
        assumed = (ASSUMED in remarks and z == x) or (record and shape[-3:-2] == (1,))
        if z and len(shape) > 2 and not (assumed or affines.is_sheared):
            geometry = geometry._replace(spacing=z)
    # Rows that run towards the front or the head are drawn from the bottom up.
    upward = steps[np.abs(steps[:, 1]).argmax(), 1] > 0 if located else TOP_DOWN not in remarks
    source = Source(
        (path,),
        shape,
        np.dtype("uint8" if dtype.names else "float64" if slope else dtype),
        lambda: read,
        AXES[7 - len(shape) :],
        bottom_up=bool(upward),
        geometry=_timed(geometry, header, len(shape) > 3),
        placement=Placement("nii", affines, tuple(map(range, shape[:-2]))) if located else None,
        irregular_step=z * affines.is_sheared,
        record=record,
        input_order=_input_order(remarks, shape[:-2]),
    )
    return [source]


def _affines(header: Any) -> Affines:
    """Return the header's two affines. One that is malformed counts as absent."""
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = [magnitude(side) or 1 for side in header["pixdim"][1:4]]
    parts = [f"quatern_{part}" for part in "bcd"]
    # Rounding often leaves the quaternion a little longer than 1.
    length = max(1.0, float(np.linalg.norm([float(header[part]) for part in parts])))
    for part in parts:
        header[part] = header[part] / length

    def form(name: str) -> Form:
        with suppress(ValueError), np.errstate(all="ignore"):
            matrix, code = getattr(header, f"get_{name}")(coded=True)
            if code in range(1, 6) and np.isfinite(matrix).all() and matrix[:3, :2].any(0).all():
                return tuple(matrix.flat), code
        return NO_FORM

    return Affines(form("sform"), form("qform"), UNITS.get(header["xyzt_units"] & SPACE_BITS, ""))


def _timed(geometry: Geometry, header: Any, has_time: bool) -> Geometry:
    """Add the fourth axis's scale, unless the header has only the defaults."""
    start, unit = np.nan_to_num(header["toffset"], posinf=0, neginf=0), header["xyzt_units"]
    clock = Clock(magnitude(header["pixdim"][4]), float(start), int(unit & TIME_BITS))
    if not has_time or not (clock.start or (clock.step and (clock.unit or clock.step != 1))):
        return geometry
    return geometry._replace(interval=clock.step * SECONDS.get(clock.unit, 0) or None, clock=clock)


def _input_order(remarks: str, lengths: tuple[int, ...]) -> list[int]:
    """Return a result's frame for each of its input's, if its axes had to be reordered."""
    if found := re.search(rf"{REORDERED}(\d+)", remarks):
        with suppress(ValueError):  # another program has changed the shape
            frames = np.arange(prod(lengths)).reshape(lengths).squeeze()
            return frames.transpose(*map(int, found[1])).ravel().tolist()
    return []
