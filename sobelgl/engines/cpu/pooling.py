"""One result for each block of pixels: the image's mean, or the strongest edge with its sign."""

from collections.abc import Callable
from math import nan

from sobelgl.engines.cpu.arguments import LoopArguments, LoopVariant, parts
from sobelgl.engines.cpu.code import Code, Variable
from sobelgl.engines.cpu.vectors import Array, Value

LANES = 8
COLUMN_BYTES = 16  # scratch memory for each column


class Pool:
    """Pools a row of blocks down each column and then across, which fixes the order of the sums.

    A mean keeps sums and counts. An edge keeps its greatest value and, if it has a sign, that of
    its negation.
    """

    def __init__(
        self, code: Code, variant: LoopVariant, args: LoopArguments, span: Value, scratch: Array
    ) -> None:
        self._code, self._variant, self._mean = code, variant, variant.operation == "image"
        dtype, self._initial = ("float64", 0) if self._mean else ("float32", -1)
        self._planes = [scratch.of(dtype), scratch.of(dtype) + args.sizes.pitch]
        if not (self._mean or variant.signed):
            del self._planes[1]
        self._step = args.sizes.step.at_most(span)
        self._blocks = parts(span, self._step)
        with code.range(0, self._blocks * self._step, LANES) as x:
            for plane in self._planes:
                (plane + x).store(code.constant(self._initial, dtype, LANES))

    def add(self, x: Value, values: Value) -> None:
        """Add a row's values, from that column of the tile on."""
        terms = [values, -values]
        if self._mean:
            values = values.to("float64")
            missing = values.is_nan()
            terms = [missing.choose(values.like(0), term) for term in (values, 1)]
        for plane, term in zip(self._planes, terms, strict=False):
            (plane + x).store(self._joined((plane + x).load(values.lanes), term))

    def drain(self, take: Callable[[Value, Value], None]) -> None:
        """Call take(block, values) across the row."""
        code = self._code
        code.cover(code.constant(0), self._blocks, LANES, lambda x, n: take(x, self._across(x, n)))

    def _joined(self, pooled: Value, term: Value) -> Value:
        return pooled + term if self._mean else term.at_least(pooled)

    def _across(self, block: Value, lanes: int) -> Value:
        code, step = self._code, self._step
        totals = [Variable(code.constant(self._initial, p.dtype, lanes)) for p in self._planes]
        with code.range(block * step, block * step + step) as x:
            for total, plane in zip(totals, self._planes, strict=True):
                total.value = self._joined(total.value, (plane + x).gather(lanes, step))
        first, second = totals[0].value, totals[-1].value
        if self._mean:
            return (first / second).to(self._variant.real)
        peak = (first >= second).choose(first, -second) + 0  # never -0
        return (first.at_least(second) < 0).choose(peak.like(nan), peak)
