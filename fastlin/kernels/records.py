"""Labelled rows as records of 32-bit words, for the disk.

A record holds a row's number of entries, its number of labels, its weight, whether it is plain,
its labels and its entries. An entry is one word, `index << 8 | count`, unless one in its row
doesn't fit that. Then the row is plain: its indices, and then its values.
"""

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, f32, i32, i64, u32
from fastlin.kernels.sparse import Block, entries, prefetch_rows
from fastlin.kernels.vectors import copy, greatest, least, reinterpret

HEAD = 4  # Words before the labels.


@inline
def _pack(indices: Array, values: Array, words: Array) -> bool:
    """Say whether anything was lost."""
    lost = u32(0)
    for j in range(len(indices)):
        count = i32(least(greatest(values[j], 0), 255))
        words[j] = indices[j] << 8 | count
        lost = u32(lost | indices[j] >> 24 | (f32(count) != values[j]))
    return bool(lost)


@kernel
def pack_rows(block: Block, order: Array, words: Array, ends: Array) -> None:
    """Write the records of some rows, and where each of them ends."""
    at = i64(0)
    for position in range(len(order)):
        prefetch_rows(block, order, position)
        row = order[position]
        indices, values = entries(block.X, row)
        labels = block.labels[block.label_ptr[row] : block.label_ptr[row + 1]]
        size, body = len(indices), words[at + HEAD + len(labels) :]
        plain = _pack(indices, values, body)
        if plain:
            copy(body, 0, indices)
            for j in range(size):
                body[size + j] = reinterpret(values[j])
        words[at], words[at + 1] = size, len(labels)
        words[at + 2], words[at + 3] = reinterpret(block.weights[row]), plain
        copy(words, at + HEAD, labels)
        at = ends[position] = at + HEAD + len(labels) + (size << plain)


@kernel
def unpack_rows(words: Array, block: Block, row: int) -> int:
    """Fill the block from this row on, and return the next."""
    at = i64(0)
    while at < len(words):
        size, count, plain = i64(words[at]), i64(words[at + 1]), i64(words[at + 3])
        block.X.indptr[row + 1] = block.X.indptr[row] + size
        block.label_ptr[row + 1] = block.label_ptr[row] + count
        block.weights[row] = reinterpret(i32(words[at + 2]))
        copy(block.labels, block.label_ptr[row], words[at + HEAD : at + HEAD + count])
        (indices, values), body = entries(block.X, row), words[at + HEAD + count :]
        if plain:
            copy(indices, 0, body[:size])
            for j in range(size):
                values[j] = reinterpret(i32(body[size + j]))
        else:
            for j in range(size):
                indices[j], values[j] = body[j] >> 8, i32(body[j] & 255)
        at += HEAD + count + (size << plain)
        row += 1
    return row
