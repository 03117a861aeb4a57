"""From files to files, as whole processes, beside an OpenCV script with a thread pool."""

import compileall
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from measure import Row, picture, size

import sobelgl
from sobelgl.core.threads import CORES
from sobelgl.files.finding import discover

SCRIPT = Path(__file__).with_name("opencv_script.py")
LARGE, SMALL = (2048, 2048), (777, 1001)


def georeferenced(path: Path, frame: np.ndarray) -> None:
    import rasterio

    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    form = {"dtype": "uint16", "nodata": 0, "compress": "deflate", "tiled": True}
    with rasterio.open(path, "w", "GTiff", *frame.shape[::-1], 1, **place, **form) as file:
        file.write(np.triu(frame, -1500), 1)


def scan(path: Path, frame: np.ndarray) -> None:
    import nibabel

    slices = np.stack([np.roll(frame, n) for n in range(200)]).view("int16")
    nibabel.Nifti1Image(slices.T, np.eye(4)).to_filename(path)


def sky(path: Path, frame: np.ndarray) -> None:
    from astropy.io import fits

    fits.writeto(path, frame, fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}))


# The kinds of file that are not named .tif, and those that need a library.
FORMATS = {
    "PNG": "png",
    "FITS": "fits",
    "NIfTI of 200 slices": "nii",
    "gzipped NIfTI of 200 slices": "nii.gz",
}
LIBRARIES = {"GeoTIFF": "rasterio", "FITS": "astropy"}
WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "PNG": cv2.imwrite,
    "LZW TIFF": cv2.imwrite,  # in strips of 8 KB
    "Deflate TIFF": lambda path, frame: cv2.imwrite(path, frame, [cv2.IMWRITE_TIFF_COMPRESSION, 8]),
    "GeoTIFF": georeferenced,
    "FITS": sky,
    "NIfTI of 200 slices": scan,
    "gzipped NIfTI of 200 slices": scan,
    "TIFF of 40 frames": lambda path, frame: tifffile.imwrite(
        path, np.stack([np.roll(frame, n) for n in range(40)])
    ),
}


class Job(NamedTuple):
    name: str
    options: str
    error: float = 0  # by which the script's pixels may differ, bar a few
    few: float = 0.001
    peer: str = "OpenCV script"


JOBS = {
    "uint16": Job("uint16", "--dtype uint16"),
    "float32": Job("float32", ""),
    "picture": Job("a picture", "", 1),
    "overlay": Job("an overlay", "--view overlay", 6),
    "smooth": Job("float32, sigma 2", "--smooth 2", 0.05),
    "mask": Job("a mask, sigma 2", "--smooth 2 --threshold 100 --view mask"),
    "select": Job("5 frames of float32", "--select frame=21-25"),
    "outlines": Job("outlines", "--measure canny --smooth 2 --threshold 140:280", few=0.04),
    "georeferenced": Job("float32", "", peer="rasterio and OpenCV script"),
    "sky": Job("float32", "", peer="astropy and OpenCV script"),
    "volume": Job("a volume's edges", "--volume", peer="nibabel and SciPy script"),
}
# The kind of file, how many for two cores, their size, and the jobs that are done on them.
CASES = [
    ("PNG", 24, LARGE, "uint16 picture overlay mask outlines"),
    ("PNG", 300, (480, 640), "uint16"),
    ("PNG", 1000, (64, 64), "uint16"),
    ("LZW TIFF", 40, (1500, 1900), "uint16"),
    ("Deflate TIFF", 40, LARGE, "uint16"),
    ("GeoTIFF", 12, LARGE, "georeferenced"),
    ("GeoTIFF", 200, (256, 256), "georeferenced"),
    ("FITS", 24, LARGE, "sky"),
    ("NIfTI of 200 slices", 1, (512, 512), "volume"),
    ("gzipped NIfTI of 200 slices", 1, (512, 512), "volume"),
    ("TIFF of 40 frames", 1, LARGE, "float32 smooth select"),
    ("PNG", 1, (6007, 5003), "uint16"),
    ("PNG", 1, SMALL, "uint16 picture"),
    ("LZW TIFF", 1, SMALL, "uint16"),
]


def least_times(commands: dict[Path, list]) -> list[float]:
    """The least of two to nine runs, taken in turns. Each command fills its folder."""
    rounds: list[list[float]] = []
    while len(rounds) < 2 or (len(rounds) < 9 and sum(map(sum, rounds)) < 3):
        rounds.append([])
        for folder, command in commands.items():
            shutil.rmtree(folder, ignore_errors=True)
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            rounds[-1].append(time.perf_counter() - start)
    return [min(times) for times in zip(*rounds, strict=True)]


def first_frame(path: Path) -> np.ndarray:
    if path.suffix in (".png", ".tif"):
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)
    read = discover([path])[0][0].reader()
    return read(0).samples


def share_of_bytes(ours: Path, theirs: Path, job: Job) -> float:
    """Makes sure first that the two did the same job."""
    got, wanted = (first_frame(min(out.iterdir())) for out in (ours, theirs))
    assert np.isclose(got, wanted, 0, job.error, equal_nan=True).mean() > 1 - job.few
    written, other = (sum(f.stat().st_size for f in out.iterdir()) for out in (ours, theirs))
    return written / other


def rows() -> Iterator[Row]:
    compileall.compile_dir(sobelgl.__path__[0], quiet=1)  # as pip does
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    for kind, count, shape, jobs in CASES:
        if not find_spec(LIBRARIES.get(kind, "numpy")):
            continue
        with tempfile.TemporaryDirectory() as folder:
            given, ours, theirs = (Path(folder, name) for name in ("in", "ours", "theirs"))
            format, frame = FORMATS.get(kind, "tif"), picture(shape, "uint16")
            given.mkdir()
            for n in range(count):
                WRITERS[kind](given / f"{n:04}.{format}", np.roll(frame, n))
            files = count * min(8, max(1, CORES // 2)) if count > 1 else 1
            for n in range(count, files):
                (given / f"{n:04}.{format}").hardlink_to(given / f"{n % count:04}.{format}")
            inputs = given if count > 1 else min(given.iterdir())
            for key in jobs.split():
                job = JOBS[key]
                command = ["-m", "sobelgl", inputs, "-o", ours, "--format", format]
                script = [SCRIPT, given, theirs, key, f".{format}"]
                seconds = least_times({ours: command + job.options.split(), theirs: script})
                share = share_of_bytes(ours, theirs, job)
                case = f"{files} {kind} to {job.name} ({share:.0%} of the bytes)"
                yield Row(case, size(shape), seconds[0], job.peer, seconds[1])
            if "frames" in kind:
                (seconds,) = least_times({ours: ["-m", "sobelgl", inputs, "--sharpness"]})
                yield Row(f"1 {kind} to sharpness and focus", size(shape), seconds)
