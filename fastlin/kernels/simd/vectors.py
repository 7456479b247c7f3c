"""Vectors and raw memory as portable LLVM instructions, which each CPU lowers in its own way.

A vector supports arithmetic with another vector or with a number on its right. Whole numbers are
unsigned, and wrap around. Offsets count items from the start of a contiguous array of any shape.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from fastlin.kernels.compile import inline

LANES = 8  # Items in a vector of floats. Rows of weights are padded to a multiple of it.
WIDE = 16  # Items in a vector of whole numbers.
BLOCK = 64  # Items in a vector of bytes: one bit each in a 64-bit mask.
POSITIONS = np.arange(WIDE, dtype=np.uint32)  # To load as a vector.

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int = 0) -> None:
        usual = LANES if dtype in types.real_domain else WIDE if dtype.bitwidth > 8 else BLOCK
        self.dtype = dtype
        self.lanes = lanes or usual
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(I32, vector.lanes)(None))


def shuffle(builder: Any, vectors: list[Any], lanes: Sequence[int]) -> Any:
    """Some lanes of one vector, or of two laid end to end."""
    numbers = ir.VectorType(I32, len(lanes))(list(lanes))
    return builder.shuffle_vector(vectors[0], vectors[-1], numbers)


def _define(symbol: Any, whole: str, floating: str = "") -> None:
    @infer_global(symbol)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, keywords: Any) -> Any:
            return operands[0](*operands) if isinstance(operands[0], Vector) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = broadcast(context, builder, values[1], signature.args[1], signature.args[0])
        if isinstance(signature.args[0].dtype, types.Float):
            return getattr(builder, floating)(values[0], right, flags=["contract"])
        return getattr(builder, whole)(values[0], right)

    lower_builtin(symbol, Vector, types.Any)(emit)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.rshift, "lshr")


def _pointer(context: Any, builder: Any, kind: Any, values: Any, to: Any, items: int) -> Any:
    """Point at `items` items from `values`, an array and an offset. NUMBA_BOUNDSCHECK checks it."""
    array = context.make_array(kind)(context, builder, values[0])
    if context.enable_boundscheck and items:
        for index in values[1], builder.add(values[1], I64(items - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [values[1]]), to.as_pointer())


def read(context: Any, builder: Any, kind: Any, place: Any, result: Any, items: int) -> Any:
    return builder.load(_pointer(context, builder, kind, place, result, items), align=1)


def write(context: Any, builder: Any, kind: Any, place: Any, value: Any, items: int) -> None:
    builder.store(value, _pointer(context, builder, kind, place, value.type, items), align=1)


def _reader(result: Any, items: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result)
        return read(context, builder, signature.args[0], values, kind, items)

    return emit


def _writer(items: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        write(context, builder, signature.args[0], values, values[2], items)

    return emit


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    vector = Vector(array.dtype)
    return vector(array, types.int64), _reader(vector, vector.lanes)


@intrinsic
def load_wide(typer: Any, array: Any, offset: Any) -> Any:
    """`WIDE` floats: a cache line of float32."""
    return Vector(array.dtype, WIDE)(array, types.int64), _reader(Vector(array.dtype, WIDE), WIDE)


@intrinsic
def load_like(typer: Any, other: Any, array: Any, offset: Any) -> Any:
    """As many items as another vector has."""
    vector = Vector(array.dtype, other.lanes)
    emit = _reader(vector, vector.lanes)

    def without_other(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(context, builder, vector(*signature.args[1:]), values[1:])

    return vector(other, array, types.int64), without_other


@intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    return types.void(array, types.int64, Vector(array.dtype, vector.lanes)), _writer(vector.lanes)


@inline
def clear(array: Any, offset: int) -> None:
    """Store a vector of zeros."""
    store(array, offset, load(array, offset) & 0)


@intrinsic
def convert(typer: Any, vector: Any, array: Any) -> Any:
    """A vector of floats, widened to the type of the array's items."""
    result = Vector(array.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(result))

    return result(vector, array), emit


@intrinsic
def load_word(typer: Any, data: Any, offset: Any) -> Any:
    """Eight bytes as a little-endian number."""
    return types.uint64(data, types.int64), _reader(types.uint64, 8)


@intrinsic
def store_pair(typer: Any, data: Any, offset: Any, pair: Any) -> Any:
    """Write two bytes, the low one first."""
    return types.void(data, types.int64, types.uint16), _writer(2)


@intrinsic
def bytes_at(typer: Any, address: Any, size: Any) -> Any:
    """A view of memory that something else keeps alive."""
    result = types.Array(types.uint8, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(result)(context, builder)
        data = builder.inttoptr(values[0], array.data.type)
        layout = {"shape": [values[1]], "strides": [I64(1)], "itemsize": I64(1)}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return result(types.int64, types.int64), emit


def _prefetcher(nearness: int) -> Callable[..., Any]:
    def fetch(typer: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _pointer(context, builder, signature.args[0], values, I8, 0)
            kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, I32(0), I32(nearness), I32(1)])

        return types.void(array, types.int64), emit

    return intrinsic(fetch)


# Start fetching an item into the nearest cache, or the second if it is wanted much later.
# An offset past the end is harmless.
prefetch, prefetch_far = _prefetcher(3), _prefetcher(2)


@intrinsic
def copy(typer: Any, target: Any, offset: Any, source: Any) -> Any:
    """Copy all of `source` into `target` at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin = context.make_array(source)(context, builder, values[2])
        start = _pointer(context, builder, signature.args[0], values, I8, 0)
        if context.enable_boundscheck:
            room = context.make_array(target)(context, builder, values[0]).nitems
            end = builder.add(values[1], origin.nitems)
            cgutils.do_boundscheck(context, builder, end, builder.add(room, I64(1)))
        cgutils.raw_memcpy(builder, start, origin.data, origin.nitems, origin.itemsize)

    return types.void(target, types.int64, source), emit


@intrinsic
def reinterpret(typer: Any, number: Any) -> Any:
    """The bits of a float as a whole number of the same size, or the reverse."""
    kind = "int" if number in types.real_domain else "float"
    result = getattr(types, f"{kind}{number.bitwidth}")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(number), emit


@intrinsic
def ordered(typer: Any, number: Any) -> Any:
    """A float as a whole number that sorts as it does, so that a maximum vectorises."""
    result = types.Integer.from_bitwidth(number.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result)
        bits = builder.bitcast(values[0], kind)
        is_negative = builder.icmp_signed("<", bits, kind(0))
        return builder.select(is_negative, builder.sub(kind(result.minval), bits), bits)

    return result(number), emit


@intrinsic
def like(typer: Any, array: Any, number: Any) -> Any:
    """`number` in the type of the array's items. Numba would widen float32 beside a literal."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[1]

    return array.dtype(array, array.dtype), emit


@intrinsic
def choose(typer: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two values, in the type of the first, with no branch to mispredict."""
    result = types.unliteral(if_true)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(types.boolean, result, result), emit


def _extreme(comparison: str) -> Callable[..., Any]:
    def pick(typer: Any, first: Any, second: Any) -> Any:
        result = types.unliteral(first)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = (
                builder.fcmp_ordered if isinstance(result, types.Float) else builder.icmp_signed
            )
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        return result(result, result), emit

    return intrinsic(pick)


# The built-in `min` and `max` compile to calls. These give the first argument's type, and its NaN.
least, greatest = _extreme("<"), _extreme(">")
