"""The word vectors of Maas et al. (2011). Each document has a vector θ, and the model maximises

    sum over a document's words of  log softmax(θ·φ + b)[w]  +  log p(label | w)
    less  λ |θ|² for each document, and ν |φ|²

where p(positive | w) = sigmoid(ψ·φ_w + c). A document with no label has no second term. For each
batch of documents, a damped Newton step on their θ alternates with a step of Adam on the rest.
"""

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer

from fastlin import Vectors

SKIPPED, WORDS, DIMENSIONS = 50, 5000, 50
TOKENS = r"\w+(?:'\w+)*|[^\w\s]"  # As fastlin's.
THETA_PENALTY = PHI_PENALTY = 1.0  # λ and ν
EPOCHS, BATCH, RATE = 4, 250, 0.02


def frequent_words(texts):
    counter = CountVectorizer(token_pattern=TOKENS)
    totals = np.asarray(counter.fit_transform(texts).sum(0))[0]
    ranked = counter.get_feature_names_out()[np.argsort(-totals, kind="stable")]
    return ranked[SKIPPED : SKIPPED + WORDS].tolist()


def word_counts(texts, words):
    counter = CountVectorizer(token_pattern=TOKENS, vocabulary=words, dtype=np.float32)
    return counter.transform(texts)


class Adam:
    """It climbs."""

    def __init__(self, array):
        self.array = array
        self.mean = np.zeros_like(array)
        self.square = np.zeros_like(array)
        self.steps = 0

    def step(self, gradient, rate):
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient**2 - self.square)
        correction = (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        self.array += rate * correction * self.mean / (np.sqrt(self.square) + 1e-6)


def count_errors(counts, theta, phi, bias):
    """Each document's counts less those expected, which is the gradient in the logits."""
    errors = theta @ phi.T
    errors += bias
    np.exp(np.minimum(errors, 60, out=errors), out=errors)
    errors *= -np.asarray(counts.sum(1)) / errors.sum(1, keepdims=True)
    found = counts.tocoo()
    errors[found.row, found.col] += found.data
    return errors


def theta_step(counts, theta, phi, bias, shares):
    """Documents share one curvature for each of their words: the covariance of φ in the corpus."""
    gradient = count_errors(counts, theta, phi, bias) @ phi - 2 * THETA_PENALTY * theta
    centred = phi - shares @ phi
    variances, axes = np.linalg.eigh(centred.T * shares @ centred)
    curvature = 2 * np.asarray(counts.sum(1)) * variances + 2 * THETA_PENALTY
    step = gradient @ axes / curvature @ axes.T
    return step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1)


def learn(words, counts, signs):
    """`signs` has 1 for a positive document, -1 for a negative one, and 0 for an unlabelled one."""
    random = np.random.default_rng(0)
    documents = counts.shape[0]
    totals = np.asarray(counts.sum(0))[0] + 1
    shares = totals / totals.sum()
    positive, negative = (counts.T @ (signs == sign).astype(np.float32) for sign in (1, -1))
    theta = np.zeros((documents, DIMENSIONS), np.float32)
    phi = 0.1 * random.standard_normal((len(words), DIMENSIONS), np.float32)
    bias = np.log(shares)
    psi = np.zeros(DIMENSIONS, np.float32)
    c = np.zeros(1, np.float32)
    optimisers = [Adam(array) for array in (phi, bias, psi, c)]

    for epoch in range(EPOCHS):
        for rows in np.array_split(random.permutation(documents), documents // BATCH):
            batch = counts[rows]
            theta[rows] += theta_step(batch, theta[rows], phi, bias, shares)
            errors = count_errors(batch, theta[rows], phi, bias)
            to_all = documents / len(rows)
            label_errors = positive - (positive + negative) * expit(phi @ psi + c)
            semantic = to_all * (theta[rows].T @ errors).T
            gradients = (
                semantic + np.outer(label_errors, psi) - 2 * PHI_PENALTY * phi,
                to_all * errors.sum(0),
                label_errors @ phi,
                label_errors.sum(keepdims=True),
            )
            for optimiser, gradient in zip(optimisers, gradients, strict=True):
                optimiser.step(gradient, RATE * (1 - epoch / EPOCHS))
    return Vectors(words, phi)
