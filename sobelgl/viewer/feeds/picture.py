"""The frame on the screen, and the numbers that are read from it."""

from dataclasses import dataclass, replace
from math import isnan

from sobelgl.core import reference
from sobelgl.core.settings import Region, Settings
from sobelgl.engines import Engine, Loaded, LoadedFrame
from sobelgl.files.source import Frame, Source
from sobelgl.jobs.colours import loaded_colour


@dataclass(frozen=True, eq=False)
class Picture(LoadedFrame):
    """A loaded frame, and how its file wants it shown."""

    span: int = 0  # as in `Frame`
    inverted: bool = False
    bottom_up: bool = False
    unit: str = ""

    @classmethod
    def of(
        cls, samples: Loaded, frame: Frame, source: Source | None, engine: Engine | None = None
    ) -> "Picture":
        """Combine a loaded frame with its scale, and any file's way of showing it.

        Its colours will be loaded on `engine`, if they are to be drawn.
        """
        scale = frame.offset, frame.scale, frame.intercept
        picture = cls(samples, *scale, loaded_colour(frame, engine), frame.span)
        if not source:
            return picture
        return replace(
            picture, inverted=source.inverted, bottom_up=source.bottom_up, unit=source.value_unit
        )

    def readout(self, x: int, y: int, edges: Settings) -> list[tuple[str, str]]:
        """Return the status bar's labels and numbers for one pixel."""
        pixel = Region(x, y, 1, 1)
        around = pixel.grown(edges.halo, self.samples.shape)
        patch, centre = self.samples.read(around), pixel.relative_to(around)
        each = (Settings(measure=measure, smooth=edges.smooth) for measure in "xy")
        gx, gy = (reference.render(patch, settings, centre).item() for settings in each)
        gradients = (("gx", gx), ("gy", gy)) if not edges.is_volume else ()
        if edges.in_stages():
            result = self.samples.fetch(edges, pixel).item()
        else:
            result = reference.render(patch, edges, centre).item()
        # Through text, so that 0.1 in float32 does not grow digits that the file never had.
        value = self.value(float(str(patch[centre.y, centre.x])))
        shown = f"{round(value, 1) if self.scale != 1 else value:.12g} {self.unit}".strip()
        if self.scale != 1 and not isnan(value):
            # An 8-bit file is filtered at 16 bits, and gx and gy are in those units.
            shown += f" (x{1 / self.scale:.0f} = {value / self.scale:.0f})"
        return [
            ("x", str(x)),
            ("y", str(y)),
            ("value", "missing" if isnan(value) else shown),
            *((name, "-" if isnan(g) else f"{g:.7g}") for name, g in gradients),
            ("result", str(result)),
        ]
