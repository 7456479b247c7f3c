import subprocess

import pytest

from fastlin.cli.output import say
from fastlin.cli.wording import options_as_flags


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("raise `memory`", "raise --memory"),
        ("`label='topic'` or `label=2`", "--label topic or --label 2"),
        ("`skip_bad_rows=True`", "--skip-bad-rows"),
        ("`header=False`", "--no-header"),
        ("`text=['a', 'b c']`", "--text a --text 'b c'"),
        ("`ngram_range=(1, 2)`", "--ngram-range 1,2"),
        ("`class_weight={'spam': 3}`", "--class-weight spam=3"),
        ("`label_separator='|'`", "--label-separator '|'"),
        ("`label='a`b'`", "--label 'a`b'"),
        ("`C=0.5`, `top_k`, `output`", "--C 0.5, --top-k, --output"),
        ("`label=NAME`", "--label NAME"),
        ("`partial_fit`, `files`, `x=1`, `fit(X)`", "`partial_fit`, `files`, `x=1`, `fit(X)`"),
    ],
)
def test_options_are_printed_as_flags(written, printed, capsys):
    say(written)
    assert capsys.readouterr().err == printed + "\n"


@pytest.mark.parametrize("value", ["\t", "it's", "a\t'b\"\\", "$HOME", "New\u00a0York", "é *"])
def test_a_shell_reads_the_value_back(value):
    flag = options_as_flags(f"`label={value!r}`")
    assert flag.isprintable()
    echoed = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {flag}"])
    assert echoed.decode() == f"--label\n{value}\n"
