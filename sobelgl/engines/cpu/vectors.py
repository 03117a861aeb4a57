"""Numbers, vectors and arrays, whose operators emit LLVM instructions."""

from typing import Any

from llvmlite import ir

TYPES = {
    "bit": ir.IntType(1),
    "bool": ir.IntType(8),
    **{f"{sign}int{bits}": ir.IntType(bits) for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": ir.HalfType(),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
LINE = 64  # bytes in a cache line


def size(dtype: str) -> int:
    """Return a type's size in bytes."""
    return {"float16": 2, "float32": 4, "float64": 8}.get(dtype) or TYPES[dtype].width // 8


def llvm_type(dtype: str, lanes: int = 0) -> Any:
    """Return LLVM's type for a number, or for a vector of them."""
    return ir.VectorType(TYPES[dtype], lanes) if lanes else TYPES[dtype]


def intrinsic(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", (), signature), arguments)


def _operator(integer: str, real: str = "") -> Any:
    def emit(self: "Value", other: "Value | float") -> "Value":
        instruction = getattr(self.builder, real if self.real else integer)
        return self._with(instruction(self.ir, self.like(other).ir))

    return emit


def _comparison(sign: str) -> Any:
    def emit(self: "Value", other: "Value | float") -> "Value":
        builder = self.builder
        integer = builder.icmp_unsigned if self.unsigned else builder.icmp_signed
        compare = builder.fcmp_ordered if self.real else integer
        return self._with(compare(sign, self.ir, self.like(other).ir), "bit")

    return emit


class Value:
    """A number, or a vector of them. Operations on floats are never fused or reordered."""

    def __init__(self, builder: Any, value: Any, dtype: str) -> None:
        self.builder, self.ir, self.dtype = builder, value, dtype
        self.lanes: int = getattr(value.type, "count", 0)
        self.real, self.unsigned = dtype.startswith("float"), dtype.startswith(("uint", "b"))

    __add__, __sub__ = _operator("add", "fadd"), _operator("sub", "fsub")
    __mul__, __truediv__ = _operator("mul", "fmul"), _operator("", "fdiv")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")  # unsigned
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    # Every comparison with NaN is false.
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return self._with((self.builder.fneg if self.real else self.builder.neg)(self.ir))

    def __abs__(self) -> "Value":
        return self.apply("fabs") if self.real else (self < 0).choose(-self, self)

    def apply(self, function: str, *others: "Value | float") -> "Value":
        """Apply one of LLVM's functions of floats, such as sqrt."""
        suffix = (f"v{self.lanes}" if self.lanes else "") + TYPES[self.dtype].intrinsic_name
        rest = (self.like(other).ir for other in others)
        name = f"{function}.{suffix}"
        return self._with(intrinsic(self.builder, name, self.ir.type, self.ir, *rest))

    def is_nan(self) -> "Value":
        """Return where it is NaN."""
        return self._with(self.builder.fcmp_unordered("uno", self.ir, self.ir), "bit")

    def at_least(self, floor: "Value | float") -> "Value":
        """Return the larger of the two. NaN on either side gives the floor."""
        floor = self.like(floor)
        return (self > floor).choose(self, floor)

    def at_most(self, ceiling: "Value | float") -> "Value":
        """Return the smaller of the two. NaN on either side gives the ceiling."""
        ceiling = self.like(ceiling)
        return (self < ceiling).choose(self, ceiling)

    def choose(self, yes: "Value", no: "Value | float") -> "Value":
        """Return `yes` where this condition holds, and `no` elsewhere."""
        return yes._with(self.builder.select(self.ir, yes.ir, yes.like(no).ir))

    def any(self) -> "Value":
        """Return whether a condition holds in any lane."""
        bits = self.builder.bitcast(self.ir, ir.IntType(self.lanes or 1))
        return self._with(self.builder.icmp_unsigned("!=", bits, bits.type(0)))

    def first(self) -> "Value":
        """Return the first lane in which a condition holds. There must be one."""
        bits = self.builder.bitcast(self.ir, ir.IntType(self.lanes or 1))
        lane = self.builder.cttz(self.builder.zext(bits, TYPES["int64"]), TYPES["bit"](1))
        return self._with(lane, "int64")

    def shuffled(self, other: "Value", picks: list[int]) -> "Value":
        """Return those lanes, counted through this vector and then the other."""
        mask = llvm_type("int32", len(picks))(picks)
        return self._with(self.builder.shuffle_vector(self.ir, other.ir, mask))

    def like(self, other: "Value | float") -> "Value":
        """Return a constant or a single number in every lane of this value's type."""
        if not isinstance(other, Value):
            return self._with(self.ir.type([other] * self.lanes if self.lanes else other))
        return other if other.lanes == self.lanes else other.broadcast(self.lanes)

    def broadcast(self, lanes: int) -> "Value":
        """Return a vector with this number in every lane."""
        builder, empty = self.builder, llvm_type(self.dtype, lanes)(None)
        first = builder.insert_element(empty, self.ir, TYPES["int32"](0))
        return self._with(builder.shuffle_vector(first, first, llvm_type("int32", lanes)(None)))

    def to(self, dtype: str) -> "Value":
        """Convert to another type. Floats are truncated, and must fit a signed integer."""
        real, wider = dtype.startswith("float"), size(dtype) > size(self.dtype)
        if self.real:
            cast = "fptosi" if not real else "fpext" if wider else "fptrunc"
        elif real:
            cast = "uitofp" if self.unsigned else "sitofp"
        else:
            cast = "trunc" if not wider else "zext" if self.unsigned else "sext"
        return self._with(getattr(self.builder, cast)(self.ir, llvm_type(dtype, self.lanes)), dtype)

    def bits_as(self, dtype: str) -> "Value":
        """Reinterpret the bits as another type."""
        return self._with(self.builder.bitcast(self.ir, llvm_type(dtype, self.lanes)), dtype)

    def _with(self, value: Any, dtype: str = "") -> "Value":
        return Value(self.builder, value, dtype or self.dtype)


class Array:
    """Numbers in memory. With 0 lanes, one of them is a number and not a vector."""

    def __init__(self, builder: Any, pointer: Any, dtype: str) -> None:
        self._builder, self.ir, self.dtype = builder, pointer, dtype

    def __add__(self, index: Value | int) -> "Array":
        offset = index.ir if isinstance(index, Value) else TYPES["int64"](index)
        moved = self._builder.gep(self.ir, [offset], source_etype=TYPES[self.dtype])
        return Array(self._builder, moved, self.dtype)

    def of(self, dtype: str) -> "Array":
        """Return the same memory as another type."""
        return Array(self._builder, self.ir, dtype)

    def address(self) -> Value:
        """Return the address as an integer."""
        return Value(self._builder, self._builder.ptrtoint(self.ir, TYPES["int64"]), "int64")

    def load(self, lanes: int = 0) -> Value:
        """Load a number, or a vector of them."""
        loaded = self._builder.load(self.ir, align=1, typ=llvm_type(self.dtype, lanes))
        return Value(self._builder, loaded, self.dtype)

    def gather(self, lanes: int, stride: Value) -> Value:
        """Load numbers that lie `stride` apart."""
        if not lanes:
            return self.load()
        vector, place = llvm_type(self.dtype, lanes)(None), self
        for lane in range(lanes):
            vector = self._builder.insert_element(vector, place.load().ir, TYPES["int32"](lane))
            place += stride
        return Value(self._builder, vector, self.dtype)

    def store(self, value: Value, *, streaming: bool = False) -> None:
        """Store a value. A streaming store bypasses the cache, and must be aligned to its size."""
        builder, alignment = self._builder, value.lanes * size(self.dtype) if streaming else 1
        store = builder.store(value.to(self.dtype).ir, self.ir, alignment)
        if streaming:
            store.set_metadata("nontemporal", builder.module.add_metadata([TYPES["int32"](1)]))

    def prefetch(self, count: int) -> None:
        """Ask for that many numbers to be brought into the cache. Any address is safe."""
        read, keep, data = map(TYPES["int32"], (0, 3, 1))
        for index in range(0, count, LINE // size(self.dtype)):
            place = (self + index).ir
            intrinsic(self._builder, "prefetch.p0", ir.VoidType(), place, read, keep, data)

    def increment(self) -> Value:
        """Add 1 atomically, and return the number before."""
        before = self._builder.atomic_rmw("add", self.ir, TYPES[self.dtype](1), "monotonic")
        return Value(self._builder, before, self.dtype)
