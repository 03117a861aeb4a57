"""`Viewer(serve=True)` at 1280x720, with a client in another process that decodes each picture."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from statistics import median

import imagecodecs
from measure import SHAPES, Row, picture, size
from websockets.sync.client import connect

from sobelgl import Viewer
from sobelgl.engines.cuda.driver import driver_installed


def client(url: str) -> None:
    """Print the seconds between live pictures, and from a key to its picture."""
    with connect(url.replace("http", "ws"), proxy=None, max_size=None) as socket:

        def next_picture() -> float:
            while isinstance(message := socket.recv(), str):
                titles.append(json.loads(message)["title"])
            pixels = imagecodecs.imread(message)
            socket.send('["drawn"]')
            return pixels[100:600:9, 400:900:9].mean()

        titles = []
        socket.send('["size", 1280, 720, 1]')
        for count in (40, 150):  # the first compile, and measure the contrast
            start = time.perf_counter()
            levels = [next_picture() for _ in range(count)]
        between, delays = (time.perf_counter() - start) / count, []
        # The inverted map is the next after grey, and two more keys lead back.
        for keys in ["c", "cc"] * 10:
            start = time.perf_counter()
            for key in keys:
                socket.send(json.dumps(["key", key, 0]))
            while (next_picture() > 128) != ((levels[-1] > 128) ^ (keys == "c")):
                pass
            delays.append(time.perf_counter() - start)
        socket.send('["key", "Esc", 0]')
        print(json.dumps([between, median(delays), titles[-1].rpartition(" - ")[2]]))


def rows() -> Iterator[Row]:
    shape, library = (SHAPES[-1], "cupy") if driver_installed() else ((1024, 1024), "numpy")
    arrays = __import__(library)
    frames = [arrays.asarray(picture(shape, "uint16", seed)) for seed in range(3)]
    with Viewer(serve=True) as viewer:
        command, times = [sys.executable, __file__, viewer.url], []
        with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
            for frame in cycle(frames):
                start = time.perf_counter()
                if not viewer.show(frame):
                    break
                times.append(time.perf_counter() - start)
                time.sleep(0.002)
            between, delay, engine = json.loads(other.stdout.read())
    yield Row(f"{engine}: between pictures", size(shape), between)
    yield Row(f"{engine}: from a key to its picture", size(shape), delay)
    yield Row(f"{engine}: show", size(shape), median(times))


if __name__ == "__main__":
    client(sys.argv[1])
