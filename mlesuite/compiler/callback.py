"""Compiled functions as C callbacks, which other machine code calls without Python's lock. It is imported on demand.

A callback is `status = f(size, x, second, first, arguments)`, as nutpie has it for a density (first) and its gradient.
The status is one after an exception, or where that density is zero or undefined.
Its wrapper is written in LLVM's IR, since numba would spend seconds in every process on linking the function again.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.runtime.context import NRTContext
from numba.extending import intrinsic, overload

from mlesuite.base.types import Array
from mlesuite.compiler.lock import LOCK
from mlesuite.compiler.numba_function import Jitted

WORD, DOUBLES = ir.IntType(64), ir.DoubleType().as_pointer()
SIGNATURE = ir.FunctionType(WORD, [WORD, DOUBLES, DOUBLES, DOUBLES, WORD])
VECTOR = types.float64[::1]


class Callback:
    """The first two outputs of a function of a vector, its last argument. Neither may be longer than that vector."""

    def __init__(self, function: Jitted, *arguments: Any) -> None:
        self._arguments = (*function.leading, *arguments)  # which must outlive their addresses
        with LOCK.mutex, global_compiler_lock:
            callee = function.compile_for(*arguments, np.zeros(0))
            self.address, _ = _wrapper(callee.library, callee.fndesc, callee.target_context, function.takes_a_tuple)
        self.user_data = np.fromiter(_words((*self._arguments, np.zeros(0))), np.int64)

    @property
    def pointers(self) -> list[int]:
        """What `call_by_address` takes."""
        return [self.address, self.user_data.ctypes.data]


def overload_by_address(call: Callable[[Any, Array], tuple[Array, Array]]) -> None:
    """In machine code, `call(function, x)` is to take a callback's `pointers` for the function."""

    def call_by_address(function, x):  # type: ignore[no-untyped-def]
        first, second = np.empty(len(x)), np.empty(len(x))
        if _invoke(function[0], len(x), x.ctypes.data, second.ctypes.data, first.ctypes.data, function[1]):
            first[:] = np.nan
        return first, second

    overload(call, strict=False)(lambda function, x: call_by_address)


@intrinsic
def _invoke(typing_context: Any, address: Any, size: Any, x: Any, second: Any, first: Any, user_data: Any) -> tuple:
    def write(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        address, size, *arrays, user_data = values
        function = builder.inttoptr(address, SIGNATURE.as_pointer())
        return builder.call(function, [size, *(builder.inttoptr(array, DOUBLES) for array in arrays), user_data])

    return types.int64(address, size, x, second, first, user_data), write


def _words(value: Any) -> Iterator[int]:
    """A value as numba lays it out in memory. An array has no owner there, so threads share no reference count."""
    match value:
        case tuple():
            for item in value:
                yield from _words(item)
        case np.ndarray():
            yield from (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        case _:
            yield np.array(value).view(np.int64).item()


@cache
def _wrapper(callee_library: Any, callee: Any, context: Any, takes_a_tuple: bool) -> tuple[int, Any]:
    """The address of a function's callback, and the library that owns that code."""
    name = f"callback_{callee.llvm_func_name}_{id(callee)}"
    library = context.codegen().create_library(name)
    function = ir.Function(library.create_ir_module(name), SIGNATURE, name)
    builder, (size, x, second, first, user_data) = ir.IRBuilder(function.append_basic_block()), function.args

    # The stored arguments end in an empty vector, for which `x` stands in.
    kinds = callee.argtypes[0] if takes_a_tuple else types.Tuple(callee.argtypes)
    stored = builder.load(builder.inttoptr(user_data, context.get_value_type(kinds).as_pointer()))
    vector = context.make_array(VECTOR)(context, builder)
    context.populate_array(vector, data=x, shape=[size], strides=[WORD(8)], itemsize=8, meminfo=None)
    packed = builder.insert_value(stored, vector._getvalue(), len(kinds) - 1)
    arguments = [packed] if takes_a_tuple else cgutils.unpack_tuple(builder, packed)

    address = WORD(callee_library.get_pointer_to_function(callee.llvm_func_name))
    kind = context.call_conv.get_function_type(callee.restype, callee.argtypes)
    status, outputs = context.call_conv.call_function(
        builder, builder.inttoptr(address, kind.as_pointer()), callee.restype, callee.argtypes, arguments
    )
    with builder.if_then(status.is_error):
        builder.ret(WORD(1))
    for output, kind, buffer in zip(cgutils.unpack_tuple(builder, outputs), callee.restype, (first, second)):
        _copy(context, builder, output, kind, buffer)
    NRTContext(context, enabled=True).decref(builder, callee.restype, outputs)
    is_number = not getattr(callee.restype[0], "ndim", 0)
    is_zero_density = builder.fcmp_unordered("<=", builder.load(first), ir.DoubleType()(-np.inf))
    builder.ret(builder.zext(is_zero_density, WORD) if is_number else WORD(0))

    library.add_ir_module(function.module)
    library.add_linking_library(rtsys.library)
    return library.get_pointer_to_function(name), library


def _copy(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, buffer: ir.Value) -> None:
    """Write a number or a vector to a buffer of doubles."""
    if not isinstance(kind, types.Array):
        builder.store(context.cast(builder, value, kind, types.float64), buffer)
        return
    array = context.make_array(kind)(context, builder, value)
    with cgutils.for_range(builder, array.nitems) as loop:
        entry = builder.load(cgutils.get_item_pointer(context, builder, kind, array, [loop.index] * kind.ndim))
        builder.store(context.cast(builder, entry, kind.dtype, types.float64), builder.gep(buffer, [loop.index]))


@cache
def identity() -> Any:
    """A callback that copies its vector, in the form that nutpie has for what is stored of a draw."""
    doubles = types.CPointer(types.float64)

    @numba.cfunc(types.int64(types.int64, types.int64, doubles, doubles, types.voidptr))
    def copy(size, copy_size, x, copy, user_data):  # type: ignore[no-untyped-def]
        for i in range(size):
            copy[i] = x[i]
        return 0

    return copy
