"""The command's parsed arguments, and its exit statuses."""

from dataclasses import dataclass, fields
from pathlib import Path

from sobelgl.files.reading import Pick, Raw, Reading
from sobelgl.options import Options

DONE, DIFFERS, STOPPED = 0, 1, 2


@dataclass(frozen=True)
class Arguments(Options):
    """The filter's options, with the inputs and what to do with them."""

    images: tuple[Path, ...] = ()
    doctor: bool = False
    sharpness: bool = False
    serve: int | None = None
    frames: int | None = None
    backend: str = "auto"
    device: int | None = None

    raw: Raw | None = None
    select: tuple[Pick, ...] = ()

    output: str | None = None
    format: str | None = None
    overwrite: bool = False

    headless: bool = False
    reference: Path | None = None
    reference_raw: Raw | None = None
    tolerance: float = 0.0
    ignore_border: bool = False
    diff: str | None = None
    json: bool = False

    given: frozenset[str] = frozenset()  # the fields that the command line set

    @property
    def reading(self) -> Reading:
        """The options for reading the inputs."""
        return Reading(self.raw, self.select, self.nodata, self.volume)

    @property
    def options(self) -> Options:
        """The filter's options alone."""
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
