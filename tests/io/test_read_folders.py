"""Folders, globs and shards."""

import pickle
from pathlib import Path

import pytest
from four_rows import ROWS, SAME
from read_files import pairs, saved

from fastlin import read
from fastlin.io.corpus import batches, disk_size, shards

pytestmark = pytest.mark.usefixtures("whole_and_in_pieces")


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
