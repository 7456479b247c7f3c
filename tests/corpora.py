"""Made-up corpora, and a way to run the command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
TICKETS = ROOT / "examples" / "tickets"


def topics(rows=600, classes=3, seed=0, signal=0.25, length=12):
    """Texts of common words, and some words of their class's own."""
    random = np.random.default_rng(seed)
    numbers = random.integers(classes, size=rows)
    own = random.random((rows, length)) < signal
    words = random.zipf(1.5, (rows, length)) % 200
    texts = [
        " ".join(
            f"c{k}w{word % 30}" if is_own else f"w{word}" for word, is_own in zip(*row, strict=True)
        )
        for k, *row in zip(numbers, words, own, strict=True)
    ]
    return texts, [f"class{k}" for k in numbers]


def tagged(rows=600, seed=0):
    """Texts with one or two labels."""
    (texts, labels), (more, others) = (topics(rows, 4, seed + k, signal=0.5) for k in (0, 1000))
    return (
        [f"{a} {b}" if row % 2 else a for row, (a, b) in enumerate(zip(texts, more, strict=True))],
        [
            sorted({*pair[: 1 + row % 2]})
            for row, pair in enumerate(zip(labels, others, strict=True))
        ],
    )


def write_jsonl(path, texts, labels):
    rows = (json.dumps({"text": t, "label": y}) + "\n" for t, y in zip(texts, labels, strict=True))
    path.write_text("".join(rows))
    return path


def command(*arguments):
    return [sys.executable, "-m", "fastlin", *map(str, arguments)]


def run(*arguments, status=0, **options):
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=200, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def uneven(rows=3000, seed=0):
    """Two classes, a fifth of them True, whose texts have rare words and common ones."""
    random = np.random.default_rng(seed)
    labels = random.random(rows) < 0.2
    texts = []
    for label in labels:
        common = [f"w{word}" for word in random.zipf(1.3, 20) % 5000]
        own = [f"{'yes' if label else 'no'}{word}" for word in random.zipf(1.3, 3) % 500]
        texts.append(" ".join(common + own))
    return texts, labels.tolist()


def strangers(rows=300, seed=0):
    """Texts in another script, with one word that every made-up corpus has."""
    random = np.random.default_rng(seed)

    def word():
        return "".join(map(chr, random.integers(0x3B1, 0x3C9, 8)))

    return [
        " ".join(["w1", *(word() for _ in range(random.integers(10, 40)))]) for _ in range(rows)
    ]


def rated(rows=2000, seed=0):
    """Texts, and a number that is the mean of their words' worths with some noise."""
    random = np.random.default_rng(seed)
    words = random.zipf(1.2, (rows, 15)) % 300
    worth = np.random.default_rng(0).normal(size=300)
    targets = 3 + 4 * worth[words].mean(1) + 0.1 * random.normal(size=rows)
    return [" ".join(f"w{word}" for word in row) for row in words], targets
