"""Training, evaluating and predicting from Python, without Luigi. It shares the tasks' workflows and their cache."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analysis.recall import plan_recall
from pipeline.collection.entries import NO_TAGS, TAG_SEPARATOR, Collection, Entry, parse_label, pool_tags
from pipeline.collection.labels import UNLABELLED
from pipeline.errors import PipelineError, PipelineWarning
from pipeline.execution.keeping import kept_or
from pipeline.formats.model import Model, read_model
from pipeline.formats.predictions import Prediction, Predictions
from pipeline.settings import PredictionSettings
from pipeline.stages.workspace import Workspace
from pipeline.storage.files import absolute, common_folder, key_of, write_bytes
from pipeline.workflows.embedding import Embeddings, embed_clips
from pipeline.workflows.evaluate import fit_and_score
from pipeline.workflows.events import find_events, watch
from pipeline.workflows.options import Options
from pipeline.workflows.predict import answer_collection
from pipeline.workflows.predictor import Predictor
from pipeline.workflows.running import list_videos, open_workspace, run, warnings_of
from pipeline.workflows.scoring import score_model
from pipeline.workflows.search import Match, find_matches
from pipeline.workflows.train import fit_model

type PathLike = str | os.PathLike[str]
type Videos = PathLike | Iterable[PathLike]  # a folder, a manifest or one video, or else a list of videos
type Column = Iterable[object] | None  # a value for each video of a list; None, NaN, -1 or "" for one that has none
_TAG_LISTS = (list, tuple, set, frozenset)
_MIN_FAMILIARITY = PredictionSettings.model_fields["min_familiarity"].default


@dataclass(frozen=True)
class VideoClassifier:
    """Labels videos as the `Predict` task does. A video that cannot be read gets a `PipelineWarning` and no class."""

    model: Model
    workdir: PathLike | None = None
    jobs: int | None = None
    min_familiarity: float = _MIN_FAMILIARITY  # a clip below it is declined

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        workdir: PathLike | None = None,
        jobs: int | None = None,
        min_familiarity: float = _MIN_FAMILIARITY,
    ) -> VideoClassifier:
        return cls(read_model(absolute(path)), workdir, jobs, min_familiarity)

    def save(self, path: PathLike) -> None:
        write_bytes(absolute(path), self.model.content)

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    def label(self, videos: Videos, *, window: float | None = None, recall: float | None = None) -> Predictions:
        """A row for each readable video, or for each of its windows of that many seconds.

        With `recall`, a row's `classes` also has those that must be flagged to find that share of each.
        """
        return self._answer(videos, window, recall, Predictor.predictions, with_spans=False)

    def spans(self, videos: Videos, window: float | None = None, *, recall: float | None = None) -> list[Prediction]:
        """The rows of `spans.csv`: from when to when each video shows which class."""

        def named(answers: Predictor, min_familiarity: float) -> list[Prediction]:
            return [span for spans in answers.spans(min_familiarity) for span in spans if span.predicted]

        return self._answer(videos, window, recall, named, with_spans=True)

    def predict_tags(self, videos: Iterable[PathLike]) -> list[list[str]]:
        """Each video's tags, the likeliest first."""
        predictions, rows = self._label_list(videos)
        tags = [*(list(answer.classes) for answer in predictions), []]
        return [tags[row] for row in rows]

    def predict(self, videos: Iterable[PathLike]) -> list[str | None]:
        """Each video's class, or None where it is unlike every class, has no usable evidence or cannot be read."""
        predictions, rows = self._label_list(videos)
        predicted = [*predictions.predicted, ""]
        return [predicted[row] or None for row in rows]

    def predict_proba(self, videos: Iterable[PathLike]) -> np.ndarray:
        """(videos, classes), with a row of NaN for a video that has no usable evidence or cannot be read."""
        predictions, rows = self._label_list(videos)
        return np.vstack([predictions.probabilities, np.full(len(self.classes), np.nan)])[rows]

    def predict_windows(self, video: PathLike, seconds: float) -> list[tuple[float, float, str | None]]:
        """The start, end and class of each window of one video."""
        answers = self.label([video], window=seconds)
        return [(*answer.clip.span, answer.predicted or None) for answer in answers if answer.clip.span]

    def _answer[Result](
        self,
        videos: Videos,
        window: float | None,
        recall: float | None,
        read: Callable[[Predictor, float], Result],
        *,
        with_spans: bool,
    ) -> Result:
        def workflow(workspace: Workspace) -> tuple[Result, list[str]]:
            plan = plan_recall(self.model, recall) if recall else None
            model = self.model.with_thresholds(plan.thresholds) if plan else self.model
            answers = answer_collection(workspace, model, collection, window, with_spans=with_spans)
            result = read(answers, 0 if plan else self.min_familiarity)
            return result, warnings_of(answers.descriptors) + (plan.warnings if plan else [])

        collection = _collection(videos)
        options = _options("Predict", collection, None, self.workdir, self.jobs)
        return _run(workflow, replace(options, model=self.model.path, window=window, recall=recall), stacklevel=4)

    def _label_list(self, videos: Iterable[PathLike]) -> tuple[Predictions, list[int]]:
        """With each video's row, which is -1 if it was skipped."""
        if isinstance(videos, str | os.PathLike):
            raise TypeError(f"give a list of videos, such as [{videos!r}], or use label() for a folder or a manifest")
        names = [os.fspath(video) for video in videos]
        predictions = self.label(names)
        rows = {clip.name: row for row, clip in enumerate(predictions.clips)}
        return predictions, [rows.get(name, -1) for name in names]


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]  # as in metrics.json
    predictions: Predictions  # of the test videos
    classifier: VideoClassifier  # the given one, or that of the training side, of the first fold if there are several

    @property
    def accuracy(self) -> float:
        return self.metrics["accuracy"]


def train(
    videos: Videos,
    labels: Column = None,
    *,
    groups: Column = None,
    config: PathLike | None = None,
    workdir: PathLike | None = None,
    jobs: int | None = None,
) -> VideoClassifier:
    """Fit a model on every labelled video, as the `Train` task does.

    `labels` and `groups` go with a list of videos. A label that is itself a list gives tags.
    """

    def workflow(workspace: Workspace) -> tuple[VideoClassifier, list[str]]:
        model, messages = fit_model(workspace, collection)
        return VideoClassifier(model, workdir, jobs, workspace.settings.prediction.min_familiarity), messages

    collection = _collection(videos, labels, groups)
    return _run(workflow, _options("Train", collection, config, workdir, jobs))


def evaluate(
    videos: Videos,
    labels: Column = None,
    *,
    groups: Column = None,
    model: PathLike | VideoClassifier | None = None,
    config: PathLike | None = None,
    workdir: PathLike | None = None,
    jobs: int | None = None,
) -> Evaluation:
    """Train on one part and score on the rest, as the `Evaluate` task does. It also takes ready counts.

    With a `model`, score that on the labelled videos, or on those marked test, and fit nothing.
    """

    def workflow(workspace: Workspace) -> tuple[Evaluation, list[str]]:
        least = (model if isinstance(model, VideoClassifier) else workspace.settings.prediction).min_familiarity
        done = score_model(workspace, given, collection, least) if given else fit_and_score(workspace, collection)
        classifier = VideoClassifier(done.model, workdir, jobs, least)
        return Evaluation(done.metrics, done.predictions, classifier), done.warnings

    given, workdir, jobs = _model_of(model, workdir, jobs)
    collection = _collection(videos, labels, groups)
    options = _options("Evaluate", collection, config, workdir, jobs)
    return _run(workflow, replace(options, model=given.path if given else None))


def search(
    videos: Videos,
    *,
    text: str | None = None,
    like: PathLike | None = None,
    said: str | None = None,
    window: float | None = None,
    config: PathLike | None = None,
    workdir: PathLike | None = None,
    jobs: int | None = None,
) -> list[Match]:
    """The clips that best fit a `text` or are most `like` a video, best first, as the `Search` task finds them.

    With `said`, they are the moments at which those words are spoken.
    """

    def workflow(workspace: Workspace) -> tuple[list[Match], list[str]]:
        found = find_matches(workspace, list_videos(workspace, collection), options)
        return found.matches(), warnings_of(found.descriptors)

    collection = _collection(videos)
    options = _options("Search", collection, config, workdir, jobs)
    options = replace(options, text=text, said=said, like=absolute(like) if like else None, window=window)
    return _run(workflow, options)


def events(
    videos: Videos,
    *,
    sensitivity: float | None = None,
    mask: str | None = None,
    config: PathLike | None = None,
    workdir: PathLike | None = None,
    jobs: int | None = None,
) -> list[Prediction]:
    """When something happens before a fixed camera, as the `Events` task finds it."""

    def workflow(workspace: Workspace) -> tuple[list[Prediction], list[str]]:
        descriptors = watch(workspace, list_videos(workspace, collection), options)
        return [span for video in find_events(descriptors) for span in video.spans], warnings_of(descriptors)

    collection = _collection(videos)
    options = replace(_options("Events", collection, config, workdir, jobs), sensitivity=sensitivity, mask=mask)
    return _run(workflow, options)


def embed(
    videos: Videos,
    *,
    model: PathLike | VideoClassifier | None = None,
    window: float | None = None,
    config: PathLike | None = None,
    workdir: PathLike | None = None,
    jobs: int | None = None,
) -> Embeddings:
    """A vector for each readable video, or each window: by a `model`, or else by the pretrained networks."""

    def workflow(workspace: Workspace) -> tuple[Embeddings, list[str]]:
        return embed_clips(workspace, list_videos(workspace, collection), given, window)

    given, workdir, jobs = _model_of(model, workdir, jobs)
    collection = _collection(videos)
    options = _options("Embed", collection, config or (None if given else "pretrained"), workdir, jobs)
    return _run(workflow, replace(options, model=given.path if given else None, window=window))


def _model_of(
    model: PathLike | VideoClassifier | None, workdir: PathLike | None, jobs: int | None
) -> tuple[Model | None, PathLike | None, int | None]:
    """A classifier also gives its own work folder and jobs, unless others are given."""
    if isinstance(model, VideoClassifier):
        return model.model, workdir or model.workdir, jobs or model.jobs
    return None if model is None else read_model(absolute(model)), workdir, jobs


def _options(
    task: str, collection: Path | Collection, config: PathLike | None, workdir: PathLike | None, jobs: int | None
) -> Options:
    source, list_key = (collection, "") if isinstance(collection, Path) else (collection.source, collection.list_key)
    settings = os.fspath(config) if config else None
    return Options(task, source, absolute(workdir) if workdir else None, config=settings, jobs=jobs, list_key=list_key)


def _run[Result](
    workflow: Callable[[Workspace], tuple[Result, list[str]]], options: Options, stacklevel: int = 3
) -> Result:
    workspace = open_workspace(options)
    with kept_or(workspace.workers) as workers:
        result, messages = run(lambda workspace, _: workflow(workspace), replace(workspace, workers=workers), options)
    for message in messages:
        warnings.warn(message, PipelineWarning, stacklevel=stacklevel)
    return result


def _collection(videos: Videos, labels: Column = None, groups: Column = None) -> Path | Collection:
    if isinstance(videos, str | os.PathLike):
        if labels is not None or groups is not None:
            raise PipelineError(f"{videos} gives its own labels and groups; leave those out, or give a list of videos")
        return absolute(videos)
    names = [os.fspath(video) for video in videos]
    columns = zip(names, _said(labels, names), _texts("groups", groups, names), strict=True)
    entries = [Entry(name, Path(name).absolute(), group=group, **said) for name, said, group in columns]
    source = common_folder(entry.path.parent for entry in entries) or Path.cwd()
    return Collection(source, entries, list_key=key_of(names))


def _said(labels: Column, names: Sequence[str]) -> list[dict[str, Any]]:
    """Each video's label, or its tags if any video has a list of them. An empty list is a video with no tag."""
    values = [None] * len(names) if labels is None else list(labels)
    if not any(isinstance(value, _TAG_LISTS) for value in values):
        return [{"label": parse_label(text)} for text in _texts("labels", values, names)]
    joined = [(TAG_SEPARATOR.join(map(str, v)) or NO_TAGS) if isinstance(v, _TAG_LISTS) else v for v in values]
    return [pool_tags(text) for text in _texts("labels", joined, names)]


def _texts(title: str, column: Column, names: Sequence[str]) -> list[str]:
    values = [None] * len(names) if column is None else list(column)
    if len(values) != len(names):
        raise PipelineError(f"there are {len(names)} videos but {len(values)} {title}; give one each, or None")
    return ["" if value is None or value == UNLABELLED or value != value else str(value) for value in values]
