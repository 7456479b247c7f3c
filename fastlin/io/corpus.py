"""`read`, and the corpus that it opens: files that are read in batches, as often as needed.

Each file's reader parses it. Then, whatever the format, the rows that `only` asks for are selected,
the bad ones are taken out, the labels are cleaned, and what is left is checked for misreading.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from fastlin.io import arrays
from fastlin.io.arrays import Ints
from fastlin.io.batch import Batch as Batch
from fastlin.io.batch import Parsed, Request
from fastlin.io.filesystems.paths import OpenFile, shown
from fastlin.io.notes import ColumnsRead, Notes
from fastlin.io.options import (
    LABEL_PREFIX,
    Column,
    Fields,
    ModelReadOptions,
    ReadOptions,
    has_numbers,
    listed,
)
from fastlin.io.readers.checks import Checks
from fastlin.io.readers.column_warnings import different_names, warn_of_mixed_columns
from fastlin.io.readers.formats import (
    FORMATS_OF,
    check_one_text,
    is_document,
    parse,
    warn_of_unused_options,
)
from fastlin.io.readers.labels import Cleaner, Targets, with_class
from fastlin.io.readers.plain import read_documents
from fastlin.io.readers.selection import selected
from fastlin.io.scattering import Scattering
from fastlin.io.sources import Paths, Source, class_sources, find_sources
from fastlin.io.tables import Cells, fields_of, is_table
from fastlin.messages import REGRESSOR, Option
from fastlin.options import checked
from fastlin.threads import ahead

MAX_PROBLEMS = 5


class Corpus:
    """Files to train on or to score. Iterating yields `(texts, labels)`, a batch at a time.

    Several texts come joined. With categories or numbers, an Arrow table takes the texts' place.

    `rows`, `skipped` and `problems` (the first few skipped rows) describe the latest iteration.
    """

    def __init__(
        self, sources: Sequence[Source], options: ReadOptions, label_type: Any = None
    ) -> None:
        self._sources = list(sources)
        self._options = options
        self._label_type = label_type  # Settled by earlier files, if these are part of a corpus.
        self._was_read = self._is_part = False
        self._notes = Notes()
        self.rows = self.skipped = 0
        self.problems: list[str] = []

    def __repr__(self) -> str:
        more = f" and {len(self._sources) - 1:,} more" if len(self._sources) > 1 else ""
        return f"<Corpus of {shown(self._sources[0].path)}{more}>"

    def __iter__(self) -> Iterator[tuple[Any, list[Any] | None]]:
        options = self._options
        several = options.label_separator or options.allow_empty_labels
        single = not several and len(listed(options.label)) < 2
        for batch in batches(self, labelled=None):
            labels = batch.labels
            if labels is not None and pa.types.is_list(labels.type):
                single = single and bool((arrays.lengths(labels) == 1).all())
                labels = labels.flatten() if single else labels
            if batch.rows:
                yield batch.inputs(), None if labels is None else labels.to_pylist()


def read(
    paths: Paths | Mapping[Any, Paths],
    *,
    text: Column | Sequence[Column] | None = None,
    category: Column | Sequence[Column] | None = None,
    number: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    only: str | Sequence[str] | Mapping[Column, Any] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    quoted: bool | None = None,
    quote: str | None = None,
    header: bool | None = None,
    label_separator: str | None = None,
    label_prefix: str = LABEL_PREFIX,
    allow_empty_labels: bool = False,
    labels_as_written: bool = False,
    decimal: str | None = None,
    sheet: str | int | None = None,
    skip_bad_rows: bool = False,
) -> Corpus:
    """Open files, folders or globs as one corpus, which is read only as it is used.

    `"-"` is standard input. A dict, such as `{"good": "wiki/", "poor": ["a/", "b/"]}`, gives all
    the rows of each group of paths one label.

    `text` and `label` are columns, by name or by number from 1; by default they are found by their
    usual names. A model can learn from several `text` columns, and from `category` and `number`
    columns beside them. Of several `label` columns, each is a label that its 0 or 1 turns on.

    `format` is csv, tsv, jsonl, parquet, fasttext, lines, folders, libsvm, excel or arff; by
    default the files tell. A bad row raises `ValueError`, unless `skip_bad_rows` is set. A row with
    no label is one, unless `allow_empty_labels` is set.

    `only` picks rows by their values, as in `"split=train"` or `{"split": ["train", "dev"]}`.
    """
    if isinstance(only, Mapping):
        only = [f"{column}={value}" for column in only for value in listed(only[column]) or [""]]
    given = locals()
    options = ReadOptions(**{field.name: given[field.name] for field in fields(ReadOptions)})
    options = checked(options, ReadOptions)
    if len(labels := listed(label)) < 2:  # As the command line gives it, even one is in a list.
        options = replace(options, label=labels[0] if labels else None)
    if isinstance(paths, Mapping):
        sources = class_sources(paths, format)
    else:  # With a prefix, folders of fastText's files aren't taken for classes.
        implied = None if label_prefix == LABEL_PREFIX else "fasttext"
        sources = find_sources(paths, format or implied)
    warn_of_unused_options(sources, options, [name for name in FORMATS_OF if name != "quoted"])
    return Corpus(sources, options)


def sources_of(corpus: Corpus) -> list[Source]:
    return corpus._sources


def first_pipe(corpus: Corpus) -> Source | None:
    return next((source for source in corpus._sources if source.is_pipe()), None)


def options_of(corpus: Corpus) -> ReadOptions:
    return corpus._options


def notes_of(corpus: Corpus) -> Notes:
    return corpus._notes


def merge_notes(corpus: Corpus, parts: Iterable[Notes]) -> None:
    """Give a corpus the notes of its parts, which other processes read."""
    corpus._notes = Notes.merged(parts)
    warn_of_mixed_columns(corpus._notes, corpus._options)


def as_part(corpus: Corpus) -> Corpus:
    """Mark a corpus as one worker's share. It skips the checks that need every file's labels."""
    part = Corpus(corpus._sources, corpus._options, corpus._label_type)
    part._is_part = True
    return part


def check_labels(corpus: Corpus) -> None:
    """Stop if the parts that other processes read for training were plainly misread."""
    Checks(corpus._options, corpus._notes, stops=True).judge()
    warn_of_unused_options(corpus._sources, corpus._options, ["quoted"])


def columns_read(corpus: Corpus) -> ColumnsRead:
    """The columns, used and unused, of the latest reading's first file that had columns."""
    return next(iter(corpus._notes.columns), ColumnsRead([], [], []))


def other_text_columns(corpus: Corpus) -> list[str]:
    """The names that the text was found under in later files, if they differ from the first's."""
    if listed(corpus._options.text):
        return []
    names = different_names([columns.text for columns in corpus._notes.columns])
    return [name for name in names if name not in columns_read(corpus).text]


def with_model_columns(
    corpus: Corpus,
    text_columns: Sequence[Column] | None,
    table: Fields = Fields(),  # noqa: B008
    shares_rows: bool = False,
) -> Corpus:
    """The corpus as a model should read it: by its text columns, and the fields of any `table`.

    `text`, if it was given, wins. A file that lacks those columns gets a warning, and its text is
    found as usual. The corpus that is returned counts its own `rows` and `skipped`.
    """
    options = corpus._options
    given = {field.name: getattr(options, field.name) for field in fields(ReadOptions)}
    recorded = () if listed(options.text) else tuple(text_columns or ())
    options = ModelReadOptions(
        **given, model_columns=recorded, model_fields=table, shares_rows=shares_rows
    )
    for_model = Corpus(corpus._sources, options, corpus._label_type)
    for_model._was_read = corpus._was_read and first_pipe(corpus) is not None
    return for_model


def has_cells(data: Any) -> bool:
    """Whether a corpus or a table has categories or numbers."""
    if isinstance(data, Corpus):
        return bool(listed(data._options.category) or listed(data._options.number))
    return is_table(data) and not fields_of(data).are_texts


def require_only_texts(corpus: Corpus, use: str) -> None:
    if has_cells(corpus):
        raise ValueError(
            f"{use} only text; drop " + Option("category") + " and " + Option("number")
        )


def take_counts(corpus: Corpus, twin: Corpus) -> None:
    """Give a corpus what was found by reading it `with_model_columns`."""
    corpus.rows, corpus.skipped, corpus.problems = twin.rows, twin.skipped, twin.problems
    corpus._notes, corpus._was_read = twin._notes, twin._was_read


def shards(corpus: Corpus) -> list[Corpus]:
    """A corpus for each file, which another process can read wherever it runs."""
    return [Corpus([source.absolute()], corpus._options) for source in corpus._sources]


def disk_size(corpus: Corpus) -> int | None:
    """What the batches' `consumed` will add up to, or None if a pipe hides it."""
    sizes = [source.size() for source in corpus._sources]
    return None if None in sizes else sum(filter(None, sizes))


def batches(
    corpus: Corpus,
    *,
    labelled: bool | None,
    columns: bool = False,
    numeric: bool = False,
    n_jobs: int | None = None,
    scoring: bool = False,
    scattering: Scattering | None = None,
) -> Generator[Batch, None, None]:
    """Read every file. A batch is never empty, except to show the `columns` of an empty file.

    With `numeric` set, the labels are a regressor's targets. JSONL is parsed on `n_jobs` threads,
    which make no difference to the batches. Rows that were plainly misread stop a `labelled`
    reading, unless it is only for `scoring` a model. Then they get a warning.
    """
    if labelled and corpus._options.decimal and not (numeric or has_numbers(corpus._options)):
        uses = "the targets of " + REGRESSOR + " and for " + Option("number")
        raise ValueError(Option("decimal") + " is for " + uses + ", not for labels; drop it")
    if labelled and not corpus._is_part:  # In scoring, `quoted` also applies to the output.
        warn_of_unused_options(corpus._sources, corpus._options, ["quoted"])
    pipe = first_pipe(corpus)
    if pipe and corpus._was_read:
        raise ValueError(f"{shown(pipe.path)} can be read only once; save it to a file first")
    corpus._was_read = True
    corpus.rows = corpus.skipped = 0
    corpus.problems = []
    corpus._notes = Notes()
    found = _read(
        corpus, labelled, columns, numeric, 1 if pipe else n_jobs, not scoring, scattering
    )
    consumed = 0
    # A thread that waits on a pipe can't be stopped, and would keep the process from ending.
    # Scattered files are read many at a time, on their caller's threads.
    with closing(found if pipe or scattering else ahead(found)) as found:
        for parsed in found:
            batch = parsed.batch
            corpus.rows += batch.rows
            corpus.skipped += len(parsed.faults)
            corpus.problems += parsed.problems(MAX_PROBLEMS - len(corpus.problems))
            consumed += batch.consumed
            if batch.rows or columns:
                yield batch._replace(consumed=consumed)
                consumed = 0


def placed_batches(corpus: Corpus, numeric: bool) -> Iterator[tuple[Batch, list[str], Ints]]:
    """The batches of a labelled reading again, with each row's file and its number there."""
    again = Corpus(corpus._sources, corpus._options, corpus._label_type)
    for parsed in _read(again, labelled=True, columns=False, numeric=numeric):
        batch, numbers, file = parsed.batch, parsed.numbers, parsed.file
        if parsed.names:  # Each row is a file of its own.
            files = [f"{file.rstrip('/')}/{parsed.names[number]}" for number in numbers.tolist()]
            yield batch, files, np.ones(batch.rows, np.int64)
        else:
            yield batch, [file] * batch.rows, numbers


def _read(
    corpus: Corpus,
    labelled: bool | None,
    columns: bool,
    numeric: bool,
    n_jobs: int | None = 1,
    training: bool = False,
    scattering: Scattering | None = None,
) -> Generator[Parsed, None, None]:
    """The good rows of every file, with the faults of the others."""
    options, notes = corpus._options, corpus._notes
    cleaner = Cleaner(options, corpus._label_type)
    checks = Checks(options, notes, training and bool(labelled), corpus._is_part)
    request = Request(options, labelled, columns, notes, numeric, n_jobs, scattering)
    table = None  # Files may name a column differently, and the first one's name is kept.
    for source, parts in _parsed(corpus._sources, request):
        cells = None
        file = shown(source.path)
        targets = Targets(options.decimal, file) if numeric else None
        position = rows = 0
        for part in parts:
            if labelled is False or source.label is not None:  # The file's labels aren't wanted.
                part = part._replace(batch=part.batch._replace(labels=None))
            written = selected(part._replace(file=file), options, notes)
            if (read_from := written.batch.read_from) and read_from.fields.names:
                if table is None or list(map(len, table)) != list(map(len, read_from.fields)):
                    table = read_from.fields
                cells = cells or Cells(table, options.decimal, file)
                written = cells.cleaned(written)
            parsed = cleaner.clean(written, targets)
            if parsed.faults and not options.skip_bad_rows:
                raise ValueError(
                    parsed.problems(1)[0] + ", or pass " + Option("skip_bad_rows", True)
                )
            batch = parsed.batch._replace(consumed=parsed.position - position, conditions=None)
            if labelled is not False:
                checks.add(written.without_faults(), rows, numeric)
                batch = batch if source.label is None else with_class(batch, source.label, numeric)
            position, rows = parsed.position, rows + batch.rows
            yield parsed._replace(batch=batch)
    checks.judge()
    warn_of_mixed_columns(notes, options)


def _parsed(sources: list[Source], request: Request) -> Iterator[tuple[Source, Iterator[Parsed]]]:
    """Each file and its parts. Files that are one text each come as their folder, in batches."""
    unlabelled = request._replace(labelled=False)  # A class's label overrides the file's own.

    def folder_of_texts(source: Source) -> Source | None:
        if source.root is None or not is_document(source, unlabelled):
            return None
        return Source(source.root, "", label=source.label)

    # A file that is being read checks its own size. The others may shrink while they wait.
    sizes = {source: source.size() for source in sources[1:]}

    def unshrunk(source: Source) -> Source:
        if not isinstance(source.path, OpenFile):  # Several may have one name.
            source.check_size(sizes.get(source))
        return source

    for folder, group in groupby(sources, folder_of_texts):
        files = map(unshrunk, group)
        if folder is not None:
            check_one_text(request, "each file")
            yield folder, read_documents(files, unlabelled)
            continue
        for file in files:
            yield file, parse(file, request if file.label is None else unlabelled)
