"""Train: one model from every labelled video."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from pipeline.collection.clips import Clip, distinct
from pipeline.collection.entries import TEST, Collection
from pipeline.collection.labels import (
    check_classes,
    check_copies,
    check_trainable,
    classes_of,
    has_tags,
    lone_tag_as_class,
)
from pipeline.collection.long_ranges import Part, event_seconds, parts_of, undivided
from pipeline.collection.overlaps import settle_overlaps
from pipeline.collection.ranges import in_stretches, with_background
from pipeline.formats.model import Model
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors, check_readable, extract, follow_subjects
from pipeline.stages.fit import fit, model_file, read_fitted
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.needs import check_room_to_train, widths_of
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace, once
from pipeline.storage.outputs import Outcome
from pipeline.workflows.options import Options
from pipeline.workflows.running import list_videos, open_results, publish, published, warnings_of

FILES = ("model.h5",)


def train(workspace: Workspace, options: Options, task: str = "Train") -> Outcome:
    results = open_results(options, task, FILES)
    rows, clips = prepare_training(workspace, list_videos(workspace, options.source))
    inputs = [task, FILES, rows.descriptors.clip_set.identity(), model_file(workspace, rows, clips).name]
    if outcome := published(workspace, results, inputs):  # its model may have left the cache since
        return outcome
    fitted = fit(workspace, rows, clips)

    def write(folder: Path) -> Outcome:
        (folder / results.model_name).write_bytes(read_fitted(fitted).content)
        labelled, classes = sum(bool(clip.label) for clip in clips), len(classes_of(clips))
        units, kinds = (
            "clips" if any(clip.span for clip in clips) else "videos",
            "tags" if has_tags(clips) else "classes",
        )
        line = f"Trained on {labelled} labelled {units} of {classes} {kinds}, and {len(clips) - labelled} unlabelled"
        return Outcome([line, *_describe_parts(clips)], warnings_of(rows.descriptors) + results.warnings_on_model())

    return publish(workspace, results, inputs, write)


def _describe_parts(clips: list[Clip]) -> list[str]:
    parts = [clip for clip in clips if isinstance(clip, Part)]
    return [f"{len(parts)} of the labelled clips are parts of {len(undivided(parts))} long range(s)"] if parts else []


def fit_model(workspace: Workspace, collection: Path | Collection) -> tuple[Model, list[str]]:
    """As `train`, but it writes no results. It gives the warnings too."""
    rows, clips = prepare_training(workspace, list_videos(workspace, collection))
    return read_fitted(fit(workspace, rows, clips)), warnings_of(rows.descriptors)


@once
def prepare_training(workspace: Workspace, collection: Collection) -> tuple[Quantised, list[Clip]]:
    descriptors = extract_for_training(workspace, collection)
    clips = distinct(descriptors.clip_set.clips)
    descriptors = follow_subjects(workspace, descriptors, clips)
    codebooks = fit_codebooks(workspace, descriptors, clips)
    return quantise(workspace, descriptors, codebooks, clips), clips


def extract_for_training(workspace: Workspace, collection: Collection) -> Descriptors:
    """Each check comes as soon as it can, before time is spent on a collection that cannot be learned from."""
    check_trainable(collection := workspace.remember(lone_tag_as_class, collection))
    check_room_to_train(collection, widths_of(workspace.settings), workspace.settings)
    clip_set = scan(workspace, collection)
    check_copies(collection.source, clip_set.clips)
    descriptors = extract(workspace, clip_set, workspace.settings)
    check_readable(descriptors.clip_set, workspace.settings.videos.max_unreadable)
    check_classes(descriptors.clip_set.collection, descriptors.clip_set.clips)
    return as_training_rows(workspace, descriptors, heeds_split=False)


@once
def as_training_rows(
    workspace: Workspace, descriptors: Descriptors, clip_seconds: float | None = None, *, heeds_split: bool = True
) -> Descriptors:
    """Each clip knows its recording, and the unlabelled parts of videos with ranges are clips too.

    Long ranges are divided into clips of `clip_seconds`, or else of the events' usual length. If it `heeds_split`, rows
    that are marked test have no say in that.
    """

    def length_among(clips: list[Clip]) -> float:
        trained = [clip for clip in clips if clip.label and not (heeds_split and clip.split == TEST)]
        return clip_seconds or event_seconds(trained or clips, descriptors.lengths)

    descriptors = find_near_copies(workspace, descriptors)
    clips = descriptors.clip_set.clips
    descriptors = descriptors.with_clips(with_background(clips, descriptors.lengths, length_among(clips)))
    settled = settle_overlaps(descriptors.clip_set, descriptors.lengths)
    clips = in_stretches(settled.clips)  # before the dividing, so that no split parts a range
    parts = parts_of(clips, length_among(clips))
    return replace(descriptors, clip_set=settled).with_clips(list(chain.from_iterable(parts)))
