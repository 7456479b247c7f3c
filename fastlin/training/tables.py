"""What a table's fields take from the training rows: each number's bins, and each cell's length.

Both depend on all the rows, which may come only once. So they are put into the rows afterwards,
wherever those are kept, and until then a number's cell holds the number itself.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlin.dataset.blocks import join, label_rows, take
from fastlin.dataset.dataset import Dataset
from fastlin.dataset.spill import Piece
from fastlin.dataset.store import InMemory
from fastlin.features.tables import Table
from fastlin.features.vocabulary import Renumber, Vocabulary
from fastlin.io.arrays import scattered
from fastlin.kernels.numbers import Array
from fastlin.kernels.sparse import Block, Csr

_SAMPLE_CELLS = 2**21  # Of more, an even sample of the rows decides.
_FEWEST_BINS, _MOST_BINS = 8, 64
_LONGEST = 0.99  # Of a cell, beside a joined text's length of 1.


def settled(
    dataset: Dataset, table: Table, vocabulary: Vocabulary, salt: int
) -> tuple[Dataset, Table]:
    """The rows and the table with bins and lengths. The vocabulary gains the bins' features."""
    if table.fields.are_texts:
        return dataset, table
    if table.bins is None:
        sample = _sample(dataset, table)
        values = dict(zip(table.fields.cells, _by_field(sample.X.values, table), strict=True))
        count = round(np.clip(dataset.count ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
        bins = {name: quantile_bins(values[name], count) for name in table.fields.number}
        table = replace(table, bins=bins)
        features = {name: table.bin_buckets(name, vocabulary.n_buckets) for name in bins}
        for buckets in features.values():
            vocabulary.assign(buckets)
        table = _with_lengths(table, _Settle(table, features)(sample))
        dataset = dataset.mapped(_Settle(table, features), consume=True)
    if isinstance(dataset.store, InMemory):
        block = dataset.store.block
        as_buckets = Renumber(np.append(np.uint32(0), vocabulary.buckets))
        fingerprints = _fingerprints(as_buckets(block), table, salt)
        dataset = replace(dataset, store=InMemory.of(block._replace(fingerprints=fingerprints)))
    return dataset, table


def for_fold(table: Table, held: Dataset, rest: Dataset) -> tuple[Table, Dataset, Dataset]:
    """The table and both sets of rows, with lengths that the `held` rows' labels didn't shape."""
    table = _with_lengths(table, _sample(rest, table))
    rest = rest.mapped(_Settle(table, {}))
    return table, replace(held, store=rest.store), rest


def _fingerprints(block: Block, table: Table, salt: int) -> Array:
    """Of binned rows, so that which are held out doesn't depend on a number's unit.

    Copies share a fingerprint, and are held out together. But where a text, or the lack of one,
    comes with different cells, rows are equal by chance, and new rows will be equal to them too.
    Each of those gets a fingerprint of its own. The block's indices are overwritten.
    """
    of_rows = Piece.of(block.X, salt).fingerprints
    block.X.indices[_places(block.X, len(table.fields.cells))] = 0
    of_texts = Piece.of(block.X, salt).fingerprints
    _, firsts, text_of = np.unique(of_texts, return_index=True, return_inverse=True)
    varies = np.bincount(text_of, of_rows != of_rows[firsts][text_of]) > 0
    return np.asarray(of_rows + scattered(block.numbers * varies[text_of], 32).astype(np.uint32))


def quantile_bins(values: Array, count: int) -> Array:
    """The ends of up to so many bins of about one size. Few values get a bin each.

    >>> quantile_bins(np.array([0] * 90 + [*range(1, 11)]), 4).tolist()
    [[0, 0], [1, 10]]
    """
    distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    starts = np.arange(1, len(distinct))
    if len(distinct) > count:  # Each quantile takes the cut that is nearest, by the share below it.
        below = np.cumsum(sizes[:-1]) / sizes.sum()
        nearest = np.interp(np.arange(1, count) / count, below, starts)
        starts = np.unique(nearest.round().astype(np.int64))
    least = np.append(distinct[:1], distinct[starts])
    return np.column_stack([least, np.append(distinct[starts - 1], distinct[-1:])])


def _with_lengths(table: Table, sample: Block) -> Table:
    lengths = (_length(sample, cells) for cells in _by_field(sample.X.indices, table))
    return replace(table, lengths=dict(zip(table.fields.cells, lengths, strict=True)))


def _length(rows: Block, cells: Array) -> float:
    """A field that tells much is long, so that the penalty spares it. One that tells nothing is
    short, so that it can't fit noise. The fewer the rows, the less sure that verdict is.
    """
    doubt = max(6 / max(len(cells), 1), 0.001)
    return round(min(math.sqrt(2 * (_share_explained(rows, cells) + doubt)), _LONGEST), 3)


def _share_explained(rows: Block, cells: Array) -> float:
    """The adjusted R² of the targets, or of the labels as 0 and 1, by their means for each cell."""
    if len(rows.targets):
        owners, outcomes = np.arange(len(cells)), np.zeros(len(cells), np.int64)
        y = rows.targets - rows.targets.mean(dtype=float)
    else:
        owners, outcomes = label_rows(rows), rows.labels.astype(np.int64)
        y = np.ones(len(owners))
    _, groups, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    pairs, places = np.unique(outcomes * len(sizes) + groups[owners], return_inverse=True)
    of_means = np.sum(np.bincount(outcomes, y) ** 2) / max(len(cells), 1)
    between = np.sum(np.bincount(places, y) ** 2 / sizes[pairs % len(sizes)]) - of_means
    total = y @ y - of_means
    if total < 1e-9:  # A first batch may hold a single class.
        return 1.0
    by_chance = (len(sizes) - 1) / (len(cells) - 1)
    return float(max(between / total - by_chance, 0) / max(1 - by_chance, 0.05))


def _places(X: Csr, count: int) -> Array:
    """Those of each row's categories and numbers, which are its last entries."""
    return np.asarray(X.indptr[1:, None] - np.arange(count, 0, -1))


def _by_field(entries: Array, table: Table) -> Array:
    """A sample's indices or values, with a line for each category and number."""
    return entries.reshape(-1, len(table.fields.cells)).T


def _sample(dataset: Dataset, table: Table) -> Block:
    """Some rows, with only their categories and numbers."""
    count = len(table.fields.cells)
    (parts,) = dataset.total(_last_entries, count, dataset.count * count // _SAMPLE_CELLS + 1)
    return join(parts)


def _last_entries(dataset: Dataset, count: int, stride: int) -> tuple[list[Block]]:
    """The last entries of one row in every `stride` of the input, unless it has no weight."""
    parts = []
    for _, block, order, _ in dataset.selections():
        runs, offsets = np.divmod(block.numbers[order].astype(np.int64), stride)
        is_chosen = offsets == scattered(runs, 32).astype(np.int64) % stride
        rows = order[is_chosen & (block.weights[order] > 0)]
        places = _places(block.X, count)[rows].ravel()
        indptr = count * np.arange(len(rows) + 1, dtype=np.int64)
        cells = Csr(indptr, block.X.indices[places], block.X.values[places])
        no_entries = block.X._replace(indptr=np.zeros_like(block.X.indptr))
        parts.append(take(block._replace(X=no_entries), rows)._replace(X=cells))
    return (parts,)


class _Settle(NamedTuple):
    """The transform that gives cells their bins and their lengths."""

    table: Table
    features: dict[str, Array]  # For each number, those of its bins.

    def __call__(self, block: Block) -> Block:
        # Indices need no copy: they belong to this reading, and a second call writes the same.
        X, table = block.X._replace(indices=np.require(block.X.indices, None, "W")), self.table
        names = table.fields.cells
        loaded = _places(X, len(names))[np.diff(X.indptr) > 0]  # Rows left on the disk come empty.
        for name, places in zip(names, loaded.T, strict=True):
            if name in self.features:
                X.indices[places] = self.features[name][table.bin_numbers(name, X.values[places])]
            X.values[places] = table.length_of(name)
        return block._replace(X=X)
