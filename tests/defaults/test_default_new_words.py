"""Texts of words that training never saw, whether or not a class is made of such."""

import json
from random import Random

import numpy as np
import pytest
from corpora import ROOT
from seeded_corpora import (
    COMMON,
    SHARES,
    STAGES,
    TEST,
    TRAIN,
    VARIANTS,
    WORDS,
    as_numbers,
    classifier,
    documents,
    every_case,
    every_dense_case,
    gibberish,
    letters,
    shuffled,
    trained,
    usual_model,
    with_tags,
)

import fastlin
from fastlin import TextClassifier, TextRegressor

# A class whose rows are made of new words.


def keyboard_mash(rows, seed):
    chance = Random(seed)
    keys = "qwertyuiop", "asdfghjkl", "zxcvbnm"
    return [
        " ".join(letters(chance, chance.choice(keys)) for _ in range(chance.randint(1, 6)))
        for _ in range(rows)
    ]


@every_case
@pytest.mark.parametrize(("junk", "rows"), [(gibberish, 1000), (keyboard_mash, 130)])
def test_a_class_of_new_words_is_found(junk, rows, variant, stage):
    data = shuffled(TRAIN[0] + junk(rows, 0), TRAIN[1] + ["junk"] * rows)
    model = classifier(data, variant, stage)
    assert np.mean(model.predict(junk(500, 1)) == "junk") >= 0.95
    assert np.mean(model.predict(TEST[0]) == "junk") < 0.01


@pytest.mark.parametrize("stage", STAGES)
def test_junk_is_found_beside_one_larger_class(stage):
    data = shuffled(TRAIN[0] + gibberish(2000, 0), ["good"] * 3000 + ["junk"] * 2000)
    model = classifier(data, "default", stage)
    assert np.mean(model.predict(gibberish(500, 1)) == "junk") >= 0.95
    assert np.mean(model.predict(TEST[0]) == "good") > 0.99


@every_case
def test_junk_is_found_among_several_labels(variant, stage):
    data = shuffled(TRAIN[0] + gibberish(400, 0), with_tags(TRAIN[1]) + [["junk"]] * 400)
    predicted = classifier(data, variant, stage).predict(gibberish(500, 1))
    assert np.mean([labels == ["junk"] for labels in predicted]) >= 0.95


@every_dense_case
def test_junk_gets_the_number_that_junk_had(variant, stage):
    data = shuffled(TRAIN[0] + gibberish(400, 0), as_numbers(TRAIN[1]) + [-5.0] * 400)
    model = trained(TextRegressor(**VARIANTS[variant]), *data, stage)
    assert np.mean(abs(model.predict(gibberish(500, 1)) + 5) < 1) >= 0.95


@every_case
def test_a_rare_class_of_short_texts_is_found(variant, stage):
    """Such as the cookie banners among a crawl's pages."""
    banners = documents([9] * 380, seed=2, length=5, signal=0.7)
    data = shuffled(TRAIN[0] + banners[:80], TRAIN[1] + ["banner"] * 80)
    assert np.mean(classifier(data, variant, stage).predict(banners[80:]) == "banner") > 0.8


# Gibberish, where training had none.


@every_case
def test_gibberish_gets_the_class_shares(variant, stage):
    model = usual_model(variant, stage)
    np.testing.assert_allclose(model.predict_proba(gibberish(500, 2)).mean(0), SHARES, atol=0.05)
    assert np.mean(model.predict_proba(gibberish(1000, 3, (3, 3))).max(1) > 0.9) <= 0.05


@every_case
def test_gibberish_gets_the_share_of_each_of_several_labels(variant, stage):
    model = classifier((TRAIN[0], with_tags(TRAIN[1])), variant, stage)
    expected = [*SHARES, SHARES[0] + SHARES[2]]
    np.testing.assert_allclose(model.predict_proba(gibberish(500, 2)).mean(0), expected, atol=0.05)


@every_dense_case
def test_gibberish_gets_the_mean_number(variant, stage):
    numbers = as_numbers(TRAIN[1])
    model = trained(TextRegressor(**VARIANTS[variant]), TRAIN[0], numbers, stage)
    assert abs(model.predict(gibberish(500, 2)) - np.mean(numbers)).mean() < 0.1


@pytest.mark.parametrize("weights", ["dense", "sparse"])
def test_names_that_are_all_new_are_classified_by_their_characters(weights):
    def names(rows, seed):
        chance = Random(seed)
        labels = chance.choices(["ova", "sson", "elli"], k=rows)
        return [letters(chance) + ending for ending in labels], labels

    model = TextClassifier(char_ngram_range=(2, 4), weights=weights).fit(*names(1500, 0))
    texts, labels = names(500, 1)
    assert model.familiarity(texts).max() == 0
    assert model.score(texts, labels) > 0.95
    assert model.predict_proba(texts).max(1).mean() > 0.9


# Familiarity.


@every_case
def test_familiarity_is_the_share_of_known_words(variant, stage):
    model = usual_model(variant, stage)
    known, new = WORDS[COMMON : COMMON + 4].tolist(), gibberish(4, 4, (1, 1))
    texts = [" ".join(known[:count] + new[count:]) for count in range(5)]
    assert model.familiarity(texts).tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert model.familiarity(TEST[0]).mean() > 0.9
    assert model.familiarity(gibberish(500, 5)).max() == 0
    assert (model.familiarity([""]).tolist(), model.familiarity([]).shape) == ([0], (0,))


def test_words_of_a_later_batch_become_familiar_but_not_to_an_earlier_model():
    new = gibberish(20, 6)
    estimator = TextRegressor().partial_fit(TRAIN[0], as_numbers(TRAIN[1]))
    earlier = estimator.model_
    assert estimator.partial_fit(new, [1.0] * 20).familiarity(new).min() == 1
    assert earlier.familiarity(new).max() == 0


def test_a_released_model_tells_its_own_words_from_gibberish():
    folder = ROOT / "tests/release/models"
    model = fastlin.load(folder / "multiclass.v1.fastlin")
    own = model.familiarity(json.loads((folder / "expected.json").read_text())["texts"][:3])
    strange = model.familiarity(gibberish(200, 7))
    assert 0 <= strange.min() <= strange.mean() < 0.1
    assert 0.5 < own.mean() <= own.max() <= 1
