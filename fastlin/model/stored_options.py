"""Options as the JSON values of a model's header."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from fastlin.io.options import ReadOptions
from fastlin.options import checked


def stored_options(options: Any) -> dict[str, Any]:
    """The same values however their numbers were typed."""

    def plain(value: Any, default: Any = None) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, Mapping):
            return sorted(([plain(k), float(v)] for k, v in value.items()), key=repr)
        if isinstance(value, tuple | list):
            return list(map(int, value))
        if isinstance(default, float):
            return "inf" if value == math.inf else float(value)
        return value if isinstance(value, str | int | float) else None

    kept = (each for each in fields(options) if each.metadata["stored"])
    return {each.name: plain(getattr(options, each.name), each.default) for each in kept}


def restored_options(kind: Any, stored: dict[str, Any]) -> Any:
    def typed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return dict(value) if name == "class_weight" else tuple(value)
        return math.inf if value == "inf" else value

    known = stored.keys() & {each.name for each in fields(kind)}  # A later release may add some.
    return checked(kind(**{name: typed(name, stored[name]) for name in known}), kind)


def stored_text_columns(header: dict[str, Any]) -> tuple[str | int, ...]:
    columns = list(header.get("text_columns", []))
    checked(ReadOptions(text=columns or None), ReadOptions)
    return tuple(columns)
