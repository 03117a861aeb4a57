"""Playing a stack."""

import time

from sobelgl.viewer.state import State

FRAME_PERIOD = 1 / 60  # in seconds; a slower screen sets the rate instead


class Playback:
    """Advances through the frames at a steady rate."""

    def __init__(self) -> None:
        self._due = 0.0

    @property
    def wait(self) -> float:
        """Seconds until the next frame is due."""
        return max(0.0, self._due - time.monotonic())

    def update(self, state: State, arrived: bool) -> State:
        """Ask for the next frame once it is due and this one has `arrived`, so none is skipped."""
        if not (state.playing and arrived) or self.wait:
            return state
        self._due = max(self._due + FRAME_PERIOD, time.monotonic())
        return state._replace(position=state.axes.moved(state.position, state.axes.played, 1))
