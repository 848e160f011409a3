"""Retrain, one idempotent step of keeping a registry's model up to date, and Rollback."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pipeline.analysis import promotion
from pipeline.analysis.promotion import REFUSED, UNCHANGED, UNDECIDED, Verdict
from pipeline.collection.clips import Clip, ClipSet, distinct
from pipeline.collection.entries import TRAIN
from pipeline.collection.labels import classes_of
from pipeline.collection.long_ranges import undivided
from pipeline.collection.splitting import (
    Split,
    group_keys_of,
    group_numbers,
    held_out_split,
    recordings_of,
    shared_sites,
    site_cautions,
)
from pipeline.errors import PipelineError, name_some
from pipeline.formats.model import Model, OutdatedModelError
from pipeline.formats.predictions import Predictions
from pipeline.formats.registry import REJECTED, RULES, Record, Registry, class_sizes, open_registry
from pipeline.settings import Features
from pipeline.stages.codebook import codebooks_of, fit_codebooks
from pipeline.stages.extract import Descriptors, check_readable, follow_subjects
from pipeline.stages.fit import MODEL_VERSION, fit, read_fitted
from pipeline.stages.near_copies import LINKS_VERSION
from pipeline.stages.quantise import quantise
from pipeline.stages.workspace import Workspace
from pipeline.storage.descriptors import count_descriptors
from pipeline.storage.files import key_of, write_json
from pipeline.storage.lookup import exists
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.workflows.options import Options
from pipeline.workflows.predictor import answer
from pipeline.workflows.running import list_videos, open_results, run, warnings_of
from pipeline.workflows.train import extract_for_training

FILES = ("retrain.json",)
_EXIT_STATUS = {REJECTED: 3, UNDECIDED: 5, REFUSED: 7}
_NEW_SHARE_AT_MOST = 0.5  # of the training videos, that the codebooks were not fitted on
_TOO_ALIKE = "the held-out videos are near-copies of training videos, so the score says nothing about other recordings"


@dataclass(frozen=True)
class _Version:
    model: Model
    features: Features
    record: Record


def current_model(options: Options) -> Path:
    return Registry(options.registry_folder).current_file


def retrain(workspace: Workspace, options: Options) -> Outcome:
    results = open_results(options, "Retrain", FILES) if options.output_dir else None
    with open_registry(options.registry_folder) as registry:
        registry.restore_current_file()
        verdict, version, warnings = run(partial(_try_candidate, registry), workspace, options)
        if results:
            _write_result(results, {"version": version, "current": registry.current}, verdict)
    heading = f"Version {version} {verdict.outcome}" if version else verdict.outcome.capitalize()
    current = f"Version {registry.current} is current: {registry.current_file}"
    lines = [f"{heading}: {verdict.reason}", current if registry.current else "There is no current model"]
    return Outcome(
        lines, warnings, _EXIT_STATUS.get(verdict.outcome, 0 if registry.current else _EXIT_STATUS[REJECTED])
    )


def roll_back(workspace: Workspace, options: Options) -> Outcome:
    if not exists(Registry(folder := options.registry_folder).state_file):
        raise PipelineError(f"{folder} is not a registry; give the folder that Retrain keeps")
    with open_registry(folder) as registry:
        registry.roll_back(options.version)
    return Outcome([f"Version {registry.current} is now current", str(registry.current_file)])


def _try_candidate(registry: Registry, workspace: Workspace, options: Options) -> tuple[Verdict, int | None, list[str]]:
    """The verdict, the candidate's version if one was trained, and warnings."""
    rules, state = workspace.settings.retraining, registry.state
    descriptors = extract_for_training(workspace, list_videos(workspace, options.source))
    earlier = _earlier_sides(registry, rules.held_out_share)
    split = held_out_split(options.source, descriptors.clip_set.clips, share=rules.held_out_share, earlier=earlier)
    descriptors = follow_subjects(workspace, descriptors, split.train)
    warnings = warnings_of(descriptors) + [_TOO_ALIKE] * descriptors.clip_set.too_alike
    inputs = _key_of_inputs(workspace, descriptors)
    loss = promotion.describe_loss(class_sizes(_rows_of(split)), state.class_sizes, state.most_labelled, rules)
    if loss and inputs != state.inputs and not options.accept_loss:
        reason = f"{loss}; put the videos back or, if that is meant, run once with --accept-loss"
        registry.log(REFUSED, reason)
        return Verdict(REFUSED, reason), None, warnings

    rivals = _runnable_rivals(registry)
    current = rivals.get(registry.current or 0)
    donor = current if current and _codebooks_serve(current, descriptors, split) else None
    codebooks = codebooks_of(workspace, donor.model) if donor else fit_codebooks(workspace, descriptors, split.train)
    rows = quantise(workspace, descriptors, codebooks, split.clips)
    if inputs == state.inputs:  # only now, so that `Clean` is told that those are still needed
        reason = "nothing has changed since the last run"
        registry.log(UNCHANGED, reason)
        return Verdict(UNCHANGED, reason), None, warnings

    candidate = read_fitted(fit(workspace, rows, split.train))
    answers, rival_answers = _answer_held_out(workspace, candidate, rivals, descriptors.clip_set, split)
    verdict = promotion.judge(answers, {**state.rivals, **rival_answers}, rules)
    record = _record(workspace, verdict, descriptors, split, donor)
    if turned_down := state.turned_down_as(record.keys_of(candidate)):
        verdict = promotion.judge_again(verdict, min(turned_down))
        record = _record(workspace, verdict, descriptors, split, donor)
    version = registry.add(candidate, record, inputs, unmatched=verdict.unmatched, accept_loss=options.accept_loss)
    registry.delete_rejected_models(keep=rules.keep_rejected)
    warnings += site_cautions(shared_sites([split]))
    return verdict, version, warnings + _gaps(split, answers, sorted(state.rivals.keys() - rivals.keys()))


def _earlier_sides(registry: Registry, share: float) -> dict[str, str]:
    """Each video's side under the current model, by digest. Another `share` draws the sides afresh."""
    record = registry.record(registry.current) if registry.current else None
    if not record or record.settings["retraining"]["held_out_share"] != share:
        return {}
    # Older links may have held out videos that are no copies. No model has seen those, so they can be drawn again.
    rows = [row for row in record.videos if record.links_version == LINKS_VERSION or row["split"] == TRAIN]
    return {row["digest"]: row["split"] for row in rows}


def _gaps(split: Split, answers: Predictions, unrunnable: list[int]) -> list[str]:
    """What the verdict does not cover."""
    gaps = {
        "the candidate lacks {}: all those videos are held out": set(classes_of(split.clips)) - set(answers.classes),
        "no video of {} is held out to test on": set(answers.classes) - set(classes_of(answers.clips)),
        "version {} is deleted or outdated, so only its recorded accuracy counts": unrunnable,
    }
    return [text.format(name_some(sorted(map(repr, items)))) for text, items in gaps.items() if items]


def _key_of_inputs(workspace: Workspace, descriptors: Descriptors) -> str:
    clips = sorted((clip.key, clip.label, clip.group, clip.take) for clip in descriptors.clip_set.clips)
    extractors = [folder.name for folder in descriptors.folders.values()]
    encoders = [block.encoder.identity() for block in descriptors.features.blocks.values()]
    return key_of(clips, _settings_that_matter(workspace, descriptors.features), extractors, encoders, MODEL_VERSION)


def _key_of_training(workspace: Workspace, features: Features, train: list[Clip]) -> str:
    """Another release of a library moves a model's last digits, and leaves it the same model."""
    clips = [(clip.key, clip.label, clip.tags) for clip in train], group_numbers(train).tolist()
    versions = [(features.active[modality].version, encoder.version) for modality, encoder in features.blocks.values()]
    return key_of(clips, _settings_that_matter(workspace, features), versions, MODEL_VERSION)


def _settings_that_matter(workspace: Workspace, features: Features) -> dict[str, object]:
    return features.tables() | workspace.settings.model_dump(
        mode="json", include={"seed": True, "model": True, "classes": True, "retraining": set(RULES)}
    )


def _runnable_rivals(registry: Registry) -> dict[int, _Version]:
    rivals = {}
    for version in filter(registry.has_model, registry.state.rivals):
        with suppress(OutdatedModelError):
            rivals[version] = _Version(model := registry.model(version), model.features, registry.record(version))
    return rivals


def _codebooks_serve(current: _Version, descriptors: Descriptors, split: Split) -> bool:
    videos, blocks = {clip.video for clip in split.train}, descriptors.features.blocks
    new = {video.digest for video in videos} - set(current.record.codebook_videos)
    if current.features.active != descriptors.features.active or len(new) > _NEW_SHARE_AT_MOST * len(videos):
        return False
    unseen = [blocks[name].modality for name, fitted in current.model.encoders.items() if not fitted]
    return not any(count_descriptors(descriptors.file(modality, video)) for modality in unseen for video in videos)


def _answer_held_out(
    workspace: Workspace, candidate: Model, rivals: dict[int, _Version], clip_set: ClipSet, split: Split
) -> tuple[Predictions, dict[int, Predictions]]:
    # Regrouping can move a video that a rival has seen to the held-out side.
    seen = {tie for rival in rivals.values() for tie in rival.record.seen}
    seen |= {tie.partition("@")[0] for tie in seen}  # a video, once it is no longer divided into stretches
    unseen = [unit for unit in recordings_of(split.test) if all(seen.isdisjoint(group_keys_of(clip)) for clip in unit)]
    clips = distinct(clip for unit in unseen for clip in unit if clip.label and {*clip.classes} <= {*candidate.classes})
    clips = [clip for clip in clips if not _is_learnt(clip, rivals)]
    held_out = replace(clip_set, clips=clips, skipped=[])

    def answers(model: Model) -> Predictions:
        answered = answer(workspace, model, held_out, with_spans=False)
        check_readable(answered.descriptors.clip_set, allowed=0)
        return answered.predictions(min_familiarity=0)

    return answers(candidate), {version: answers(rival.model) for version, rival in rivals.items()}


def _is_learnt(clip: Clip, rivals: dict[int, _Version]) -> bool:
    """The stretches of the only labelled video are drawn afresh as its labels spread."""
    span = clip.span if clip.stretch else None
    return span is not None and any(rival.record.has_learnt(clip.video.digest, span) for rival in rivals.values())


def _rows_of(split: Split) -> list[dict[str, str]]:
    """As they were labelled. The number of a long range's parts moves with the other labels, and that is no loss."""
    return [
        {"path": clip.name, "digest": clip.video.digest, "label": clip.label, "group": clip.group, "split": clip.split}
        | ({} if clip.tags is None else {"tags": clip.label})
        | dict(zip(("start", "end"), map(str, clip.span or ()), strict=False))
        for clip in undivided(split.clips)
    ]


def _record(
    workspace: Workspace, verdict: Verdict, descriptors: Descriptors, split: Split, donor: _Version | None
) -> Record:
    return Record(
        outcome=verdict.outcome,
        reason=verdict.reason,
        metrics=verdict.metrics | {"kept_codebooks": bool(donor), "seconds": dict(workspace.seconds)},
        settings=_settings_that_matter(workspace, descriptors.features),
        collection=str(descriptors.clip_set.collection.source),
        videos=_rows_of(split),
        codebook_videos=donor.record.codebook_videos
        if donor
        else [clip.video.digest for clip in undivided(split.train)],
        seen=sorted(
            {tie for clip in split.train for tie in group_keys_of(clip)}.union(donor.record.seen if donor else ())
        ),
        training=_key_of_training(workspace, descriptors.features, split.train),
        links_version=LINKS_VERSION,
    )


def _write_result(results: OutputFolder, versions: dict[str, int | None], verdict: Verdict) -> None:
    def write(folder: Path) -> Outcome:
        said = {"outcome": verdict.outcome, "reason": verdict.reason, "metrics": verdict.metrics}
        write_json(folder / "retrain.json", versions | said)
        return Outcome([])

    results.publish("", write)
