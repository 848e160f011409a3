"""The SVMs' answers for a split's test clips, worked out while Fit, which uses one core, is at work."""

from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.collection.splitting import Split
from pipeline.encoders.base import Arrays
from pipeline.execution.process import one_thread
from pipeline.stages.fit import Rows, fit
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import write_arrays
from pipeline.storage.files import key_of

_VERSION = 1  # raise it when the same blocks would give other answers


class Fitted(NamedTuple):
    model: Path
    baselines: Path  # a label for each test clip, or "" for none: by each baseline, and under "alone" by each block


def fit_with_baselines(workspace: Workspace, rows: Rows, split: Split) -> Fitted:
    labelled = [(clip.key, clip.classes) for clip in split.train if clip.label]
    file = workspace.cache.file("baselines", key_of(_VERSION, rows.key, labelled, [clip.key for clip in split.test]))
    if file.exists():
        return Fitted(fit(workspace, rows, split.train), file)
    with workspace.working(Stage.Fit):
        import rtm.baselines  # noqa: F401 (its libraries must be loaded before they can be limited)
    # Unlike an executor's, a pool's thread does not hold up Ctrl-C.
    with one_thread(), ThreadPool(1) as pool:
        answers = pool.apply_async(_answer, (rows, split))
        if workspace.workers.jobs == 1:
            answers.wait()
        model = fit(workspace, rows, split.train)
        with workspace.working(Stage.Fit):
            write_arrays(file, answers.get())
    return Fitted(model, file)


def _answer(rows: Rows, split: Split) -> Arrays:
    from rtm.baselines import Chi2SVM, HellingerSVM

    labelled = [clip for clip in split.train if clip.label]
    train, test = rows.read(labelled), rows.read(split.test)
    # A row with several tags is an example of each.
    examples = [(row, name) for row in np.flatnonzero(train.has_evidence()).tolist() for name in labelled[row].classes]
    classes, labels = np.unique([name for _, name in examples], return_inverse=True)
    matrix = train.rows([row for row, _ in examples]).matrix
    hellinger = HellingerSVM(**train.layout).fit(matrix, labels).predict(test.matrix)
    chi2, alone = Chi2SVM(**train.layout, each_modality=True).fit(matrix, labels).predict_each(test.matrix)
    names = np.append(classes, "")
    return {
        "hellinger_svm": names[np.where(test.has_evidence(), hellinger, -1)],
        "chi2_svm": names[np.where(test.has_evidence(), chi2, -1)],
        "alone": names[[alone.get(block, np.full_like(chi2, -1)) for block in range(len(train.widths))]],
    }
