"""Shell commands for messages, which convert a file into one that fastlin reads."""

import posixpath
import re
import shlex

from fastlin.io.compression import CODECS
from fastlin.io.filesystems.paths import is_url
from fastlin.io.sources import parse_name
from fastlin.io.streams import STDIN, shown

_DECOMPRESS = {"gzip": "gzip -dc", "zstd": "zstd -dc", "bz2": "bzip2 -dc"}


def conversion(program: list[str], file: str, extension: str) -> str:
    """A command that passes a file through a program, to end a message with.

    >>> conversion(["jq", "-c", ".rows[]"], "data/a.json.gz", ".jsonl")
    "gzip -dc < data/a.json.gz | jq -c '.rows[]' > a.converted.jsonl"
    """
    name = parse_name(file)
    command = shlex.join(program)
    if file == shown(STDIN):
        return f"... | {command} > converted{extension}"
    if is_url(file):
        return f"download it, and run {conversion(program, posixpath.basename(file), extension)}"
    output = shlex.quote(f"{posixpath.basename(name.stem)}.converted{extension}")
    if codec := CODECS.get(name.compression.lower()):
        return f"{_DECOMPRESS[codec]} < {shlex.quote(file)} | {command} > {output}"
    return f"{command} < {shlex.quote(file)} > {output}"


def literal(text: str) -> str:
    r"""Text that stands for itself on either side of Perl's s///.

    >>> print(literal("__label__"), literal("$/\u00a0"))
    __label__ \$\/\xc2\xa0
    """
    escaped = re.sub(r"[^\w\x80-\U0010ffff]", r"\\\g<0>", text)
    return escaped.encode().decode("ascii", "backslashreplace")
