"""Whether a candidate model should replace the current one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.analysis.scores import Lead, chance_p_value, paired_lead
from pipeline.collection.entries import NO_TAGS
from pipeline.collection.labels import has_tags, memberships, other_of
from pipeline.collection.long_ranges import rows_by_range, undivided
from pipeline.collection.splitting import group_numbers
from pipeline.errors import name_some
from pipeline.formats.predictions import Predictions
from pipeline.formats.registry import PROMOTED, REJECTED
from pipeline.settings import Retraining

UNCHANGED, UNDECIDED, REFUSED = "unchanged", "undecided", "refused"
# Its answers or, if it can no longer be run, the accuracy that it had, if it was tested.
type Rival = Predictions | float | None


@dataclass(frozen=True)
class Verdict:
    outcome: str
    reason: str
    metrics: dict[str, Any] = field(default_factory=dict)
    unmatched: frozenset[int] = frozenset()  # the rivals that are ahead of it


def describe_loss(sizes: Mapping[str, int], expected: Mapping[str, int], total: int, rules: Retraining) -> str:
    """What the collection has lost that may be an accident, such as a drive that is not mounted, or else "".

    `sizes` are the labelled videos of each class, and the other two what there have been of each and in all.
    """
    if gone := sorted(expected.keys() - sizes.keys()):
        return f"no video is left to train on of {name_some(list(map(repr, gone)))}"
    if sum(sizes.values()) < (1 - rules.max_loss) * total:
        return f"only {sum(sizes.values())} labelled videos are left of {total}"
    shrunk = [name for name, size in expected.items() if sizes[name] < (1 - 2 * rules.max_loss) * size]
    return name_some([f"only {sizes[name]} videos of {name!r} are left of {expected[name]}" for name in shrunk])


def judge(candidate: Predictions, rivals: Mapping[int, Rival], rules: Retraining) -> Verdict:
    """All answers are for the same labelled clips, which no model has seen. The last rival is the current version.

    A long range counts once, by the share of its parts that are right, so that hours of `other` hide no lost event.
    """
    right, predicted = _one_vote_per_group(candidate)
    labels = [classes[0] for classes in right]
    metrics: dict[str, Any] = {"n_held_out": (n_held_out := len(undivided(candidate.clips)))}
    if labels:
        metrics["accuracy"] = float(_hits(candidate, candidate.classes).mean())
    # With very few groups, or nearly all of one class, even a perfect score could be luck.
    if n_held_out < rules.min_held_out or chance_p_value(right, labels) > rules.significance:
        too_few = f"{n_held_out} held-out videos of {len(set(labels))} class(es)"
        too_few += f" in {len(set(group_numbers(candidate.clips)))} group(s) are too few to judge by"
        if not rivals:
            return Verdict(PROMOTED, f"it is the first model, but untested: {too_few}", metrics)
        return Verdict(UNDECIDED, f"{too_few}; label more, or promote it with Rollback --version", metrics)

    metrics["chance_p_value"] = p_value = chance_p_value(right, predicted)
    score = f"{metrics['accuracy']:.1%} on {n_held_out} held-out videos"
    if p_value > rules.significance:
        return Verdict(REJECTED, f"{score} does not clearly beat chance (p = {p_value:.2g}); check the labels", metrics)
    if not rivals:
        return Verdict(PROMOTED, f"it is the first model, and {score} beats chance", metrics)
    if isinstance(current := list(rivals.values())[-1], Predictions):
        shared, rows, new, old = _among_shared_classes(candidate, current)
        if rows.any():
            metrics |= {"shared_classes": shared, "shared_accuracy": new.mean(), "current_shared_accuracy": old.mean()}
    leads = {version: _lead(candidate, rival) for version, rival in rivals.items() if rival is not None}
    behind = {version: lead for version, lead in leads.items() if round(-lead.mean, 9) > rules.margin}
    for version, lead in sorted(behind.items(), key=lambda item: not item[1].is_clear):
        worse = f"{score} is worse than version {version} by more than {100 * rules.margin:g} points ({lead})"
        if lead.is_clear:
            return Verdict(REJECTED, f"{worse}; check the labels", metrics)
        advice = "label more, or promote it with Rollback --version"
        return Verdict(UNDECIDED, f"{worse}, which may be luck; {advice}", metrics)
    against = "".join(f", {lead} points against version {version}" for version, lead in leads.items())
    unmatched = frozenset(version for version, lead in leads.items() if lead.mean < 0)
    return Verdict(PROMOTED, f"{score} beats chance{against}", metrics, unmatched)


def judge_again(verdict: Verdict, earlier: int) -> Verdict:
    """Of a model that was turned down as version `earlier`. Tried often enough, any model would pass by luck."""
    if verdict.outcome == REJECTED:
        return verdict
    reason = f"it is the same model as version {earlier}, which was rejected or rolled back"
    return Verdict(
        REJECTED, f"{reason}; change its training videos, or promote it with Rollback --version", verdict.metrics
    )


def _lead(candidate: Predictions, rival: Predictions | float) -> Lead:
    """The smaller of the candidate's leads: over all classes, and among those that both know.

    By the first alone, a new class could hide harm to the old ones. By the second alone, a new class could swallow
    an old one.
    """
    hits, groups = _hits(candidate, candidate.classes), group_numbers(undivided(candidate.clips))
    if not isinstance(rival, Predictions):
        return Lead(float(hits.mean()) - rival, None)
    overall = paired_lead(hits - _hits(rival, candidate.classes), groups)
    _, rows, new, old = _among_shared_classes(candidate, rival)
    return min(overall, paired_lead(new - old, groups[rows]), key=lambda lead: lead.mean) if rows.any() else overall


def _among_shared_classes(one: Predictions, other: Predictions) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """Those classes, their rows, and each model's hits there. Both choose among them, or the smaller has it easier."""
    shared = sorted(set(one.classes) & set(other.classes))
    rows = memberships(undivided(one.clips), shared).sum(axis=1) > 0
    return shared, rows, _hits(one, shared)[rows], _hits(other, shared)[rows]


def _hits(predictions: Predictions, classes: Collection[str]) -> np.ndarray:
    """1 for each row whose label is the likeliest of `classes`, and 0 for the others. For tags, its F1 among them."""
    # From before tags were allowed, a model says that a clip has none by its class `other`.
    choices = [*classes, other_of(predictions.classes)] if has_tags(predictions.clips) else list(classes)
    allowed = np.where(np.isin(predictions.classes, choices), 0, -np.inf)
    among = replace(predictions, probabilities=predictions.probabilities + allowed)
    truth, given = memberships(among.clips, list(classes)), memberships(list(among), list(classes))
    sizes = truth.sum(axis=1) + given.sum(axis=1)
    hits = np.where(sizes, 2 * (truth & given).sum(axis=1) / np.maximum(sizes, 1), 1)
    return np.array([hits[rows].mean() for rows in rows_by_range(among.clips)])


def _one_vote_per_group(predictions: Predictions) -> tuple[list[tuple[str, ...]], list[str]]:
    """The right answers and the commonest likeliest one for each label of each group, whose clips go together."""
    votes: dict[tuple[int, tuple[str, ...]], Counter[str]] = defaultdict(Counter)
    groups, untagged = group_numbers(predictions.clips), any(not clip.classes for clip in predictions.clips)
    for group, answer, name in zip(groups, predictions, predictions.likeliest, strict=True):
        votes[group, answer.clip.classes or (NO_TAGS,)][NO_TAGS if untagged and not answer.classes else name] += 1
    return [classes for _, classes in votes], [answers.most_common(1)[0][0] for answers in votes.values()]
