import numpy as np

from pipeline.analysis.suggestions import centre, suggest
from tests.support import make_clip, predictions_of

SURE, UNSURE, NO_EVIDENCE = (0.99, 0.01), (0.55, 0.45), (np.nan, np.nan)


def suggested_rows(clusters, probabilities, count, *, labelled=(), digests=None):
    """Each video's topics are those of its cluster, with a little noise."""
    topics = np.eye(max(clusters) + 1)[clusters]
    topics += np.random.default_rng(0).normal(0, 0.01, topics.shape)
    videos = [
        make_clip(str(row), "a" * (row in labelled), row=row, digest=str(digest))
        for row, digest in enumerate(digests or range(len(clusters)))
    ]
    predictions = predictions_of(videos, "ab", np.array(probabilities))
    suggested = suggest(predictions, lambda asked: topics[[video.row for video in asked]], count)
    return [video.row for video in suggested.clips]


def test_each_kind_of_video_is_suggested_once_the_commonest_first():
    clusters = [0] * 3 + [1] * 10 + [2] * 6
    assert [clusters[row] for row in suggested_rows(clusters, [UNSURE] * 19, 3)] == [1, 2, 0]


def test_doubt_outweighs_numbers():
    assert suggested_rows([0] * 6 + [1] * 3, [SURE] * 6 + [UNSURE] * 3, 1)[0] >= 6


def test_videos_like_a_labelled_one_come_last():
    assert suggested_rows([0] * 10 + [1] * 2, [UNSURE] * 12, 1, labelled={0})[0] >= 10


def test_labelled_videos_copies_and_videos_without_evidence_are_never_suggested():
    digests = ["labelled", "labelled", "twin", "twin", "blank", "single"]
    probabilities = [UNSURE] * 4 + [NO_EVIDENCE, SURE]
    rows = suggested_rows([0, 0, 1, 1, 2, 3], probabilities, 30, labelled={0}, digests=digests)
    assert sorted(digests[row] for row in rows) == ["single", "twin"]


def test_a_missing_modality_makes_a_video_neither_like_nor_unlike_others():
    assert centre(np.array([[4.0, 6], [6, 4], [5, 0]])).tolist() == [[-1, 1], [1, -1], [0, 0]]


def test_nothing_is_suggested_when_all_is_labelled():
    assert suggested_rows([0, 1], [UNSURE] * 2, 30, labelled={0, 1}) == []


def test_a_few_doubtful_videos_are_found_among_thousands():
    rows = suggested_rows([*range(10)] * 999 + [10] * 5 + [11] * 5, [(1, 0)] * 9990 + [UNSURE] * 10, 2)
    assert sorted(row // 5 for row in rows) == [1998, 1999]
