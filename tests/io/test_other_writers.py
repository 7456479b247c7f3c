"""Files as other programs write them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

import fastlin
from fastlin.io.corpus import batches


def test_libsvm_rows_with_no_label_among_rows_with_several(tmp_path):
    X, y = np.diag([1.0, 2, 3]), np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]])
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"), multilabel=True)
    [(matrix, labels)] = fastlin.read(tmp_path / "a.svm")
    assert labels == [[], ["0", "2"], ["1"]]
    np.testing.assert_array_equal(matrix.toarray(), X)


def test_libsvm_rows_with_no_label_before_any_comma(tmp_path):
    (tmp_path / "a.svm").write_text(" 1:1\n2 1:1\n")
    with pytest.raises(ValueError, match=r"line 1: the label is missing.*allow_empty_labels"):
        list(fastlin.read(tmp_path / "a.svm"))
    for options in {"label_separator": ","}, {"allow_empty_labels": True}:
        [(_, labels)] = fastlin.read(tmp_path / "a.svm", **options)
        assert labels == [[], ["2"]]


@pytest.mark.parametrize("ids", [[1, 2, 3], [-1, -20, 0]])
def test_libsvm_rows_with_a_query_id_and_no_label(tmp_path, ids):
    X, y = np.diag([1.0, 2, 0]), np.array([[0, 0, 0], [1, 0, 1], [0, 0, 0]])
    dump_svmlight_file(X, y, str(tmp_path / "rows"), multilabel=True, query_id=ids, comment="hi")
    [(matrix, labels)] = fastlin.read(tmp_path / "rows")
    assert labels == [[], ["0", "2"], []]
    np.testing.assert_array_equal(matrix.toarray(), X[:, :2])


@pytest.mark.parametrize(("line", "problem"), [(" 2:1", "missing"), ("1\v2 1:2", "not LIBSVM")])
def test_bad_libsvm_labels(tmp_path, line, problem):
    (tmp_path / "a.svm").write_text(f"1 1:1\n{line}\n0 3:4\n")
    corpus = fastlin.read(tmp_path / "a.svm", skip_bad_rows=True)
    [(matrix, labels)] = corpus
    assert (matrix.toarray().tolist(), labels) == ([[0, 1, 0, 0], [0, 0, 0, 4]], ["1", "0"])
    assert problem in corpus.problems[0]


def test_a_libsvm_value_too_large_to_train_on_is_a_bad_row(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1e15\n2 1:-1e16\n3 1:1e999\n4 1:2\n")
    corpus = fastlin.read(tmp_path / "a.svm", skip_bad_rows=True)
    assert fastlin.NaiveBayes().fit(corpus).classes_.tolist() == ["1", "4"]
    assert "a.svm, line 2: a value is too large" in corpus.problems[0]


def test_a_survey_keeps_the_long_name_of_its_column(tmp_path):
    question = "And why, please? " * 100 + "Thanks"
    (tmp_path / "a.csv").write_text(f'text,label,"{question}"\nfine,good,because\n')
    [batch] = batches(fastlin.read(tmp_path / "a.csv"), labelled=False, columns=True)
    assert batch.columns.column_names == ["text", "label", question]


def pairs(corpus):
    return sorted(pair for batch in corpus for pair in zip(*batch, strict=True))


@pytest.mark.parametrize(("key", "label"), [("label", None), ("Label", None), ("kind", "kind")])
def test_parquet_partitioned_by_label(tmp_path, key, label):
    rows = {"text": ["a", "b", "c"], key: ["x/é =", "007", None], "url": ["u", "v", "w"]}
    table = pa.table(rows | {"year": [1, 2, 3]})
    pq.write_to_dataset(table, tmp_path, partition_cols=[key, "year"])
    corpus = fastlin.read(tmp_path, label=label, skip_bad_rows=True)
    assert pairs(corpus) == [("a", "x/é ="), ("b", "007")]
    assert "the label is missing" in corpus.problems[0]
    found = batches(corpus, labelled=False, columns=True)
    assert [batch.columns.column_names for batch in found] == [["text", "url"]] * 3


@pytest.mark.parametrize(("folder", "column"), [("label=no", "LABEL"), ("lang=no", "category")])
def test_a_partition_leaves_a_stored_label_alone(tmp_path, folder, column):
    (tmp_path / folder).mkdir()
    pq.write_table(pa.table({"text": ["a"], column: ["yes"]}), tmp_path / folder / "0.parquet")
    assert pairs(fastlin.read(tmp_path)) == [("a", "yes")]


def test_a_partition_beside_a_column_with_a_usual_name_asks_for_a_choice(tmp_path):
    table = pa.table({"text": ["a"], "lang": ["en"], "label": ["yes"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["label"])
    with pytest.warns(UserWarning, match="column 'lang', not from the label= folders"):
        assert pairs(fastlin.read(tmp_path)) == [("a", "en")]
    assert pairs(fastlin.read(tmp_path, label="label")) == [("a", "yes")]


def written(path, **columns):
    try:
        pq.write_table(pa.table(columns), path)
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow can't write the type")
    return path


@pytest.mark.parametrize("kind", [pa.list_view, pa.large_list_view])
def test_parquet_labels_in_list_views(tmp_path, kind):
    labels = pa.array([["x"], ["y", "z"]], kind(pa.string()))
    path = written(tmp_path / "a.parquet", text=["a", "b"], label=labels)
    assert pairs(fastlin.read(path)) == [("a", ["x"]), ("b", ["y", "z"])]


@pytest.mark.parametrize("values", [[["1"], ["2"]], ["1", "2"]])
def test_parquet_rows_with_wrapped_string_views_can_be_dropped(tmp_path, values):
    if values[0] == "1" and not hasattr(pa, "json_"):
        pytest.skip("this pyarrow has no JSON type")
    kind = pa.json_(pa.string_view()) if values[0] == "1" else pa.list_(pa.string_view(), 1)
    path = written(tmp_path / "a.parquet", text=[None, "b"], more=pa.array(values, kind))
    [batch] = batches(fastlin.read(path, skip_bad_rows=True), labelled=False, columns=True)
    assert batch.columns["more"].to_pylist() == values[1:]
