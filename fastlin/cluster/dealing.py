"""Deals rows at random among blocks, so that each is a fair sample of a corpus sorted by label.

Dealing every part to every block would take a task for each pair. So many parts are dealt twice:
in groups that are spread evenly over the corpus, and then in groups that take one block from
each of those.
"""

from functools import partial
from math import ceil, sqrt
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from fastlin.cluster.tasks import Held, Tasks
from fastlin.dataset.blocks import bytes_held, join, take
from fastlin.kernels.sparse import Block

_HANDS = 20  # Blocks that one group is dealt to.


class Pack(NamedTuple):
    block: Held
    rows: int
    entries: float  # An estimate, once it has been dealt.

    def size(self, classes: int) -> int:
        return bytes_held(round(self.entries), self.rows, classes)


def deal(
    tasks: Tasks, packs: list[Pack], classes: int, size: int, replicas: int, seed: int
) -> list[Pack]:
    """Blocks of about `size` bytes at most. Block k is for replica `k % replicas`."""
    count = replicas * int(sum(pack.size(classes) for pack in packs) / (size * replicas) + 1)

    def in_groups(packs: list[Pack], shares: list[int], turn: int) -> list[Pack]:
        dealt: list[Pack] = []
        for k, share in enumerate(shares):
            workers = [tasks.worker((len(dealt) + j) % replicas) for j in range(share)]
            dealt += _deal_group(tasks, packs[k :: len(shares)], workers, (seed, turn, k))
        return dealt

    if min(count, len(packs)) <= _HANDS:
        return in_groups(packs, [count], 0)
    groups = min(len(packs), max(ceil(sqrt(count)), ceil(count / _HANDS)))
    hands = ceil(count / groups)
    packs = in_groups(packs, [hands] * groups, 0)
    groups = hands * ceil(groups / _HANDS)
    return in_groups(packs, [(count + k) // groups for k in reversed(range(groups))], 1)


def _deal_group(
    tasks: Tasks, packs: list[Pack], workers: list[str], seed: tuple[int, ...]
) -> list[Pack]:
    count = len(workers)
    dealt = 0
    hands: list[list[Pack]] = [[] for _ in workers]
    for (block, worker), rows, entries in packs:
        cut = tasks.submit("cut", worker, partial(_cut, count, (*seed, dealt)), block)
        for k in range(min(count, rows)):
            piece = tasks.submit("piece", worker, itemgetter(k), cut.future)
            share = len(range(k, rows, count))
            hands[(dealt + k) % count].append(Pack(piece, share, entries * share / rows))
        dealt += rows
    return [
        Pack(
            tasks.submit("block", worker, _join, *(piece.block.future for piece in hand)),
            sum(piece.rows for piece in hand),
            sum(piece.entries for piece in hand),
        )
        for worker, hand in zip(workers, hands, strict=True)
        if hand
    ]


def _cut(count: int, seed: tuple[int, ...], block: Block) -> list[Block]:
    order = np.random.default_rng(seed).permutation(len(block.weights))
    return [take(block, np.sort(order[k::count])) for k in range(count)]


def _join(*pieces: Block) -> Block:
    return join(pieces)
