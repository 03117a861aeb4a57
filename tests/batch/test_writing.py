"""`-o`: what is written, where, and that nothing is ever lost."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import imagecodecs
import netpbmfile
import numpy as np
import psutil
import pytest
import tifffile
from frames import assert_same_bits, auto_strength, edges, noise
from screen import eventually

from sobelgl import batch
from sobelgl.core.threads import CORES
from sobelgl.files import write

STACK = noise((3, 50, 61)) % 4096
READERS = {
    "tif": tifffile.imread,
    "npy": np.load,
    "png": imagecodecs.imread,
    "pgm": lambda name: netpbmfile.imread(name).astype(np.uint16),
}


@pytest.fixture(autouse=True)
def inputs(command, monkeypatch):
    monkeypatch.setattr(write, "BAND_PIXELS", 1000)  # several bands to a frame, the last short
    np.save("stack.npy", STACK)
    for name, frame in zip("abc", STACK, strict=True):
        tifffile.imwrite(f"{name}.tif", frame)


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("format", "options", "dtype"),
    [
        ("tif", [], "float32"),
        ("tif", ["--dtype", "uint16"], "uint16"),
        ("npy", [], "float32"),
        ("png", [], "uint16"),
        ("pgm", [], "uint16"),
    ],
)
def test_each_format(command, tmp_path, backend, format, options, dtype):
    read, wanted = READERS[format], edges(STACK, 0.3, "l2", dtype)
    options = [*options, "--strength", 0.3, "--measure", "l2", "--backend", backend]
    assert command("a.tif", "b.tif", "-o", "new/deep/", "--format", format, *options) == (0, "", "")
    assert listing(tmp_path / "new/deep") == [f"a.{format}", f"b.{format}"]
    assert_same_bits(read(f"new/deep/b.{format}"), wanted[1])
    for stem, given in (("one", ["stack.npy"]), ("joined", ["a.tif", "b.tif", "c.tif"])):
        assert command(*given, "-o", f"{stem}.{format}", *options) == (0, "", "")
        if format in ("png", "pgm"):
            got = np.stack([read(f"{stem}_000{n}.{format}") for n in (1, 2, 3)])
        else:
            got = read(f"{stem}.{format}")
        assert_same_bits(got, wanted)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("size", [(1, 1), (1, 5), (5, 1), (5, 3), (3, 4), (1200, 1)])
def test_thin_frames_are_not_taken_for_colour(command, dtype, size):
    frames = noise((3, *size)) >> 4
    for name, frame in zip("xyz", frames, strict=True):
        np.save(f"{name}.npy", frame)
    for given, wanted in ((["x.npy"], frames[0]), (["x.npy", "y.npy", "z.npy"], frames)):
        assert command(*given, "-o", "out.tif", "--dtype", dtype, "--overwrite") == (0, "", "")
        assert command("out.tif", "-o", "back.npy", "--view", "image", "--overwrite")[0] == 0
        assert_same_bits(np.load("back.npy"), edges(wanted))
        with tifffile.TiffFile("out.tif") as file:
            assert file.pages[0].shape == size


def test_auto_strength_holds_for_the_batch_and_is_printed(command, backend):
    many = noise((31, 20, 30)) % 999 * np.arange(1, 32, dtype=np.uint16)[:, None, None]
    np.save("many.npy", many)
    status, _, stderr = command(
        "many.npy", "-o", "out.tif", "--strength", "auto", "--backend", backend
    )
    strength = float(stderr.split()[-1])
    assert (status, strength) == (0, pytest.approx(auto_strength(many[::2]), rel=1e-6))
    assert_same_bits(tifffile.imread("out.tif"), edges(many, strength))


def test_floats_narrowed_get_auto_and_saturation_is_reported(command):
    np.save("float.npy", STACK[0] / 1e6)
    status, _, stderr = command("float.npy", "-o", "out.pgm")
    share = 100 * (netpbmfile.imread("out.pgm") == 65535).mean()
    assert (status, share) == (0, pytest.approx(0.5, abs=0.1))
    assert "auto strength" in stderr
    assert f"{share:.3g}% of the pixels saturated" in stderr


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_imagej_and_ome_axes_and_sizes_are_kept(command, dtype):
    hyper = noise((2, 3, 2, 20, 30))
    said = {"axes": "TZCYX", "unit": "um", "spacing": 1.5, "finterval": 0.25, "Info": "Secret"}
    tifffile.imwrite("ij.tif", hyper, imagej=True, resolution=(8, 4), metadata=said)
    sizes = {"PhysicalSizeX": 0.125, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 1.5}
    tifffile.imwrite("o.ome.tif", hyper, metadata={"axes": "CZTYX", **sizes})
    assert command("ij.tif", "o.ome.tif", "-o", "out", "--dtype", dtype)[0] == 0
    with tifffile.TiffFile("out/ij.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (8, 4))
        kept = [file.imagej_metadata.get(name) for name in ("unit", "spacing", "finterval", "Info")]
        assert kept == ["um", 1.5, 0.25, None]
        assert_same_bits(file.asarray(), edges(hyper, dtype=dtype))
    with tifffile.TiffFile("out/o.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert {name: pixels[name] for name in sizes} == pytest.approx(sizes)
        assert file.series[0].axes == "CZTYX"
        assert_same_bits(file.asarray(), edges(hyper, dtype=dtype))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("bands", [1, 3])
def test_gdal_finds_the_bands_and_georeferencing(command, dtype, bands):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open("geo.tif", "w", "GTiff", 61, 50, bands, dtype="uint16", **place) as file:
        file.write(STACK[:bands])
    assert command("geo.tif", "-o", "out.tif", "--dtype", dtype)[0] == 0
    with rasterio.open("out.tif") as file:
        assert (file.crs, file.transform) == (place["crs"], place["transform"])
        assert_same_bits(file.read(), edges(STACK[:bands], dtype=dtype))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.tif -o b.tif", "--overwrite"),
        ("a.tif -o a.tif --overwrite", "an input"),
        ("a.tif -o soft.tif --overwrite", "an input"),
        ("a.tif -o hard.tif --overwrite", "an input"),
        ("soft.tif -o a.tif --overwrite", "an input"),
        ("b.tif a.tif -o . --overwrite", "an input"),
        ("c.tif a.tif other/a.npy -o out/", "both be written"),
        ("a.tif stack.npy -o out.tif", "shape"),
        ("a.tif -o out.gif", "written as"),
        ("a.tif -o out.png --dtype float32", "float32"),
        ("a.tif -o out.png --format npy", "--format"),
        ("a.tif -o out.tif --strength nan", "strength"),
        ("a.tif -o out.tif --strength -1", "strength"),
        ("a.tif -o out.tif --strength inf", "strength"),
        ("a.tif -o out.tif --strength 1e39", "strength"),
        ("a.tif -o out.tif --view split", "PNG"),
        ("a.tif -o b.tif/out.tif", "cannot be written"),
        ("other/empty -o out.tif", "no images"),
        ("missing.tif -o out.tif", "missing.tif"),
    ],
)
def test_refusals_change_nothing(command, tmp_path, arguments, cause):
    if "soft" in arguments:
        if os.name != "posix":
            pytest.skip("Windows lets few users make symbolic links")
        (tmp_path / "soft.tif").symlink_to("a.tif")
    (tmp_path / "hard.tif").hardlink_to("a.tif")
    (tmp_path / "other/empty").mkdir(parents=True)
    np.save("other/a.npy", STACK[0])

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    status, stdout, stderr = command(*arguments.split())
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert cause in stderr
    assert contents() == before


def test_one_bad_file_does_not_stop_the_others(command, tmp_path):
    (tmp_path / "bad.png").write_bytes(imagecodecs.png_encode(STACK[0])[:999])
    status, _, stderr = command("a.tif", "bad.png", "c.tif", "-o", "out/", "--strength", "auto")
    assert (status, listing(tmp_path / "out"), stderr.count("bad.png")) == (
        2,
        ["a.tif", "c.tif"],
        1,
    )


def test_running_out_of_memory_names_the_file(command, monkeypatch):
    monkeypatch.setattr("sobelgl.files.source.normalised", lambda *_: np.empty(2**60, np.uint8))
    status, _, stderr = command("stack.npy", "-o", "out.tif")
    assert (status, "stack.npy" in stderr, "out of memory" in stderr) == (2, True, True)


def long_stack(name, frames):
    np.lib.format.open_memmap(name, "w+", np.uint16, (frames, 512, 512))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("end", ["full disk", "SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_interrupted_result_leaves_the_old_one(tmp_path, end):
    import resource

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    long_stack("long.npy", 2000)
    (tmp_path / "out.tif").write_text("earlier")
    job = subprocess.Popen(
        [sys.executable, "-m", "sobelgl", "long.npy", "-o", "out.tif", "--overwrite"],
        stderr=subprocess.PIPE,
        preexec_fn=small_disk if end == "full disk" else None,
    )

    def writing():
        assert any(path.stat().st_size for path in tmp_path.glob(".out.tif.*"))

    if end != "full disk":
        eventually(writing)
        job.send_signal(getattr(signal, end))
        while end == "SIGINT" and any(tmp_path.glob(".out.tif.*")) and job.poll() is None:
            job.send_signal(signal.SIGINT)  # an impatient user
    stderr = job.communicate()[1]
    assert (130 if job.returncode == -signal.SIGINT else job.returncode) == {
        "full disk": 2,
        "SIGINT": 130,
        "SIGTERM": 143,
        "SIGHUP": 129,
        "SIGKILL": -9,
    }[end]
    assert stderr.count(b"\n") == (end == "full disk")
    assert (tmp_path / "out.tif").stat().st_size == len("earlier")
    assert len(list(tmp_path.glob(".out.tif.*"))) == (end == "SIGKILL")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_that_lands_on_a_worker_stops_the_job(
    command, monkeypatch, tmp_path, name, status
):
    stop, first = threading.Event(), threading.Lock()

    def encode(target, band):
        if first.acquire(blocking=False):
            time.sleep(0.2)  # for the main thread to fall asleep
            signal.pthread_kill(threading.get_ident(), getattr(signal, name))
            stop.wait(10)
        return band

    monkeypatch.setattr(batch, "encode", encode)
    monkeypatch.setattr("sobelgl.cli.write.Batch", lambda *args: batch.Batch(*args, stop))
    long_stack("long.npy", 64)
    (tmp_path / "out.npy").write_text("earlier")
    assert command("long.npy", "-o", "out.npy", "--overwrite")[0] == status
    assert (tmp_path / "out.npy").stat().st_size == len("earlier")


def test_memory_does_not_grow_with_the_stack(command, monkeypatch):
    monkeypatch.setattr(write, "BAND_PIXELS", 1 << 20)
    monkeypatch.setattr("sobelgl.files.stream.PIXELS_IN_FLIGHT", 1 << 21)
    command("stack.npy", "-o", "warm.tif", "--dtype", "uint16")
    long_stack("long.npy", 600)
    tracemalloc.start()
    assert command("long.npy", "-o", "out.tif", "--dtype", "uint16")[0] == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 512 * 512 * 2 / 4


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-m", "sobelgl", "stack.npy", "-o", "o.npy"], stderr=terminal)
    assert b"0/3" in os.read(screen, 4096)


def small_files(count):
    Path("in").mkdir()
    for n in range(count):
        np.save(f"in/{n}.npy", noise((20, 30), seed=n))


def test_many_small_files_give_the_results_errors_and_counts_of_a_few(command, monkeypatch):
    monkeypatch.setattr("sobelgl.batch.WORKERS", 3)
    small_files(40)
    Path("in/7.png").write_bytes(imagecodecs.png_encode(noise((20, 30)))[:-99])
    Path("in/7.npy").unlink()
    status, _, stderr = command("in", "-o", "out", "--format", "npy", "--dtype", "uint16")
    wanted = {n: edges(noise((20, 30), seed=n), dtype="uint16") for n in range(40) if n != 7}
    share = 100 * np.mean(np.array([*wanted.values()]) == 65535)
    assert (status, "7.png" in stderr, f"{share:.3g}% of the pixels" in stderr) == (2, True, True)
    assert len(list(Path("out").iterdir())) == 39
    for n, result in wanted.items():
        assert_same_bits(np.load(f"out/{n}.npy"), result)


@pytest.mark.skipif(sys.platform != "linux" or CORES < 2, reason="needs worker processes")
@pytest.mark.parametrize("end", ["SIGINT", "SIGTERM", "SIGKILL", "worker"])
def test_worker_processes_end_with_the_command_and_leave_no_part(command, monkeypatch, end):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # which a Dask cluster leaves set
    small_files(3000)
    job = subprocess.Popen(
        [sys.executable, "-m", "sobelgl", "in", "-o", "out"], stderr=subprocess.PIPE
    )

    def workers():
        assert len(list(Path("out").glob("*.tif"))) > 9
        return psutil.Process(job.pid).children()

    first, *_ = eventually(workers)
    first.kill() if end == "worker" else job.send_signal(getattr(signal, end))
    stderr = job.communicate(timeout=60)[1]  # which waits for the workers too
    assert job.returncode == {"SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9, "worker": 2}[end]
    assert stderr.count(b"\n") == stderr.count(b"was killed") == (end == "worker")
    assert len(list(Path("out").glob(".*"))) <= (end == "worker")
    assert len(list(Path("out").iterdir())) < 3000


@pytest.mark.skipif(sys.platform != "linux", reason="needs worker processes")
@pytest.mark.parametrize(("quota", "most"), [(384, 32), (3, 3)])
def test_a_host_with_hundreds_of_cores_starts_few_processes(command, quota, most):
    small_files(200)
    program = f"""
import joblib, os, resource, sys
os.environ.pop("OMP_NUM_THREADS", None)
os.sched_getaffinity, joblib.cpu_count, forks = lambda _: set(range(384)), lambda: {quota}, []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
from sobelgl.cli.main import main
print(main(["in", "-o", "out/"]), len(forks))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, len(list(Path("out").iterdir()))) == (f"0 {most}\n", 200), done.stderr
