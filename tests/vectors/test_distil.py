import numpy as np
import pytest
import synonyms

from fastlin import NaiveBayes, TextClassifier, distil

FEW = synonyms.rows(40, words=range(30))
UNLABELLED = synonyms.rows(1500, seed=2)[0]
UNSEEN = synonyms.rows(400, seed=1, words=range(30, 60))


def test_the_student_learns_what_the_teacher_knows(tmp_path):
    asked = []

    def encoder(texts):
        asked.append(len(texts))
        return synonyms.encoder(texts)

    student = distil(iter(FEW[0]), FEW[1], iter(UNLABELLED), encoder=encoder)
    assert student.teacher_weight_ > 0
    assert student.score(*UNSEEN) > 0.95
    assert asked == [40, 1024, 476]
    student.save(tmp_path / "m")
    resumed = TextClassifier.load(tmp_path / "m").partial_fit(*synonyms.rows(40, seed=3))
    assert resumed.score(*UNSEEN) > 0.95


def test_a_useless_teacher_is_ignored():
    """Copies of the labelled texts, which a head labels rightly, must not make it look good."""
    train = synonyms.rows(80, words=range(8))

    def wide_noise(texts):
        return np.hstack([synonyms.noise([f"{k}{text}" for text in texts]) for k in range(8)])

    with pytest.warns(UserWarning, match="the teacher's labels didn't help"):
        student = distil(
            *train, synonyms.rows(600, 2, range(8))[0] + train[0] * 3, encoder=wide_noise
        )
    assert student.teacher_weight_ == 0
    plain = TextClassifier().fit(*train)
    np.testing.assert_allclose(
        student.decision_function(train[0]), plain.decision_function(train[0]), atol=1e-6
    )


def test_probabilities_follow_the_true_labels_and_not_the_teachers():
    texts, labels = synonyms.rows(400)
    random = np.random.default_rng(0)
    noisy = np.where(random.random(400) < 0.5, random.permutation(labels), labels).tolist()
    student = distil(texts, noisy, UNLABELLED + texts, encoder=synonyms.encoder)
    assert student.teacher_weight_ > 0
    assert student.predict_proba(UNSEEN[0]).max(1).mean() == pytest.approx(0.625, abs=0.1)


def test_several_labels():
    def tags(labels):
        return [[label, f"half{int(label[-1]) // 2}"] for label in labels]

    student = distil(FEW[0], tags(FEW[1]), UNLABELLED, encoder=synonyms.encoder)
    assert student.score(UNSEEN[0], tags(UNSEEN[1])) > 0.85


@pytest.mark.parametrize(
    "start",
    [
        TextClassifier(memory="1MB"),
        TextClassifier(NaiveBayes(), min_count=2),
        TextClassifier(vectors=synonyms.vectors(synonyms.noise)),
    ],
    ids=["on disk", "naive Bayes", "vectors"],
)
def test_the_student_has_the_options_of_start(start):
    student = distil(
        *FEW, UNLABELLED * (5 if start.memory else 1), encoder=synonyms.encoder, start=start
    )
    assert repr(student) == repr(start)
    assert student.score(*UNSEEN) > 0.9
    assert not hasattr(start, "teacher_weight_")


@pytest.mark.parametrize(
    ("labelled", "unlabelled", "message"),
    [
        (FEW, [], "no unlabelled texts"),
        (FEW, ["a", None], "row 1 is missing"),
        (FEW, "file.txt", "fastlin.read"),
        ((["a", "b"], [0, 1]), UNLABELLED, "too few different"),
        ((FEW[0], ["a"] * 40), UNLABELLED, "one class"),
    ],
)
def test_refusals_come_before_any_encoding(labelled, unlabelled, message):
    with pytest.raises((TypeError, ValueError), match=message):
        distil(*labelled, unlabelled, encoder=lambda texts: pytest.fail("it was called"))
