"""A report's plots. Their text stays text, so that the browser's fonts show every script."""

import base64
import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fastlin.escapes import printable
from fastlin.evaluation.report.findings import STEPS, Findings

_MOST_CLASSES, _MOST_CURVES = 80, 6


def _name(label: Any) -> str:
    text = printable(label).replace("$", r"\$")
    return text if len(text) <= 32 else f"{text[:31]}…"


def _axes(width: float, height: float, **labels: Any) -> Any:
    return Figure((width, height), layout="constrained").add_subplot(**labels)


def _image(axes: Any, description: str) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img alt="{description}" src="{source}">'


def confusion(findings: Findings) -> str:
    shown = np.sort(np.argsort(-findings.levels[1].sum(1), kind="stable")[:_MOST_CLASSES]).tolist()
    counts = np.array([[findings.pairs[true, given] for given in shown] for true in shown])
    shares = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))
    names, many = [_name(findings.classes[k]) for k in shown], len(shown) > 25
    side = min(2.5 + 0.4 * len(shown) + 0.06 * max(map(len, names)), 14)
    axes = _axes(side, side, xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(shown)), names, rotation=90, fontsize=8 if many else 10)
    axes.set_yticks(range(len(shown)), names, fontsize=8 if many else 10)
    for true, given in zip(*np.nonzero(counts), strict=True):
        look = {
            "color": "white" if shares[true, given] > 0.6 else "black",
            "size": 6 if many else 9,
        }
        axes.text(given, true, counts[true, given], ha="center", va="center", **look)
    if len(shown) < len(findings.classes):
        axes.set_title(f"The {len(shown)} commonest of {len(findings.classes):,} labels")
    return _image(axes, "The confusion matrix")


def thresholds(findings: Findings) -> str:
    axes = _axes(5.4, 4.6, xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.05))
    curves = [("all labels", findings.levels.sum(1))] * (len(findings.classes) > 2)
    if len(findings.classes) <= _MOST_CURVES:
        curves += [(_name(k), findings.levels[:, at]) for at, k in enumerate(findings.classes)]
    lines = []
    for _, levels in curves:
        wrong, right = np.cumsum(levels[:, ::-1], axis=1)[:, ::-1]
        recall, precision = right / max(right[0], 1), right / np.maximum(right + wrong, 1)
        lines += axes.plot(recall[right > 0], precision[right > 0])
        for step in (STEPS * tenths // 10 for tenths in (1, 3, 5, 7, 9)):
            if right[step]:
                point = recall[step], precision[step]
                axes.plot(*point, "o", color=lines[-1].get_color(), markersize=4)
                if len(lines) == 1:
                    axes.annotate(step / STEPS, point, (-16, -12), textcoords="offset points")
    axes.legend(lines, [f" {name}" for name, _ in curves], loc="lower left")
    axes.grid(alpha=0.3)
    return _image(axes, "Precision against recall, by threshold")


def reliability(findings: Findings) -> str:
    rows, claimed, right = findings.bins[:, findings.bins[0] > 0]
    axes = _axes(5.4, 4.6, xlabel="probability of the best label", ylabel="share that was right")
    axes.plot([0, 1], [0, 1], linestyle="dashed", color="grey", linewidth=1)
    axes.plot(claimed / rows, right / rows)
    axes.scatter(claimed / rows, right / rows, 10 + 200 * rows / rows.max())
    axes.set_title(f"Expected calibration error {abs(claimed - right).sum() / rows.sum():.3f}")
    axes.grid(alpha=0.3)
    return _image(axes, "The reliability curve")
