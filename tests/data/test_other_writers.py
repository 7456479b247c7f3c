"""Files as other programs write them."""

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import fastlin
from fastlin.data.corpus import batches


def test_libsvm_rows_with_no_label_among_rows_with_several(tmp_path):
    X, y = np.diag([1.0, 2, 3]), np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]])
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"), multilabel=True)
    [(matrix, labels)] = fastlin.read(tmp_path / "a.svm")
    assert labels == [[], ["0", "2"], ["1"]]
    np.testing.assert_array_equal(matrix.toarray(), X)


@pytest.mark.parametrize(("line", "problem"), [(" 2:1", "missing"), ("1\v2 1:2", "not LIBSVM")])
def test_bad_libsvm_labels(tmp_path, line, problem):
    (tmp_path / "a.svm").write_text(f"1 1:1\n{line}\n0 3:4\n")
    corpus = fastlin.read(tmp_path / "a.svm", skip_bad_rows=True)
    [(matrix, labels)] = corpus
    assert (matrix.toarray().tolist(), labels) == ([[0, 1, 0, 0], [0, 0, 0, 4]], ["1", "0"])
    assert problem in corpus.problems[0]


def test_a_survey_keeps_the_long_name_of_its_column(tmp_path):
    question = "And why, please? " * 100 + "Thanks"
    (tmp_path / "a.csv").write_text(f'text,label,"{question}"\nfine,good,because\n')
    [batch] = batches(fastlin.read(tmp_path / "a.csv"), labelled=False, columns=True)
    assert batch.columns.column_names == ["text", "label", question]
