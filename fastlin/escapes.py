"""Users' text, made safe to show in a terminal."""

import re
from typing import Any

# Controls, line separators, lone surrogates, and the marks that reverse the text after them.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: Any) -> str:
    r"""
    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))
