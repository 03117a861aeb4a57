"""Finds a TIFF's pixel size, slice spacing and interval in its several kinds of metadata."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sobelgl.files.geometry import (
    Geometry,
    even_step,
    from_density,
    from_microns,
    magnitude,
    microns,
    ratio,
    seconds,
    unit_name,
)

TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
OLYMPUS_PAGES = 4  # the pages searched for its tag: the image, a thumbnail and overlays
STRAIGHT_LINE, NO_FUNCTION = 0, 20  # among ImageJ's calibration functions


class Values(NamedTuple):
    """What the samples measure. The numbers are as in `Stored`."""

    slope: float | None = None
    offset: float = 0.0
    intercept: float = 0.0
    unit: str = ""
    note: str = ""


def values(page: Any, metadata: dict[str, Any]) -> Values:
    """Read ImageJ's calibration function, with which it also stores signed samples as unsigned."""
    if not (page.is_imagej and "cf" in metadata and "vunit" in metadata):
        return Values()
    unit = _unescaped(metadata["vunit"]).replace("Gray Value", "")
    if page.dtype.kind == "f" or page.dtype.itemsize > 2 or metadata["cf"] == NO_FUNCTION:
        return Values(unit=unit)
    if metadata["cf"] != STRAIGHT_LINE or "c0" not in metadata or "c1" not in metadata:
        return Values(note="ImageJ's calibration curve is not applied: the samples are as stored")
    zero, slope = float(metadata["c0"]), float(metadata["c1"])
    if page.dtype == np.int16:  # which ImageJ holds as unsigned
        zero += 32768 * slope
    if slope != 1:
        return Values(slope, zero, unit=unit)
    if (page.dtype, zero) == (np.uint16, -32768):
        return Values(offset=zero, unit=unit)
    return Values(intercept=zero, unit=unit)


def instrument(tif: Any) -> Geometry:
    """Return the calibration in a microscope's own metadata, if the file has any."""
    readers = (
        (tif.is_fei, _fei),
        (tif.is_sem, _zeiss_sem),
        (tif.is_tvips, _tvips),
        (tif.is_lsm, _lsm),
        (tif.is_stk, _stk),
        (tif.is_metaseries, _metaseries),
        (tif.is_micromanager, _micromanager),
        (tif.is_svs, _aperio),
        (True, _olympus_sis),  # whose tag may be on a later page
    )
    for applies, read in readers:
        if applies:
            with suppress(LookupError, TypeError, ValueError):  # the metadata lacks it
                return read(tif)
    return Geometry()


def combined(*records: Geometry) -> Geometry:
    """Take each quantity from the first geometry that has it."""
    with_spacing = next((each for each in records if each.spacing), Geometry())
    best = next((each for each in records if each.resolution), with_spacing)
    spacings = (each.in_unit(best.unit).spacing for each in records)
    intervals = (each.interval for each in records)
    return best._replace(
        spacing=next(filter(None, spacings), None), interval=next(filter(None, intervals), None)
    )


def from_tags(page: Any, metadata: dict[str, Any]) -> Geometry:
    """Read the resolution tags, in the unit that the description names if it names one."""
    fractions = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    x, y = (magnitude(each[0] / each[1]) if _is_fraction(each) else 0.0 for each in fractions)
    tagged = TAG_UNITS.get(page.tags.valueof("ResolutionUnit", 1 if page.is_imagej else 2), "")
    unit = _unit(metadata.get("unit", tagged))
    if "unit" not in metadata or unit in ("inch", ""):
        found = from_density(x, y, unit)
    elif (tagged, unit) == ("cm", "um"):  # as Micro-Manager and sobelgl write it
        found = Geometry((x, y) if x and y and (x, y) != (1, 1) else None, "cm").in_unit("um")
    else:
        y *= ratio(unit, _unit(metadata.get("yunit", unit)))
        found = Geometry((x, y) if x and y else None, unit)
    # ImageJ leaves out a spacing of 1.
    spacing = magnitude(metadata.get("spacing", "zunit" in metadata))
    depth = Geometry(None, _unit(metadata.get("zunit", metadata.get("unit", ""))), spacing or None)
    interval = seconds(metadata.get("finterval"), _unit(metadata.get("tunit", "s")))
    return combined(found, depth, Geometry(interval=interval))


def _is_fraction(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and value[1] != 0


def _unit(text: object) -> str:
    return unit_name(_unescaped(text))


def _unescaped(text: object) -> str:
    """ImageJ escapes what is not ASCII, as Java does."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(text))


def _fei(tif: Any) -> Geometry:
    scan = tif.fei_metadata["Scan"]
    return from_microns(microns(scan["PixelWidth"], "m"), microns(scan["PixelHeight"], "m"))


def _zeiss_sem(tif: Any) -> Geometry:
    metadata = tif.sem_metadata
    if "ap_image_pixel_size" not in metadata and len(metadata[""]) > 3:
        # Older software gives the size for a picture 1024 wide, whatever was stored.
        size = microns(metadata[""][3], "m") * 1024 / tif.pages.first.imagewidth
    else:
        _, value, unit = metadata.get("ap_image_pixel_size") or metadata["ap_pixel_size"]
        size = microns(value, unit)
    return from_microns(size, size)


def _olympus_sis(tif: Any) -> Geometry:
    pages = map(tif.pages.get, range(min(len(tif.pages), OLYMPUS_PAGES)))
    metadata: Any = next(filter(None, (page.tags.valueof("OlympusSIS") for page in pages)), {})
    x, y = metadata["pixelsizex"], metadata["pixelsizey"]
    return Geometry() if x == 1 else from_microns(microns(x, "m"), microns(y, "m"))


def _tvips(tif: Any) -> Geometry:
    x, y = (microns(tif.tvips_metadata[f"PixelSize{axis}"], "nm") for axis in "XY")
    return from_microns(x, y)


def _lsm(tif: Any) -> Geometry:
    metadata = tif.lsm_metadata
    x, y, z = (microns(metadata[f"VoxelSize{axis}"], "m") for axis in "XYZ")
    if "Y" not in tif.series[0].axes:  # a line scan, whose rows are depths or times
        return Geometry()
    return from_microns(x, y, z, magnitude(metadata["TimeIntervall"]))


def _stk(tif: Any) -> Geometry:
    metadata = tif.stk_metadata
    unit = metadata.get("CalibrationUnits") if metadata.get("SpatialCalibration") else ""
    x, y = (microns(metadata.get(f"{axis}Calibration"), unit) for axis in "XY")
    if "ZDistance" not in metadata or metadata["NumberPlanes"] == 1:
        return from_microns(x, y)
    times = metadata["TimeCreated"] / 1000  # seconds since midnight
    interval = even_step(np.diff(times) % 86400) if "T" in tif.series[0].axes else 0
    return from_microns(x, y, microns(even_step(metadata["ZDistance"]), unit), interval)


def _metaseries(tif: Any) -> Geometry:
    metadata = tif.metaseries_metadata["PlaneInfo"]
    unit = metadata["spatial-calibration-units"] if metadata["spatial-calibration-state"] else ""
    x, y = (microns(metadata[f"spatial-calibration-{axis}"], unit) for axis in "xy")
    return from_microns(x, y)


def _micromanager(tif: Any) -> Geometry:
    metadata = tif.micromanager_metadata["Summary"]
    size, step = magnitude(metadata.get("PixelSize_um")), magnitude(metadata.get("z-step_um"))
    return from_microns(size, size, step, seconds(metadata.get("Interval_ms"), "ms"))


def _aperio(tif: Any) -> Geometry:
    size = magnitude(re.findall(r"\|MPP = ([^|]+)", tif.pages.first.description)[0])
    return from_microns(size, size)
