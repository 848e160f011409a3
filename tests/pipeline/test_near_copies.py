"""From links to takes and splits, and what is made of the labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.analysis.advice import next_steps
from pipeline.analysis.doubts import CLEAR_DOUBT, doubt_of, rank_doubts
from pipeline.collection.clips import Link
from pipeline.collection.near_copies import join_takes
from pipeline.collection.splitting import evaluation_splits, held_out_split, leaked_classes, recordings_of
from tests.support import make_clip

SOURCE = Path("labels.csv")


def clips_of(labels, **columns):
    return [make_clip(f"{row:03}", label, **columns) for row, label in enumerate(labels)]


def chain(rows, *, is_copy=False):
    return [Link(f"{row:03}", f"{row + 1:03}", "picture", is_copy) for row in rows]


def splits_of(clips, folds=None):
    return evaluation_splits(SOURCE, clips, folds=folds, test_share=0.3, seed=0)


def test_a_take_may_hold_a_wrong_label_and_is_joined_by_the_fewest_links():
    clips, links = join_takes(clips_of("aabaabab"), [*chain(range(3)), Link("000", "003", "sound", False)])
    assert [len(unit) for unit in recordings_of(clips)] == [4, 1, 1, 1, 1]
    assert links == chain(range(3))


@pytest.mark.parametrize("shared", [chain(range(11)), chain(range(11), is_copy=True)], ids=["camera", "soundtrack"])
def test_what_all_classes_share_joins_nothing(shared):
    assert len(recordings_of(join_takes(clips_of("abc" * 4), shared)[0])) == 12


@pytest.mark.parametrize(
    "labels", [[""] * 12, [*"aaaaaaaaaabb"], [*"abc", *[""] * 9]], ids=["none", "rare", "one each"]
)
def test_a_fixed_camera_with_few_labels_is_not_one_take(labels):
    assert len(recordings_of(join_takes(clips_of(labels), chain(range(11)))[0])) == 12


def test_one_false_link_does_not_undo_two_takes():
    clips, _ = join_takes(clips_of("aaabbbabababab"), chain(range(5)))
    assert [len(unit) for unit in recordings_of(clips)[:2]] == [3, 3]


def test_a_true_copy_joins_even_before_a_fixed_camera():
    copy = Link("000", "003", "picture", True)
    assert join_takes(clips_of("abc" * 4), [copy, *chain(range(11))])[1] == [copy]


def test_a_given_split_trains_without_near_copies_of_its_test_videos_unless_a_class_needs_them():
    clips = [replace(c, split="test" if c.name in ("000", "003") else "train") for c in clips_of("aaabb")]
    (split,) = splits_of(join_takes(clips, chain([0, 3]))[0])
    assert [clip.split for clip in split.clips] == ["test", "", "train", "test", "train"]
    assert leaked_classes(split) == ["b"]


def test_few_recordings_are_cross_validated_and_a_class_of_one_is_not_tested():
    clips = join_takes(clips_of("a" * 10 + "b" * 10 + "ccc"), chain([20, 21]))[0]
    splits = splits_of(clips)
    assert len(splits) == 5
    assert sorted(clip.label for split in splits for clip in split.test) == list("a" * 10 + "b" * 10)
    assert len(splits_of(clips, folds=1)) == len(splits_of(clips_of("ab" * 70))) == 1


def test_a_test_mark_on_a_class_of_one_recording_leaves_a_split():
    clips = [make_clip("0", "a", group="g"), make_clip("1", "", group="g", split="test"), make_clip("2", "b")]
    assert len(splits_of(clips)) == 1


def test_a_take_keeps_its_side_of_retraining_as_it_grows():
    clips = clips_of("ab" * 50)
    sides = {clip.key: clip.split for clip in held_out_split(SOURCE, clips, share=0.3).clips}
    newcomers = [make_clip(f" {clip.name}", clip.label) for clip in clips]
    links = [Link(new.name, old.name, "picture", True) for new, old in zip(newcomers, clips, strict=True)]
    grown = held_out_split(SOURCE, join_takes(clips + newcomers, links)[0], share=0.3, earlier=sides)
    assert [clip.split for clip in grown.clips] == [*sides.values()] * 2

    sides = {clip.key: clip.split for clip in grown.clips}
    assert {c.key: c.split for c in held_out_split(SOURCE, clips + newcomers, share=0.3, earlier=sides).clips} == sides


def test_labels_that_are_less_likely_than_another_answer_come_first():
    probabilities = np.array([[0.8, 0.2], [0.1, 0.9], [np.nan] * 2, [0.5, 0.5]])
    doubts = rank_doubts(clips_of("aaac"), "ab", probabilities, None)
    assert [(int(doubt.clip.name), doubt.doubt) for doubt in doubts] == [(1, 0.9), (2, 0.5), (3, 0.5), (0, 0.2)]
    assert doubts[0].rival == "b"
    tags = np.array([[True, False]] * 3)
    doubted = doubt_of(np.array([[0.9, 0.1], [0.9, 0.9], [0.01, 0.1]]), tags, threshold=0.2) > CLEAR_DOUBT
    assert doubted.tolist() == [False, True, True]


def test_the_advice_follows_the_figures():
    def advice(headline="balanced_accuracy", recordings=9):
        figures = {"a": (recordings, 0.9), "rare": (2, 0.9), "weak": (recordings, 0.4)}
        return " ".join(
            next_steps(
                {
                    "headline": headline,
                    "accuracy": 0.96,
                    "balanced_accuracy": 0.6,
                    "n_doubtful": 1,
                    "per_class": {c: {"n_recordings": n, "n_test": 3, "f1": f1} for c, (n, f1) in figures.items()},
                    "modalities": {"sift": {"accuracy": 0.7}, "stip": {"accuracy": 0.7}},
                }
            )
        )

    assert "videos of rare, which come from fewer than 5 recordings; and of weak, which are confused" in advice()
    assert ("likely to help" in advice(), "little left to add" in advice("accuracy")) == (True, True)
    assert ("doubts.csv" in advice(recordings=2), "doubts.csv" in advice()) == (False, True)
