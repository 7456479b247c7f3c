"""Score Parquet shards with datatrove: python with_datatrove.py MODEL SOURCE/ TARGET/ [LABEL]"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.base import PipelineStep
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.batching import batched

import fastlin


class Score(PipelineStep):
    """Adds `score` to each document's metadata, where a `LambdaFilter` can test it."""

    name = "fastlin"

    def __init__(self, scorer):
        super().__init__()
        self.scorer = scorer

    def run(self, data, rank=0, world_size=1):
        for documents in batched(data, 1000):
            scores = self.scorer([document.text for document in documents])
            for document, value in zip(documents, scores.tolist(), strict=True):
                document.metadata["score"] = value
                yield document


def score(scorer, source, target):
    steps = [ParquetReader(source), Score(scorer), ParquetWriter(target, expand_metadata=True)]
    LocalPipelineExecutor(steps, tasks=2).run()


if __name__ == "__main__":
    model, source, target, *label = sys.argv[1:]
    score(fastlin.Scorer(model, *label), source, target)
