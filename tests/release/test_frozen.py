"""What a release has promised. Add to `interface.txt` and `models/`, but change nothing there."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import typer.main

import fastlin
from fastlin import cli, compat

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "models" / "expected.json").read_text())


def signature(name, function):
    """A line for each parameter, so that a later release can add one."""
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self" and each.name[0] != "_":
            where = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
            yield f"{name}({where}{each.replace(annotation=each.empty)})"


def interface():
    for module in fastlin, compat:
        for name in module.__all__:
            thing, name = getattr(module, name), f"{module.__name__}.{name}"
            yield from signature(name, thing)
            for base in getattr(thing, "__mro__", ()):
                for key, member in vars(base).items():
                    ours = base.__module__.startswith("fastlin") and key[0] != "_"
                    if ours and isinstance(member, property):
                        yield f"{name}.{key}"
                    elif ours and inspect.isroutine(member) and not key.endswith("_request"):
                        yield from signature(f"{name}.{key}", getattr(thing, key))
    for name, command in typer.main.get_command(cli.app).commands.items():
        for parameter in command.params:
            flags = [it for it in (*parameter.opts, *parameter.secondary_opts) if it[0] == "-"]
            yield from (f"fastlin {name} {flag}" for flag in flags)


def test_the_public_names_signatures_and_flags():
    assert sorted(set(interface())) == (HERE / "interface.txt").read_text().splitlines()


@pytest.mark.kernels
@pytest.mark.parametrize("name", EXPECTED["models"])
def test_saved_models_predict_as_they_did(name):
    model, expected = fastlin.load(HERE / "models" / name), EXPECTED["models"][name]
    predicted = model.predict(EXPECTED["texts"])
    assert repr(predicted if isinstance(predicted, list) else predicted.tolist()) == repr(
        expected["labels"]
    )
    np.testing.assert_allclose(
        model.predict_proba(EXPECTED["texts"]), expected["probabilities"], atol=1e-5
    )


@pytest.mark.parametrize("name", [name for name in EXPECTED["models"] if "resumable" in name])
def test_saved_models_learn_on(name):
    classifier = fastlin.TextClassifier.load(HERE / "models" / name)
    old = ["charged twice on my invoice", "the courier lost my parcel", "reset my password"]
    classifier.partial_fit([*old, "app crashes"] * 10, ["billing", "delivery", "login", "bug"] * 10)
    assert classifier.predict(["it crashes", "a refund please"]).tolist() == ["bug", "billing"]
