"""The format of a file whose name doesn't tell, from its first lines."""

import re
from collections.abc import Callable
from itertools import pairwise

from fastlin.io.batch import Request
from fastlin.io.options import listed
from fastlin.io.readers.advice import conversion, literal
from fastlin.io.readers.columns import known_names
from fastlin.io.sources import parse_name

_LINES = 200
_LINE_BYTES = 10_000
_JSON_LINE = re.compile(r'^\s*\{\s*"[^"]*"\s*:')
_JSON_DOCUMENT = re.compile(rb'\s*(\[\s*\{\s*"|\{\s*\n\s*")')
_LIBSVM = re.compile(r"^[-+\d.,]*\s+(\d+|qid):[-+\d.eE:\s]+(#|$)|^#.*(indices|scikit-learn)")
_ARFF = re.compile(rb"(\s*%.*\n)*+\s*@relation\s", re.IGNORECASE)
_VOWPAL_WABBIT = re.compile(r"^[-+\d.,]+ ([^\s|]+ ){0,3}[^\s|]*\|")


def _first_lines(head: bytes) -> list[str]:
    starts = (line[:_LINE_BYTES] for line in head.split(b"\n", _LINES)[:_LINES])
    return [line.decode(errors="replace") for line in starts if line.strip()]


def _most(lines: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for line in lines) > len(lines)


def marked_format(head: bytes, request: Request) -> str | None:
    """JSON and fastText's format, which prose can't be mistaken for."""
    lines = _first_lines(head)
    if _most(lines, _JSON_LINE.search) or _JSON_DOCUMENT.match(head):
        return "jsonl"
    label = re.compile(rf"(^|\s){re.escape(request.options.label_prefix)}")
    return "fasttext" if _most(lines, label.search) else None


def sniff(head: bytes, request: Request, file: str) -> str:
    options = request.options
    if not (lines := _first_lines(head)):
        return "fasttext" if request.labelled else "lines"
    if format := marked_format(head, request):
        return format
    if _ARFF.match(head):
        return "arff"
    if _most(lines, _LIBSVM.search):
        return "libsvm"
    known = len(known_names(re.split("[\t,;]", lines[0]), request))
    needs_columns = request.labelled or listed(options.text) or listed(options.label)
    if request.labelled and any(line.startswith(options.label_prefix) for line in lines):
        return "fasttext"  # In which most rows have no label.
    if needs_columns and parse_name(file).extension.lower() == ".vw":
        raise _vowpal_wabbit(lines, options.label_prefix, file)
    if _most(lines, lambda line: "\t" in line):
        if known or needs_columns:
            return "tsv"
        raise ValueError(f"{file}: the lines hold tabs; pass `format='tsv'` or `format='lines'`")
    if known > 1 or (known and needs_columns):
        return "csv"
    if not needs_columns:
        return "lines"
    if _most(lines, _VOWPAL_WABBIT.search):
        raise _vowpal_wabbit(lines, options.label_prefix, file)
    remedy = _remedy(lines, options.label_prefix, file)
    raise ValueError(f"{file}: can't tell the format, or find labels; {remedy}")


def _remedy(lines: list[str], prefix: str, file: str) -> str:
    """Only what the lines give a sign of."""
    first_words = [(line.split() or [""])[0] for line in lines]
    if (shared := _shared_prefix(first_words)) and len(lines) > 1:
        return f"if {shared!r} starts each label, pass `label_prefix={shared!r}`"
    remedies = []
    words_recur = 2 * len(set(first_words)) <= len(lines) or len(lines) < 4
    in_nearly_all = (sum(mark in line for line in lines) >= 0.9 * len(lines) for mark in ",;|")
    if any(in_nearly_all):
        remedies.append("if the lines are rows of a table, pass `format='csv'`")
    if words_recur or not remedies:
        command = conversion(["perl", "-pe", rf"s/(?=\S)/{literal(prefix)}/"], file, ".txt")
        remedies.append(f"if each line begins with its label, convert it: {command}")
    return "; ".join(remedies)


def _shared_prefix(words: list[str]) -> str | None:
    """The longest start of all the words that ends in punctuation, as `__class__` does."""
    ends = [mark.end() for mark in re.finditer(r"[\W_]", words[0][:40])]
    for prefix in (words[0][:end] for end in reversed(ends)):
        if all(word.startswith(prefix) and word != prefix for word in words):
            return prefix
    return None


def _is_numbered(line: str) -> bool:
    """Whether a line of Vowpal Wabbit's has only features like `7:0.5`, in rising order."""
    features = re.sub(r"\|\S*", "", line[line.find("|") :]).split()
    if len(line) == _LINE_BYTES:
        features = features[:-1]
    if not all(re.fullmatch(r"\d{1,8}:[-+\d.eE]+", feature) for feature in features):
        return False
    return all(a < b for a, b in pairwise(int(it.partition(":")[0]) for it in features))


def _vowpal_wabbit(lines: list[str], prefix: str, file: str) -> ValueError:
    numbered = all(map(_is_numbered, lines))
    label = "$1" if numbered else f"{literal(prefix)}$1"
    script = rf"s/^([^\s|]+)[^|]*/{label} /; s/\|\S*//g"
    command = conversion(["perl", "-pe", script], file, ".svm" if numbered else ".txt")
    kept = "labels and values" if numbered else "labels, and its features as words"
    return ValueError(
        f"{file}: fastlin doesn't read Vowpal Wabbit's format; to keep its {kept}, "
        f"without weights, tags or namespaces, convert it: {command}"
    )
