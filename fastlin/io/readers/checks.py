"""One check on what was read. What was plainly misread stops training; a doubt gets a warning.

A file can be read without a bad row and still be misread: the texts are IDs, a heading became a
class, or several labels became one. Such signs show only in the counts of a whole corpus.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from fastlin.io.batch import Parsed
from fastlin.io.notes import Heading, Notes
from fastlin.io.options import LABEL, TEXT, ReadOptions, conditions, listed, model_columns
from fastlin.io.readers.column_names import is_label_name, is_text_name
from fastlin.io.readers.labels import is_written_list
from fastlin.messages import Message, Option

_MANY_LABELS = 100
_MAX_LABELS = 2**16
_TOP_ROWS = 2  # A file's first rows of data may really be more rows of its header.
_SAMPLE_ROWS = 64  # The texts of each batch that are tested for being IDs.
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
# A word with a digit or with capitals inside, a hash, or "Row 7".
_ID = re.compile(r"(?=\S*(\d|[a-z][A-Z]))[\w.:#/-]+|[a-fA-F]{8,}|(?i:row|doc|id) \d+", re.ASCII)
_OBJECT = re.compile(r"""\[?\s*\{\s*(["']).*?\1\s*:""")
_TYPE_NAMES = {"string", "str", "object", "varchar"}
_REJECTIONS = {"reject", "rejected", "ignore", "ignored"}
_VERDICTS = {"accept", "accepted", "", *_REJECTIONS}
_UNUSUAL_MARKS = re.compile(r"[^\w\s.'\u2019\u2010-\u2013-]+|[\t\n]")
_PUNCTUATION = re.compile(r"[,;|:\"\s\uff0c\uff1a\uff1b\u3001]")
_OR_AS_WRITTEN = " (" + Option("labels_as_written", True) + " accepts the labels as written)"


class Checks:
    """Counts signs of misreading in the notes, and raises or warns of the first finding.

    For a part of a corpus it only counts, since a label that is odd there may be usual in the rest.
    """

    def __init__(self, options: ReadOptions, notes: Notes, stops: bool, is_part: bool = False):
        self._options = options
        self._notes = notes
        self._stops = stops
        self._is_silent = is_part
        self._next_check = _MANY_LABELS

    def add(self, parsed: Parsed, rows_above: int, numeric: bool) -> None:
        """Take good rows with their labels as written, which have `rows_above` in their file."""
        notes, batch = self._notes, parsed.batch
        if batch.texts is None or parsed.names or not batch.rows:
            return
        top = min(max(0, _TOP_ROWS - rows_above), batch.rows)
        is_named = listed(self._options.text) or model_columns(self._options)
        if batch.read_from and batch.read_from.text and not is_named:
            column = batch.read_from.text[0]
            pattern = _NUMBER if column == "text" else _ID
            for row in range(top, batch.rows, batch.rows // _SAMPLE_ROWS + 1):
                if text := batch.texts[row].as_py().strip():
                    notes.ids[column, len(text) < 200 and bool(pattern.fullmatch(text))] += 1
        if numeric or batch.labels is None or self._options.labels_as_written:
            return
        labels = batch.labels.flatten() if parsed.prefixed else batch.labels
        if pa.types.is_nested(labels.type) or len(notes.labels) > _MAX_LABELS:
            return
        named_rows = self._count(labels, parsed)
        for row in {*range(top), *named_rows} if batch.read_from else ():
            label, text = str(labels[row].as_py()).strip(), batch.texts[row].as_py().strip()
            if label in notes.labels and len(text) < 200 and (row < top or is_text_name(text)):
                notes.headings.append(Heading(label, text, parsed.place(parsed.numbers[row])))
        # Training may give up on too many classes before the reading ends.
        if len(notes.labels) >= self._next_check:
            self._next_check = 2 * len(notes.labels)
            self._say(_misread_labels(notes, self._options), self._stops)

    def _count(self, labels: pa.Array, parsed: Parsed) -> list[int]:
        """Count the labels. Return the rows whose label is a column's name, as in joined files."""
        named_rows = []
        values, counts = labels.value_counts().flatten()
        for written, count in zip(values.to_pylist(), counts.to_pylist(), strict=True):
            label = written.strip() if isinstance(written, str) else ""
            if label not in self._notes.labels:
                if not label or is_written_list(label):
                    continue
                self._notes.files[label] = parsed.file
                if parsed.prefixed:
                    self._notes.prefixed.add(label)
                elif count == 1 and is_label_name(label):
                    named_rows.append(labels.to_pylist().index(written))
            self._notes.labels[label] += count
        return named_rows

    def judge(self) -> None:
        checks = _no_rows, _ids, _rejections, _headings, _misread_labels
        self._say(chain(*(check(self._notes, self._options) for check in checks)), self._stops)
        self._say(_doubts(self._notes, self._options), stops=False)

    def _say(self, findings: Iterator[str], stops: bool) -> None:
        if not self._is_silent and (message := next(findings, None)):
            if stops:
                raise ValueError(message)
            self._is_silent = True
            self._notes.warn(message)


def _no_rows(notes: Notes, options: ReadOptions) -> Iterator[str]:
    """The message names no file, so that Python shows it once for a thousand shards."""
    if options.only and notes.values and not notes.selected:
        values = ", ".join(f"{it!r} has {sorted(notes.values[it])}" for it in conditions(options))
        yield (
            "an input has no row with " + Option("only", listed(options.only)) + f"; {values:.200}"
        )


def _ids(notes: Notes, options: ReadOptions) -> Iterator[str]:
    for (column, are_ids), count in notes.ids.items():
        if are_ids and count >= max(3, 9 * notes.ids[column, False]):
            problem = f"the text's column {column!r} holds only row numbers or IDs"
            remedy = "name the columns with " + TEXT + " and " + LABEL + ", or accept it with "
            yield f"{problem}; " + remedy + Option("text", column)


def _rejections(notes: Notes, options: ReadOptions) -> Iterator[str]:
    for name, values in notes.values.items():
        is_open = name not in conditions(options) and not options.labels_as_written
        if is_open and values <= _VERDICTS and values & _REJECTIONS:
            only = Option("only", f"{name}=" + ("accepted" if "accepted" in values else "accept"))
            problem = f"the column {name!r} says {max(values & _REJECTIONS)!r} of some labels"
            yield f"{problem}; leave them out with " + only + _OR_AS_WRITTEN


def _headings(notes: Notes, options: ReadOptions) -> Iterator[str]:
    """Rows of a header that were read as data. No other row has their label, though most recur."""
    suspects = Counter(row.label for row in notes.headings)
    lone = [row for row in notes.headings if suspects[row.label] == notes.labels[row.label]]
    others = notes.labels.keys() - {row.label for row in lone}
    if not (lone and others) or notes.labels.total() < 2 * len(notes.labels):
        return
    are_numbers = all(map(_NUMBER.fullmatch, others))
    most_words = max(len(label.split()) for label in others)
    are_small = not any(label[0].isupper() for label in others)
    for label, text, place in lone:
        names = is_label_name(label) + is_text_name(text)
        is_long = len(label.split()) > most_words + 1
        is_unlike = (
            {label.lower(), text.lower()} <= _TYPE_NAMES
            or (names and are_small and label[0].isupper())
            or is_long
            or ((are_numbers or not text) and not _NUMBER.fullmatch(label))
        )
        # Beside a whole sentence, a label is a heading only if it reads as a survey's question.
        is_question = label.endswith("?") or (is_long and are_numbers)
        is_odd = is_unlike and (len(text.split()) <= 3 or is_question)
        # `header=False` says that the first row is data, which only the plainest sign outweighs.
        if names == 2 or (is_odd and options.header is not False):
            problem = f"{place}: the label {label[:60]!r} is a heading, not a class"
            remedy = "remove the row or, in a table, pass its names as " + TEXT + " and " + LABEL
            yield f"{problem}; " + remedy + _OR_AS_WRITTEN


def _about(label: str, notes: Notes) -> str:
    return f"{notes.files[label]}: the label {label[:60]!r}"


def _several(label: str, mark: str, notes: Notes) -> Message:
    first = "remove the brackets, and " if label.startswith(("[", "{")) else ""
    problem = f"{_about(label, notes)} looks like several; if it is, {first}pass "
    return problem + Option("label_separator", mark) + _OR_AS_WRITTEN


def _joined(notes: Notes, options: ReadOptions) -> Iterator[tuple[str, str, set[str]]]:
    """Each way in which a label may be several: the label, the mark, and the parts."""
    for label in notes.labels if options.label_separator is None else ():
        runs = _UNUSUAL_MARKS.findall(label)  # Such as `::`; and one mark of it, as in `C++|Go`.
        for mark in dict.fromkeys([*runs, *"".join(runs), " "]):
            names = {name.strip("[]{} ") for name in label.split(mark)} - {""}
            if len(names) > 1 and unicodedata.category(mark[0])[0] != "M":  # No accent is a mark.
                yield label, mark, names


def _misread_labels(notes: Notes, options: ReadOptions) -> Iterator[str]:
    """JSON objects, and labels that are other labels joined."""
    for label in filter(_OBJECT.match, notes.labels):
        remedy = "write the name in its place, or pass another " + LABEL
        yield f"{_about(label, notes)} is a JSON object; " + remedy + _OR_AS_WRITTEN
    prefix = re.compile(f"[,;|]?{re.escape(options.label_prefix)}")
    for label in sorted(notes.prefixed) if options.label_separator is None else ():
        if run_together := prefix.search(label):
            yield _several(label, run_together[0], notes)
    joined: Counter[str] = Counter()
    for label, mark, names in _joined(notes, options):
        if mark != " " and names <= notes.labels.keys():
            joined[mark] += 1
            # One label such as `TCP/IP`, `R&B` or `1,5` may well be a name.
            if joined[mark] > 1 or not (mark in "/&" or _NUMBER.fullmatch(label)):
                yield _several(label, mark, notes)


def _stuck(notes: Notes, options: ReadOptions) -> Iterator[str]:
    """Labels of fastText's format with text stuck to them."""
    labels = sorted(notes.prefixed)  # They end only at ASCII spaces: `__label__a,text` is one.
    cut = {label: found for label in labels if (found := _PUNCTUATION.search(label, 1))}
    heads = Counter(label[: mark.start()] for label, mark in cut.items())
    mostly_different = 2 * len(cut) > sum(notes.labels[label] for label in labels)
    for label, mark in cut.items():
        head = label[: mark.start()]
        in_names = mark[0] == ":" or mark[0].isspace()  # As in "LOC:city" and "New York".
        is_label = head in notes.prefixed and mark[0] != ":"
        recurs = heads[head] > 2 and mostly_different if in_names else heads[head] > 1
        if mark[0] != options.label_separator and (is_label or recurs or mark.end() == len(label)):
            problem = f"{_about(label, notes)} has {label[mark.start() :][:40]!r} stuck to it"
            remedy = "end each label with a space or, if it is several, pass "
            yield f"{problem}; {remedy}" + Option("label_separator", mark[0])


def _doubts(notes: Notes, options: ReadOptions) -> Iterator[str]:
    """Weaker signs: labels whose parts turn up in other labels."""
    yield from _stuck(notes, options)
    joined = list(_joined(notes, options))
    uses = Counter((mark, name) for _, mark, names in joined for name in names)
    for label, mark, names in joined:
        alone = names & notes.labels.keys()
        recur = alone or all(uses[mark, name] > 1 for name in names)
        if alone == names or (recur and mark in ",;|#\t\n"):  # Others are usual, as in "rec/autos".
            yield _several(label, mark, notes)
