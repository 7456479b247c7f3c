"""Times one of examples/pipelines with each scorer, and writes the times as JSON.

test_pipelines.py runs this, on a folder of models and shards: python engines.py ENGINE FOLDER
"""

import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastlin

LABEL = "pos"
CORES = multiprocessing.cpu_count()
REQUEST_ROWS = 32


class NoModel:
    """What the engine costs by itself."""

    def __call__(self, texts):
        return np.zeros(len(texts))

    def add_column(self, batch):
        return batch.append_column("score", pa.array(self(batch["text"])))


@cache
def load_fasttext(path):
    import fasttext

    return fasttext.load_model(path)


class FastText(NoModel):
    """Like fastlin's, it loads once in a process and gets whole batches."""

    def __init__(self, path):
        self.path = str(path)
        load_fasttext(self.path)

    def __call__(self, texts):
        if not isinstance(texts, list):
            texts = texts.to_pylist() if hasattr(texts, "to_pylist") else texts.to_list()
        rows = zip(*load_fasttext(self.path).predict(texts, k=-1), strict=True)
        return np.array([p[labels.index(f"__label__{LABEL}")] for labels, p in rows], float)


def scorers(folder, n_jobs=1):
    return {
        "no model": NoModel(),
        "fastText": FastText(folder / "fasttext"),
        "fastlin, its model": fastlin.Scorer(folder / "fasttext", LABEL, n_jobs=n_jobs),
        "fastlin": fastlin.Scorer(folder / "fastlin", LABEL, n_jobs=n_jobs),
    }


def batch_jobs(engine, folder):
    example = import_module(f"with_{engine}")
    if engine in ("ray", "spark"):
        example.start()
    return {name: partial(example.score, scorer) for name, scorer in scorers(folder).items()}


def datasets_jobs(folder):
    """fastText holds the GIL, so it gets processes where fastlin has threads."""
    import datasets
    from with_datasets import score

    datasets.disable_caching()
    jobs = {name: partial(score, scorer) for name, scorer in scorers(folder, CORES).items()}
    return jobs | {"fastText": partial(jobs["fastText"], num_proc=CORES)}


def filter_jobs(folder):
    from with_datatrove_filter import LocalPipelineExecutor, use_fastlin, usual_steps

    def run(first_steps, model, source, target):
        steps = usual_steps(str(folder / model), source, target, LABEL)
        LocalPipelineExecutor([*first_steps, *steps], tasks=CORES).run()

    return {
        "fastText": partial(run, [], "fasttext"),
        "fastlin, its model": partial(run, [use_fastlin], "fasttext"),
        "fastlin": partial(run, [use_fastlin], "fastlin"),
    }


def serving_jobs(folder):
    """A server for each scorer, and a client for each core that waits for every answer."""
    import socket
    from http.client import HTTPConnection

    import uvicorn
    from with_fastapi import make_app

    @cache
    def requests(source):
        batches = pq.read_table(source).to_batches(REQUEST_ROWS)
        return [json.dumps(batch["text"].to_pylist()).encode() for batch in batches]

    def send(address, bodies):
        connection = HTTPConnection(*address)
        for body in bodies:
            connection.request("POST", "/scores", body, {"Content-Type": "application/json"})
            assert connection.getresponse().read().startswith(b"[")

    def run(address, source, target):
        shares = [requests(source)[k::CORES] for k in range(CORES)]
        with ThreadPoolExecutor(CORES) as clients:
            list(clients.map(partial(send, address), shares))

    requests(str(folder / "shards"))
    jobs = {}
    for name, scorer in scorers(folder).items():
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(make_app(scorer), log_level="warning"))
        fork = multiprocessing.get_context("fork")
        fork.Process(target=server.run, args=([listener],), daemon=True).start()
        jobs[name] = partial(run, listener.getsockname())
    return jobs


def seconds(job, source):
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        job(str(source), f"{scratch}/target")
        return time.perf_counter() - start


def main(engine, folder):
    special = {"datasets": datasets_jobs, "datatrove_filter": filter_jobs, "fastapi": serving_jobs}
    jobs = special.get(engine, partial(batch_jobs, engine))(folder)
    for job in jobs.values():  # Workers start, import and load their models.
        seconds(job, folder / "sample")
    # Later runs gain from a warmer JVM and warmer caches, so fastlin goes first.
    times = {name: seconds(jobs[name], folder / "shards") for name in reversed(jobs)}
    (folder / f"{engine}.json").write_text(json.dumps({name: times[name] for name in jobs}))


if __name__ == "__main__":
    import engines  # By this name, workers import the classes above and keep their models.

    engines.main(sys.argv[1], Path(sys.argv[2]))
