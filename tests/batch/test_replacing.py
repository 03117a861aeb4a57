"""Results over earlier results, calibration of joined inputs, and jobs that are too large."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from frames import noise

from sobelgl import batch
from sobelgl.files import planning, replacing
from sobelgl.files.finding import discover

STACK = noise((5, 8, 9))


@pytest.fixture(autouse=True)
def inputs(command):
    for count in (1, 2, 5):
        np.save(f"{count}.npy", STACK[:count])
    for count in (2, 3):
        np.savez(f"parts{count}.npz", *(noise((2, 8, 9 + n)) for n in range(count)))


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("5.npy", "2.npy", "e.png"),
        ("5.npy", "1.npy", "e.jpg"),
        ("parts3.npz", "parts2.npz", "e.tif"),
        ("parts3.npz", "2.npy", "e.png"),
        ("5.npy", "2.npy", "e.pgm"),
        ("5.npy", "1.npy", "e.pgm"),
        ("parts3.npz", "2.npy", "e.npy"),
    ],
)
def test_a_shorter_result_over_a_longer_is_refused(command, first, second, result):
    assert command(first, "-o", f"out/{result}")[0] == 0
    before = contents()
    status, _, stderr = command(second, "-o", f"out/{result}", "--overwrite")
    assert (status, "would pass for" in stderr, contents()) == (2, True, before)
    assert command(first, "-o", f"out/{result}", "--overwrite")[0] == 0


def test_a_frame_that_was_renamed_is_left_alone(command):
    assert command("5.npy", "-o", "out/e.png")[0] == 0
    Path("out/e_0003.png").rename("out/best_0003.png")
    assert command("1.npy", "-o", "out/best.png", "--overwrite")[0] == 0
    assert {"best.png", "best_0003.png"} < contents().keys()


@pytest.mark.parametrize(
    "line",
    [
        "in --select frame=1 -o in/b.tif",
        "in/a.tif in/b.tif --select frame=1 -o in/b.tif",
        "in -o in/list.npy",
        "in --raw 9x8 -o in/b.tif",
        "in/a.tif in/b.tif --reference out -o out/",
        "in/a.tif in/b.tif --reference out --diff out/b.tif",
    ],
)
def test_no_file_that_was_named_or_listed_is_replaced(command, line):
    Path("in").mkdir()
    for name, frame in zip("ab", STACK, strict=False):
        tifffile.imwrite(f"in/{name}.tif", frame)
    np.save("in/list.npy", np.arange(3))
    STACK[0].tofile("in/dump")
    assert command("in", "-o", "out/")[0] == 0
    status, _, stderr = command(*line.split(), "--overwrite", "--backend", "cpu")
    assert (status, "never replaced" in stderr) == (2, True)


def test_a_folder_says_what_it_passes_over_and_takes_saved_slices(command):
    assert command("5.npy", "--select", "frame=2", "--view", "image", "-o", "in/slice.tif")[0] == 0
    assert command("1.npy", "--view", "image", "-o", "in/figure.png")[0] == 0
    for count in (1, 2):
        status, _, stderr = command("in", "-o", "in/edges.tif", "--overwrite")
        assert (status, f"passed over {count} " in stderr) == (0, True)
    assert tifffile.imread("in/edges.tif").shape == STACK[0].shape


@pytest.mark.parametrize("result", ["e.png", "e.tif"])
def test_numbered_files_appear_together_or_not_at_all(command, result):
    def save(name, stack):
        with tifffile.TiffWriter(name) as file:
            for frame in (*stack, stack[0, :5]):  # whose last page is a second part
                file.write(frame, compression="zlib", metadata=None)

    save("good.tif", STACK), save("bad.tif", STACK[::-1])
    with tifffile.TiffFile("bad.tif") as file, Path("bad.tif").open("r+b") as raw:
        raw.seek(file.pages[3 if result == "e.png" else -1].dataoffsets[0] + 20)
        raw.write(bytes(9))
    assert command("good.tif", "-o", f"out/{result}")[0] == 0
    before = contents()
    assert command("bad.tif", "-o", f"out/{result}", "--overwrite")[0] == 2
    assert contents() == before


@pytest.mark.parametrize("result", ["e.tif", "e.png"])
def test_a_file_that_appears_in_mid_job_is_kept(command, monkeypatch, result):
    theirs, encode = Path("out", result.replace(".png", "_0002.png")), batch.encode
    Path("out").mkdir()
    monkeypatch.setattr(batch, "encode", lambda *band: theirs.write_text("x") and encode(*band))
    status, _, stderr = command("2.npy", "-o", f"out/{result}")
    assert (status, "appeared" in stderr, contents()) == (2, True, {theirs.name: b"x"})


def test_a_result_that_the_user_numbered_is_never_removed(command):
    for name in ("e.png", "e_2.png", "e_0003.png"):
        assert command("1.npy", "-o", f"out/{name}")[0] == 0
    assert command("1.npy", "-o", "out/e.png", "--overwrite")[0] == 0
    assert command("2.npy", "-o", "out/e.png", "--overwrite")[0] == 2
    assert len(contents()) == 3


def test_an_earlier_frame_that_is_an_input_is_kept(command):
    assert command("5.npy", "-o", "out/e.png")[0] == 0
    before = contents()
    assert command("out/e_0004.png", "out/e_0005.png", "-o", "out/e.png", "--overwrite")[0] == 2
    assert contents() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_overwriting_keeps_the_mode(command, mode):
    Path("e.tif").touch()
    Path("e.tif").chmod(mode)
    assert command("1.npy", "-o", "e.tif", "--overwrite")[0] == 0
    assert Path("e.tif").stat().st_mode & 0o777 == mode


def test_a_result_that_is_held_open_on_windows_is_left_whole(command, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Access is denied")

    assert command("1.npy", "-o", "out/e.tif")[0] == 0
    before = contents()
    monkeypatch.setattr(Path, "replace", denied)
    status, _, stderr = command("2.npy", "-o", "out/e.tif", "--overwrite")
    assert (status, "has it open" in stderr, contents()) == (2, True, before)


@pytest.mark.parametrize(
    ("second", "kept"),
    [
        ({}, ((4, 4), "um", 1.5, 2)),
        ({"unit": "nm", "resolution": 0.004, "spacing": 1500}, ((4, 4), "um", 1.5, 2)),
        ({"spacing": 3}, ((4, 4), "um", None, 2)),
        ({"finterval": 9}, ((4, 4), "um", 1.5, None)),
        ({"resolution": 5}, (None, "um", 1.5, 2)),
        ({"unit": "mm"}, (None, "", None, 2)),
    ],
)
def test_joined_inputs_keep_only_the_calibration_that_they_share(command, second, kept):
    for name, changes in (("a.tif", {}), ("b.tif", second)):
        said = {"axes": "TZYX", "unit": "um", "spacing": 1.5, "finterval": 2, **changes}
        size = (said.pop("resolution", 4),) * 2
        tifffile.imwrite(name, noise((2, 2, 8, 9)), imagej=True, resolution=size, metadata=said)
    assert command("a.tif", "b.tif", "-o", "both.tif")[0] == 0
    found = discover([Path("both.tif")])[0][0].geometry
    found = found.in_unit("um") if kept[1] else found
    assert (found.resolution, found.unit, found.spacing, found.interval) == kept


def test_single_frames_joined_have_no_interval(command):
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", STACK[0], imagej=True, metadata={"finterval": 2})
    assert command("a.tif", "b.tif", "-o", "both.tif")[0] == 0
    assert "finterval" not in tifffile.TiffFile("both.tif").imagej_metadata


def test_absurd_jobs_are_refused_before_any_work(command, monkeypatch):
    np.lib.format.open_memmap("many.npy", "w+", np.uint8, (2**20, 1, 5))
    status, _, stderr = command("many.npy", "-o", "out/e.png")
    assert (status, "1,048,576 files" in stderr) == (2, True)
    np.save("wide.npy", np.zeros((2, 70000), np.uint8))
    assert "write PNG" in command("wide.npy", "-o", "out/e.jpg")[2]
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "1,440 bytes" in command("5.npy", "-o", "out/e.npy")[2]
    assert not Path("out").exists()


def test_checking_a_plan_asks_the_system_nothing_for_each_new_file(monkeypatch):
    np.lib.format.open_memmap("many.npy", "w+", np.uint8, (5000, 1, 5))
    jobs = planning.plan(discover([Path("many.npy")])[0], planning.Destination.parse("e.png"))
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: calls.append(a) or stat(*a, **k))
    replacing.check(jobs, [], False)
    assert len(calls) < 20
