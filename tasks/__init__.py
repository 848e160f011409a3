"""The Luigi tasks: `luigi --module tasks Evaluate`. Importing them changes none of Luigi's settings."""

import sys
from pathlib import Path

from tasks.stopping import is_our_command, stop_on_signals

if is_our_command(sys.argv[0], sys.argv[1:]):  # before the imports, which take long enough for a Ctrl-C
    stop_on_signals()

from luigi import BoolParameter, LocalTarget

from pipeline.stages.workspace import Stage
from pipeline.storage.outputs import MODEL, OutputFolder
from pipeline.workflows import clean, compare, evaluate, features, label, predict, retrain, search, train
from tasks.base import Command, RegistryCommand, ResultTask, StageTask
from tasks.children import pass_flags_to_children
from tasks.command_line import Flag, answer_questions


class Scan(StageTask):
    """List and hash the videos."""

    _stage = Stage.Scan


class Extract(StageTask):
    """Decode each video once, and cache its descriptors of look, motion and sound."""

    _stage, _follows = Stage.Extract, Scan


class Codebook(StageTask):
    """Fit the codebooks on the training videos."""

    _stage, _follows = Stage.Codebook, Extract


class Quantise(StageTask):
    """Turn descriptors into counts."""

    _stage, _follows = Stage.Quantise, Codebook


class Fit(StageTask):
    """Train the Relevance Topic Model on the training videos."""

    _stage, _follows = Stage.Fit, Quantise


class Evaluate(ResultTask):
    """Train on one part of a collection and score on the rest. With no collection, run the demo."""

    _workflow = staticmethod(evaluate.evaluate)
    _files, _follows = evaluate.FILES, Fit
    _has_demo = True

    def _result_path(self, name: str) -> Path:
        results = OutputFolder(self._options().results_folder, "Evaluate")
        return results.path / (results.model_name if name == MODEL else name)


class Features(ResultTask):
    """Write a collection's counts to bow.h5."""

    _workflow = staticmethod(features.features)
    _files, _follows = features.FILES, Quantise
    model = Flag(Path, "Count by this model's codebooks")


class Train(ResultTask):
    """Fit a model on every labelled video."""

    _workflow = staticmethod(train.train)
    _files, _follows = train.FILES, Fit


class Predict(ResultTask):
    """Label a folder, a manifest or one video, and sort it by class."""

    _workflow = staticmethod(predict.predict)
    _files, _follows = predict.FILES, Quantise
    example = "--collection new-videos --model trained/model.h5"
    model = Flag(Path, "A model.h5")
    classes = Flag(str, "In place of a model: names with commas between. Needs the pretrained extra")
    window = Flag(float, "Judge windows of this many seconds, and join them into spans")
    export = Flag(str, "Any of folders, clips and subtitles, with commas between")
    append = BoolParameter(description="Keep the rows of earlier runs, and judge only videos that they have not")

    def _result_files(self) -> tuple[str, ...]:
        return predict.files_of(self._options())


class Search(ResultTask):
    """Find the videos, or the moments, that fit some words or are like an example. It needs no labels."""

    _workflow = staticmethod(search.search)
    _files, _follows = search.FILES, Fit
    example = '--collection videos --text "a dog on a beach"'
    text = Flag(str, "What to look for, in English. Needs the pretrained extra")
    like = Flag(Path, "A video, to find others like it")
    window = Flag(float, "Search windows of this many seconds")


class Label(Command):
    """Label a collection in the browser, while a model learns from you. With no collection, try it on the demo."""

    _workflow = staticmethod(label.label)
    _has_demo = True
    labels = Flag(Path, "The CSV manifest that keeps your labels. Default: labels.csv in the output folder")
    port = Flag(int, "Default: any that is free")

    def output(self) -> LocalTarget:
        return LocalTarget(label.labels_file(self._options()))


class Compare(ResultTask):
    """Run the paper's experiments on a collection."""

    _workflow = staticmethod(compare.compare)
    _files, _follows = compare.FILES, Quantise


class Retrain(RegistryCommand):
    """Train a candidate if anything has changed, and promote it if it is good enough."""

    _workflow = staticmethod(retrain.retrain)  # with no chain, since it holds the registry through all its stages
    example = "--collection videos --registry registry"
    accept_loss = BoolParameter(description="Go on although a class, or many labelled videos, are gone")


class Rollback(RegistryCommand):
    """Make an earlier version, or any that you name, the registry's current model."""

    _workflow = staticmethod(retrain.roll_back)
    example, own_flags = "--registry registry", ("registry", "version")
    version = Flag(int, "Default: the version that was current before this one")


class Clean(Command):
    """Show the cache's size, and remove what no collection still in use needs."""

    _workflow = staticmethod(clean.clean)
    example, own_flags = "--dry-run", ("workdir", "dry_run")
    dry_run = BoolParameter(description="Only say what would be removed")


TASKS = (
    *(Search, Label, Evaluate, Train, Predict, Retrain, Rollback, Features, Compare, Clean),
    *(Scan, Extract, Codebook, Quantise, Fit),
)
pass_flags_to_children()
answer_questions(sys.argv[0], sys.argv[1:], TASKS)
