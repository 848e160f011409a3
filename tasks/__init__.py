"""The Luigi tasks: `luigi --module tasks Evaluate`. Importing them changes none of Luigi's settings."""

import sys
from pathlib import Path

from luigi import BoolParameter

from pipeline.stages.workspace import Stage
from pipeline.workflows import clean, compare, evaluate, features, predict, retrain, train
from tasks.base import Command, RegistryCommand, ResultTask, StageTask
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
    """Label a folder, a manifest or one video."""

    _workflow = staticmethod(predict.predict)
    _files, _follows = predict.FILES, Quantise
    example = "--collection new-videos --model trained/model.h5"
    model = Flag(Path, "A model.h5")
    window = Flag(float, "Give a label for each span of this many seconds")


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


TASKS = (Evaluate, Train, Predict, Retrain, Rollback, Features, Compare, Clean, Scan, Extract, Codebook, Quantise, Fit)
answer_questions(sys.argv[0], sys.argv[1:], TASKS)
