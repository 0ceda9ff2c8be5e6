"""What loops and numba give each other. It is imported on demand, since numba is slow to import."""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from typing import Any
from uuid import uuid4

import llvmlite.binding as llvm
import numba
import numpy as np
import pytensor
import pytensor.scalar as ps
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit

from mlesuite.base.progress import announce_compiling
from mlesuite.compiler.cache import checked_cache
from mlesuite.compiler.llvm import NAME

_KEPT_ALIVE: list[Any] = []


def inside_numba(wrapper: str, loop: str, dtypes: Sequence[str]) -> tuple[Callable, str]:
    """A loop as a function for numba, and its key in the cache.

    The Python `wrapper` calls the IR `loop` as `run`, whose last arguments are arrays of these `dtypes`.
    """
    key = sha256(repr((wrapper, loop, pytensor.__version__)).encode()).hexdigest()
    name = f"{NAME}_{key}"

    def link_and_call(context: Any, builder: ir.IRBuilder, signature: Any, packed: list[ir.Value]) -> None:
        library = context.codegen().create_library(name)
        module = llvm.parse_assembly(loop)
        module.get_function(NAME).name = name
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        library.add_llvm_module(module)
        context.add_linking_libs([library])
        arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]))
        ]
        declared = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, declared, name), arguments)

    @intrinsic
    def run(typing_context: Any, arguments: Any) -> tuple[Any, Callable] | None:
        found = [as_dtype(kind.dtype).name for kind in arguments if isinstance(kind, numba.types.Array)]
        return (numba.void(arguments), link_and_call) if found == list(dtypes) else None

    function = compile_numba_function_src(wrapper, "loop", {"__name__": __name__, "np": np, "run": run}, cache_key=key)
    return numba_njit(function), key


@cache
def symbol_of(op: ps.ScalarOp, dtype: str, operand_dtypes: tuple[str, ...]) -> str:
    """The name under which a loop can call PyTensor's own numba version of a scalar operation."""

    def register(dtype: str) -> Any:
        return numba.float64 if dtype.startswith("float") else numba.int64

    announce_compiling(f"the operation `{op}` of a scan", is_kept=False)
    with checked_cache():
        node = op.make_node(*(ps.get_scalar_type(each)() for each in operand_dtypes))
        function, key = numba_funcify_and_cache_key(node.op, node=node)
        names = [f"x{i}" for i in range(len(operand_dtypes))]
        operands = ", ".join(f"np.{each}({name})" for each, name in zip(operand_dtypes, names))
        call = eval(f"lambda {', '.join(names)}: np.{dtype}(function({operands}))", {"np": np, "function": function})
        _KEPT_ALIVE.append(numba.cfunc(register(dtype)(*map(register, operand_dtypes)), error_model="numpy")(call))
    symbol = f"mlesuite_{sha256(repr((key or uuid4(), dtype, operand_dtypes)).encode()).hexdigest()}"
    llvm.add_symbol(symbol, _KEPT_ALIVE[-1].address)
    return symbol
