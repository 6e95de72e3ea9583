"""Explicit float32 vectors for Numba kernels, where its own vectoriser gives up.

A vector has 4, 8, 16 or 32 lanes; LLVM maps it to whatever registers the processor has. Vectors
add, subtract, multiply and divide with each other and with scalars, and ``a * b + c`` fuses.
``data`` is a C-contiguous float32 array, read as flat, or a pointer into one. **Nothing is bounds
checked**: callers pad their arrays. All of this exists only inside kernels.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from stenope.jit.vectors import (
    FLOAT,
    INT,
    POINTER,
    Vector,
    address_of,
    as_vectors,
    binary,
    integers,
    intrinsic,
    is_data,
    lanewise,
    shuffled,
    split,
    spread,
    unary,
)

Floats = Any
"""In annotations: a pointer to float32 values."""
Lanes = Any
"""In annotations: a vector."""

TAG_COUNT = 1024
"""How many different tags ``tagged`` can hide in a value."""

_QUAD = ir.VectorType(FLOAT, 4)


@intrinsic
def pointer(typing: Any, data: Any, index: Any) -> Any:
    """A pointer to ``data[index]``. Indexing it costs no check for negative indices."""
    return (POINTER(data, index), address_of) if is_data(data) else None


@intrinsic(prefer_literal=True)
def scratch(typing: Any, count: Any) -> Any:
    """A pointer to a constant ``count`` of floats on the stack, not cleared."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(FLOAT, count.literal_value))
        room.align = 64
        return builder.bitcast(room, FLOAT.as_pointer())

    return POINTER(count), emit


def _loader(lanes: int) -> Any:
    def load(typing: Any, data: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = address_of(context, builder, signature, arguments)
            kind = ir.VectorType(FLOAT, lanes)
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=4, typ=kind)

        return (Vector(lanes)(data, index), emit) if is_data(data) else None

    return intrinsic(load)


def _splatter(lanes: int) -> Any:
    def splat(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return as_vectors(context, builder, signature, arguments)[0]

        return Vector(lanes)(value), emit

    return intrinsic(splat)


load8, load16, load32 = map(_loader, (8, 16, 32))
"""``load16(data, index)``: the 16 floats from ``data[index]`` on."""
splat8, splat16, splat32 = map(_splatter, (8, 16, 32))
"""``splat16(scalar)``: the scalar in all 16 lanes."""


@intrinsic
def store(typing: Any, data: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``data[index]`` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments)
        target = builder.bitcast(address, arguments[2].type.as_pointer())
        builder.store(arguments[2], target, align=4)

    return (types.void(data, index, vector), emit) if is_data(data) else None


def _tile_rows(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses of a tile's rows, from data, index and stride."""
    first = address_of(context, builder, signature, arguments)
    step = context.cast(builder, arguments[2], signature.args[2], types.intp)
    rows = (builder.gep(first, [builder.mul(step, step.type(row))]) for row in range(4))
    return [builder.bitcast(row, _QUAD.as_pointer()) for row in rows]


@intrinsic
def load_tile(typing: Any, data: Any, index: Any, stride: Any) -> Any:
    """The 4×4 floats from ``data[index]`` on, row by row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = _tile_rows(context, builder, signature, arguments)
        a, b, c, d = (builder.load(row, align=4, typ=_QUAD) for row in rows)
        upper, lower = (shuffled(builder, *pair, list(range(8))) for pair in ((a, b), (c, d)))
        return shuffled(builder, upper, lower, list(range(16)))

    return (Vector(16)(data, index, stride), emit) if is_data(data) else None


@intrinsic
def add_tile(typing: Any, data: Any, index: Any, stride: Any, vector: Any) -> Any:
    """Add 16 lanes to the floats that ``load_tile`` reads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = [row for half in split(builder, arguments[3]) for row in split(builder, half)]
        for row, part in zip(
            _tile_rows(context, builder, signature, arguments), parts, strict=True
        ):
            builder.store(builder.fadd(builder.load(row, align=4, typ=_QUAD), part), row, align=4)

    return (types.void(data, index, stride, vector), emit) if is_data(data) else None


def _lesser(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


minimum = binary(_lesser)
"""Lane-wise; a NaN in the first argument gives the second."""
maximum = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
absolute, floor, square_root = map(unary, ("fabs", "floor", "sqrt"))


@intrinsic
def where_less(typing: Any, first: Any, second: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane-wise ``chosen if first < second else otherwise``."""

    def compute(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return lanewise(compute, first, second, chosen, otherwise)


@intrinsic
def rough_log2(typing: Any, vector: Any) -> Any:
    """Of positive values, read off their bits: exact at powers of two, straight in between."""

    def compute(builder: Any, value: Any) -> Any:
        one = integers([127 << 23] * value.type.count)
        steps = builder.sitofp(builder.sub(builder.bitcast(value, one.type), one), value.type)
        return builder.fmul(steps, ir.Constant(value.type, [2.0**-23] * value.type.count))

    return lanewise(compute, vector)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while vector.type.count > 1:
            vector = combine(builder, *split(builder, vector))
        return builder.extract_element(vector, INT(0))

    return intrinsic(lambda typing, vector: (types.float32(vector), emit))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
"""The sum of the lanes."""
least = _reduction(_lesser)
"""The smallest lane."""


@intrinsic
def halves(typing: Any, vector: Any) -> Any:
    """The first and the second half of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, split(builder, arguments[0]))

    return types.UniTuple(Vector(vector.lanes // 2), 2)(vector), emit


@intrinsic(prefer_literal=True)
def slide(typing: Any, vector: Any, first: Any) -> Any:
    """Half of the lanes, from a constant ``first`` one on."""
    if not isinstance(first, types.IntegerLiteral):
        return None
    order = [first.literal_value + lane for lane in range(vector.lanes // 2)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffled(builder, arguments[0], arguments[0], order)

    return Vector(len(order))(vector, first), emit


@intrinsic
def unzipped(typing: Any, first: Any, second: Any) -> Any:
    """The even and the odd lanes of two vectors laid end to end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        orders = (list(range(start, 2 * first.lanes, 2)) for start in (0, 1))
        pair = [shuffled(builder, arguments[0], arguments[1], order) for order in orders]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(first, 2)(first, second), emit


@intrinsic
def transpose8(typing: Any, source: Any, target: Any, stride: Any) -> Any:
    """Transpose 8×8 values between two pointers whose rows are both ``stride`` apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(FLOAT, 8)
        step = context.cast(builder, arguments[2], stride, types.intp)

        def row(data: Any, index: int) -> Any:
            address = builder.gep(data, [builder.mul(step, step.type(index))])
            return builder.bitcast(address, kind.as_pointer())

        rows = [builder.load(row(arguments[0], index), align=4, typ=kind) for index in range(8)]
        # Each of these shuffles is one instruction of AVX.
        for gap, order, shift in (
            (2, [0, 8, 1, 9, 4, 12, 5, 13], 2),
            (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
            (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
        ):
            for upper in (index for index in range(8) if not index & gap):
                pair = rows[upper], rows[upper + gap]
                rows[upper] = shuffled(builder, *pair, order)
                rows[upper + gap] = shuffled(builder, *pair, [lane + shift for lane in order])
        for index, values in enumerate(rows):
            builder.store(values, row(arguments[1], index), align=4)

    return (types.void(source, target, stride), emit) if source == target == POINTER else None


@intrinsic
def prefetch(typing: Any, data: Any, index: Any) -> Any:
    """Start to fetch ``data[index]`` into the cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            address_of(context, builder, signature, arguments), cgutils.voidptr_t
        )
        shape = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch")
        builder.call(function, [address, INT(0), INT(3), INT(1)])  # to read, into L1, as data

    return (types.void(data, index), emit) if is_data(data) else None


@intrinsic
def gather(typing: Any, data: Any, stride: Any, rows: Any, columns: Any) -> Any:
    """Each lane's ``data[row * stride + column]``, rounding both down. Indices fit 31 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = rows.lanes
        step = spread(builder, context.cast(builder, arguments[1], stride, types.int32), lanes)
        row, column = (builder.fptosi(value, step.type) for value in arguments[2:])
        indices = builder.add(builder.mul(row, step), column)
        result = ir.Constant(ir.VectorType(FLOAT, lanes), ir.Undefined)
        for lane in map(INT, range(lanes)):
            address = builder.gep(arguments[0], [builder.extract_element(indices, lane)])
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return (rows(data, stride, rows, columns), emit) if data == POINTER else None


@intrinsic
def tagged(typing: Any, values: Any, tags: Any) -> Any:
    """Positive values whose last bits hold whole numbers under ``TAG_COUNT``, to sort with them."""

    def compute(builder: Any, value: Any, tag: Any) -> Any:
        mask = integers([-TAG_COUNT] * value.type.count)
        kept = builder.and_(builder.bitcast(value, mask.type), mask)
        return builder.bitcast(builder.or_(kept, builder.fptosi(tag, mask.type)), value.type)

    return lanewise(compute, values, tags)


@intrinsic
def tag_of(typing: Any, value: Any) -> Any:
    """The tag in one lane of ``tagged``'s result."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tag = builder.and_(builder.bitcast(arguments[0], INT), INT(TAG_COUNT - 1))
        return builder.zext(tag, ir.IntType(64))

    return types.int64(types.float32), emit
