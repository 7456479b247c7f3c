"""Arguments that a kernel takes again and again, kept in the form that it reads.

Numba unpacks each array anew for every call. For a short text, that takes longer than scoring it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import NativeValue, models, register_model, unbox

from fastlin.kernels.compile import kernel
from fastlin.kernels.simd.vectors import intrinsic

_ROOM = 4096  # Bytes. An array takes about 64.


class _Parked(types.Type):  # type: ignore[misc]
    """The address of a value, which Python passes as an int."""

    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Parked({content})")


register_model(_Parked)(models.OpaqueModel)


@unbox(_Parked)
def _unbox(parked: Any, address: Any, call: Any) -> Any:
    return NativeValue(call.pyapi.long_as_voidptr(address))


@intrinsic
def unpark(typer: Any, parked: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(parked.content)
        return builder.load(builder.bitcast(values[0], kind.as_pointer()))

    return parked.content(parked), emit


@intrinsic
def _write(typer: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= _ROOM
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(types.int64, value), emit


@kernel
def _park(address: int, value: Any) -> None:
    _write(address, value)


def with_parked(kernel: Any, first: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel with its first argument given, which it must `unpark`.

    The others are converted to the types of the `examples`.
    """
    room = np.empty(_ROOM, np.uint8)
    _park(room.ctypes.data, first)
    signature = _Parked(numba.typeof(first)), *map(numba.typeof, examples)
    call = partial(kernel.compile(signature), room.ctypes.data)
    vars(call)["owned"] = room, first
    return call
