"""The NumPy reference as an engine: for checks, and for jobs that end before LLVM would load."""

import numpy as np

from sobelgl.engines.frame import Engine, Frame
from sobelgl.filter import reference
from sobelgl.filter.passes import Pass, Region

BAND_PIXELS = 1 << 16  # so that the temporaries stay in the cache


class ReferenceEngine(Engine):
    """An engine that needs no compiler. It is far slower at smoothing, outlines and volumes."""

    name = "numpy"

    def fetch(self, frame: Frame, pass_: Pass, region: Region) -> np.ndarray:
        """Return the results in a new NumPy array."""
        bands = [region] if pass_.radius or pass_.needs_whole_frame else region.bands(BAND_PIXELS)
        slab = frame.slab or [frame.samples]
        return np.concatenate([reference.run(pass_, slab, frame.centre, band) for band in bands])


REFERENCE = ReferenceEngine()
