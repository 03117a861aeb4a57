"""Groups the frames of a DICOM series into stacks, and orders them."""

from collections import defaultdict
from math import isclose
from typing import NamedTuple

import numpy as np

from sobelgl.files.geometry import NO_FORM, Affines, Geometry, Placement, even_step

ANGLE = 0.005  # the most by which direction cosines may differ within a stack
SCANNER = 1  # NIfTI's code for a scanner's own space
DAY = 86400  # seconds


class Place(NamedTuple):
    """Where and when a frame was taken."""

    position: tuple[float, ...]  # mm; empty if unknown
    directions: tuple[float, ...]  # cosines of its rows and its columns; empty if unknown
    moment: tuple[float, ...]  # time point, acquisition, echo time, echo, trigger time
    instance: float
    b_value: float
    times: tuple[float, ...]  # in seconds, by each of several clocks
    period: float


class Arrangement(NamedTuple):
    """The order and axes of a stack's frames."""

    order: list[int]
    shape: tuple[int, ...]
    axes: str  # empty where nothing tells
    spacing: float | None = None
    flaw: str = ""  # why the frames are not a regular grid
    has_gap: bool = False  # whether a lost file could be the cause
    usual_step: float = 0.0  # mm from one position to the next, if there is a flaw


def by_orientation(places: list[Place]) -> list[list[int]]:
    """Return the indices of each group of frames that share an orientation."""
    leaders, leader_of = np.empty((0, 6)), dict[object, int]()
    groups = defaultdict(list)
    for index, place in enumerate(places):
        if place.directions not in leader_of:
            directions = place.directions or (0,) * 6
            near = np.flatnonzero(abs(leaders - directions).max(1) < ANGLE)
            leader_of[place.directions] = near[0] if near.size else len(leaders)
            if not near.size:
                leaders = np.vstack([leaders, directions])
        groups[leader_of[place.directions]].append(index)
    return list(groups.values())


def layout(places: list[Place], pixel: float) -> Arrangement:
    """Order slices along their normal, with repeated positions as a leading axis.

    Positions that differ by a small part of `pixel`, in mm, count as the same.
    """
    if not all(place.position for place in places):
        order = sorted(range(len(places)), key=lambda index: places[index].instance)
        moments = len({(place.moment[0], *place.moment[2:]) for place in places})
        axes = "" if moments == 1 else "T" if moments == len(places) else "I"
        return Arrangement(order, (len(places),), axes)
    depths = _depths(places)
    ascending = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[ascending]) > pixel / 50) + 1
    slices = _repeats_in_order([sorted(each) for each in np.split(ascending, starts)], places)
    counts = {len(each) for each in slices}
    turns = sorted(
        (turn, z, int(n)) for z, each in enumerate(slices) for turn, n in enumerate(each)
    )
    order = [index for _, _, index in turns]
    offsets = np.array([places[each[0]].position for each in slices])
    offsets -= offsets[0]
    distances = np.linalg.norm(np.diff(offsets, axis=0), axis=1)
    usual = float(np.median(distances)) if distances.size else 0.0
    if len(counts) > 1:
        flaw = (
            f"its {len(slices)} positions have from {min(counts)} to {max(counts)} frames each, so "
            "the frames are given in a row, one pass after another, with no spacing"
        )
        return Arrangement(order, (len(order),), "I", flaw=flaw, has_gap=True, usual_step=usual)

    lengths = {axis: n for axis, n in (("T", counts.pop()), ("Z", len(slices))) if n > 1}
    found = Arrangement(order, tuple(lengths.values()), "".join(lengths))
    steps = np.diff([depths[each[0]] for each in slices])
    if not steps.size:
        return found
    spacing = float(steps.mean())
    # Positions are often rounded to hundredths of a millimetre.
    tolerance = min(0.1 * spacing, 0.01 * spacing + 0.02)
    if np.ptp(steps) > tolerance:
        flaw = (
            f"its slices are from {steps.min():g} to {steps.max():g} mm apart, so it has no spacing"
        )
        return found._replace(flaw=flaw, has_gap=True, usual_step=usual)
    sideways = np.sqrt(np.maximum((offsets**2).sum(1) - np.r_[0, steps.cumsum()] ** 2, 0))
    if sideways.max() > max(pixel / 2, 0.002 * steps.sum()):
        flaw = "its slices are not stacked squarely, as with a tilted gantry, so it has no spacing"
        return found._replace(flaw=flaw, usual_step=usual)
    return found._replace(spacing=float(f"{spacing:.9g}"))


def interval(repeats: list[Place]) -> float | None:
    """Return the seconds between one position's repeats, if they are even steps in time alone."""
    if len({(*each.moment[2:4], each.b_value) for each in repeats}) > 1:
        return None
    period = repeats[0].period
    for times in zip(*((each.moment[4] / 1000, *each.times) for each in repeats), strict=True):
        if len(set(times)) > 1:
            step = even_step(np.diff(times) % DAY)
            step = period if isclose(step, period, rel_tol=0.01) else float(f"{step:.7g}")
            return step if 0 < step < DAY / 2 else None
    return (len({each.moment for each in repeats}) == len(repeats) and period) or None


def placement(places: list[Place], layout: Arrangement, geometry: Geometry) -> Placement | None:
    """Return where the scanner had each voxel, or None unless the ordered slices step evenly."""
    first, depth = places[0], layout.shape[-1] if layout.axes.endswith("Z") else 1
    located = all(each.position and each.directions for each in places)
    if not (located and geometry.resolution) or layout.has_gap:
        return None
    positions = np.array([each.position for each in places]).reshape(-1, depth, 3)
    step = (
        (positions[0, -1] - positions[0, 0]) / (depth - 1)
        if depth > 1
        else normal(first.directions)
    )
    strays = np.abs(positions - (positions[0, 0] + np.outer(range(depth), step)))
    if strays.max() > max(0.5 / max(geometry.resolution), 0.1 * np.linalg.norm(step)):
        return None
    in_plane = np.reshape(first.directions, (2, 3)).T / geometry.resolution
    # DICOM's axes point to the left and the back, and NIfTI's the other way.
    rows = np.column_stack([in_plane, step, first.position]) * [[-1], [-1], [1]]
    sform = (*rows.ravel().tolist(), 0.0, 0.0, 0.0, 1.0), SCANNER
    box = tuple(map(range, layout.shape)) + (range(1),) * (depth == 1)
    return Placement("nii", Affines(sform, NO_FORM if layout.flaw else sform), box)


def normal(directions: tuple[float, ...]) -> np.ndarray:
    """Return the unit normal of a plane, or the z axis if its directions are unknown."""
    across = np.cross(directions[:3], directions[3:]) if directions else np.zeros(3)
    return across / length if (length := np.linalg.norm(across)) else np.array([0.0, 0, 1])


def _depths(places: list[Place]) -> np.ndarray:
    positions = np.array([place.position for place in places])
    if places[0].directions:
        return positions @ normal(places[0].directions)
    return positions[:, np.ptp(positions, axis=0).argmax()]


def _repeats_in_order(slices: list[list[int]], places: list[Place]) -> list[list[int]]:
    """Sort repeats by time of acquisition, unless that would mix b-values within a volume."""
    for each in slices:
        each.sort(key=lambda n: (places[n].moment, places[n].instance, places[n].b_value))
    if len({tuple(places[index].b_value for index in each) for each in slices}) > 1:
        for each in slices:
            each.sort(key=lambda index: places[index].b_value)
    return slices
