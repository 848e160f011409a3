"""The classifier that follows the labels, and what it says of the pile."""

import threading
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pipeline.analysis.suggestions import worth_labelling
from pipeline.collection.clips import Clip
from pipeline.errors import PipelineError
from pipeline.formats.label_file import Key
from pipeline.pages.labelling.figures import (
    ANSWERS_PER_TREND,
    Trend,
    advise,
    describe_checks,
    score_checks,
    share_changed,
)
from pipeline.pages.labelling.fitting import Doubted, Fitted, Fitter
from pipeline.pages.labelling.labelled import MOSTLY, Labelled
from pipeline.pages.labelling.labels import Labels, Snapshot
from pipeline.pages.labelling.pile import Pile
from pipeline.stages.workspace import Workspace

BATCH = 12  # suggestions at a time
_LONGEST_WAIT = 20  # seconds, for the model to catch up
_PAUSE = 0.08  # seconds without a change before a fit starts, or the next label would have to wait for it


@dataclass(frozen=True)
class State:
    """All that follows from one version of the labels."""

    labels: Snapshot
    clips: dict[Key, Clip]  # of the labels that are about this pile, the latest last
    fitted: Fitted
    labelled: np.ndarray  # the rows of the pile's clips that those mostly cover
    is_open: np.ndarray  # which clips have evidence and no label
    is_free: np.ndarray  # which of those are not skipped
    suggested: list[int]

    def guess(self, row: int) -> list[str] | None:
        names = [self.labels.classes[column] for column in np.flatnonzero(self.fitted.found[row])]
        return names if names or self.clips else None


class Session:
    def __init__(self, workspace: Workspace, pile: Pile, labels: Labels) -> None:
        self.pile, self.labels, self.fitter = pile, labels, Fitter(workspace, pile)
        self.failure = ""  # why the model has stopped following
        self.upheld: set[tuple[Key, str]] = set()  # labels that were given a second time, and are doubted no more
        self.covered_by = lru_cache(None)(partial(pile.overlapping, least_share=MOSTLY))
        self._clip_of = lru_cache(None)(pile.clip_of)
        self._labelled = Labelled(labels.now(), self._clip_of)
        self.state = self._fit(self._labelled)  # the latest, which may be behind the labels
        self._trend, self._settled_version = Trend(0), 0
        threading.Thread(target=self._follow, daemon=True).start()

    def labelled(self) -> Labelled:
        with self.labels.changed:
            if (now := self.labels.now()) is not self._labelled.now:
                self._labelled = Labelled(now, self._clip_of)
            return self._labelled

    def current(self) -> State:
        """It waits a while for the model to catch up with the labels."""
        version = self.labels.now().version
        self.labels.wait_until(lambda: self.state.labels.version >= version or bool(self.failure), _LONGEST_WAIT)
        return self.state

    def summary(self) -> dict[str, Any]:
        labelled, is_settled, state = self.labelled(), self._settled_version, self.state
        now, found = labelled.now, state.fitted.found[state.is_open]
        sizes, checks = dict(zip(state.labels.classes, found.sum(axis=0).tolist(), strict=True)), score_checks(now)
        rest = len(found) - (finds := int(found.any(axis=1).sum()))
        return {
            "version": now.version,
            "model": state.labels.version,
            "learning": is_settled != now.version and not self.failure,
            "has_tags": now.has_tags,
            "classes": [
                {"name": name, "slot": slot, "labelled": labelled.sizes[name], "found": sizes.get(name, 0)}
                for slot, name in enumerate(now.slots)
                if name
            ],
            "none": labelled.sizes[""],
            "labelled": len(labelled.clips),
            "open": len(found),
            "rest": rest,
            "skipped": len(found) - int(state.is_free.sum()),
            "doubts": len(self.doubts(state)),
            "checks": checks,
            "figures": describe_checks(checks, finds, rest) if labelled.clips else [],
            "advice": advise(labelled, self._trend, checks, finds, rest, int(state.is_free.sum()))._asdict(),
            "last_step": self.labels.last_step,
            "lost": self.labels.lost,
            "problem": self.failure,
        }

    def doubts(self, state: State) -> list[Doubted]:
        marks = state.labels.marks
        return [doubt for doubt in state.fitted.doubts if (doubt.key, marks[doubt.key].label) not in self.upheld]

    def worth_labelling(self, fitted: Fitted, is_free: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
        vectors = self.pile.vectors
        return worth_labelling(fitted.predictions, vectors.__getitem__, np.flatnonzero(is_free), labelled, count)

    def _follow(self) -> None:
        while True:
            try:
                self.labels.wait_until(lambda: self.labels.now().version != self._settled_version, 1)
                if (now := self.labels.now()).version != self._settled_version:
                    time.sleep(_PAUSE)
                    if self.labels.now() is now:
                        self._catch_up(self.labelled())
            except PipelineError, OSError:  # every request tells of a file that cannot be read
                self.labels.wait_until(lambda: False, 1)
            with self.labels.changed:
                self.labels.changed.notify_all()

    def _catch_up(self, labelled: Labelled) -> None:
        """The finds come first. The trend takes a second fit, and its turn comes once the labels rest."""
        try:
            if self.state.labels is not labelled.now:
                self.state = self._fit(labelled)
            else:
                self._trend, self._settled_version = self._find_trend(self.state), labelled.now.version
            self.failure = ""
        except Exception as error:  # the labels are safe, and the page must say why nothing follows from them
            if not isinstance(error, PipelineError | OSError) and not self.failure:
                traceback.print_exc()
            self.failure = str(error) or repr(error)
            self.labels.wait_until(lambda: False, 1)

    def _fit(self, labelled: Labelled) -> State:
        now, clips = labelled.now, labelled.clips
        fitted = self.fitter.fit(now, clips)
        rows = np.concatenate([np.zeros(0, int), *map(self.covered_by, clips.values())])
        is_open = self.pile.has_evidence.copy()
        is_open[rows] = False
        is_free = is_open & ~self.pile.among(now.skipped)
        return State(now, clips, fitted, rows, is_open, is_free, self.worth_labelling(fitted, is_free, rows, 2 * BATCH))

    def _find_trend(self, state: State) -> Trend:
        """By a model that lacks the labels since the latest answers. So it holds after a restart or a merge too."""
        answers, recent = self.labels.since_suggestions(ANSWERS_PER_TREND)
        if answers < ANSWERS_PER_TREND:
            return Trend(answers)
        earlier = {key: clip for key, clip in state.clips.items() if key not in recent}
        before = self._results(state.labels, earlier, self.fitter.fit(state.labels, earlier))
        return Trend(answers, share_changed(before, self._results(state.labels, state.clips, state.fitted)))

    def _results(self, now: Snapshot, clips: dict[Key, Clip], fitted: Fitted) -> np.ndarray:
        """(clips, classes): what an export would say, by the labels and elsewhere by the finds."""
        results = fitted.found & self.pile.has_evidence[:, None]
        members = lru_cache(None)(lambda label: _members(now.classes, now.names_in(label)))
        for key, clip in clips.items():
            results[self.covered_by(clip)] = members(now.marks[key].label)
        return results


def _members(classes: Sequence[str], names: Sequence[str]) -> np.ndarray:
    return np.array([name in names for name in classes], bool)
