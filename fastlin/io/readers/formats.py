"""Which reader a file needs: by the `format` given, else by its name, else by its first lines.

A new format is a reader, its name in `FORMATS`, and a line in `_STREAM_READERS`.
"""

import re
import warnings
from collections.abc import Callable, Generator, Iterator
from functools import partial

from fastlin.io.batch import Parsed, Request, not_read
from fastlin.io.filesystems.paths import STDIN, is_web, shown
from fastlin.io.notes import Notes
from fastlin.io.options import (
    FORMAT,
    FORMATS,
    ROLES,
    ReadOptions,
    either,
    listed,
    model_columns,
    model_fields,
)
from fastlin.io.readers.arff import read_arff
from fastlin.io.readers.column_names import known_names, named_columns
from fastlin.io.readers.column_warnings import warn_of_other_text
from fastlin.io.readers.delimited import read_delimited
from fastlin.io.readers.excel import read_excel
from fastlin.io.readers.jsonl import read_jsonl
from fastlin.io.readers.libsvm import read_libsvm
from fastlin.io.readers.plain import read_documents, read_fasttext, read_lines
from fastlin.io.sources import Source, parse_name
from fastlin.io.streams import Stream, open_stream
from fastlin.messages import Option

# Each takes the stream, and its first lines to learn a layout from.
_STREAM_READERS: dict[str, Callable[[Stream, bytes, Request], Iterator[Parsed]]] = {
    "csv": partial(read_delimited, tabs=False),
    "tsv": partial(read_delimited, tabs=True),
    "jsonl": read_jsonl,
    "fasttext": read_fasttext,
    "lines": read_lines,
    "libsvm": read_libsvm,
    "arff": read_arff,
}
_LINE_BY_LINE = ("lines", "fasttext", "jsonl", "libsvm")  # From a pipe, these wait for no head.
_TABLES = ("csv", "tsv", "excel")
# The options that only some formats have a use for.
FORMATS_OF = {
    "sheet": ("excel",),
    "header": _TABLES,
    "quoted": ("tsv",),
    "encoding": tuple(it for it in FORMATS if it not in ("parquet", "excel")),
    "quote": ("csv", "tsv"),
    "label_prefix": ("fasttext",),
    "text": (*_TABLES, "jsonl", "parquet", "arff", "lines"),
    "label": (*_TABLES, "jsonl", "parquet", "arff"),
}
_LINES = 200
_LINE_BYTES = 10_000
_JSON_LINE = re.compile(r'^\s*\{\s*"[^"]*"\s*:')
_JSON_DOCUMENT = re.compile(rb'\s*(\[\s*\{\s*"|\{\s*\n\s*")')
_LIBSVM = re.compile(r"^[-+\d.,]*\s+(\d+|qid):[-+\d.eE:\s]+(#|$)|^#.*(indices|scikit-learn)")
_PREFIX = re.compile(r"_+[a-zA-Z]+_+|\w*[^\w\s]+")  # Such as `__class__`, `#` or `tag:`.
_ARFF = re.compile(rb"(\s*%.*\n)*+\s*@relation\s", re.IGNORECASE)
_VOWPAL_WABBIT = re.compile(r"^[-+\d.,]+ ([^\s|]+ ){0,3}[^\s|]*\|")
# Formats that aren't read, but whose tabs and commas would pass for a table's.
_NOT_READ = {".vw": "Vowpal Wabbit's format", ".yml": "YAML", ".yaml": "YAML", ".xml": "XML"}


def _named_format(source: Source, request: Request) -> str | None:
    """The format, if it is known without reading the file as text."""
    options = request.options
    if source.path == STDIN:
        has_columns = request.labelled or listed(options.label) or options.only
        plain = not has_columns and model_fields(options).are_texts and source.label is None
        return options.format or ("lines" if plain else None)
    if source.is_folder():
        return "folders"
    format = options.format or parse_name(source.path).format
    if format is None and not source.is_pipe():
        # A stream would fetch a whole chunk, but a web server may give nothing less.
        opening = source.filesystem.stream if is_web(source.path) else source.filesystem.open
        with opening(source.path) as file:
            return "parquet" if file.read(5) == b"PAR1\x15" else None
    return format


def format_of(source: Source, request: Request) -> str | None:
    """A file's format, or None for a pipe that would have to be read to tell."""
    if (format := _named_format(source, request)) or source.is_pipe():
        return format
    with open_stream(source.path, request.options.encoding) as stream:
        return _sniffed(source, stream.head(), request)


def warn_of_unused_options(sources: list[Source], options: ReadOptions, names: list[str]) -> None:
    """Warn of each option that no file has a use for. One run may mix formats, so one is enough."""
    request = Request(options, labelled=True, columns=False, notes=Notes())

    def may_be_in(formats: tuple[str, ...], source: Source) -> bool:
        try:
            return format_of(source, request) in (*formats, None)
        except ValueError:  # Plain lines, or a file that the reading will refuse.
            return False

    for name in names:
        formats = FORMATS_OF[name]
        is_given = getattr(options, name) != getattr(ReadOptions, name)
        if is_given and not any(may_be_in(formats, source) for source in sources):
            problem = f" has no effect on {shown(sources[0].path)}; it is for {', '.join(formats)}"
            warnings.warn(Option(name) + problem, stacklevel=3)


def is_document(source: Source, request: Request) -> bool:
    """Whether a file is one text: it is in a class's folder, and in none of the formats."""
    if source.label is None or source.root is None or request.options.format:
        return False
    if parse_name(source.path).is_txt:
        return True
    if _named_format(source, request) or source.is_pipe():
        return False
    with open_stream(source.path, request.options.encoding) as stream:
        return _marked_format(stream.head(), request) is None


def parse(source: Source, request: Request) -> Generator[Parsed, None, None]:
    format = _named_format(source, request)
    if format in ("parquet", "excel") and source.is_pipe():
        raise ValueError(
            f"{shown(source.path)}: {format.title()} can't be read from a pipe or from a file "
            "that is open as text; pass its path"
        )
    if format == "folders":
        if not source.is_folder():
            raise ValueError(f"{shown(source.path)} is not a folder; pass another " + FORMAT)
        check_one_text(request, "each file")
        yield from read_documents(source.documents(), request)
    elif format == "parquet":
        from fastlin.io.readers.parquet import read_parquet  # It is slow to import.

        yield from read_parquet(source.path, request)
    elif format == "excel":
        yield from read_excel(source, request)
    else:
        with open_stream(source.path, request.options.encoding, request.scattering) as stream:
            live = source.is_pipe() and format in _LINE_BY_LINE
            head = b"" if live else stream.head()
            format = format or _sniffed(source, head, request)
            if format in ("lines", "fasttext", "libsvm"):
                check_one_text(request, "each line")
            yield from _STREAM_READERS[format](stream, head, request)


def check_one_text(request: Request, whence: str) -> None:
    """A format with no columns has no categories or numbers, and only one of several texts."""
    options = request.options
    trained = model_fields(options)
    for role in ROLES[1:]:
        if columns := listed(getattr(options, role)) or getattr(trained, role):
            problem = f"{whence} of an input is a bare text, with no column {columns[0]!r}"
            raise ValueError(f"{problem}; give a table, or check " + FORMAT)
    if len(model_columns(options)) > 1:
        warn_of_other_text(request, whence)


def _first_lines(head: bytes) -> list[str]:
    starts = (line[:_LINE_BYTES] for line in head.split(b"\n", _LINES)[:_LINES])
    return [line.decode(errors="replace") for line in starts if line.strip()]


def _most(lines: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for line in lines) > len(lines)


def _marked_format(head: bytes, request: Request) -> str | None:
    """Recognise JSON and fastText's format, the two that prose can't be mistaken for."""
    lines = _first_lines(head)
    if _most(lines, _JSON_LINE.search) or _JSON_DOCUMENT.match(head):
        return "jsonl"
    label = re.compile(rf"(^|\s){re.escape(request.options.label_prefix)}")
    return "fasttext" if _most(lines, label.search) else None


def _sniffed(source: Source, head: bytes, request: Request) -> str:
    options, file = request.options, shown(source.path)
    if source.label is not None and parse_name(source.path).is_txt:
        # A class's .txt file is lines. fastText's labels in it must not pass for words, though.
        return "fasttext" if _marked_format(head, request) == "fasttext" else "lines"
    if not (lines := _first_lines(head)):
        return "fasttext" if request.labelled else "lines"
    if format := _marked_format(head, request):
        return format
    if _ARFF.match(head):
        return "arff"
    if _most(lines, _LIBSVM.search):
        return "libsvm"
    known = len(known_names(re.split("[\t,;]", lines[0]), request))
    is_table = known and not model_fields(options).are_texts
    needs_columns = request.labelled or named_columns(options) or is_table
    if request.labelled and any(line.startswith(options.label_prefix) for line in lines):
        return "fasttext"  # Though most of its rows have no label.
    if needs_columns and (shape := _NOT_READ.get(parse_name(file).extension.lower())):
        raise not_read(file, shape)
    if _most(lines, lambda line: "\t" in line):
        if known or needs_columns:
            return "tsv"
        raise ValueError(f"{file}: the lines hold tabs; " + either("format", "tsv", "lines"))
    if known > 1 or (known and needs_columns):
        return "csv"
    if not needs_columns:
        return "lines"
    if _most(lines, _VOWPAL_WABBIT.search):
        raise not_read(file, _NOT_READ[".vw"])
    hint = ""
    prefix = _PREFIX.match(lines[0])
    if prefix and len(lines) > 1 and all(line.startswith(prefix[0]) for line in lines):
        hint = (
            f"if {prefix[0]!r} starts each label, pass " + Option("label_prefix", prefix[0]) + "; "
        )
    elif any(sum(mark in line for line in lines) >= 0.9 * len(lines) for mark in ",;|"):
        hint = "if they are rows of a table, pass " + Option("format", "csv") + "; "
    raise not_read(file, "labels or columns from lines like these", hint)
