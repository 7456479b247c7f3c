"""What every benchmark shares. Run them with `pytest bench --data FOLDER`."""

import gzip
import json
import random
import shutil
import time
from functools import cache
from itertools import count, product
from pathlib import Path

import pytest
from rich.console import Console
from rich.table import Table
from rich.text import Text

MULTILABEL = {"cooking", "reuters"}
TABLES = {}
collect_ignore = ["datatrove_curating.py"]  # A script, whose engine may not be installed.


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of corpora; see docs/performance.md")
    parser.addoption("--slow", action="store_true", help="also run what takes many minutes")
    parser.addoption("--baseline", type=Path, help="a checkout of an earlier version, to time too")
    parser.addoption("--out", type=Path, help="a folder for the tables, as Markdown, and the plot")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes many minutes, and runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


def pytest_terminal_summary(terminalreporter, config):
    console, pages = Console(width=160), []
    for title, rows in TABLES.items():
        names = list({name: None for row in rows for name in row})
        cells = [[cell(row.get(name, "")) for name in names] for row in rows]
        table = Table(*names, title=title, title_justify="left")
        for row in cells:
            table.add_row(*map(Text, row))
        with console.capture() as printed:
            console.print(table)
        terminalreporter.write("\n" + printed.get())
        lines = [names, ["---"] * len(names), *cells]
        pages.append(f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in lines))
    if pages and (out := config.getoption("--out")):
        out.mkdir(parents=True, exist_ok=True)
        (out / "tables.md").write_text("\n".join(pages))


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


@pytest.fixture(scope="session")
def data(pytestconfig):
    folder = pytestconfig.getoption("--data")
    if folder is None or not folder.is_dir():
        pytest.exit("pass --data FOLDER; docs/performance.md says where to get the corpora", 4)
    return folder


@pytest.fixture(scope="session")
def corpus(data):
    @cache
    def load(name, split):
        lines = gzip.decompress((data / name / f"{split}.tsv.gz").read_bytes()).decode().split("\n")
        labels, texts = zip(*(line.split("\t", 1) for line in lines[1:] if line), strict=True)
        return list(texts), [y.split(",") if name in MULTILABEL else y for y in labels]

    return load


@pytest.fixture(scope="session")
def race():
    def run(runners, rounds=3, in_a_row=1):
        """Each runner's best time. They take turns, so that a busy spell slows all alike."""
        best = dict.fromkeys(runners, float("inf"))
        for _ in range(rounds):
            for (name, runner), _ in product(runners.items(), range(in_a_row)):
                start = time.perf_counter()
                runner()
                best[name] = min(best[name], time.perf_counter() - start)
        return best

    return run


@pytest.fixture
def duel(benchmark, race):
    def run(ours, peers, turns):
        """fastlin's best time and each peer's. In a turn it runs three times, and they once."""
        times, rounds = [], count()

        def their_turn():
            if next(rounds) % 3 == 0:
                times.append(race(peers, 1))

        benchmark.pedantic(ours, setup=their_turn, rounds=3 * turns)
        return {"fastlin": benchmark.stats["min"]} | {
            who: min(it[who] for it in times) for who in peers
        }

    return run


@pytest.fixture(scope="session")
def report():
    return lambda title, rows: TABLES.setdefault(title, []).extend(rows)


@pytest.fixture(scope="session")
def shard_folder(corpus, tmp_path_factory):
    """JSONL shards, sorted by label. Each row joins halves of two training texts of its label.

    imdb makes ten shards. A `flipped` share of the rows gets another label, at random.
    """
    root = tmp_path_factory.mktemp("shards")

    def make(gigabytes, name="imdb", flipped=0):
        folder = root / f"{gigabytes}GB-{name}-{flipped}"
        if folder.exists():
            return folder
        folder.mkdir()
        chance, flips, texts = random.Random(0), random.Random(1), {}
        for text, label in zip(*corpus(name, "train"), strict=True):
            cut = text.find(" ", len(text) // 2)
            halves = [json.dumps(half)[1:-1] for half in (text[:cut], text[cut:])]
            texts.setdefault(label, []).append(halves)
        shards = sorted(list(texts) * max(10 // len(texts), 1))
        for number, label in enumerate(shards):
            others = [it for it in texts if it != label]
            with open(folder / f"{number:02}.jsonl", "w") as file:
                left = gigabytes * 1e9 / len(shards)
                while left > 0:
                    first, second = chance.choices(texts[label], k=2)
                    given = flips.choice(others) if flips.random() < flipped else label
                    left -= file.write(f'{{"label": "{given}", "text": "{first[0]}{second[1]}"}}\n')
        return folder

    yield make
    shutil.rmtree(root)
