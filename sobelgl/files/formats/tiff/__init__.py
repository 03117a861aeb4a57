"""TIFF in all its forms. A GeoTIFF with more than one plain band goes to GDAL."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from sobelgl.core.errors import InputError
from sobelgl.core.threads import locked_cache
from sobelgl.files.formats import geo
from sobelgl.files.formats.sidecars import sidecars
from sobelgl.files.formats.tiff import calibration, ome, series
from sobelgl.files.formats.tiff.pages import JPEG, verify
from sobelgl.files.formats.tiff.series import GDAL_NODATA, Series
from sobelgl.files.geometry import Geometry
from sobelgl.files.normalise import Stored, cmyk_to_rgb, oriented, oriented_size, to_8_bits
from sobelgl.files.source import FileError, Source, StoredReader, own_record

COLOUR = PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB


def sources(path: Path) -> list[Source]:
    """Return the images in a TIFF, or in the set of files that it belongs to."""
    with tifffile.TiffFile(path) as tif:
        if tif.is_ndtiff:
            for entry in tifffile.read_ndtiff_index(Path(tif.filehandle.dirname, "NDTiff.index")):
                ome.beside(path, entry[1])
        described = ome.description(tif)
        if not (described.kept_in and described.kept_in.is_file()):
            return _of_set(path, tif, described)
    # Its planes belong to a set that another file describes.
    other = described.kept_in
    if other.suffix == ".ome":
        tif = tifffile.TiffFile(path, omexml=other.read_text("utf-8"))
    else:
        tif = tifffile.TiffFile(other)
    with tif:
        described = ome.description(tif)
        if path.resolve() not in {f.resolve() for image in described.images for f in image.files}:
            raise InputError(f"it says that {other.name} describes it, but that does not list it")
        found = _of_set(path, tif, described)
    return [replace(source, files=tuple(dict.fromkeys([*source.files, other]))) for source in found]


def _of_set(path: Path, tif: Any, metadata: ome.Description) -> list[Source]:
    """Read a set of files. An error names them all, so that the others are not examined."""
    listed = {file for image in metadata.images for file in image.files}
    present = {file for file in listed if file.is_file()}
    images = [image for image in metadata.images if image.files & present]
    try:
        if lost := sorted(file.name for image in images for file in image.files - present):
            raise InputError(f"{lost[0]}, another file of its set, is missing")
        found = _sources(path, tif, series.find(tif, images or metadata.images[:1]))
    except InputError as error:
        raise FileError(path, str(error), files=tuple(present)) from error
    if images and (lost := sorted(file.name for file in listed - present)):
        found = [replace(source, lost=lost[0]) for source in found]
    # Results are named after this file, so the first is the image that it holds.
    return sorted(found, key=lambda source: path not in source.frame_files)


def _sources(path: Path, tif: Any, found: list[Series]) -> list[Source]:
    instrument = calibration.instrument(tif)
    plain = [_source(path, tif, each, instrument) for each in found]
    first, one_page = found[0].keyframe, len(found) == len(found[0].pages) == 1
    marked = series.is_geographic(first)
    masked = (one_page or marked) and any(page.aspage().is_mask for page in tif.pages[1:16])
    if not one_page and (masked or series.is_scaled(first)):
        return list(_rasters(path, tif))
    is_complex = masked or (marked and (series.needs_gdal(first) or geo.companions(path)))
    if not ((one_page and is_complex) or sidecars(path)):
        return plain
    for raster in geo.sources(path, "GTiff", verify=partial(verify, path)):
        # GDAL would take each page of a stack for a file of its own.
        geometry = plain[0].geometry._replace(
            geotags=raster.geometry.geotags, crs=raster.geometry.crs
        )
        files, chosen = plain[0].files + raster.files[1:], raster if one_page else plain[0]
        plain[0] = replace(chosen, files=files, geometry=geometry, record=plain[0].record)
    return plain


def _rasters(path: Path, tif: Any) -> Iterator[Source]:
    """Yield each page as a source, like GDAL's subdatasets. A page's mask follows it."""
    pages = [page for each in tif.pages if not (page := each.aspage()).is_reduced]
    for page, after in zip(pages, [*pages[1:], pages[0]], strict=True):
        if not page.is_mask:
            offsets = (page.offset, after.offset) if after.is_mask else (page.offset,)
            yield from geo.sources(path, "GTiff", *offsets, verify=partial(verify, path, offsets))


def _source(path: Path, tif: Any, image: Series, instrument: Geometry) -> Source:
    key, pages = image.keyframe, image.pages
    planes, depth, height, width, samples = key.shaped
    orientation = int(key.tags.valueof("Orientation", 1))
    alpha = planes * samples == 2 and key.extrasamples[:1] in ((1,), (2,))
    colour = alpha or (key.photometric in COLOUR and planes * samples >= 3)
    # LSM calls any three channels RGB, and so may an ImageJ composite.
    imagej = tif.imagej_metadata or {}
    planned_pages = imagej.get("frames", 1) * imagej.get("slices", 1)
    composite = imagej.get("channels") == planes * samples > 1 and len(pages) == planned_pages
    colour &= not (tif.is_lsm or composite)
    per_page = depth if colour else planes * depth * samples
    named = [
        (axis, n)
        for axis, n in zip(image.axes, image.shape, strict=True)
        if axis not in ("YXS" if colour else "YX") and n > 1
    ]
    if prod(n for _, n in named) != len(pages) * per_page:
        named = [("Q", len(pages) * per_page)]
    if composite:
        lengths = imagej.get("frames", 1), imagej.get("slices", 1), per_page
        named = [(axis, n) for axis, n in zip("TZC", lengths, strict=True) if n > 1]

    metadata = imagej or series.description(key)
    geometry = calibration.combined(
        image.geometry, instrument, calibration.from_tags(key, metadata)
    )
    if geometry.resolution:
        geometry = geometry._replace(resolution=oriented_size(*geometry.resolution, orientation))
    if orientation == 1:  # georeferencing describes the rows as they were stored
        geometry = geometry._replace(geotags=geo.tags_of(key))
    values = calibration.values(key, metadata)
    nodata = None
    with suppress(ValueError):
        nodata = float(key.tags.valueof(GDAL_NODATA, "").replace(",", "."))
    # A microscope's colour table is how a channel is shown, not what was measured.
    convert = _converter(key, palettes=not series.is_microscopy(tif))

    def opener() -> StoredReader:
        latest = locked_cache(1, lambda number: pages[number].read())

        def read(index: int) -> Stored:
            number, within = divmod(index, per_page)
            pixels = latest(number) if per_page > 1 else pages[number].read()
            if not colour:
                plane, z, sample = np.unravel_index(within, (planes, depth, samples))
                pixels = pixels[plane, z, :, :, sample]
            elif planes == 1:
                pixels = pixels[0, within]
            else:
                pixels = np.moveaxis(pixels[:, within, ..., 0], 0, -1)
            pixels = oriented(pixels, orientation)
            missing = None if colour else geo.near(np.asarray(pixels), nodata)
            if hasattr(pixels, "mask"):
                unwritten = np.atleast_3d(pixels.mask)[..., 0]
                missing = unwritten if missing is None else unwritten | missing
            return Stored(
                np.asarray(pixels),
                missing=missing,
                nodata=nodata,
                convert=partial(convert, pages[number].palette),
                slope=values.slope,
                offset=values.offset,
                intercept=values.intercept,
            )

        return read

    # Tifffile follows links, so its name for this file may be another.
    real = Path(os.path.realpath(path))
    files = [path if page.path == real else page.path for page in pages]
    return Source(
        tuple(dict.fromkeys([path, *files])),
        (*(n for _, n in named), *oriented_size(height, width, orientation)),
        key.dtype if values.slope is None else np.dtype(np.float64),
        opener,
        "".join(axis for axis, _ in named),
        inverted=key.photometric == PHOTOMETRIC.MINISWHITE,
        value_unit=values.unit,
        geometry=geometry,
        record=own_record(key.software),
        note=image.note or values.note,
        frame_files=tuple(file for file in files for _ in range(per_page)),
    )


def _converter(page: Any, palettes: bool) -> Callable[[np.ndarray | None, np.ndarray], np.ndarray]:
    """Return a function from a palette and samples to grey or RGB. It does not hold the page."""
    photometric, bits = page.photometric, page.bitspersample
    # The first of these samples is the lightness already; a JPEG's come decoded to RGB.
    first_is_grey = photometric == PHOTOMETRIC.CIELAB or (
        photometric == PHOTOMETRIC.YCBCR and page.compression not in (*JPEG, COMPRESSION.OJPEG)
    )

    def convert(palette: np.ndarray | None, samples: np.ndarray) -> np.ndarray:
        if palettes and palette is not None:
            palette = palette.astype(np.uint8) if palette.max() < 256 else palette
            return palette.T.take(samples if samples.ndim == 2 else samples[..., 0], axis=0)
        if isinstance(bits, int) and bits < 8:
            samples = to_8_bits(samples, bits)
        if samples.ndim == 3 and first_is_grey:
            return samples[..., 0]
        if samples.ndim == 3 and samples.shape[2] > 3 and photometric == PHOTOMETRIC.SEPARATED:
            return cmyk_to_rgb(samples)
        return samples

    return convert
