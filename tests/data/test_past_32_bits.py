"""Counts and offsets past 2^31, reached without the bytes before them."""

import io

import numpy as np

from fastlin.data.fields import split
from fastlin.data.rows import lines_of
from fastlin.data.streams import Stream

FAR = 2**32 - 1


def test_the_numbers_of_lines():
    stream = Stream(io.BytesIO(b"a\n\xff\nc\n"), "a.txt", "utf-8")
    stream.line = FAR
    [(lines, faults)] = lines_of(stream, "utf-8")
    assert (lines.numbers.tolist(), list(faults)) == ([FAR, FAR + 2], [FAR + 1])


def test_the_numbers_of_quoted_rows():
    grid = split(b'"a\nb",c\nd,e\n', FAR, b",", quoted=True, final=True)
    np.testing.assert_array_equal(grid.rows.numbers, [FAR, FAR + 2])
