"""Each of examples/pipelines runs in its real engine, and gives `fastlin predict`'s scores."""

import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import fasttext
import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import ROOT, run, topics

import fastlin

EXAMPLES = ROOT / "examples" / "pipelines"
LABEL = "class1"
TEXTS = [*topics(2997, seed=1)[0], "naïve 字 😀", "c1w1\nc1w2", "c1w3 " * 20_000]
SHARDS = 6

# As `sitecustomize`, this runs in each process that an engine starts, and imports nothing early.
LOG_LOADS = """
import os, sys

def before_scorer_is_imported(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("model/scorer.py"):
        from fastlin.model import model

        def logged(path, n_jobs, load=model.load):
            with open(os.environ["LOADS"], "a") as file:
                print(os.getpid(), n_jobs, file=file)
            return load(path, n_jobs=n_jobs)

        model.load = logged

sys.addaudithook(before_scorer_is_imported)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    rows = pa.table({"id": [str(row) for row in range(len(TEXTS))], "text": TEXTS})
    for number, shard in enumerate(rows.to_batches(len(TEXTS) // SHARDS)):
        pq.write_table(pa.table(shard), folder / f"{number}.parquet")
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    texts, labels = topics()
    fastlin.TextClassifier().fit(texts, labels).save(folder / "fastlin")
    lines = [f"__label__{label} {text}\n" for text, label in zip(texts, labels, strict=True)]
    (folder / "train.txt").write_text("".join(lines))
    # With fewer threads, this build of fastText leaves part of its matrix uninitialised.
    options = {"dim": 10, "wordNgrams": 2, "bucket": 1000, "lr": 1, "thread": 11, "verbose": 0}
    trained = fasttext.train_supervised(str(folder / "train.txt"), **options)
    trained.save_model(str(folder / "fasttext"))
    return folder


@pytest.fixture(scope="module")
def expected(models, source, tmp_path_factory):
    path = tmp_path_factory.mktemp("expected") / "scored.parquet"
    run("predict", models / "fastlin", source, "-o", path, "--keep", LABEL, "--threshold", 0)
    return by_id(path, "keep_probability")


def by_id(path, column):
    rows = pq.read_table(path).to_pydict()
    assert len(set(rows["id"])) == len(rows["id"])
    return dict(zip(rows["id"], rows[column], strict=True))


def run_isolated(folder, *arguments):
    (folder / "sitecustomize.py").write_text(LOG_LOADS)
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT, EXAMPLES])),
        "PYSPARK_PYTHON": sys.executable,
        "HF_HOME": str(folder / "cache"),
        "LOADS": str(folder / "loads"),
    }
    command = [ROOT / "integration" / "isolated", sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True, timeout=300)


def test_an_engine_can_reach_only_loopback(tmp_path):
    check = "import socket; assert [name for _, name in socket.if_nameindex()] == ['lo']"
    run_isolated(tmp_path, "-c", check)


@pytest.mark.parametrize("engine", ["datatrove", "ray", "spark", "datasets", "polars"])
def test_scores(engine, models, source, expected, tmp_path):
    target = tmp_path / "target"
    example = EXAMPLES / f"with_{engine}.py"
    run_isolated(tmp_path, example, models / "fastlin", source, target, LABEL)
    assert by_id(target, "score") == pytest.approx(expected, abs=1e-6)
    assert by_id(target, "text") == by_id(source, "text")

    loads = [line.split() for line in (tmp_path / "loads").read_text().splitlines()]
    assert set(Counter(process for process, _ in loads).values()) == {1}
    assert (len(loads) > 1) == (engine in ("datatrove", "ray", "spark"))
    assert {n_jobs for _, n_jobs in loads} == {"-1" if engine == "datasets" else "1"}


def test_datatroves_filter_keeps_what_it_keeps_on_fasttext(models, source, tmp_path):
    on_fasttext = (
        "import sys; from with_datatrove_filter import *;"
        "LocalPipelineExecutor(usual_steps(*sys.argv[1:])).run()"
    )
    example = EXAMPLES / "with_datatrove_filter.py"
    run_isolated(tmp_path, "-c", on_fasttext, models / "fasttext", source, "theirs", LABEL)
    (tmp_path / "fasttext.py").write_text("raise ImportError('the real fastText was imported')")
    run_isolated(tmp_path, example, models / "fasttext", source, "ours", LABEL)
    theirs, ours = (by_id(tmp_path / name, f"__label__{LABEL}") for name in ("theirs", "ours"))
    assert 0 < len(theirs) < len(TEXTS)
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_datatroves_filter_takes_a_fastlin_model(models, source, expected, tmp_path):
    example = EXAMPLES / "with_datatrove_filter.py"
    run_isolated(tmp_path, example, models / "fastlin", source, "kept", LABEL)
    kept = {row: score for row, score in expected.items() if score >= 0.5}
    assert by_id(tmp_path / "kept", f"__label__{LABEL}") == pytest.approx(kept, abs=1e-6)


@pytest.fixture
def client(models):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, EXAMPLES / "with_fastapi.py", models / "fastlin", str(port), LABEL]
    with (
        subprocess.Popen(command, env=os.environ | {"OTEL_SDK_DISABLED": "true"}) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            while server.poll() is None and not is_up(client):
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()


def is_up(client):
    with suppress(httpx.ConnectError):
        return client.get("/")
    return False


def test_serving(client, expected):
    scores = [expected[str(row)] for row in range(len(TEXTS))]
    for rows in 0, 1, len(TEXTS):
        answer = client.post("/scores", json=TEXTS[:rows])
        assert answer.json() == pytest.approx(scores[:rows], abs=1e-6)
    assert client.post("/scores", json=[None]).status_code == 422
