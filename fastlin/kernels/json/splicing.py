"""Adds fields to JSON objects, and leaves the rest of each as it was written."""

from typing import NamedTuple

from fastlin.kernels.compile import kernel
from fastlin.kernels.json.values import byte_at, equal, holds
from fastlin.kernels.numbers import Array, u64
from fastlin.kernels.simd.lanes import lowest_bit
from fastlin.kernels.simd.vectors import BLOCK, copy, load


class Strings(NamedTuple):
    """String `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: Array
    offsets: Array


@kernel
def find_word(data: Array, start: int, word: Array) -> int:
    """The first place from `start` on where a word of two bytes or more stands, or -1."""
    last = len(word) - 1
    at = start
    while at + last + BLOCK <= len(data):
        likely = equal(load(data, at), word[0]) & equal(load(data, at + 1), word[1])
        likely &= equal(load(data, at + last), word[last])
        while likely:
            if holds(data, at + lowest_bit(likely), word):
                return at + lowest_bit(likely)
            likely &= likely - u64(1)
        at += BLOCK
    for place in range(at, len(data) - last):
        if holds(data, place, word):
            return place
    return -1


@kernel
def splice(objects: Strings, rows: Array, added: Strings, out: Array) -> int:
    """Write a line for each of `rows`, with the next of `added` before its closing brace.

    Return the size of all the lines.
    """
    to = 0
    for i in range(len(rows)):
        line = objects.data[objects.offsets[rows[i]] : objects.offsets[rows[i] + 1]]
        brace = len(line) - 1
        while brace > 0 and byte_at(line, brace) != ord("}"):
            brace -= 1
        copy(out, to, line[:brace])
        to += brace
        members = added.data[added.offsets[i] : added.offsets[i + 1]]
        copy(out, to, members)
        to += len(members)
        out[to] = ord("}")
        out[to + 1] = ord("\n")
        to += 2
    return to
