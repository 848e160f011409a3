import numpy as np
import pytest

from pipeline.analysis.promotion import describe_loss, judge
from pipeline.settings import Retraining
from tests.support import make_clip, predictions_of


def model(wrong, size=40, group_size=1):
    """Its answers for two classes, of which the first `wrong` are."""
    truth = np.arange(size) // group_size % 2
    clips = [make_clip(str(row), "ab"[truth[row]], group=str(row // group_size)) for row in range(size)]
    return predictions_of(clips, ["a", "b"], np.eye(2)[truth ^ (np.arange(size) < wrong)])


@pytest.mark.parametrize(
    ("wrong", "size", "group_size", "outcome"),
    [
        (2, 40, 1, "promoted"),
        (3, 40, 1, "undecided"),
        (30, 400, 1, "rejected"),
        (30, 400, 10, "undecided"),
        (0, 40, 10, "undecided"),
    ],
)
def test_a_loss_is_weighed_by_the_number_of_independent_videos(wrong, size, group_size, outcome):
    candidate, current = model(wrong, size, group_size), model(0, size, group_size)
    assert judge(candidate, {1: current}, Retraining()).outcome == outcome


@pytest.mark.parametrize("first_knows", [2, 10])
def test_small_losses_do_not_add_up_even_after_classes_are_added(first_knows):
    def answers(n_classes, wrong):
        guesses = np.where(np.isin(np.arange(200), wrong), (truth + 1) % n_classes, truth % n_classes)
        return predictions_of(clips, list("abcdefghij"[:n_classes]), np.eye(n_classes)[guesses])

    truth = np.arange(200) % 10
    clips = [make_clip(str(row), "abcdefghij"[number]) for row, number in enumerate(truth)]
    rivals, outcomes = {1: answers(first_knows, [])}, []
    for version in range(2, 6):
        candidate = answers(10, [0, *np.flatnonzero(truth > 1)[: 6 * (version - 2)]])
        verdict = judge(candidate, rivals, Retraining())
        outcomes.append(verdict.outcome)
        if verdict.outcome == "promoted":
            rivals = {old: rivals[old] for old in verdict.unmatched} | {version: candidate}
    assert outcomes == ["promoted", "promoted", "rejected", "rejected"]


def test_a_rival_that_cannot_be_run_counts_by_its_recorded_accuracy():
    outcomes = [judge(model(4), {1: accuracy}, Retraining()).outcome for accuracy in (1.0, 0.9, None)]
    assert outcomes == ["undecided", "promoted", "promoted"]


def test_a_class_that_is_almost_emptied_is_a_loss():
    before = dict.fromkeys("abcde", 12)
    assert describe_loss(before | {"a": 5}, before, 60, Retraining()) == "only 5 videos of 'a' are left of 12"
    assert describe_loss(before | {"a": 6}, before, 60, Retraining()) == ""


def three_classes(answers):
    """A candidate with these probabilities for each class's 20 videos, and a perfect rival that lacks the third."""
    clips = [make_clip(str(row), "abc"[row % 3]) for row in range(60)]
    rival = predictions_of(clips, ["a", "b"], np.tile([[1, 0], [0, 1], [1, 0]], (20, 1)))
    return predictions_of(clips, ["a", "b", "c"], np.tile(answers, (20, 1))), {1: rival}


def test_a_class_that_comes_back_is_not_held_against_the_candidate():
    candidate, rivals = three_classes([[0.6, 0, 0.4], [0, 1, 0], [0, 0, 1]])
    candidate.probabilities[:15:3] = 0.4, 0, 0.6
    assert judge(candidate, rivals, Retraining()).outcome == "promoted"


def test_a_new_class_does_not_hide_harm_to_the_old_ones():
    candidate, rivals = three_classes([[0, 1.0, 0], [0, 1, 0], [0, 0, 1]])
    assert judge(candidate, rivals, Retraining()).outcome == "rejected"
