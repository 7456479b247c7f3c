"""Score Parquet shards with Ray Data: python with_ray.py MODEL SOURCE/ TARGET/ [LABEL]"""

import sys

import ray

import fastlin


def start():
    """On this machine alone. To join a cluster, call `ray.init(address)` instead."""
    ray.init("local", num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")


def score(scorer, source, target):
    rows = ray.data.read_parquet(source)
    scored = rows.map_batches(
        scorer.add_column, batch_format="pyarrow", batch_size=None, zero_copy_batch=True
    )
    scored.write_parquet(target)


if __name__ == "__main__":
    model, source, target, *label = sys.argv[1:]
    start()
    score(fastlin.Scorer(model, *label), source, target)
