"""Faster stand-ins for scikit-learn's hashers, with the same parameters and the same matrices."""

from fastlin.compat.hasher import FeatureHasher
from fastlin.compat.vectorizer import HashingVectorizer

__all__ = ["FeatureHasher", "HashingVectorizer"]
