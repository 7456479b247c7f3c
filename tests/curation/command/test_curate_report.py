"""The page that `curate --report` writes."""

from pathlib import Path

import pytest
from corpora import topics
from crawls import EXAMPLE, TEXTS, Page, call, counts, save

import fastlin
from fastlin.curation import findings


def test_the_report_shows_the_cuts_and_the_rows_nearest_them(scores, monkeypatch):
    monkeypatch.setattr(findings, "PLOTTED_ROWS", 500)
    found = counts(f"crawl -o kept/ {EXAMPLE} --report new/a.html")
    page = Page("new/a.html")
    assert (page.tags["svg"], page.tags["bdi"]) == (3, 24)
    assert page.tags["cut"] >= 3
    passing = scores.stars >= 2
    for row in scores[passing].stars.idxmin(), scores[~passing].stars.idxmax():
        assert TEXTS[row] in page.texts
    assert {"Kept by length", "Kept by topic", f"{found['kept']:,}"} <= set(page.texts)
    assert {f"{it['threshold']:.6g}" for it in found["groups"]} <= set(page.texts)


def test_users_text_stays_text_in_the_report_and_the_terminal():
    odd = '<i class="x">&amp;\x1b$body'
    texts, labels = topics(60, classes=2)
    fastlin.TextClassifier().fit(texts, [odd + it for it in labels]).save("odd")
    save("odd.jsonl", [{"text": odd + text, odd: odd} for text in texts])
    asked = f"--where 'm={odd}class1' --keep-fraction 0.5 --by 'm.{odd}class1' --per '{odd}'"
    said = call(f"odd.jsonl -o kept/ --model m=odd {asked} --report a.html")
    page = Page("a.html")
    assert (page.tags["i"], page.tags["x"]) == (0, 0)
    assert sum('<i class="x">&amp;\\x1b$body' in text for text in page.texts) > 20
    assert "\x1b" not in said + Path("a.html").read_text()


@pytest.mark.parametrize("inputs", ["crawl/1.jsonl", "crawl --where 'stars>99'"])
@pytest.mark.parametrize("way", ["-o kept/", "--sample 10"])
def test_no_row_need_pass(inputs, way):
    assert counts(f"{inputs} {way} {EXAMPLE} --report a.html")["kept"] == 0
    assert "No row came this far." in Page("a.html").texts


def test_a_report_may_lie_beside_the_kept_rows():
    first, second = (counts(f"crawl {EXAMPLE} -o kept/ --report kept/report.html") for _ in "ab")
    assert (first["written"], second["reused"]) == (4, 4)
