"""PyTensor's scalar operations in LLVM's IR."""

from collections.abc import Sequence
from functools import reduce

import pytensor.scalar as ps
from llvmlite import ir

from mlesuite.compiler.llvm import FLOAT, INTEGER, Code

FAST_MATH = ("arcp", "contract", "afn", "reassoc", "nsz")
"""What PyTensor lets numba assume. NaN and the infinities keep their meaning."""

BINARY = {ps.Add: "add", ps.Sub: "sub", ps.Mul: "mul", ps.TrueDiv: "div", ps.AND: "and_", ps.OR: "or_", ps.XOR: "xor"}
COMPARISONS = {ps.LT: "<", ps.LE: "<=", ps.GT: ">", ps.GE: ">=", ps.EQ: "==", ps.NEQ: "!="}
INTRINSICS = {ps.Sqrt: "sqrt", ps.Exp: "exp", ps.Log: "log", ps.Pow: "pow", ps.Sin: "sin", ps.Cos: "cos"}
C_LIBRARY = {op: f"llvm.{name}.f64" for op, name in INTRINSICS.items()} | {
    ps.Floor: "llvm.floor.f64",
    ps.Ceil: "llvm.ceil.f64",
    ps.Log1p: "log1p",
    ps.Expm1: "expm1",
    ps.Tanh: "tanh",
    ps.ArcTanh: "atanh",
    ps.ArcTan: "atan",
    ps.ArcTan2: "atan2",
    ps.Erf: "erf",
    ps.Erfc: "erfc",
    ps.GammaLn: "lgamma",
}


def apply(code: Code, op: ps.ScalarOp, dtype: str, operands: Sequence[ir.Value], dtypes: Sequence[str]) -> ir.Value:
    """The result of an operation, of type `dtype`, on operands of these `dtypes`."""
    result = _common(code, op, dtype, operands)
    if result is None:
        from mlesuite.compiler.numba_loop import symbol_of

        registers = [operand.type for operand in operands]
        function = code.external(symbol_of(op, dtype, tuple(dtypes)), _register(dtype), *registers)
        result = code.builder.call(function, operands)
    return code.cast(result, dtype)


def _register(dtype: str) -> ir.Type:
    return FLOAT if dtype.startswith("float") else INTEGER


def _common(code: Code, op: ps.ScalarOp, dtype: str, operands: Sequence[ir.Value]) -> ir.Value | None:
    """None for a rarer operation, which is left to PyTensor's own numba version of it."""
    builder, kind = code.builder, type(op)

    def compare(relation: str, x: ir.Value, y: ir.Value) -> ir.Value:
        if x.type == y.type == INTEGER:
            return builder.icmp_signed(relation, x, y)
        floats = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        return floats(relation, code.cast(x, "float64"), code.cast(y, "float64"))

    def binary(name: str, x: ir.Value, y: ir.Value) -> ir.Value:
        return getattr(builder, f"f{name}")(x, y, flags=FAST_MATH) if x.type == FLOAT else getattr(builder, name)(x, y)

    def call(name: str, *arguments: ir.Value) -> ir.Value:
        function = code.external(name, FLOAT, *[FLOAT] * len(arguments))
        function.attributes |= {"readnone", "nounwind"}
        return builder.call(function, [code.cast(x, "float64") for x in arguments], fastmath=FAST_MATH)

    def negative(x: ir.Value) -> ir.Value:
        return builder.fneg(x) if x.type == FLOAT else builder.neg(x)

    def extreme(x: ir.Value, y: ir.Value) -> ir.Value:
        """As NumPy's, it is NaN if either is."""
        is_beyond = compare(">" if kind is ps.Maximum else "<", x, y)
        return builder.select(builder.or_(is_beyond, compare("!=", x, x)), x, y)

    if kind in COMPARISONS:
        return builder.zext(compare(COMPARISONS[kind], *operands), INTEGER)
    if kind is ps.IsNan:
        return builder.zext(compare("!=", operands[0], operands[0]), INTEGER)
    if kind is ps.IsInf:
        return builder.zext(compare("==", call("llvm.fabs.f64", *operands), FLOAT(float("inf"))), INTEGER)
    if kind in C_LIBRARY:
        return call(C_LIBRARY[kind], *operands)

    values = [code.cast(operand, dtype) for operand in operands]
    x, zero, one = values[-1], values[-1].type(0), values[-1].type(1)
    match op:
        case _ if kind in BINARY:
            return reduce(lambda left, right: binary(BINARY[kind], left, right), values)
        case ps.Identity() | ps.Cast() | ps.Second():
            return x
        case ps.Switch():
            return builder.select(code.is_true(operands[0]), *values[1:])
        case ps.Maximum() | ps.Minimum():
            return reduce(extreme, values)
        case ps.Clip():
            x, low, high = values
            return builder.select(compare("<", x, low), low, builder.select(compare(">", x, high), high, x))
        case ps.Neg():
            return negative(x)
        case ps.Sqr():
            return binary("mul", x, x)
        case ps.Reciprocal():
            return binary("div", one, x)
        case ps.Abs():
            return (
                call("llvm.fabs.f64", x) if x.type == FLOAT else builder.select(compare("<", x, zero), negative(x), x)
            )
        case ps.Sign():
            return builder.select(compare(">", x, zero), one, builder.select(compare("<", x, zero), negative(one), x))
        case ps.Invert():
            return builder.xor(x, INTEGER(1 if dtype == "bool" else -1))
        case ps.Sigmoid():
            return binary("div", one, binary("add", one, call(C_LIBRARY[ps.Exp], negative(x))))
        case ps.Softplus():
            tail = call("log1p", call(C_LIBRARY[ps.Exp], negative(call("llvm.fabs.f64", x))))
            return binary("add", builder.select(compare(">", x, zero), x, zero), tail)
    return None
