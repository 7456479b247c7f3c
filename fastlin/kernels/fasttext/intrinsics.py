"""The instructions that only fastText's hashes need."""

from typing import Any

from llvmlite import ir
from numba.core import types

from fastlin.kernels.simd.vectors import I8, I32, I64, WIDE, Vector, intrinsic, read


@intrinsic
def load_signed(typer: Any, data: Any, offset: Any) -> Any:
    """`WIDE` bytes, each extended by its sign to 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = read(context, builder, data, values, ir.VectorType(I8, WIDE), WIDE)
        return builder.sext(narrow, ir.VectorType(I32, WIDE))

    return Vector(types.uint32)(data, types.int64), emit


@intrinsic
def choose_lanes(typer: Any, mask: Any, inside: Any, outside: Any) -> Any:
    """One vector's lanes where the mask has a bit, and another's elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(inside.lanes))
        lanes = builder.bitcast(bits, ir.VectorType(ir.IntType(1), inside.lanes))
        return builder.select(lanes, values[1], values[2])

    return inside(types.uint64, inside, inside), emit


@intrinsic
def high_product(typer: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, ir.IntType(128)) for value in values))
        return builder.trunc(builder.lshr(product, product.type(64)), I64)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def count_bits(typer: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.uint64(types.uint64), emit
