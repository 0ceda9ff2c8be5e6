"""Loops over arrays, written in LLVM's intermediate representation (IR) and compiled in memory.

numba ends in the same compiler, but takes seconds to infer types that a graph already has.
In registers, every float is a double and every integer or boolean has 64 bits.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from mlesuite.compiler.program import CannotLower

FLOAT, INTEGER, POINTER = ir.DoubleType(), ir.IntType(64), ir.PointerType()
NAME = "mlesuite_loop"
MOST_ON_STACK = 8192  # entries of all temporary arrays together, since a thread's stack may be as small as 512 kB


class Extent(NamedTuple):
    """A length that is known only at run time: that of an axis of one of a loop's arguments."""

    argument: int
    axis: int


type Shape = tuple[int | Extent, ...]
type Index = Sequence[ir.Value]


@dataclass(frozen=True)
class View:
    """An array that is not stored: `at` writes the code for the entry at an index."""

    shape: Shape
    dtype: str
    at: Callable[[Index], ir.Value]


class Code:
    """A function being written. It takes a number of steps, some `extents`, and the addresses of arrays."""

    def __init__(self, extents: Sequence[Extent], arrays: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [INTEGER] * (1 + len(extents)) + [POINTER] * arrays)
        self.function = ir.Function(ir.Module(), signature, NAME)
        self.steps, *arguments = self.function.args
        self._extents, self.addresses = dict(zip(extents, arguments)), arguments[len(extents) :]
        for address in self.addresses:
            address.add_attribute("noalias")
        self._setup, self.builder = (ir.IRBuilder(self.function.append_basic_block()) for _ in range(2))
        self._on_heap: list[ir.Value] = []
        self._on_stack = 0
        self.must_be_equal: dict[tuple[int | Extent, int | Extent], None] = {}
        """Pairs of lengths that the caller has to check."""

    def finish(self) -> str:
        self._setup.branch(self.function.blocks[1])
        for address in self._on_heap:
            self.builder.call(self.external("free", ir.VoidType(), POINTER), [address])
        self.builder.ret_void()
        return str(self.function.module)

    def external(self, name: str, result: ir.Type, *arguments: ir.Type) -> ir.Function:
        module = self.function.module
        return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, arguments), name)

    def length(self, extent: int | Extent) -> ir.Value:
        return self._extents[extent] if isinstance(extent, Extent) else INTEGER(int(extent))

    def common(self, *extents: int | Extent) -> int | Extent:
        """The one length that all of these must be."""
        first, *others = sorted(dict.fromkeys(extents), key=lambda extent: isinstance(extent, Extent))
        self.must_be_equal |= dict.fromkeys((first, other) for other in others)
        return first

    @contextmanager
    def loop(self, count: ir.Value) -> Iterator[ir.Value]:
        builder = self.builder
        before, (test, body, after) = builder.block, (self.function.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        i = builder.phi(INTEGER)
        i.add_incoming(INTEGER(0), before)
        builder.cbranch(builder.icmp_signed("<", i, count), body, after)
        builder.position_at_end(body)
        yield i
        i.add_incoming(builder.add(i, INTEGER(1), flags=["nsw"]), builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def indices(self, shape: Shape) -> Iterator[Index]:
        """Nested loops over every index of an array."""
        with ExitStack() as loops:
            yield [INTEGER(0) if n == 1 else loops.enter_context(self.loop(self.length(n))) for n in shape]

    def flat(self, index: Index, shape: Shape) -> ir.Value:
        """The position of an index in C order."""
        position = index[0] if index else INTEGER(0)
        for i, extent in zip(index[1:], shape[1:]):
            position = self.builder.add(
                self.builder.mul(position, self.length(extent), flags=["nsw"]), i, flags=["nsw"]
            )
        return position

    def temporary(self, shape: Shape, dtype: str) -> Buffer:
        """An array that is allocated once, before any loop."""
        lengths = [n for n in shape if isinstance(n, int)]
        if len(lengths) == len(shape) and (not shape or self._on_stack + prod(lengths) <= MOST_ON_STACK):
            self._on_stack += prod(lengths)
            return Buffer(self, self._setup.alloca(ir.ArrayType(stored_type(dtype), prod(lengths))), shape, dtype)
        size = INTEGER(np.dtype(dtype).itemsize)
        for extent in shape:
            size = self._setup.mul(size, self.length(extent))
        self._on_heap.append(self._setup.call(self.external("malloc", POINTER, INTEGER), [size]))
        return Buffer(self, self._on_heap[-1], shape, dtype)

    def constant(self, values: np.ndarray) -> View:
        if values.size and (values == values.flat[0]).all():
            return View(values.shape, values.dtype.name, lambda _: number(values.flat[0]))
        content, module = bytearray(values.tobytes()), self.function.module
        table = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(content)), module.get_unique_name("table"))
        table.initializer = table.value_type(content)
        table.global_constant, table.linkage, table.align = True, "private", 8
        return Buffer(self, table, values.shape, values.dtype.name).view

    def cast(self, value: ir.Value, dtype: str) -> ir.Value:
        """A register's value, as NumPy's `astype` would give it."""
        return self.widen(self.narrow(value, dtype), dtype)

    def narrow(self, value: ir.Value, dtype: str) -> ir.Value:
        """From a register to the type that an array stores."""
        builder, stored, is_float = self.builder, stored_type(dtype), value.type == FLOAT
        if dtype == "bool":
            return builder.zext(self.is_true(value), stored)
        if dtype.startswith("float"):
            return builder.fptrunc(value if is_float else builder.sitofp(value, FLOAT), stored)
        if is_float:  # `fptosi` is undefined out of range
            value = builder.call(self.external("llvm.fptosi.sat.i64.f64", INTEGER, FLOAT), [value])
        return builder.trunc(value, stored)

    def widen(self, value: ir.Value, dtype: str) -> ir.Value:
        """From the type that an array stores to a register."""
        if dtype.startswith("float"):
            return self.builder.fpext(value, FLOAT)
        return (self.builder.sext if dtype.startswith("int") else self.builder.zext)(value, INTEGER)

    def is_true(self, value: ir.Value) -> ir.Value:
        compare = self.builder.fcmp_unordered if value.type == FLOAT else self.builder.icmp_signed
        return compare("!=", value, value.type(0))


@dataclass(frozen=True)
class Buffer:
    """An array that is stored at an address, in C order."""

    code: Code
    address: ir.Value
    shape: Shape
    dtype: str

    @property
    def view(self) -> View:
        return View(self.shape, self.dtype, self.load)

    def load(self, index: Index) -> ir.Value:
        return self.code.widen(self.code.builder.load(self._entry(index), typ=stored_type(self.dtype)), self.dtype)

    def store(self, index: Index, value: ir.Value) -> None:
        self.code.builder.store(self.code.narrow(value, self.dtype), self._entry(index))

    def fill(self, source: View) -> Buffer:
        with self.code.indices(tuple(map(self.code.common, self.shape, source.shape))) as index:
            self.store(index, source.at(index))
        return self

    def row(self, t: ir.Value) -> Buffer:
        """One of many arrays of this shape, which are stored end to end."""
        position = self.code.flat([t, *[INTEGER(0)] * len(self.shape)], (0, *self.shape))
        return Buffer(self.code, self._offset(position), self.shape, self.dtype)

    def _entry(self, index: Index) -> ir.Value:
        return self._offset(self.code.flat(index, self.shape))

    def _offset(self, position: ir.Value) -> ir.Value:
        address = self.code.builder.gep(self.address, [position], inbounds=True, source_etype=stored_type(self.dtype))
        address.type = POINTER  # llvmlite would keep the type of the array that it points into
        return address


def number(value: np.generic) -> ir.Value:
    stored_type(value.dtype.name)
    return FLOAT(float(value)) if value.dtype.kind == "f" else INTEGER(int(value))


@cache
def stored_type(dtype: str) -> ir.Type:
    if np.dtype(dtype).kind in "biu":
        return ir.IntType(8 * np.dtype(dtype).itemsize)
    if dtype not in ("float32", "float64"):
        raise CannotLower(f"a value of type {dtype}")
    return FLOAT if dtype == "float64" else ir.FloatType()


@lru_cache(maxsize=256)
def machine_code(source: str, integers: int, addresses: int) -> Callable[..., None]:
    """The function that some IR defines. It runs without Python's lock."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features, opt=2, jit=True)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * integers, *[ctypes.c_void_p] * addresses)
    function: Any = signature(engine.get_function_address(NAME))
    function.engine = engine  # which owns the code
    return function
