"""Outputs that can't be written, or that replace a file."""

import os
import resource
import subprocess

import pytest
from corpora import command, run, topics, write_jsonl

import fastlin
from fastlin.atomic import replacing
from fastlin.cli.inputs import check_output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "rows.jsonl", *topics())
    fastlin.TextClassifier().fit(*topics()).save("model")


def room_for(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("flags", [[], ["-o", "-"]])
def test_unbuffered_stdout_is_not_cut_short_in_silence(flags):
    with open("out", "wb") as file:
        done = subprocess.run(
            command("predict", "model", "rows.jsonl", *flags),
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=room_for(1000),
        )
    assert (done.returncode, done.stderr.splitlines()[-1:]) == (1, [b"error: File too large"])


def test_an_output_with_no_room_is_refused_before_any_row_is_read(tmp_path):
    (tmp_path / "rows.jsonl").write_text("broken\n")
    before = (tmp_path / "model").read_bytes()
    done = run("train", "rows.jsonl", "-o", "model", status=1, preexec_fn=room_for(0))
    assert done.stderr == "error: model: File too large\n"
    assert (tmp_path / "model").read_bytes() == before
    assert sorted(os.listdir()) == ["model", "rows.jsonl"]


def test_a_private_file_stays_private(tmp_path):
    os.chmod("model", 0o600)
    with replacing("model") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert (os.stat("model").st_mode & 0o777, (tmp_path / "model").read_bytes()) == (0o600, b"new")


def test_a_pipe_named_by_its_descriptor(tmp_path):
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        with open(writer, "wb"), replacing(f"/dev/fd/{writer}") as file:
            file.write(b"rows")
        assert pipe.read() == b"rows"


def in_shell(line):
    """`fastlin` and these words, which may redirect."""
    words = ["sh", "-c", f'"$@" {line}', "sh", *command()]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200)
    return done.returncode, done.stderr.splitlines()[-1:]


def test_a_file_that_the_shell_opened_is_an_input_too(tmp_path):
    before = (tmp_path / "rows.jsonl").read_bytes()
    status, [message] = in_shell("train - -o rows.jsonl < rows.jsonl")
    assert (status, "rows.jsonl is also an input" in message) == (1, True)
    status, [message] = in_shell("predict model rows.jsonl -o - >> rows.jsonl")
    assert (status, "a file that is an input" in message) == (1, True)
    assert (tmp_path / "rows.jsonl").read_bytes() == before


def test_a_text_in_a_folder_of_classes_is_an_input(tmp_path):
    (tmp_path / "mail/spam").mkdir(parents=True)
    (tmp_path / "mail/spam/1.txt").write_text("buy")
    with pytest.raises(ValueError, match="is also an input"):
        check_output("mail/spam/1.txt", fastlin.read("mail"))


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", "2< model"])
def test_closed_streams_lose_no_model(streams, tmp_path):
    with open("rows.jsonl", "a") as file:
        file.write("a bad row, which gets a warning\n")
    assert in_shell(f"train rows.jsonl --skip-bad-rows -o new {streams}") == (0, [])
    assert list(fastlin.load("new").classes_) == ["class0", "class1", "class2"]


@pytest.mark.parametrize(
    ("line", "name"), [("predict model <&-", "input"), ("predict model rows.jsonl >&-", "output")]
)
def test_a_closed_stream_that_is_needed_is_named(line, name):
    assert in_shell(line) == (1, [f"error: standard {name} is closed"])
