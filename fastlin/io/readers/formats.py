"""Which reader a file needs. A new format is a reader, its name in `FORMATS`, and a line here."""

import os
import re
from collections.abc import Callable, Iterator

from fastlin.io.batch import Parsed, Request
from fastlin.io.options import listed
from fastlin.io.readers.columns import is_known
from fastlin.io.readers.delimited import read_csv, read_tsv
from fastlin.io.readers.jsonl import read_jsonl
from fastlin.io.readers.libsvm import read_libsvm
from fastlin.io.readers.plain import read_fasttext, read_folders, read_lines
from fastlin.io.sources import Source, parse_name
from fastlin.io.streams import STDIN, Stream, open_stream, shown

_READERS: dict[str, Callable[[Stream, bytes, Request], Iterator[Parsed]]] = {
    "csv": read_csv,
    "tsv": read_tsv,
    "jsonl": read_jsonl,
    "fasttext": read_fasttext,
    "lines": read_lines,
    "libsvm": read_libsvm,
}
_SIGNS = {
    "jsonl": re.compile(r'^\s*\{\s*"[^"]*"\s*:'),
    "fasttext": re.compile(r"(^|\s)__label__"),
    "libsvm": re.compile(r"^[-+\d.,]*\s+(\d+|qid):[-+\d.eE:\s]+(#|$)|^#.*(indices|scikit-learn)"),
    "tsv": re.compile("\t"),
}


def named_format(source: Source, request: Request) -> str | None:
    """The format, if it is known without reading the file as text."""
    if source.path == STDIN:
        plain = not request.labelled and request.options.label is None
        return request.options.format or ("lines" if plain else None)
    if os.path.isdir(source.path):
        return "folders"
    format = request.options.format or parse_name(source.path).format
    if format is None and not source.is_pipe():
        with open(source.path, "rb") as file:
            return "parquet" if file.read(5) == b"PAR1\x15" else None
    return format


def sniff(head: bytes, request: Request, file: str) -> str:
    """Tell the format from the first lines of a file whose name doesn't."""
    starts = (line[:10_000].decode(errors="replace") for line in head.split(b"\n", 200)[:200])
    if not (lines := [line for line in starts if line.strip()]):
        return "fasttext" if request.labelled else "lines"
    votes = {it: sum(bool(sign.search(line)) for line in lines) for it, sign in _SIGNS.items()}
    format = next((it for it in votes if 2 * votes[it] > len(lines)), None)
    cells = re.split("[\t,;]", lines[0])
    known = sum(is_known(cell, request) for cell in cells)
    asked = request.labelled or listed(request.options.text) or request.options.label
    if format == "tsv" and not (known or asked):
        raise ValueError(f"{file}: the lines hold tabs; pass `format='tsv'` or `format='lines'`")
    if format is None and (known > 1 or (known and asked)):
        return "csv"
    if format is None and asked:
        raise ValueError(
            f"{file}: can't tell the format, or find labels; pass `format` as csv, tsv, jsonl, "
            "fasttext or libsvm"
        )
    return format or "lines"


def format_of(source: Source, request: Request) -> str | None:
    """None for a pipe that would have to be read to tell."""
    if (format := named_format(source, request)) or source.is_pipe():
        return format
    with open_stream(source.path, request.options.encoding) as stream:
        return sniff(stream.head(), request, stream.name)


def parse(source: Source, request: Request) -> Iterator[Parsed]:
    format = named_format(source, request)
    if format == "folders":
        if source.path == STDIN or not os.path.isdir(source.path):
            raise ValueError(f"{shown(source.path)} is not a folder; pass another `format`")
        yield from read_folders(source.path, request)
    elif format == "parquet" and not source.is_pipe():
        from fastlin.io.readers.parquet import read_parquet  # It is slow to import.

        yield from read_parquet(source.path, request)
    elif format == "parquet":
        raise ValueError(f"{shown(source.path)}: Parquet can't be read from a pipe; pass its file")
    else:
        with open_stream(source.path, request.options.encoding) as stream:
            live = source.is_pipe() and format in ("lines", "fasttext", "jsonl", "libsvm")
            head = b"" if live else stream.head()
            format = format or sniff(head, request, stream.name)
            if format == "lines" and listed(request.options.text) not in ([], ["text"], [1], ["1"]):
                raise ValueError(f"{stream.name}: plain lines have no columns; pass a `format`")
            yield from _READERS[format](stream, head, request)
