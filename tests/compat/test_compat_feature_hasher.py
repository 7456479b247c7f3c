import pickle
import sys
from collections import Counter, OrderedDict
from decimal import Decimal
from inspect import signature
from random import Random
from types import MappingProxyType

import made_up_text
import numpy as np
import pytest
import sklearn
from compat.same_matrix import assert_same_matrix
from sklearn import feature_extraction
from sklearn.base import clone

from fastlin.compat import FeatureHasher


def check(rows, **options):
    expected = feature_extraction.FeatureHasher(**options).transform(rows)
    assert_same_matrix(FeatureHasher(**options).transform(rows), expected)
    assert_same_matrix(FeatureHasher(**options).fit_transform(iter(rows)), expected)


def random_rows(random):
    names = [
        made_up_text.text(random, surrogates=False)[: random.randint(0, 40)] for _ in range(30)
    ]
    names += [made_up_text.broken_utf8(random)] * random.choice([0, 0, 3])
    values = [random.uniform(-9, 9) for _ in range(9)] + [0, 1, -2, True, False, np.float32(0.1)]
    values += ["1.5", "", "é"] * random.randint(0, 1)
    sizes = random.choices([0, 1, 5, 24, 25, 90], k=10)
    return [[(random.choice(names), random.choice(values)) for _ in range(n)] for n in sizes]


def test_fuzz_against_scikit_learn():
    """3,000 rows, times FASTLIN_FUZZ."""
    random = Random(0)
    for _ in range(int(100 * made_up_text.SCALE)):
        rows = random_rows(random)
        options = {
            "n_features": random.choice([1, 5, 64, 1000, 2**20, 2**31 - 1]),
            "alternate_sign": random.random() < 0.7,
            "dtype": random.choice([np.float64, np.float32, np.int64, np.int32]),
        }
        check(rows, input_type="pair", **options)
        check([*map(dict, rows)], input_type="dict", **options)
        check([[name for name, _ in row] for row in rows], input_type="string", **options)


def test_many_rows():
    rows = [[f"f{i * k % 977}" for k in range(i % 30)] for i in range(3000)]
    check(rows, input_type="string")
    check([*map(Counter, rows)])


def test_other_mappings_names_and_values():
    moved = OrderedDict(a=0.1, b=0.2, c=0.3)
    moved.move_to_end("a")
    check([moved, MappingProxyType({"a": Decimal(2)}), {3: "x", (1, 2): "y", 4: 0}], n_features=1)
    check([{"a": np.nan, "b": np.inf}, {}])
    check([np.array(["a", "b"]), ("a",), {"c"}], input_type="string")
    check([{"a": 300}], dtype=np.int16)


def test_no_reference_is_leaked_or_dropped():
    name, text, number = "".join(["na", "me"]), "".join(["é", "!"]), float("2.5")
    rows = [{name: text, text: number}] * 50
    FeatureHasher().transform(rows)
    before = [*map(sys.getrefcount, (name, text, number)), sys.getsizeof(text)]
    FeatureHasher().transform(rows)
    assert [*map(sys.getrefcount, (name, text, number)), sys.getsizeof(text)] == before


def test_the_sparse_interface_setting_is_followed():
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has only sparse matrices")
    with sklearn.config_context(sparse_interface="sparray"):
        check([{"a": 1}])


@pytest.mark.parametrize(
    ("rows", "options", "error"),
    [
        ([], {}, ValueError),
        ([], {"input_type": "string"}, ValueError),
        (["one string"], {"input_type": "string"}, ValueError),
        ([["a", 1]], {"input_type": "string"}, TypeError),
        ([[("a", 1, 2)]], {"input_type": "pair"}, ValueError),
        ([{1: 1}], {}, TypeError),
        ([{"a": None}], {}, TypeError),
        ([{"a": [1]}], {}, TypeError),
        ([{"a": np.nan}], {"dtype": np.int64}, ValueError),
        pytest.param(
            [{"a": 1e12}],
            {"dtype": np.int32},
            OverflowError,
            marks=pytest.mark.skipif(
                np.__version__.startswith("1."), reason="NumPy 1 wraps, in scikit-learn too"
            ),
        ),
        ([{"a": 1}], {"n_features": 0}, ValueError),
        ([{"a": 1}], {"input_type": "set"}, ValueError),
    ],
)
def test_bad_input(rows, options, error):
    with pytest.raises(error):
        FeatureHasher(**options).transform(rows)


def test_parameters_clone_and_pickle():
    assert signature(FeatureHasher) == signature(feature_extraction.FeatureHasher)
    hasher = FeatureHasher(9, input_type="string")
    for copy in clone(hasher), pickle.loads(pickle.dumps(hasher)):
        assert type(copy) is FeatureHasher
        assert_same_matrix(copy.transform([["a"]]), hasher.transform([["a"]]))
