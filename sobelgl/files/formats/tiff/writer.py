"""Writes TIFF results, with their source's axes and geometry."""

import warnings
from collections.abc import Iterator
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from isal import isal_zlib

from sobelgl.files.geometry import Geometry
from sobelgl.files.write import Target

SUBFILE_TYPE, GDAL_NODATA = 254, 42113
TAG_UNITS = {"inch": 2, "cm": 3}


def _deflated(target: Target) -> bool:
    # Floats hardly shrink. There is no predictor, as ImageJ cannot undo one after Deflate.
    return target.dtype in target.format.writer.compressed


class Strip(NamedTuple):
    """An encoded strip."""

    samples: Any  # compressed bytes, or an array
    valid: bytes = b""  # the mask's strip, compressed, if the target takes one
    has_voids: bool = False


def encode(target: Target, band: np.ndarray) -> Strip:
    """Compress a band of integers, and its mask."""
    if not _deflated(target):
        return Strip(band)
    samples = isal_zlib.compress(np.ascontiguousarray(band).data, 1)
    if not target.takes_mask:
        return Strip(samples)
    missing = np.ma.getmaskarray(band)
    valid = isal_zlib.compress(np.packbits(~missing, axis=1).data, 1)
    return Strip(samples, valid, bool(missing.any()))


def write(file: BinaryIO, target: Target, bands: Iterator[Strip]) -> None:
    """Write a frame or a stack, with GDAL's internal mask after it if it has missing pixels."""
    form, masks = _form(target), list[Strip]()

    def strips() -> Iterator[Any]:
        for band in bands:
            masks.extend([band._replace(samples=None)] if band.valid else [])
            yield band.samples

    # Room for data that does not compress, and for each page's tags.
    samples_size = prod(target.shape) * np.dtype(target.dtype).itemsize
    size = 1.1 * samples_size + prod(target.shape[:-2]) * 1024
    warnings.filterwarnings("ignore", ".*nonconformant BigTIFF ImageJ")
    forms = {"imagej": form == "imagej", "ome": form == "ome"}
    with tifffile.TiffWriter(file, bigtiff=size >= 2**32, **forms) as tif:
        tif.write(
            strips(),
            shape=target.shape,
            dtype=target.dtype,
            photometric="minisblack",
            rowsperstrip=target.band_rows,
            compression="zlib" if _deflated(target) else None,
            software=target.record.encode() or None,
            **_calibration(form, target.axes, target.geometry),
            **_georeferencing(target),
        )
        if any(band.has_voids for band in masks):
            tif.write(
                (band.valid for band in masks),
                shape=target.shape,
                dtype="bool",
                photometric="mask",
                # As a tag, since tifffile's own option refuses a mask for each band.
                extratags=[(SUBFILE_TYPE, "I", 1, tifffile.FILETYPE.MASK)],
                planarconfig="separate" if target.axes else None,
                rowsperstrip=target.band_rows,
                compression="zlib",
                metadata=None,
            )


def _form(target: Target) -> str:
    """Choose the metadata: ImageJ's has the order TZC, OME's any order, tifffile's the rest."""
    axes, geometry = target.axes, target.geometry
    if target.shape[-1] == 1:  # each form's description would take that axis for the samples
        return "bare"
    if geometry.geotags or not set(axes) <= set("TZC") or len(set(axes)) < len(axes):
        return "tifffile"
    if list(axes) != sorted(axes, key="TZC".index):
        return "ome"
    return "imagej" if axes or geometry != Geometry() else "tifffile"


def _calibration(form: str, axes: str, geometry: Geometry) -> dict[str, Any]:
    """Return tifffile's options that record the axes and their sizes."""
    metric = geometry.in_unit("um")
    metadata: dict[str, Any] = {"axes": f"{axes}YX"}
    if form == "ome":
        x, y = metric.resolution or (np.inf, np.inf)
        metadata |= {"PhysicalSizeX": 1 / x, "PhysicalSizeY": 1 / y}
        metadata |= {"PhysicalSizeZ": metric.spacing, "TimeIncrement": geometry.interval}
    elif form == "imagej" and "C" in axes:
        metadata["mode"] = "grayscale"  # tifffile's default depends on its version
    tagged = geometry
    if form != "imagej" and metric.resolution and geometry.unit != "inch":
        # Without ImageJ's description, other programs know only the tags' own units.
        tagged, geometry = metric.in_unit("cm"), metric
    fits = all(2**-32 < density < 2**32 for density in tagged.resolution or [0])
    if form != "ome":
        unit = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in geometry.unit)
        metadata |= {"spacing": geometry.spacing, "finterval": geometry.interval}
        # A unit beside no resolution would make each pixel one unit wide.
        if fits:
            metadata["unit"] = unit
        elif geometry.spacing and unit:
            metadata |= {"unit": "pixel", "zunit": unit}
    known = {key: value for key, value in metadata.items() if value}
    return {
        "metadata": None if form == "bare" else known,
        "resolution": tagged.resolution if fits else None,
        "resolutionunit": TAG_UNITS.get(tagged.unit, 1) if fits else 1,
    }


def _georeferencing(target: Target) -> dict[str, Any]:
    if not target.geometry.geotags:
        return {}
    nodata = [(GDAL_NODATA, 2, 0, "nan", False)] if target.dtype == "float32" else []
    return {
        "extratags": [*target.geometry.geotags, *nodata],
        # Planes are bands to GDAL, where pages are separate rasters.
        "planarconfig": "separate" if target.axes == "S" else None,
    }
