import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from corpora import TICKETS, run, tagged, topics, write_jsonl
from sklearn.metrics import f1_score, precision_recall_fscore_support

import fastlin
from fastlin import cli

TEXTS, LABELS = topics(200, seed=1)


@pytest.fixture
def call(monkeypatch, capfd, tmp_path):
    """Run a command in this process, in a folder with `train.jsonl`, `test.jsonl` and `model`."""

    def call(*arguments):
        cli.app([*map(str, arguments)], standalone_mode=False)
        return capfd.readouterr().out

    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "train.jsonl", *topics())
    write_jsonl(tmp_path / "test.jsonl", TEXTS, LABELS)
    call("train", "train.jsonl", "-o", "model")
    return call


def test_the_shipped_example(call):
    trained = json.loads(call("train", TICKETS / "train.tsv", "-o", "tickets", "--json"))
    assert [trained[k] for k in ("rows", "skipped", "classes")] == [
        72,
        0,
        ["billing", "delivery", "login"],
    ]
    assert json.loads(call("test", "tickets", TICKETS / "test.tsv", "--json"))["accuracy"] > 0.85
    assert "billing, delivery, login" in call("info", "tickets")


def test_flags_give_the_file_that_the_library_gives(call, tmp_path):
    flags = "--ngram-range 1,3 --no-lowercase --weighting none --C 2 --class-weight class0=2"
    call("train", "train.jsonl", "-o", "model", *flags.split())
    learner = fastlin.LinearClassifier(C=2.0, class_weight={"class0": 2})
    options = {"ngram_range": (1, 3), "lowercase": False, "weighting": "none"}
    fastlin.TextClassifier(learner, **options).fit(*topics()).save("library")
    assert (tmp_path / "model").read_bytes() == (tmp_path / "library").read_bytes()


def test_predict_and_test_agree_with_the_library(call):
    model = fastlin.load("model")
    lines = [line.split("\t") for line in call("predict", "model", "test.jsonl").splitlines()]
    predicted = model.predict(TEXTS).tolist()
    assert [label for label, _ in lines] == predicted
    np.testing.assert_allclose(
        [float(p) for _, p in lines], model.predict_proba(TEXTS).max(1), atol=1e-6
    )
    rows = json.loads(call("test", "model", "test.jsonl", "--json"))["per_class"]
    found = [[row[name] for row in rows] for name in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(
        found, precision_recall_fscore_support(LABELS, predicted, average=None)
    )
    first = json.loads(
        call("predict", "model", "test.jsonl", "--json", "--top-k", 2).split("\n")[0]
    )
    assert list(zip(*first.values(), strict=True)) == model.top_k(TEXTS[:1], 2)[0]


def test_filtering_shards_and_running_again(call):
    arguments = (
        "predict model test.jsonl -o out/ --keep class1 --output-format parquet --json".split()
    )
    summary = json.loads(call(*arguments, "--threshold", 0.8))
    wanted = fastlin.load("model").predict_proba(TEXTS)[:, 1] >= 0.8
    assert pq.read_table("out/test.parquet")["text"].to_pylist() == np.array(TEXTS)[wanted].tolist()
    assert (summary["rows"], summary["kept"]) == (200, wanted.sum())
    assert json.loads(call(*arguments, "--threshold", 0.8))["reused"] == 1
    assert json.loads(call(*arguments, "--threshold", 0.7))["reused"] == 0


def test_several_labels(call, tmp_path):
    texts, labels = tagged(seed=1)
    call("train", write_jsonl(tmp_path / "tags.jsonl", *tagged()), "-o", "model")
    model, path = fastlin.load("model"), write_jsonl(tmp_path / "more.jsonl", texts, labels)
    predicted = model.predict(texts)
    assert [
        line.split("\t")[::2] for line in call("predict", "model", path).splitlines()
    ] == predicted
    call("predict", "model", path, "-o", "out.parquet")
    assert pq.read_table("out.parquet")["predicted_labels"].to_pylist() == predicted
    cells = [[[k in row for k in model.classes_] for row in rows] for rows in (labels, predicted)]
    summary = json.loads(call("test", "model", path, "--json", "--report", "page.html"))
    assert summary["micro_f1"] == pytest.approx(f1_score(*cells, average="micro"))
    assert summary["precision_at_1"] == pytest.approx(
        np.mean([a[0] in b for a, b in zip(predicted, labels, strict=True)])
    )


def test_libsvm_files(call, tmp_path):
    (tmp_path / "a.libsvm").write_text("+1 1:2 3:0.5\n-1 2:1.5\n" * 10)
    (tmp_path / "b.libsvm").write_text("+1 1:1 900:7\n-1 2:1\n")
    call("train", "a.libsvm", "-o", "model")
    assert json.loads(call("test", "model", "b.libsvm", "--json"))["accuracy"] == 1
    assert fastlin.NaiveBayes().fit(fastlin.read("a.libsvm")).score(fastlin.read("b.libsvm")) == 1
    with pytest.raises(ValueError, match="trained on LIBSVM"):
        call("predict", "model", "test.jsonl")


def test_resume_explain_compress_and_tune(call, tmp_path):
    more = write_jsonl(tmp_path / "more.jsonl", *topics(classes=4))
    call("train", more, "--resume", "model", "-o", "model")
    assert json.loads(call("info", "model", "--json"))["rows"] == 1200
    assert json.loads(call("explain", "model", "c3w1 c3w2", "--json"))["label"] == "class3"
    assert "c3w" in call("explain", "model", "--sample", more, "--for", "class3")
    call("compress", "model", "-o", "small", "--max-bytes", "5kB")
    assert (tmp_path / "small").stat().st_size <= 5000
    assert json.loads(call("tune", more, "--seconds", 1, "-o", "tuned", "--json"))["trials"]
    assert len(fastlin.load("tuned").classes_) == 4


@pytest.mark.parametrize(("flags", "count"), [([], 10), (["--top-k", 2], 2), (["--top-k", 12], 12)])
def test_explain_lists_the_strongest_ngrams(call, flags, count):
    shares = list(fastlin.load("model").explain(TEXTS[0]).shares.items())
    *lines, rest, _ = call("explain", "model", TEXTS[0], *flags).strip().splitlines()[2:]
    assert [line.split(None, 1)[1] for line in lines] == [name for name, _ in shares[:count]]
    total = sum(share for _, share in shares[count:])
    assert rest.split(None, 1) == [f"{total:+.3f}", f"({len(shares) - count} more)"]
    found = json.loads(call("explain", "model", TEXTS[0], "--json", *flags))["shares"]
    assert list(found.items()) == shares[: count if flags else None]


def test_a_text_in_place_of_a_file_and_the_reverse(call):
    with pytest.raises(FileNotFoundError, match="pipe it in"):
        call("predict", "model", "win a prize")
    assert "pass --sample" in run("explain", "model", "test.jsonl").stderr


def test_users_text_stays_text(call, tmp_path):
    label, text = "<img src=x>\x1b[2J$\\frac$", "<script>alert(1)</script>"
    call("train", write_jsonl(tmp_path / "odd.jsonl", [text, "b"], [label, "b"]), "-o", "model")
    path = write_jsonl(tmp_path / "wrong.jsonl", [text, "b"], ["b", label])
    for arguments in (
        ["test", "model", path, "--report", "page.html"],
        ["predict", "model", path],
        ["info", "model"],
    ):
        assert "<img src=x>\\x1b[2J" in call(*arguments)
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert not any(bad in page for bad in ("<script", "<img src=x", "\x1b", 'src="http'))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv -o new", "absent.csv"),
        ("train train.jsonl -o train.jsonl", "also an input"),
        ("train train.jsonl -o nowhere/new", "nowhere"),
        ("train train.jsonl -o new --alpha 2", "would ignore --alpha"),
        ("train train.jsonl -o new --ngram-range 2", "--ngram-range must be"),
        ("train train.jsonl -o new --loss softmax --solver dual", "use newton"),
        ("train train.jsonl -o new --resume model --n-features 9", "can't change"),
        ("test train.jsonl test.jsonl", "not a fastlin model"),
        ("predict model test.jsonl -o out/ --keep cat", "choose from 'class0'"),
        ("predict model test.jsonl --keep class0", "needs -o"),
        ("predict model test.jsonl -o model", "also an input"),
        ("compress model -o small --max-bytes 9", "smallest"),
    ],
)
def test_mistakes(call, arguments, message):
    with pytest.raises((ValueError, OSError), match=message):
        call(*arguments.split())


def test_a_missing_extra_says_what_to_install(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        call("test", "model", "test.jsonl", "--report", "page.html")


def test_as_a_process(call, tmp_path):
    lines = run("predict", "model", "-", input="c0w1\n\nc1w1\x85c1w2\nc2w1").stdout.splitlines()
    assert [line.split("\t")[0] for line in lines[:1] + lines[2:]] == ["class0", "class1", "class2"]
    failed = run("info", "absent", status=1)
    assert (failed.stdout, failed.stderr) == ("", "error: absent: No such file or directory\n")
    unknown = run("test", "model", write_jsonl(tmp_path / "new.jsonl", "ab", "xy"), "--json")
    assert unknown.stderr.count("warning") == 1
    assert json.loads(unknown.stdout)["accuracy"] == 0


def test_a_closed_pipe_ends_quietly(call):
    script = f"yes w1 | head -300000 | {sys.executable} -m fastlin predict model | head -1"
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", "numba numpy sklearn"),
        ("train train.jsonl -o model", "sklearn Compiling"),
        ("predict model test.jsonl", "sklearn pandas Compiling"),
        ("predict model test.jsonl --top-k 2 -o scored.jsonl", "sklearn pandas Compiling"),
    ],
)
def test_commands_import_and_compile_no_more_than_they_need(call, arguments, absent, monkeypatch):
    call(*arguments.split())
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    words = run(*arguments.split()).stderr.split()
    assert "typer" in words
    assert not set(absent.split()) & set(words)
