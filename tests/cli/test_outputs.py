"""Outputs that can't be written, or that replace a file."""

import os
import resource
import subprocess

import pytest
from corpora import command, run, topics, write_jsonl

import fastlin
from fastlin.atomic import replacing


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
