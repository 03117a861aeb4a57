"""The command line, odd names, and standard streams that are closed or not UTF-8."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from frames import edges, noise

import sobelgl
from sobelgl.cli import parser, terminal
from sobelgl.cli.parser import parse
from sobelgl.core.errors import InputError

FRAME = noise((12, 14)) >> 4
SOBELGL = [sys.executable, "-m", "sobelgl"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX names and descriptors")


@pytest.fixture(autouse=True)
def inputs(command):
    np.save("in.npy", FRAME)


@pytest.mark.parametrize("value", ["-9999", "-3.4e38", "-.5", "-inf", str(-(2**63) + 1)])
def test_a_negative_nodata_is_a_value(value):
    options = parse(["a", "--nodata", value, "b"])
    assert options.images == (Path("a"), Path("b"))
    assert options.nodata == (int(value) if value[1:].isdigit() else float(value))


@pytest.mark.parametrize(
    "line",
    [
        "--smooth -1", "--smooth 16.1", "--smooth nan", "--smooth much", "--threshold -1",
        "--threshold inf", "--nodata none", "--select t=0", "--raw 640", "--raw 4x4:text",
        "--colours pink", "--contrast 5:5", "--contrast 5", "--contrast 0:inf", "--contrast a:b",
        "--divider 2", "--tolerance -1", "--frames 0", "--format png", "--reference-raw 4x4",
        "--contrast 0:9 --strength 2 --view image -o a.png",
    ],
)  # fmt: skip
def test_a_bad_option_is_named(line):
    with pytest.raises(InputError, match=line.split()[0]):
        parse(line.split())


def test_what_follows_two_dashes_is_names(command):
    np.save("-b.npy", FRAME)
    assert command("-o", "out.npy", "in.npy", "--", "-b.npy")[0] == 0
    assert np.load("out.npy").shape == (2, *FRAME.shape)
    assert parse(["--", "--help", "--"]).images == (Path("--help"), Path("--"))


def test_patterns_are_expanded_where_no_shell_does_it(monkeypatch):
    Path("[1]").mkdir()
    for name in ("f10.tif", "f2.tif", ".f3.tif", "f4.png"):
        Path("[1]", name).touch()
    monkeypatch.setattr(parser, "SHELL_EXPANDS", False)
    names = [path.name for path in parse(["[1]/*.tif", "none?.png"]).images]
    assert names == ["f2.tif", "f10.tif", "none?.png"]
    monkeypatch.setattr(parser, "SHELL_EXPANDS", True)
    assert parse(["[1]/*.tif"]).images == (Path("[1]/*.tif"),)


@posix
def test_escape_codes_in_a_name_never_reach_the_terminal(command):
    name = "a\x1b]0;x\x07\x9b\n\u202e\udcff.npy"
    np.save(name, FRAME)
    np.save("wrong.npy", edges(FRAME) + 1)
    for arguments in (
        [name, "--reference", "wrong.npy"],
        [name, "--reference", "wrong.npy", "--json"],
        [name, "-o", name, "--overwrite"],
        [name, "--sharpness"],
        [f"missing{name}", "--headless"],
        [f"--{name}"],
    ):
        text = "".join(command(*arguments, "--backend", "cpu")[1:])
        assert "]0;x" in text
        assert text.replace("\n", "").isprintable()
        assert "\n\\u202e" not in text


def test_raw_input_is_checked_against_raw_output(command):
    FRAME.astype("<i2").tofile("in.raw")
    edges(FRAME, measure="x").astype("<i2").tofile("out.raw")
    edges(FRAME).tofile("floats.bin")
    given = "in.raw", "--raw", "14x12:int16", "--reference"
    assert command(*given, "out.raw", "--measure", "x")[0] == 0
    assert command(*given, "floats.bin", "--reference-raw", "14x12:float32")[0] == 0


def test_headless_starts_from_the_files_own_values(command, backend, monkeypatch):
    frame = np.full((40, 40), -(2**31), np.int32)
    frame[5:15, 5:15] = 2**30 + noise((10, 10), "int32") % 60
    np.save("fill.npy", frame)
    assert command("fill.npy", "--headless", "--strength", 1, "--backend", backend)[0] == 0
    from sobelgl.engines.frame import CpuEngine, Frame

    monkeypatch.setattr(CpuEngine, "load", lambda _, frame: Frame(frame.samples.astype("f4")))
    assert command("fill.npy", "--headless", "--strength", 1, "--backend", "cpu")[0] == 1


def test_the_processes_that_tests_start_import_the_code_beside_them(tmp_path):
    program = "import sobelgl; print(sobelgl.__file__, end='')"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert (
        Path(found) == Path(sobelgl.__file__) == Path(__file__).parents[2] / "sobelgl/__init__.py"
    )


@posix
@pytest.mark.parametrize("closed", [(1,), (2,), (0, 1, 2)])
def test_closed_streams_do_not_stop_a_job(closed):
    done = subprocess.run(
        [*SOBELGL, "in.npy", "-o", "out.npy", "--strength", "auto"],
        capture_output=True,
        preexec_fn=lambda: [os.close(number) for number in closed],
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False)
    assert np.load("out.npy").shape == FRAME.shape


@pytest.mark.parametrize(
    ("stream", "options", "status"),
    [("stdout", "--sharpness", 2), ("stderr", "-o out.png", 0), ("stdout", "--help", 0)],
)
def test_a_closed_pipe_ends_quietly(stream, options, status):
    near, far = os.pipe()
    os.close(near)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: far}
    done = subprocess.run([*SOBELGL, "in.npy", *options.split()], **streams)
    os.close(far)
    assert (done.returncode, done.stdout or done.stderr or b"") == (status, b"")


def test_windows_calls_a_closed_pipe_an_invalid_argument(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert terminal.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument"))
    assert not terminal.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.png"))


def test_piped_output_is_utf8_whatever_the_code_page():
    np.save("細胞 é.npy", FRAME)
    np.save("wrong.npy", edges(FRAME) + 1)

    def output(*options):
        environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
        line = [*SOBELGL, "細胞 é.npy", "--backend", "cpu", *options]
        return subprocess.run(line, capture_output=True, env=environment).stdout

    table = output("--sharpness")
    assert ("細胞 é.npy".encode() in table, table.count(b"\n"), b"\r" in table) == (True, 2, False)
    assert json.loads(output("--reference", "wrong.npy", "--json"))["first"]["file"] == "細胞 é.npy"


def test_help_loads_no_numpy():
    program = "import sys; sys.modules['numpy'] = None; import sobelgl.__main__"
    done = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert (done.returncode, "--smooth S|auto" in done.stdout) == (0, True)
