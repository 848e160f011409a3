from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.collection.clips import distinct
from pipeline.collection.entries import Collection
from pipeline.collection.labels import check_copies, check_labels, classes_of
from pipeline.collection.splitting import fold_splits, held_out_split, recordings_by_class, recordings_of, single_split
from pipeline.errors import PipelineError
from tests.support import make_clip

SOURCE = Path("labels.csv")


def videos_of(*rows):
    """Rows of (digest, label, group, split)."""
    return [
        make_clip(f"{row}.mp4", label, group=group, split=split, row=row, digest=digest)
        for row, (digest, label, group, split) in enumerate(rows, start=2)
    ]


def split_of(videos, seed=0):
    return single_split(SOURCE, videos, test_share=0.3, seed=seed)


def sides(split):
    return {video.key: video.split for video in split.clips}


def assert_no_overlap(split):
    for tie in (lambda video: video.key, lambda video: video.group.lower()):
        train, test = ({tie(v) for v in split.clips if v.split == side} for side in ("train", "test"))
        assert train & test <= {""}


collections = st.lists(
    st.tuples(st.integers(0, 40), st.booleans(), st.sampled_from(["", "", "", "G1", *(f"g{n}" for n in range(8))])),
    min_size=1,
    max_size=40,
).map(lambda rows: videos_of(*((f"d{n}", "abc"[n % 3] * labelled, group, "") for n, labelled, group in rows)))


@given(collections, st.integers(0, 9))
def test_a_made_split_never_overlaps_and_trains_on_every_class(videos, seed):
    split = split_of(videos, seed)
    assert_no_overlap(split)
    assert classes_of(split.train) == classes_of(videos)


@given(collections, st.randoms())
def test_names_and_order_do_not_move_a_video(videos, random):
    renamed = [replace(video, name=str(random.random())) for video in random.sample(videos, len(videos))]
    assert sides(split_of(renamed)) == sides(split_of(videos))


@given(collections)
def test_folds_test_each_labelled_video_once_unless_its_class_has_one_recording(videos):
    videos += videos_of(*((f"extra{n}", "a", "", "") for n in range(3)))
    splits = fold_splits(SOURCE, videos, folds=3, seed=0)
    for split in splits:
        assert_no_overlap(split)
        assert split.test
    alone = {label for label, count in recordings_by_class(videos).items() if count == 1}
    testable = [video for unit in recordings_of(videos) if alone.isdisjoint(classes_of(unit)) for video in unit]
    assert sorted(v.key for split in splits for v in split.test) == [v.key for v in distinct(testable) if v.label]


@given(collections, st.integers(0, 40))
def test_held_out_videos_stay_held_out_as_the_collection_grows(videos, size):
    base = videos_of(*((f"base{n}", "ab"[n % 2], "", "") for n in range(10)))
    before, after = (held_out_split(SOURCE, base + some, share=0.3) for some in (videos[:size], videos))
    assert_no_overlap(after)
    assert {video.key for video in before.test} <= {video.key for video in after.test}


def test_a_made_split_is_stratified_and_seeded():
    videos = videos_of(*((f"d{n}", "rare" if n < 10 else "common", "", "") for n in range(110)))
    assert Counter(video.label for video in split_of(videos).test) == {"rare": 3, "common": 30}
    assert sides(split_of(videos, seed=1)) != sides(split_of(videos))


def test_an_unlabelled_video_of_a_test_group_is_not_trained_on():
    videos = videos_of(("1", "a", "", "train"), ("2", "a", "g", "test"), ("3", "", "g", ""), ("4", "", "", ""))
    assert [video.key for video in split_of(videos).train] == ["1", "4"]


def test_copies_of_a_test_video_are_scored_once():
    assert len(split_of(videos_of(("1", "a", "", "train"), *[("2", "a", "", "test")] * 3)).test) == 1


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (("2", "a", "G", "test"), r"group 'g' in train as row 2 \(2.mp4\) and in test as row 3"),
        (("1", "a", "h", "test"), r"identical videos in train as row 2 \(2.mp4\) and in test as row 3"),
        (("2", "b", "h", "test"), "a class is only in test: 'b' in row 3"),
        (("1", "b", "g", "train"), r"the same video has two labels: 'a' in row 2 \(2.mp4\) and 'b' in row 3"),
        (("2", "A", "g", "train"), r"labels differ only in case or spacing: 'a' in row 2 \(2.mp4\) and 'A' in row 3"),
    ],
)
def test_contradictions_name_their_rows(second, message):
    videos = videos_of(("1", "a", "g", "train"), second)
    with pytest.raises(PipelineError, match=message):
        check_labels(Collection(SOURCE, videos))
        check_copies(SOURCE, videos)
        split_of(videos)


def test_too_many_classes_are_refused():
    with pytest.raises(PipelineError, match="1,001 classes and the limit is 1,000"):
        check_labels(Collection(SOURCE, videos_of(*((str(n), str(n), "", "") for n in range(1001)))))
