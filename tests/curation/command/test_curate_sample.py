"""`curate --sample`, which tries some rows and writes none."""

import os

import numpy as np
import pytest
from crawls import MODELS, TEXTS, Page, counts, save

from fastlin.curation import sample


def test_a_sample_is_drawn_from_all_of_each_shard_and_writes_no_rows():
    for shard in range(5):
        rows = [{"text": TEXTS[k], "part": f"{shard} {k // 200}"} for k in range(400)]
        save(f"sorted/{shard}.jsonl", rows)
    asked = f"sorted -o kept/ --dropped dropped/ {MODELS} --keep-fraction 0.5 --by stars --per part"
    found = counts(f"{asked} --sample 200 --report a.html")
    assert (found["rows"], found["written"]) == (200, 0)
    assert [group["rows"] for group in found["groups"]] == pytest.approx([20] * 10, abs=3)
    assert "rows in the sample" in Page("a.html").texts
    assert not {"kept", "dropped"} & set(os.listdir())
    assert counts(f"{asked} --sample 9999") == counts(asked) | {"written": 0}


def test_of_many_shards_a_sample_reads_a_spread_of_them(monkeypatch):
    monkeypatch.setattr(sample, "_SHARDS", 4)
    for shard in range(20):
        save(f"many/{shard:02}.jsonl", [{"text": "w1", "shard": shard}] * 10)
    asked = f"many {MODELS} --keep-fraction 1 --by stars --per shard --sample"
    read = sorted(int(group["group"]) for group in counts(f"{asked} 30")["groups"])
    assert len(read) == 4
    assert max(np.diff([*read, 20])) <= 8
    assert counts(f"{asked} 95")["rows"] == 95
