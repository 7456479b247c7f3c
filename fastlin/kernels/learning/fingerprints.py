"""A hash of each row, by which its copies are known."""

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.numbers import Array, u32
from fastlin.kernels.simd.vectors import reinterpret
from fastlin.kernels.sparse import Csr, entries


@inline
def _scramble(word: int) -> int:
    word = u32(u32(word ^ word >> u32(16)) * u32(0x85EBCA6B))
    word = u32(u32(word ^ word >> u32(13)) * u32(0xC2B2AE35))
    return u32(word ^ word >> u32(16))


@kernel
def fingerprint_rows(X: Csr, salt: int, fingerprints: Array) -> None:
    """The entries' hashes are summed, so their order doesn't matter."""
    start = _scramble(u32(salt + 1))
    for i in range(len(fingerprints)):
        indices, values = entries(X, i)
        total = start
        for j in range(len(indices)):
            entry = u32(u32(indices[j] * u32(0x9E3779B1)) + u32(reinterpret(values[j])))
            total = u32(total + _scramble(entry))
        fingerprints[i] = _scramble(total)
