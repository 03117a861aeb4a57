"""NIfTI-1 and NIfTI-2, gzipped or not. nibabel does the header, and the samples are streamed."""

from collections.abc import Iterator
from contextlib import nullcontext
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np
from isal import igzip

from sobelgl.files.formats.streams import Inflated, stream_opener
from sobelgl.files.geometry import Affines, Geometry, Placement, magnitude, seconds
from sobelgl.files.normalise import Stored
from sobelgl.files.source import NotAnImage, Source, own_record, stateless
from sobelgl.files.write import Target

UNITS = {"meter": "m", "mm": "mm", "micron": "um"}
TIME_UNITS = {"sec": "s", "msec": "ms", "usec": "us"}


def sources(path: Path) -> list[Source]:
    """Return the file's image, with x last. Raises InputError if it is damaged."""
    open_stream = stream_opener(path)
    stream = open_stream()
    kind: Any = nibabel.Nifti2Header if stream.read(4, 3) == b"n+2" else nibabel.Nifti1Header
    header = kind.from_fileobj(stream.open())
    shape, dtype = tuple(map(int, header.get_data_shape()[::-1])), header.get_data_dtype()
    if len(shape) < 2:
        raise NotAnImage(f"an image needs two axes, but this has shape {shape}")
    start = max(header.get_data_offset(), header.single_vox_offset)
    stream.require(start + prod(shape) * dtype.itemsize)
    if isinstance(stream, Inflated):
        stream.verify()
    slope, intercept = (None, None) if dtype.names else header.get_slope_inter()
    slope = None if slope is None or (slope, intercept) == (1, 0) else slope

    def read(index: int) -> Stored:
        offset = start + index * prod(shape[-2:]) * dtype.itemsize
        samples = open_stream().array(offset, shape[-2:], dtype)
        if dtype.names:  # RGB or RGBA
            return Stored(samples.view(np.uint8).reshape(*samples.shape, -1))
        return Stored(samples, slope=slope, offset=intercept or 0.0)

    forms = header.get_sform(coded=True), header.get_qform(coded=True)
    located, steps = any(code for _, code in forms), header.get_best_affine()[:3, :3]
    x, y, z = sides = [magnitude(side) for side in np.linalg.norm(steps, axis=0)]
    unit, time_unit = header.get_xyzt_units()
    interval = seconds(header["pixdim"][4], TIME_UNITS.get(time_unit)) if len(shape) > 3 else 0
    sheared = np.abs(np.triu(steps.T @ steps, 1)) > 0.002 * np.outer(sides, sides)
    spacing = z if z and len(shape) > 2 and not sheared.any() else None
    sform, qform = ((tuple(matrix.flat) if code else (), int(code)) for matrix, code in forms)
    affines = Affines(sform, qform, UNITS.get(unit, "mm"))
    source = Source(
        (path,),
        shape,
        np.dtype("uint8" if dtype.names else "float64" if slope else dtype),
        stateless(read),
        "QQCTZ"[7 - len(shape) :],
        # Rows that run towards the front or the head are drawn from the bottom up.
        bottom_up=not located or steps[np.abs(steps[:, 1]).argmax(), 1] > 0,
        geometry=Geometry(
            (1 / x, 1 / y) if x and y else None, affines.unit, spacing, interval or None
        ),
        placement=Placement("nii", "scanner coordinates", affines, tuple(map(range, shape[:-2])))
        if located
        else None,
        irregular=bool(sheared.any()),
        record=next(filter(None, (own_record(each.content) for each in header.extensions)), ""),
    )
    return [source]


def encode(target: Target, band: np.ndarray) -> np.ndarray:
    """Make a band contiguous."""
    return np.ascontiguousarray(band)


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write a frame or a stack, with its source's affines, or else its voxel's size."""
    header, opening = _header(target), BytesIO()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", target.record.encode()))
    header.write_to(opening)
    zipped = target.format.name.endswith(".gz")
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as stream:
        stream.write(opening.getvalue().ljust(header.get_data_offset(), b"\0"))
        for band in bands:
            stream.write(band.data.cast("B"))


def _header(target: Target) -> Any:
    placement, geometry, shape = target.placement, target.geometry, target.shape
    if placement:
        shape = *map(len, placement.box), *shape[-2:]
    elif target.axes[-1:] not in ("", "Z", "Q"):  # the third axis is always z
        shape = *shape[:-2], 1, *shape[-2:]
    header: Any = nibabel.Nifti2Header() if max(shape) >= 2**15 else nibabel.Nifti1Header()
    header.set_data_dtype(target.dtype)
    header.set_data_shape(shape[::-1])
    unit = placement.header.unit if placement else "um" if geometry.unit in ("um", "nm") else "mm"
    sized = geometry.in_unit(unit)
    x, y = sized.resolution or (1, 1)
    header["pixdim"][1:5] = 1 / x, 1 / y, sized.spacing or 1 / x, geometry.interval or 1
    names = {short: name for name, short in UNITS.items()}
    header.set_xyzt_units(
        names[unit] if placement or sized.resolution else None, geometry.interval and "sec"
    )
    if placement:
        shift = nibabel.affines.from_matvec(
            np.eye(3), [0, 0, placement.box[-1].start if placement.box else 0]
        )
        for (affine, code), put in zip(
            placement.header[:2], (header.set_sform, header.set_qform), strict=True
        ):
            if code:
                header["pixdim"][1:4] = nibabel.affines.voxel_sizes(np.reshape(affine, (4, 4)))
                put(np.reshape(affine, (4, 4)) @ shift, code)
    return header
