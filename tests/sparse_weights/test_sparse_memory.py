"""What `memory` promises, with any number of classes."""

import pytest
from corpora import topics

from fastlin import TextClassifier
from fastlin.options import TextOptions
from fastlin.training.builder import DatasetBuilder, Examples


def test_weights_that_must_be_dense_are_refused_before_the_last_text_is_read():
    texts = (" ".join(f"w{row}x{k}" for k in range(20)) for row in range(500_000))
    labels = [row % 200 for row in range(500_000)]
    with pytest.raises(ValueError, match="weights alone need"):
        TextClassifier(memory="1MB", n_jobs=1).fit(texts, labels)
    assert next(texts, None) is not None


@pytest.mark.parametrize("min_count", [1, 2])
def test_class_frequencies_leave_less_room_for_rows(min_count, monkeypatch):
    monkeypatch.setattr("fastlin.dataset.spill._SLACK_BYTES", 2**16)
    texts, labels = topics(1000, 100)

    def is_in_memory(memory):
        options = TextOptions(memory=memory, min_count=min_count)
        return DatasetBuilder(options, seed=0).build(Examples(texts, labels)).in_memory

    assert is_in_memory("100MB")
    assert not is_in_memory("3MB")
