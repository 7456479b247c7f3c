"""The commands that explain a saved model, or rewrite it in another form."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import typer

from fastlin.cli.flags import Json, ModelFile, Output, chosen, flag, with_flags
from fastlin.cli.inputs import check_output, open_corpus, open_model
from fastlin.cli.output import announce_compiling, say, show, table
from fastlin.escapes import printable
from fastlin.io.files import name_of, size_of
from fastlin.io.options import Fields, ReadOptions
from fastlin.options import parse_size

_SAMPLE_BYTES = 50_000_000
_NGRAMS = 10


def _sample(corpus: Any) -> Any:
    """The first texts or rows of a table, up to about `_SAMPLE_BYTES`."""
    from fastlin.io.corpus import batches
    from fastlin.io.tables import gathered

    found, size = [], 0
    for batch in batches(corpus, labelled=False):
        if batch.texts is None:
            raise ValueError("--sample needs text, and a LIBSVM file has none")
        found.append(data := batch.texts if batch.fields is None else batch.fields)
        if (size := size + data.nbytes + batch.rows) > _SAMPLE_BYTES:
            break
    return gathered(found)


def _row(text: str, fields: Fields) -> Any:
    """A model of a table takes a row as a JSON object."""
    with suppress(ValueError, RecursionError):
        if fields.names and isinstance(row := json.loads(text), dict):
            return row
    if not fields.are_texts:
        example = json.dumps(dict.fromkeys(fields.names, "..."), ensure_ascii=False)
        raise ValueError(f"this model needs a row, not a bare text; write it as JSON: {example}")
    return text


@with_flags(ReadOptions)
def explain(
    model: ModelFile,
    texts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TEXT...",
            help="Texts, or a table's rows as JSON; - is one on each line of stdin.",
        ),
    ] = None,
    for_label: Annotated[
        str | None,
        typer.Option("--for", metavar="LABEL", help="Explain this label instead of the best."),
    ] = None,
    sample: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="List each class's strongest n-grams in this text."),
    ] = None,
    top_k: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="How many n-grams for each text or class. Default: 10."
        ),
    ] = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Show the n-grams behind a text's label, or each class's."""
    from rich.console import Console

    from fastlin.dataset.labels import require_label
    from fastlin.model.model import predictor_of

    loaded = open_model(model)
    if bool(texts) == bool(sample):
        raise ValueError("give either texts to explain, or --sample FILE for the strongest n-grams")
    if texts and (stray := list(chosen(ReadOptions, given))):
        raise ValueError(f"{flag(stray[0])} is for reading --sample FILE; drop it to explain texts")
    if name := next(filter(os.path.isfile, texts or []), None):
        say(f"warning: explaining the text {name!r}; for that file, pass --sample, or - and < FILE")
    if sample:
        corpus = open_corpus(sample, given, model=loaded, reads_labels=False)
        found = loaded.top_features(_sample(corpus), top_k or _NGRAMS)
        classes = list(found)
        wanted = classes if for_label is None else [classes[require_label(for_label, classes)]]
        features = [{"label": k, **each._asdict()} for k in wanted for each in found[k]]
        rows = [(it["label"], f"{it['weight']:.3f}", " | ".join(it["ngrams"])) for it in features]
        show(features, as_json, table([("label", "weight", "n-grams of one bucket"), *rows], False))
    for text in (line.rstrip("\n") for line in sys.stdin) if texts == ["-"] else texts or []:
        why = loaded.explain(_row(text, predictor_of(loaded).fields), for_label)
        if as_json:
            facts = vars(why) | {"shares": dict(islice(why.shares.items(), top_k))}
            print(json.dumps({k: v for k, v in facts.items() if k[0] != "_"}))
        else:
            Console(highlight=False).print(replace(why, _listed=top_k or _NGRAMS), "", sep="\n")


def compress(
    model: ModelFile,
    output: Output,
    max_bytes: Annotated[str, typer.Option(metavar="SIZE", help="The largest file.")] = "2MB",
    as_json: Json = False,
) -> None:
    """Prune and round a model until its file is small.

    One of fastText's .bin files becomes a .ftz file.
    """
    from fastlin.model.fasttext.quantising import within
    from fastlin.model.fasttext.writer import write_stored
    from fastlin.model.file import open_file
    from fastlin.model.model import Model, predictor_of

    announce_compiling()
    full, stored = open_file(model, n_jobs=None)
    check_output(output, model, kind="model" if stored is None else "quantised model")
    if stored is None:
        small = Model(full).compress(max_bytes)
        small.save(output)
        kept = predictor_of(small).n_features
    else:
        stored = within(stored, parse_size(max_bytes), n_jobs=None)
        write_stored(stored, output)
        kept = len(stored.input)
    features = full.n_features
    size = size_of(output)
    name = printable(name_of(output))
    text = f"Kept {kept:,} of {features:,} features in {name} ({size:,} bytes)."
    show({"bytes": size, "features": kept}, as_json, text)


def convert(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .bin or .ftz file.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Rewrite a fastText model in fastlin's format.

    Its answers stay the same.
    """
    check_output(output, model)
    open_model(model).save(output)
    before, after = size_of(model), size_of(output)
    text = f"Wrote {printable(name_of(output))} ({after:,} bytes, from {before:,})."
    show({"bytes": after, "original_bytes": before}, as_json, text)
