"""32 floats as one value in a kernel.

LLVM does not vectorise a loop as short as a node's state, and would keep its running sums in
memory. A `Lanes` value becomes a few vector registers on any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from kgjax.ops.cpu.machine import intrinsic

WIDTH = 32

Lanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any):
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_typing_context: Any, array: Any, _offset: Any) -> Any:
    """The floats at a flat offset into a C-contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), typ=_VECTOR, align=4)

    return _LANES(array, types.intp), generate


@intrinsic
def store(_typing_context: Any, array: Any, _offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def repeat(_typing_context: Any, _number: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_ZEROS, arguments[0], ir.IntType(32)(0))
        from_first = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
        return builder.shuffle_vector(first, first, from_first)

    return _LANES(types.float32), generate


def _call(builder: Any, name: str, result: Any, arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments, **flags)


@intrinsic
def sqrt(_typing_context: Any, lanes: Any) -> Any:
    return _LANES(lanes), lambda _c, builder, _s, values: _call(builder, "sqrt", _VECTOR, values)


@intrinsic
def fma(_typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _LANES(a, b, c), lambda _c, builder, _s, values: _call(
        builder, "fmuladd", _VECTOR, values
    )


@intrinsic
def total(_typing_context: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = [ir.FloatType()(-0.0), *arguments]
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), values, fastmath=["reassoc"])

    return types.float32(lanes), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_typing_context: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), lambda _c, builder, _s, arguments: emit(builder, *arguments)

    return apply


def _where(comparison: str) -> Any:
    """`value` in the lanes where `left` compares so with `right`, and zero in the others."""

    @intrinsic
    def apply(_typing_context: Any, left: Any, right: Any, value: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            holds = builder.fcmp_ordered(comparison, *arguments[:2])
            return builder.select(holds, arguments[2], _ZEROS)

        return _LANES(left, right, value), generate

    return apply


def _define(symbol: Callable, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(symbol)
    def on_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
where_equal, where_greater = _where("=="), _where(">")

_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
