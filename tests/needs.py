"""Marks for tests that need something of the machine. None of them asks sobelgl itself."""

import os
import shutil
import sys
from ctypes.util import find_library
from importlib.util import find_spec

import pytest

# On a machine that is meant to have everything but a GPU, a missing piece is a failure.
COMPLETE = bool(os.environ.get("SOBELGL_TEST_ALL"))

HAS_GPU = bool(shutil.which("nvidia-smi") and find_spec("pycuda"))
LINUX = sys.platform == "linux"


def _needs(present, what):
    return pytest.mark.skipif(not (present or COMPLETE), reason=f"needs {what}")


gpu = pytest.mark.gpu
# An offscreen context, which is a hidden window where there is no EGL.
egl = _needs(not LINUX or (find_library("EGL") and find_library("OpenGL")), "libEGL and libOpenGL")
screen = _needs(
    LINUX and shutil.which("Xvfb") and shutil.which("xdotool") and find_library("GLX"),
    "Xvfb, xdotool and libGLX",
)
bindings = _needs(find_spec("cuda") and find_spec("cuda.bindings"), "cuda-bindings and NVRTC")
chromium = _needs(shutil.which("chromium") and find_spec("playwright"), "Chromium and Playwright")
jupyter = _needs(find_spec("jupyterlab") and find_spec("anywidget"), "JupyterLab and anywidget")
