"""Every launch fits every GPU from Turing to Blackwell.

The limits are those of the CUDA programming guide's table of compute capabilities. Where the
generations differ, the least is taken.
"""

import re
from contextlib import nullcontext
from ctypes import sizeof
from functools import partial
from itertools import product
from types import SimpleNamespace

import needs
import pytest
from frames import Case

from sobelgl.core.errors import CudaError, InputError
from sobelgl.engines.cuda import compile as compiler
from sobelgl.engines.cuda import engine, launch, textures
from sobelgl.engines.cuda.memory import DeviceArray, Scratch, stacks
from sobelgl.engines.cuda.steps import Steps
from sobelgl.engines.cuda.variants import Form, copy_variant, filter_variant
from sobelgl.filter.passes import CUBIC, KERNELS, MAX_SMOOTH, Region

GRID = 2**31 - 1, 65535, 65535
THREADS = 1024  # of a block
REGISTERS = 65536  # of a block
ARGUMENT_BYTES = 4096
STACK_BYTES = 1024  # of a thread, by default
TEXTURE = 65000, 131072  # rows and columns, over linear memory
TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT, TEXTURE_PITCH = 512, 32, 2_097_120

SHAPES = [(1, 1, 1), (1, 3, 600_000), (1, 300_000, 5), (1, 70_000, 140_000), (70_000, 2, 3)]


@pytest.fixture
def gpu(monkeypatch):
    """The real engine, which notes its launches and textures in place of making them."""
    seen = SimpleNamespace(launches=[], textures=[])
    monkeypatch.setattr(launch, "check_compiler", lambda _: None)
    monkeypatch.setattr(launch.Kernels, "_functions", lambda _, variant: variant)
    monkeypatch.setattr(launch.Launch, "__call__", lambda one, *_, **__: seen.launches.append(one))
    monkeypatch.setattr(textures, "_create", lambda pixels: seen.textures.append(pixels) or 1)
    monkeypatch.setattr(textures.Textures, "destroy", lambda _: None)
    seen.engine = object.__new__(engine.CudaEngine)
    vars(seen.engine).update(
        kernels=launch.Kernels(75), _textures=textures.Textures(None), _locked=nullcontext
    )
    return seen


def assert_launches_fit(launches):
    assert launches
    for one in launches:
        assert all(1 <= size <= most for size, most in zip(one.grid, GRID, strict=True))
        assert one.threads <= THREADS
        assert sizeof(one.argument) <= ARGUMENT_BYTES


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("kernel", "sigma"), [*product(KERNELS, [0]), ("tuned", MAX_SMOOTH)])
def test_grids_blocks_and_textures(gpu, kernel, sigma, shape):
    (settings,) = Case(kernel=kernel, smooth=sigma).passes
    for dtype, step in product(["uint16", "float32", "float64"], [1, 2, 300]):
        region = Region.whole(shape, step)
        frames = DeviceArray.dense(0, shape, dtype, Scratch.ALIGNMENT)
        results = DeviceArray.dense(0, (shape[0], *region.shape), "float32")
        # A texture is of one frame.
        alone = [(frames.part(0), results.part(0))]
        for run, out in alone if kernel == "texture" else stacks(frames, results):
            gpu.engine.filter(run, settings, region, out, 0)
    assert_launches_fit(gpu.launches)
    assert bool(gpu.textures) == (kernel == "texture")
    for pixels in gpu.textures:
        assert all(size <= most for size, most in zip(pixels.shape, TEXTURE, strict=True))
        assert pixels.pointer % TEXTURE_ALIGNMENT == 0
        assert pixels.strides[0] % TEXTURE_PITCH_ALIGNMENT == 0
        assert pixels.strides[0] <= TEXTURE_PITCH


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    "settings", [Case(measure="canny", smooth=1), Case(smooth=1, spacing=CUBIC)]
)
def test_the_grids_of_outlines_and_volumes(gpu, settings, shape):
    frames, room = DeviceArray.dense(0, shape, "uint16"), partial(DeviceArray.dense, 0)
    steps = Steps(gpu.engine.kernels, 0, room)
    run = partial(steps.filter, frames, room(shape, "float32"), settings.passes[0])
    if shape[1] * shape[2] >= 2**32:
        with pytest.raises(InputError, match="32 pixels"):
            run()
    else:
        run()
        assert_launches_fit(gpu.launches)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_grids_of_conversions(gpu, shape):
    source, result = (DeviceArray.dense(0, shape, dtype) for dtype in ("uint8", "uint16"))
    Steps(gpu.engine.kernels, 0, None).convert(source, result)
    assert_launches_fit(gpu.launches)


# Each kernel where it needs the most shared memory, registers or blocks at once.
(L2,), POOLED = Case(measure="l2").passes, Form(pooled=True)
LARGEST = [
    filter_variant(L2._replace(dtype="uint16"), "int16", Form(transposed=True)),
    *(filter_variant(L2._replace(smooth=1), s, POOLED) for s in ("int16", "float32", "float64")),
    filter_variant(L2._replace(kernel="shared"), "float64", Form()),
    filter_variant(L2._replace(kernel="texture"), "float32", Form()),
    filter_variant(*Case(view="image", kernel="texture").passes, "float64", Form()),
    filter_variant(Case(measure="canny").passes[0], "float64", Form()),
    filter_variant(L2._replace(operation="volume"), "float64", Form()),
    *(
        filter_variant(each, "float64", Form())
        for each in L2._replace(smooth=2).split_smoothing("float64")[:2]
    ),
    filter_variant(L2, "float64", Form(strided=True)),
    copy_variant("float64", "float64", colour=True),
]


@needs.bindings
@pytest.mark.parametrize("architecture", [75, 86, 120])
def test_registers_shared_memory_and_launch_bounds(monkeypatch, architecture):
    """The compiler refuses too much shared memory, and only warns of bounds that cannot be met."""

    def unless_warned(program, *getters):
        nvrtc = compiler.nvrtc()
        log = output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        assert b"warning" not in log
        return output(program, *getters)

    output = compiler._output
    monkeypatch.setattr(compiler, "_output", unless_warned)
    for variant in LARGEST:
        code = compiler.cubin(variant.kernel, variant.macros, architecture)
        # The cubin's EIATTR_REGCOUNT record. A thread's registers are given out in eights.
        registers = re.search(rb"(?s)\x04\x2f\x08\x00....(.)\0\0\0", code)[1][0]
        assert 8 <= -(-registers // 8) * 8 <= REGISTERS // variant.threads


@needs.bindings
@pytest.mark.parametrize(("source", "sigma"), [("float64", 6), ("float64", 16), ("int64", 16)])
def test_smoothing_fits_the_stack_that_the_driver_keeps_anyway(source, sigma):
    for stage in Case(smooth=sigma, spacing=CUBIC).passes[0].split_smoothing("float64")[:2]:
        variant = filter_variant(stage, source, Form())
        code = compiler.cubin(variant.kernel, variant.macros, 90)
        # The cubin's EIATTR_MIN_STACK_SIZE record.
        stack = re.search(rb"(?s)\x04\x12\x08\x00....(....)", code)[1]
        assert int.from_bytes(stack, "little") < STACK_BYTES


@needs.bindings
def test_the_compiler_does_refuse_too_much_shared_memory():
    macros = dict(filter_variant(*Case(kernel="shared").passes, "float32", Form()).macros, ROWS=100)
    with pytest.raises(CudaError, match="too much shared"):
        compiler.cubin("shared", tuple(macros.items()), 120)
