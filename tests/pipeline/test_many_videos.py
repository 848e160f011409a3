"""What is kept or read for each video must stay small, for a million of them."""

import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import numpy as np

from pipeline.collection.entries import Span
from pipeline.encoders.base import Mean
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Calls, Workers
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.near_copies import nearest_videos
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import entry_in
from pipeline.storage.descriptors import writing_descriptors
from pipeline.storage.files import key_of
from pipeline.workflows.running import Options, open_workspace
from tests.support import make_clip


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_only_the_calls_in_flight_are_held(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.execution.workers._CALLS_IN_FLIGHT", 2)
    calls = Calls(range(100), lambda size: Call((bytes(100_000 + size),)))
    with closing(Workers(tmp_path, jobs=1)) as workers:
        assert workers.run_all("Test", len, calls) == {size: 100_000 + size for size in calls}
        assert peak_bytes(lambda: workers.run_all("Test", len, calls)) < 20 * 100_000


def test_codebooks_draw_from_the_training_spans_of_the_first_videos_by_digest(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.stages.codebook._VIDEOS_AT_MOST", 2)
    features = SimpleNamespace(blocks={"own": ("own", Mean(2, 100, split_signs=False))})
    descriptors = Descriptors(None, features, {"own": tmp_path}, tmp_path, None)
    clips = [make_clip(digest, span=Span(0, 1), stretch="0") for digest in ("cc", "bb", "aa")]
    for clip in clips[1:]:  # the other has no file to open
        with writing_descriptors(descriptors.file("own", clip.video)) as emit:
            emit(np.array([0.5, 1.5]), np.eye(2))
    workspace = open_workspace(Options("Train", workdir=tmp_path))
    codebooks = fit_codebooks(workspace, descriptors, clips)
    assert read_arrays(codebooks["own"])["mean"].tolist() == [1, 0]
    assert fit_codebooks(workspace, descriptors, clips[1:]) == codebooks


def test_like_sounds_are_linked_without_holding_their_fingerprints(tmp_path):
    digests, width = [key_of(place) for place in range(40)], 25_000
    for place, digest in enumerate(digests):
        rng = np.random.default_rng(place % 38)
        own = {"sound.ripple": rng.normal(0, (3 / width) ** 0.5, width), "sound.levels": rng.normal(0, 5, 9)}
        write_arrays(entry_in(tmp_path, digest), own if place else {})
    pairs, _ = nearest_videos(tmp_path, digests, "sound")
    assert pairs.tolist() == [[1, 39], [39, 1]]
    all_sketches = 4 * len(digests) * width
    assert peak_bytes(lambda: nearest_videos(tmp_path, digests, "sound")) < all_sketches / 2
