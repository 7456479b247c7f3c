import bz2
import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read_files import pairs, rows, saved

import fastlin
from fastlin import read
from fastlin.io import streams
from fastlin.io.corpus import batches, disk_size, shards
from fastlin.io.readers.json import lines as jsonl
from fastlin.io.readers.tables import delimited

ROWS = [("good, fine", "007"), ("bad day", "NA"), ("très bien", "007"), ("so so", "NA")]
TSV = "".join(f"{label}\t{text}\n" for text, label in ROWS)
CSV = "".join(f'"{text}",{label}\n' for text, label in ROWS)
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(fastlin.__file__).parents[1])}

pytestmark = pytest.mark.usefixtures("whole_and_in_pieces")

SAME = {
    "plain.csv": "text,label\n" + CSV,
    "usual.CSV": " Review , Sentiment\n" + CSV,
    "one-usual.csv": "text,stars\n" + CSV,
    "headerless.csv": CSV,
    "numbered.csv": "0,1\n" + CSV,
    "excel.csv": "\ufeffsep=;\r\ntext;label\r\n" + "".join(f"{t};{y}\r\n" for t, y in ROWS),
    "mac.csv": ("text,label\n" + CSV).replace("\n", "\r"),
    "windows.csv": ("text,label\n" + CSV).replace("\n", "\r\r\n"),
    "title.csv": 'Reviews,\nSaved on,Monday\n,\n\ntext,label\n\n"",""\n' + CSV + ",\n \n",
    "padded.csv": "text,label,,\n" + CSV.replace("\n", ",,\n", 2).replace("NA\n", "NA,,,,\n"),
    "typed.csv": '"label", "text"\n' + "".join(f' {y} , "{t}" \n' for t, y in ROWS),
    "joined.csv": "text,label\n" + CSV.replace("NA\n", "NA\n\ufefftext,label\n", 1),
    "r.csv": "text,label\n" + "".join(f'{i},"{t}",{y}\n' for i, (t, y) in enumerate(ROWS)),
    "tabs.csv": "label\ttext\n" + TSV,
    "unended.tsv": "LABEL\tText\n" + TSV[:-1],
    "headerless.tsv": TSV,
    "commas.tsv": CSV,
    "collection": TSV,
    "a.jsonl": "\ufeff" + JSONL.replace("\n", " \r\n\n"),
    "jsonl.data": JSONL,
    "a.jsonl.gz": gzip.compress(JSONL[:9].encode()) + gzip.compress(JSONL[9:].encode()),
    "a.tsv.bz2": bz2.compress(TSV.encode()),
    "a.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "not-really.tsv.gz": TSV,
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name):
    assert rows(name, SAME[name]) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(encoding):
    assert rows("a.tsv", TSV.encode(encoding), encoding=encoding) == ROWS


def test_what_pandas_saves():
    expected = [*ROWS, ('say "hi"\n\tagain', "NA")]
    frame = pd.DataFrame(expected, columns=["text", "stars"], index=[4, 2, 7, 1, 0])
    frame.to_csv("a.csv")
    frame.to_csv("a.tsv", sep="\t")
    frame.astype({"stars": "category"}).to_parquet("a.parquet")
    frame.to_json("a.json", orient="records", lines=True)
    for name in ("a.csv", "a.tsv", "a.parquet", "a.json"):
        assert pairs(read(name, quoted=True)) == expected


@pytest.mark.parametrize("field", ['"say ""hi"""', '"two\nlines"', '"a\ttab"'])
def test_quoted_tsv_names_the_flag(field):
    with pytest.raises(ValueError, match=r"line \d: .*pass `quoted=True`"):
        rows("a.tsv", f"label\ttext\n{TSV}a\t{field}\n")


def test_stray_quotes_are_text():
    texts = ['"open', "middle", 'close"', '"whole"']
    content = "label\ttext\n" + "".join(f"a\t{text}\n" for text in texts)
    assert rows("a.tsv", content) == [(text, "a") for text in texts]
    assert rows("a.tsv", 'label\ttext\na\t"x ""y"""\n', quoted=False) == [('"x ""y"""', "a")]
    assert rows("a.csv", 'label,text\na,5" disk\nb,"x,y"\n') == [('5" disk', "a"), ("x,y", "b")]


def test_choosing_columns():
    content = "Title,Body,Stars,2\nhi,there,5,x\n"
    assert rows("a.csv", content, text=["title", 2], label="3") == [("hi\nthere", "5")]
    assert rows("a.csv", content, label="2") == [("there", "x")]
    nested = '{"doc": {"words": "a"}, "meta": {"Label": 3}, "x.y": "b"}\n'
    assert rows("a.jsonl", nested, text=["doc.words", "x.y"]) == [("a\nb", 3)]
    pq.write_table(pa.Table.from_pylist([json.loads(nested)]), "a.parquet")
    assert pairs(read("a.parquet", text=["doc.words", "x.y"])) == [("a\nb", 3)]


def test_a_header_with_unusual_names():
    assert rows("a.csv", "v1,v2\n" + CSV, text=1, label=2) == ROWS
    assert rows("a.csv", "Export,\nv1,v2\n" + CSV, text=1, label=2) == ROWS
    doubtful = "odd\thello\n" + TSV + "rare\tone more\n"
    doubtful = (
        doubtful.replace("so so", "so so it was.").replace("day", "day.").replace("bien", "bien.")
    )
    with pytest.raises(ValueError, match="`header=True` or `header=False`"):
        rows("a.tsv", doubtful)
    assert len(rows("a.tsv", doubtful, header=False)) == 6
    assert len(rows("a.tsv", doubtful, header=True, label=1)) == 5


def test_a_label_that_looks_like_a_column_name_is_a_label():
    assert len(rows("a.tsv", "comment\tnice one\nreview\tit was fine\ncomment\tme too\n")) == 3


MESSAGES = [("the app is slow today", "bug"), ("add a dark mode", "idea"), ("it crashed", "bug")]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("text_first", [False, True])
@pytest.mark.parametrize(
    "first",
    [
        ("nice one", "review"),
        ("great", "review"),
        ("Love it", "Comment"),
        ("just some words", "text"),
        ("what a nice one it is", "topic"),
        ("Nice.", "type"),
    ],
)
def test_a_first_label_with_a_columns_name_is_kept(first, text_first, separator):
    expected = [first, *MESSAGES, *MESSAGES]
    lines = (separator.join(row if text_first else row[::-1]) + "\n" for row in expected)
    assert rows("a.tsv" if separator == "\t" else "a.csv", "".join(lines)) == expected


@pytest.mark.parametrize(
    "header", ["topic\theadline", "Topic\tWhat they said", "label\twhat they said", "kind\treview"]
)
def test_a_header_with_one_usual_name(header):
    assert rows("a.tsv", header + "".join(f"\n{y}\t{text}" for text, y in MESSAGES)) == MESSAGES


@pytest.mark.parametrize(("cell", "kept"), [("nice one", True), ("不错", True), ("great", False)])
def test_a_first_row_that_could_be_either_is_named(cell, kept):
    content = f"topic\t{cell}" + "".join(f"\n{y}\t{text}" for text, y in MESSAGES)
    with pytest.warns(UserWarning, match=f"line 1: .*`header={kept}`"):
        assert len(rows("a.tsv", content)) == (4 if kept else 3)
    assert rows("a.tsv", content, header=False) == [(cell, "topic"), *MESSAGES]
    assert rows("a.tsv", content, header=True) == MESSAGES


def test_a_number_beyond_the_columns_is_a_name():
    for header in "text,2023,2024", "essay,2023,2024":
        content = f"{header}\nhi,a,b\n"
        assert rows("a.csv", content, text=1, label=2024) == [("hi", "b")]
    assert rows("a.csv", "text,3,x\nhi,a,b\n", label=3) == [("hi", "b")]
    assert rows("a.jsonl", '{"text": "hi", "2024": "b", "label": "a"}', label=2024) == [("hi", "b")]


@pytest.mark.parametrize("name", ["headerless.tsv", "headerless.csv", "jsonl.data", "a.txt"])
def test_a_byte_order_mark_on_a_later_line(name):
    content = SAME.get(name) or "".join(f"__label__{y} {text}\n" for text, y in ROWS)
    expected = ROWS if name in SAME else [(text, [y]) for text, y in ROWS]
    assert rows(name, f"\ufeff{content}" * 3) == expected * 3
    assert rows(name, content.encode("utf-16") * 3, encoding="utf-16") == expected * 3


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "a,b,c\n" + "x,y,1\n" * 2, {}, r"1 'a', 2 'b', 3 'c'; pass `text.* `label"),
        ("a.csv", "text,class,topic\nx,y,z\n", {}, "holds the label; .* pass `label"),
        ("a.csv", "text,label\nx,y\n", {"text": "\x1b"}, r"no column '\\x1b'"),
        ("a.csv", "text,label\nx,y\n", {"text": 2, "label": 2}, "same column"),
        ("a.tsv", TSV.encode("cp1252"), {}, r"a\.tsv, line 3: .*`encoding"),
        ("a.tsv", TSV.encode("utf-16"), {}, "encoding.*utf-16"),
        ("a.json", '[["a", "b"]]', {}, "one JSON document"),
        ("a.zip", b"PK\x03\x04", {}, "save it as CSV"),
        ("a.tsv", "Export\t\n" + TSV, {}, "line 1: this looks like a title"),
        ("a.txt", "just\nlines\n", {}, "can't tell the format"),
        ("a.csv", "", {"encoding": "hex"}, "encoding must be"),
        ("a.jsonl", '{"text":"a","label":1,"x":' + "[" * 10**4 + "]" * 10**4 + "}", {}, "nested"),
    ],
    ids=range(12),
)
def test_refusals(name, content, options, message):
    with pytest.raises(ValueError, match=message):
        rows(name, content, **options)


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("a.csv", b"x,y,z", "3 fields, not 2"),
        ("a.csv", b"x", "1 field, not 2"),
        ("a.csv", b'"open,y', "isn't closed"),
        ("a.csv", b'"x" and more,y', "isn't closed"),
        ("a.csv", b"x, ", "label is missing"),
        ("a.csv", b'"\xff\n",y', "`encoding"),
        ("a.jsonl", b'{"text": "x", "label":', "JSON is broken"),
        ("a.jsonl", b'{"text":"x","label":"y"}{"text":"x","label":"y"}', "JSON is broken"),
        ("a.jsonl", b'{"text": "x"}', "label is missing"),
        ("a.jsonl", b'{"text": null, "label": "y"}', "text is missing"),
        ("a.jsonl", b'{"text": ["x"], "label": "y"}', "not text"),
        ("a.jsonl", b'{"text": "x", "label": 0.5}', "label 0.5 is not"),
        ("a.jsonl", b'{"text": "\xff", "label": "y"}', "`encoding"),
        ("a.jsonl", b"null", "not a JSON object"),
    ],
)
def test_a_bad_row_stops_the_run_or_is_counted(name, bad, message):
    start, good = ("text,label\n", CSV) if name == "a.csv" else ("\n", JSONL)
    saved(name, (start + good).encode() + bad + b"\n" + good.encode())
    with pytest.raises(ValueError, match=f"{name}, line 6: .*{message}"):
        pairs(read(name))
    corpus = read(name, skip_bad_rows=True)
    for _ in range(2):
        assert pairs(corpus) == ROWS * 2
        assert (corpus.rows, corpus.skipped, len(corpus.problems)) == (8, 1, 1)


def test_bad_rows_of_parquet():
    texts = pa.array([b"a", None, b"\xff", b"d", b"e"])
    pq.write_table(pa.table({"text": texts, "label": [1.0, 1, 1, float("nan"), 0.5]}), "a.parquet")
    corpus = read("a.parquet", skip_bad_rows=True)
    assert pairs(corpus) == [("a", 1)]
    assert [it.split(":")[0] for it in corpus.problems] == [
        f"a.parquet, row {i}" for i in (2, 3, 4, 5)
    ]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.tsv.bz2", "a.jsonl.zst", "a.parquet"])
def test_a_cut_off_file_is_an_error_even_when_skipping(name):
    content = SAME.get(name) or pd.DataFrame(ROWS).to_parquet()
    with pytest.raises(OSError, match=f"{name}.*cut off"):
        rows(name, content[:-4], skip_bad_rows=True)


def test_the_limit_on_a_row(monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 64)
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 1000)
    assert len(rows("a.tsv", TSV + "a\t" + "x" * 990 + "\n")) == 5
    for name, content in [("a.tsv", TSV), ("a.jsonl", JSONL)]:
        with pytest.raises(ValueError, match="line 5: the row is over the limit"):
            rows(name, content + "x" * 5000)
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 1000)
    assert len(rows("a.csv", "label,text\n" + 'a,"' + "x\n" * 450 + '"\n')) == 1
    with pytest.raises(ValueError, match="line 2: the row is over the limit"):
        rows("a.csv", "label,text\n" + 'a,"' + "x\n" * 5000)


def test_the_first_bytes_may_end_inside_a_character(monkeypatch):
    for size in range(14, 40):
        monkeypatch.setattr(streams, "PIECE_BYTES", size)
        monkeypatch.setattr(streams, "HEAD_BYTES", size)
        assert rows("a.csv", "label,text\n" + "a,ééé\n" * 9) == [("ééé", "a")] * 9


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 2.0], [1, 2]),
        ([True, False], [True, False]),
        (["a", 1, True], ["a", "1", "true"]),
        ([2**70, 1], [str(2**70), "1"]),
        ([[], ["a", "b"]], [[], ["a", "b"]]),
        ([[1], [2, 3]], [[1], [2, 3]]),
        (["2020-01-01"], ["2020-01-01"]),
    ],
)
def test_json_labels_keep_their_type(labels, expected):
    content = "".join(json.dumps({"text": "x", "label": label}) + "\n" for label in labels)
    assert repr([label for _, label in rows("a.jsonl", content)]) == repr(expected)


def test_files_that_spell_labels_differently_share_them():
    saved("a.jsonl", '{"text": "x", "label": 1}')
    assert pairs(read(["a.jsonl", saved("b.csv", "text,label\ny,1\n")])) == [("x", 1), ("y", 1)]
    with pytest.raises(ValueError, match="line 2: earlier labels are whole numbers"):
        pairs(read(["a.jsonl", saved("b.csv", "text,label\ny,01\n")]))


def test_half_a_surrogate_pair_is_read():
    for half in ("\\ud800", "\\udc00"):
        assert rows("a.jsonl", f'{{"text": "a{half}", "label": 1}}') == [("a\ufffd", 1)]


def test_several_labels():
    assert rows("a.tsv", "tags\ttext\na, b,\tx\n", label_separator=",") == [("x", ["a", "b"])]
    content = "__label__a __label__b one\n\n__label__c\ttwo x__label__d\n"
    content += "three __label__e\n__label__f"
    expected = [("one", ["a", "b"]), ("two x__label__d", ["c"]), ("three", ["e"]), ("", ["f"])]
    assert rows("a.txt", content) == expected
    with pytest.raises(ValueError, match="line 6: the label is missing"):
        rows("a.txt", content + "\nbare")


def test_libsvm():
    content = (
        "# note\n+1 qid:3 0:1 4:-2.5e1 # note\n-1\n+1 2:1 1:1\n+1 1:x\n+1 1:1e99\n+1 999999999:1\n"
    )
    corpus = read(saved("a.svm", content), skip_bad_rows=True)
    found = [
        (X[i].indices.tolist(), X[i].data.tolist(), it) for X, y in corpus for i, it in enumerate(y)
    ]
    assert found == [([0, 4], [1, -25], "+1"), ([], [], "-1")]
    assert corpus.skipped == 4
    assert [(X.sum(), y) for X, y in read(saved("a9a", "-1 3:1 11:1 \n"))] == [(2, ["-1"])]


def test_a_folder_for_each_class():
    for name in ("mail/README", "mail/spam/.DS_Store", "mail/spam/1.txt", "mail/ham/old/2"):
        saved(name, f"{name}\nsecond line\n")
    assert pairs(read("mail")) == [
        ("mail/ham/old/2\nsecond line", "ham"),
        ("mail/spam/1.txt\nsecond line", "spam"),
    ]
    saved("mail/spam/3.txt", b"\xe9")
    with pytest.raises(ValueError, match=r"3\.txt: .*`encoding"):
        pairs(read("mail"))


def test_files_beside_the_classes_are_left_out_only_on_request():
    for name in ("crawl/a.txt", "crawl/old/b.txt"):
        saved(name, "one\ntwo\n")
    with pytest.raises(ValueError, match=r"a\.txt is in no class's folder.*format.*lines"):
        read("crawl")
    assert pairs(read("crawl", format="folders")) == [("one\ntwo", "old")]
    assert [texts for texts, _ in read("crawl", format="lines")] == [["one", "two"]] * 2


def test_classes_of_markdown_files():
    saved("notes/work/a.md", "# Plan")
    with pytest.raises(FileNotFoundError, match=r"format.*folders"):
        read("notes")
    assert pairs(read("notes", format="folders")) == [("# Plan", "work")]


def test_folders_globs_and_shards(monkeypatch):
    for name in ("a.jsonl.gz", "headerless.tsv", "plain.csv"):
        saved(f"data/2020/{name}", SAME[name])
    saved("data/README.md", "About")
    saved("data/empty.csv", "")
    corpus = read(Path("data"))
    assert pairs(pickle.loads(pickle.dumps(corpus))) == pairs(read("data/*/*")) == ROWS * 3
    assert sum(it.consumed for it in batches(corpus, labelled=True)) == disk_size(corpus)
    parts = shards(corpus)
    monkeypatch.chdir("data")
    assert [pairs(it) for it in parts] == [ROWS, ROWS, ROWS, []]
    with pytest.raises(FileNotFoundError, match="nothing"):
        read("nothing*.csv")


def test_labels_are_needed_only_to_train():
    def texts(name, content):
        found = batches(read(saved(name, content)), labelled=False)
        return [text for batch in found for text in batch.texts.to_pylist()]

    assert texts("a.csv", "text,label\na,\n") == texts("a.jsonl", '{"text": "a"}') == ["a"]
    assert texts("a.csv", 'text\na;b\n""\n') == ["a;b", ""]
    assert texts("a.txt", "a\r\n\n\u2028b\rc") == ["a", "", "\u2028b\rc"]
    assert list(read(saved("b.txt", "a\n"))) == [(["a"], None)]


def test_standard_input_answers_each_line_at_once_without_heavy_imports():
    script = (
        "import sys, fastlin\n"
        "for texts, _ in fastlin.read('-'): print(texts, flush=True)\n"
        "list(fastlin.read('a.tsv'))\n"
        "print({'pandas', 'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    )
    saved("a.tsv", TSV)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script], env=ENVIRONMENT, **pipes) as process:
        for line in ("text\tlabel", ""):
            process.stdin.write(line + "\n")
            assert process.stdout.readline() == f"{[line]}\n"
        assert process.communicate()[0] == "set()\n"


def test_lines_that_end_in_cr_when_a_piece_ends_in_a_cell(monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 2**19)
    expected = [(f"row {n}\nsecond line", "ab"[n % 2]) for n in range(30_000)]
    corpus = read(saved("a.csv", "text,label\r" + "".join(f'"{t}",{y}\r' for t, y in expected)))
    assert [pair for batch in corpus for pair in zip(*batch, strict=True)] == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n\n"])
def test_arrow_reads_json_in_blocks_whatever_the_rows_sizes(end, monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 2**20)
    monkeypatch.setattr(jsonl, "_BLOCK_BYTES", 8)
    monkeypatch.delattr(jsonl, "_with_python")
    expected = [("é" * (n**3 % 500), [str(n), "x"]) for n in range(60)]
    lines = (json.dumps({"text": text, "label": label}) + end for text, label in expected)
    corpus = read(saved("a.jsonl", "".join(lines)))
    assert [pair for batch in corpus for pair in zip(*batch, strict=True)] == expected


@pytest.mark.parametrize("start", [0, 7, 2**17 - 240, 2**17 - 130, 2**17 - 60])
def test_the_limit_on_nesting_is_exact_wherever_the_row_lies(start, tmp_path):
    lines = [json.dumps({"text": "[" * (start % 97) + "x" * (start - start % 97), "label": 0})]
    for depth in 200, 201, 200, 201:
        inner = "[" * (depth - 1) + "]" * (depth - 1)
        lines.append(f'{{"text": "a", "label": {depth}, "x": {inner}}}')
    (tmp_path / "deep.jsonl").write_text("\n".join(lines))
    corpus = fastlin.read(tmp_path / "deep.jsonl", skip_bad_rows=True)
    assert [label for _, labels in corpus for label in labels] == [0, 200, 200]
    assert corpus.skipped == 2
