"""Ctrl+S."""

import shlex
import sys
import threading
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

import needs
import numpy as np
import pytest
import tifffile
from frames import assert_same_bits, noise
from samples import only
from scipy import ndimage

from sobelgl import sobel
from sobelgl.arrays.copies import HostCopy
from sobelgl.arrays.host import HostArray
from sobelgl.engines import open_engine
from sobelgl.files.finding import discover
from sobelgl.files.reading import Reading, parse_select
from sobelgl.options import Options
from sobelgl.picture import VIEWS
from sobelgl.viewer.feeds.arrays import ArrayStack
from sobelgl.viewer.feeds.file_stack import FileStack
from sobelgl.viewer.state import Command, starting
from sobelgl.viewer.tasks import Workers
from sobelgl.viewer.tasks.saving import Saver

FRAME = ndimage.gaussian_filter(noise((60, 70)) >> 4, 1)


def save(stack, options, depth=0):
    """Returns the commands that are reported."""
    state = starting(options)._replace(window=(280, 400)).fitted_to(stack.size, stack.axes)
    with redirect_stdout(StringIO()) as printed, closing(Workers(lambda: None)) as workers:
        saver = Saver(open_engine("cpu"), workers)
        saver.update(state.seek(depth=depth).ask(Command.SAVE), stack)
    assert saver.update(state, stack).message.startswith("Saved")
    return [command for line in printed.getvalue().splitlines() for command in line.split(" && ")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell's quoting")
@pytest.mark.parametrize("view", VIEWS)
def test_the_commands_that_it_gives_make_the_same_files(command, view):
    stack = np.stack([np.roll(FRAME, n) for n in range(6)]).reshape(2, 3, 60, 70)
    tifffile.imwrite("-it's $1.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    sources, _ = discover([Path("-it's $1.tif")], Reading(None, parse_select("t=2"), 2000))
    shown = {"strength": 31.7, "colours": "ember", "contrast": (-5.5, 2500.0), "divider": 0.25}
    lines = save(FileStack(sources), Options("x", view, smooth=0.7, threshold=20, **shown), 1)
    for suffix, line in zip((".tif", ".png"), lines, strict=True):
        path = Path(f"-it's $1_sobel{suffix}")
        saved = path.replace("saved").read_bytes()
        assert command(*shlex.split(line)[1:])[0] == 0
        assert path.read_bytes() == saved
    assert "--select frame=5" in only(path).record


def test_a_shown_array_is_saved_with_the_depth_that_the_library_takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    batch = noise((23, 1, 16, 21), "int16")
    copy = HostCopy().fill(HostArray(batch), None, False)
    save(ArrayStack(copy, "", "batch"), Options(volume=True, strength=1))
    saved = tifffile.imread("batch_sobel.tif").reshape(batch.shape)
    assert_same_bits(saved, sobel(batch, volume=True))


def test_saves_wait_their_turn_and_a_failure_is_not_hidden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        np.save(name, FRAME)
    a, b, c = (FileStack([source]) for source in discover([Path()])[0])
    Path("b.npy").write_text("gone")
    state = starting(Options())._replace(window=(280, 400)).fitted_to(a.size, a.axes)
    with closing(Workers(lambda: None)) as workers:
        saver, busy = Saver(open_engine("cpu"), workers), threading.Event()
        workers.start(busy.wait, queued=True)
        for stack in (a, b, c, a):
            saver.update(state.ask(Command.SAVE), stack)
        busy.set()
    saved = sorted(path.name for path in Path().glob("*.tif"))
    assert saved == ["a_sobel.tif", "a_sobel_2.tif", "c_sobel.tif"]
    assert saver.update(state, a).message.startswith("Cannot save: b.npy")
    assert list(saver.unsaved) == [Path("b.npy")]


@needs.screen
def test_a_save_that_fails_after_escape_gives_its_reason_and_status_2(window, tmp_path):
    stack = noise((40, 300, 300))
    tifffile.imwrite(path := tmp_path / "a.tif", stack, compression="zlib")
    with tifffile.TiffFile(path) as tif, path.open("r+b") as file:
        file.seek(tif.pages[37].dataoffsets[0] + 99)
        file.write(bytes(999))
    app = window("a.tif")
    app.keys("ctrl+s", "Escape")
    status, stderr = app.finish()
    assert (status, stderr[:27], stderr.count("\n")) == (2, "sobelgl: cannot save: a.tif", 1)
