"""A fastText model in fastlin's file, as docs/format-fasttext.md defines it."""

import numpy as np

from fastlin.dataset.blocks import aligned
from fastlin.features.hashing import HASH_VERSION
from fastlin.model.fasttext.state import Entries, Settings, State, padded
from fastlin.model.tensors import Header, Tensors, require

KIND = "fasttext"
_FORMAT_VERSION = 2  # The first that has kinds.


def describe(state: State) -> Header:
    return {
        "kind": KIND,
        "input": "text",
        "classes": state.entries.classes,
        "multilabel": state.settings.multilabel,
        "options": state.settings._asdict(),
        "words": state.entries.words,
        "features": len(state.table) - 1,
        "pruned": state.kept_buckets is not None,
    }


def pack(state: State) -> tuple[Header, Tensors]:
    columns = state.settings.columns(len(state.entries.labels))
    tensors = {
        "spellings": state.entries.spellings,
        "sizes": state.sizes,
        "table": np.ascontiguousarray(state.table[:-1, :columns]).reshape(-1),
        "output": state.output.reshape(-1),
    }
    if state.kept_buckets is not None:
        tensors["kept_buckets"] = state.kept_buckets
    versions = {"format_version": _FORMAT_VERSION, "hash_version": HASH_VERSION}
    return describe(state) | versions | {"label_counts": state.entries.label_counts}, tensors


def unpack(header: Header, tensors: Tensors) -> State:
    settings = Settings(**header["options"]).checked()
    entries = Entries(tensors["spellings"], header["label_counts"])
    columns = settings.columns(len(entries.labels))
    require(tensors["table"].dtype == np.float32, "weights")
    rows = tensors["table"].reshape(-1, columns)
    table = aligned(np.zeros, (len(rows) + 1, padded(columns)))
    table[:-1, :columns] = rows
    output = tensors["output"].reshape(-1, settings.dim)
    return State(settings, entries, tensors.get("kept_buckets"), table, tensors["sizes"], output)
