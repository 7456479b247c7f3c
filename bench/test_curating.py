"""The regressor beside scikit-learn's, and a fraction of the rows beside a threshold."""

import json

import numpy as np
import processes
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import fastlin


def test_regression(corpus, race, report):
    (texts, levels), (test, truth) = corpus("sst5", "train"), corpus("sst5", "test")
    levels, truth = np.array(levels, float), np.array(truth, float)
    models = {
        "fastlin": fastlin.TextRegressor(),
        "scikit-learn": make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), Ridge()),
    }
    times = race({who: lambda it=it: it.fit(texts, levels) for who, it in models.items()}, 5)
    for who, model in models.items():
        error = float(np.sqrt(np.mean((model.predict(test) - truth) ** 2)))
        row = {"who": who, "RMSE": error, "fit ms": 1e3 * times[who]}
        report("Regression on sst5", [row | {"x scikit-learn": times["scikit-learn"] / times[who]}])


def test_a_fraction_beside_a_threshold(corpus, report, shard_folder, tmp_path):
    fastlin.TextClassifier().fit(*corpus("imdb", "train")).save(tmp_path / "model")
    command = "predict", tmp_path / "model", shard_folder(0.25), "--keep", "pos", "--json", "-o"
    seconds = {"--keep-fraction": [], "--threshold": []}
    for turn in range(3):
        cost = processes.fastlin(*command, tmp_path / f"a{turn}", "--keep-fraction", 0.1)
        found = json.loads(cost.output)
        other = processes.fastlin(
            *command, tmp_path / f"b{turn}", "--threshold", found["threshold"]
        )
        seconds["--keep-fraction"].append(cost.seconds)
        seconds["--threshold"].append(other.seconds)
    row = {name: min(times) for name, times in seconds.items()}
    row["ratio"] = row["--keep-fraction"] / row["--threshold"]
    row["kept %"] = 100 * found["kept"] / found["rows"]
    report("The best tenth of 250 MB, seconds", [row])
