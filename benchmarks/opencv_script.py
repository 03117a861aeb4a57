"""The same files with OpenCV and a thread pool: opencv_script.py FOLDER RESULTS JOB SUFFIX"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

BORDER = {"borderType": cv2.BORDER_REPLICATE}


def edges(frame: np.ndarray) -> np.ndarray:
    gx, gy = (cv2.Sobel(frame, cv2.CV_32F, dx, 1 - dx, **BORDER) for dx in (1, 0))
    return cv2.add(cv2.absdiff(gx, 0, gx), cv2.absdiff(gy, 0, gy), gx)


def narrowed(values: np.ndarray) -> np.ndarray:
    return cv2.min(values, 65535, values).astype(np.uint16)


def smoothed(frame: np.ndarray) -> np.ndarray:
    return edges(
        cv2.GaussianBlur(frame.astype(np.float32), (17, 17), 2, borderType=cv2.BORDER_REFLECT)
    )


def picture(frame: np.ndarray) -> np.ndarray:
    values = edges(frame)
    values *= 65535 / np.percentile(values[values > 0], 99.5)
    return narrowed(values)


def overlay(frame: np.ndarray) -> np.ndarray:
    low, high = np.percentile(frame[:: len(frame) // 64], [0.3, 99.7])
    grey = cv2.addWeighted(frame, 255 / (high - low), frame, 0, -255 * low / (high - low), dtype=0)
    under = cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=0.7), cv2.COLOR_GRAY2BGR)
    ink = cv2.merge([np.full(frame.shape, level, np.uint8) for level in (26, 191, 255)])
    share = picture(frame) / np.float32(65535)
    return cv2.blendLinear(ink, under, share, 1 - share)


def outlines(frame: np.ndarray) -> np.ndarray:
    blurred = cv2.GaussianBlur(frame, (17, 17), 2).view(np.int16)
    gx, gy = (cv2.Sobel(blurred, cv2.CV_16S, dx, 1 - dx) for dx in (1, 0))
    return cv2.Canny(gx, gy, 140, 280, L2gradient=True)


JOBS = {
    "outlines": outlines,
    "float32": edges,
    "uint16": lambda frame: narrowed(edges(frame)),
    "picture": picture,
    "overlay": overlay,
    "smooth": smoothed,
    "mask": lambda frame: cv2.compare(smoothed(frame), 100, cv2.CMP_GE),
    "select": edges,
    "georeferenced": edges,
}


def convert(path: Path, each=map) -> None:
    name = results / path.with_suffix(suffix).name
    if job == "georeferenced":
        import rasterio

        with rasterio.open(path) as given:
            profile = {**given.profile, "dtype": "float32", "nodata": np.nan, "compress": None}
            frame = given.read(1, masked=True, out_dtype="float32").filled(np.nan)
        with rasterio.open(name, "w", **profile) as result:
            result.write(edges(frame), 1)
        return
    if job == "sky":
        from astropy.io import fits

        frame, header = fits.getdata(path, header=True)
        fits.writeto(name, edges(frame), header)
        return
    if job == "volume":
        import nibabel
        from scipy import ndimage

        scan = nibabel.load(path)
        samples = np.asarray(scan.dataobj).T
        l1 = sum(each(lambda axis: np.abs(ndimage.sobel(samples, axis, "float32")), range(3)))
        nibabel.Nifti1Image(l1.T, scan.affine).to_filename(results / f"{path.name[:4]}{suffix}")
        return
    part = (20, 5) if job == "select" else ()
    _, frames = cv2.imreadmulti(path, *part, flags=cv2.IMREAD_UNCHANGED)
    done = list(each(JOBS[job], frames))
    cv2.imwrite(name, done[0]) if len(done) == 1 else cv2.imwritemulti(name, done)


paths, results, job, suffix = sorted(Path(sys.argv[1]).iterdir()), Path(sys.argv[2]), *sys.argv[3:]
results.mkdir()
cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
with ThreadPoolExecutor(cores) as pool:
    if len(paths) == 1:
        convert(paths[0], pool.map)
    else:
        cv2.setNumThreads(1)  # the pool has the cores
        list(pool.map(convert, paths))
