"""Saving small files, and reading them back as rows."""

from pathlib import Path

from fastlin import read
from fastlin.io.corpus import batches


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def pairs(corpus):
    found = list(batches(corpus, labelled=True))
    return [
        row for it in found for row in zip(it.texts.to_pylist(), it.labels.to_pylist(), strict=True)
    ]


def rows(name, content, **options):
    return pairs(read(saved(name, content), **options))


def texts(corpus):
    return [text for batch in batches(corpus, labelled=False) for text in batch.texts.to_pylist()]
