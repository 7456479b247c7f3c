"""Scoring files beside scoring the same texts in memory, and shards on many cores."""

import json
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import processes
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
import schedule

import fastlin
from fastlin.threads import thread_count

pytestmark = pytest.mark.slow

TURNS = 5


@pytest.fixture(scope="module")
def model_file(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("scoring") / "model"
    fastlin.TextClassifier().fit(*corpus("imdb", "train")).save(path)
    return path


@pytest.fixture(scope="module")
def in_memory(model_file, shard_folder):
    """`Model.predict` on the gigabyte as a list of strings, with nothing left to warm up."""
    texts = [text for batch, _ in fastlin.read(shard_folder(1)) for text in batch]
    predict = partial(fastlin.load(model_file).predict, texts)
    predict()
    return predict


def write_zstd(source, folder):
    (folder / f"{source.name}.zst").write_bytes(pa.Codec("zstd", 3).compress(source.read_bytes()))


def decode_zstd(path):
    buffer = bytearray(2**18)
    with pa.input_stream(path) as file:
        while file.readinto(buffer):
            pass


def write_parquet(source, folder):
    pq.write_table(pyarrow.json.read_json(source), folder / f"{source.stem}.parquet")


def decode_parquet(path):
    for _ in pq.ParquetFile(path, buffer_size=2**20).iter_batches(1024, use_threads=False):
        pass


def on_every_core(function, folder):
    with ThreadPoolExecutor(thread_count(None)) as pool:
        list(pool.map(function, sorted(folder.iterdir())))


def seconds_of(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def predict(model_file, folder, output, *flags):
    shutil.rmtree(output, ignore_errors=True)
    return processes.fastlin("predict", model_file, folder, "-o", output, "--json", *flags)


def compared(command, in_memory, decode=lambda: None):
    """Medians of turns, each of which times all three, so that a busy spell slows them alike."""
    turns = []
    for _ in range(TURNS):
        cost = command()
        turn = {"seconds": cost.seconds, "peak MB": cost.megabytes}
        turn |= {"in memory": seconds_of(in_memory), "decoding": round(seconds_of(decode), 3)}
        turns.append(turn | {"x their sum": cost.seconds / (turn["in memory"] + turn["decoding"])})
    return {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}


def test_jsonl_to_jsonl(in_memory, model_file, report, shard_folder, tmp_path):
    row = compared(partial(predict, model_file, shard_folder(1), tmp_path / "out"), in_memory)
    report("predict -o on 1 GB", [{"input": "JSONL", "kept": "all"} | row])


@pytest.mark.parametrize(
    ("name", "write", "decode"),
    [("zstd", write_zstd, decode_zstd), ("Parquet", write_parquet, decode_parquet)],
    ids=["zstd", "parquet"],
)
def test_keeping_a_tenth(
    name, write, decode, in_memory, model_file, report, shard_folder, tmp_path
):
    (folder := tmp_path / "in").mkdir()
    on_every_core(partial(write, folder=folder), shard_folder(1))
    command = partial(predict, model_file, folder, tmp_path / "out", "--keep", "pos")
    found = json.loads(command("--keep-fraction", 0.1).output)
    assert found["kept"] == pytest.approx(found["rows"] / 10, rel=0.01)
    for flag, value in ("--threshold", found["threshold"]), ("--keep-fraction", 0.1):
        decode_all = partial(on_every_core, decode, folder)
        row = compared(partial(command, flag, value), in_memory, decode_all)
        report("predict -o on 1 GB", [{"input": name, "kept": f"a tenth, by {flag}"} | row])


@pytest.mark.parametrize("gigabytes", [1, 10])
def test_sixteen_cores(gigabytes, model_file, report, shard_folder, tmp_path):
    """The larger corpus names each shard ten times, so that it stays in the system's cache."""
    (folder := tmp_path / "in").mkdir()
    for copy in range(gigabytes):
        for shard in shard_folder(1).iterdir():
            (folder / f"{copy}{shard.name}").symlink_to(shard)
    clear = partial(shutil.rmtree, tmp_path / "out", ignore_errors=True)
    row = schedule.project(16, "predict", model_file, folder, "-o", tmp_path / "out", before=clear)
    clear()
    report("predict -o on JSONL, projected to 16 cores", [{"GB": gigabytes} | row])
