"""Throughput inside other engines, beside fastText's. `./dev integration` installs and runs it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from peers import contestant

import fastlin

ROOT = Path(__file__).parent.parent
PACKAGES = {
    "datatrove": "datatrove",
    "datatrove_filter": "datatrove",
    "ray": "ray",
    "spark": "pyspark",
    "datasets": "datasets",
    "polars": "polars",
    "fastapi": "fastapi",
}
SHARDS = 4


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    """Both models, and imdb's test reviews, already spaced as fastText needs them."""
    folder = tmp_path_factory.mktemp("pipelines")
    train, test = corpus("imdb", "train"), corpus("imdb", "test")
    fastlin.TextClassifier().fit(*train).save(folder / "fastlin")
    peer = contestant("fastText, 5 epochs", folder, train, test)
    peer.fit()
    peer.model.save_model(str(folder / "fasttext"))
    (folder / "shards").mkdir()
    (folder / "sample").mkdir()
    for shard in range(SHARDS):
        texts = peer.texts[shard::SHARDS]
        rows = pa.table({"id": [f"{shard}/{row}" for row in range(len(texts))], "text": texts})
        pq.write_table(rows, folder / "shards" / f"{shard}.parquet", row_group_size=2000)
        pq.write_table(rows[:100], folder / "sample" / f"{shard}.parquet")
    return folder


@pytest.mark.parametrize("engine", PACKAGES)
def test_throughput(engine, request, report):
    if not find_spec(PACKAGES[engine]):
        pytest.skip("needs ./dev integration")
    folder = request.getfixturevalue("folder")
    settings = {
        "PYTHONPATH": os.pathsep.join(
            map(str, [ROOT, ROOT / "bench", ROOT / "examples/pipelines"])
        ),
        "PYSPARK_PYTHON": sys.executable,
        "HF_HOME": str(folder / "cache"),
    }
    command = [ROOT / "integration/isolated", sys.executable, "-m", "engines", engine, folder]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)
    seconds = json.loads((folder / f"{engine}.json").read_text())
    megabytes = pq.read_table(folder / "shards")["text"].nbytes / 1e6
    speeds = {name: megabytes / time for name, time in seconds.items()}
    ratio = {"fastlin / fastText": speeds["fastlin"] / speeds["fastText"]}
    report("Pipelines, in MB of text a second", [{"engine": engine} | speeds | ratio])
