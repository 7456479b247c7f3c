"""One short text in a single call, as `kernels.scoring.short` describes."""

from typing import Any, NamedTuple

from fastlin.kernels.compile import kernel
from fastlin.kernels.fasttext.means import Embedding, Scratch, average_rows
from fastlin.kernels.fasttext.outputs import (
    SMOOTHING,
    Link,
    multiply,
    score_outputs,
    score_probabilities,
    smoothed_probabilities,
)
from fastlin.kernels.numbers import Array
from fastlin.kernels.parking import unpark
from fastlin.kernels.scoring.short import Buffers, list_top, point_at


class OneText(NamedTuple):
    buffers: Buffers
    embedding: Embedding
    panels: Array
    link: Link
    smoothed: bool  # Whether to report as fastText does.
    scratch: Scratch
    means: Array
    outputs: Array  # The means themselves, if there are no panels.
    tree_room: Array


@kernel
def answer_one(parked: Any, text: int, k: int, threshold: float) -> int:
    buffers, embedding, panels, link, smoothed, scratch, means, outputs, room = unpark(parked)
    point_at(buffers, text)
    average_rows(buffers.addresses, buffers.sizes, embedding, scratch, means, buffers.counts)
    multiply(means, panels, outputs)
    if smoothed:
        smoothed_probabilities(link, outputs, buffers.counts, room, buffers.probabilities)
        return list_top(buffers, k, threshold + SMOOTHING)
    score_outputs(link, outputs, room, buffers.scores, buffers.best)
    if k == 0:
        return buffers.best[0]
    score_probabilities(link, buffers.scores, buffers.probabilities)
    return list_top(buffers, k, threshold)
