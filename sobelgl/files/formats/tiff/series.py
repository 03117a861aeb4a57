"""Groups a TIFF's pages into images, and checks that none is missing."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from sobelgl.core.errors import InputError
from sobelgl.files.formats.tiff import ome
from sobelgl.files.formats.tiff.pages import Page, block, is_simple, page_of
from sobelgl.files.geometry import GEOTAGS, Geometry

ORIENTATION, GDAL_METADATA, GDAL_NODATA = 274, 42112, 42113
MEANING = ORIENTATION, GDAL_NODATA, *GEOTAGS  # pages that differ in these make no stack
PREVIEWS = "thumbnail", "label", "macro", "overview"
# Files whose order of pages tifffile knows, by its names for them.
SLIDES = {"ome", "svs", "scn", "qpi", "ndpi", "bif", "avs", "philips"}
MICROSCOPES = {"lsm", "mmstack", "ndtiff", "fluoview", "stk", "sis", "eer", "scanimage", "nih"}


class Series(NamedTuple):
    """The pages of one image, with its axes."""

    keyframe: Any  # tifffile's page, with the tags that all share
    pages: list[Page]
    axes: str  # the pages' own included
    shape: tuple[int, ...]
    geometry: Geometry = Geometry()  # OME's
    note: str = ""


def is_microscopy(tif: Any) -> bool:
    """Return whether a microscope or ImageJ wrote the file."""
    kinds = {"imagej", "micromanager", "metaseries", "fei", "sem"} | SLIDES | MICROSCOPES
    return _is_any(tif, kinds)


def _is_any(tif: Any, kinds: set[str]) -> bool:
    return any(getattr(tif, f"is_{kind}") for kind in kinds)


def is_geographic(page: Any) -> bool:
    """Return whether a page has tags that GDAL should interpret."""
    return is_scaled(page) or any(code in page.tags for code in (*GEOTAGS, GDAL_NODATA))


def needs_gdal(page: Any) -> bool:
    """Return whether a geographic page is more than one plain band, whose tags can be copied."""
    plain = page.photometric == PHOTOMETRIC.MINISBLACK and page.ndim == 2 and is_simple(page)
    described = re.search(
        'role="(scale|offset|unittype)|(?i:overviews)', str(page.tags.valueof(GDAL_METADATA))
    )
    as_stored = page.tags.valueof(ORIENTATION, 1) == 1 and all(page.databytecounts)
    return bool(described) or page.colormap is not None or not (plain and as_stored)


def is_scaled(page: Any) -> bool:
    """Return whether a page has GDAL's band scale."""
    return 'role="scale"' in str(page.tags.valueof(GDAL_METADATA))


def find(tif: Any, images: Sequence[ome.Image]) -> list[Series]:
    """Return the file's images. Raises InputError if pages are missing."""
    _check_chain(tif)
    metadata = tif.imagej_metadata or {}
    planned = tuple(metadata.get(name, 1) for name in ("frames", "slices", "channels"))
    written, count = metadata.get("images", 1), prod(planned)
    # ImageJ opens a plain stack if its axes leave pages over.
    known = count >= max(written, 2) or _is_any(tif, SLIDES | MICROSCOPES)
    if known and not tif.is_shaped and tif.series[0].kind not in ("generic", "uniform"):
        found = _known(tif, images)
    else:
        found = _walked(tif)
        if images:  # its planes are not where it says: the file was renamed
            found[0] = found[0]._replace(geometry=images[0].geometry)
    key, pages = found[0].keyframe, [page for each in found for page in each.pages]
    if tif.is_imagej and not (tif.is_ome or tif.is_micromanager) and key.samplesperpixel == 1:
        _require_pages(len(pages), written)
        if len(found) == 1 and len(pages) < count:
            return _positions(Series(key, [], "TZCYX", (*planned, *key.shape)), pages)
    return found


def _check_chain(tif: Any) -> None:
    """Refuse a broken chain of pages, which tifffile only logs."""
    pages, handle = len(tif.pages), tif.filehandle
    if not pages:
        raise InputError("the file is cut short: it has no pages")
    handle.seek(tif.pages.next_page_offset)
    if handle.read(tif.tiff.offsetsize) != bytes(tif.tiff.offsetsize) and not tif.is_scanimage:
        raise InputError(f"the file is cut short or damaged after page {pages}")


def _require_pages(found: int, declared: int) -> None:
    if found < declared:
        raise InputError(f"the stack has lost pages: {found} of {declared} are left")


def description(page: Any) -> dict[str, Any]:
    """Return the metadata that tifffile wrote for the array that starts at this page."""
    with suppress(ValueError):
        return json.loads(page.shaped_description or "{}")
    return {}


def _walked(tif: Any) -> list[Series]:
    """Group like pages into stacks in one pass. Tifffile compares every pair of pages."""
    found: dict[object, Series] = {}
    index, run = 0, 0
    kind: object = None
    meaning = {ORIENTATION: "1"}
    while index < len(tif.pages):
        top, index = tif.pages.get(index), index + 1
        for page in _full_size(top):
            axes, shape = _array(page)
            if page is top and (count := prod(shape) // page.size) > 1:
                found[index], kind = Series(top, _array_pages(tif, top, count), axes, shape), None
                index += 0 if description(page).get("truncated") else count - 1
                continue
            # Some programs give these tags only on the first page that they hold for.
            meaning |= {code: f"{page.tags[code].value}" for code in MEANING if code in page.tags}
            samples = page.dtype, page.bitspersample, page.photometric, page.extrasamples
            previous, kind = kind, (page.shaped, *samples, *meaning.values())
            # Arrays that were appended one at a time are a stack while they stay alike.
            run += page.is_shaped and kind != previous
            alike = found.setdefault((run, kind), Series(page, [], axes, shape))
            alike.pages.append(page_of(page, sparse=is_geographic(page)))
    first = tif.pages.first
    return [
        each._replace(axes=f"Q{each.axes}", shape=(len(each.pages), *each.shape))
        if prod(each.shape) == each.keyframe.size
        else each
        for each in found.values()
    ] or [Series(first, [page_of(first)], first.axes, first.shape)]


def _full_size(top: Any) -> list[Any]:
    """Return the page and its sub-pages, without masks, previews and pyramid levels."""
    pages = [top, *(page for page in top.pages or () if page.size >= top.size)]
    return [page for page in pages if page.size and not (page.is_reduced or page.is_mask)]


def _array(page: Any) -> tuple[str, tuple[int, ...]]:
    """The axes and shape of the array that starts at this page."""
    metadata = description(page)
    shape = tuple(metadata.get("shape", ()))
    sides, own = [n for n in shape if n > 1], [n for n in page.shape if n > 1]
    leading = len(sides) - len(own)
    # A program that crops a picture may keep its old description.
    if leading < 0 or sides[leading:] != own:
        return page.axes, page.shape
    if len(metadata.get("axes", "")) == len(shape) > 0:
        return metadata["axes"], shape
    return "Q" * leading + page.axes, (*sides[:leading], *page.shape)


def _array_pages(tif: Any, first: Any, count: int) -> list[Page]:
    if description(first).get("truncated"):
        return block(first, count)
    _require_pages(len(tif.pages) - first.index, count)
    end = first.dataoffsets[0] + count * first.nbytes
    if (
        first.is_final
        and first.offset < first.dataoffsets[0]
        and end <= tif.pages.get(first.index + 1).offset
    ):
        return block(first, count)
    pages = map(tif.pages.get, range(first.index, first.index + count))
    found = [page_of(page) for page in pages if page.shaped == first.shaped]
    _require_pages(len(found), count)
    return found


def _known(tif: Any, images: Sequence[ome.Image]) -> list[Series]:
    """Return tifffile's series without previews, and with each stage position separate."""
    is_ome = tif.series[0].kind == "ome"
    if is_ome and len(images) != len(tif.series):
        raise InputError(f"the file has lost pages: {len(tif.series)} of {len(images)} images")
    found = []
    for number, series in enumerate(tif.series):
        key = series.keyframe
        if number and (key.is_reduced or key.is_mask or series.name.lower() in PREVIEWS):
            continue
        count = series.size // key.size
        pages: list[Page | None]
        if series.dataoffset is not None and not series.is_multifile:
            pages = [*block(series[0], count)]
        else:
            sparse = series.kind in SLIDES and key.is_tiled
            pages = [None if page is None else page_of(page, sparse) for page in series]
        image = images[number if is_ome else 0] if images else None
        if image and is_ome:
            _require_pages(len(pages) - pages.count(None), min(image.planes, count))
        geometry = image.geometry if image else Geometry()
        found += _positions(Series(key, [], series.axes, series.shape, geometry), pages)
    return found


def _positions(series: Series, pages: Sequence[Page | None]) -> list[Series]:
    """Split a planned series into the stacks that were acquired at each stage position."""
    key, shape = series.keyframe, series.shape
    planned, numbers = prod(shape) // key.size, [n for n, page in enumerate(pages) if page]
    leading = next((n for n in range(len(shape)) if prod(shape[:n]) == planned), None)
    if leading is None or len(pages) > planned:  # the metadata does not fit the pages
        found = list(filter(None, pages))
        return [series._replace(pages=found, axes=f"Q{key.axes}", shape=(len(found), *key.shape))]
    grid = np.full(shape[:leading], -1)
    grid.flat[numbers] = numbers
    positions = np.moveaxis(grid, series.axes.index("R"), 0) if "R" in series.axes else grid[None]
    axes = series.axes.replace("R", "", 1)
    parts = [_acquired(position, axes) for position in positions]
    unfinished = [part for each in parts for part in each[1:]]
    stacks = [
        series._replace(
            pages=[page for n in part.flat if (page := pages[n])],
            axes=axes,
            shape=part.shape + shape[leading:],
        )
        for part in [each[0] for each in parts if each] + unfinished
    ]
    if len(numbers) < planned:
        note = f"the acquisition stopped after {len(numbers)} of {planned} planes"
        more = "; those of an unfinished stack are a further input"
        stacks[0] = stacks[0]._replace(note=note + more * bool(unfinished))
    return stacks


def _acquired(grid: np.ndarray, axes: str) -> list[np.ndarray]:
    """Split a grid of page numbers (-1 for none) into whole time points and the remainder."""
    if (grid < 0).all():
        return []
    if grid.ndim:
        grid = grid[tuple(slice(along.max() + 1) for along in np.nonzero(grid >= 0))]
    if (grid >= 0).all():
        return [grid]
    # It was stopped along the slowest axis, which the order in the file need not show.
    for axis in sorted(range(grid.ndim), key=lambda axis: axes[axis] != "T"):
        whole, last = np.split(grid, [-1], axis)
        if whole.size and (whole >= 0).all():
            return [whole, *_acquired(last, axes)]
    raise InputError("the stack has lost pages, or another file of its set is missing")
