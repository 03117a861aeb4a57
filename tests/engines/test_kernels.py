"""Every kernel compiles, and the shortcut to `l2` is exact."""

from itertools import cycle, product

import needs
import pytest
from frames import PLAIN_MEASURES, Case

from sobelgl.core.errors import CudaError
from sobelgl.core.resources import KERNELS as FOLDER
from sobelgl.core.samples import ENGINE_TYPE, engine_type, real_type
from sobelgl.core.threads import in_order
from sobelgl.engines.cuda.compile import cubin
from sobelgl.engines.cuda.variants import Form, copy_variant, filter_variant
from sobelgl.filter.passes import CUBIC, KERNELS, RESULT_TYPES, Pass


def variant_of(case, source, form):
    return filter_variant(case.passes[0], source, form)


SETTINGS = [
    *(
        Case(measure=measure, dtype=dtype)
        for measure, dtype in zip(PLAIN_MEASURES, cycle(RESULT_TYPES))
    ),
    Case(view="image", dtype="uint16"),
    Case(view="mask", dtype="uint8"),
    Case(measure="l2", threshold=1),
]
# Every type with every kernel and form of launch, and the settings in turn.
FORMS = product(
    ENGINE_TYPE, [*KERNELS, "smooth"], [Form(drift=3), Form(aligned=True), Form(pooled=True)]
)
FILTERS = {
    variant_of(
        chosen._replace(**{"smooth": 0.5} if kernel == "smooth" else {"kernel": kernel}),
        source,
        form,
    )
    for (source, kernel, form), chosen in zip(FORMS, cycle(SETTINGS))
} | {
    variant_of(chosen, source, Form(transposed=True))
    for source, chosen in zip(ENGINE_TYPE, cycle(SETTINGS[:4]))
}
COPIES = [
    copy_variant(source, engine_type(source, c), c) for source in ENGINE_TYPE for c in (False, True)
]
COPIES += [copy_variant(source, source, False, "range", axes=5) for source in ("int64", "uint64")]
FILTERS |= {
    filter_variant(Case(smooth=sigma).passes[0]._replace(nodata=0), source, Form())
    for source, sigma in product(["uint8", "int16", "float16", "float64"], [0, 2])
}
for source in ("uint8", "float32", "float64"):
    volume, outlines = Case(smooth=1, spacing=CUBIC).passes[0], Case(measure="canny").passes
    for each in (*volume.split_smoothing(real_type(source)), *outlines):
        FILTERS.add(filter_variant(each, source, Form()))
    FILTERS.add(variant_of(Case(), source, Form(strided=True)))
    FILTERS.add(filter_variant(Pass("despike"), source, Form()))


@needs.bindings
@pytest.mark.parametrize("kernel", sorted(path.stem for path in FOLDER.glob("*.cu")))
def test_variants_compile(kernel):
    variants = [variant for variant in (*FILTERS, *COPIES) if variant.kernel == kernel]
    codes = set(in_order(lambda variant: cubin(kernel, variant.macros, 90), variants))
    assert len(codes) > 1
    assert all(code.startswith(b"\x7fELF") for code in codes)


@needs.bindings
def test_arguments_that_differ_from_the_hosts_do_not_compile():
    macros = dict(variant_of(Case(), "int16", Form()).macros)
    macros["LAYOUT"] = macros["LAYOUT"].replace("result,8", "result,16")
    with pytest.raises(CudaError, match="Arguments differs"):
        cubin("tuned", tuple(macros.items()), 90)


@needs.bindings
def test_a_failed_compilation_shows_the_log():
    with pytest.raises(CudaError, match=r"(?s)tuned\.cu.*SOURCE"):
        cubin("tuned", (), 90)


def counts_of(body, source, blocks):
    """Runs a kernel that has the product's arithmetic and two counters."""
    cupy = pytest.importorskip("cupy")
    variant = variant_of(Case(measure="l2"), source, Form())
    options = "-std=c++17", f"-I{FOLDER}", *(f"-D{name}={value}" for name, value in variant.macros)
    head = '#include "pixel.cuh"\nextern "C" __global__ void check(unsigned long long* counts)'
    counts = cupy.zeros(2, "uint64")
    cupy.RawKernel(f"{head} {{ {body} }}", "check", options)((blocks,), (256,), (counts,))
    return counts.tolist()


@needs.gpu
def test_the_quick_magnitude_is_exact_for_every_16_bit_gradient():
    body = """
      for (int gy = threadIdx.x; gy <= blockIdx.x; gy += blockDim.x) {
        const float gx = blockIdx.x, exact = magnitude({gx, float(gy)});
        float value;
        if (!quick_magnitude(gx, -gy, value)) atomicAdd(counts, 1);
        else if (value != exact) atomicAdd(counts + 1, 1);
      }"""
    largest = 4 * 65535
    undecided, wrong = counts_of(body, "int16", largest + 1)
    assert wrong == 0
    assert 0 < undecided < largest**2 / 2 * 1e-4


@needs.gpu
def test_the_quick_magnitude_is_exact_for_floats_of_every_size():
    body = """
      unsigned long long state = blockIdx.x * 256 + threadIdx.x;
      for (int n = 0; n < 4096; n++) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        const unsigned bits = state >> 32, less = unsigned(state >> 8) >> (4 + n % 8);
        const float gx = __uint_as_float(bits), gy = __uint_as_float(bits - less);
        float value;
        if (quick_magnitude(gx, gy, value) && !isnan(gx + gy))
          atomicAdd(counts + (value != magnitude({gx, gy})), 1);
      }"""
    right, wrong = counts_of(body, "float32", 4096)
    assert wrong == 0
    assert right > 0.35 * 2**32  # sizes from 2^-40 to 2^63 are two fifths of all floats
