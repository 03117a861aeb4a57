"""What a result keeps of its inputs' axes, scales and coordinates, and what it cannot.

Each is right, or else it is absent and a message says so.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import isclose

from sobelgl.files.formats import Format
from sobelgl.files.geometry import Geometry, Placement, depth_of, ratio
from sobelgl.files.source import Source
from sobelgl.files.write import Target


def stacked(sources: list[Source], as_slices: bool = False) -> Source:
    """Describe sources of one shape along a new first axis, with only what they all share."""
    first = sources[0]
    inner = first.axes
    if any(other.axes != inner for other in sources):
        inner = "Q" * len(inner)
    # Files in a row are most often time points.
    axes = ("Z" if as_slices else "Q" if "T" in inner else "T") + inner
    shape = len(sources), *first.shape
    geometry = _shared_geometry([source.geometry for source in sources])
    if depth_of(axes, shape[:-2]) is None:
        geometry = geometry._replace(spacing=None)
    if "T" not in inner:  # the time between files is not the time between one file's frames
        geometry = geometry._replace(interval=None, clock=None)
    placement = _shared_placement([source.placement for source in sources])
    if as_slices and placement and placement.includes_depth:
        placement = None  # it would misplace every slice but the first
    return replace(first, shape=shape, axes=axes, geometry=geometry, placement=placement)


def _shared_geometry(geometries: list[Geometry]) -> Geometry:
    first = geometries[0]
    every = [each.in_unit(first.unit) for each in geometries]

    def same(values: list[float | None]) -> bool:
        return all(value and isclose(value, values[0] or 0, rel_tol=1e-6) for value in values)

    across, down = zip(*(each.resolution or (0, 0) for each in every), strict=True)
    pixels = same(list(across)) and same(list(down))
    slices = same([each.spacing for each in every])
    placed = all((each.geotags, each.crs) == (first.geotags, first.crs) for each in every)
    return Geometry(
        first.resolution if pixels else None,
        first.unit if pixels or slices else "",
        first.spacing if slices else None,
        first.interval if same([each.interval for each in every]) else None,
        first.geotags if placed else (),
        first.crs if placed else "",
        first.clock if all(each.clock == first.clock for each in every) else None,
    )


def _shared_placement(placements: list[Placement | None]) -> Placement | None:
    first = placements[0]
    kinds = {each and (each.format, each.box) for each in placements}
    if not first or len(kinds) > 1:
        return None
    others = [each.header for each in placements[1:] if each]
    header = first.header.shared(others, len(first.box) + 2)
    return header and Placement(first.format, header, (range(len(placements)), *first.box))


def storable(source: Source, format: Format) -> tuple[Geometry, Placement | None]:
    """Return as much of a source's geometry and placement as a format can hold."""
    geometry, placement = source.geometry, source.placement
    if placement and placement.format != format.name.removesuffix(".gz"):
        placement = None
    if format.name == "tif":
        return geometry._replace(clock=None), placement
    if not format.writer.grid:
        return Geometry(), placement
    if not geometry.resolution or (geometry.unit and not ratio(geometry.unit, "mm")):
        geometry = Geometry(interval=geometry.interval, clock=geometry.clock)
    return geometry._replace(geotags=(), crs=""), placement


def messages(
    sources: list[Source], joined: Source | None, target: Target
) -> Iterator[tuple[Source, str]]:
    """Yield an input and a sentence for whatever a result drops or has to assume."""
    scales = not target.format.writer.colour  # a picture is not for measuring
    for source in sources:
        whole, kept = source.parent or source, _facts(target, source.axes, scales)
        for each in whole.slices or [whole]:
            had = _facts(each, source.axes, scales)
            for suffix in dict.fromkeys(had[name] for name in had if name not in kept):
                lost = [name for name in had if name not in kept and had[name] == suffix]
                result = f"a .{suffix} result"
                if set(lost) - _facts(joined or source, source.axes, scales).keys():
                    result += " for each input" if joined or whole.slices else " of whole axes"
                verb, them = ("are", "them") if lost[1:] or lost[0][-1] == "s" else ("is", "it")
                remedy = f"{result} would keep {them}" if suffix else "sobelgl cannot place them"
                names = " and ".join(filter(None, [", ".join(lost[:-1]), lost[-1]]))
                yield each, f"its {names} {verb} dropped; {remedy}"
    if target.format.writer.grid:
        yield from ((sources[0], text) for text in target.format.load_writer().assumptions(target))
    elif target.geometry.resolution and not target.geometry.unit:
        yield sources[0], "its pixel size has no unit, so the result's has none"


def _facts(image: Source | Target, axes: str, scales: bool) -> dict[str, str]:
    """Return the name of each thing that is known along these axes, and a format that holds it."""
    geometry, placement = image.geometry, image.placement
    has_affine = placement is not None and placement.format == "nii"
    known = {
        "pixel size": geometry.resolution or has_affine,
        "slice spacing": (geometry.spacing or has_affine) and set(axes) & set("ZQI"),
        "time step": (geometry.interval or geometry.clock) and set(axes) & set("TI"),
    }
    suffix = "nii" if has_affine or geometry.clock else "tif"
    found = {name: suffix for name in known if scales and known[name]}
    found |= dict.fromkeys(placement.header.names, placement.format) if placement else {}
    return found | ({"map coordinates": "tif"} if geometry.geotags else {})
