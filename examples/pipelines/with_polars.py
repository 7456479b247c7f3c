"""Score Parquet shards with Polars: python with_polars.py MODEL SOURCE/ TARGET/ [LABEL]"""

import sys

import polars as pl

import fastlin


def score(scorer, source, target):
    # As it is elementwise, Polars streams the batches and scores them on its own threads.
    scores = pl.col("text").map_batches(scorer, pl.Float64, is_elementwise=True)
    scored = pl.scan_parquet(f"{source}/*.parquet").with_columns(score=scores)
    scored.sink_parquet(f"{target}/scored.parquet", mkdir=True)


if __name__ == "__main__":
    model, source, target, *label = sys.argv[1:]
    score(fastlin.Scorer(model, *label), source, target)
