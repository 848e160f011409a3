"""Searching by words, with given scores in place of the network's."""

import numpy as np

from pipeline.pages.labelling.pile import Pile
from tests.labelling import labelling_here


def test_words_give_only_clips_that_fit_and_tell_when_none_fits_well(tunes, monkeypatch):
    best = {"a fox": 6, "a wolf": 3, "a whale": 1, "VID_0123.avi": 6}
    monkeypatch.setattr(Pile, "knows_words", True)
    monkeypatch.setattr(Pile, "match", lambda pile, text: best[text] - np.arange(len(pile.clips)))
    with labelling_here(**tunes) as page:
        found = [page.page("search", text=text) for text in best]
    assert [(each["total"], each["fits_poorly"]) for each in found] == [(5, False), (2, True), (0, False), (0, False)]
