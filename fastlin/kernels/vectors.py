"""Vectors and bit tricks as portable LLVM instructions, which each CPU lowers in its own way.

A vector supports `+`, `*`, `&` and `|`, with another vector or with a number on its right. Whole
numbers wrap around. Offsets count items from the start of a contiguous array, whatever its shape.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 8  # Items in a vector of floats. Rows of weights are padded to a multiple of it.
BLOCK = 64  # Items in a vector of bytes: one bit each in a 64-bit mask.

_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = BLOCK if dtype == types.uint8 else LANES
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, given, vector.dtype), _I32(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(_I32, vector.lanes)(None))


def _define(symbol: Any, whole: str, floating: str = "") -> None:
    @infer_global(symbol)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, keywords: Any) -> Any:
            return operands[0](*operands) if isinstance(operands[0], Vector) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _broadcast(context, builder, values[1], signature.args[1], signature.args[0])
        if isinstance(signature.args[0].dtype, types.Float):
            return getattr(builder, floating)(values[0], right, flags=["contract"])
        return getattr(builder, whole)(values[0], right)

    lower_builtin(symbol, Vector, types.Any)(emit)


_define(operator.add, "add", "fadd")
_define(operator.mul, "mul", "fmul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")


def _pointer(context: Any, builder: Any, signature: Any, values: Any, to: Any, items: int) -> Any:
    """Point at `items` items of an array, checked under NUMBA_BOUNDSCHECK like any index."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if context.enable_boundscheck and items:
        for index in values[1], builder.add(values[1], _I64(items - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [values[1]]), to.as_pointer())


def _reader(result: Any, items: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result)
        return builder.load(_pointer(context, builder, signature, values, kind, items), align=1)

    return emit


def _writer(items: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = _pointer(context, builder, signature, values, values[2].type, items)
        builder.store(values[2], target, align=1)

    return emit


@_intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    vector = Vector(array.dtype)
    return vector(array, types.int64), _reader(vector, vector.lanes)


@_intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    return types.void(array, types.int64, Vector(array.dtype)), _writer(vector.lanes)


@_intrinsic
def convert(typer: Any, vector: Any, array: Any) -> Any:
    """A vector of floats, widened to the type of the array's items."""
    result = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(result))

    return result(vector, array), emit


@_intrinsic
def load_word(typer: Any, data: Any, offset: Any) -> Any:
    """Eight bytes as a little-endian number."""
    return types.uint64(data, types.int64), _reader(types.uint64, 8)


@_intrinsic
def store_pair(typer: Any, data: Any, offset: Any, pair: Any) -> Any:
    """Write two bytes, the low one first."""
    return types.void(data, types.int64, types.uint16), _writer(2)


@_intrinsic
def bytes_at(typer: Any, address: Any, size: Any) -> Any:
    """A view of memory that something else keeps alive."""
    result = types.Array(types.uint8, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(result)(context, builder)
        data = builder.inttoptr(values[0], array.data.type)
        layout = {"shape": [values[1]], "strides": [_I64(1)], "itemsize": _I64(1)}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return result(types.int64, types.int64), emit


@_intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Start fetching an item. An offset past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _pointer(context, builder, signature, values, ir.IntType(8), 0)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), emit


@_intrinsic
def copy(typer: Any, target: Any, offset: Any, source: Any) -> Any:
    """Copy all of `source` into `target` at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin = context.make_array(source)(context, builder, values[2])
        start = _pointer(context, builder, signature, values, ir.IntType(8), 0)
        if context.enable_boundscheck:
            room = context.make_array(target)(context, builder, values[0]).nitems
            end = builder.add(values[1], origin.nitems)
            cgutils.do_boundscheck(context, builder, end, builder.add(room, _I64(1)))
        cgutils.raw_memcpy(builder, start, origin.data, origin.nitems, origin.itemsize)

    return types.void(target, types.int64, source), emit


@_intrinsic
def between(typer: Any, block: Any, low: Any, high: Any) -> Any:
    """255 for each byte from `low` to `high` inclusive, and 0 for the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, last = (_broadcast(context, builder, v, types.uint8, block) for v in values[1:])
        inside = builder.icmp_unsigned(
            "<=", builder.sub(values[0], first), builder.sub(last, first)
        )
        return builder.sext(inside, values[0].type)

    return block(block, types.uint8, types.uint8), emit


@_intrinsic
def nonzero(typer: Any, vector: Any) -> Any:
    """A mask whose bit `i` says that lane `i` is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare = builder.icmp_unsigned if vector.dtype == types.uint8 else builder.fcmp_unordered
        lanes = compare("!=", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.lanes)), _I64)

    return types.uint64(vector), emit


@_intrinsic
def lowest_bit(typer: Any, mask: Any) -> Any:
    """The position of the lowest set bit, or 64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@_intrinsic
def count_bits(typer: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@_intrinsic
def folded_product(typer: Any, left: Any, right: Any) -> Any:
    """The two halves of the 128-bit product, exclusive-ored."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = builder.mul(*(builder.zext(value, _I128) for value in values))
        return builder.trunc(builder.xor(wide, builder.lshr(wide, _I128(64))), _I64)

    return types.uint64(types.uint64, types.uint64), emit


@_intrinsic
def reinterpret(typer: Any, number: Any) -> Any:
    """The bits of a float32 as an int32, or the reverse."""
    result = types.int32 if number == types.float32 else types.float32

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(number), emit


@_intrinsic
def like(typer: Any, array: Any, number: Any) -> Any:
    """`number` in the type of the array's items. Numba would widen float32 beside a literal."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[1]

    return array.dtype(array, array.dtype), emit


@_intrinsic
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

    return _intrinsic(pick)


# The built-in `min` and `max` compile to calls. These give the first argument's type, and its NaN.
least, greatest = _extreme("<"), _extreme(">")


@_intrinsic
def widen(typer: Any, word: Any) -> Any:
    """A vector of the eight bytes of a word."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = builder.bitcast(values[0], ir.VectorType(ir.IntType(8), LANES))
        return builder.zext(narrow, ir.VectorType(_I32, LANES))

    return Vector(types.uint32)(types.uint64), emit


@_intrinsic
def permute(typer: Any, vector: Any, lanes: Any) -> Any:
    """The vector whose item `i` is `vector[lanes[i]]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0].type(ir.Undefined)
        for lane in map(_I32, range(vector.lanes)):
            item = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, item, lane)
        return result

    return vector(vector, lanes), emit


@_intrinsic
def high_product(typer: Any, vector: Any, factor: Any) -> Any:
    """`vector * factor >> 32` for uint32, with no overflow."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(_I64, LANES)
        factors = _broadcast(context, builder, values[1], types.uint32, vector)
        product = builder.mul(builder.zext(values[0], wide), builder.zext(factors, wide))
        return builder.trunc(builder.lshr(product, wide([32] * LANES)), values[0].type)

    return vector(vector, types.uint32), emit


def _lanes_where(comparison: str) -> Callable[..., Any]:
    def compare(typer: Any, vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            others = _broadcast(context, builder, values[1], other, vector)
            lanes = builder.icmp_unsigned(comparison, values[0], others)
            return builder.zext(builder.bitcast(lanes, ir.IntType(vector.lanes)), _I64)

        return types.uint64(vector, other), emit

    return _intrinsic(compare)


# Masks of the lanes where unsigned numbers compare so with a vector, or with a number.
unequal, below = _lanes_where("!="), _lanes_where("<")
