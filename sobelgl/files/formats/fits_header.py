"""The coordinates in a FITS header: which keys hold them, and what selecting and joining leave."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sobelgl.core.errors import InputError

try:
    from astropy.io import fits as fits
except ImportError:
    raise InputError('FITS needs astropy: pip install ".[fits]" in sobelgl\'s folder') from None

# The groups are axis numbers. A last letter names an alternative set of coordinates.
OF_AXES = re.compile(
    r"(?:C(?:TYPE|UNIT|RVAL|RPIX|DELT|ROTA|NAME|RDER|SYER)(\d)"
    r"|(?:PC|CD)0*(\d)_?0*(\d)|P[VS](\d)_\d+)[A-Z]?"
)
# The other keys on which a pixel's place in the sky depends: its frame, and distortions.
OF_THE_SKY = re.compile(
    r"(RADESYS|EQUINOX|LONPOLE|LATPOLE)[A-Z]?|RADECSYS|EPOCH|[AB]P?_(ORDER|\d+_\d+)"
    r"|(C[PQ]DIS|D[PQ]|D2IM|D2IMDIS|WAT|AMD[XY]|CNPIX|PPO)\d.*|PLT(RA|DEC).*"
)
NAMES = {
    "sky coordinates": re.compile(r"(CTYPE|CRVAL|CDELT|CD[12]_|AMDX)[12][A-Z]?"),
    "planes' coordinates": re.compile(r"(CTYPE|CRVAL|CDELT|CD[3-9]_)[3-9][A-Z]?"),
}
CELESTIAL = re.compile(r"(RA--|DEC-|.LON|.LAT|..LN|..LT)-")
TIMES = "TIME TAI TT TDT ET IAT UT UT1 UTC GMT GPS TCG TCB TDB LOCAL MJD JD"
LETTERS = dict.fromkeys(TIMES.split(), "T") | {"STOKES": "C", "RGB": "C"}


class Headers(NamedTuple):
    """What a FITS result takes from its source."""

    own: Any
    primary: Any  # the file's first header, if the image is an extension
    tables: bytes  # whole units, which follow the file's last image

    @property
    def names(self) -> list[str]:
        """What the user calls the coordinates that it has."""
        return [name for name, keys in NAMES.items() if any(map(keys.fullmatch, self.own))]

    def shared(self, others: Sequence["Headers"], axes: int) -> "Headers | None":
        """Return what all the headers say of their first axes, or None if the sky differs."""
        every = self, *others
        own, differing = _common([each.own for each in every])
        last_axes = {max(axes_of(key), default=0) for key in differing}
        if last_axes & {1, 2} or any(map(OF_THE_SKY.fullmatch, differing)):
            return None
        if any(each.tables != self.tables for each in others):
            return None
        axes = 2 if last_axes - {0} else axes
        for key in {key for each in every for key in each.own if max(axes_of(key) or [0]) > axes}:
            value = optional(self.own, key)
            if (min(axes_of(key)) <= 2 and value) or CELESTIAL.match(str(value)):
                return None  # the sky depends on an axis that is lost
            for lost in (key, *own["WCSAXES*"]):
                own.remove(lost, ignore_missing=True, remove_all=True)
        primaries = [each.primary for each in every]
        has_primary = all(each is not None for each in primaries)
        return Headers(own, _common(primaries)[0] if has_primary else None, self.tables)


def _common(headers: list[Any]) -> tuple[Any, set[str]]:
    """Return a header of the cards that all have, and the keys of the others."""
    said = [{(card.keyword, _value(card)) for card in header.cards} for header in headers]
    common = set.intersection(*said)
    cards = [card for card in headers[0].cards if (card.keyword, _value(card)) in common]
    return fits.Header(cards, copy=True), {key for key, _ in set.union(*said) - common}


def axes_of(key: str) -> list[int]:
    """Return the axes, counted from 1, whose coordinates a key describes."""
    found = OF_AXES.fullmatch(key)
    return [int(axis) for axis in found.groups() if axis] if found else []


def letters(header: Any, count: int) -> str:
    """Return the names of that many leading axes, as `Source.axes` has them."""
    types = (str(optional(header, f"CTYPE{axis}")) for axis in range(count + 2, 2, -1))
    return "".join(LETTERS.get(re.split(r"[-( ]", each.upper())[0], "Q") for each in types)


def move_origin(header: Any, axis: int, by: int) -> None:
    """Keep the coordinates true once an axis has lost its first planes. It need have no CTYPE."""
    for version in {key[-1].strip("0123456789") for key in header if axis in axes_of(key)}:
        key = f"CRPIX{axis}{version}"
        if isinstance(old := optional(header, key) or 0, int | float):
            header[key] = old - by


def optional(header: Any, *keys: str) -> object:
    """Return the value of the first key that is there, or None if it is absent or malformed."""
    return next((_value(header.cards[key]) for key in keys if key in header), None)


def _value(card: Any) -> object:
    try:
        return None if card.value is fits.card.UNDEFINED else card.value
    except fits.VerifyError:
        return None
