"""Feature templates and dense columns beside hashed text, in one scikit-learn pipeline.

The task is to tell urgent support tickets from routine ones. The rows are model-labelled.
"""

import re

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

import fastlin
from fastlin.compat import FeatureHasher

# Text, failed requests in the last hour, days since the last ticket, and the label.
TICKETS = [
    ("CHECKOUT IS DOWN, error 503 on every order!", 940, 0, "urgent"),
    ("Nobody can log in since 09:15, HELP!", 610, 1, "urgent"),
    ("Payments fail with code 402 for ALL customers", 380, 0, "urgent"),
    ("Database unreachable!! We get 500 after 500", 1200, 2, "urgent"),
    ("How do I change the logo on my invoices?", 0, 45, "routine"),
    ("Could you add a dark theme some day?", 2, 120, "routine"),
    ("Where can I download last year's receipts?", 0, 30, "routine"),
    ("Please rename our workspace when you have time", 1, 60, "routine"),
]
NEW = [
    ("API returns 502, EVERYTHING is stuck!", 720, 1),
    ("Is there a guide to exporting contacts?", 0, 90),
]


def templates(texts):
    """A dict for each text. A string value makes the feature "name=value"; a number is a value."""
    for text in texts:
        words = text.split()
        yield {
            "first word": words[0].lower(),
            "last character": text[-1],
            "has a status code": bool(re.search(r"\b[45]\d\d\b", text)),
            "share shouted": sum(len(word) > 2 and word.isupper() for word in words) / len(words),
        }


hashed_text = make_pipeline(fastlin.TextHasher(n_features=2**18), Normalizer())
hashed_templates = make_pipeline(FunctionTransformer(templates), FeatureHasher(n_features=2**12))
# The columns of an embedding join in the same way. Keep each part's rows near unit length, so
# that none drowns the others.
features = ColumnTransformer(
    [
        ("text", hashed_text, 0),
        ("templates", hashed_templates, 0),
        ("dense", StandardScaler(), [1, 2]),
    ]
)

table = np.array(TICKETS, dtype=object)
model = make_pipeline(features, fastlin.LinearClassifier()).fit(table[:, :3], table[:, 3])
for (text, *_), label in zip(NEW, model.predict(np.array(NEW, dtype=object)), strict=True):
    print(f"{label}\t{text}")
