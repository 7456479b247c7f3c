"""Formats with rows of cells: CSV, TSV, Excel and ARFF."""
