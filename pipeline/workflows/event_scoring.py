"""For `Evaluate` on ranges: do with the test recordings what `Predict` would, and score the events that it finds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pipeline.analysis.event_scores import Range, Recording, score_events
from pipeline.analysis.spans import spans_by_class
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import TEST
from pipeline.collection.long_ranges import undivided
from pipeline.collection.ranges import has_ranges
from pipeline.errors import DamagedCacheError, cause_of
from pipeline.formats.model import Model
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.workflows.predictor import answer


def event_metrics(
    workspace: Workspace,
    descriptors: Descriptors,
    trials: Iterable[tuple[Model, Sequence[Clip]]],
    classes: Sequence[str],
) -> tuple[dict[str, Any], list[str]]:
    """What metrics.json gains, and a warning if that failed. Each trial is a model, and clips with their sides."""
    if not has_ranges(descriptors.clip_set.clips):
        return {}, []
    try:
        recordings = (found for model, clips in trials for found in _predict(workspace, descriptors, model, clips))
        return {"events": score_events(recordings, classes)}, []
    except DamagedCacheError:
        raise
    except Exception as error:  # it must not cost the model, or the other figures
        source = descriptors.clip_set.collection.source
        return {"events": None}, [
            f"{source}: events have no figures, and the next run will try again: {cause_of(error)}"
        ]


def labelled_ranges(clips: Sequence[Clip]) -> list[object]:
    """JSON values for what the figures depend on, beyond the parts of long ranges that were kept."""
    return [(clip.key, clip.label) for clip in undivided(clips) if clip.label and clip.span]


def _predict(
    workspace: Workspace, descriptors: Descriptors, model: Model, clips: Sequence[Clip]
) -> Iterator[Recording]:
    """A video that is split in time is given whole too, since `Predict` would treat a piece of it otherwise."""
    labelled, wholes = defaultdict[Video, list[Range]](list), dict[Video, Clip]()
    for clip in (clip for clip in undivided(clips) if clip.label):
        labelled[clip.video].append(Range(descriptors.span(clip), clip.classes, clip.split == TEST))
        if clip.split == TEST:
            wholes.setdefault(clip.video, Clip(clip.name, clip.path, video=clip.video))
    answers = answer(workspace, model, replace(descriptors.clip_set, clips=[*wholes.values()], skipped=[]))
    with workspace.working(Stage.Results, "Evaluate"):
        spans = answers.spans(workspace.settings.prediction.min_familiarity)
    found = {clip.video: some for clip, some in zip(answers.descriptors.clip_set.clips, spans, strict=True)}
    for video in wholes:
        predicted = [(descriptors.span(span.clip), span.predicted) for span in spans_by_class(found[video])]
        yield Recording(labelled[video], predicted)
