"""Sparse weights: trained a label at a time, and scored through an inverted index."""
