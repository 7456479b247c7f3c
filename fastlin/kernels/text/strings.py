"""Reads lists of Python strings and numbers through CPython's stable C interface, holding the GIL.

A Python loop takes longer over a short text than hashing it does. A list is passed as its `id`,
and no other thread may know of it.
"""

from typing import Any

import numpy as np
from numba import types

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, i64
from fastlin.kernels.simd.vectors import BLOCK, bytes_at, copy, least, prefetch_far


def _c_function(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_FORESEEN = 2048  # Bytes.
_STRING_FLAG = 1 << 28  # Py_TPFLAGS_UNICODE_SUBCLASS
_WORD = types.intp  # A pointer or a size.
_lock = _c_function("PyGILState_Ensure", types.intc)
_unlock = _c_function("PyGILState_Release", types.void, types.intc)
_forget_error = _c_function("PyErr_Clear", types.void)
_item = _c_function("PyList_GetItem", _WORD, _WORD, _WORD)
_length = _c_function("PyUnicode_GetLength", _WORD, _WORD)
_call = _c_function("PyObject_CallOneArg", _WORD, _WORD, _WORD)
_is_true = _c_function("PyObject_IsTrue", types.intc, _WORD)
# For ASCII only: it would leave a copy inside any other of the caller's strings.
_characters = _c_function("PyUnicode_AsUTF8AndSize", _WORD, _WORD, _WORD)
_encode = _c_function("PyUnicode_AsEncodedString", _WORD, _WORD, _WORD, _WORD)
_size = _c_function("PyBytes_Size", _WORD, _WORD)
_content = _c_function("PyBytes_AsString", _WORD, _WORD)
_free = _c_function("Py_DecRef", types.void, _WORD)
_type = _c_function("PyObject_Type", _WORD, _WORD)
_flags = _c_function("PyType_GetFlags", types.ulong, _WORD)
_float = _c_function("PyFloat_AsDouble", types.float64, _WORD)
_error = _c_function("PyErr_Occurred", _WORD)
_str = _c_function("PyObject_Str", _WORD, _WORD)
_append = _c_function("PyUnicode_AppendAndDel", types.void, _WORD, _WORD)
_set_item = _c_function("PyList_SetItem", types.intc, _WORD, _WORD, _WORD)


@kernel
def measure_strings(strings: int, lengths: Array) -> int:
    """Write each string's number of characters. Return their sum, or -1 if one isn't a string."""
    state, total = _lock(), 0
    for k in range(len(lengths)):
        length = lengths[k] = _length(_item(strings, k))
        if length < 0:
            _forget_error()
            total = -1
            break
        total += length
    _unlock(state)
    return total


@kernel
def locate_strings(
    strings: int, is_ascii: int, handler: int, addresses: Array, sizes: Array
) -> int:
    """Find each string's UTF-8, and return how many were found: fewer than all if one fails.

    ASCII is read where it lies. Any other string gives way in the list to its encoding, by the
    error handler that the bytes at `handler` name. `is_ascii` is `str.isascii`.
    """
    state, done = _lock(), 0
    while done < len(sizes):
        string = _item(strings, done)
        answer = _call(is_ascii, string)
        if not answer:
            break
        plain = _is_true(answer)
        _free(answer)
        if plain:
            addresses[done], sizes[done] = _characters(string, 0), _length(string)
        else:
            encoded = _encode(string, 0, _content(handler))
            if not encoded:
                break
            addresses[done], sizes[done] = _content(encoded), _size(encoded)
            _set_item(strings, done, encoded)
        done += 1
    _forget_error()
    _unlock(state)
    return done


@inline
def prefetch_next(addresses: Array, sizes: Array, row: int) -> None:
    """Strings lie anywhere, so the CPU can't foresee the next."""
    later = least(row + 1, len(sizes) - 1)
    coming = bytes_at(addresses[later], sizes[later])
    for at in range(0, least(len(coming), _FORESEEN), BLOCK):
        prefetch_far(coming, at)


@kernel
def join_texts(addresses: Array, offsets: Array, data: Array) -> None:
    for row in range(len(addresses)):
        copy(data, offsets[row], bytes_at(addresses[row], offsets[row + 1] - offsets[row]))


@kernel
def read_values(names: int, values: int, separator: int, numbers: Array) -> int:
    """Write each value as a float. A string counts as 1, and is joined to its name in `names`.

    Return how many were read: fewer than all if one is neither.
    """
    state, done = _lock(), 0
    cells = numbers.view(np.intp)  # A number's place first holds the name that is being built.
    while done < len(numbers):
        value = _item(values, done)
        kind = _type(value)
        is_string = _flags(kind) & _STRING_FLAG != 0
        _free(kind)
        if is_string:
            cells[done] = _str(_item(names, done))
            for piece in separator, value:
                _append(i64(cells[done:].ctypes.data), _str(piece))
            if not cells[done]:
                break
            _set_item(names, done, cells[done])
        numbers[done] = 1.0 if is_string else _float(value)
        if numbers[done] == -1 and _error():
            break
        done += 1
    _forget_error()
    _unlock(state)
    return done
