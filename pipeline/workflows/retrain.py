"""Retrain, one idempotent step of keeping a registry's model up to date, and Rollback."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pipeline.analysis import promotion
from pipeline.analysis.promotion import BEST, CURRENT, REFUSED, REJECTED, UNCHANGED, UNDECIDED, Verdict
from pipeline.collection.clips import ClipSet, distinct
from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split, held_out_split, ties_of, units_of
from pipeline.errors import PipelineError
from pipeline.formats.model import Model, OutdatedModelError
from pipeline.formats.predictions import Predictions
from pipeline.formats.registry import Record, Registry, open_registry
from pipeline.settings import Features
from pipeline.stages.codebook import codebooks_of, fit_codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.fit import MODEL_VERSION, fit, read_fitted
from pipeline.stages.quantise import quantise
from pipeline.stages.workspace import Workspace
from pipeline.storage.descriptors import count_descriptors
from pipeline.storage.files import key_of, write_json
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.workflows.predict import classify, encode
from pipeline.workflows.running import Options, list_videos, open_results, run, warnings_of
from pipeline.workflows.train import extract_for_training

FILES = ("retrain.json",)
_EXIT_STATUS = {REJECTED: 3, UNDECIDED: 5, REFUSED: 7}
_NEW_SHARE_AT_MOST = 0.5  # of the training videos, that the codebooks were not fitted on


@dataclass(frozen=True)
class _Rival:
    model: Model
    record: Record


def retrain(workspace: Workspace, options: Options) -> Outcome:
    results = open_results(options, FILES) if options.output_dir else None
    with open_registry(registry_folder(options)) as registry:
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
    if not Registry(folder := registry_folder(options)).state_file.exists():
        raise PipelineError(f"{folder} is not a registry; give the folder that Retrain keeps")
    with open_registry(folder) as registry:
        registry.roll_back(options.version)
    return Outcome([f"Version {registry.current} is now current", str(registry.current_file)])


def registry_folder(options: Options) -> Path:
    if options.registry is None:
        raise PipelineError("--registry is missing; give the folder that keeps the model's versions")
    return options.registry


def _try_candidate(registry: Registry, workspace: Workspace, options: Options) -> tuple[Verdict, int | None, list[str]]:
    """The verdict, the candidate's version if one was trained, and warnings."""
    rules = workspace.settings.retraining
    descriptors = extract_for_training(workspace, list_videos(workspace, options.source))
    split = held_out_split(options.source, descriptors.clip_set.clips, share=rules.held_out_share)
    warnings, inputs = warnings_of(descriptors), _key_of_inputs(workspace, descriptors)
    is_new = inputs != registry.state.inputs
    if is_new and options.accept_loss:
        registry.state.most_labelled = 0
    elif is_new and (loss := _loss(workspace, registry, split)):
        registry.log(
            REFUSED, reason := f"{loss}; put the videos back or, if that is meant, run once with --accept-loss"
        )
        return Verdict(REFUSED, reason), None, warnings

    rivals = _rivals(registry)
    donor = rivals[CURRENT] if CURRENT in rivals and _codebooks_serve(rivals[CURRENT], descriptors, split) else None
    codebooks = codebooks_of(workspace, donor.model) if donor else fit_codebooks(workspace, descriptors, split.train)
    rows = quantise(
        workspace, descriptors, codebooks, split.clips
    )  # asking for them tells `Clean` that they are needed
    if not is_new:
        registry.log(UNCHANGED, reason := "nothing has changed since the last run")
        return Verdict(UNCHANGED, reason), None, warnings

    candidate = read_fitted(fit(workspace, rows, split.train))
    verdict = _judge(workspace, candidate, rivals, descriptors.clip_set, split)
    lacking = sorted(set(classes_of(split.clips)) - set(candidate.classes))
    warnings += [f"the candidate lacks {name!r}: all its videos are held out" for name in lacking]
    if registry.current and not rivals:
        warnings.append(f"version {registry.current} uses features that have changed since, so it is no rival")
    record = _record(workspace, verdict, descriptors, split, donor)
    version = registry.add(candidate, record, inputs, is_best=verdict.is_best, keep_rejected=rules.keep_rejected)
    return verdict, version, warnings


def _key_of_inputs(workspace: Workspace, descriptors: Descriptors) -> str:
    clips = sorted((clip.key, clip.label, clip.group) for clip in descriptors.clip_set.clips)
    extractors = [folder.name for folder in descriptors.folders.values()]
    encoders = [block.encoder.identity() for block in descriptors.features.blocks.values()]
    return key_of(clips, _settings_that_matter(workspace, descriptors.features), extractors, encoders, MODEL_VERSION)


def _settings_that_matter(workspace: Workspace, features: Features) -> dict[str, object]:
    rules = {"held_out_share", "min_held_out", "significance", "margin"}
    return features.tables() | workspace.settings.model_dump(include={"seed": True, "model": True, "retraining": rules})


def _loss(workspace: Workspace, registry: Registry, split: Split) -> str:
    if registry.current is None:
        return ""
    lost_classes = set(registry.model(registry.current).classes) - set(classes_of(split.train))
    n_labelled = sum(bool(clip.label) for clip in distinct(split.clips))
    most_labelled = max(registry.state.most_labelled, registry.record(registry.current).n_labelled)
    return promotion.describe_loss(lost_classes, n_labelled, most_labelled, workspace.settings.retraining)


def _rivals(registry: Registry) -> dict[str, _Rival]:
    """The current model and the best earlier one, as far as this release can still run them."""
    versions, best, rivals = {CURRENT: registry.current}, registry.state.best, {}
    if best and best != registry.current and registry.has_model(best):
        versions[BEST] = best
    with suppress(OutdatedModelError):
        for role, version in versions.items():
            if version and (model := registry.model(version)).features:
                rivals[role] = _Rival(model, registry.record(version))
    return rivals


def _codebooks_serve(current: _Rival, descriptors: Descriptors, split: Split) -> bool:
    videos, blocks = {clip.video for clip in split.train}, descriptors.features.blocks
    new = {video.digest for video in videos} - set(current.record.codebook_videos)
    if current.model.features.active != descriptors.features.active or len(new) > _NEW_SHARE_AT_MOST * len(videos):
        return False
    unseen = [blocks[name].modality for name, fitted in current.model.encoders.items() if not fitted]
    return not any(count_descriptors(descriptors.file(modality, video)) for modality in unseen for video in videos)


def _judge(
    workspace: Workspace, candidate: Model, rivals: dict[str, _Rival], clip_set: ClipSet, split: Split
) -> Verdict:
    # Regrouping can move a video that a rival has seen to the held-out side.
    seen = {tie for rival in rivals.values() for tie in rival.record.seen}
    unseen = [unit for unit in units_of(split.test) if all(seen.isdisjoint(ties_of(clip)) for clip in unit)]
    clips = distinct(clip for unit in unseen for clip in unit if clip.label in candidate.classes)
    held_out = replace(clip_set, clips=clips, skipped=[])

    def answers(model: Model) -> Predictions:
        _, _, rows = encode(workspace, model, held_out, window=None, max_unreadable=0)
        return classify(model, rows, clips)

    others = {role: answers(rival.model) for role, rival in rivals.items()}
    return promotion.judge(answers(candidate), others, workspace.settings.retraining)


def _record(
    workspace: Workspace, verdict: Verdict, descriptors: Descriptors, split: Split, donor: _Rival | None
) -> Record:
    return Record(
        outcome=verdict.outcome,
        reason=verdict.reason,
        metrics=verdict.metrics | {"kept_codebooks": bool(donor), "seconds": dict(workspace.seconds)},
        settings=_settings_that_matter(workspace, descriptors.features),
        collection=str(descriptors.clip_set.collection.source),
        videos=[
            {"path": c.name, "digest": c.video.digest, "label": c.label, "group": c.group, "split": c.split}
            for c in split.clips
        ],
        codebook_videos=donor.record.codebook_videos if donor else [clip.video.digest for clip in split.train],
        seen=sorted({tie for clip in split.train for tie in ties_of(clip)}.union(donor.record.seen if donor else ())),
    )


def _write_result(results: OutputFolder, versions: dict[str, int | None], verdict: Verdict) -> None:
    def write(folder: Path) -> Outcome:
        said = {"outcome": verdict.outcome, "reason": verdict.reason, "metrics": verdict.metrics}
        write_json(folder / "retrain.json", versions | said)
        return Outcome([])

    results.publish("", write)
