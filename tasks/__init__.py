"""The Luigi tasks: `luigi --module tasks Evaluate`. Importing them changes none of Luigi's settings."""

import sys
from pathlib import Path

from luigi import BoolParameter, LocalTarget

from pipeline.formats.registry import Registry
from pipeline.stages.workspace import Stage
from pipeline.workflows import clean, compare, evaluate, features, predict, retrain, train
from tasks.base import Command, ResultTask, StageTask
from tasks.command_line import Flag, answer_questions


class Scan(StageTask):
    """List and hash the videos."""

    stage = Stage.Scan


class Extract(StageTask):
    """Decode each video once, and cache its descriptors of look, motion and sound."""

    stage, follows = Stage.Extract, Scan


class Codebook(StageTask):
    """Fit the codebooks on the training videos."""

    stage, follows = Stage.Codebook, Extract


class Quantise(StageTask):
    """Turn descriptors into counts."""

    stage, follows = Stage.Quantise, Codebook


class Fit(StageTask):
    """Train the Relevance Topic Model on the training videos."""

    stage, follows = Stage.Fit, Quantise


class Evaluate(ResultTask):
    """Train on one part of a collection and score on the rest. With no collection, run the demo."""

    workflow = staticmethod(evaluate.evaluate)
    files, follows = evaluate.FILES, Fit
    has_demo = True


class Features(ResultTask):
    """Write a collection's counts to bow.h5."""

    workflow = staticmethod(features.features)
    files, follows = features.FILES, Quantise
    model = Flag(Path, "Count by this model's codebooks")


class Train(ResultTask):
    """Fit a model on every labelled video."""

    workflow = staticmethod(train.train)
    files, follows = train.FILES, Fit


class Predict(ResultTask):
    """Label a folder, a manifest or one video."""

    workflow = staticmethod(predict.predict)
    files, follows = predict.FILES, Quantise
    example = "--collection new-videos --model trained/model.h5"
    model = Flag(Path, "A model.h5")
    window = Flag(float, "Give a label for each span of this many seconds")


class Compare(ResultTask):
    """Run the paper's experiments on a collection."""

    workflow = staticmethod(compare.compare)
    files, follows = compare.FILES, Quantise


class Retrain(Command):
    """Train a candidate if anything has changed, and promote it if it is good enough."""

    workflow = staticmethod(retrain.retrain)  # with no chain, since it holds the registry through all its stages
    example = "--collection videos --registry registry"
    registry = Flag(Path, "The folder that keeps every version and current.h5")
    accept_loss = BoolParameter(description="Go on although a class, or many labelled videos, are gone")

    def output(self) -> LocalTarget:
        return LocalTarget(Registry(retrain.registry_folder(self.options())).current_file)


class Rollback(Command):
    """Make an earlier version, or any that you name, the registry's current model."""

    workflow = staticmethod(retrain.roll_back)
    example = "--registry registry"
    registry = Flag(Path, "The folder that Retrain keeps")
    version = Flag(int, "Default: the version that was current before this one")

    def output(self) -> LocalTarget:
        return LocalTarget(Registry(retrain.registry_folder(self.options())).current_file)


class Clean(Command):
    """Show the cache's size, and remove what no collection still in use needs."""

    workflow = staticmethod(clean.clean)
    example = "--dry-run"
    dry_run = BoolParameter(description="Only say what would be removed")


TASKS = (Evaluate, Train, Predict, Retrain, Rollback, Features, Compare, Clean, Scan, Extract, Codebook, Quantise, Fit)
answer_questions(sys.argv[0], sys.argv[1:], TASKS)
