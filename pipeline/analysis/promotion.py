"""Whether a candidate model should replace the current one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.analysis.scores import Lead, chance_p_value, paired_lead
from pipeline.collection.splitting import group_numbers
from pipeline.errors import name_some
from pipeline.formats.predictions import Predictions
from pipeline.settings import Retraining

PROMOTED, UNCHANGED, REJECTED, UNDECIDED, REFUSED = "promoted", "unchanged", "rejected", "undecided", "refused"
CURRENT, BEST = "current", "best"


@dataclass(frozen=True)
class Verdict:
    outcome: str
    reason: str
    metrics: dict[str, Any] = field(default_factory=dict)
    is_best: bool = True  # no rival is ahead of it


def describe_loss(lost_classes: Collection[str], n_labelled: int, most_labelled: int, rules: Retraining) -> str:
    """What the collection has lost that may be an accident, such as a drive that is not mounted, or else ""."""
    if lost_classes:
        return f"no video is left to train on of {name_some(sorted(map(repr, lost_classes)))}"
    if n_labelled < (1 - rules.max_loss) * most_labelled:
        return f"only {n_labelled} labelled videos are left of {most_labelled}"
    return ""


def judge(candidate: Predictions, rivals: Mapping[str, Predictions], rules: Retraining) -> Verdict:
    """All hold the same labelled clips, which no model has seen. The rivals are the `CURRENT` and the `BEST`."""
    labels, predicted = _one_vote_per_group(candidate)
    metrics: dict[str, Any] = {"n_held_out": (n_held_out := len(candidate.clips))}
    if labels:
        metrics["accuracy"] = float(_hits(candidate, candidate.classes).mean())
    # With very few groups, or nearly all of one class, even a perfect score could be luck.
    if n_held_out < rules.min_held_out or chance_p_value(labels, labels) > rules.significance:
        too_few = f"{n_held_out} held-out videos of {len(set(labels))} class(es)"
        too_few += f" in {len(set(group_numbers(candidate.clips)))} group(s) are too few to judge by"
        if not rivals:
            return Verdict(PROMOTED, f"it is the first model, but untested: {too_few}", metrics)
        return Verdict(UNDECIDED, f"{too_few}; label more, or promote it with Rollback --version", metrics)

    metrics["chance_p_value"] = p_value = chance_p_value(labels, predicted)
    score = f"{metrics['accuracy']:.1%} on {n_held_out} held-out videos"
    if p_value > rules.significance:
        return Verdict(REJECTED, f"{score} does not clearly beat chance (p = {p_value:.2g}); check the labels", metrics)
    leads = {role: _lead(candidate, rival, role, metrics) for role, rival in rivals.items()}
    if not leads:
        return Verdict(PROMOTED, f"it is the first model, and {score} beats chance", metrics)
    behind = {role: lead for role, lead in leads.items() if round(-lead.mean, 9) > rules.margin}
    for role, lead in sorted(behind.items(), key=lambda item: not item[1].is_clear):
        worse = f"{score} is worse than the {role} model by more than {100 * rules.margin:g} points ({lead})"
        if lead.is_clear:
            return Verdict(REJECTED, f"{worse}; check the labels", metrics)
        return Verdict(UNDECIDED, f"{worse}, which may be luck; label more, or promote it with Rollback", metrics)
    against = " and ".join(f"{lead} points against the {role} model" for role, lead in leads.items())
    is_best = leads.get(BEST, leads[CURRENT]).mean >= 0
    return Verdict(PROMOTED, f"{score} beats chance, with {against}", metrics, is_best)


def _lead(candidate: Predictions, rival: Predictions, role: str, metrics: dict[str, Any]) -> Lead:
    """The smaller of the candidate's leads: over all classes, and among those that both know.

    By the first alone, a new class could hide harm to the old ones. By the second alone, a new class could swallow
    an old one. Each model chooses among the same classes, or the one that knows fewer would have it easier.
    """
    groups, shared = group_numbers(candidate.clips), sorted(set(candidate.classes) & set(rival.classes))
    leads = [paired_lead(_hits(candidate, candidate.classes) - _hits(rival, candidate.classes), groups)]
    if (rows := np.isin([clip.label for clip in candidate.clips], shared)).any():
        new, old = (_hits(predictions, shared)[rows] for predictions in (candidate, rival))
        leads.append(paired_lead(new - old, groups[rows]))
        metrics[f"{role}_shared_accuracy"] = float(old.mean())
        if role == CURRENT:
            metrics |= {"shared_classes": shared, "shared_accuracy": float(new.mean())}
    return min(leads, key=lambda lead: lead.mean)


def _hits(predictions: Predictions, classes: Collection[str]) -> np.ndarray:
    """1 for each clip whose label is the likeliest of `classes`, and 0 for the others."""
    allowed = np.where(np.isin(predictions.classes, list(classes)), 0, -np.inf)
    among = Predictions(predictions.clips, predictions.classes, predictions.probabilities + allowed)
    return np.array([answer.predicted == answer.clip.label for answer in among], float)


def _one_vote_per_group(predictions: Predictions) -> tuple[list[str], list[str]]:
    """A label and the commonest answer for each class of each group, whose clips are not independent."""
    votes: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for group, answer in zip(group_numbers(predictions.clips), predictions, strict=True):
        votes[group, answer.clip.label][answer.predicted] += 1
    return [label for _, label in votes], [answers.most_common(1)[0][0] for answers in votes.values()]
