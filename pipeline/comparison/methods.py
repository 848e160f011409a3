"""The methods that can be compared: what each needs, and the settings that it is tuned over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

RTM = "RTM"
RTM_LABELLED_ONLY = "RTM (labelled only)"


@dataclass(frozen=True)
class Method:
    summary: str
    has_topics: bool = True
    uses_unlabelled: bool = False
    needs_attributes: bool = False
    ignores_labels_for_topics: bool = False  # so one set of topics serves every draw of labels
    fixed: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the first values win a tie


METHODS = {
    RTM: Method("The Relevance Topic Model, as Evaluate fits it", uses_unlabelled=True),
    RTM_LABELLED_ONLY: Method("RTM without the unlabelled videos"),
    "RTM (paper preset)": Method(
        "RTM with the paper's priors and objective",
        uses_unlabelled=True,
        fixed={"preset": "paper"},
    ),
    "MedLDA": Method(
        "LDA trained together with an SVM",
        uses_unlabelled=True,
        grid={"strength": (0.3, 1.0, 0.05)},
    ),
    "gClassRBM": Method(
        "A Replicated Softmax that also generates the label",
        grid={"label_rate": (2.0, 0.5, 8.0)},
    ),
    "RS+SVM": Method(
        "Replicated Softmax topics learned without labels, under an SVM",
        uses_unlabelled=True,
        ignores_labels_for_topics=True,
    ),
    "LDA+SVM": Method(
        "LDA topics learned without labels, under an SVM",
        uses_unlabelled=True,
        ignores_labels_for_topics=True,
    ),
    "Direct": Method(
        "On the counts: an SVM above 10 labels per class, nearest neighbours otherwise",
        has_topics=False,
        grid={"smoothness": (3, 1, 9), "unit_length": (True, False)},
    ),
    "Hellinger SVM": Method(
        "A linear SVM on square-rooted word frequencies",
        has_topics=False,
        grid={"C": (3.0, 0.3, 30.0)},
    ),
    "chi-squared SVM": Method(
        "An SVM with the χ² kernel on word frequencies",
        has_topics=False,
        grid={"C": (10.0, 1.0, 100.0)},
    ),
    "SVM-UD+LR": Method(
        "An SVM for each attribute, then logistic regression",
        has_topics=False,
        needs_attributes=True,
        grid={"C": (1.0, 10.0, 0.1)},
    ),
    "SLAS+LR": Method(
        "LDA with topics tied to attributes and classes, then logistic regression",
        has_topics=False,
        needs_attributes=True,
    ),
}


def estimators() -> dict[str, Any]:
    """A new one for each method but RTM. They stand apart from the table, since importing them takes a second."""
    from rtm import baselines, comparison

    return {
        "MedLDA": comparison.MedLDA(),
        "gClassRBM": comparison.GenerativeClassRBM(),
        "RS+SVM": comparison.ReplicatedSoftmaxSVM(),
        "LDA+SVM": comparison.LDASVM(),
        "Direct": comparison.Direct(),
        "Hellinger SVM": baselines.HellingerSVM(),
        "chi-squared SVM": baselines.Chi2SVM(),
        "SVM-UD+LR": comparison.AttributeSVMs(),
        "SLAS+LR": comparison.SLAS(),
    }
