"""Numba's type for vectors, its arithmetic, and the parts of ``simd``'s operations."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# An intrinsic is called without its first parameter, which type checkers cannot know.
intrinsic: Callable[..., Any] = extending.intrinsic

FLOAT, INT = ir.FloatType(), ir.IntType(32)
_FLAGS = ("contract", "nsz", "arcp")
POINTER = types.CPointer(types.float32)


class Vector(types.Type):
    """Numba's type for ``lanes`` floats held in registers."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.lanes))


def integers(values: list[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(INT, len(values)), values)


def shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, integers(order))


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return shuffled(builder, builder.insert_element(empty, scalar, INT(0)), empty, [0] * lanes)


def as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each scalar in all lanes of a vector like the result."""
    lanes = signature.return_type.lanes
    return [
        value
        if isinstance(kind, Vector)
        else spread(builder, context.cast(builder, value, kind, types.float32), lanes)
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


def address_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address that the first two arguments, data and index, name."""
    kind, data = signature.args[0], arguments[0]
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, data).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(data, [index], inbounds=True)


def is_data(kind: Any) -> bool:
    flat = isinstance(kind, types.Array) and kind.layout == "C" and kind.dtype == types.float32
    return flat or kind == POINTER


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Call one of LLVM's lane-wise intrinsics."""
    kind = arguments[0].type
    shape = ir.FunctionType(kind, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, shape, f"llvm.{name}.v{kind.count}f32"
    )
    return builder.call(function, arguments)


def lanewise(compute: Callable[..., Any], *kinds: Any) -> Any:
    """Type and emit an operation on vectors of one length, among which scalars may stand."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    if len(vectors) != 1:
        return None
    (vector,) = vectors

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return compute(builder, *as_vectors(context, builder, signature, arguments))

    return vector(*kinds), emit


def binary(compute: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, first, second: lanewise(compute, first, second))


def unary(name: str) -> Any:
    return intrinsic(lambda typing, vector: lanewise(lambda b, v: _call(b, name, v), vector))


def _arithmetic(instruction: str, *operators: Any) -> None:
    # An ``overload`` would be shorter, but is compiled anew for each pair of types.
    def typer(first: Any, second: Any) -> Any:
        vectors = {kind for kind in (first, second) if isinstance(kind, Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = as_vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*vectors, flags=_FLAGS)

    for each in operators:
        extending.type_callable(each)(lambda context: typer)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            extending.lower_builtin(each, *kinds)(emit)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)


def split(builder: Any, vector: Any) -> tuple[Any, Any]:
    lanes = list(range(vector.type.count))
    low, high = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
    return shuffled(builder, vector, vector, low), shuffled(builder, vector, vector, high)
