import logging
import os
import signal
from pathlib import Path

import needs
import pytest
from hypothesis import HealthCheck, settings
from screen import App, virtual_screen

from sobelgl.cli.main import ENDINGS, main
from sobelgl.engines import open_engine

# The processes that tests start must import the code beside the tests, and not an installed copy.
paths = str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not needs.HAS_GPU:
        pytest.skip("needs an NVIDIA GPU and the cuda extra")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=needs.gpu)])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def engine(backend):
    engine = open_engine(backend)
    yield engine
    engine.close()


@pytest.fixture
def gl():
    """A real OpenGL context. The test fails if it leaves an error behind."""
    from OpenGL import GL

    from sobelgl.gl.offscreen import offscreen_context

    with offscreen_context(0):
        yield GL
        assert GL.glGetError() == GL.GL_NO_ERROR


@pytest.fixture(scope="session")
def desktop():
    with virtual_screen() as environment:
        yield environment


@pytest.fixture
def start(desktop, tmp_path):
    """Starts Python on the virtual screen with these arguments, and these further variables."""
    apps = []

    def start(*arguments, **variables):
        apps.append(App({**desktop, **variables}, arguments, tmp_path))
        return apps[-1]

    yield start
    for app in apps:
        app.process.kill()
        app.process.communicate()


@pytest.fixture
def window(start, backend):
    """Opens the command's window, on each engine."""
    return lambda *arguments: start("-m", "sobelgl", "--backend", backend, *arguments).attach()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process and an empty folder. Returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    # After a signal, the command ignores any more until its process ends.
    handlers = {n: signal.getsignal(getattr(signal, n)) for n in ENDINGS if hasattr(signal, n)}

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    yield run
    for name, handler in handlers.items():
        signal.signal(getattr(signal, name), handler)
    logging.getLogger("sobelgl").handlers.clear()
    logging.getLogger("sobelgl").setLevel(logging.NOTSET)
