"""`fastlin.curate`: every refusal that needs no row, then the run, its report and its counts."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import chain
from numbers import Integral
from typing import Any

from fastlin import progress
from fastlin.cluster import runner
from fastlin.curation.conditions import NAME
from fastlin.curation.curator import Curator, find_column
from fastlin.curation.findings import Findings
from fastlin.curation.report import write_report
from fastlin.curation.sample import try_sample
from fastlin.io.corpus import Corpus, options_of, read, sources_of, with_model_columns
from fastlin.io.files import Location, digest
from fastlin.io.filesystems import filesystem_of, holder_of
from fastlin.io.filesystems.paths import as_path, shown
from fastlin.io.options import TEXT, Fields, WriteOptions, listed
from fastlin.jobs.plan import STDOUT, refuse_inside_inputs
from fastlin.jobs.scoring import Sieve
from fastlin.jobs.shards import Summary, check_fraction, refuse_pipe, score_shards
from fastlin.messages import Option
from fastlin.model.batches import threads_per_batch
from fastlin.model.model import Model, load, predictor_of, with_passages
from fastlin.model.passages import check_passages, for_filtering
from fastlin.model.tensors import file_parts
from fastlin.options import HashOptions, checked


def curate(
    paths: Any,
    output: Location | None = None,
    *,
    models: Mapping[str, Any],
    where: str | Sequence[str] = (),
    keep_fraction: float | None = None,
    by: str | None = None,
    per: str | None = None,
    passages: str | Sequence[str] | Mapping[str, str] | None = None,
    dropped: Location | None = None,
    report: Location | None = None,
    sample: int | None = None,
    overwrite: bool = False,
    client: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score a corpus with several models, write the rows to keep, and return the counts.

    `models` names each model: its file, a `Model` or a fitted estimator. A row is kept if it meets
    every condition of `where`, such as `"lang.en>=0.65"` or `"topic!=adverts"`, and is then among
    the best `keep_fraction` `by` a score such as `"quality.good"`, of all rows or `per` model's
    label or column. The other rows go to `dropped`, if that is given.

    `passages` is "mean", "max" or "whole", or a dict of those by model. `report` is an HTML file.
    With `sample`, only so many rows are scored, and none is written. `options` are those of `read`,
    and `output_format`, `columns` and `escape_formulas`. `paths` may also be a corpus from `read`.
    """
    _check_choices(output, keep_fraction, by, per, sample, client)
    checked(HashOptions(n_jobs=n_jobs), HashOptions)
    of_writing = {
        it.name: options.pop(it.name) for it in fields(WriteOptions) if it.name in options
    }
    if isinstance(paths, Corpus) and options:
        raise TypeError(f"a corpus has its own options; pass {min(options)!r} to `read`")
    corpus = paths if isinstance(paths, Corpus) else read(paths, **options)
    models = _named(models)
    loaded = _loaded(models, passages, n_jobs if sample else threads_per_batch(corpus, n_jobs))
    corpus = _as_trained(corpus, loaded)
    _check_outputs([output, dropped, report], corpus, models)
    if per is not None and per not in models:
        refuse_pipe(corpus)
        per = find_column(corpus, str(per))
        if per in models:
            raise ValueError(f"a column and a model are both named {per!r}; rename the model")
    curator = Curator(loaded, [str(it) for it in listed(where)], by, per)
    judged = {name: predictor_of(model).passages for name, model in loaded.items()}
    new_watcher = None
    if report is not None:
        _prepare_report(as_path(report), corpus)
        new_watcher = Findings

    with progress.shown(verbose):
        if sample is None:
            versions = [(name, _version(model)) for name, model in models.items()]
            summary = score_shards(
                corpus,
                as_path(output or ""),
                curator,
                WriteOptions(**of_writing),
                scoring_key=repr((versions, judged, curator.steps, by, per)),
                run=None if client is None else runner(client),
                keep_fraction=keep_fraction,
                n_jobs=n_jobs,
                overwrite=overwrite,
                dropped=None if dropped is None else as_path(dropped),
                new_watcher=new_watcher,
            )
        else:
            summary = try_sample(corpus, sample, Sieve(curator, None, new_watcher), keep_fraction)
    if report is not None:
        write_report(report, summary, judged, per, is_sample=sample is not None)
    return _counts(summary, per) | {"passages": judged}


def _check_choices(
    output: Any, fraction: float | None, by: Any, per: Any, sample: Any, client: Any
) -> None:
    check_fraction(fraction)
    if fraction is not None and by is None:
        advice = Option("by", placeholder="NAME.LABEL") + ", or a regressor's name"
        raise ValueError(Option("keep_fraction") + " needs a score to rank by; pass " + advice)
    for name, value in ("by", by), ("per", per):
        if fraction is None and value is not None:
            raise ValueError(Option(name) + " is for " + Option("keep_fraction") + "; pass both")
    if sample is None and output is None:
        advice = Option("sample", placeholder="N") + " to try some rows and write none"
        raise ValueError("pass " + Option("output") + ", where the kept rows go, or " + advice)
    if sample is not None and (not isinstance(sample, Integral) or int(sample) < 1):
        raise ValueError(Option("sample") + f" must be a number of rows, not {sample!r}")
    if sample is not None and client is not None:
        cluster = Option("scheduler", python="client")
        raise ValueError(Option("sample") + " is scored on this machine; drop " + cluster)


def _named(models: Any) -> dict[str, Any]:
    """A fitted estimator stands for its model."""
    if not isinstance(models, Mapping) or not models:
        raise ValueError(Option("models") + " must give at least one model, and a name for each")
    for name in models:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise ValueError(f"a model's name has only letters, digits, _ and -, unlike {name!r}")
    return {name: getattr(given, "model_", given) for name, given in models.items()}


def _loaded(models: Mapping[str, Any], passages: Any, n_jobs: int | None) -> dict[str, Model]:
    asked = _asked_passages(passages, models)
    loaded = {}
    for name, given in models.items():
        if isinstance(given, Model):
            model = Model(predictor_of(given).with_threads(n_jobs))
        else:
            model = load(given, n_jobs=n_jobs)
        usual = asked.get("", for_filtering(predictor_of(model)))
        loaded[name] = with_passages(model, asked.get(name, usual))
    return loaded


def _asked_passages(passages: Any, models: Mapping[str, Any]) -> dict[str, str]:
    """By the models' names. The empty name stands for all the others."""
    if isinstance(passages, Mapping):
        passages = [f"{name}={way}" for name, way in passages.items()]
    asked: dict[str, str] = {}
    for each in listed(passages):
        name, _, way = map(str.strip, str(each).rpartition("="))
        check_passages(way)
        if name and name not in models:
            raise ValueError(Option("passages", each) + f": no model is named {name!r}")
        if asked.setdefault(name, way) != way:
            raise ValueError(Option("passages") + f" is both {asked[name]} and {way}; pass one")
    return asked


def _as_trained(corpus: Corpus, models: dict[str, Model]) -> Corpus:
    """The rows are read once, so all models of one text get the same. Others find their fields."""
    predictors = [predictor_of(model) for model in models.values()]
    of_text = [it for it in predictors if not it.fields.names] or predictors[:1]
    columns = {tuple(each.describe().get("text_columns") or ()) for each in of_text}
    if len(columns) > 1 and not listed(options_of(corpus).text):
        raise ValueError("the models learned from different columns; name the text's with " + TEXT)
    by_role = zip(*(it.fields for it in predictors), strict=True)
    table = Fields(*(tuple(dict.fromkeys(chain(*names))) for names in by_role))
    if twice := [name for name in table.names if table.names.count(name) > 1]:
        raise ValueError(f"the models give the column {twice[0]!r} different roles; run each alone")
    shares_rows = bool(table.names) and not of_text[0].fields.names
    return with_model_columns(corpus, min(columns, key=len), table, shares_rows)


def _check_outputs(outputs: list[Any], corpus: Corpus, models: Mapping[str, Any]) -> None:
    """No output may replace a model or an input."""
    inputs = [as_path(model) for model in models.values() if not isinstance(model, Model)]
    identities = {holder_of(path).identity(path) for path in inputs}
    identities |= {source.filesystem.identity(source.path) for source in sources_of(corpus)}
    for path in (as_path(it) for it in outputs if it not in (None, STDOUT)):
        if filesystem_of(path).identity(path) in identities - {None}:
            raise ValueError(f"{shown(path)} is an input; choose another output")


def _prepare_report(path: str, corpus: Corpus) -> None:
    if not path.lower().endswith((".html", ".htm")):
        raise ValueError(f"{shown(path)}: the report is written as HTML; end the name in .html")
    refuse_inside_inputs(sources_of(corpus), [path])
    filesystem_of(path).prepare([path])
    filesystem_of(path).check_writable(path)


def _version(model: Location | Model) -> str:
    if not isinstance(model, Model):
        return digest(model)
    content = hashlib.sha256()
    for part in file_parts(*predictor_of(model).pack()):
        content.update(part)
    return content.hexdigest()


def _counts(summary: Summary, per: str | None) -> dict[str, Any]:
    counts = {
        "rows": summary.rows,
        "bytes": summary.bytes,
        "kept": summary.kept,
        "kept_bytes": summary.kept_bytes,
        "dropped": [{"by": by, "rows": rows, "bytes": size} for by, rows, size in summary.dropped],
        "skipped": summary.skipped,
        "problems": summary.problems,
        "written": summary.written,
        "reused": summary.reused,
    }
    if summary.cutoffs is None:
        return counts
    if per is None:
        return counts | {"threshold": summary.threshold}
    groups = [
        {"group": name, "rows": it.rows, "kept": it.kept, "threshold": it.threshold}
        for name, it in summary.cutoffs.items()
    ]
    return counts | {"groups": groups}
