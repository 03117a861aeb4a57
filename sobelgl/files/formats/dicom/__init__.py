"""Reads DICOM, and joins the slices of a series into stacks."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom.pixels import apply_color_lut, apply_modality_lut

from sobelgl.files.formats.dicom import pixels, series, tags
from sobelgl.files.formats.dicom.series import Place
from sobelgl.files.formats.dicom.tags import FrameTags, number, numbers, value
from sobelgl.files.geometry import Affines, Placement
from sobelgl.files.normalise import Stored
from sobelgl.files.source import FileError, Source

MOSAIC = "each frame is a mosaic of slices, whose position is no voxel's; dcm2niix unpacks them"


class Plane(NamedTuple):
    """One frame of a file."""

    file: Source  # its opener gives the samples as stored
    number: int
    place: Place
    slope: float
    intercept: float


class Examined(NamedTuple):
    """What one file's header says."""

    planes: list[Plane]
    kind: object  # the same for files that may form a stack
    localizer: bool
    instance: str


def examine(path: Path) -> Examined:
    """Read one file's header. Raises InputError if it is damaged or holds no image."""
    header, (frames, dtype, decode) = pixels.read(path)
    first, padding, table = FrameTags(header, 0), tags.padding(header), _table(header)

    def read(index: int) -> Stored:
        samples, missing = decode(index), None
        if padding and samples.ndim == 2:
            missing = (samples >= padding[0]) & (samples <= padding[1])
        return Stored(samples, missing, convert=table)

    colour = value(header, "PhotometricInterpretation")
    rescaled_to = value(first.group("PixelValueTransformation"), "RescaleType") or "HU"
    image_type, lengths = str(value(header, "ImageType")), tags.axes(header, frames)
    mosaic = MOSAIC if re.search(r"\b(MOSAIC|VFRAME)\b", image_type) else ""
    detector = (value(header, "DetectorInformationSequence") or [None])[0]
    located = not mosaic and (first.position() or numbers(detector, "ImagePositionPatient"))
    file = Source(
        (path,),
        (*lengths.values(), header.Rows, header.Columns),
        dtype,
        lambda: read,
        "".join(lengths),
        inverted=colour == "MONOCHROME1",
        value_unit="HU" if (value(header, "Modality"), rescaled_to) == ("CT", "HU") else "",
        geometry=first.geometry(),
        placement=Placement("", Affines(), ()) if located else None,  # until its series is known
        not_slices=mosaic,
        window=first.window() if str(colour).startswith("MONOCHROME") else None,
    )
    localizer = "LOCALIZER" in image_type
    uid = value(header, "SeriesInstanceUID") if frames == 1 else None
    samples = dtype.itemsize, number(header, "SamplesPerPixel")
    kind = str(uid or path), file.shape, samples, localizer, mosaic
    return Examined(_planes(header, file), kind, localizer, str(value(header, "SOPInstanceUID")))


def _table(header: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    if value(header, "PhotometricInterpretation") == "PALETTE COLOR":
        return partial(apply_color_lut, ds=header)
    if tags.has_modality_table(header):  # whose values must not be widened as 8-bit samples are
        return lambda samples: apply_modality_lut(samples, header).astype(np.uint16)
    return None


def _planes(header: Any, file: Source) -> list[Plane]:
    def plane(index: int) -> Plane:
        metadata, instance = FrameTags(header, index), number(header, "InstanceNumber")
        position, directions = metadata.position(), metadata.directions()
        if file.not_slices:  # mosaics are time points, and so all in one place
            position, directions = (0.0, 0.0, 0.0), ()
        when = metadata.moment(), instance, metadata.b_value(), metadata.times(), metadata.period()
        place = Place(position, directions, *when)
        return Plane(file, index, place, *((1, 0) if tabled else metadata.rescale()))

    tabled = tags.has_modality_table(header)
    if file.frames == 1 or value(header, "PerFrameFunctionalGroupsSequence"):
        planes = [plane(index) for index in range(file.frames)]
        if len({each.place.position for each in planes}) > 1 or file.frames == 1:
            return planes
    else:
        first = plane(0)
        planes = [first._replace(number=index) for index in range(file.frames)]
    # The one position is the first frame's. A dose grid gives the others as offsets from it.
    offsets = numbers(header, "GridFrameOffsetVector", file.frames) or numbers(
        header, "SliceLocationVector", file.frames
    )
    grouped = FrameTags(header, 0).group("PlanePosition") is not header
    if not offsets and (grouped or file.axes == "T" or file.not_slices):
        return planes  # they really are all in one place
    origin, directions = planes[0].place[:2]
    steps = np.outer(np.subtract(offsets, offsets[:1]), series.normal(directions))
    positions, directions = (steps + (origin or 0)).tolist(), directions if origin else ()
    return [
        each._replace(place=each.place._replace(position=tuple(position), directions=directions))
        for each, position in zip(planes, positions or [()] * file.frames, strict=True)
    ]


def stacks(
    files: list[Examined], strays: list[Path], failed: list[Path]
) -> tuple[list[Source], list[FileError]]:
    """Join examined files into stacks, and return them with the errors of broken series.

    `strays` are files in the same folders that are in no format. `failed` could not be read.
    """
    kinds, beside = defaultdict(list), defaultdict(list)
    # Without positions, only their folders can tell two scans with one series' identifier apart.
    unplaced = {examined.kind for examined in files if not examined.planes[0].place.position}
    for examined in sorted(files, key=lambda examined: examined.localizer):
        folder = examined.planes[0].file.path.parent if examined.kind in unplaced else None
        kinds[examined.kind, folder].append(examined)
    for path in (*strays, *failed):
        beside[path.parent].append(path)
    homes = {_pattern(examined.planes[0].file.path) for examined in files}
    lost = {path for path in strays if _pattern(path) in homes}
    errors = [
        FileError(path, "it is named like a slice, but is empty or not DICOM")
        for path in sorted(lost)
    ]
    unreadable = lost.union(failed, filter(_is_void, strays))

    found = []
    for alike in kinds.values():
        planes, copies = _without_copies(alike)
        for group in series.by_orientation([plane.place for plane in planes]):
            source, gap = _stack([planes[index] for index in group], copies)
            folders = {file.parent for file in source.files} if gap else ()
            if suspects := [p for folder in folders for p in beside[folder] if p in unreadable]:
                cause = f"its series has a gap, and {suspects[0]} cannot be read; restore it"
                errors.append(FileError(source.path, cause, source.files))
            else:
                found.append(source)
    # Some scanners make a series of each time point.
    singles = {s: s.placement.header for s in found if s.frames == 1 and s.placement}
    counts, repeated = Counter(singles.values()), "other files have the same position"
    for index, source in enumerate(found):
        if source in singles and singles[source].sform[1] and counts[singles[source]] > 1:
            found[index] = replace(source, not_slices=repeated)
    return _numbered(found), errors


def _pattern(path: Path) -> tuple[Path, str]:
    return path.parent, re.sub(r"\d+", "0", path.name)


def _is_void(path: Path) -> bool:
    return not os.access(path, os.R_OK) or not path.stat().st_size


def _without_copies(files: list[Examined]) -> tuple[list[Plane], list[Path]]:
    """Return the planes and, apart, the duplicate files, which are not further time points."""
    planes, copies, originals = [], [], dict[object, Path]()
    for examined in files:
        path, seen = examined.planes[0].file.path, len(originals)
        original = originals.setdefault((examined.instance, examined.planes[0].place), path)
        if len(originals) == seen and filecmp.cmp(original, path, shallow=False):
            copies.append(path)
        else:
            planes += examined.planes
    return planes, copies


def _stack(planes: list[Plane], copies: list[Path]) -> tuple[Source, bool]:
    """Return the source, and whether some of its files seem to be missing."""
    files = tuple(dict.fromkeys([*(plane.file.path for plane in planes), *copies]))
    pixel = 1 / max(planes[0].file.geometry.resolution or (10,))
    layout = series.layout([plane.place for plane in planes], pixel)
    planes = [planes[index] for index in layout.order]
    first, scaled = planes[0].file, any(plane.slope != 1 for plane in planes)
    places, one_level = [each.place for each in planes], len({p.intercept for p in planes}) == 1

    def read(index: int) -> Stored:
        file, number, _, slope, intercept = planes[index]
        read_file = file.opener()
        stored = read_file(number)
        if scaled or file.dtype.kind == "f":
            return stored._replace(slope=slope, offset=intercept)
        if one_level:
            return stored._replace(intercept=intercept)
        return stored._replace(offset=intercept)

    geometry, gap = first.geometry, layout.has_gap
    if layout.axes:
        unit = "mm" if layout.spacing else geometry.unit
        geometry = geometry._replace(spacing=layout.spacing, unit=unit)
    elif first.frames == 1:  # with no positions, only their numbers can show a gap
        geometry = geometry._replace(spacing=None)  # each file may be a whole volume
        gap = len(set(np.diff([plane.place.instance for plane in planes]))) > 1
    axes, shape = layout.axes or first.axes[-1:] or "Z", layout.shape
    if not layout.axes and len(planes) == first.frames:
        axes, shape = first.axes, first.shape[:-2]
    if layout.axes.startswith("T") and not geometry.interval:
        geometry = geometry._replace(interval=series.interval(places[:: len(places) // shape[0]]))
    sizes = np.array([plane.file.geometry.resolution or (0, 0) for plane in planes])
    if not np.allclose(sizes, sizes[0], rtol=1e-3):
        geometry = geometry._replace(resolution=None)
    placement = series.placement(places, layout, geometry)
    if not placement and any(plane.file.placement for plane in planes):
        placement = Placement("", Affines(), tuple(map(range, shape)))
    source = replace(
        first,
        files=files,
        frame_files=[plane.file.path for plane in planes],
        shape=(*shape, *first.shape[-2:]),
        dtype=np.dtype(np.float64) if scaled else first.dtype,
        opener=lambda: read,
        axes=axes,
        geometry=geometry,
        placement=placement,
        irregular_step=layout.usual_step,
        note=layout.flaw or first.not_slices,
    )
    return source, gap and first.frames == 1


def _numbered(sources: list[Source]) -> list[Source]:
    """Give each stack its own result, unless the files are all separate single pictures."""
    stacks_in = Counter(source.path for source in sources)
    if all(len(set(s.frame_files)) == 1 and stacks_in[s.path] == 1 for s in sources):
        return sources
    ranked = sorted(sources, key=lambda source: source.frames == 1)
    return [replace(source, part=part) for part, source in enumerate(ranked)]
