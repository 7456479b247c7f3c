"""`fastlin curate` and `fastlin.curate`, against the same choices made by hand."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from corpora import ROOT, run, topics
from crawls import EXAMPLE, MODELS, ROWS, TEXTS, Page, call, counts, files, rows_in, save

import fastlin
from fastlin.curation.curator import Curator
from fastlin.io import streams


def test_every_row_is_kept_or_dropped_with_its_reason(scores):
    found = counts(f"crawl -o kept/ {EXAMPLE} --dropped dropped/")
    kept, dropped = pd.DataFrame(rows_in("kept")), pd.DataFrame(rows_in("dropped"))
    assert list(kept) == ["id", "text", "meta", "topic", "q", "q_class1", "stars"]
    assert list(dropped) == [*kept, "dropped_by"]
    assert kept.to_dict("records") == scores.loc[kept.id, list(kept)].to_dict("records")

    reasons = np.select(
        [scores.stars < 2, scores.topic == "class0", ~scores.id.isin(kept.id)],
        ["stars>=2", "topic != class0", "keep-fraction"],
        "",
    )
    assert list(dropped.id) == list(np.flatnonzero(reasons))
    assert list(dropped.dropped_by) == list(filter(None, reasons))
    for step in found["dropped"]:
        texts = scores.text[reasons == step["by"]]
        assert (step["rows"], step["bytes"]) == (len(texts), texts.str.len().sum())
        assert step["rows"] > 10
    assert (found["rows"], found["bytes"]) == (2300, scores.text.str.len().sum())
    assert (found["kept"], found["kept_bytes"]) == (len(kept), kept.text.str.len().sum())
    assert dropped[dropped.dropped_by == "stars>=2"][["topic", "q_class1"]].isna().all(axis=None)

    ranked = scores[np.isin(reasons, ["", "keep-fraction"])]
    assert [group["group"] for group in found["groups"]] == ["class1", "class2"]
    for group in found["groups"]:
        own = ranked[ranked.topic == group["group"]].q_class1
        best = own.nlargest(int(len(own) / 10 + 0.5))
        assert sorted(kept[kept.topic == group["group"]].q_class1) == sorted(best)
        assert (group["rows"], group["kept"]) == (len(own), len(best))
        assert group["threshold"] == best.min()


def test_a_dropped_row_costs_the_later_models_nothing(monkeypatch):
    shown, score = Counter(), Curator._score

    def counted(self, name, batch):
        shown[name] += batch.rows
        return score(self, name, batch)

    monkeypatch.setattr(Curator, "_score", counted)
    found = counts(f"crawl -o kept/ {EXAMPLE} --dropped dropped/ --report a.html --n-jobs 1")
    first, second, _ = (step["rows"] for step in found["dropped"])
    assert shown == {"stars": 2300, "topic": 2300 - first, "q": 2300 - first - second}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("q.class1>0.5", "q_class1 > 0.5"),
        (" q.class1 <= .25 ", "q_class1 <= 0.25"),
        ("q.familiarity<1", "q_familiarity < 1"),
        ("q.familiarity=1", "q_familiarity == 1"),
        ("stars>=-1e1", "stars >= -10"),
        ("stars!=3", "stars != 3"),
        ("topic=class2", "topic == 'class2'"),
        ("topic==class2", "topic == 'class2'"),
    ],
)
def test_conditions(scores, condition, expected):
    call(f"crawl -o kept/ {MODELS} --where '{condition}'")
    kept = rows_in("kept")
    assert [row["id"] for row in kept] == list(scores.query(expected).id)
    assert expected.split()[0] in kept[0]


def test_labels_may_hold_signs_or_be_numbers():
    texts, labels = topics(300)
    odd = {"class0": ">50K", "class1": "<=5.0", "class2": "a=b c"}
    signs = fastlin.TextClassifier().fit(texts, [odd[it] for it in labels]).model_
    numbers = fastlin.TextClassifier().fit(texts, [int(it[-1]) for it in labels]).model_
    where = ["s!=>50K", "s.<=5.0<=0.5", "s.a=b c>0.5", "s=a=b c", "n=2", "n.2>=0.5"]
    ranking = {"keep_fraction": 1, "by": "n.2", "per": "n"}
    found = fastlin.curate(
        "crawl", "kept/", models={"s": signs, "n": numbers}, where=where, **ranking
    )
    assert {(row["s"], row["n"]) for row in rows_in("kept")} == {("a=b c", 2)}
    assert found["groups"][0]["group"] == "2"


@pytest.mark.parametrize("label", ["<unk>", "wow!", "=)", "a=", "x>=1"])
def test_labels_may_begin_or_end_with_a_sign(label):
    texts, labels = topics(300)
    fitted = fastlin.TextClassifier().fit(texts, [it.replace("class1", label) for it in labels])
    expected = fitted.predict_proba(TEXTS)[:, list(fitted.classes_).index(label)]
    for where, kept in (
        (f"m.{label}>0.5", expected > 0.5),
        (f"m={label}", fitted.predict(TEXTS) == label),
    ):
        found = fastlin.curate("crawl", models={"m": fitted}, where=where, sample=len(TEXTS))
        assert found["kept"] == kept.sum() > 0


def test_with_no_condition_every_row_is_written_with_its_scores(scores):
    call(f"crawl -o kept/ {MODELS}")
    assert rows_in("kept") == scores[["id", "text", "meta", "topic", "q", "stars"]].to_dict(
        "records"
    )


def test_a_fraction_is_exact_and_its_flags_reproduce_it():
    found = counts(f"crawl -o kept/ {MODELS} --keep-fraction 0.1 --by stars")
    assert found["kept"] == 230
    call(f"crawl -o again/ {MODELS} {found['flags']}")
    assert files("again") == files("kept")
    assert found["flags"] in call(f"crawl -o kept/ {MODELS} --keep-fraction 0.1 --by stars")


@pytest.mark.parametrize("format", ["jsonl", "parquet", "csv"])
def test_a_fraction_of_each_value_of_a_column(format):
    table = pd.DataFrame(ROWS[:600] + [{"id": -1, "text": "w1"}] * 20)
    column = "meta.site"
    if format == "csv":
        table, column = table.assign(Site=table.meta.str["site"]).drop(columns="meta"), "site"
    options = {"orient": "records", "lines": True} if format == "jsonl" else {"index": False}
    getattr(table, f"to_{format.removesuffix('l')}")(f"a.{format}", **options)
    asked = f"a.{format} -o kept.jsonl {MODELS}"
    groups = counts(f"{asked} --keep-fraction 0.1 --by stars --per {column}")["groups"]
    assert {it["group"]: it["kept"] for it in groups} == {"": 2, "a": 20, "b": 20, "c": 20}
    assert counts(f"{asked} {groups[1]['flags']}")["kept"] == 20


def test_passages_for_all_models_and_for_one(models):
    text = "\n".join(TEXTS[:60])
    save("long/a.jsonl", [{"text": text}])
    shutil.copy(ROOT / "tests/release/fasttext/softmax.v2.fastlin", "ft")
    for flags, expected in [
        ("", ["mean", "mean", "mean", "whole"]),
        ("--passages q=max", ["mean", "max", "mean", "whole"]),
        ("--passages stars=whole --passages max", ["max", "max", "whole", "max"]),
    ]:
        found = counts(f"long -o kept/ {MODELS} --model ft=ft --where 'q.class1>=0' {flags}")
        assert list(found["passages"].values()) == expected
        [row] = rows_in("kept")
        assert row["q_class1"] == fastlin.Scorer("q", "class1", passages=expected[1])([text])[0]
        assert row["stars"] == fastlin.Scorer("stars", passages=expected[2])([text])[0]


def test_python_takes_the_same_arguments_and_threads_change_no_byte(models, monkeypatch):
    expected = counts(f"crawl -o kept/ {EXAMPLE} --dropped dropped/ --report a.html --n-jobs 1")
    for group in expected["groups"]:
        del group["flags"]
    monkeypatch.setattr(streams, "PIECE_BYTES", 9000)
    monkeypatch.setattr(streams, "HEAD_BYTES", 9000)
    options = {
        "models": models | {"q": Path("q")},
        "where": ["stars>=2", "topic != class0"],
        "keep_fraction": 0.1,
        "by": "q.class1",
        "per": "topic",
        "passages": {"q": "mean"},
        "n_jobs": 5,
    }
    assert fastlin.curate("crawl", "k/", dropped="d/", report="b.html", **options) == expected
    assert (files("k"), files("d")) == (files("kept"), files("dropped"))
    assert Path("a.html").read_text() == Path("b.html").read_text()
    assert fastlin.curate(fastlin.read("crawl"), "kept/", **options)["reused"] == 4
    fastlin.curate("crawl", "a.csv", dropped="b.csv", text="text", columns=["id"], **options)
    assert Path("b.csv").read_text().startswith("id,topic,q,q_class1,stars,dropped_by\n")
    assert len(pd.read_csv("a.csv")) == expected["kept"]


def test_dropped_rows_as_parquet_keep_their_types():
    found = counts(f"crawl -o kept.parquet --dropped dropped.parquet {EXAMPLE}")
    dropped = pd.read_parquet("dropped.parquet")
    assert dropped.q_class1.dtype == float
    assert dict(dropped.dropped_by.value_counts()) == {
        it["by"]: it["rows"] for it in found["dropped"]
    }


def test_a_rerun_writes_only_what_is_missing_and_reports_on_all():
    first = counts(f"crawl -o kept/ {EXAMPLE} --report a.html")
    asked = f"crawl -o kept/ {EXAMPLE} --dropped dropped/"
    assert counts(asked) == first | {"written": 4, "reused": 4}
    expected = files("kept"), files("dropped")
    os.remove("kept/0.jsonl")
    os.remove("dropped/3.jsonl")
    assert counts(f"{asked} --report b.html") == first | {"written": 2, "reused": 6}
    assert (files("kept"), files("dropped")) == expected
    assert Path("a.html").read_text() == Path("b.html").read_text()
    assert counts(asked) == first | {"written": 0, "reused": 8}


@pytest.mark.parametrize("place", ["kept", "dropped"])
def test_both_folders_keep_the_rule(place):
    asked = f"-o kept/ --dropped dropped/ {MODELS} --where"
    save(f"{place}/2.jsonl", ["mine"])
    with pytest.raises(ValueError, match=rf"{place} holds files that fastlin didn't.*2\.jsonl"):
        call(f"crawl {asked} 'stars>2'")
    assert [it.as_posix() for it in Path().glob("[kd]*/**/*")] == [f"{place}/2.jsonl"]
    call(f"crawl {asked} 'stars>2' --overwrite")

    shutil.rmtree("dropped" if place == "kept" else "kept")
    for change in "'stars>3'", "'stars>2' --passages max", "'stars>2' --model more=q":
        with pytest.raises(ValueError, match=rf"{place} holds shards from another model"):
            call(f"crawl/0.jsonl {asked} {change}")
    call(f"crawl/0.jsonl {asked} 'stars>3' --overwrite")
    assert list(files("kept")) == list(files("dropped")) == ["0.jsonl"]
    assert len(rows_in("kept") + rows_in("dropped")) == 900


def test_kept_rows_and_dropped_rows_never_share_a_folder():
    asked = f"{MODELS} --where 'stars>2'"
    call(f"crawl/0.jsonl -o kept/ --dropped dropped/ {asked}")
    with pytest.raises(ValueError, match="dropped holds shards from another model, other options"):
        call(f"crawl/2.jsonl -o dropped/ {asked}")


def test_a_run_that_is_killed_between_an_inputs_two_shards_resumes():
    asked = f"crawl {EXAMPLE} --n-jobs 1"
    call(f"{asked} -o k/ --dropped d/")
    script = """
import itertools, os, sys
from fastlin.cli import main
renames = itertools.count()
def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".jsonl") and next(renames) == 3:
        os._exit(9)
sys.addaudithook(kill)
main()"""
    asked += " -o kept/ --dropped dropped/"
    assert (
        subprocess.run([sys.executable, "-c", script, "curate", *shlex.split(asked)]).returncode
        == 9
    )
    assert counts(asked)["reused"] == 3
    assert (files("kept"), files("dropped")) == (files("k"), files("d"))


def test_a_bad_row_leaves_neither_shard():
    with open("crawl/3.jsonl", "a") as file:
        file.write("{broken\n")
    asked = f"crawl -o kept/ --dropped dropped/ {MODELS} --where 'stars>2'"
    with pytest.raises(ValueError, match="line 1301"):
        call(asked)
    assert list(files("kept")) == list(files("dropped")) == ["0.jsonl", "1.jsonl", "2.jsonl"]
    assert counts(f"{asked} --skip-bad-rows")["skipped"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--where q.class1", "put it in quotes"),
        ("--where 'nope.a>0.5'", "no model is named 'nope'; choose from topic, q, stars"),
        ("--where 'q.good>0.5'", "no label 'good'"),
        ("--where q=good", "no label 'good'"),
        ("--where 'q>0.5'", r"as in q\.class1"),
        ("--where 'q.class1>65'", "from 0 to 1"),
        ("--where 'q.class1>nan'", "not a number"),
        ("--where 'stars>1 and stars<3'", "each condition by itself"),
        ("--where 'stars.high>1'", "has no labels"),
        ("--model ft=ft --where 'ft.familiarity>0.5'", "doesn't record the words"),
        ("--keep-fraction 0.1", "needs a score to rank by"),
        ("--keep-fraction 10 --by stars", "such as 0.1"),
        ("--by stars", "`by` is for"),
        ("--per topic", "`per` is for"),
        ("--keep-fraction 0.1 --by q.class1 --per stars", "gives numbers"),
        ("--keep-fraction 0.1 --by stars --per site", "no column 'site'"),
        ("--passages min", "must be mean, max or whole"),
        ("--passages nope=max", "no model is named"),
        ("--passages max --passages mean", "both max and mean"),
        ("--model q", "NAME=MODEL"),
        ("--model q=topic", "two models are named"),
        ("--model a.b=q", "only letters"),
        ("--model dropped_by=q", "two fields would be called"),
        ("--model q_class1=q --where 'q.class1>0'", "two fields would be called"),
        ("--dropped kept", "would mix their rows"),
        ("--dropped kept/others/", "would mix their rows"),
        ("--dropped a.jsonl", "two folders, or two files"),
        ("--dropped crawl/others/", "inside an input folder"),
        ("--dropped stars", "also an input"),
        ("--report crawl/a.html", "inside an input folder"),
        ("--report a.pdf", r"end the name in \.html"),
    ],
)
def test_refusals_come_before_any_output(words, message):
    shutil.copy(ROOT / "tests/release/fasttext/softmax.v2.fastlin", "ft")
    before = sorted(Path().rglob("*"))
    with pytest.raises(ValueError, match=message):
        call(f"crawl -o kept/ {MODELS} {words}")
    assert sorted(Path().rglob("*")) == before


def test_refusals_in_python():
    with pytest.raises(ValueError, match=r"pass `output`.*`sample=N`"):
        fastlin.curate("crawl", models={"q": "q"})
    with pytest.raises(ValueError, match="q is an input"):
        fastlin.curate("crawl", "q", models={"q": "q"})
    with pytest.raises(ValueError, match="a name for each"):
        fastlin.curate("crawl", "kept/", models="q")
    with pytest.raises(TypeError, match="treshold"):
        fastlin.curate("crawl", "kept/", models={"q": "q"}, treshold=0.5)
    with pytest.raises(TypeError, match="pass 'text' to `read`"):
        fastlin.curate(fastlin.read("crawl"), "kept/", models={"q": "q"}, text="id")
    with pytest.raises(ValueError, match="not 'min'"):
        fastlin.curate("crawl", "kept/", models={"q": "q"}, passages=["min", "q=max"])
    with pytest.raises(ValueError, match="a column and a model are both named 'id'"):
        fastlin.curate("crawl", "kept/", models={"id": "q"}, keep_fraction=1, by="id.class0", per=1)


def test_models_that_learned_from_different_columns_need_the_texts_named():
    save("t.jsonl", [{"title": t, "label": y} for t, y in zip(*topics(60), strict=True)])
    fastlin.TextClassifier().fit(fastlin.read("t.jsonl", text="title")).save("titles")
    with pytest.raises(ValueError, match="different columns"):
        call("crawl -o kept/ --model t=titles --model q=q")
    assert counts("crawl -o kept/ --model t=titles --model q=q --text text")["kept"] == 2300


def test_as_a_filter_in_a_pipe(scores):
    words = shlex.split("curate - -o - --format jsonl --model stars=stars --where 'stars>=3'")
    done = run(*words, input=Path("crawl/0.jsonl").read_text())
    kept = [json.loads(line)["id"] for line in done.stdout.splitlines()]
    assert kept == list(scores[:900].query("stars >= 3").id)
    assert "dropped by stars>=3" in done.stderr


def test_the_example_runs():
    command = [sys.executable, ROOT / "examples" / "curate.py", "out"]
    subprocess.run(command, check=True, capture_output=True)
    kept, dropped = rows_in("out/kept"), rows_in("out/dropped")
    assert len(kept) + len(dropped) == len(rows_in("out/crawl"))
    assert {row["written_as"] for row in kept} == {"careful"}
    assert len({row["dropped_by"] for row in dropped}) == 3
    assert Page("out/report.html").tags["svg"] == 3
