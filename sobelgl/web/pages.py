"""The newest picture, and the pages that watch it. Each page is served by a thread of its own."""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import imagecodecs
import numpy as np

STILL_SECONDS = 0.15  # seconds without a new picture, after which the exact one is sent
MOST_IN_FLIGHT = 2  # pictures that a page has not yet drawn; any others are dropped


class Screenshot:
    """A drawn frame, which is encoded only if a page is ready for it."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.still_at = pixels, time.monotonic() + STILL_SECONDS

    @cached_property
    def quick(self) -> bytes:
        """The frame as a JPEG."""
        return bytes(imagecodecs.jpeg8_encode(self._upright, 85))

    @cached_property
    def exact(self) -> bytes:
        """The frame as a PNG."""
        sub = imagecodecs.PNG.FILTER.SUB
        return bytes(imagecodecs.png_encode(self._upright, level=1, filter=sub))

    @property
    def _upright(self) -> np.ndarray:
        return np.ascontiguousarray(self.pixels[::-1])  # OpenGL's rows run upward


class Status(NamedTuple):
    """What a page shows besides the picture."""

    title: str = "sobelgl"
    ended: bool = False


class Client:
    """One page's state. Change it through `Broadcast`."""

    def __init__(self) -> None:
        self.in_flight, self.gone = 0, False
        self.told: Status | None = None


class Broadcast:
    """The newest picture and status. Any thread may call it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.shot: Screenshot | None = None
        self.status = Status()

    def publish(self, shot: Screenshot | None, status: Status | None = None) -> None:
        """Replace the picture, and perhaps the status."""
        with self._changed:
            self.shot, self.status = shot, status or self.status
            self._changed.notify_all()

    def acknowledge(self, page: Client, *, gone: bool = False) -> None:
        """Note that a page has drawn a picture, or has gone."""
        with self._changed:
            page.in_flight, page.gone = max(0, page.in_flight - 1), gone
            self._changed.notify_all()

    def repeat_status(self, page: Client) -> None:
        """Send a page the status again, which shows it that its link works."""
        with self._changed:
            page.told = None
            self._changed.notify_all()

    def wait_for_end(self, seconds: float) -> bool:
        """Sleep, but only until the viewer has ended, and return whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: self.status.ended, seconds)

    def serve(self, page: Client, send: Callable[[bytes | Status], object]) -> None:
        """Send a page each change, until it has gone or the viewer has ended."""
        shown: Screenshot | None = None
        is_exact = False
        while not page.gone:
            with self._changed:
                shot, status = self.shot, self.status
                outdated = shot is not shown or not is_exact
                ready = shot and outdated and (page.in_flight < MOST_IN_FLIGHT or status.ended)
                rest = shot.still_at - time.monotonic() if shot and not status.ended else 0
                if ready and (shot is not shown or rest <= 0):
                    page.in_flight += 1
                else:
                    shot = None
                    if status == page.told and not page.gone:
                        self._changed.wait(rest if ready else None)
                        continue
            if shot:
                shown, is_exact = shot, rest <= 0
                send(shot.exact if is_exact else shot.quick)
            if status != page.told:
                page.told = status
                send(status)
                if status.ended:
                    return
