"""NumPy's archives. Each array is read in place, a frame at a time."""

import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sobelgl.core.errors import InputError
from sobelgl.files.formats import npy
from sobelgl.files.formats.streams import DEFLATE, Stream, inflated
from sobelgl.files.source import Source, require_size

LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and the extra field
STREAMS: dict[int, Callable[[Path, int], Stream]] = {
    zipfile.ZIP_STORED: Stream,
    zipfile.ZIP_DEFLATED: partial(inflated, wbits=DEFLATE),
}


def sources(path: Path) -> list[Source]:
    """Return each image in the archive, after checking its checksum."""
    found = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as file:
                header = npy.NpyHeader.read(file)
                if len(header.shape) < 2 or 0 in header.shape or header.dtype.kind not in "biufc":
                    continue
                require_size(npy.colour_axes(header.shape)[0])
                while file.read(1 << 20):  # zipfile checks the checksum at the end
                    pass
            if member.file_size < header.end:
                raise InputError(f"its array {member.filename} is cut short")
            if member.compress_type not in STREAMS:
                raise InputError("it is not compressed as NumPy does it; save it again with NumPy")
            local = Stream(path).read(member.header_offset, LOCAL_HEADER.size)
            start = member.header_offset + len(local) + sum(LOCAL_HEADER.unpack(local))
            found.append(
                npy.source(path, header, partial(STREAMS[member.compress_type], path, start))
            )
    return found
