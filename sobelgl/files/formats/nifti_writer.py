"""Writes NIfTI results. Each axis goes to the place that NIfTI has for its name."""

from collections.abc import Iterator
from contextlib import nullcontext
from io import BytesIO
from itertools import count
from math import prod
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import nibabel
import numpy as np
from isal import igzip

from sobelgl.files.formats.nifti import ASSUMED, AXES, REORDERED, TOP_DOWN, UNITS
from sobelgl.files.geometry import Clock, Geometry, depth_of, ratio
from sobelgl.files.write import Target

DEPTH, TIME, CHANNEL = 3, 4, 5  # NIfTI's numbers for its axes
IN_SECONDS = 8


def write(file: BinaryIO, target: Target, bands: Iterator[np.ndarray]) -> None:
    """Write a frame or a stack, with its source's affines, or else its voxel's size."""
    lengths = _lengths(target)
    header, opening = _header(target, lengths), BytesIO()
    longer = {axis: length for axis, length in lengths.items() if length > 1}
    order = np.argsort([-axis for axis in longer])  # the stack's axes, as the file has them
    pieces: Iterator[Any] = (band.data.cast("B") for band in bands)
    if (np.diff(order) < 0).any():
        numbers = np.arange(prod(longer.values())).reshape(*longer.values()).transpose(order)
        pieces = _reordered(pieces, numbers.ravel().tolist(), target)
        remark = f" {REORDERED}{''.join(map(str, np.argsort(order)))}"
        header["descrip"] = (header["descrip"].item().decode() + remark).strip()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", target.record.encode()))
    header.write_to(opening)
    zipped = target.format.name.endswith(".gz")
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as stream:
        stream.write(opening.getvalue().ljust(header.get_data_offset(), b"\0"))
        stream.writelines(pieces)


def assumptions(target: Target) -> Iterator[str]:
    """Yield a sentence for unknown numbers that the header must hold, and one for a shear."""
    geometry, placement = _in_its_units(target.geometry), target.placement
    lengths = _lengths(target)
    spacing = f"{_voxel(geometry)[2]:g} {geometry.unit}".strip()
    assumed = {
        "a pixel size of 1": not (placement or geometry.resolution),
        f"a slice spacing of {spacing}": lengths.get(DEPTH, 1) > 1
        and not (placement or geometry.spacing),
        "a time step of 1": lengths.get(TIME, 1) > 1 and not (geometry.clock or geometry.interval),
    }
    if names := " and ".join(name for name in assumed if assumed[name]):
        yield f"NIfTI needs numbers that are not known, so the result assumes {names}"
    if placement and placement.header.is_sheared and not placement.header.qform[1]:
        yield "the result keeps its shear; ITK's tools need the scan resampled"


def _lengths(target: Target) -> dict[int, int]:
    """Return the NIfTI number and the length of each leading axis, in the order of the frames."""
    axes, lengths = target.axes, target.shape[:-2]
    if target.placement and "I" in axes:  # a range of frames, which fills whole axes
        lengths = tuple(map(len, target.placement.box))
        axes = AXES[-len(lengths) :].rjust(len(lengths), "Q")
    depth = axes.rfind("Z") if "Z" in axes else depth_of(axes, lengths)
    channel = axes.rfind("C" if "C" in axes else "S")
    named = {depth: DEPTH, axes.rfind("T"): TIME, channel: CHANNEL}
    numbers = {axis: named[axis] for axis in range(len(axes)) if axis in named}
    free = (number for number in count(TIME) if number not in numbers.values())
    for axis in reversed(range(len(axes))):
        if axis not in numbers and lengths[axis] > 1:
            numbers[axis] = next(free)
    return {numbers[axis]: lengths[axis] for axis in sorted(numbers)}


def _reordered(pieces: Iterator[Any], numbers: list[int], target: Target) -> Iterator[bytes]:
    """Yield whole frames in another order, through a temporary file beside the result."""
    size = prod(target.shape[-2:]) * np.dtype(target.dtype).itemsize
    with TemporaryFile(dir=target.path.resolve().parent) as frames:
        frames.writelines(pieces)
        for number in numbers:
            frames.seek(number * size)
            yield frames.read(size)


def _in_its_units(geometry: Geometry) -> Geometry:
    if geometry.unit in ("", *UNITS.values()):
        return geometry
    return geometry.in_unit("um" if ratio(geometry.unit, "mm") < 1 else "mm")


def _voxel(geometry: Geometry) -> tuple[float, float, float]:
    x, y = geometry.resolution or (1, 1)
    return 1 / x, 1 / y, geometry.spacing or 1 / x


def _header(target: Target, lengths: dict[int, int]) -> Any:
    placement, geometry = target.placement, _in_its_units(target.geometry)
    last = max(lengths, default=2)
    if placement and placement.box and len(placement.box[0]) == 1:  # as many axes as its source
        last = max(last, len(placement.box) + 2)
    shape = *target.shape[:-3:-1], *(lengths.get(axis, 1) for axis in range(DEPTH, last + 1))
    header: Any = nibabel.Nifti2Header() if max(shape) >= 2**15 else nibabel.Nifti1Header()
    header.set_data_dtype(target.dtype)
    header.set_data_shape(shape)
    if target.intercept:
        header.set_slope_inter(1, target.intercept)
    clock = geometry.clock or Clock(geometry.interval or 1, 0, IN_SECONDS * bool(geometry.interval))
    header["pixdim"][1:5], header["toffset"] = (*_voxel(geometry), clock.step), clock.start
    unit = placement.header.unit if placement else geometry.unit
    header["xyzt_units"] = {name: code for code, name in UNITS.items()}.get(unit, 0) | clock.unit
    if not placement:
        remarks = [TOP_DOWN] * (not target.bottom_up) + [ASSUMED] * (not geometry.spacing)
        header["descrip"] = " ".join(remarks)
        return header
    first = placement.box[-1].start if placement.box else 0
    shift = nibabel.affines.from_matvec(np.eye(3), [0, 0, first])
    for (numbers, code), put in zip(
        placement.header[:2], (header.set_sform, header.set_qform), strict=True
    ):
        if code:
            header["pixdim"][1:4] = nibabel.affines.voxel_sizes(np.reshape(numbers, (4, 4)))
            put(np.reshape(numbers, (4, 4)) @ shift, code)
    return header
