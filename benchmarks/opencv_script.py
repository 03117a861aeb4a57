"""The plain way to the same files: opencv_script.py INPUT_FOLDER OUTPUT_FOLDER uint16|float32"""

import sys
from pathlib import Path

import cv2
import numpy as np


def edges(frame: np.ndarray) -> np.ndarray:
    gx, gy = (
        cv2.Sobel(frame, cv2.CV_32F, dx, 1 - dx, borderType=cv2.BORDER_REPLICATE) for dx in (1, 0)
    )
    total = cv2.add(cv2.absdiff(gx, 0), cv2.absdiff(gy, 0))
    return total if sys.argv[3] == "float32" else cv2.min(total, 65535).astype(np.uint16)


Path(sys.argv[2]).mkdir()
for path in sorted(Path(sys.argv[1]).iterdir()):
    _, frames = cv2.imreadmulti(path, flags=cv2.IMREAD_UNCHANGED)
    results, name = [edges(frame) for frame in frames], Path(sys.argv[2]) / path.name
    cv2.imwrite(name, results[0]) if len(results) == 1 else cv2.imwritemulti(name, results)
