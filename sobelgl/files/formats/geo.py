"""Reads georeferenced rasters with GDAL. Rasterio is imported when the first one is met."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sobelgl.core.errors import InputError, one_line
from sobelgl.core.samples import HUGE
from sobelgl.core.threads import CORES, locked_cache
from sobelgl.files.formats import sidecars
from sobelgl.files.geometry import GEOTAGS, Geometry
from sobelgl.files.normalise import Stored, to_8_bits
from sobelgl.files.source import Source, StoredReader

# Masks, overviews and Imagine's notes: GDAL opens them with whichever driver takes them.
COMPANIONS = {".msk": "GTiff", ".ovr": "GTiff", ".aux": "HFA"}
OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or each file of a folder would list the folder
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a cut JPEG would end in grey
}
# Looking up the projection takes most of an opening. A sidecar may still hold the nodata.
PIXELS_ONLY = {"GTiff": {"GEOREF_SOURCES": "PAM"}}
THREAD_BYTES = 1 << 20  # GDAL gets a thread for each this many bytes to decode
NEAR = 4 * 2**-23
GROUP_BYTES = 1 << 25  # bands are read together up to about this size


class Band(NamedTuple):
    """One band's metadata."""

    number: int  # counted from 1
    role: str  # gray, red, alpha, palette ...
    nodata: float | None
    scale: float
    offset: float


def sources(
    path: Path,
    driver: str,
    page: int = 0,
    mask_page: int = 0,
    *,
    verify: Callable[[], object] = lambda: None,
) -> list[Source]:
    """Return the raster, or nothing if it has no georeferencing, mask or scale.

    In a TIFF of several rasters, `page` and `mask_page` are the offsets of the tags of one raster
    and of its mask. `verify` is called before any pixels are read, to raise an error for damage
    that GDAL would miss.
    """
    beside = companions(path)
    files = tuple(dict.fromkeys([path, *beside, *sorted(sidecars.sidecars(path))]))
    with _opened(path, driver, page) as raster:
        roles = (role.name for role in raster.colorinterp)
        columns = raster.indexes, roles, raster.nodatavals, raster.scales, raster.offsets
        every = list(map(Band, *columns))
        alphas = [band.number for band in every[1:] if band.role == "alpha"]
        bands = [band for band in every if band.number not in alphas]
        scaled = any(band.scale != 1 for band in bands)
        colour = [band.role for band in bands] == ["red", "green", "blue"] and not scaled
        geometry, mask = _geometry(raster), {flag.name for flag in raster.mask_flag_enums[0]}
        if not (geometry.geotags or scaled or page) and mask & {"all_valid", "alpha"}:
            return []
        structure = raster.tags(ns="IMAGE_STRUCTURE") | raster.tags(1, ns="IMAGE_STRUCTURE")
        inverted, bits = structure.get("MINISWHITE") == "YES", int(structure.get("NBITS", 8))
        convert: Callable[[np.ndarray], np.ndarray] | None = None
        if [band.role for band in bands] == ["palette"] and not (inverted or scaled):
            convert = np.array(list(raster.colormap(1).values()), np.uint8)[:, :3].__getitem__
        elif bits < 8 and not scaled:
            convert = partial(to_8_bits, bits=bits)
        shape, dtype, unit = raster.shape, np.dtype(raster.dtypes[0]), raster.units[0] or ""
    # Bands that are stored pixel by pixel cannot be decoded apart.
    together = colour or structure.get("INTERLEAVE") == "PIXEL"
    size = len(bands) if together else 1 + GROUP_BYTES // (prod(shape) * dtype.itemsize)
    threads = min(CORES, 1 + min(size, len(bands)) * prod(shape) * dtype.itemsize // THREAD_BYTES)
    if "COMPRESSION" not in structure:  # only GDAL's threads notice a short strip of these
        threads = max(2, threads)

    def read_group(group: int) -> list[Stored]:
        chosen = bands[group * size : (group + 1) * size]
        with _opened(path, driver, page, threads, **PIXELS_ONLY.get(driver, {})) as raster:
            pixels = raster.read([band.number for band in chosen])
            missing = _missing(raster, chosen, pixels, mask, alphas)
        if mask_page:  # GDAL finds only the first page's
            with _opened(path, driver, mask_page) as raster:
                missing = [raster.read(1) == 0] * len(chosen)
        if colour:
            gaps = None if missing[0] is None else np.all(missing, axis=0)
            return [Stored(np.moveaxis(pixels, 0, -1), gaps, bands[0].nodata, convert)]
        return [
            Stored(samples, gaps, band.nodata, slope=band.scale, offset=band.offset)
            if scaled
            else Stored(samples, gaps, band.nodata, convert, intercept=band.offset)
            for band, samples, gaps in zip(chosen, pixels, missing, strict=True)
        ]

    def opener() -> StoredReader:
        verify()
        for file in beside:
            if file.suffix.lower() == ".msk":
                from sobelgl.files.formats.tiff import pages

                pages.verify(file)
        latest = locked_cache(2, read_group)
        return lambda index: latest(index // size)[index % size]

    return [
        Source(
            files,
            (1 if colour else len(bands), *shape),
            np.dtype(np.float64) if scaled else dtype,
            opener,
            "S",
            inverted=inverted,
            value_unit=unit,
            geometry=geometry,
        )
    ]


def _missing(
    raster: Any, bands: list[Band], pixels: np.ndarray, mask: set[str], alphas: list[int]
) -> list[Any]:
    """Return each band's mask, or None for it. `mask` holds GDAL's mask flags."""
    if "per_dataset" in mask:
        return [raster.read_masks(1) == 0] * len(bands)
    if not mask:
        return [raster.read_masks(band.number) == 0 for band in bands]
    if alphas and "nodata" not in mask:  # GDAL's mask heeds it only after one band or three
        return [raster.read(alphas[0]) == 0] * len(bands)
    # For nodata, GDAL would decode the raster again for each band.
    return list(map(near, pixels, (band.nodata for band in bands)))


def near(samples: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Mark the floats that are so close to nodata that GDAL counts them as missing."""
    if not nodata or samples.dtype.kind != "f" or not abs(nodata) < HUGE:
        return None
    return (samples >= nodata - abs(nodata) * NEAR) & (samples <= nodata + abs(nodata) * NEAR)


def tags_of(page: Any) -> tuple[tuple[Any, ...], ...]:
    """Return the georeferencing tags of one of tifffile's pages, as `extratags`."""
    tags = (page.tags[code] for code in GEOTAGS if code in page.tags)
    return tuple((tag.code, int(tag.dtype), tag.count, _writable(tag.value), False) for tag in tags)


def _writable(value: Any) -> Any:
    return value.encode() if isinstance(value, str) else tuple(np.ravel(value).tolist())


def _geometry(raster: Any) -> Geometry:
    """Convert georeferencing from any source to GeoTIFF tags, by writing a one-pixel file."""
    import rasterio
    import tifffile

    points, points_crs = raster.gcps
    place = {"crs": raster.crs, "rpcs": raster.rpcs}
    if not raster.transform.is_identity:
        place["transform"] = raster.transform
    elif points:
        place |= {"gcps": points, "crs": points_crs or rasterio.CRS()}
    if not any(place.values()):
        return Geometry()
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width=1, height=1, count=1, dtype="uint8", **place) as stub:
            if "transform" in place:  # GDAL would move control points by half a pixel
                stub.update_tags(AREA_OR_POINT=raster.tags().get("AREA_OR_POINT", "Area"))
        with tifffile.TiffFile(BytesIO(memory.read())) as tif:
            geotags = tags_of(tif.pages.first)
        with memory.open() as stub:
            fits = not raster.crs or "gcps" in place or stub.crs == raster.crs
    return Geometry(geotags=geotags, crs="" if fits else raster.crs.to_wkt(version="WKT2_2019"))


def companions(path: Path) -> list[Path]:
    """Return the rasters that GDAL will open beside this one.

    Raises InputError if one is of another format, such as a virtual raster, which could send GDAL
    to other files or URLs.
    """
    found = []
    for suffix, driver in COMPANIONS.items():
        stems = (path.name, path.stem) if suffix == ".aux" else (path.name,)
        for name in (stem + ending for stem in stems for ending in (suffix, suffix.upper())):
            if path.suffix.lower() != ".aux" and sidecars.exists(file := path.with_name(name)):
                found += [*companions(file), file]
                with _opened(file, driver):
                    pass
    return found


@contextmanager
def _opened(
    path: Path, driver: str, page: int = 0, threads: int = 1, **options: str
) -> Iterator[Any]:
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    try:
        with (
            rasterio.Env(**OPTIONS, GDAL_NUM_THREADS=str(threads)),
            _name_for_gdal(path) as name,
            rasterio.open(
                f"GTIFF_DIR:off:{page}:{name}" if page else name, driver=driver, **options
            ) as raster,
        ):
            if "OVERVIEW_FILE" in map(str.upper, raster.tags(ns="OVERVIEWS")):
                raise InputError(
                    f"{path.name} sends GDAL to another file; remove its OVERVIEW_FILE"
                )
            yield raster
    except rasterio.errors.RasterioIOError as error:
        cause = one_line(error.__cause__ or error)
        raise InputError(f"GDAL cannot read {path.name} as {driver}: {cause}") from error


@contextmanager
def _name_for_gdal(path: Path) -> Iterator[str]:
    # No name, once it is absolute, is taken for a URL; only one in /vsi... for an archive.
    name = str(path := path.absolute())
    if name == _in_utf8(name):
        yield f"/.{name}" if name.startswith("/vsi") else name
        return
    from tempfile import TemporaryDirectory  # slow to import, and seldom needed

    with TemporaryDirectory() as folder:  # rasterio takes no other encoding
        for file in (path, *sidecars.sidecars(path)):
            Path(folder, _in_utf8(file.name)).symlink_to(file)
        yield str(Path(folder, _in_utf8(path.name)))


def _in_utf8(name: str) -> str:
    return name.encode(errors="replace").decode()
