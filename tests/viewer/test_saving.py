"""Ctrl+S, with no window."""

import shlex
import sys
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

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
