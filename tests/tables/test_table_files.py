"""Tables in files, from Python and from the command line."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_tables import FLAGS, ROLES, labelled, reviews
from typer.testing import CliRunner

import fastlin
from fastlin import TextClassifier
from fastlin.cli import app

TRAIN, TEST = labelled(), labelled(seed=1)
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.tsv": lambda frame, path: frame.iloc[:, ::-1].to_csv(path, sep="\t", na_rep="N/A"),
    "commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", na_rep="-"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN[0].assign(label=TRAIN[1]).to_csv("train.csv", index=False)
    TEST[0].assign(label=TEST[1], id=7).iloc[:, ::-1].to_csv("test.csv", index=False)


def call(command, **options):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False, **options).stdout


def as_bytes(estimator):
    estimator.save("model")
    return Path("model").read_bytes()


@pytest.mark.parametrize("rows", [10, 600, 4000])  # JSON has a parser for each size.
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gives_the_model_of_its_frame(name, rows):
    frame, labels = labelled(rows)
    frame = frame.assign(Size=frame["Size"].astype("Int64").astype("category"))
    frame = (
        frame.assign(Size=frame["Size"].cat.add_categories(9).fillna(9))
        if "commas" in name
        else frame
    )
    WRITERS[name](frame.assign(label=labels), name)
    from_file = TextClassifier().fit(fastlin.read(name, **ROLES))
    assert as_bytes(from_file) == as_bytes(TextClassifier().fit(frame, labels))
    assert from_file.score(fastlin.read(name)) == from_file.score(frame, labels)


def test_rows_on_disk_get_the_same_bins():
    frame, labels = labelled(6000)
    frame.assign(label=labels).sort_values("Price").to_csv("sorted.csv")
    spilled = TextClassifier(memory="1MB").fit(fastlin.read("sorted.csv", **ROLES))
    in_memory = TextClassifier().fit(frame, labels)
    for row in range(20):
        assert set(spilled.explain(frame.iloc[row]).shares) == set(
            in_memory.explain(frame.iloc[row]).shares
        )
    assert spilled.score(*TEST) > 0.95
    np.testing.assert_allclose(
        spilled.decision_function(frame), in_memory.decision_function(frame), atol=0.3
    )


def test_whole_numbers_alone_keep_their_columns_on_disk():
    frame = pd.DataFrame(np.random.default_rng(0).integers(-2, 4, (60_000, 7))).add_prefix("n")
    labels = frame["n1"] > frame["n2"]
    assert TextClassifier(memory="1MB").fit(frame, labels).score(frame, labels) == 1


def numbers(*cells, **options):
    Path("n.tsv").write_text("n\tlabel\n" + "".join(f"{cell}\ta\n" for cell in cells))
    return [
        it
        for table, _ in fastlin.read("n.tsv", number="n", **options)
        for it in table["n"].to_pylist()
    ]


def test_numbers_as_people_type_them():
    assert numbers(" 5 ", "+1e3", "-.5", "", "N/A", "?") == [5, 1000, -0.5, None, None, None]
    assert numbers("-inf", "Infinity") == [-np.inf, np.inf]
    assert numbers("1,234", "2,5") == [1.234, 2.5]
    assert numbers("1 234,5", "1.000", decimal=",") == [1234.5, 1000]
    assert numbers("1", "$5", skip_bad_rows=True) == [1]
    with pytest.raises(ValueError, match=r"column 'n', the number '1,234' may have its thousands"):
        numbers("1,234", "5", skip_bad_rows=True)
    with pytest.raises(ValueError, match=r"line 3: '\$5' in the column 'n' is not a number"):
        numbers("1", "$5")


def test_iterating_gives_what_fit_takes():
    [(texts, _)] = fastlin.read("train.csv", text=ROLES["text"])
    assert texts == (TRAIN[0]["Title"] + "\n" + TRAIN[0]["Body"]).tolist()
    [(table, labels)] = fastlin.read("train.csv", **ROLES)
    assert as_bytes(TextClassifier().fit(table, labels)) == as_bytes(TextClassifier().fit(*TRAIN))


def test_a_usual_text_column_is_found_beside_other_fields():
    Path("a.csv").write_text("id,text,category,y\n1,plums,fruit,a\n2,,tool,b\n")
    [(table, labels)] = fastlin.read("a.csv", category="category")
    assert table.to_pydict() == {"text": ["plums", ""], "category": ["fruit", "tool"]}
    assert labels == ["a", "b"]


def test_columns_with_no_names_go_by_number():
    TRAIN[0].assign(label=TRAIN[1]).to_csv("bare.csv", index=False, header=False)
    call("train bare.csv --no-header --text 1 --category 3 --category 4 --number 5 --label 7 -o m")
    assert call("predict m bare.csv --no-header").split()[:40:2] == TRAIN[1][:20].tolist()


def test_a_model_of_texts_needs_all_of_them_or_a_bare_one():
    call("train train.csv --text Title --text Body --label Member -o m")
    assert len(call("predict m test.csv --text Body").splitlines()) == 600
    with pytest.warns(UserWarning, match="read from each line"):
        assert len(call("predict m", input="too small\n").splitlines()) == 1
    TEST[0].drop(columns="Body").to_csv("short.csv")
    with pytest.raises(ValueError, match="there is no column 'Body'"):
        call("predict m short.csv")


def test_the_commands():
    assert call(f"train train.csv {FLAGS} -o m").splitlines()[1:5] == [
        "Text from the columns 'Title', 'Body'.",
        "Categories from the columns 'Size', 'Member'.",
        "Numbers from the columns 'Price', 'Age'.",
        "Labels from the column 'label'.",
    ]
    assert "'Price', 'Age'" in call("info m")
    expected = fastlin.load("m").predict(TEST[0])
    assert json.loads(call("test m test.csv --json"))["accuracy"] == (expected == TEST[1]).mean()
    assert call("predict m test.csv").split()[::2] == expected.tolist()
    assert call("predict m", input=Path("test.csv").read_bytes()).split()[::2] == expected.tolist()
    call("predict m test.csv --keep yes --keep-fraction 0.1 -o best.csv")
    assert pd.read_csv("best.csv")["label"].tolist() == ["yes"] * 60

    row = TEST[0].iloc[0].to_json()
    assert "Member: " in call(f"explain m '{row}'")
    assert "Member: False" in call("explain m --sample test.csv")
    assert json.loads(call(f"cv train.csv {FLAGS} --json --mistakes wrong.csv"))["accuracy"] > 0.9
    call("train test.csv --resume m -o more")
    assert json.loads(call("info more --json"))["rows"] == 1200
    assert (fastlin.load("more").predict(TEST[0]) == TEST[1]).mean() > 0.95

    TEST[0].rename(columns={"Price": "Cost"}).to_csv("renamed.csv")
    assert (
        call("predict m renamed.csv --number Cost --number Age").split()[::2] == expected.tolist()
    )


@pytest.mark.parametrize("flags", [FLAGS, "--text Title --text Body"])
def test_the_report_names_fields_and_keeps_them_text(flags):
    frame = TRAIN[0].assign(label=TRAIN[1], Title=TRAIN[0]["Title"] + " <i>")
    frame = frame.rename(columns={"Title": "<b>"})
    frame.to_csv("a.csv")
    frame.assign(label=TEST[1]).to_parquet("b.parquet")
    call(f"train a.csv {flags.replace('Title', '<b>')} -o m")
    call("test m a.csv b.parquet --report page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;: too small &lt;i&gt; · Body: w" in page
    assert ("Member: " in page) == (flags == FLAGS)


def test_curating_with_models_of_different_columns():
    table = TextClassifier().fit(*TRAIN)
    plain = TextClassifier().fit(TRAIN[0][["Body"]], TRAIN[1])
    frame, scores = reviews()
    worth = fastlin.TextRegressor().fit(frame[["Price", "Member"]], scores)
    fastlin.curate("test.csv", "out.csv", models={"a": table, "b": plain, "c": worth})
    found = pd.read_csv("out.csv")
    assert found["a"].tolist() == table.predict(TEST[0]).tolist()
    assert found["b"].tolist() == plain.predict(TEST[0]).tolist()
    np.testing.assert_allclose(found["c"], worth.predict(TEST[0]), rtol=1e-4)


@pytest.mark.parametrize("file", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("column", [None, "Title"])
@pytest.mark.parametrize("fields", [["Title", "Body"], ["Title", "Price"], ["Price"]], ids=str)
def test_a_model_of_one_text_reads_the_same_beside_a_table_s(fields, column, file):
    frame, labels = labelled(4000)
    table = TextClassifier().fit(frame[fields], labels)
    plain = TextClassifier().fit(frame["Body"], frame["Title"])
    WRITERS[file](frame, file)
    fastlin.curate(file, "out.csv", models={"a": table, "b": plain}, text=column)
    found = pd.read_csv("out.csv")
    assert found["a"].tolist() == table.predict(frame).tolist()
    assert found["b"].tolist() == plain.predict(frame[column or "Body"]).tolist()


def test_columns_that_share_a_name():
    twice = TRAIN[0].assign(label=TRAIN[1]).rename(columns={"Age": "Price"})
    twice.to_csv("twice.csv", index=False)
    call("train train.csv --number Price -o named")
    with pytest.raises(ValueError, match="several columns are called 'Price'"):
        call("predict named twice.csv")
    call("train twice.csv --number 5 -o numbered")
    assert call("predict numbered twice.csv") == call("predict numbered train.csv --number Price")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict m short.csv", "there is no column 'Price', which the model needs"),
        ("predict m lines.txt", "bare text, with no column 'Size'"),
        ("explain m words", "not a bare text"),
        ("predict m test.csv --number Age", "the model has 2 such"),
        ("predict plain test.csv --number Age", "the model has 0 such"),
        ("train test.csv --resume plain --number Age -o x", "the model has 0 such"),
        ("predict m test.csv --passages max", "can't cut categories or numbers"),
        ("train train.csv --text Title --category Title -o x", "'Title' has two roles"),
        ("train train.csv --number Age --label Age -o x", "'Age' is both the label and a field"),
        ("train train.csv --number Title -o x", "in the column 'Title' is not a number"),
        ("train train.csv --number Age --fasttext -o x.bin", "takes only text"),
        ("vectors train.csv --number Age -o x.vec", "take only text"),
    ],
)
def test_refusals_name_the_cause(command, message):
    TextClassifier().fit(*TRAIN).save("m")
    TextClassifier().fit(TRAIN[0][["Body"]], TRAIN[1]).save("plain")
    TEST[0].drop(columns="Price").to_csv("short.csv")
    Path("lines.txt").write_text("too small\n")
    with pytest.raises(ValueError, match=message):
        call(command)
