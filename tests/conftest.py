import needs
import pytest
from hypothesis import HealthCheck, settings

from sobelgl.engines import open_engine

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
