"""Learning from a table in memory, with every kind of model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from corpora import topics
from made_up_tables import labelled, reviews
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastlin
from fastlin import NBSVM, LinearClassifier, NaiveBayes, TextClassifier, TextRegressor
from fastlin.training import tables

TRAIN, TEST = labelled(), labelled(seed=1)


@pytest.fixture(scope="module")
def model():
    return TextClassifier().fit(*TRAIN).model_


def as_bytes(estimator, folder):
    estimator.save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"char_ngram_range": None},
        {"ngram_range": None},
        {"min_count": 3},
        {"tf": "binary", "weighting": "idf"},
        {"norm": "none"},
        {"estimator": NBSVM()},
        {"estimator": NaiveBayes()},
        {"estimator": LinearClassifier(loss="logistic", solver="lbfgs")},
    ],
    ids=str,
)
def test_every_field_is_learned_from_and_explained(options):
    classifier = TextClassifier(**options).fit(*TRAIN)
    of_texts = TextClassifier(**options).fit(TRAIN[0][["Title", "Body"]], TRAIN[1])
    assert classifier.score(*TEST) > of_texts.score(*TEST) + (0.15 if not options else 0.03)
    # What no field explains is the same for every row.
    rest = [classifier.explain(TEST[0].iloc[row], "yes").intercept for row in range(8)]
    assert np.ptp(rest) < 1e-4


def test_other_targets_and_sparse_weights():
    (frame, scores), (new, truth) = reviews(2000), reviews(seed=1)
    assert TextRegressor().fit(frame, scores).score(new, truth) > 0.9

    def tags(rows):
        return [[f"size {a}", f"member {b}"] for a, b in rows[["Size", "Member"]].to_numpy()]

    assert TextClassifier().fit(frame, tags(frame)).score(new, tags(new)) > 0.98
    sparse = TextClassifier(weights="sparse").fit(frame, frame["Age"] * 2 + frame["Member"])
    assert sparse.score(new, new["Age"] * 2 + new["Member"]) > 0.98
    assert next(iter(sparse.explain(new[:1]).shares)).startswith(("Age: ", "Member: "))


def test_one_telling_field_is_not_lost_among_useless_ones():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(150, size=(3000, 20))).add_prefix("c").astype("category")
    labels = frame["c0"].cat.codes % 2
    frame = frame.assign(text=topics(3000)[0], id=pd.Categorical(range(3000)))
    classifier = TextClassifier().fit(frame[:2000], labels[:2000])
    assert classifier.score(frame[2000:], labels[2000:]) > 0.99


def test_a_table_needs_no_text():
    frame, new = (it[["Size", "Member", "Price"]] for it in (TRAIN[0], TEST[0]))
    classifier = TextClassifier().fit(frame, frame["Member"] & (frame["Price"] > 20))
    assert classifier.score(new, new["Member"] & (new["Price"] > 20)) > 0.95


def test_every_library_gives_the_same_model(tmp_path):
    frame = TRAIN[0].assign(Size=TRAIN[0]["Size"].cat.rename_categories(str))
    arrow = pa.Table.from_pandas(frame)
    kinds = (
        TRAIN[0],
        arrow,
        arrow.to_batches()[0],
        pl.from_arrow(arrow),
        pa.concat_tables([arrow[:9], arrow[9:]]),
    )
    fitted = [TextClassifier().fit(table, TRAIN[1]) for table in kinds]
    assert len({as_bytes(it, tmp_path) for it in fitted}) == 1
    assert len({fitted[0].predict_proba(table).tobytes() for table in kinds}) == 1


def test_fields_are_found_by_name_in_every_method(model):
    frame = TEST[0]
    other = frame.iloc[:, ::-1].assign(When=pd.Timestamp(0), Mixed=[{}, 1] * 300)
    for method in model.predict, model.predict_proba, model.decision_function, model.familiarity:
        np.testing.assert_array_equal(method(other), method(frame))
        assert len(method(frame[:0])) == 0
    assert model.top_k(other, 2) == model.top_k(frame, 2)
    assert model.predict(frame[3:4]) == model.predict(frame)[3]
    with pytest.raises(ValueError, match="no column 'Price'"):
        model.predict(frame.drop(columns="Price"))
    for bare in ["too small"], frame["Title"]:
        with pytest.raises(ValueError, match=r"'Size', 'Member', 'Price', 'Age', not a bare text"):
            model.predict(bare)


@pytest.mark.parametrize("cell", [pd.Timestamp(0), [1], b"a"], ids=str)
def test_other_types_are_refused_by_name(cell):
    with pytest.raises(TypeError, match="the column 'Odd' holds"):
        TextClassifier().fit(TRAIN[0].assign(Odd=[cell] * 600), TRAIN[1])


def test_a_category_is_the_same_however_it_is_typed(model):
    rows = pd.concat([TEST[0][:1]] * 6)

    def scores(sizes):
        return set(model.decision_function(rows.assign(Size=pd.array(sizes, object))).tolist())

    assert len(five := scores([5, 5.0, "5", " 5 ", "5.0", "05"])) == 1
    assert len(empty := scores([None, np.nan, "", " ", "N/A", pd.NA])) == 1
    assert five != empty != scores(["new"] * 6)
    assert scores(["5,0", "5,00"] * 3) == five != scores(["5,000"] * 6)


@pytest.mark.parametrize("kind", [int, float, str])
def test_booleans_are_one_and_zero(model, kind):
    frame = TEST[0].assign(Member=TEST[0]["Member"].astype(kind))
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(TEST[0]))
    of_numbers = TextClassifier().fit(
        frame[["Member"]].astype(bool).astype(int), np.arange(600) % 2
    )
    np.testing.assert_array_equal(
        of_numbers.predict_proba(frame), of_numbers.predict_proba(TEST[0])
    )


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([1, 7], [0, 5, 10]),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.to_datetime(["2020-01-01", "2020-01-02"]),
        [1, "other"],
    ],
    ids=["intervals", "months", "days", "mixed"],
)
def test_any_categorical_is_a_category_spelled_as_in_its_file(values, tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical([*values, None] * 20), "label": [*"abc"] * 20})
    classifier = TextClassifier().fit(frame[["kind"]], frame["label"])
    frame.to_csv(tmp_path / "rows.csv")
    assert classifier.score(fastlin.read(tmp_path / "rows.csv")) == 1


def test_half_a_surrogate_pair_is_no_obstacle():
    titles = pd.Series([title + " \ud83d" for title in TRAIN[0]["Title"]], dtype=object)
    assert TextClassifier().fit(TRAIN[0].assign(Title=titles), TRAIN[1]).score(*TEST) > 0.95


@pytest.mark.parametrize("name", ["Price %", "price"])
def test_a_missing_field_is_not_read_from_a_column_of_a_like_name(name, tmp_path):
    classifier = TextClassifier().fit(TRAIN[0].rename(columns={"Age": name}), TRAIN[1])
    TEST[0].assign(label=TEST[1]).to_csv(tmp_path / "rows.csv")
    for rows in TEST, [fastlin.read(tmp_path / "rows.csv")]:
        with pytest.raises(ValueError, match=f"there is no column '{name}'"):
            classifier.score(*rows)


def test_a_bin_is_named_by_all_its_digits():
    frame = pd.DataFrame({"day": [20240102, 20240104], "share": [0.1, 39.35]})
    shares = TextClassifier().fit(frame, ["a", "b"]).explain(frame[1:]).shares
    assert set(shares) == {"day: 20240104", "share: 39.35"}


def test_a_number_s_scale_and_outliers_do_not_matter(model):
    def stretched(frame):
        return frame.assign(Price=frame["Price"] ** 3 * 1e-9)

    other = TextClassifier().fit(stretched(TRAIN[0]), TRAIN[1])
    assert (other.predict_proba(stretched(TEST[0])) == model.predict_proba(TEST[0])).all()
    huge = [model.decision_function(TEST[0].assign(Price=it)) for it in (1e4, 1e300, np.inf)]
    assert len({it.tobytes() for it in huge}) == 1


@pytest.mark.parametrize("sampled", [False, True])
def test_bins_are_quantiles_of_all_the_rows_in_any_order(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(tables, "_SAMPLE_CELLS", 2000)
    frame = pd.DataFrame({"x": np.arange(8000), "periodic": np.arange(8000) % 9})
    classifier = TextClassifier().fit(frame, frame["x"] > 4000)
    names = [
        next(iter(classifier.explain({"x": x, "periodic": 0}).shares)) for x in range(0, 8000, 100)
    ]
    _, widths = np.unique(names, return_counts=True)
    assert len(widths) == 20
    assert 3 <= widths.min() <= widths.max() <= 5
    assert all(
        f"periodic: {k}" in classifier.explain({"x": 0, "periodic": k}).shares for k in range(9)
    )


def test_a_rare_value_beside_a_common_one_has_its_own_bin():
    x = np.append(np.zeros(990), np.arange(1, 31))
    frame = pd.DataFrame({"x": x, "y": -x, "never": np.nan})
    for name in "x", "y":
        columns = frame[[name, "never"]]
        assert TextClassifier().fit(columns, x > 0).score(columns.assign(never=1), x > 0) == 1


def test_explanations_name_the_field(model):
    row = {"Title": "Too small", "Body": "", "Size": 5, "Member": True, "Price": None, "Age": 4}
    shares = model.explain(row, "no").shares
    assert {"Body: (empty)", "Size: 5", "Member: true", "Price: (empty)", "Age: 4"} < set(shares)
    assert shares["Title: too small"] > 0 > shares["Member: true"]
    assert any(" to " in it for it in model.explain(row | {"Price": 20}).shares if "Price" in it)
    best = {it.ngrams[0] for it in model.top_features(TEST[0], 20)["yes"]}
    assert "Member: true" in best
    assert any(name.startswith("Title: lovely") for name in best)


def test_an_empty_or_strange_text_leaves_the_other_fields_their_say(model):
    for text in "", "ωψχ φυτ":
        rows = TEST[0].assign(Title=text, Body=text)
        assert np.ptp(model.predict_proba(rows)[:, 1]) > 0.5


def test_saving_pickling_compressing_and_scorers(model, tmp_path):
    frame, labels = TEST
    model.save(tmp_path / "model")
    expected = model.predict_proba(frame)
    for twin in fastlin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict_proba(frame), expected)
    assert (model.compress(6000).predict(frame) == labels).mean() > 0.9
    scorer = fastlin.Scorer(tmp_path / "model", "yes")
    np.testing.assert_array_equal(scorer(frame), expected[:, 1])
    assert scorer.add_column(pa.Table.from_pandas(frame))["score"].to_pylist() == list(
        scorer(frame)
    )
    with pytest.raises(ValueError, match="can't cut categories"):
        fastlin.Scorer(tmp_path / "model", "yes", passages="mean")


def test_learning_on_keeps_the_bins():
    classifier = TextClassifier().partial_fit(*labelled(200, 2))
    before = set(classifier.explain(TEST[0][:1]).shares)
    for seed in range(3, 8):
        frame, labels = labelled(200, seed)
        frame["Member"] = frame["Member"].map({True: "gold", False: "guest"})  # New categories.
        classifier.partial_fit(frame.iloc[:, ::-1], labels)
    assert set(classifier.explain(TEST[0][:1]).shares) == before
    renamed = TEST[0].assign(Member=np.where(TEST[0]["Member"], "gold", "guest"))
    assert classifier.score(renamed, TEST[1]) > 0.9
    with pytest.raises(ValueError, match="not a bare text"):
        classifier.partial_fit(["a"], ["yes"])


def test_a_development_set_tuning_vectors_and_scikit_learn_s_tools():
    classifier = TextClassifier().fit(*TRAIN, dev=TEST)
    assert classifier.history_[-1]["dev_score"] == pytest.approx(classifier.score(*TEST), abs=0.03)
    assert fastlin.tune(*TRAIN, seconds=1).score(*TEST) > 0.9
    vectors = fastlin.Vectors.learn(TRAIN[0]["Body"], dimensions=8)
    assert TextClassifier(vectors=vectors).fit(*TRAIN).score(*TEST) > 0.9
    pipeline = make_pipeline(FunctionTransformer(lambda it: it.drop(columns="Age")), classifier)
    assert cross_val_score(pipeline, *TRAIN, cv=3).min() > 0.88


def test_a_teacher_takes_only_texts():
    with pytest.raises(ValueError, match="a teacher doesn't go with categories or numbers"):
        fastlin.distil(*TRAIN, TEST[0], encoder=len)


def test_texts_are_told_apart_and_a_bare_text_still_works():
    frame, new = (it[["Title", "Body"]] for it in (TRAIN[0], TEST[0]))
    classifier = TextClassifier().fit(frame, frame["Title"])
    assert classifier.score(new, new["Title"]) == 1
    assert classifier.predict(["too small", "lovely fit"]).tolist() == ["too small", "lovely fit"]
    assert "too small" in classifier.explain("too small").shares


def test_a_table_of_one_text_is_that_text(tmp_path):
    texts, labels = topics()
    plain = TextClassifier().fit(texts, labels)
    frame = pd.DataFrame({"text": texts})
    assert as_bytes(TextClassifier().fit(frame, labels), tmp_path) == as_bytes(plain, tmp_path)
    named = TextClassifier().fit(frame.rename(columns={"text": "story"}), labels)
    wide = frame.assign(story=texts, text="")
    np.testing.assert_array_equal(named.predict_proba(wide), plain.predict_proba(texts))
    assert plain.score(frame.assign(n=1), labels) == plain.score(texts, labels)
    assert plain.explain(frame.iloc[0]) == plain.explain(texts[0])
    with pytest.raises(ValueError, match="can't tell which column holds the text"):
        plain.predict(pd.DataFrame({"a": texts, "b": texts}))
