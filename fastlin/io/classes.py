"""A label for each group of files, as in `read({"good": "wiki/", "poor": ["a/", "b/"]})`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fastlin.io import arrays
from fastlin.io.batch import Batch
from fastlin.io.filesystems.paths import OpenFile
from fastlin.io.sources import Paths, Source, find_class_files
from fastlin.io.streams import shown


def class_sources(classes: Mapping[Any, Paths], format: str | None) -> list[Source]:
    """The files of every class, each with its label."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    _check_labels(labels)
    sources = []
    label_of: dict[str | int, Any] = {}
    for label, paths in zip(labels, classes.values(), strict=True):
        for source in find_class_files(paths, format):
            earlier = label_of.setdefault(_identity(source), label)
            if earlier != label:
                problem = f"is in two classes, {earlier!r} and {label!r}"
                raise ValueError(f"{shown(source.path)} {problem}; give it to one")
            sources.append(source._replace(label=label))
    return sources


def _identity(source: Source) -> str | int:
    """Open files may share a name."""
    return id(source.path.file) if isinstance(source.path, OpenFile) else source.absolute().path


def _check_labels(labels: list[Any]) -> None:
    if not labels:
        raise ValueError("there are no files to read: the dict of classes is empty")
    for label in labels:
        if not isinstance(label, str | int):
            raise TypeError(f"the class {label!r} is not a str, an int or a bool")
        if type(label) is not type(labels[0]):
            raise TypeError(f"the classes {labels[0]!r} and {label!r} differ in type; use one")
        if isinstance(label, str) and not label.strip():
            raise ValueError("a class has no name; give it one")


def with_class(batch: Batch, label: str | int, numeric: bool) -> Batch:
    """The rows, all with this label. For a regressor, it is their target."""
    if numeric:
        one = arrays.to_arrow(np.array([_as_target(label)]))
    elif isinstance(label, str):
        one = arrays.from_bytes([label.encode()])
    else:
        one = arrays.to_arrow(np.array([label], bool if isinstance(label, bool) else np.int64))
    return batch._replace(labels=one.take(arrays.to_arrow(np.zeros(batch.rows, np.int32))))


def _as_target(label: str | int) -> float:
    with suppress(ValueError):
        if math.isfinite(target := float(label)):
            return target
    raise ValueError(f"a regressor needs a number for each group, not {label!r}")
