"""The SVMs' answers for a split's test clips, worked out while Fit, which uses one core, is at work."""

from collections import Counter
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.splitting import Split
from pipeline.encoders.base import Arrays
from pipeline.errors import DamagedCacheError, cause_of
from pipeline.execution.process import one_thread
from pipeline.execution.progress import QUIET_SECONDS, progress_bar
from pipeline.stages.fit import Rows, fit
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases

_VERSION = 2  # raise it when the same blocks would give other answers
# The χ² kernel compares every word of each clip with that of every training clip.
MOST_TRAINED, MOST_TESTED = 3000, 2000


def baselines_file(workspace: Workspace, rows: Rows, split: Split) -> Path:
    """It has the indices of the test clips that were `asked`, and a label for each, or "" for none.

    The labels are under each baseline's name, and under `alone` by each block.
    """
    labelled = [(clip.key, clip.classes) for clip in split.train if clip.label]
    key = key_of(_VERSION, releases(*FITTING), rows.key, labelled, [clip.key for clip in split.test])
    return workspace.cache.file("baselines", key)


@once
def fit_with_baselines(workspace: Workspace, rows: Rows, split: Split) -> list[str]:
    """Cache the model and the baselines' answers. If the baselines fail, only a warning comes of it."""
    file = baselines_file(workspace, rows, split)
    if file.exists() or workspace.workers.jobs == 1:
        fit(workspace, rows, split.train)
    if file.exists():
        return []
    with workspace.working(Stage.Fit):
        import rtm.baselines  # noqa: F401 (its libraries must be loaded before they can be limited)
    # Unlike an executor's, a pool's thread does not hold up Ctrl-C.
    with one_thread(), ThreadPool(1) as pool:
        answers = pool.apply_async(_answer, (rows, split))
        fit(workspace, rows, split.train)
        with workspace.working(Stage.Fit):
            try:
                write_arrays(file, answers.get())
            except DamagedCacheError:
                raise
            except Exception as error:
                return [f"the SVMs have no figures, and the next run will try them again: {cause_of(error)}"]
    return []


def _answer(rows: Rows, split: Split) -> Arrays:
    from rtm.baselines import Chi2SVM, HellingerSVM

    labelled = [clip for clip in split.train if clip.label]
    n_tags = np.mean([len(clip.classes) for clip in labelled])
    labelled = _stratified(labelled, int(MOST_TRAINED / max(1, n_tags / 2)))
    asked = np.sort(_shuffled(split.test)[:MOST_TESTED])
    with progress_bar("Baselines", 4, delay=QUIET_SECONDS) as bar:
        blocks = rows.read([*labelled, *(split.test[row] for row in asked)])
        evident = np.flatnonzero(blocks.has_evidence()[: len(labelled)]).tolist()
        # A row with several tags is an example of each.
        examples = [(row, name) for row in evident for name in labelled[row].classes]
        classes, labels = np.unique([name for _, name in examples], return_inverse=True)
        train, test = blocks.rows([row for row, _ in examples]), blocks.rows(len(labelled) + np.arange(len(asked)))
        del blocks
        bar.update()
        hellinger = HellingerSVM(**train.layout).fit(train.matrix, labels).predict(test.matrix)
        bar.update()
        svm = Chi2SVM(**train.layout, each_modality=True).fit(train.matrix, labels)
        bar.update()
        chi2, alone = svm.predict_each(test.matrix)
        bar.update()
    names = np.append(classes, "")
    return {
        "n_train": np.array(len(labelled)),
        "asked": asked,
        "hellinger_svm": names[np.where(test.has_evidence(), hellinger, -1)],
        "chi2_svm": names[np.where(test.has_evidence(), chi2, -1)],
        "alone": names[[alone.get(block, np.full_like(chi2, -1)) for block in range(len(train.widths))]],
    }


def _shuffled(clips: Sequence[Clip]) -> list[int]:
    """Their indices, in an order that their content decides."""
    return sorted(range(len(clips)), key=lambda row: key_of(clips[row].key))


def _stratified(clips: Sequence[Clip], size: int) -> list[Clip]:
    """At most `size` of them: one of each class, and the rest in proportion. Tags are left to chance."""
    strata = [clip.label if clip.tags is None else "" for clip in clips]
    totals, seen, shares = Counter(strata), Counter[str](), {}
    for row in _shuffled(clips):
        shares[row] = seen[strata[row]] / totals[strata[row]]
        seen[strata[row]] += 1
    return [clips[row] for row in sorted(sorted(shares, key=shares.__getitem__)[:size])]
