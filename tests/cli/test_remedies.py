"""Advice fits the platform, and the driver and compiler, in hand."""

import platform
from types import SimpleNamespace

import pytest

from sobelgl.cli import remedies
from sobelgl.core.errors import CudaError
from sobelgl.engines.cuda import compile as compiler
from sobelgl.engines.cuda import driver

RELEASES = {
    "Linux": "6.8.0",
    "WSL2": "6.6-microsoft-standard-WSL2",
    "Windows": "11",
    "Darwin": "24",
}


@pytest.fixture
def pretend(monkeypatch):
    def pretend(name):
        monkeypatch.setattr(platform, "system", lambda: "Linux" if name == "WSL2" else name)
        monkeypatch.setattr(platform, "release", lambda: RELEASES[name])

    for variable in ("DISPLAY", "SSH_CONNECTION"):
        monkeypatch.delenv(variable, raising=False)
    return pretend


def support_missing():
    with pytest.raises(CudaError) as raised:
        driver.library("no_such_module")
    return str(raised.value)


ADVICE = {
    remedies.no_window: {"Linux": "apt install", "Windows": "OpenGL 1.1", "Darwin": "Mac's"},
    remedies.opengl_elsewhere: {"Linux": "__NV_PRIME", "Windows": "High perf", "WSL2": "WSL2"},
    driver.no_driver: {
        "Linux": "distribution",
        "Windows": "NVIDIA app",
        "WSL2": "inside WSL2",
        "Darwin": "macOS has no CUDA",
    },
    support_missing: {"Linux": "g++", "Windows": "Visual Studio"},
}


@pytest.mark.parametrize("advice", ADVICE, ids=lambda advice: advice.__name__)
def test_each_platform_gets_its_own_advice_and_no_others(pretend, monkeypatch, advice):
    monkeypatch.setattr(driver, "driver_installed", lambda: True)
    for name in ADVICE[advice]:
        pretend(name)
        assert [each for each, words in ADVICE[advice].items() if words in advice()] == [name]


def test_a_remote_screen_is_not_taken_for_a_hybrid_laptop(pretend, monkeypatch):
    pretend("Linux")
    monkeypatch.setenv("DISPLAY", "localhost:10.0")
    assert "--serve" in remedies.opengl_elsewhere()


@pytest.mark.parametrize(
    ("installed", "nvrtc", "known", "gpu", "remedy"),
    [
        (12040, 13, [75, 120], 86, r"older than NVRTC 13.*uninstall.*\[cuda12\]"),
        (13000, 13, [75, 120], 61, r"sm_61.*\[cuda12\]"),
        (12080, 12, [50, 90], 120, "sm_120.*--upgrade nvidia-cuda-nvrtc-cu12"),
        (13000, 12, [50, 90], 120, "--upgrade nvidia-cuda-nvrtc$"),
    ],
)
def test_a_compiler_that_does_not_fit(monkeypatch, installed, nvrtc, known, gpu, remedy):
    answers = {"nvrtcVersion": (nvrtc, 0), "nvrtcGetSupportedArchs": known}
    monkeypatch.setattr(compiler, "nvrtc", lambda: SimpleNamespace(**answers))
    monkeypatch.setattr(compiler, "_call", lambda answer: answer)
    monkeypatch.setattr(compiler, "cu", SimpleNamespace(cuDriverGetVersion=lambda: installed))
    with pytest.raises(CudaError, match=remedy):
        compiler.check_compiler(gpu)
