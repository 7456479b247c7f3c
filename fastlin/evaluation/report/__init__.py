"""One self-contained HTML page on how a model does on a test file."""

from importlib.util import find_spec

from fastlin.evaluation.base import Evaluation
from fastlin.evaluation.classification import LabelEvaluation
from fastlin.evaluation.metrics import count_corpus
from fastlin.evaluation.report.findings import Findings
from fastlin.evaluation.report.markup import filled, side_by_side, table, write_page
from fastlin.evaluation.thresholds import ThresholdQuery
from fastlin.io.corpus import Corpus
from fastlin.io.files import Location
from fastlin.io.tables import gathered
from fastlin.messages import Option
from fastlin.model.model import Model, predictor_of
from fastlin.model.targets import Labels


def _strongest(model: Model, findings: Findings) -> str:
    if predictor_of(model).takes_matrix:
        return "<p>This model learned from numbers, so it has no n-grams.</p>"
    found = model.top_features(gathered(findings.sample), 8).items()
    rows = [(k, " · ".join(" | ".join(it.ngrams[:3]) for it in features)) for k, features in found]
    return table([("label", "n-grams"), *rows], "words")


def write_report(
    model: Model, corpus: Corpus, path: Location, title: str, query: ThresholdQuery | None = None
) -> Evaluation:
    """Test a classifier on the corpus, write the page, and return the finished evaluation."""
    target = predictor_of(model).target
    if not isinstance(target, Labels):
        raise ValueError(Option("report") + " is about labels, and a regressor has none; drop it")
    if find_spec("matplotlib") is None:
        advice = "in fastlin's folder: pip install '.[plot]'"
        raise ImportError(Option("report") + f" needs the plot extra; {advice}")
    from fastlin.evaluation.report import plots

    findings = Findings(target.classes)
    evaluation = count_corpus(model, corpus, findings.add, query).finish()
    assert isinstance(evaluation, LabelEvaluation)
    summary = evaluation.summary()
    threshold = evaluation.threshold_table(summary)
    body = filled(
        "test.html",
        headlines=side_by_side(evaluation.headlines(summary)),
        threshold=f"<h2>Threshold</h2>{side_by_side(threshold)}" if threshold else "",
        confusion=plots.confusion(findings),
        confusion_note=(
            "A true label that was missed is paired with each label wrongly given in its place."
            if target.multilabel
            else "Shading is the share of each true label's rows."
        ),
        pairs=table([("true", "predicted", "rows"), *findings.worst_pairs()], "words"),
        classes=table(evaluation.class_table(summary), "numbers"),
        thresholds=plots.thresholds(findings),
        reliability=plots.reliability(findings),
        strongest=_strongest(model, findings),
        mistakes=table(
            [("probability", "predicted", "true", "text"), *findings.mistakes()], "words"
        ),
    )
    write_page(path, f"{title}: test report", title, body)
    return evaluation
