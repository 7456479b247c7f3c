"""Faster stand-ins for scikit-learn's hashers and for the `fasttext` module.

Each is imported on first use, so that `fasttext` doesn't wait for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastlin.compat import fasttext as fasttext
    from fastlin.compat.hasher import FeatureHasher
    from fastlin.compat.vectorizer import HashingVectorizer

__all__ = ["FeatureHasher", "HashingVectorizer"]  # `import *` must not replace a real `fasttext`.

_HOMES = {"FeatureHasher": "hasher", "HashingVectorizer": "vectorizer"}


def __getattr__(name: str) -> Any:
    if name == "fasttext":
        return import_module("fastlin.compat.fasttext")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastlin.compat' has no attribute {name!r}")
    return getattr(import_module(f"fastlin.compat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "fasttext"]
