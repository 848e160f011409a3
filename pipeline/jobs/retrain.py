"""Retrain: one idempotent step of keeping a registry's model up to date."""

from functools import cached_property
from pathlib import Path

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split, held_out_split, ties_of, units_of
from pipeline.collection.video import Video
from pipeline.errors import PipelineError
from pipeline.jobs.base import Job, Options
from pipeline.prediction import Predictions, probabilities_of
from pipeline.promotion import PROMOTED, REJECTED, UNDECIDED, Verdict, judge
from pipeline.stages.codebook import stored_codebooks
from pipeline.stages.extract import Extract
from pipeline.stages.fit import Fit
from pipeline.stages.quantise import Quantise
from pipeline.storage.descriptors import count_descriptors
from pipeline.storage.files import key_of, write_json
from pipeline.storage.model_file import ModelFile
from pipeline.storage.outputs import Outcome
from pipeline.storage.registry import Record, Registry

_EXIT_STATUS = {PROMOTED: 0, REJECTED: 3, UNDECIDED: 5}
_NEW_SHARE_AT_MOST = 0.5  # of the training videos, that the codebooks were not fitted on


class Retrain(Job):
    files = ("retrain.json",)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.registry = Registry(options.registry)

    @cached_property
    def current(self) -> tuple[ModelFile, Record] | None:
        version = self.registry.current
        return None if version is None else (self.registry.model(version), self.registry.record(version))

    @cached_property
    def split(self) -> Split:
        self.check(self.source.videos)
        split = held_out_split(self.source.videos, share=self.settings.retraining.held_out_share)
        if len(classes_of(split.train)) < 2:
            raise PipelineError(
                f"{self.collection_path}: under two classes are left once videos are held out; add groups or videos"
            )
        return split

    @cached_property
    def keeps_codebooks(self) -> bool:
        if self.current is None:
            return False
        model, record = self.current
        digests = {video.digest for video in self.split.train}
        is_outgrown = len(digests - set(record.codebook_videos)) > _NEW_SHARE_AT_MOST * len(digests)
        empty = [name for name, arrays in model.encoders.items() if not arrays]  # no video had these modalities
        return (
            model.features.active == self.video_source.extract.features.active
            and not is_outgrown
            and not any(self._has_descriptors(name) for name in empty)
        )

    @cached_property
    def counters(self) -> list[Quantise]:
        if self.current and self.keeps_codebooks:
            return [self.video_source.counter_of(self.current[0])]
        return [self.video_source.counter(self.split.train)]

    @cached_property
    def fits(self) -> list[Fit]:
        return [Fit(self.workspace, self.counters[0], self.split.train)]

    def finish(self) -> Outcome:
        if self.options.output_dir:
            self.output.check_free(self.files)
        with self.registry.locked():
            return self.mending(self._retrain)

    def write(self, folder: Path) -> Outcome:
        """The registry's latest entry, for a caller who gave `--output-dir`."""
        write_json(folder / "retrain.json", self._result)
        return Outcome([])

    def warnings(self) -> list[str]:
        expected = {*classes_of(self.source.videos), *(self.current[0].classes if self.current else ())}
        lacking = sorted(expected - set(classes_of(self.split.train)))
        return super().warnings() + [
            f"the candidate lacks {name!r}: no video of it is left to train on" for name in lacking
        ]

    def _retrain(self) -> Outcome:
        self.run_stages("Extract")
        rows = sorted((video.digest, video.label, video.group) for video in self.source.videos)
        inputs = key_of(rows, self._settings_that_matter())
        if inputs == self.registry.state.inputs:
            self.run_stages("Quantise")  # all cached; asking for it tells `Clean` that it is still needed
            self.registry.log("unchanged", "the videos, labels and settings are those of the last run")
            return self._conclude(Verdict("unchanged", "nothing has changed since the last run", {}), None, [])
        self.run_stages()
        verdict = self._judge()
        warnings = self.warnings()  # it reads the cache, which must not fail once the version is in
        version = self.registry.add(
            self.fits[0].model, self._record(verdict), inputs, promote=verdict.outcome == PROMOTED
        )
        return self._conclude(verdict, version, warnings)

    def _settings_that_matter(self) -> dict[str, object]:
        features = self.video_source.extract.features
        chosen = features.model_dump(mode="json", include={"modalities", *features.modalities})
        return chosen | self.settings.model_dump(mode="json", include={"seed", "model", "retraining"})

    def _has_descriptors(self, name: str) -> bool:
        files = self.video_source.extract.descriptor_files[name]
        return any(count_descriptors(files.of(video.digest)) for video in self.split.train)

    def _judge(self) -> Verdict:
        candidate = self.fits[0].model
        # Regrouping can move a video that the current model has seen to the held-out side.
        seen = set(self.current[1].seen if self.current else ())
        unseen = [unit for unit in units_of(self.split.test) if not any(seen.intersection(ties_of(v)) for v in unit)]
        held_out = sorted((v for unit in unseen for v in unit if v.label in candidate.classes), key=lambda v: v.digest)
        current = self._predict(self.current[0], held_out) if self.current else None
        return judge(self._predict(candidate, held_out), current, self.settings.retraining)

    def _predict(self, model: ModelFile, videos: list[Video]) -> Predictions:
        """By the model's own features and codebooks, which are cached unless the settings have changed."""
        extract = Extract(self.workspace, self.video_source.scan, model.features)
        counter = Quantise(self.workspace, extract, stored_codebooks(self.workspace, model))
        for stage in (extract, *counter.codebooks.values(), counter):
            if not stage.is_done():
                stage.run()
        return Predictions(videos, model.classes, probabilities_of(model, counter.read(videos)))

    def _record(self, verdict: Verdict) -> Record:
        codebook_videos = [video.digest for video in self.split.train]
        seen = {tie for video in self.split.train for tie in ties_of(video)}
        if self.current and self.keeps_codebooks:
            codebook_videos = self.current[1].codebook_videos
            seen.update(self.current[1].seen)
        return Record(
            outcome=verdict.outcome,
            reason=verdict.reason,
            metrics=verdict.metrics | {"kept_codebooks": self.keeps_codebooks, "seconds": dict(self.workspace.seconds)},
            settings=self._settings_that_matter(),
            collection=str(self.collection_path),
            videos=[
                {"path": v.name, "digest": v.digest, "label": v.label, "group": v.group, "split": v.split}
                for v in self.split.videos
            ],
            codebook_videos=codebook_videos,
            seen=sorted(seen),
        )

    def _conclude(self, verdict: Verdict, version: int | None, warnings: list[str]) -> Outcome:
        current = self.registry.current
        if self.options.output_dir:
            self._result = {"version": version, "current": current, **vars(verdict)}
            self.output.publish("", self.write)
        lines = [
            f"Version {version} {verdict.outcome}: {verdict.reason}" if version else f"Unchanged: {verdict.reason}",
            f"Version {current} is current: {self.registry.current_file}" if current else "There is no current model",
        ]
        return Outcome(lines, warnings, _EXIT_STATUS.get(verdict.outcome, 0))
