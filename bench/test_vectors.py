"""Word vectors and a teacher: accuracy with few labels and with all, and what they cost.

The tests that use the encoder need fastlin's `encoder` extra, and download the model. Its
embeddings stay in pytest's cache, which `--cache-clear` empties.
"""

import pickle
from functools import cache

import maas
import numpy as np
import pytest
from peers import FastText
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from fastlin import TextClassifier, Vectors, distil

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CORPORA = "imdb", "20news", "banking77", "trec50", "sst5", "waimai", "langid"
CORPORA += "cooking", "reuters"
SEEDS = range(3)
TIMED_TEXTS = 256  # That the encoder is timed on.


class RememberingEncoder:
    """The model, which encodes each text once for all the draws and runs."""

    def __init__(self, model, known):
        self.model = model
        self.tokenizer = model.tokenizer
        self.known = known

    def encode(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known |= zip(new, self.model.encode(new), strict=True)
        return np.array([self.known[text] for text in texts])


@pytest.fixture(scope="session")
def encoder(pytestconfig):
    library = pytest.importorskip("sentence_transformers")
    file = pytestconfig.cache.mkdir("embeddings") / ENCODER.replace("/", "--")
    known = pickle.loads(file.read_bytes()) if file.exists() else {}
    yield RememberingEncoder(library.SentenceTransformer(ENCODER), known)
    file.write_bytes(pickle.dumps(known))


@pytest.fixture(scope="module")
def vectors_of(corpus, request):
    @cache
    def make(name, source):
        texts = corpus(name, "train")[0]
        if source == "learned":
            return Vectors.learn(texts)
        return Vectors.from_encoder(request.getfixturevalue("encoder"), texts)

    return make


def ten_a_class(texts, labels, seed):
    random = np.random.default_rng(seed)
    by_class = (np.flatnonzero(np.array(labels) == label) for label in sorted(set(labels)))
    rows = np.concatenate([random.permutation(each)[:10] for each in by_class])
    return [texts[row] for row in rows], [labels[row] for row in rows]


def compare(report, title, name, method, fit, trainings, test):
    """Report and return the mean accuracy without the method, and with it."""
    models = [fit(*rows) for rows in trainings]
    plain = 100 * np.mean([TextClassifier().fit(*rows).score(*test) for rows in trainings])
    ours = 100 * np.mean([model.score(*test) for model in models])
    chosen = [getattr(it, "teacher_weight_", it.vector_strength_) for it in models]
    row = {"corpus": name, "method": method, "without it": plain, "with it": ours}
    report(title, [row | {"strength or weight": " ".join(f"{it:g}" for it in chosen)}])
    return plain, ours


@pytest.mark.parametrize(
    ("name", "source", "floor"),
    [
        ("banking77", "teacher", 83.5),
        ("banking77", "encoder", 71.5),
        ("20news", "learned", 71),
        ("imdb", "learned", 64),
    ],
)
def test_ten_examples_a_class(name, source, floor, corpus, vectors_of, report, request):
    train = corpus(name, "train")

    def fit(texts, labels):
        if source == "teacher":
            return distil(texts, labels, train[0], encoder=request.getfixturevalue("encoder"))
        return TextClassifier(vectors=vectors_of(name, source)).fit(texts, labels)

    draws = [ten_a_class(*train, seed) for seed in SEEDS]
    title = "Accuracy with ten examples a class, %"
    _, accuracy = compare(report, title, name, source, fit, draws, corpus(name, "test"))
    assert accuracy >= floor


@pytest.mark.parametrize(
    ("name", "source", "floor"),
    [("banking77", "encoder", 91.1), ("trec50", "encoder", 83.8)]
    + [(name, "learned", 0) for name in CORPORA]
    + [
        pytest.param(name, "encoder", 0, marks=pytest.mark.slow)
        for name in ("imdb", "20news", "sst5")
    ],
)
@pytest.mark.filterwarnings("ignore:.*unknown labels")
def test_all_rows(name, source, floor, corpus, vectors_of, report):
    fit = TextClassifier(vectors=vectors_of(name, source)).fit
    train, test = corpus(name, "train"), corpus(name, "test")
    plain, ours = compare(report, "Accuracy with all rows, %", name, source, fit, [train], test)
    assert ours >= max(floor, plain - 0.3)


@pytest.mark.parametrize("name", ["20news", "imdb"])
def test_lsa_is_the_better_learner(name, corpus, vectors_of, report):
    """Neither learner sees a label, and the other rows of the training file judge them."""
    texts, labels = corpus(name, "train")
    words = maas.frequent_words(texts)
    learners = {
        "Vectors.learn": vectors_of(name, "learned"),
        "Maas et al.": maas.learn(words, maas.word_counts(texts, words), np.zeros(len(texts))),
    }
    accuracy = {}
    for learner, vectors in learners.items():
        scores = []
        for seed in SEEDS:
            few = ten_a_class(texts, labels, seed)
            drawn = set(few[0])
            others = [
                row for row in zip(texts[::5], labels[::5], strict=True) if row[0] not in drawn
            ]
            scores.append(
                TextClassifier(vectors=vectors).fit(*few).score(*zip(*others, strict=True))
            )
        accuracy[learner] = 100 * np.mean(scores)
    report("Learners of vectors, with ten examples a class, %", [{"corpus": name} | accuracy])
    assert accuracy["Vectors.learn"] >= accuracy["Maas et al."]


def require_ratio(report, task, seconds, most):
    (_, ours), (peer, theirs) = seconds.items()
    row = {"task": task, "seconds": ours, "against": peer, "its seconds": theirs}
    report("The cost of vectors", [row | {"ratio": ours / theirs}])
    assert ours <= most * theirs


def test_time_to_fit(corpus, vectors_of, race, report):
    """Both read whole words. The peer is handed its columns and a strength, ready made."""
    texts, labels = corpus("banking77", "train")
    vectors = vectors_of("banking77", "encoder")
    bags = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=maas.TOKENS)
    words = TfidfVectorizer(
        vocabulary={w: k for k, w in enumerate(vectors.words)}, sublinear_tf=True
    )
    sums = words.fit_transform(texts) @ normalize(vectors.matrix - vectors.matrix.mean(0))
    classifier = TextClassifier(vectors=vectors, char_ngram_range=None).fit(texts, labels)
    dense = classifier.vector_strength_ * normalize(sums - sums.mean(0))
    X = sparse.hstack([bags.fit_transform(texts), sparse.csr_matrix(dense)], "csr")
    seconds = race({"fastlin": lambda: classifier.fit(texts, labels)})
    seconds |= race({"LinearSVC": lambda: LinearSVC().fit(X, labels)}, rounds=1)
    require_ratio(report, "fit banking77", seconds, most=0.25)


def test_time_to_predict(corpus, vectors_of, race, report):
    train, texts = corpus("banking77", "train"), corpus("banking77", "test")[0] * 10
    folded = TextClassifier(vectors=vectors_of("banking77", "encoder")).fit(*train)
    plain = TextClassifier().fit(*train)
    runners = {"with": lambda: folded.predict(texts), "no vectors": lambda: plain.predict(texts)}
    require_ratio(report, "predict banking77 ten times", race(runners, rounds=15), most=1.3)


def test_time_to_learn(corpus, race, report):
    texts, labels = corpus("20news", "train")
    runners = {
        "learn": lambda: Vectors.learn(texts),
        "a default fit": lambda: TextClassifier().fit(texts, labels),
    }
    require_ratio(report, "learn from 20news", race(runners), most=10)


def test_accuracy_against_time(corpus, vectors_of, encoder, race, report, tmp_path, pytestconfig):
    """On the first draw of ten a class."""
    train, (texts, truth) = corpus("banking77", "train"), corpus("banking77", "test")
    few = ten_a_class(*train, seed=0)
    models = {"fastlin": TextClassifier().fit(*few)}
    for source in "learned", "encoder":
        classifier = TextClassifier(vectors=vectors_of("banking77", source))
        models[f"fastlin, {source} vectors"] = classifier.fit(*few)
    models["fastlin, distilled"] = distil(*few, train[0], encoder=encoder)
    runners = {name: lambda it=model: it.predict(texts) for name, model in models.items()}
    answers = {name: run() for name, run in runners.items()}

    # So few rows need many epochs.
    options = {"dim": 100, "epoch": 300, "lr": 1.0, "wordNgrams": 1}
    peer = FastText(options, tmp_path, few, (texts, truth))
    peer.fit()
    runners["fastText"] = peer.predict
    seconds = {name: it / len(texts) for name, it in race(runners, rounds=5).items()}
    answers["fastText"] = peer.answers()

    head = LogisticRegression(C=30).fit(encoder.encode(few[0]), few[1])
    answers["the encoder"] = head.predict(encoder.encode(texts))
    sample = texts[:: len(texts) // TIMED_TEXTS]
    timed = race({"encoder": lambda: head.predict(encoder.model.encode(sample))}, rounds=2)
    seconds["the encoder"] = timed["encoder"] / len(sample)

    points = [
        {
            "model": name,
            "µs a text": 1e6 * it,
            "accuracy": 100 * np.mean(np.array(answers[name]) == truth),
        }
        for name, it in seconds.items()
    ]
    report("Banking77 with ten examples a class", points)
    if out := pytestconfig.getoption("--out"):
        plot(points, out / "vectors.png")
    assert seconds["fastlin, distilled"] < seconds["fastText"]


def plot(points, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    height = 0
    for point in sorted(points, key=lambda it: it["accuracy"]):
        name, time, accuracy = point.values()
        height = max(accuracy, height + 0.9)  # Each name stands clear of the one below.
        axes.scatter(time, accuracy, color="C0" if name.startswith("fastlin") else "C1")
        axes.annotate(name, (time, height), xytext=(7, -3), textcoords="offset points")
    axes.set(xscale="log", xlabel="Microseconds to predict a text", ylabel="Accuracy, %")
    axes.set_title("Banking77, with ten examples of each class")
    axes.margins(x=0.18)
    axes.grid(alpha=0.3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
