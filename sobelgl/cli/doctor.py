"""`--doctor`: what this machine can run, and how to mend what it cannot."""

import logging
import platform
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib.metadata import version

import numpy as np

from sobelgl import __version__
from sobelgl.cli import remedies
from sobelgl.cli.arguments import DONE, STOPPED
from sobelgl.core.errors import SobelError, one_line
from sobelgl.engines import open_engine
from sobelgl.engines.cuda import driver
from sobelgl.engines.cuda.compile import nvrtc_version
from sobelgl.engines.cuda.driver import cu
from sobelgl.engines.frame import REFERENCE, Engine, Frame
from sobelgl.filter import Filter
from sobelgl.filter.passes import Region
from sobelgl.gl.offscreen import HAS_EGL, hidden_window, offscreen_context

# Its width is odd, so that rows of the wrong length show.
FRAME = Frame(np.random.default_rng(0).integers(-4000, 4000, (67, 101), np.int16))
PASSES, WHOLE = Filter().passes("uint16"), Region.whole(FRAME.shape)


def examine(device: int | None) -> int:
    """Print the report. Return DONE if a test frame was right on any engine."""
    logging.getLogger("sobelgl").setLevel(logging.ERROR)  # the report says it all
    _say("sobelgl", f"{__version__}, Python {platform.python_version()}, {platform.platform()}")
    with closing(_cuda(device) or open_engine("cpu")) as engine:
        # One context only: CUDA's interop stays with the first of GLX and EGL that it meets.
        with _reporting("window", remedies.no_window()):
            return _draw("window", hidden_window(), engine)
        if HAS_EGL:
            with _reporting("offscreen", remedies.NO_EGL):
                return _draw("offscreen", offscreen_context(engine.device), engine)
        with _reporting("engine"):
            return _compare("engine", FRAME.on(engine).fetch(PASSES, WHOLE), engine, "none")
    return STOPPED


def _say(subject: str, text: str) -> None:
    # A path or a package's name stays whole, to be copied.
    lines = textwrap.wrap(text, 89, break_on_hyphens=False, break_long_words=False)
    print(f"{subject:<11}" + f"\n{'':<11}".join(lines))


@contextmanager
def _reporting(subject: str, remedy: str = "") -> Iterator[None]:
    """Print an error in place of raising it, so that the diagnosis goes on."""
    try:
        yield
    except Exception as error:
        _say(subject, f"no: {one_line(error)}")
        if remedy:
            _say("", f"remedy: {remedy}")


def _cuda(device: int | None) -> Engine | None:
    """Report on each layer of CUDA, and return its engine if they all work."""
    if not driver.driver_installed():
        _say("CUDA", f"no: {driver.no_driver()}")
        return None
    layers = {"driver": _driver, "PyCUDA": _pycuda, "NVRTC": _nvrtc}
    working = 0
    for subject, report in layers.items():
        with _reporting(subject):
            report()
            working += 1
    if working == len(layers):
        with _reporting("CUDA"):
            return open_engine("cuda", device)
    return None


def _driver() -> None:
    supported = cu.cuDriverGetVersion()
    _say("driver", f"NVIDIA, for CUDA {supported // 1000}.{supported % 1000 // 10}")
    cu.cuInit(0)
    for index in range(cu.cuDeviceGetCount()):
        name = cu.cuDeviceGetName(128, index).partition(b"\0")[0].decode()
        _say(f"device {index}", f"{name}, {cu.cuDeviceTotalMem(index) / 2**30:.0f} GiB")


def _pycuda() -> None:
    major, minor, _ = driver.pycuda().get_version()
    _say("PyCUDA", f"{version('pycuda')}, built for CUDA {major}.{minor}")


def _nvrtc() -> None:
    major, minor = nvrtc_version()
    _say("NVRTC", f"{major}.{minor}, through cuda-bindings {version('cuda-bindings')}")


def _draw(subject: str, context: AbstractContextManager[None], engine: Engine) -> int:
    with context:  # first, as it explains a library that is missing
        from OpenGL import GL

        from sobelgl.interop.pipeline import Pipeline

        names = (GL.glGetString(name).decode() for name in (GL.GL_RENDERER, GL.GL_VERSION))
        _say(subject, ", ".join(names))
        with closing(Pipeline(engine)) as pipeline:
            pipeline.render([(engine.load(FRAME), PASSES)], WHOLE)
            if pipeline.transfer == "interop":
                _say("", "on the CUDA device")
            elif engine.name == "cuda":
                _say("", f"not on the CUDA device; remedy: {remedies.opengl_elsewhere()}")
            return _compare("", pipeline.read(), engine, pipeline.transfer)


def _compare(subject: str, drawn: np.ndarray, engine: Engine, transfer: str) -> int:
    how = f"backend {engine.name}, transfer {transfer}"
    if not np.array_equal(drawn, FRAME.on(REFERENCE).fetch(PASSES, WHOLE)):
        raise SobelError(f"a test frame came out wrong ({how})")
    _say(subject, f"a test frame is right ({how})")
    return DONE
