"""Spoken words, from given transcripts. `tests/pretrained/test_speaking.py` has the real networks."""

from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.collection.clips import ClipSet, Link
from pipeline.encoders.vocabulary import Vocabulary, as_descriptors, words_in
from pipeline.modalities.pretrained.speech import Speech
from pipeline.modalities.pretrained.transcriber import FRAME, MOST_FRAMES, Word, align, loop_in
from pipeline.settings import Features
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.transcripts import Transcript
from pipeline.storage.archive import read_arrays
from pipeline.storage.descriptors import writing_descriptors
from pipeline.workflows.running import Options, open_workspace
from tests.support import make_clip


def transcript(*texts, starts=None):
    starts = np.arange(len(texts), dtype=float) if starts is None else np.array(starts, float)
    return Transcript(texts, starts, starts + 0.5)


def spoken(sentence):
    texts = [f" {word}" for word in sentence.split()]
    return as_descriptors(texts, [0.5] * len(texts))


@pytest.mark.parametrize(
    ("texts", "phrase", "starts"),
    [
        ((" Oh,", " Happy", " Birthday!", " happy", " birthday"), "HAPPY, birthday", [1, 3]),
        ((" birth", " day", " birthday"), "birth-day", [0, 2]),
        ((" I", " don't", " I", " do.", " idol"), "i do", [2]),
        ((" ¡Feliz", " cumpleaños!"), "feliz cumpleanos", [0]),
        ((" Straße",), "STRASSE", [0]),
        (("祝", "你", "生日", "快", "乐。"), "生日快乐", [2]),
        ((" unhappy", " birthdays"), "happy birthday", []),
        ((" no",), "?!", []),
        ((), "no", []),
    ],
)
def test_a_phrase_is_found_as_whole_words_whatever_its_case_and_punctuation(texts, phrase, starts):
    assert [said.span.start for said in transcript(*texts).find(phrase)] == starts


def test_neither_a_phrase_nor_its_context_spans_a_long_pause():
    heard = transcript(" I", " do", " say", " I", " do.", " Later", starts=[0, 10, 11, 12, 13, 30])
    assert [(said.span, said.in_context) for said in heard.find("I do")] == [((12, 13.5), "do say I do.")]


@given(st.lists(st.text("abc.", min_size=1, max_size=20).map(" {}".format), max_size=40))
def test_cues_are_short_and_have_every_word_in_order(texts):
    cues = list(transcript(*texts).cues())
    assert " ".join(text for _, text in cues) == "".join(texts).strip()
    assert all(len(text) <= 84 for _, text in cues)
    assert all(one.end <= other.start for (one, _), (other, _) in pairwise(cues))


def test_a_word_of_one_recording_leaves_no_trace():
    vocabulary, other = Vocabulary(5), [spoken("Cake and tea")]
    fitted = vocabulary.fit_recordings([[spoken("cake, Zebediah!"), spoken("Zebediah and cake")], other])
    np.testing.assert_equal(fitted, vocabulary.fit_recordings([[spoken("cake and")], other]))
    assert vocabulary.words(fitted) == ["and", "cake"]
    counts = vocabulary.load(fitted)([spoken("CAKE Zebediah cake and")])
    np.testing.assert_allclose(counts, [0.6**2, 2 * 0.8**2, 0, 0, 0])


@pytest.mark.parametrize(
    ("columns", "copies", "words"),
    [
        ({}, [], ["cake", "zebediah"]),
        ({}, [Link("aa", "bb", "sound", True)], ["cake"]),
        ({"group": "interview"}, [], ["cake"]),
        ({"group": "kitchen", "group_column": "room"}, [], ["cake", "zebediah"]),
    ],
    ids=["apart", "copies", "group", "site"],
)
def test_copies_and_a_group_are_one_recording(tmp_path, columns, copies, words):
    clips = [make_clip("aa", **columns), make_clip("bb", **columns), make_clip("cc")]
    clip_set = ClipSet(None, clips, [], loose_copies=copies)
    descriptors = Descriptors(clip_set, Features(modalities=("speech",)), {"speech": tmp_path}, tmp_path, None)
    for clip, sentence in zip(clips, ("cake Zebediah", "Zebediah cake", "more cake"), strict=True):
        with writing_descriptors(descriptors.file("speech", clip.video)) as emit:
            emit(np.arange(2.0), spoken(sentence))
    (file,) = fit_codebooks(open_workspace(Options("Train", workdir=tmp_path)), descriptors, clips).values()
    assert Vocabulary.words(read_arrays(file)) == words


@given(st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_no_other_alignment_covers_more(tokens, frames, seed):
    scores = np.random.default_rng(seed).normal(size=(tokens, frames))

    def covered(starts):
        return sum(
            row[start:end].sum() for row, (start, end) in zip(scores, pairwise([*starts, frames - 1]), strict=True)
        )

    best = max(map(covered, combinations_with_replacement(range(frames), tokens)))
    assert covered(align(scores)) == pytest.approx(best)


def test_a_refrain_is_no_loop():
    assert [loop_in([9, *turns * [1, 2, 3]]) for turns in (4, 5)] == [0, 3]


def test_voices_are_gathered_and_their_words_keep_their_times(monkeypatch):
    """Any sound is a voice here, and a loud frame is a word. The transcriber stops after three."""
    windows, emitted = [], []

    def transcribe(_, frames):
        windows.append(len(frames))
        return [Word(" word", max(0, at - 2), at, at + 1) for at in np.flatnonzero(frames[:, 0] > 0.5)[:3].tolist()]

    monkeypatch.setattr(Speech, "find_voices", lambda _, frames: frames[:, 0] > 0)
    monkeypatch.setattr(Speech, "transcribe", transcribe)
    frames, times = np.zeros((50 * 300, FRAME), np.float32), [1, 21, *range(100, 180, 4), 290]
    for start, end in ((1, 2), (21, 22), (100, 180), (290, 291)):
        frames[50 * start : 50 * end] = 0.1
    frames[50 * np.array(times)] = 1
    listener = Speech().consumer(lambda *words: emitted.append(words))
    for second, samples in enumerate(frames.reshape(300, -1)):
        listener.hear(second, samples)
    listener.flush()
    listener.close()
    starts, descriptors = map(np.concatenate, zip(*emitted, strict=True))
    np.testing.assert_allclose(starts, times, atol=0.05)
    assert max(words_in(descriptors)[1]) < 0.1
    assert windows[0] == 100 and max(windows) <= MOST_FRAMES
