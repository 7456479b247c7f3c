"""Weka's ARFF. A file with a string attribute holds texts, and any other a matrix."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.batch import Batch, Faults, Parsed, Request, lines_of, nonblank
from fastlin.io.options import FORMAT, TEXT, conditions, listed, model_columns, names_a_table
from fastlin.io.readers.column_names import locate, usual_label
from fastlin.io.readers.columns import choose_columns
from fastlin.io.readers.header import Layout
from fastlin.io.streams import Stream
from fastlin.options import MAX_VALUE

if TYPE_CHECKING:
    from fastlin.kernels.sparse import Csr

# Each repeat is possessive, since backtracking through a run of spaces takes cubic time.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,'"%]*+)\s*+(,|%.*|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_Row = dict[int, str]  # Values by their attribute's number, since a sparse row has few of them.


class _Attribute(NamedTuple):
    name: str
    is_string: bool
    default: str  # Its value in a sparse row that leaves it out.


def read_arff(stream: Stream, head: bytes, request: Request) -> Iterator[Parsed]:
    attributes: list[_Attribute] = []
    table = None
    for lines, faults in lines_of(stream, request.options.encoding):
        texts, numbers = nonblank(lines)
        rows: dict[int, _Row] = {}
        for line, number in zip(texts.to_pylist(), numbers.tolist(), strict=True):
            if line.startswith("%"):
                continue
            if table is not None:
                try:
                    rows[number] = table.row(line)
                except ValueError as error:
                    faults[number] = str(error)
            elif line.lower().startswith("@data") and attributes:
                table = _Table(attributes, number, request, stream.name)
            elif not line.lower().startswith("@relation"):
                attributes.append(_attribute(line, f"{stream.name}, line {number}"))
        batch = table.batch(rows, faults) if table else Batch(arrays.from_bytes([]))
        yield Parsed(batch, np.array(list(rows), np.int64), faults, stream.consumed)
    if attributes and table is None:
        raise ValueError(f"{stream.name}: the ARFF file has no @data line; get it again")


def _attribute(line: str, where: str) -> _Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise ValueError(f"{where}: ARFF has @attribute or @data here; mend it, or check " + FORMAT)
    name, kind = match.groups()
    is_string = kind.lower().startswith("string")
    default = "" if is_string else "0"
    if kind.startswith("{") and (first := _VALUE.match(kind[1:].rpartition("}")[0])):
        default = _unquoted(first[1].strip())
    return _Attribute(_unquoted(name), is_string, default)


def _split(line: str) -> list[str]:
    """The values between commas, still in their quotes."""
    values = []
    at = 0
    while match := _VALUE.match(line, at):
        values.append(match[1].strip())
        if match[2] != ",":
            return values
        at = match.end()
    raise ValueError("a quote isn't closed where its value ends; write \\' for one inside it")


def _unquoted(value: str) -> str:
    if value.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
    return "" if value == "?" else value


class _Table:
    """The rows below @data. As in Weka, the last attribute is the label, unless a name tells."""

    def __init__(self, attributes: list[_Attribute], line: int, request: Request, file: str):
        self._request = request
        self._names = names = [attribute.name for attribute in attributes]
        self._defaults = {i: it.default for i, it in enumerate(attributes) if it.default != "0"}
        options = request.options
        tested = [locate(column, names, "only", file) for column in conditions(options)]
        free = [it for i, it in enumerate(attributes) if i not in tested]
        strings = [attribute.name for attribute in free if attribute.is_string]
        if len(strings) == 1 and not listed(options.text) and not model_columns(options):
            options = replace(options, text=strings)
        others = [attribute.name for attribute in free if not attribute.is_string]
        if others and not listed(options.label):
            options = replace(options, label=usual_label(others) or others[-1])
        has_texts = bool(strings or listed(options.text)) or names_a_table(options)
        request = request._replace(options=options)
        self._choice = choose_columns(names, request, file, has_texts=has_texts)
        self._layout = Layout(names, line, len(names), self._choice)

    def row(self, line: str) -> _Row:
        width = len(self._names)
        if not (line.startswith("{") and line.endswith("}")):
            row = dict(enumerate(map(_unquoted, _split(line))))
            if len(row) != width:
                raise ValueError(f"the row has {len(row)} values, not {width}; mend or remove it")
            return row
        row = dict(self._defaults)
        for pair in filter(None, _split(line[1:-1])):
            match = re.fullmatch(r"(\d{1,9})\s++(.+)", pair)
            if not match or int(match[1]) >= width:
                raise ValueError(f"{pair[:40]!r} is not an attribute's number and a value; mend it")
            row[int(match[1])] = _unquoted(match[2])
        return row

    def batch(self, rows: dict[int, _Row], faults: Faults) -> Batch:
        def column(i: int) -> pa.Array:
            return arrays.from_bytes([row.get(i, "0").encode() for row in rows.values()])

        if self._choice.texts or self._choice.fields:
            return self._layout.batch(column, self._request)
        batch = self._choice.batch(column)._replace(matrix=self._matrix(rows, faults))
        if self._request.columns:
            table = pa.table({self._names[i]: column(i) for i in self._choice.labels})
            batch = batch._replace(columns=table)
        return batch

    def _matrix(self, rows: dict[int, _Row], faults: Faults) -> "Csr":
        from fastlin.kernels.sparse import Csr

        entries: list[tuple[int, float]] = []
        indptr = [0]
        left_out = {*self._choice.labels, *self._choice.conditions.values()}
        for number, row in rows.items():
            try:
                values = {i: _number(row[i]) for i in sorted(row) if i not in left_out}
                entries += [entry for entry in values.items() if entry[1] != 0]
            except ValueError as error:
                faults[number] = str(error)
            indptr.append(len(entries))
        return Csr(
            np.array(indptr, np.int64),
            np.array([index for index, _ in entries], np.uint32),
            np.array([value for _, value in entries], np.float32),
        )


def _number(cell: str) -> float:
    try:
        if abs(value := float(cell)) <= MAX_VALUE:
            return value
    except ValueError:
        pass
    raise ValueError(
        f"the value {cell[:40] or '?'!r} is not a number within ±{MAX_VALUE:.0e}; write "
        "one, or choose columns of words with " + TEXT
    )
