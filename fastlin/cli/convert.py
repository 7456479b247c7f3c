"""The command that rewrites one of fastText's models in fastlin's format."""

from typing import Annotated

import typer

from fastlin.cli.flags import Json
from fastlin.cli.inputs import check_output, open_model
from fastlin.cli.learn import Output
from fastlin.cli.output import show
from fastlin.escapes import printable
from fastlin.io.files import name_of, size_of


def convert(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .bin or .ftz file.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Rewrite a fastText model as a fastlin file with the same answers."""
    check_output(output, model)
    open_model(model).save(output)
    before, after = size_of(model), size_of(output)
    text = f"Wrote {printable(name_of(output))} ({after:,} bytes, from {before:,})."
    show({"bytes": after, "original_bytes": before}, as_json, text)
