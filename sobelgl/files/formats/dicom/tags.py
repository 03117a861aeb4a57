"""Reads a DICOM header's tags. An optional tag that is malformed counts as absent."""

import re
from math import isfinite
from typing import Any

import numpy as np

from sobelgl.core.errors import InputError
from sobelgl.files.geometry import Geometry, even_step

# A file of several frames that has one of these is a time series.
OF_TIME = "FrameTime FrameTimeVector CineRate TimeSlotVector TimeSliceVector"
# Nuclear medicine's other indices, which are neither time nor depth.
OF_VIEWS = "EnergyWindowVector DetectorVector RotationVector AngularViewVector"


def value(header: Any, keyword: str) -> Any:
    """Return a tag's value, or None if it is absent or malformed."""
    try:
        return header.get(keyword)
    except Exception:  # pydicom converts a value when it is asked for, and fails in many ways
        return None


def numbers(header: Any, keyword: str, count: int = 0) -> tuple[float, ...]:
    """Return a tag's numbers, or nothing unless all are finite and there are `count` of them."""
    metadata = value(header, keyword)
    try:
        # Writers in some locales use a decimal comma.
        found = tuple(float(str(each).replace(",", ".")) for each in np.atleast_1d(metadata))
    except ValueError:
        return ()
    return found if all(map(isfinite, found)) and count in (0, len(found)) else ()


def number(header: Any, keyword: str) -> float:
    """Return a tag's first number, or 0."""
    return (*numbers(header, keyword), 0.0)[0] if keyword in header else 0.0


class FrameTags:
    """One frame's attributes, from its own functional groups, the shared ones, or the top level."""

    def __init__(self, header: Any, index: int) -> None:
        own = value(header, "PerFrameFunctionalGroupsSequence") or []
        shared = value(header, "SharedFunctionalGroupsSequence") or []
        self._header, self._groups = header, [*own[index : index + 1], *shared]

    def group(self, name: str) -> Any:
        """Return the functional group of that name, or else the whole header."""
        items = (value(group, f"{name}Sequence") for group in self._groups)
        return next((found[0] for found in items if found), self._header)

    def position(self) -> tuple[float, ...]:
        """Return the first pixel's position in millimetres, or nothing."""
        return numbers(self.group("PlanePosition"), "ImagePositionPatient", 3)

    def directions(self) -> tuple[float, ...]:
        """Return the direction cosines of the rows and the columns, if they span a plane."""
        found = numbers(self.group("PlaneOrientation"), "ImageOrientationPatient", 6)
        return found if any(found[:3]) and any(found[3:]) and found[:3] != found[3:] else ()

    def moment(self) -> tuple[float, ...]:
        """Return a key that sorts the frames at one position by time."""
        content, top = self.group("FrameContent"), self._header
        return (
            number(content, "TemporalPositionIndex") or number(top, "TemporalPositionIdentifier"),
            number(top, "AcquisitionNumber"),
            number(self.group("MREcho"), "EffectiveEchoTime") or number(top, "EchoTime"),
            number(top, "EchoNumbers"),
            number(self.group("CardiacSynchronization"), "NominalCardiacTriggerDelayTime")
            or number(top, "TriggerTime"),
        )

    def times(self) -> tuple[float, ...]:
        """Return the seconds since the series' start and since midnight; 0 where unknown."""
        top = self._header
        dated = value(self.group("FrameContent"), "FrameAcquisitionDateTime")
        text = str(dated or value(top, "AcquisitionDateTime") or "")[8:]
        found = re.match(
            r"(\d\d):?(\d\d):?(\d\d(\.\d+)?)", text or str(value(top, "AcquisitionTime"))
        )
        of_day = 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else 0.0
        return number(top, "FrameReferenceTime") / 1000, of_day

    def period(self) -> float:
        """Return the seconds between time points that the header states, or 0."""
        top = self._header
        # Only an echo-planar sequence takes a whole volume in one repetition.
        planar = "EP" in str(value(top, "ScanningSequence") or "EP")
        stated = number(top, "TemporalResolution") or planar * number(top, "RepetitionTime")
        return max(0, stated) / 1000

    def b_value(self) -> float:
        """Return the diffusion b-value, or 0."""
        return number(self.group("MRDiffusion"), "DiffusionBValue")

    def rescale(self) -> tuple[float, float]:
        """Return the slope and intercept. Raises InputError if the slope is malformed."""
        group = self.group("PixelValueTransformation")
        for where, keyword in ((group, "RescaleSlope"), (self._header, "DoseGridScaling")):
            if slope := number(where, keyword):
                return slope, number(group, "RescaleIntercept")
            if str(value(where, keyword) or "").strip() and not numbers(where, keyword):
                raise InputError(f"its {keyword} is not a number, so its values are unknown")
        return 1.0, number(group, "RescaleIntercept")

    def window(self) -> tuple[float, float] | None:
        """Return the values at black and white, if the file gives them."""
        group = self.group("FrameVOILUT")
        centres, width = numbers(group, "WindowCenter"), number(group, "WindowWidth")
        return (centres[0] - width / 2, centres[0] + width / 2) if centres and width > 0 else None

    def geometry(self) -> Geometry:
        """Return the calibration. Its spacing is only for a multi-frame file with no positions."""
        group = self.group("PixelMeasures")
        sizes = numbers(group, "PixelSpacing", 2) or numbers(self._header, "ImagerPixelSpacing", 2)
        resolution = (1 / sizes[1], 1 / sizes[0]) if sizes and min(sizes) > 0 else None
        spacing = abs(number(group, "SpacingBetweenSlices")) or None
        steps = numbers(self._header, "FrameTimeVector")[1:]
        interval = max(0, number(self._header, "FrameTime") or even_step(steps)) / 1000 or None
        return Geometry(resolution, "mm" if resolution or spacing else "", spacing, interval)


def axes(header: Any, frames: int) -> dict[str, int]:
    """Return the letter and length of each axis of a file whose frames have no positions."""
    if frames == 1:
        return {}
    depth = len(set(numbers(header, "SliceVector", frames)))
    if depth and not frames % depth:  # slices vary fastest, within the time slots of a gated scan
        return {axis: n for axis, n in (("T", frames // depth), ("Z", depth)) if n > 1}
    if any(len(set(numbers(header, keyword))) > 1 for keyword in OF_VIEWS.split()):
        return {"I": frames}
    return {"T" if any(keyword in header for keyword in OF_TIME.split()) else "Z": frames}


def padding(header: Any) -> tuple[float, float] | None:
    """Return the lowest and highest stored values that mean no data, if there are any."""
    for prefix in ("", "Float", "DoubleFloat"):
        if first := numbers(header, f"{prefix}PixelPaddingValue", 1):
            limits = np.array([*first, *numbers(header, f"{prefix}PixelPaddingRangeLimit", 1)])
            if not prefix:  # writers often give the value the wrong signedness
                signed = number(header, "PixelRepresentation")
                limits = limits.astype(np.int64).astype(np.int16 if signed else np.uint16)
            return limits.min().item(), limits.max().item()
    return None


def has_modality_table(header: Any) -> bool:
    """Return whether the header has a Modality LUT that is not empty."""
    table = (value(header, "ModalityLUTSequence") or [None])[0]
    return bool(numbers(table, "LUTDescriptor", 3) and value(table, "LUTData"))
