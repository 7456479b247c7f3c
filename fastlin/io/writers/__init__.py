"""Scored rows as files."""
