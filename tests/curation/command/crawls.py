"""A made-up crawl, and ways to curate it and to read what that wrote."""

import json
import shlex
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

from corpora import topics
from typer.testing import CliRunner

from fastlin.cli import app

MODELS = "--model topic=topic --model q=q --model stars=stars"
EXAMPLE = f"""{MODELS} --where 'stars>=2' --where 'topic != class0' --keep-fraction 0.1
--by q.class1 --per topic"""
TEXTS = topics(2300, seed=7)[0]
ROWS = [{"id": k, "text": it, "meta": {"site": "abc"[k % 3]}} for k, it in enumerate(TEXTS)]


def call(words):
    return CliRunner().invoke(app, ["curate", *shlex.split(words)], catch_exceptions=False).stdout


def counts(words):
    return json.loads(call(f"{words} --json"))


def save(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def files(folder):
    return {it.name: it.read_bytes() for it in sorted(Path(folder).iterdir()) if it.is_file()}


def rows_in(folder):
    return [json.loads(line) for data in files(folder).values() for line in data.splitlines()]


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.texts = Counter(), []
        self.feed(Path(name).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.update([tag, dict(attributes).get("class")])

    def handle_data(self, data):
        self.texts.append(data)
