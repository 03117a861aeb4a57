"""A file's frames, or a run of like files, and the reading of them ahead of the screen."""

from concurrent.futures import Future
from functools import partial
from itertools import groupby
from math import prod

from sobelgl.core.errors import InputError
from sobelgl.core.threads import locked_cache
from sobelgl.engines.frame import Frame
from sobelgl.files.source import Source
from sobelgl.files.stream import slab_reader
from sobelgl.files.volumes import voxel
from sobelgl.filter.passes import Spacing
from sobelgl.viewer.state import State
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.tasks import Workers

PREFETCH_PIXELS, PREFETCH_FRAMES = 1 << 25, 8


def runs(sources: list[Source]) -> list[list[Source]]:
    """Group neighbouring single frames of one size and type."""

    def kind(source: Source) -> object:
        alike = source.shape, source.dtype.kind, source.dtype.itemsize, source.part
        return alike if source.frames == 1 else source

    return [list(run) for _, run in groupby(sources, kind)]


class FileStack:
    """A `Stack` of one file's frames, or of a run of like files."""

    live = False

    def __init__(self, sources: list[Source]) -> None:
        self.sources, first = sources, sources[0]
        self.axes = Axes.of(first.axes, first.shape[:-2], first.starts)
        if len(sources) > 1:
            self.axes = Axes.of("#", (len(sources),))
        self.size = first.shape[-1], first.shape[-2]
        self._reader = locked_cache(1, slab_reader)

    def source(self, position: Position) -> Source:
        """Return the source that a frame belongs to."""
        return self.sources[position.depth if len(self.sources) > 1 else 0]

    def voxel(self, given: Spacing | None) -> Spacing:
        """Return the sides of its voxels. Raises InputError if it is not a volume."""
        if len(self.sources) > 1:
            raise InputError("start with --volume to take these files as the slices of a volume")
        return voxel(self.sources[0], given)

    def read(self, position: Position, halo: int = 0) -> Frame:
        """Read a frame with that halo of slices. Raises FileError if that fails."""
        source = self.source(position)
        if source.frames == 1:
            return slab_reader(source)(0, halo)
        return self._reader(source)(self.axes.number(position), halo)


class Prefetcher:
    """Reads the frame that is asked for, and then its neighbours."""

    def __init__(self, stack: FileStack, workers: Workers, halo: int = 0) -> None:
        self._stack, self._workers, self._halo = stack, workers, halo
        self.reads = stack, halo
        self._loads: dict[Position, Future[Frame]] = {}
        self._asked: list[Position] = []  # those not yet shown or passed over

    def close(self) -> None:
        """Cancel the reads that have not started."""
        for load in self._loads.values():
            load.cancel()

    def latest(self, state: State) -> tuple[Position, Future[Frame]] | None:
        """Return the frame asked for or, until it has been read, an earlier request that has.

        Reads take uneven times, so skipping to the newest would leave nothing for the next refresh.
        """
        wanted, loads = state.position, self._loads
        near = self._neighbours(state)
        for position in loads.keys() - {wanted, *near}:
            if loads[position].cancel() or position not in self._asked:
                del loads[position]
        ready = wanted in loads and loads[wanted].done()
        for position in (wanted, *(near if ready or state.playing else ())):
            if position not in loads:
                read = partial(self._stack.read, position, self._halo)
                loads[position] = self._workers.start(read)
        self._asked = [*(at for at in self._asked if at in loads and at != wanted), wanted]
        for position in (wanted, *self._asked):
            if loads[position].done():
                del self._asked[: self._asked.index(position) + 1]
                return position, loads[position]
        return None

    def _neighbours(self, state: State) -> list[Position]:
        axes, at = self._stack.axes, state.position
        room = min(PREFETCH_FRAMES, PREFETCH_PIXELS // prod(self._stack.size))
        if state.playing:
            return [axes.moved(at, axes.played, by) for by in range(1, room + 1)]
        moves = ("depth", 1), ("depth", -1), ("time", 1), ("depth", 2), ("depth", -2), ("time", -1)
        return [axes.moved(at, along, by) for along, by in moves[:room]]
