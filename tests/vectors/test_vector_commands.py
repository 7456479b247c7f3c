import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import synonyms
from corpora import write_jsonl
from typer.testing import CliRunner

import fastlin
from fastlin.cli import app

FEW = synonyms.rows(40, words=range(30))
UNLABELLED = synonyms.rows(1500, seed=2)[0]
UNSEEN = synonyms.rows(400, seed=1, words=range(30, 60))


@pytest.fixture
def run(tmp_path, monkeypatch):
    model = SimpleNamespace(encode=synonyms.encoder)
    library = SimpleNamespace(SentenceTransformer={"some/model": model}.__getitem__)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "few.jsonl", *FEW)
    (tmp_path / "all.txt").write_text("\n".join(UNLABELLED))

    def invoke(command):
        result = CliRunner().invoke(app, [*command.split(), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    return invoke


def accuracy(path):
    return np.mean(fastlin.load(path).predict(UNSEEN[0]) == UNSEEN[1])


@pytest.mark.parametrize("source", ["--dimensions 10", "--encoder some/model"])
def test_the_commands_make_and_use_vectors(run, source):
    made = run(f"vectors all.txt -o v.vec {source}")
    assert (made["rows"], made["words"], made["dimensions"]) == (1500, 280, 10)
    assert run("train few.jsonl --vectors v.vec -o m")["vector_strength"] > 0
    assert accuracy("m") > 0.8
    with pytest.raises(ValueError, match="is also an input"):
        run("train few.jsonl --vectors v.vec -o v.vec")


def test_an_encoder_refuses_the_flags_of_learning(run):
    with pytest.raises(ValueError, match="--encoder would ignore --dimensions"):
        run("vectors all.txt -o v.vec --encoder some/model --dimensions 5")


def test_the_distil_command(run):
    result = run("distil few.jsonl --unlabelled all.txt --encoder some/model -o m --label label")
    assert (result["rows"], result["unlabelled_rows"]) == (40, 1500)
    assert accuracy("m") > 0.95


@pytest.mark.parametrize("unlabelled", ["all.txt", "all.jsonl"])
def test_distil_takes_the_text_column_where_there_are_columns(run, tmp_path, unlabelled):
    def write(name, rows):
        (tmp_path / name).write_text("\n".join(json.dumps({"text": "no"} | row) for row in rows))

    write("few.jsonl", ({"said": text, "label": label} for text, label in zip(*FEW, strict=True)))
    write("all.jsonl", ({"said": text} for text in UNLABELLED))
    run(f"distil few.jsonl --unlabelled {unlabelled} --encoder some/model -o m --text said")
    assert accuracy("m") > 0.95


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--unlabelled all.txt --format jsonl", "all.txt, line 1"),
        ("--unlabelled latin.txt", "latin.txt.*`encoding"),
    ],
)
def test_distil_refuses_unlabelled_files_before_it_opens_the_encoder(run, tmp_path, flags, message):
    (tmp_path / "latin.txt").write_bytes("un été\n".encode("cp1252"))
    with pytest.raises(ValueError, match=message):
        run(f"distil few.jsonl {flags} --encoder missing/model -o m")
