"""Warnings of labels that were read as written, but probably not as meant."""

import re
from collections import Counter
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io.batch import Parsed
from fastlin.io.notes import Notes
from fastlin.io.options import ReadOptions
from fastlin.io.readers.advice import conversion, literal
from fastlin.io.readers.labels.cells import is_written_list

_SEPARATORS = ",;|\t\n"
_ALSO_IN_NAMES = " /+&#"  # As in "very good" and "rec/autos", so these need firmer signs.
_MANY_LABELS = 100
_MAX_LABELS = 2**16
_PUNCTUATION = re.compile(r"[,;|:\"\s\uff0c\uff1a\uff1b\u3001]")


class LabelChecks:
    """Gathers the different labels of a reading, and warns at most once."""

    def __init__(self, options: ReadOptions, notes: Notes) -> None:
        self._options = options
        self._notes = notes
        self._files: dict[str, str] = {}  # For each label, the first file that had it.
        self._prefixed: set[str] = set()  # Those of fastText's format.
        self._prefixed_rows = 0
        self._next_check = _MANY_LABELS
        self._done = False

    def add(self, parsed: Parsed, file: str) -> None:
        labels = parsed.batch.labels
        if self._done or labels is None or parsed.names or parsed.batch.matrix:
            return
        if parsed.prefixed:
            self._prefixed_rows += len(labels)
            labels = labels.flatten()
        elif pa.types.is_nested(labels.type):
            return
        for label in pc.unique(labels).to_pylist():
            if isinstance(label, str) and label not in self._files and not is_written_list(label):
                self._files[label] = file
                if parsed.prefixed:
                    self._prefixed.add(label)
        # Training may give up on too many classes before the reading ends.
        if len(self._files) >= self._next_check:
            self._next_check = 2 * len(self._files)
            self.warn()
            self._done |= len(self._files) > _MAX_LABELS

    def warn(self) -> None:
        if not self._done and (message := self._run_together() or self._joined() or self._stuck()):
            self._done = True
            self._notes.warn(message)

    def _about(self, label: str) -> str:
        return f"{self._files[label]}: the label {label[:60]!r}"

    def _run_together(self) -> str | None:
        prefix = self._options.label_prefix
        label = min((label for label in self._prefixed if prefix in label), default=None)
        if label is None:
            return None
        script = f"s/[,;|]?({literal(prefix)})/ $1/g"
        command = conversion(["perl", "-pe", script], self._files[label], ".txt")
        return f"{self._about(label)} looks like several run together; put spaces in: {command}"

    def _joined(self) -> str | None:
        if self._options.label_separator is not None:
            return None
        labels = {label.strip(): label for label in self._files}
        for separator in _SEPARATORS + _ALSO_IN_NAMES:
            if joined := _joined_by(separator, labels, words_may_follow=bool(self._prefixed)):
                remedy = f"pass `label_separator={separator!r}`"
                if joined.startswith(("[", "{")):
                    remedy = f"remove the brackets, and {remedy}"
                return f"{self._about(labels[joined])} looks like several; if it is, {remedy}"
        return None

    def _stuck(self) -> str | None:
        """fastText's labels end only at ASCII spaces, so `__label__a,text` is one label."""
        labels = sorted(self._prefixed)
        cut = {label: found for label in labels if (found := _PUNCTUATION.search(label, 1))}
        heads = Counter(label[: mark.start()] for label, mark in cut.items())
        mostly_different = 2 * len(cut) > self._prefixed_rows
        for label, mark in cut.items():
            head = label[: mark.start()]
            if mark[0] == self._options.label_separator:
                continue
            in_names = mark[0] == ":" or mark[0].isspace()  # As in "LOC:city" and "New York".
            is_label = head in self._prefixed and mark[0] != ":"
            recurs = heads[head] > 2 and mostly_different if in_names else heads[head] > 1
            if is_label or recurs or mark.end() == len(label):
                script = rf"s/({literal(self._options.label_prefix)}\S+?){literal(mark[0])}/$1 /g"
                command = conversion(["perl", "-pe", script], self._files[label], ".txt")
                problem = f"has {label[mark.start() :][:40]!r} stuck to it"
                return f"{self._about(label)} {problem}; end each label with a space: {command}"
        return None


def _joined_by(separator: str, labels: Collection[str], words_may_follow: bool) -> str | None:
    """A label whose parts turn up in other labels, if there is one."""
    parts = {}
    for label in labels:
        if separator in label:
            names = {name.strip("[]{} ") for name in label.split(separator)} - {""}
            if len(names) > 1:
                parts[label] = names
    alone = {label.strip("[]{}") for label in labels if label not in parts}
    if words_may_follow:  # Then what follows the separator must mostly be labels, too.
        firsts = alone | {label.partition(separator)[0] for label in parts}
        if 2 * sum(label.rpartition(separator)[2] in firsts for label in parts) < len(parts):
            return None
    uses = Counter(name for names in parts.values() for name in names)
    for label, names in parts.items():
        if separator in _ALSO_IN_NAMES:
            if names <= alone:
                return label
        elif names & alone or all(uses[name] > 1 for name in names):
            return label
    return None
