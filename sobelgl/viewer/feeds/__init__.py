"""Where the window's frames come from: `files`, or a program's `arrays`."""

from typing import NamedTuple, Protocol

from sobelgl.engines.frame import Engine, Frame
from sobelgl.files.source import Source
from sobelgl.filter.passes import Spacing
from sobelgl.viewer.state import State
from sobelgl.viewer.state.axes import Axes, Position
from sobelgl.viewer.tasks import Workers


class Stack(Protocol):
    """Frames of one size and type. Any thread may read them."""

    axes: Axes
    size: tuple[int, int]  # pixels across and down
    live: bool  # whether it is a program's array, which the next stack replaces

    def voxel(self, given: Spacing | None) -> Spacing:
        """Return the sides of its voxels. Raises InputError if it is not a volume."""

    def read(self, position: Position, halo: int = 0) -> Frame:
        """Return a frame with that halo of slices, where it is stored. May raise FileError."""

    def source(self, position: Position) -> Source:
        """Return the source that a frame belongs to, for saving."""


class Scene(NamedTuple):
    """What there is to show. Until the frame asked for has come, the picture may be another."""

    picture: Frame | None = None  # on the window's engine
    name: str = ""
    place: str = ""  # its number among the files, such as 3/20
    notice: str = ""  # stays while its cause does, unlike the state's message
    arrived: bool = False  # the picture, or the notice, is of the frame asked for
    focus: tuple[float, ...] = ()  # each slice's focus, as far as it has been measured


class Feed(Protocol):
    """Gives the loop its frames. Only the loop's thread calls these."""

    engine: Engine
    workers: Workers

    @property
    def stack(self) -> Stack | None:
        """The current stack, if there is one yet."""

    def update(self, state: State) -> State:
        """Serve the state's requests for files, take in a new stack, and fit the state to it."""

    def scene(self, state: State) -> Scene:
        """Return what there is to show, without waiting. The loop is woken when a frame comes."""
