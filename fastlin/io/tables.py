"""Tables of texts, categories and numbers, in one form wherever they came from.

That form is an Arrow table whose types tell the roles: strings are texts, dictionaries of strings
are categories, and 64-bit floats are numbers. A null is an empty cell.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.io import arrays
from fastlin.io.batch import Faults, Parsed
from fastlin.io.options import ROLES, Column, Fields
from fastlin.io.readers.column_names import (
    called,
    describe,
    field_columns,
    field_problem,
    is_text_name,
)
from fastlin.io.readers.labels import Targets
from fastlin.messages import Option

# What people write in an empty cell. pandas reads these as missing, so a file must agree.
_BLANK = r"^(|n/?a|#n/a|<na>|nan|none|null)$"
_NO_NUMBER = r"^([-?.\x{2013}\x{2014}]|n\.a\.)$"
_INFINITY = r"^-?(inf|Infinity)$"  # As pandas and JSON write it.
_DECIMAL_COMMA = r"^([-+]?\d+),(\d\d?)$"  # Before three digits, it may separate thousands.
_PLAIN_NUMBER = r"^(?:\+|(-))?0*(\d+?)(?:\.0*|(\.\d*?[1-9])0*)?$"
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.null()


def is_table(data: Any) -> bool:
    """Whether this is a table of pandas, Polars, Arrow or Dask."""
    return hasattr(type(data), "columns")


def column_names(table: Any) -> list[str]:
    if not hasattr(table, "__len__") or hasattr(type(table), "npartitions"):
        raise TypeError(f"this {type(table).__name__} holds no rows yet; compute or collect it")
    is_arrow = isinstance(table, pa.Table | pa.RecordBatch)
    return list(map(str, table.column_names if is_arrow else table.columns))


def _column(table: Any, place: int) -> pa.Array | None:
    """None if the values have no one type that Arrow knows."""
    try:
        if isinstance(table, pa.Table | pa.RecordBatch):
            return _whole(table.column(place))
        if hasattr(table, "iloc"):
            return _from_pandas(table.iloc[:, place])
        series = table.to_series(place)
        return None if series.dtype.is_object() else _whole(series.to_arrow())
    except (pa.ArrowException, OverflowError, TypeError):
        return None


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if column.type in _TEXT_TYPES:  # Those of a whole table may pass the 2 GiB of plain strings.
        column = column.cast(pa.large_string())
    return arrays.whole(column) if isinstance(column, pa.ChunkedArray) else column


def _from_pandas(series: Any) -> pa.Array:
    if series.dtype == "category" and series.cat.categories.dtype.kind not in "biuf":
        # Intervals, dates and mixtures are spelled as in a CSV file that pandas writes.
        codes = series.cat.codes.to_numpy()
        values = _from_pandas(series.cat.categories.astype(str))
        return pa.DictionaryArray.from_arrays(codes, values, mask=codes < 0)
    try:
        return _whole(pa.array(series, from_pandas=True))
    except UnicodeEncodeError:  # A string has half of a surrogate pair.
        return _as_written(series)


def _as_written(values: Any) -> pa.Array:
    """A column of any Python objects, as a file would hold it."""
    cells = (str(value).encode(errors="replace") for value in values.to_list())
    return pa.array([None if it in (b"None", b"nan", b"<NA>") else it for it in cells], pa.string())


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def fields_of(table: Any) -> Fields:
    """Every column, in the role that its type gives it."""
    names = column_names(table)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a table needs columns, each with a name of its own; {describe(names)}")
    roles: dict[str, list[str]] = {role: [] for role in ROLES}
    for place, name in enumerate(names):
        column = _column(table, place)
        kind = "mixed or unusual objects" if column is None else column.type
        if column is not None and kind in _TEXT_TYPES:
            roles["text"].append(name)
        elif column is not None and (pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)):
            roles["category"].append(name)
        elif column is not None and _is_number(kind):
            roles["number"].append(name)
        else:
            raise TypeError(
                f"the column {name!r} holds {kind!s:.60}; drop it, or make it strings for a text, "
                "categorical for a category, or numeric for a number"
            )
    return Fields(*map(tuple, roles.values()))


def select(table: Any, fields: Fields) -> pa.Table:
    """The fields of a table in memory, found by name. Its other columns aren't looked at."""
    names = column_names(table)
    columns = {}
    for name in fields.names:
        if len(found := field_columns(name, fields, names)) != 1:
            raise ValueError(field_problem(name, found, names))
        [place] = found
        if (column := _column(table, place)) is None:
            is_pandas = hasattr(table, "iloc")
            column = _as_written(table.iloc[:, place] if is_pandas else table.to_series(place))
        columns[name] = column
    faults: Faults = {}
    result = Cells(fields, None, "the table").read_fields(columns, np.arange(len(table)), faults)
    if faults:
        raise ValueError(f"row {min(faults)}: " + faults[min(faults)])
    return result


def text_of(table: Any, recorded: Sequence[Column]) -> Any:
    """For a model of one text: the columns that it recorded, or else the only or the usual one."""
    names = column_names(table)
    wanted = [name for name in recorded if isinstance(name, str)]
    if not wanted or (len(wanted) == 1 == len(names) and is_text_name(names[0])):
        usual = called("text", names) or [i for i, name in enumerate(names) if is_text_name(name)]
        wanted = names if len(names) == 1 else [names[i] for i in usual]
        if len(wanted) != 1:
            raise ValueError(f"can't tell which column holds the text; {describe(names)}; pass it")
    return joined_texts(select(table, Fields(tuple(wanted))), wanted)


def joined_texts(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """Each row's texts as one, with a line break between them."""
    texts = [arrays.whole(table[name]).cast(pa.large_string()) for name in names]
    nothing, line_break = (arrays.scalar(it).cast(pa.large_string()) for it in ("", "\n"))
    if len(texts) < 2:
        return texts[0].fill_null(nothing) if texts else pa.repeat(nothing, len(table))
    return pc.binary_join_element_wise(*texts, line_break, null_handling="replace")


def gathered(parts: Sequence[pa.Table | pa.Array]) -> pa.Table | list[str]:
    """The fields of several batches as one table. If any has only bare texts, all give those."""
    if parts and all(map(is_table, parts)):
        return pa.concat_tables(parts, promote_options="permissive")
    texts = (joined_texts(it, it.column_names) if is_table(it) else it for it in parts)
    return [text for part in texts for text in part.to_pylist()]


def one_row(row: Any) -> Any:
    """A table, given a table of one row, a dict, or a row of a pandas frame."""
    if isinstance(row, Mapping) or (hasattr(row, "iloc") and not is_table(row)):
        cells = {str(name): _one_cell(value) for name, value in row.items()}
        return pa.table(cells)
    if not is_table(row):
        kind = type(row).__name__
        raise TypeError(f"explain takes one text, as a str, or one row of a table, not {kind}")
    if len(row) != 1:
        raise ValueError(f"explain takes one row, and this table has {len(row):,}")
    return row


def _one_cell(value: Any) -> pa.Array:
    try:
        return pa.array([value], from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([str(value)])


class Cells(Targets):
    """Reads the fields of one file or frame, whose numbers have one decimal mark."""

    def __init__(self, fields: Fields, decimal: str | None, file: str) -> None:
        super().__init__(decimal, file)
        self._fields = fields

    def cleaned(self, parsed: Parsed) -> Parsed:
        """With the fields read, and a fault for each row that has a bad number."""
        given = parsed.batch.fields
        assert given is not None
        columns = dict(zip(self._fields.names, map(arrays.whole, given.columns), strict=True))
        fields = self.read_fields(columns, parsed.numbers, parsed.faults)
        return parsed._replace(batch=parsed.batch._replace(fields=fields))

    def read_fields(
        self, columns: dict[str, pa.Array], rows: arrays.Ints, faults: Faults
    ) -> pa.Table:
        """`rows` are the numbers by which any `faults` name the rows."""
        fields = self._fields
        found = {name: self._strings(columns[name], name) for name in fields.text}
        found |= {name: self._categories(columns[name], name) for name in fields.category}
        numbers = {name: columns[name] for name in fields.number}
        for name, column in numbers.items():
            if not (_is_number(column.type) or pa.types.is_boolean(column.type)):
                written = pc.utf8_trim_whitespace(self._strings(column, name)).cast(pa.string())
                numbers[name] = _booleans_as_digits(_without(written, f"{_BLANK}|{_NO_NUMBER}"))
                self.settle_mark(numbers[name])
        found |= {name: self._numbers(it, name, rows, faults) for name, it in numbers.items()}
        return pa.table(found)

    def _strings(self, column: pa.Array, name: str) -> pa.Array:
        """Values as a file would spell them."""
        if column.type in (pa.string(), pa.large_string()):
            return column
        if pa.types.is_dictionary(column.type):
            values = self._strings(column.dictionary, name).cast(pa.large_string())
            return values.take(column.indices)
        if pa.types.is_floating(column.type):  # pandas makes floats of a column with a gap.
            wide = column.cast(pa.float64())
            is_whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**63))
            whole = pc.if_else(is_whole, wide, None).cast(pa.int64()).cast(pa.string())
            spelled = pc.coalesce(whole, column.cast(pa.string()))
            return pc.if_else(pc.is_nan(wide), None, spelled)
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            problem = f"the column {name!r} holds {column.type!s:.60}"
            raise ValueError(f"{self._file}: {problem}; a field takes single values") from None

    def _categories(self, column: pa.Array, name: str) -> pa.Array:
        coded = column if pa.types.is_dictionary(column.type) else None
        coded = self._strings(column, name).dictionary_encode() if coded is None else coded
        values = pc.utf8_trim_whitespace(self._strings(coded.dictionary, name)).cast(pa.string())
        return pa.DictionaryArray.from_arrays(coded.indices.cast(pa.int32()), values)

    def _numbers(self, column: pa.Array, name: str, rows: arrays.Ints, faults: Faults) -> pa.Array:
        if column.type != pa.string():
            return column.cast(pa.float64(), safe=False)
        infinite = pc.if_else(pc.match_substring_regex(column, _INFINITY), column, None)
        numbers = pc.coalesce(self.spelled(column), infinite).cast(pa.float64())
        is_bad = arrays.to_numpy(pc.and_(column.is_valid(), numbers.is_null()), bool)
        for row in np.flatnonzero(is_bad).tolist():
            cell = column[row].as_py()
            self.refuse_thousands(cell, f"in the column {name!r}, the number")
            mark = f" with the decimal mark {self._mark!r}" if self._mark else ""
            problem = f"{cell!r:.40} in the column {name!r} is not a number{mark}"
            remedy = "correct it, or train on the column as a " + Option("category")
            faults.setdefault(int(rows[row]), f"{problem}; " + remedy)
        return numbers


def _without(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, pattern, ignore_case=True), None, cells)


def _booleans_as_digits(cells: pa.Array) -> pa.Array:
    """Databases and spreadsheets write 1 and 0 for them."""
    for word, digit in ("true", "1"), ("false", "0"):
        cells = pc.replace_substring_regex(cells, f"(?i)^{word}$", digit)
    return cells


def category_keys(values: pa.Array) -> list[str]:
    """One spelling for each value, whichever way a format or a typist wrote it.

    >>> category_keys(pa.array(["5", "5.0", "05", "1,50", "TRUE", "Sale.", "N/A", None]))
    ['5', '5', '5', '1.5', '1', 'sale', '', '']
    """
    keys = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")), ".")
    keys = _booleans_as_digits(_without(keys, _BLANK))
    keys = pc.replace_substring_regex(keys, _DECIMAL_COMMA, r"\1.\2")
    keys = pc.replace_substring_regex(keys, _PLAIN_NUMBER, r"\1\2\3")
    return [key or "" for key in keys.to_pylist()]
