import json
import shutil

import pytest
from corpora import write_jsonl
from fasttext_models import examples, model_file, oracle, training_file

import fastlin
from fastlin import cli

KIND = "hs folded"
TEXTS = [text for _, text in examples(6)[:60]]


@pytest.fixture
def call(monkeypatch, capfd, tmp_path):
    """Run a command in this process, in a folder with `model.bin`."""

    def call(*arguments):
        cli.app([*map(str, arguments)], standalone_mode=False)
        return capfd.readouterr().out

    monkeypatch.chdir(tmp_path)
    shutil.copy(model_file(KIND), "model.bin")
    return call


def test_a_converted_model_gives_the_same_output(call, tmp_path):
    sizes = json.loads(call("convert", "model.bin", "-o", "model.fastlin", "--json"))
    assert sizes["bytes"] == (tmp_path / "model.fastlin").stat().st_size
    lines = training_file(KIND)
    for command, *rest in ("predict", lines), ("test", lines), ("explain", TEXTS[0]):
        assert call(command, "model.bin", *rest) == call(command, "model.fastlin", *rest) != ""
    accuracy = json.loads(call("test", "model.bin", lines, "--json"))["accuracy"]
    assert accuracy == pytest.approx(oracle(KIND).test(str(lines))[1])
    facts = json.loads(call("info", "model.fastlin", "--json"))
    assert (facts["kind"], facts["options"]["loss"]) == ("fasttext", "hs")


def test_a_space_that_fasttext_doesnt_split_at_stays_in_the_text(call, tmp_path):
    texts = [f"\u3000{text}\xa0" for text in TEXTS[:5]]
    (tmp_path / "in.txt").write_text("".join(f"__label__c0 {it}\n" for it in texts), "utf-8")
    lines = call("predict", "model.bin", "in.txt", "--json").splitlines()
    wanted = [oracle(KIND).predict(text)[1][0] for text in texts]
    assert [json.loads(line)["probability"] for line in lines] == pytest.approx(wanted, abs=1e-4)


def test_a_model_with_its_own_prefix_is_tested_on_its_own_file(call):
    model, lines = model_file("own prefix"), training_file("own prefix")
    found = json.loads(call("test", model, lines, "--label-prefix", "#", "--json"))
    assert found["accuracy"] == pytest.approx(oracle("own prefix").test(str(lines))[1])


def test_shards_are_filtered_by_a_label(call, tmp_path):
    (tmp_path / "in").mkdir()
    for part in 0, 1:
        write_jsonl(tmp_path / "in" / f"{part}.jsonl", TEXTS[part::2], ["?"] * 30)
    call("predict", "model.bin", "in", "-o", "out/", "--keep", "c5", "--threshold", "0.4")
    lines = [
        line for path in tmp_path.glob("out/*.jsonl") for line in path.read_bytes().splitlines()
    ]
    probabilities = fastlin.load("model.bin").predict_proba(TEXTS)[:, 5]
    wanted = [text for text, p in zip(TEXTS, probabilities, strict=True) if p >= 0.4]
    assert sorted(json.loads(line)["text"] for line in lines) == sorted(wanted)
    assert 0 < len(wanted) < len(TEXTS)


def test_what_needs_fastlins_own_model_is_refused(call):
    for command in (
        ("compress", "model.bin"),
        ("train", training_file(KIND), "--resume", "model.bin"),
    ):
        with pytest.raises(ValueError, match=r"(?i)a fastText model can't"):
            call(*command, "-o", "out")
    with pytest.raises(ValueError, match="also an input"):
        call("convert", "model.bin", "-o", "model.bin")
