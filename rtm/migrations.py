"""Models that earlier releases saved, in today's form. Each gives the answers that it gave then."""

from typing import Any

import numpy as np

from rtm.basis import Basis
from rtm.layers import GaussianLayer, TopicLayer
from rtm.moments import quantiles


def migrate(fitted: dict[str, Any], version: int, layers: list[TopicLayer]) -> dict[str, Any]:
    """Return the stored attributes with those that their format lacked. A nested table is a dict."""
    n_blocks, n_topics = len(layers), sum(len(layer.topic_bias) for layer in layers)
    n_classes = len(fitted.get("coef_", ()))
    if version < 2:
        moments = {"mean": np.zeros((n_blocks, n_topics // n_blocks)), "scatter": np.zeros((n_topics, n_topics))}
        fitted = {
            "activation_rms_": 5.0,
            "resting_activation_": 5.0,
            "intercept_": np.zeros(n_classes),
            "threshold_": 0.5,
            "has_tags_": False,
            "_moments": moments | {"class_sums": np.zeros((n_classes, n_topics)), "n_rows": 1},
            "_known_likeness": np.zeros(0),
        } | fitted
    if version < 4 and n_classes:
        fitted = fitted | {
            "hint_coef_": fitted.get("hint_coef_", np.zeros((0, 0))),
            "hint_modality_": fitted.get("hint_modality_", 0),
            "_moments": fitted["_moments"] | {"radius": np.zeros(n_blocks)},
            "_known_similarity": quantiles(fitted["_known_likeness"]),
            "_basis": Basis.empty(n_blocks, n_topics)._asdict(),
            "curved_coef_": np.zeros((n_classes, 0)),
        }
    return fitted


def make_dense(model: Any, modality: int) -> None:
    """Change a modality of counts into a dense one that gives the same topics from their square roots.

    Format 1 stored embeddings as counts. K is then the sum of the values, so b folds into W.
    """
    if modality not in model.dense_modalities:
        weights, word_bias, topic_bias = model.layers_[modality]
        model.layers_[modality] = GaussianLayer(weights + topic_bias.astype(np.float64), word_bias, 0 * topic_bias)
        model.dense_modalities = (*model.dense_modalities, modality)
