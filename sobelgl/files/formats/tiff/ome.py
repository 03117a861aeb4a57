"""Reads calibration, and the files that make up a set, from OME-XML."""

from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

from sobelgl.core.errors import InputError
from sobelgl.files.geometry import Geometry, from_microns, microns, seconds


class Image(NamedTuple):
    """One image in OME-XML."""

    geometry: Geometry
    files: frozenset[Path]  # the files that hold its planes
    planes: int  # listed as written; its sizes may be only what was planned


class Description(NamedTuple):
    """The images that a file describes, or the other file that describes them."""

    images: tuple[Image, ...] = ()
    kept_in: Path | None = None  # the file with the set's description, if this one has none


def description(tif: Any) -> Description:
    """Parse a TIFF's OME-XML. The result is empty if there is none, or it is malformed."""
    try:
        root = ElementTree.fromstring(tif.ome_metadata or "")
    except ElementTree.ParseError:
        return Description()
    path = Path(tif.filehandle.path)
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        return Description(kept_in=beside(path, pointer.get("MetadataFile", "")))

    def file(planes: ElementTree.Element) -> Path:
        uuid = planes.find("{*}UUID")
        # Compare UUIDs first, since the file may have been renamed.
        if uuid is None or uuid.text == root.get("UUID"):
            return path
        return beside(path, uuid.get("FileName", path.name))

    def image(pixels: ElementTree.Element) -> Image:
        x, y, z = (
            microns(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XYZ"
        )
        interval = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
        listed = pixels.findall("{*}TiffData")
        planes = sum(int(each.get("PlaneCount", "IFD" in each.attrib)) for each in listed)
        return Image(from_microns(x, y, z, interval), frozenset(map(file, listed)), planes)

    return Description(tuple(map(image, root.iterfind("{*}Image/{*}Pixels"))))


def beside(path: Path, name: str) -> Path:
    """Return a file that another names. Raises InputError if it is outside that one's folder."""
    parsed = PureWindowsPath(name)  # it takes both kinds of separator
    if parsed.anchor or ".." in parsed.parts:
        raise InputError(f"it names a file outside its own folder, {name}, which is not read")
    return path.parent / name
