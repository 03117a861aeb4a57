"""From starting the process to its first line of output."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import imagecodecs
from measure import Row, picture

CACHES = (
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
)


def first_line(arguments: list, caches: str) -> float:
    environment = {**os.environ, **dict.fromkeys(CACHES, caches)}
    command, start = [sys.executable, "-u", "-m", "sobelgl", *arguments], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - start
        process.communicate()
    assert process.returncode == 0
    return seconds


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "picture.png")
        path.write_bytes(imagecodecs.png_encode(picture((1024, 1024), "uint16")))
        window = [path, "--frames", "1"]
        yield Row("first picture, nothing compiled yet", "1024x1024", first_line(window, folder))
        yield Row(
            "first picture", "1024x1024", median(first_line(window, folder) for _ in range(5))
        )
        yield Row("--help", "", median(first_line(["--help"], folder) for _ in range(5)))
