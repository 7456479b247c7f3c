"""Compiling ahead, by using tiny models of every kind."""
