"""Two learners, one step at a time, on numbers small enough to check by hand."""

import math

from fastlin import LinearClassifier

# Plain steps: no penalty, a fixed rate, and rows in the order given.
PLAIN = {"solver": "sgd", "C": math.inf, "schedule": "constant", "shuffle": False}


def rounded(array):
    return [round(float(number), 4) for number in array.ravel()]


print("The perceptron: three classes, the one feature 'great', and a row of class 2.")
model = LinearClassifier(loss="perceptron", learning_rate=0.01, fit_intercept=False, **PLAIN)

# Every score starts at 0, and a tie goes to class 0. That is wrong, so the step takes 0.01 from
# class 0 and gives it to class 2. The second time the prediction is right, and nothing moves.
for visit in "first", "second":
    model.partial_fit([[1]], [2], classes=[0, 1, 2])
    print(f"  weights after the {visit} visit: {rounded(model.coef_)}")


print("Softmax: two classes, and a step of 1.")
WORDS = ["The", "movie", "was", "terrible", "rocked", "A"]
model = LinearClassifier(loss="softmax", learning_rate=1, **PLAIN)

# A step moves each class's weights by the row times (1 if it is the true class, else 0) less the
# class's probability. Two classes are stored as the difference of their weights, so the first
# row, at probabilities of one half, moves `coef_` by -1.
for text, label in ("The movie was terrible", 0), ("The movie rocked", 1):
    row = [[text.split().count(word) for word in WORDS]]
    print(f"  {text!r}, of class {label}")
    if hasattr(model, "coef_"):
        print(f"    probabilities before: {rounded(model.predict_proba(row))}")
    model.partial_fit(row, [label], classes=[0, 1])
    print(f"    loss: {model.history_[-1]['objective']:.4f}")
    print(f"    coef_: {rounded(model.coef_)}, intercept_: {rounded(model.intercept_)}")
