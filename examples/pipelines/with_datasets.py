"""Score with Hugging Face's datasets: python with_datasets.py MODEL SOURCE/ TARGET/ [LABEL]"""

import sys

from datasets import Dataset

import fastlin


def score(scorer, source, target, num_proc=None):
    rows = Dataset.from_parquet(f"{source}/*.parquet").with_format("arrow")
    scored = rows.map(scorer.add_column, batched=True, batch_size=10_000, num_proc=num_proc)
    scored.to_parquet(f"{target}/scored.parquet")


if __name__ == "__main__":
    model, source, target, *label = sys.argv[1:]
    # One process with a thread for each core. With `num_proc`, leave `n_jobs` at 1.
    score(fastlin.Scorer(model, *label, n_jobs=-1), source, target)
