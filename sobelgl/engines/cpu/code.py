"""Just enough of a language to write SIMD loops in Python and have LLVM compile them.

Running a function's definition emits its code: operators on a `Value` emit instructions, `with
code.range(...)` emits a loop, and Python's own `if` and `for` choose what is emitted at all.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

from llvmlite import binding, ir

from sobelgl.core.threads import NO_FORK
from sobelgl.engines.cpu.vectors import TYPES, Array, Value, llvm_type

Function = TypeVar("Function", bound=Callable[..., Any])


class Processor(NamedTuple):
    """What code is compiled for. It affects speed, and never a result's bits."""

    triple: str
    name: str
    features: str

    def has(self, x86_feature: str) -> bool:
        """Return whether it has an x86 feature."""
        return f"+{x86_feature}" in self.features.split(",")

    @property
    def arm(self) -> bool:
        """Whether it is a 64-bit Arm."""
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        """The size of its vectors."""
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        """The number of its vector registers."""
        return 32 if self.arm or self.has("avx512f") else 16

    @property
    def slow_roots(self) -> bool:
        """Whether 16 roots in float64 take 70 cycles, as on Intel, and not AMD's 15 to 35."""
        return self.has("avx512f") and not self.name.startswith("znver")

    @property
    def streaming_bytes(self) -> int:
        """The size of result from which streaming stores pay. Up to Zen 4 they are slow."""
        return (96 if self.name in ("znver1", "znver2", "znver3", "znver4") else 12) << 20

    # Without these two, LLVM would call a C library that the process may not have.
    @property
    def fuses(self) -> bool:
        """Whether it has fused multiply-add."""
        return self.arm or self.has("fma")

    @property
    def reads_float16(self) -> bool:
        """Whether it converts float16 in hardware."""
        return self.arm or self.has("f16c")


def once(function: Function) -> Function:
    """Cache a function so that threads which ask together share one result, and a fork waits."""
    inner = cache(function)

    @cache
    @wraps(function)
    def locked(*arguments: Any) -> Any:
        with NO_FORK:
            return inner(*arguments)

    return cast(Function, locked)


@once
def this_processor() -> Processor:
    """Return the processor in use."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features().flatten()
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


class Variable:
    """A value that lasts from one iteration to the next, or past the end of a `when`."""

    def __init__(self, first: Value) -> None:
        with first.builder.goto_entry_block():
            cell = first.builder.alloca(first.ir.type)
        cell.type = ir.PointerType()
        self.place, self._lanes = Array(first.builder, cell, first.dtype), first.lanes
        self.value = first

    @property
    def value(self) -> Value:
        """Its current value."""
        return self.place.load(self._lanes)

    @value.setter
    def value(self, value: Value) -> None:
        self.place.store(value)


class Code:
    """One function under construction. Its arguments are 64-bit integers or addresses."""

    def __init__(self, processor: Processor, arguments: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [TYPES["int64"]] * arguments)
        function = ir.Function(ir.Module(), signature, "run")
        self.processor, self._builder = processor, ir.IRBuilder(function.append_basic_block())
        self.arguments = [Value(self._builder, each, "int64") for each in function.args]

    def array(self, address: Value, dtype: str) -> Array:
        """Treat an address as an array of that type."""
        return Array(self._builder, self._builder.inttoptr(address.ir, ir.PointerType()), dtype)

    def constant(self, value: float, dtype: str = "int64", lanes: int = 0) -> Value:
        """Return a number, or a vector of it."""
        return Value(self._builder, llvm_type(dtype, lanes)(None), dtype).like(value)

    def call(self, address: Value, *arguments: Value) -> Value:
        """Call a C function, and return the int that it returns, if it does."""
        signature = ir.FunctionType(TYPES["int32"], [each.ir.type for each in arguments])
        function = self._builder.inttoptr(address.ir, signature.as_pointer())
        returned = self._builder.call(function, [each.ir for each in arguments])
        return Value(self._builder, returned, "int32")

    def when(self, condition: Value, *, rarely: bool = False) -> AbstractContextManager[None]:
        """Emit an `if`."""
        return self._builder.if_then(condition.ir, likely=False if rarely else None)

    def either(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """Emit an `if` and `else` that compute only the value that is taken, unlike `choose`."""
        taken = []
        with self._builder.if_else(condition.ir) as branches:
            for branch, compute in zip(branches, (yes, no), strict=True):
                with branch:
                    value = compute()
                    taken.append((value.ir, self._builder.block))
        joined = self._builder.phi(value.ir.type)
        for each, block in taken:
            joined.add_incoming(each, block)
        return Value(self._builder, joined, value.dtype)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Emit a `while` loop."""
        builder = self._builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition().ir, body, after)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def range(self, start: Value | int, stop: Value, step: Value | int = 1) -> Iterator[Value]:
        """Emit a `for` loop, and yield its counter."""
        counter = Variable(stop.like(start))
        with self.repeat(lambda: counter.value < stop):
            yield (index := counter.value)
            counter.value = index + step

    @contextmanager
    def tasks(self, counter: Array, count: Value) -> Iterator[Value]:
        """Emit a loop over the numbers under `count` that no other thread has taken."""
        task = Variable(count)

        def another() -> Value:
            task.value = counter.increment()
            return task.value < count

        with self.repeat(another):
            yield task.value

    def cover(
        self, start: Value, stop: Value, lanes: int, at: Callable[[Value, int], None]
    ) -> None:
        """Emit at(index, lanes) on the vectors that fit in a range, and at(index, 0) after them."""
        middle = start + ((stop - start).at_least(0) & -lanes)
        with self.range(start, middle, lanes) as index:
            at(index, lanes)
        with self.range(middle, stop) as index:
            at(index, 0)

    def fence(self) -> None:
        """Make non-temporal stores visible to other threads."""
        self._builder.fence("seq_cst")

    def compile(self, *, optimised: bool = True) -> int:
        """Return the address of the machine code, which is never freed. Call it inside `once`."""
        self._builder.ret_void()
        triple, name, features = self.processor
        target = binding.Target.from_triple(triple)
        machine = target.create_target_machine(name, features, 2 if optimised else 0, jit=True)
        _kept.append(context := binding.create_context())
        module = binding.parse_assembly(str(self._builder.module), context)
        _kept.extend((machine, module))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        options = binding.create_pipeline_tuning_options()
        passes.run(module, binding.create_pass_builder(machine, options))
        _kept.append(engine := binding.create_mcjit_compiler(module, machine))
        engine.finalize_object()
        return engine.get_function_address("run")


# These own the code, which threads may run until the process ends. And after Ctrl-C in mid-compile,
# the garbage collector could free a context before its module, which crashes.
_kept: list[Any] = []
