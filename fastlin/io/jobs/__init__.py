"""Scoring a corpus into files, in a run that can be resumed."""
