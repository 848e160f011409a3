"""The Luigi tasks: `luigi --module tasks Evaluate`."""

from tasks.defaults import fill_in_luigi_defaults
from tasks.results import Compare, Evaluate, Features, Predict, Train
from tasks.stages import Codebook, Extract, Fit, Quantise, Scan
from tasks.upkeep import Clean, Retrain, Rollback

__all__ = [
    "Clean",
    "Codebook",
    "Compare",
    "Evaluate",
    "Extract",
    "Features",
    "Fit",
    "Predict",
    "Quantise",
    "Retrain",
    "Rollback",
    "Scan",
    "Train",
]

fill_in_luigi_defaults()
